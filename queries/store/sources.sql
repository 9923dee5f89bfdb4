-- The file names of the traces that a store was made from.
-- Needs: store/schema
SELECT DISTINCT parse_filename(path) AS name FROM process ORDER BY 1;
