-- How much longer each pipeline stage computes than the others.
-- Makes: excess_of_stage
-- Needs: job/gpus, job/matmuls, job/stages, lib/grids, lib/time

-- One row a stage.
CREATE TABLE excess_of_stage AS
WITH stage_kernel AS (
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
)
SELECT own.stage, any_value(own.ns) - median(other.ns * stretch(other.capture_ns, own.capture_ns)) AS whole_ns,
    -- Its GPUs may share a machine that is slow, which a stage with the same kernels shows.
    coalesce(min((own.sized_ns / other.sized_ns - 1) * other.ns) FILTER (own.work = other.work) > abs(whole_ns) / 2, false) AS is_slow
FROM stage_work own JOIN stage_work other ON other.stage != own.stage
GROUP BY own.stage;
