-- The GPUs that compute for clearly longer than others. The later one hides the rest, which then never arrive last.
-- Makes: workload
-- Needs: job/blame, job/gpus, job/stages, summary/owners, lib/owners

-- One row for each GPU that has steps, and waits or is waited for. It is compared within its `team`:
-- its stage, or -1 if it has no other GPU there.
CREATE TABLE workload AS
WITH computing AS (
    SELECT gpu_id, stage, sum(ns) / steps AS ns
    FROM owner_time JOIN gpu USING (gpu_id) LEFT JOIN gpu_stage USING (gpu_id)
    WHERE is_compute(owner::time_owner) AND source != 'extent'
        AND gpu_id IN (SELECT unnest([gpu_id, root_id]) FROM blamed_wait)
    GROUP BY gpu_id, stage, steps
)
SELECT *, ns > 1.1 * quantile_disc(ns, 0.5) OVER (PARTITION BY team) AS is_overworked
FROM (SELECT *, coalesce(CASE WHEN count(*) OVER (PARTITION BY stage) > 1 THEN stage END, -1) AS team FROM computing);
