-- The window of a GPU whose steps are unknown, or are given only by their number.
-- Makes: extent_window
-- Needs: rank/steps/markers, rank/steps/updates, rank/steps/warmup, rank/steps/window
-- Needs: rank/threads, rank/work, lib/owners, lib/time
-- Parameters: $use_steps, $selects, $num_steps, $find_period

-- One row for each such GPU. `skipped` says why it starts after its first activity.
-- Work that was launched before the capture lasts until `cleared_ns`. Only markers give `host_start_ns`.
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
    SELECT gpu_id, min(start_ns) AS start_ns, max(end_ns) AS end_ns, $num_steps::BIGINT AS steps,
        nullif(min(host_start_ns), before_everything()) AS host_start_ns, max(host_end_ns) AS host_end_ns
    FROM step_choice ANTI JOIN one_each USING (gpu_id)
    WHERE NOT $selects AND coalesce(left_out, 'slow_start') = 'slow_start'
    GROUP BY gpu_id
    HAVING $num_steps::BIGINT NOT IN (count(*), count_if(left_out IS NULL))
), recorded AS (
    SELECT gpu_id, process_id, min(start_ns) AS start_ns, max(end_ns) AS end_ns,
        min(start_ns) FILTER (launch_ns > warm_ns) AS warm_start_ns,
        bool_or(launch_ns > warm_ns AND (is_matmul(owner) OR kind = 'graph')) AS goes_on,
        max(end_ns) FILTER (is_compute(owner) AND thread IS NULL) AS unlaunched_ns,
        max(start_ns) FILTER (is_compute(owner) AND thread IS NULL)
            < min(start_ns) FILTER (is_compute(owner) AND is_model_work AND thread IS NOT NULL) AS has_backlog,
        avg((start_ns < all_recording_ns)::INTEGER) AS early_share, any_value(all_recording_ns) AS all_recording_ns
    FROM work
    ANTI JOIN (FROM step_choice WHERE left_out IS NULL OR $selects) USING (gpu_id)
    LEFT JOIN (SELECT process_id, max(end_ns) AS warm_ns FROM any_warmup WHERE $find_period GROUP BY ALL) USING (process_id)
    LEFT JOIN common_start USING (gpu_id)
    GROUP BY gpu_id, process_id
), of_process AS (
    -- A step is the process's, and GPUs that take turns wait for theirs at its edges too.
    SELECT * REPLACE (
        if(is_counted, min(start_ns) OVER together, start_ns) AS start_ns,
        if(is_counted, max(end_ns) OVER together, end_ns) AS end_ns
    )
    FROM recorded, (SELECT $use_steps AND $num_steps::BIGINT IS NOT NULL AS is_counted)
    WINDOW together AS (PARTITION BY process_id)
), trimmed AS (
    SELECT gpu_id, end_ns, list_max([
        {'start_ns': start_ns, 'is_first': true, 'skipped': NULL},
        CASE WHEN goes_on THEN {'start_ns': warm_start_ns, 'is_first': false, 'skipped': 'warmup'} END,
        CASE WHEN early_share < 1 THEN {'start_ns': all_recording_ns, 'is_first': false, 'skipped': 'early'} END
    ]) AS opening, start_ns AS first_ns, CASE WHEN has_backlog THEN unlaunched_ns END AS cleared_ns,
    -- Steps that are cut off come out of a given number.
    ceil($num_steps::BIGINT * (1 - coalesce(early_share, 0)) - 0.499)::BIGINT AS steps
    FROM of_process
)
SELECT gpu_id, opening.start_ns, end_ns, if(steps = 0, 1, steps) AS steps,
    opening.skipped, opening.start_ns - first_ns AS skipped_ns, cleared_ns
FROM trimmed
WHERE end_ns > opening.start_ns
UNION ALL BY NAME
FROM counted;
