-- Ranks by the waiting that has its root in them, and how the worst differ from their peers.
-- Needs: job/blame, job/gpus, job/ledger, job/matmuls, job/rates, job/scale, job/stages, lib/time
WITH late AS (
    SELECT root_id AS last_gpu_id, sum(ns) AS ns, sum(ns * weight) AS weighted, sum(all_to_all_ns) AS all_to_all_ns,
        sum(ns / coalesce(steps, 1)) / count(*) AS usual_wait_ns
    FROM blamed_wait JOIN gpu_rate USING (gpu_id) JOIN gpu USING (gpu_id)
    GROUP BY ALL
), worst AS (
    SELECT last_gpu_id, stage
    FROM late LEFT JOIN gpu_stage ON gpu_id = last_gpu_id
    ORDER BY ns DESC, last_gpu_id
    LIMIT 8
), peer AS (
    -- Peers do the same work: the rest of its stage, or else those that waited for it.
    SELECT last_gpu_id, gpu_id, 1 / count(*) OVER (PARTITION BY last_gpu_id) AS share, is_other_stage
    FROM (
        SELECT last_gpu_id, gpu_id, false AS is_other_stage
        FROM worst JOIN gpu_stage USING (stage)
        WHERE gpu_id != last_gpu_id
        UNION ALL
        SELECT last_gpu_id, gpu_id, stage IS NOT NULL
        FROM worst JOIN blamed_wait ON root_id = last_gpu_id
        WHERE stage IS NULL OR stage IN (SELECT stage FROM gpu_stage GROUP BY ALL HAVING count(*) = 1)
    )
), unbounded AS (
    SELECT gpu_id, window_ns AS capture_ns FROM gpu WHERE source = 'extent'
), side AS (
    -- A longer capture holds more of everything.
    SELECT last_gpu_id, gpu_id, own / coalesce(steps, 1) AS own,
        theirs * stretch(window_ns, capture_ns) / coalesce(steps, 1) AS theirs
    FROM (
        SELECT last_gpu_id, gpu_id, 0 AS own, share AS theirs FROM peer
        UNION ALL SELECT DISTINCT last_gpu_id, last_gpu_id, 1, 0 FROM peer
    )
    JOIN gpu USING (gpu_id)
    LEFT JOIN (SELECT gpu_id AS last_gpu_id, capture_ns FROM unbounded) USING (last_gpu_id)
), measured AS (
    -- Work is FLOPs where they are known, else thread blocks, else calls.
    SELECT last_gpu_id, kind, sum(own * owned_ns) AS own_ns, sum(theirs * owned_ns) AS their_ns,
        sum(own * calls) / nullif(sum(theirs * calls), 0) AS call_ratio,
        coalesce(
            sum(own * flops) / nullif(sum(theirs * flops), 0),
            sum(own * blocks) / nullif(sum(theirs * blocks), 0),
            call_ratio
        ) AS seen_ratio,
        -- A persistent matmul launches about a block for each multiprocessor, whatever its size.
        coalesce(
            bool_and(is_matmul AND flops IS NULL) AND sum(blocks) / sum(calls) BETWEEN max(sm_count) / 2 AND 2 * max(sm_count)
            AND abs(seen_ratio / call_ratio - 1) < 0.01, false
        ) AS has_fixed_grid,
        count(coalesce(flops, blocks)) > 0 AND NOT has_fixed_grid AS is_sized
    FROM side JOIN kernel_work USING (gpu_id)
    WHERE owner NOT IN ('comm_exposed', 'copy_exposed')
    -- A library may pick another kernel for another size, so matmuls are compared by kind.
    GROUP BY last_gpu_id, CASE WHEN flops IS NULL THEN name_id END, kind
), by_kernel AS (
    -- Those are taken to grow as the kernels do whose grids show it.
    SELECT *, coalesce(CASE WHEN has_fixed_grid AND seen_ratio IS NOT NULL THEN
        sum(their_ns * seen_ratio) FILTER (is_sized AND kind != 'optimizer') OVER of_gpu
            / nullif(sum(their_ns) FILTER (is_sized AND kind != 'optimizer') OVER of_gpu, 0)
    END, seen_ratio) AS work_ratio
    FROM measured
    WINDOW of_gpu AS (PARTITION BY last_gpu_id)
), computing AS MATERIALIZED (
    SELECT gpu_id, step, sum(owned_ns) AS ns FROM kernel_work WHERE owner NOT IN ('comm_exposed', 'copy_exposed') GROUP BY ALL
), unsteady AS MATERIALIZED (
    -- A slow GPU is behind in some steps or in all. With uneven data, others are behind in the rest.
    SELECT last_gpu_id, avg(greatest(lag_ns, 0)) AS behind_ns, avg(greatest(lead_ns, 0)) >= behind_ns / 4 AS swings,
        count_if(lag_ns > worst_ns / 10) AS late_steps
    FROM (
        SELECT last_gpu_id, any_value(own.ns) - avg(theirs.ns) AS lag_ns, max(theirs.ns) - any_value(own.ns) AS lead_ns,
            max(lag_ns) OVER (PARTITION BY last_gpu_id) AS worst_ns
        FROM peer JOIN computing theirs USING (gpu_id)
        JOIN computing own USING (step)
        WHERE own.gpu_id = last_gpu_id
        GROUP BY last_gpu_id, step
    )
    GROUP BY ALL
    HAVING stddev_samp(lag_ns) > avg(lag_ns)
), swing AS (
    FROM unsteady WHERE swings
), by_row AS (
    SELECT last_gpu_id, id, sum((own - theirs) * ns) AS step_ns, max(step_ns) OVER (PARTITION BY last_gpu_id, id) AS worst_ns,
        -- A stall holds the others up even if they have theirs in other steps.
        id[6:] IN ('data_loading', 'host_code', 'allocator', 'gc', 'checkpoint', 'compile')
            AND (SELECT min(steps) = max(steps) AND min(steps) > 1 AND bool_and(source != 'extent') FROM gpu) AS is_stall
    FROM side JOIN ledger_time USING (gpu_id)
    WHERE id LIKE 'idle.%' AND id != 'idle.other_gpu' OR id LIKE 'copy.%'
    GROUP BY last_gpu_id, id, step
), stage_work AS (
    -- A stage is heavy only if even its quickest GPU is slow.
    SELECT stage, min(ns) AS ns, arg_min(capture_ns, (ns, gpu_id)) AS capture_ns
    FROM (SELECT gpu_id, sum(ns) / coalesce(steps, 1) AS ns FROM computing JOIN gpu USING (gpu_id) GROUP BY gpu_id, steps)
    JOIN gpu_stage USING (gpu_id)
    LEFT JOIN unbounded USING (gpu_id)
    GROUP BY ALL
), of_kernels AS (
    SELECT last_gpu_id, is_other_stage,
        sum(coalesce(their_ns * (work_ratio - 1), own_ns - their_ns)) AS more_ns,
        -- Between stages, a count of calls does not show that the work is the same.
        sum(coalesce(own_ns - their_ns * work_ratio, 0)) FILTER (is_sized OR NOT is_other_stage) AS slower_ns,
        sum(own_ns - their_ns) AS whole_ns
    FROM by_kernel JOIN (SELECT DISTINCT last_gpu_id, is_other_stage FROM peer) USING (last_gpu_id)
    GROUP BY ALL
), excess AS (
    SELECT last_gpu_id, unnest([if(is_other_stage, 'heavy_stage', 'more_work'), 'slower_kernels']) AS id,
        unnest([if(is_other_stage, whole_ns - coalesce(slower_ns, 0), more_ns), slower_ns]) AS ns, late_steps
    FROM of_kernels ANTI JOIN swing USING (last_gpu_id) LEFT JOIN unsteady USING (last_gpu_id)
    UNION ALL
    SELECT last_gpu_id, 'uneven_data', behind_ns, late_steps FROM swing
    UNION ALL
    SELECT last_gpu_id, 'heavy_stage', ns - (
        SELECT median(other.ns * stretch(other.capture_ns, own.capture_ns)) FROM stage_work other WHERE other.stage != own.stage
    ), NULL
    FROM worst JOIN stage_work own USING (stage) SEMI JOIN (FROM peer WHERE NOT is_other_stage) USING (last_gpu_id)
    UNION ALL
    SELECT last_gpu_id, id, sum(if(is_stall, greatest(step_ns, 0), step_ns)), count(*) FILTER (is_stall AND step_ns > worst_ns / 10)
    FROM by_row
    GROUP BY ALL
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
    100 * ns / sum(ns) OVER () AS percent_of_waiting, 100 * all_to_all_ns / ns AS all_to_all_percent,
    CASE WHEN reason_ns >= usual_wait_ns / 4 THEN reason END AS reason, coalesce(excess_ms, MAP {}) AS excess_ms,
    coalesce(late_steps, MAP {}) AS late_steps
FROM late
JOIN gpu ON gpu_id = last_gpu_id
LEFT JOIN gpu_stage USING (gpu_id)
LEFT JOIN explained USING (last_gpu_id)
ORDER BY ns DESC, rank;
