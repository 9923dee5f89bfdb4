-- The window of a GPU whose steps are unknown, or are given only by their number.
-- Makes: extent_window
-- Needs: rank/host/roles, rank/steps/markers, rank/steps/updates, rank/steps/window, rank/threads
-- Needs: rank/work, lib/owners
-- Parameters: $selects, $num_steps, $find_period

-- One row for each such GPU. `skipped` says why it starts after its first activity.
CREATE TABLE extent_window AS
WITH one_each AS (
    -- The user has counted every marker: those left out too, and a last that only closes a step.
    SELECT gpu_id
    FROM (SELECT gpu_id, count(*) AS found FROM step_choice GROUP BY ALL)
    JOIN used_gpu USING (gpu_id)
    JOIN (SELECT process_id, count(*) AS markers FROM marker GROUP BY ALL) USING (process_id)
    LEFT JOIN (SELECT process_id, count(*) AS updates FROM weight_update GROUP BY ALL) USING (process_id)
    WHERE markers = $num_steps::BIGINT AND markers - found IN (0, 1) AND coalesce(updates, markers) - markers IN (-1, 0)
), counted AS (
    -- --num-steps is the user's word on how many steps the markers hold.
    SELECT gpu_id, min(start_ns) AS start_ns, max(end_ns) AS end_ns, $num_steps::BIGINT AS steps
    FROM step_choice ANTI JOIN one_each USING (gpu_id)
    WHERE NOT $selects AND coalesce(left_out, 'slow_start') = 'slow_start'
    GROUP BY gpu_id
    HAVING $num_steps::BIGINT NOT IN (count(*), count_if(left_out IS NULL))
), backlog AS (
    -- A profiler that starts with a step still sees the GPU finish the one before.
    SELECT gpu_id, max(end_ns) AS cleared_ns
    FROM (FROM work WHERE is_compute(owner))
    JOIN (
        SELECT gpu_id, min(start_ns) AS launched_ns FROM work
        WHERE $num_steps::BIGINT IS NOT NULL AND thread IS NOT NULL AND is_compute(owner) AND is_model_work
        GROUP BY ALL
    ) USING (gpu_id)
    WHERE thread IS NULL
    GROUP BY ALL
    -- Otherwise the launches are missing for some other reason.
    HAVING bool_and(start_ns < launched_ns)
), recorded AS (
    SELECT gpu_id, process_id, min(start_ns) AS start_ns, max(end_ns) AS end_ns,
        min(start_ns) FILTER (launch_ns > warm_ns) AS warm_start_ns,
        bool_or(launch_ns > warm_ns AND (is_matmul(owner) OR kind = 'graph')) AS goes_on,
        avg((start_ns < all_recording_ns)::INTEGER) AS early_share, any_value(all_recording_ns) AS all_recording_ns
    FROM work
    ANTI JOIN (FROM step_choice WHERE left_out IS NULL OR $selects) USING (gpu_id)
    LEFT JOIN (
        SELECT process_id, max(end_ns) AS warm_ns FROM known_range SEMI JOIN model_thread USING (process_id, thread)
        WHERE role = 'warmup' AND $find_period GROUP BY ALL
    ) USING (process_id)
    LEFT JOIN common_start USING (gpu_id)
    GROUP BY gpu_id, process_id
), trimmed AS (
    SELECT gpu_id, end_ns, list_max([
        {'start_ns': start_ns, 'is_first': true, 'skipped': NULL},
        CASE WHEN goes_on THEN {'start_ns': warm_start_ns, 'is_first': false, 'skipped': 'warmup'} END,
        CASE WHEN cleared_ns < end_ns THEN {'start_ns': cleared_ns, 'is_first': false, 'skipped': 'backlog'} END,
        CASE WHEN early_share < 1 THEN {'start_ns': all_recording_ns, 'is_first': false, 'skipped': 'early'} END
    ]) AS opening, start_ns AS first_ns,
    -- Steps that are cut off come out of a given number.
    ceil($num_steps::BIGINT * (1 - coalesce(early_share, 0)) - 0.499)::BIGINT AS steps
    FROM recorded LEFT JOIN backlog USING (gpu_id)
)
SELECT gpu_id, opening.start_ns, end_ns, if(steps = 0, 1, steps) AS steps,
    opening.skipped, opening.start_ns - first_ns AS skipped_ns
FROM trimmed
WHERE end_ns > opening.start_ns
UNION ALL BY NAME
FROM counted;
