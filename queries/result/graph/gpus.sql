-- Each replayed GPU. Times count from the start of its first replayed step.
-- Needs: job/gpus, job/replay/meetings, job/replay/subset
WITH lone AS (
    -- A few collectives at a step's edge may belong to the step before on another rank.
    SELECT DISTINCT gpu_id, true AS has_lone_step FROM meeting GROUP BY gpu_id, turn HAVING avg(lacks_partner::INTEGER) > 0.75
)
SELECT replayed_gpu.rank, stage, turns, coalesce(steps, 1) AS window_periods,
    coalesce(bool_or(is_too_large), false) AS is_too_large, coalesce(bool_and(repeats), false) AS repeats,
    coalesce(sum(periods), 1)::INTEGER AS periods,
    coalesce(min(host_start_ns) - min(start_ns), 0) AS host_start_ns, coalesce(min(ready_ns) - min(start_ns), 0) AS ready_ns,
    coalesce(any_value(lag_ns), 0) AS lag_ns, coalesce(any_value(gap_ns), 0) AS gap_ns,
    coalesce(bool_and(has_queue_limit), false) AS has_queue_limit, bool_or(has_lone_step IS TRUE) AS has_lone_step
FROM replayed_gpu
JOIN (SELECT gpu_id, steps FROM gpu) USING (gpu_id)
LEFT JOIN replayed_step USING (gpu_id)
LEFT JOIN lone USING (gpu_id)
GROUP BY gpu, replayed_gpu.rank, stage, turns, steps
ORDER BY gpu;
