-- The GPUs that steadily compute for longer than others. The latest hides the rest, which then never arrive last.
-- Makes: workload
-- Needs: job/blame, job/gpus, job/stages, summary/kernels

-- One row for each GPU that has steps and a rank of its own, and waits or is waited for. It is compared
-- within its `team`: its stage, or -1 if it has no other GPU there.
CREATE TABLE workload AS
WITH by_step AS (
    SELECT gpu_id, step, sum(owned_ns) AS step_ns
    FROM kernel_time
    SEMI JOIN (FROM gpu QUALIFY source != 'extent' AND count(*) OVER (PARTITION BY rank) = 1) USING (gpu_id)
    WHERE owner NOT IN ('comm_exposed', 'copy_exposed') AND gpu_id IN (SELECT unnest([gpu_id, root_id]) FROM blamed_wait)
    GROUP BY ALL
), computing AS (
    SELECT gpu_id, stage, avg(step_ns) AS ns, stddev_samp(step_ns) AS spread_ns,
        coalesce(CASE WHEN count(*) OVER (PARTITION BY stage) > 1 THEN stage END, -1) AS team
    FROM by_step LEFT JOIN gpu_stage USING (gpu_id)
    GROUP BY gpu_id, stage
)
-- Over a few steps, uneven data gives some rank a high mean by chance.
SELECT *, coalesce(ns - usual_ns > 0.1 * usual_ns AND ns - usual_ns > 4 * spread_ns, false) AS is_overworked
FROM (SELECT *, quantile_disc(ns, 0.5) OVER (PARTITION BY team) AS usual_ns FROM computing);
