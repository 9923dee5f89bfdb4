-- Ranks by the waiting that has its root in them, and how the worst differ from their peers.
-- Needs: job/gpus, job/kernel_excess, job/ledger, job/peers, job/scale, job/stages
-- Parameters: $stalls
WITH by_step AS (
    SELECT last_gpu_id, id, sum((own - theirs) * ns) AS step_ns,
        step_ns > max(step_ns) OVER (PARTITION BY last_gpu_id, id) / 10 AS is_late
    FROM compared_gpu JOIN ledger_time USING (gpu_id)
    WHERE id LIKE 'idle.%' AND id != 'idle.other_gpu' OR id LIKE 'copy.%'
    GROUP BY last_gpu_id, id, step
), excess AS (
    FROM kernel_excess
    UNION ALL BY NAME
    -- A stall holds the others up even if they have theirs in other steps.
    SELECT last_gpu_id, id, CASE
        WHEN list_contains($stalls, id)
            AND bool_and(is_alike) AND sum(step_ns) FILTER (is_late) >= 0.9 * sum(greatest(step_ns, 0))
        THEN count_if(is_late)
    END AS late_steps, sum(step_ns) FILTER (is_late) AS late_ns, if(late_steps IS NULL, sum(step_ns), late_ns) AS ns
    FROM by_step, (SELECT min(steps) = max(steps) AND bool_and(source != 'extent') AS is_alike FROM gpu)
    GROUP BY last_gpu_id, id
), explained AS (
    SELECT last_gpu_id, map_from_entries(list((id, ns / 1e6) ORDER BY ns DESC)) AS excess_ms,
        map_from_entries(list((id, late_steps) ORDER BY id) FILTER (late_steps BETWEEN 1 AND steps - 1)) AS late_steps,
        -- The gaps between queued kernels are not the host's doing, and name no reason.
        sum(ns) FILTER (id LIKE 'idle.%' AND id NOT IN ('idle.dependency', 'idle.kernel_gaps', 'idle.unknown')) AS host_ns,
        max({'ns': ns, 'id': id}) FILTER (id != 'idle.kernel_gaps') AS largest,
        greatest(host_ns, largest['ns']) AS reason_ns,
        CASE
            WHEN host_ns >= largest['ns'] THEN 'late_host'
            WHEN largest['id'] = 'idle.unknown' THEN NULL
            WHEN largest['id'] = 'idle.dependency' THEN 'late_starts'
            ELSE replace(split_part(largest['id'], '.', 1), 'copy', 'more_copying')
        END AS reason
    FROM excess JOIN (SELECT gpu_id AS last_gpu_id, steps FROM gpu) USING (last_gpu_id)
    WHERE round(ns) > 1000
    GROUP BY ALL
)
SELECT rank, device, stage, round(ns)::BIGINT AS wait_caused_ns,
    weighted / (SELECT point FROM scale) AS points,
    100 * ns / sum(ns) OVER () AS percent_of_waiting, coalesce(100 * all_to_all_ns / nullif(ns, 0), 0) AS all_to_all_percent,
    CASE WHEN reason_ns >= usual_wait_ns / 4 THEN reason END AS reason, coalesce(excess_ms, MAP {}) AS excess_ms,
    coalesce(late_steps, MAP {}) AS late_steps
FROM late_gpu
JOIN gpu ON gpu_id = last_gpu_id
LEFT JOIN gpu_stage USING (gpu_id)
LEFT JOIN explained USING (last_gpu_id)
ORDER BY ns DESC, rank;
