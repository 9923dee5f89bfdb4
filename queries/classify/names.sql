-- The distinct kernel names in use.
SELECT name_id, coalesce(text, '') AS text
FROM (SELECT DISTINCT name_id FROM kernel_use)
LEFT JOIN label USING (name_id);
