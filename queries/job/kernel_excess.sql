-- Why a late GPU computes for longer than its peers.
-- Makes: kernel_excess
-- Needs: job/gpus, job/matmuls, job/peers, job/stages, lib/grids, lib/time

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
        coalesce(
            bool_and(is_matmul AND flops IS NULL) AND is_fixed_grid(sum(blocks) / sum(calls), max(sm_count))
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
    SELECT gpu_id, step, sum(owned_ns) AS ns, sum(flops) AS flops,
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
        bool_and(has_same_flops)
            AND avg(gemm_lag) FILTER (is_late) >= greatest(0.05, avg(behind_ns / usual_ns) FILTER (is_late) / 2) AS is_throttled,
        CASE WHEN sum(behind_ns) FILTER (is_late) >= 0.9 * sum(behind_ns) THEN count_if(is_late) END AS late_steps
    FROM by_step
    GROUP BY ALL
    HAVING stddev_samp(lag_ns) > avg(lag_ns)
), stage_kernel AS (
    SELECT gpu_id, sum(owned_ns) / any_value(coalesce(steps, 1)) AS ns, sum(calls) / any_value(coalesce(steps, 1)) AS launches,
        hash(name_id, shape, round(launches), round(sum(blocks) / sum(calls))) AS work,
        count(flops) > 0 OR NOT (is_matmul AND is_fixed_grid(sum(blocks) / sum(calls), max(sm_count))) AND count(blocks) > 0 AS is_sized
    FROM kernel_work JOIN (SELECT gpu_id, steps FROM gpu) USING (gpu_id) SEMI JOIN gpu_stage USING (gpu_id)
    WHERE owner NOT IN ('comm_exposed', 'copy_exposed')
    GROUP BY gpu_id, name_id, shape, is_matmul
), stage_work AS MATERIALIZED (
    -- A stage is heavy only if even its quickest GPU is slow.
    SELECT DISTINCT ON (stage) stage, ns, sized_ns, work, CASE WHEN source = 'extent' THEN window_ns END AS capture_ns
    FROM (SELECT gpu_id, sum(ns) AS ns, sum(ns) FILTER (is_sized) AS sized_ns, bit_xor(work) AS work FROM stage_kernel GROUP BY ALL)
    JOIN gpu USING (gpu_id) JOIN gpu_stage USING (gpu_id)
    ORDER BY stage, ns, gpu_id
), of_stages AS (
    SELECT own.stage, any_value(own.ns) - median(other.ns * stretch(other.capture_ns, own.capture_ns)) AS whole_ns,
        -- Its GPUs may share a machine that is slow, which a stage with the same kernels shows.
        coalesce(min((own.sized_ns / other.sized_ns - 1) * other.ns) FILTER (own.work = other.work) > abs(whole_ns) / 2, false) AS is_slow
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
