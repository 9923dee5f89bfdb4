-- Why a late GPU computes for longer than its peers.
-- Makes: kernel_excess
-- Needs: job/excess/kernels, job/excess/stages, job/excess/steps, job/peers, job/stages

-- One row for each late GPU and reason, with its time in the mean step.
CREATE TABLE kernel_excess AS
WITH part AS (
    SELECT last_gpu_id, unnest([if(is_other_stage, 'heavy_stage', 'more_work'), 'slower_kernels']) AS id,
        unnest([if(is_other_stage, whole_ns - coalesce(slower_ns, 0), more_ns), slower_ns]) AS ns, late_steps
    FROM excess_of_kernels LEFT JOIN unsteady USING (last_gpu_id)
    WHERE swings IS NOT true
    UNION ALL
    SELECT last_gpu_id, if(is_throttled, 'slower_kernels', 'uneven_data'), mean_behind_ns, late_steps FROM unsteady WHERE swings
    UNION ALL
    SELECT gpu_id, if(is_slow, 'slower_kernels', 'heavy_stage'), whole_ns, NULL
    FROM gpu_stage JOIN excess_of_stage USING (stage)
    WHERE gpu_id IN (SELECT last_gpu_id FROM late_peer WHERE NOT is_other_stage)
)
SELECT last_gpu_id, id, sum(ns) AS ns, CASE WHEN count(*) = 1 THEN any_value(late_steps) END AS late_steps
FROM part
WHERE ns > 0
GROUP BY ALL;
