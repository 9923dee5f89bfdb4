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
), member AS (
    SELECT gpu_id, stage, coalesce(CASE WHEN count(*) OVER (PARTITION BY stage) > 1 THEN stage END, -1) AS team
    FROM (SELECT DISTINCT gpu_id FROM by_step) LEFT JOIN gpu_stage USING (gpu_id)
), compared AS (
    SELECT *, step_ns - quantile_disc(step_ns, 0.5) OVER (PARTITION BY team, step) AS lag_ns
    FROM by_step JOIN member USING (gpu_id)
)
-- Over a few steps, uneven data gives some rank a high mean by chance.
SELECT gpu_id, stage, team, avg(step_ns) AS ns,
    coalesce(avg(lag_ns) > 0.1 * avg(step_ns - lag_ns) AND avg(lag_ns) > 4 * stddev_samp(lag_ns), false) AS is_overworked
FROM compared
GROUP BY gpu_id, stage, team;
