-- What a range's name says of the user's code: its module, its source line, or its own range.
-- Makes: context_key
-- Needs: rank/host/names, rank/steps/markers, lib/words
-- Parameters: $library_packages

-- One row for each name and facet. `is_path` if a module is named by its place, not by its class.
CREATE TABLE context_key AS
WITH frame AS (
    SELECT name_id, text, replace(regexp_extract(text, '^(.+)\(\d+\): ', 1), '\', '/') AS file,
        regexp_replace(file, '^.*/((site|dist)-packages|[lL]ib/python[\d.]+t?)/', '') AS imported
    FROM name_meaning
    WHERE kind = 'python'
), annotation AS (
    SELECT *, split_part(text, '.', 1) AS root FROM name_meaning WHERE kind = 'annotation'
), model AS (
    -- nsys --pytorch=functions-trace opens 'Forward', then 'Net', then 'Net.layers.0' and so on.
    SELECT root
    FROM annotation
    WHERE 'Forward' IN (SELECT text FROM annotation)
    GROUP BY root
    HAVING bool_or(text = root) AND bool_or(text != root)
), key AS (
    SELECT name_id, 'python' AS kind, 'module' AS facet, false AS is_path,
        regexp_replace(text[12:], '_\d+$', '') AS key
    FROM frame
    WHERE text ^@ 'nn.Module: '
    UNION ALL
    SELECT name_id, 'python', 'source', false, without_addresses(text)
    FROM frame
    WHERE file != '' AND NOT regexp_matches(file, '^<(frozen |string>|eval_with_key|built-in)|torchinductor_|_traceutil_job/')
        AND NOT list_contains($library_packages::VARCHAR[], regexp_extract(imported, '^(\w+)(/|\.py$)', 1))
    UNION ALL
    SELECT name_id, kind, 'module', true, folded(text) FROM annotation SEMI JOIN model USING (root)
    UNION ALL
    SELECT name_id, kind, 'module', true, folded(regexp_extract(text, '^FSDP::\w+ \((.+)\)$', 1))
    FROM annotation
    WHERE regexp_matches(text, '^FSDP::\w+ \((.+)\)$')
    UNION ALL
    -- Lightning's profiler gives a class, and then its place.
    SELECT name_id, kind, 'module', true, folded(regexp_extract(text, ': (.+)$', 1))
    FROM annotation
    WHERE regexp_matches(text, '^\[pl\]\[module\]\S+: .')
    UNION ALL
    SELECT name_id, kind, 'range', false, folded(text)
    FROM annotation
    WHERE role IS DISTINCT FROM 'library' AND NOT starts_with(text, 'ProfilerStep#')
        AND name_id NOT IN (SELECT name_id FROM annotation SEMI JOIN marker USING (text))
)
SELECT * REPLACE (left(key, 300) AS key) FROM key;
