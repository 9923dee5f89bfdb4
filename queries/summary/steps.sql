-- Each GPU's window.
-- Makes: step, narrowed_window, counted_steps, evaluation_span
-- Needs: rank/steps/evaluation, rank/steps/extent, rank/steps/window, rank/threads, lib/time
-- Parameters: $num_steps

-- One row for each analysed step of each GPU; with no usable step, one for its whole window.
CREATE TABLE step AS
SELECT gpu_id, step, source, name, start_ns, end_ns, 1::BIGINT AS steps
FROM step_choice ANTI JOIN extent_window USING (gpu_id)
WHERE left_out IS NULL
UNION ALL
SELECT gpu_id, 0, 'extent', NULL, start_ns, end_ns, steps FROM extent_window;

-- One row for each GPU of which --steps leaves a step out, with a chosen step's time over that of such a one.
CREATE TABLE narrowed_window AS
SELECT gpu_id, avg(end_ns - start_ns) FILTER (left_out IS NULL)
    / median(end_ns - start_ns) FILTER (left_out = 'unselected' AND why_no_step IS NULL) AS chosen_ratio
FROM step_choice
GROUP BY gpu_id
HAVING bool_or(left_out = 'unselected');

-- One row for each GPU whose steps have no numbers of their own, whichever of them are analysed.
-- With --num-steps none may be dropped, as it counts them all.
CREATE TABLE counted_steps AS
SELECT gpu_id, min(middle(start_ns, end_ns)) AS first_middle_ns, min(end_ns) AS first_end_ns, max(end_ns) AS last_end_ns
FROM step_choice ANTI JOIN extent_window USING (gpu_id)
WHERE NOT has_own_numbers AND $num_steps::BIGINT IS NULL
GROUP BY ALL;

-- One row for each step that evaluates, and each stretch between steps that a range of evaluation may fill.
CREATE TABLE evaluation_span AS
SELECT gpu_id, start_ns, end_ns FROM step_choice WHERE why_no_step IN ('evaluation', 'extra_forward')
UNION ALL
SELECT gpu_id, end_ns, lead(start_ns) OVER (PARTITION BY gpu_id ORDER BY start_ns) AS next_ns
FROM step_choice SEMI JOIN (FROM used_gpu SEMI JOIN evaluation_range USING (process_id)) USING (gpu_id)
QUALIFY next_ns > end_ns;
