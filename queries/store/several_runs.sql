-- Warns of traces that cannot all be of one run. job/gpus decides, but needs each rank's analysis.
-- Needs: store/schema, lib/keys, lib/time
WITH captured AS (
    SELECT process_id, path, rank, world_size, host, pid, rank IS NULL AND host IS NOT NULL AND pid IS NOT NULL AS is_named,
        epoch_ns + first_ns AS first_ns, epoch_ns + last_ns AS last_ns
    FROM process
    JOIN (SELECT process_id, min(start_ns) AS first_ns, max(end_ns) AS last_ns FROM activity GROUP BY ALL) USING (process_id)
), found AS (
    SELECT CASE
        WHEN count(DISTINCT world_size) > 1 THEN 'they state different numbers of ranks'
        WHEN count(DISTINCT rank) < count(rank) THEN 'some state the same rank'
        WHEN count(DISTINCT (host, pid)) FILTER (is_named) < count_if(is_named) THEN 'some are of the same process'
        WHEN max(first_ns) - min(last_ns) > if(count(rank) > 0, ranks_apart_ns(), captures_apart_ns()) THEN format(
            '{} ends before {} begins', parse_filename(arg_min(path, last_ns)), parse_filename(arg_max(path, first_ns))
        )
    END AS sign
    FROM captured
    HAVING count(DISTINCT input_of(process_id)) > 1
)
SELECT 'several_runs' AS code, format(
    'These traces seem to be of several runs or captures, as {}. Commands analyse only the latest in a store, '
    || 'so ingest each by itself.', sign
) AS message
FROM found
WHERE sign IS NOT NULL;
