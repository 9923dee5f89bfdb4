-- Each step's own ledger. An outlier names the row that grew most against the median step.
-- Needs: job/gpus, job/ledger, summary/steps
WITH on_gpu AS MATERIALIZED (
    SELECT gpu_id, step, id, sum(ns) AS ns, sum(points) AS points
    FROM ledger_time SEMI JOIN (FROM gpu WHERE source != 'extent') USING (gpu_id)
    GROUP BY ALL
), cell AS (
    SELECT step, id, sum(ns) AS ns, sum(points) AS points FROM on_gpu GROUP BY ALL
), whole AS MATERIALIZED (
    SELECT step, avg(end_ns - start_ns) / 1e6 AS ms, count(*) AS gpus, count(*) OVER () AS steps,
        median(ms) OVER () AS median_ms,
        count(*) OVER () >= 3 AND ms > median_ms + greatest(0.1 * median_ms, 5 * mad(ms) OVER ()) AS is_outlier
    FROM step SEMI JOIN gpu USING (gpu_id)
    GROUP BY step
), filled AS MATERIALIZED (
    SELECT step, id, coalesce(ns, 0) / gpus / 1e6 AS row_ms,
        row_ms - median(row_ms) OVER (PARTITION BY id) AS grown_ms,
        100 * points / sum(points) OVER (PARTITION BY step) AS points
    FROM whole CROSS JOIN (SELECT DISTINCT id FROM cell) LEFT JOIN cell USING (step, id)
), origin AS (
    -- Waiting is the echo of a delay on another GPU, where one row may hold most of the step's excess.
    SELECT DISTINCT ON (step) step, id AS origin_id, rank AS origin_rank
    FROM (
        SELECT gpu_id, step, id, ns / 1e6 - if(2 * count(*) OVER own > steps, median(ns) OVER own / 1e6, 0) AS own_ms,
            ms - median_ms AS excess_ms, is_outlier
        FROM on_gpu JOIN whole USING (step)
        WHERE id NOT LIKE 'comm.%' AND EXISTS (FROM whole WHERE is_outlier)
        WINDOW own AS (PARTITION BY gpu_id, id)
    ) JOIN filled USING (step, id) JOIN gpu USING (gpu_id)
    WHERE is_outlier AND own_ms >= excess_ms / 2 AND grown_ms < 0.75 * own_ms
    ORDER BY step, own_ms DESC, rank, id
)
SELECT step AS key, ms,
    map_from_entries(list((id, points) ORDER BY id) FILTER (points IS NOT NULL)) AS points,
    coalesce(origin_id, arg_max(id, grown_ms) FILTER (is_outlier)) AS excess_row, origin_rank AS excess_rank,
    CASE WHEN is_outlier THEN ms - median_ms END AS excess_ms
FROM whole JOIN filled USING (step) LEFT JOIN origin USING (step)
GROUP BY step, ms, is_outlier, median_ms, origin_id, origin_rank
HAVING count(points) > 0
ORDER BY step;
