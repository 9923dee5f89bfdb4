-- Why a late GPU computes for longer than its peers.
-- Makes: kernel_excess
-- Needs: job/gpus, job/matmuls, job/peers, job/stages, lib/time

-- One row for each late GPU and reason, with its time in the mean step.
CREATE TABLE kernel_excess AS
WITH measured AS (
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
    FROM compared_gpu JOIN kernel_work USING (gpu_id)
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
), of_kernels AS (
    SELECT last_gpu_id, is_other_stage,
        sum(coalesce(their_ns * (work_ratio - 1), own_ns - their_ns)) AS more_ns,
        -- Between stages, a count of calls does not show that the work is the same.
        sum(coalesce(own_ns - their_ns * work_ratio, 0)) FILTER (is_sized OR NOT is_other_stage) AS slower_ns,
        sum(own_ns - their_ns) AS whole_ns
    FROM by_kernel JOIN (SELECT DISTINCT last_gpu_id, is_other_stage FROM late_peer) USING (last_gpu_id)
    GROUP BY ALL
), computing AS MATERIALIZED (
    SELECT gpu_id, step, sum(owned_ns) AS ns, sum(calls) AS calls, sum(blocks) AS blocks, sum(flops) AS flops,
        sum(owned_ns) FILTER (kind = 'gemm' AND is_counted AND caveat IS NULL) AS gemm_ns
    FROM kernel_work
    WHERE owner NOT IN ('comm_exposed', 'copy_exposed')
    GROUP BY ALL
), by_step AS (
    SELECT last_gpu_id, any_value(own.ns) AS own_ns, median(theirs.ns) AS usual_ns, own_ns - avg(theirs.ns) AS lag_ns,
        min(theirs.ns) AS quickest_ns, max(theirs.ns) - own_ns AS lead_ns, greatest(own_ns - usual_ns, 0) AS behind_ns,
        behind_ns > max(behind_ns) OVER (PARTITION BY last_gpu_id) / 10 AS is_late,
        bool_and(abs(own.flops / theirs.flops - 1) < 0.01) AS has_same_flops,
        any_value(own.gemm_ns) / median(theirs.gemm_ns) - 1 AS gemm_lag
    FROM late_peer JOIN computing theirs USING (gpu_id)
    JOIN computing own USING (step)
    WHERE own.gpu_id = last_gpu_id
    GROUP BY last_gpu_id, step
), unsteady AS MATERIALIZED (
    SELECT last_gpu_id, avg(behind_ns) AS mean_behind_ns,
        -- A GPU that is slow in bursts has peers that keep their pace.
        greatest(avg(greatest(lead_ns, 0)), stddev_samp(quickest_ns), stddev_samp(lead_ns + own_ns)) >= mean_behind_ns / 4 AS swings,
        -- Data cannot make a GEMM of the same shape slower, though it can attention.
        bool_and(has_same_flops) AND sum(gemm_lag) FILTER (is_late) >= sum(behind_ns / usual_ns) FILTER (is_late) / 2 AS is_throttled,
        CASE WHEN sum(behind_ns) FILTER (is_late) >= 0.9 * sum(behind_ns) THEN count_if(is_late) END AS late_steps
    FROM by_step
    GROUP BY ALL
    HAVING stddev_samp(lag_ns) > avg(lag_ns)
), stage_work AS MATERIALIZED (
    -- A stage is heavy only if even its quickest GPU is slow.
    SELECT DISTINCT ON (stage) stage, ns, calls, blocks, flops, CASE WHEN source = 'extent' THEN window_ns END AS capture_ns
    FROM (SELECT gpu_id, sum(COLUMNS('^(ns|calls|blocks|flops)$')) / coalesce(steps, 1) AS '\1' FROM computing JOIN gpu USING (gpu_id) GROUP BY gpu_id, steps)
    JOIN gpu USING (gpu_id) JOIN gpu_stage USING (gpu_id)
    ORDER BY stage, ns, gpu_id
), of_stages AS (
    SELECT own.stage, any_value(own.ns) - median(other.ns * stretch(other.capture_ns, own.capture_ns)) AS whole_ns,
        -- Its GPUs may share a machine that is slow, which a stage with the same kernels shows.
        coalesce(any_value(own.ns) - max(other.ns) FILTER (
            abs(own.calls / other.calls - 1) < 0.01 AND abs(own.blocks / other.blocks - 1) < 0.01
            AND coalesce(abs(own.flops / other.flops - 1) < 0.01, true)
        ) > abs(whole_ns) / 2, false) AS is_slow
    FROM stage_work own JOIN stage_work other ON other.stage != own.stage
    GROUP BY own.stage
), part AS (
    SELECT last_gpu_id, unnest([if(is_other_stage, 'heavy_stage', 'more_work'), 'slower_kernels']) AS id,
        unnest([if(is_other_stage, whole_ns - coalesce(slower_ns, 0), more_ns), slower_ns]) AS ns, late_steps
    FROM of_kernels LEFT JOIN unsteady USING (last_gpu_id)
    WHERE swings IS NOT true
    UNION ALL
    SELECT last_gpu_id, if(is_throttled, 'slower_kernels', 'uneven_data'), mean_behind_ns, late_steps FROM unsteady WHERE swings
    UNION ALL
    SELECT gpu_id, if(is_slow, 'slower_kernels', 'heavy_stage'), whole_ns, NULL
    FROM gpu_stage JOIN of_stages USING (stage)
    WHERE gpu_id IN (SELECT last_gpu_id FROM late_peer WHERE NOT is_other_stage)
)
SELECT last_gpu_id, id, sum(ns) AS ns, CASE WHEN count(*) = 1 THEN any_value(late_steps) END AS late_steps
FROM part
WHERE ns > 0
GROUP BY ALL;
