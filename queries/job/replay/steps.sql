-- Finds the sampled steps that GPUs which work together all hold. Their captures may stop at
-- different steps, and their numbers for a step may differ, so the clock decides.
-- Makes: shared_step
-- Needs: job/anchors, job/clocks, job/replay/gpus, summary/graph, lib/time

-- One row for each GPU and such step, or for each sampled step if some GPU would be left with none.
-- Both turns count back from the last.
CREATE TABLE shared_step AS
WITH sampled AS (
    SELECT gpu_id, turn, start_ns - zero_ns AS start_ns, end_ns - zero_ns AS end_ns,
        coalesce(anchor_ns, middle(start_ns, end_ns)) - zero_ns AS anchor_ns,
        -- Only wall clocks may tie a pipeline's stages, and they are not trusted without need.
        CASE WHEN (SELECT count(stage) = 0 OR min(steps) = max(steps) FROM chosen_gpu) THEN root_id END AS clock
    FROM graph_step JOIN job_clock USING (gpu_id) SEMI JOIN chosen_gpu USING (gpu_id)
    LEFT JOIN step_anchor USING (gpu_id, start_ns)
), instant AS (
    SELECT gpu_id, turn, clock, count(DISTINCT gpu_id) OVER (PARTITION BY clock) AS gpus,
        unnest([start_ns, anchor_ns, end_ns]) AS time_ns, unnest([1, 0, -1]) AS change
    FROM sampled
), judged AS (
    SELECT gpu_id, turn, sum(change) OVER (PARTITION BY clock ORDER BY time_ns) >= gpus AS is_shared
    FROM instant
    QUALIFY change = 0
)
SELECT gpu_id, turn AS sampled_turn, (row_number() OVER (PARTITION BY gpu_id ORDER BY turn))::INTEGER AS turn
FROM judged
WHERE is_shared OR (SELECT count(DISTINCT gpu_id) FILTER (is_shared) < count(DISTINCT gpu_id) FROM judged);
