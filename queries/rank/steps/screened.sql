-- Finds the steps that are not like the others, however they were found.
-- Makes: screened_step
-- Needs: rank/host/capturing, rank/lost_launches, rank/steps/marked, rank/steps/period
-- Needs: rank/steps/updates, rank/steps/warmup, lib/progress
-- Parameters: $step_pattern

-- One row for each step of each GPU, with the `problem` for which it is left out.
-- `alternates` if the GPU's inferred steps are of two kinds in turn, as a GAN's updates are.
CREATE TABLE screened_step AS
WITH found AS (
    SELECT * EXCLUDE (start_ns, end_ns, host_start_ns, host_end_ns), start_ns AS gpu_start_ns,
        end_ns AS gpu_end_ns, host_start_ns AS start_ns, host_end_ns AS end_ns
    FROM (FROM marked_step ANTI JOIN inferred_step USING (gpu_id) UNION ALL BY NAME FROM inferred_step)
), signed AS (
    SELECT step.* REPLACE (coalesce(problem, CASE
        -- An inferred step may begin anywhere, so its update decides.
        WHEN source = 'period' AND coalesce(first_update.start_ns, step.start_ns) < warmup.until_ns THEN 'warmup'
    END) AS problem), coalesce(lost.start_ns < step.end_ns, false) AS has_lost_kernels,
        coalesce(capture.start_ns < step.end_ns, false) AS captures,
        row_number() OVER by_time AS nth,
        -- With equal backward work, the difference may be evaluation.
        backward != lag(backward) OVER by_time AND matmuls != lag(matmuls) OVER by_time
            AND matmuls = lag(matmuls, 2) OVER by_time AS takes_turn
    FROM training_in(found, training_launch, weight_update) step
    LEFT JOIN weight_update first_update
        ON first_update.process_id = step.process_id AND updates > 0 AND update_number = updates_before + 1
    ASOF LEFT JOIN warmup_range warmup
        ON warmup.process_id = step.process_id AND coalesce(first_update.start_ns, step.start_ns) >= warmup.start_ns
    ASOF LEFT JOIN lost_launch lost ON lost.process_id = step.process_id AND step.start_ns <= lost.start_ns
    ASOF LEFT JOIN graph_capture capture ON capture.process_id = step.process_id AND step.start_ns <= capture.start_ns
    WINDOW by_time AS (PARTITION BY gpu_id ORDER BY step.start_ns, step.end_ns)
)
SELECT gpu_id, source, name, number, gpu_start_ns AS start_ns, gpu_end_ns AS end_ns,
    signed.start_ns AS host_start_ns, signed.end_ns AS host_end_ns, matmuls,
    source = 'period' AND count(*) OVER whole >= 4 AND bool_and(takes_turn) FILTER (nth > 2) OVER whole AS alternates,
    coalesce(problem, CASE
    WHEN has_lost_kernels AND count_if(problem IS NULL AND NOT has_lost_kernels) OVER whole > 0 THEN 'lost'
    -- Captures that come back, or fill the trace, are a cost of the run.
    WHEN captures AND count_if(captures) OVER whole <= count_if(problem IS NULL AND NOT captures) OVER whole
        AND max(nth) FILTER (captures) OVER whole - min(nth) FILTER (captures) OVER whole < count_if(captures) OVER whole
        THEN 'capture'
    -- More matmuls, but no more backward work: an evaluation that no range names.
    WHEN $step_pattern::VARCHAR IS NULL AND NOT alternates AND updates > 0 AND matmuls >= 1.25 * median(matmuls) FILTER (problem IS NULL) OVER whole
        AND backward BETWEEN 1 AND 1.05 * median(backward) FILTER (problem IS NULL) OVER whole THEN 'extra_forward'
END) AS problem
FROM signed
WINDOW whole AS (PARTITION BY gpu_id);
