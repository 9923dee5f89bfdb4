-- What the traces say of the job, which saves the user a flag.
-- Needs: job/gpus, summary/collectives, summary/steps
SELECT
    -- The recorder timed what its own markers hold.
    avg(logged_step_ms) FILTER (is_recorders) AS logged_step_ms,
    max(logged_host_ms) FILTER (is_recorders) AS logged_host_ms,
    arg_min(model_arguments, rank) AS model_arguments,
    count(steps) > 0 AS has_steps,
    (SELECT avg(coalesce(chosen_ratio, 1)) FROM narrowed_window SEMI JOIN gpu USING (gpu_id)) AS chosen_ratio,
    count(*) AS gpus,
    coalesce(max(world_size), CASE WHEN NOT EXISTS (FROM collective) THEN count(*) END) AS job_gpus
FROM (SELECT *, gpu_id IN (SELECT gpu_id FROM step WHERE name ^@ 'ProfilerStep#') AS is_recorders FROM gpu);
