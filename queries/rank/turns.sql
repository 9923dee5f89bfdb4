-- Processes whose GPUs compute one at a time, as when device_map spreads a model over them.
-- Makes: gpu_turn
-- Needs: rank/slices, rank/threads, lib/gaps, lib/owners, lib/time

-- One row for each turn in such a process. It lasts until the next row, from the end of the other GPUs'
-- kernels and of the copy that hands their result on.
CREATE TABLE gpu_turn AS
WITH several AS (
    SELECT process_id FROM used_gpu WHERE NOT is_stray GROUP BY ALL HAVING count(*) > 1
), added AS MATERIALIZED (
    -- What each kernel adds to the time in which its GPU, and any of its process's, computes.
    SELECT process_id, gpu_id, step, start_ns, max(end_ns) OVER of_process AS free_ns,
        lag(gpu_id) OVER of_process AS last_gpu_id, last_gpu_id IS DISTINCT FROM gpu_id AS opens,
        greatest(end_ns - greatest(start_ns, max(end_ns) OVER of_gpu), 0) AS own_ns,
        greatest(end_ns - greatest(start_ns, free_ns), 0) AS any_ns
    FROM slice SEMI JOIN several USING (process_id)
    WHERE is_compute(owner)
    WINDOW of_gpu AS (PARTITION BY gpu_id ORDER BY start_ns ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING),
        of_process AS (PARTITION BY process_id ORDER BY start_ns, gpu_id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
), taking AS (
    SELECT process_id
    FROM (
        SELECT process_id, gpu_id, sum(own_ns) AS own_ns, sum(any_ns) AS any_ns, count_if(opens) AS turns,
            count(*) AS kernels
        FROM added
        WHERE step IS NOT NULL
        GROUP BY ALL
    )
    GROUP BY process_id
    HAVING sum(own_ns) - sum(any_ns) < least(0.1 * sum(own_ns), (sum(own_ns) - max(own_ns)) / 2)
        AND max(own_ns) < 0.95 * sum(own_ns)
        -- Replicas that one slow host feeds kernel by kernel do not overlap either, but none waits for another.
        AND (sum(turns) < sum(kernels) / 10 OR sum(any_ns) > sum(turns) * long_gap_ns())
)
SELECT opening.process_id, greatest(free_ns, copy.end_ns, before_everything()) AS start_ns,
    arg_max(opening.gpu_id, (opening.start_ns, opening.gpu_id)) AS gpu_id
FROM (FROM added SEMI JOIN taking USING (process_id) WHERE opens) opening
ASOF LEFT JOIN (FROM slice SEMI JOIN taking USING (process_id) WHERE kind IN ('peer', 'd2d', 'd2h')) copy
    ON copy.gpu_id = last_gpu_id AND opening.start_ns >= copy.end_ns
GROUP BY 1, 2;
