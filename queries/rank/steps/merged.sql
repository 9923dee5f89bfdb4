-- Checks markers against the work: merges those that are parts of a step, and sets aside those that
-- do not train. A cycle is the markers that start between two updates.
-- Makes: checked_marker, marker_rhythm, merged_step
-- Needs: rank/steps/markers, rank/steps/updates, lib/progress, lib/time
-- Parameters: $use_steps, $step_pattern

-- One row a marker, up to the next. `stray` says why it is no part of a step.
CREATE TABLE checked_marker AS
WITH spaced AS (
    SELECT * REPLACE (coalesce(lead(start_ns) OVER by_time, end_ns) AS end_ns), end_ns AS own_end_ns,
        lead(number) OVER by_time - number AS advance, lead(start_ns) OVER by_time IS NULL AS is_last
    FROM marker
    WHERE $use_steps
    WINDOW by_time AS (PARTITION BY process_id ORDER BY start_ns)
), counted AS (
    SELECT *, updates_before AS cycle, coalesce(all_updates, 0) > 0 AS trains,
        updates = 0 AND NOT is_warmup AND advance IS DISTINCT FROM 0 AND coalesce(CASE
            WHEN max(backward) OVER whole > 0 THEN backward = 0
            -- Backward runs about twice the matmuls of forward.
            ELSE matmuls < 0.6 * median(matmuls) FILTER (updates > 0) OVER whole
        END, false) AS is_forward_only
    FROM training_in(spaced, training_launch, weight_update)
    LEFT JOIN (SELECT process_id, count(*) AS all_updates FROM weight_update GROUP BY ALL) USING (process_id)
    WINDOW whole AS (PARTITION BY process_id)
), cycle AS (
    SELECT process_id, cycle, count_if(is_forward_only) AS forward_only, cycle < any_value(all_updates) AS is_closed,
        cycle = min(cycle) OVER (PARTITION BY process_id) AS is_first,
        arg_min({'forward': forward, 'matmuls': matmuls}, start_ns) FILTER (NOT is_forward_only) AS training
    FROM counted
    WHERE NOT is_warmup
    GROUP BY process_id, cycle
), usual AS (
    -- The capture may begin inside the first cycle.
    SELECT process_id, coalesce(
        quantile_disc(forward_only, 0.5) FILTER (is_closed AND NOT is_first), min(forward_only) FILTER (is_closed), 0
    ) AS usual_forward_only
    FROM cycle
    GROUP BY ALL
)
SELECT counted.* EXCLUDE (is_forward_only, all_updates), is_closed, CASE
    -- Every other marker has its update, and the capture ended before this one's.
    WHEN trains AND is_last AND NOT is_closed AND backward > 0 AND count_if(updates = 0 AND NOT is_warmup) OVER whole = 1
        AND matmuls <= min(matmuls) FILTER (updates > 0) OVER whole THEN 'no_update'
    WHEN NOT (trains AND is_forward_only) THEN NULL
    -- The job or its capture may have ended before this step's backward pass.
    WHEN is_last AND count_if(is_forward_only) OVER whole = 1
        AND matmuls <= median(forward) FILTER (updates > 0) OVER whole THEN 'no_update'
    -- What every cycle has is the first part of its step, unless the step runs that forward pass again.
    WHEN count_if(is_forward_only) OVER (PARTITION BY process_id, cycle ORDER BY start_ns)
        <= forward_only - usual_forward_only THEN if(matmuls > 0, 'evaluation', 'no_update')
    WHEN matmuls > 0 AND training.forward > 0.2 * training.matmuls AND matmuls % nullif(training.forward, 0) = 0 THEN 'evaluation'
END AS stray
FROM counted LEFT JOIN cycle USING (process_id, cycle) LEFT JOIN usual USING (process_id)
WINDOW whole AS (PARTITION BY process_id);

-- One row for each process that trains, with its number of markers to an update.
CREATE TABLE marker_rhythm AS
WITH cycle AS (
    SELECT process_id, cycle, is_closed, count(*) AS markers, min(text) AS example, min(number) AS number,
        cycle = min(cycle) OVER (PARTITION BY process_id) AS is_first
    FROM checked_marker
    WHERE trains AND stray IS NULL AND NOT is_warmup
    GROUP BY process_id, cycle, is_closed
)
SELECT process_id, arg_min(example, cycle) AS example,
    quantile_disc(markers, 0.5) FILTER (is_closed AND NOT is_first) AS between_updates,
    coalesce(between_updates, min(markers) FILTER (is_closed)) AS per_update,
    -- Before a lone update, the capture may have begun inside the step.
    between_updates IS NOT NULL OR coalesce(min(number) = 0, false) AS is_whole,
    -- With one update, and as many markers after it as before, the capture holds no whole step.
    between_updates IS NOT NULL
        OR coalesce(per_update > coalesce(min(markers) FILTER (NOT is_closed), 0), false) AS is_known
FROM cycle
GROUP BY process_id;

-- One row a step as the markers give it, on the host's clock.
CREATE TABLE merged_step AS
WITH placed AS (
    SELECT checked_marker.*, per_update, $step_pattern::VARCHAR IS NULL AS may_change,
        may_change AND coalesce(is_known, false) AND stray IS NULL AND NOT is_warmup AS is_member,
        count_if(is_member) OVER (PARTITION BY process_id, cycle) AS members,
        count_if(is_member) OVER (PARTITION BY process_id, cycle ORDER BY start_ns) - 1 AS member,
        cycle = min(cycle) FILTER (NOT is_warmup) OVER (PARTITION BY process_id) AS is_first,
        -- The capture may begin inside a step, or inside an optimizer's range, which hides that update.
        if(is_first, members % per_update, 0) AS cut_off
    FROM checked_marker LEFT JOIN marker_rhythm USING (process_id)
), merged AS (
    SELECT process_id, arg_min(text, start_ns) AS text, arg_min(number, start_ns) AS number,
        min(start_ns) AS start_ns, max(end_ns) AS end_ns, arg_max(own_end_ns, start_ns) AS own_end_ns,
        arg_max(advance, start_ns) AS advance, bool_or(is_last) AS is_last, count(*) AS markers,
        sum(updates)::BIGINT AS updates, min(updates_before) AS updates_before,
        any_value(CASE
            WHEN is_warmup THEN 'warmup'
            WHEN NOT is_member THEN CASE WHEN may_change THEN stray END
            WHEN NOT is_closed THEN 'no_update'
            WHEN member < cut_off THEN 'partial'
        END) AS problem
    FROM placed
    GROUP BY process_id, cycle, CASE WHEN NOT is_member THEN start_ns END,
        -- A loss scaler may skip an update, which makes a cycle of several steps.
        CASE WHEN member < cut_off THEN -1 WHEN members % per_update = cut_off THEN (member - cut_off) // per_update END
)
FROM merged
WINDOW whole AS (PARTITION BY process_id)
-- With much time between markers, the last one's end is not its step's end.
QUALIFY NOT is_last OR problem IS NOT NULL OR count(*) FILTER (problem IS NULL) OVER whole < 3
    OR NOT is_much_between(
        quantile_disc(end_ns - own_end_ns, 0.5) FILTER (NOT is_last) OVER whole,
        median(end_ns - start_ns) FILTER (NOT is_last) OVER whole
    );
