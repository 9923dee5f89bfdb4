-- Carries steps over from the host's time to each GPU's.
-- Makes: unrecorded_backlog, marked_step
-- Needs: rank/steps/early_stop, rank/steps/evaluation, rank/threads, rank/work, lib/intervals
-- Needs: lib/gaps, lib/owners, lib/time

-- One row for each stretch of the host's time from one boundary to the next.
CREATE TABLE host_stretch AS
WITH boundary AS (
    SELECT process_id, start_ns FROM host_step UNION SELECT process_id, end_ns FROM host_step
)
SELECT *, coalesce(lead(start_ns) OVER (PARTITION BY process_id ORDER BY start_ns), start_ns) AS end_ns
FROM boundary;

SET VARIABLE step_bits = (SELECT cell_bits(avg(end_ns - start_ns)) FROM host_stretch);

-- One row for each process whose first kernel starts long after its launch, and not for any recorded work.
-- It waits behind work from before the capture, which a profiler that has only just started does not see.
CREATE TABLE unrecorded_backlog AS
WITH late AS MATERIALIZED (
    SELECT process_id, arg_min(coalesce(call_end_ns, start_ns), start_ns) AS launched_ns, min(start_ns) AS started_ns
    FROM work
    WHERE is_model_work AND is_compute(owner)
    GROUP BY ALL
    HAVING started_ns - launched_ns >= long_silence_ns()
), meanwhile AS (
    -- The batch's copy, which comes before that kernel, may have waited just as long.
    SELECT process_id, launched_ns, started_ns,
        min((start_ns, launch_ns)) FILTER (end_ns >= middle(launched_ns, started_ns)) AS first_work, first_work[1] AS cleared_ns,
        greatest(launched_ns, max(end_ns) FILTER (end_ns < middle(launched_ns, started_ns))) AS silent_from_ns
    FROM work JOIN late USING (process_id)
    WHERE start_ns <= started_ns
    GROUP BY process_id, launched_ns, started_ns
)
SELECT process_id, launched_ns, cleared_ns
FROM meanwhile
WHERE first_work[2] <= launched_ns AND cleared_ns - silent_from_ns >= (started_ns - launched_ns) // 2;

-- One row for each step of each GPU.
CREATE TABLE marked_step AS
WITH on_stream AS (
    SELECT gpu_id, stream, count(*) AS activities, count(*) FILTER (thread IS NULL) AS unlaunched,
        coalesce(stretch.start_ns, if(launch_ns < final_ns, before_everything(), final_ns)) AS host_ns,
        max(work.end_ns) FILTER (is_model_work AND kind IN ('kernel', 'graph')) AS last_end_ns,
        min(work.start_ns) FILTER (is_model_work AND is_matmul(owner)) AS matmuls_start_ns,
        max(work.end_ns) FILTER (is_model_work AND is_matmul(owner)) AS matmuls_end_ns
    FROM work
    JOIN (SELECT process_id, max(end_ns) AS final_ns FROM host_stretch GROUP BY ALL) USING (process_id)
    LEFT JOIN in_cells(host_stretch, getvariable('step_bits')) stretch
        ON stretch.process_id = work.process_id AND cell = launch_ns >> getvariable('step_bits')
        AND launch_ns >= stretch.start_ns AND launch_ns < stretch.end_ns
    GROUP BY gpu_id, stream, host_ns
), following AS (
    SELECT gpu_id, host_ns, lead(middle(min(matmuls_start_ns), max(matmuls_end_ns)) IGNORE NULLS) OVER (
        PARTITION BY gpu_id ORDER BY host_ns
    ) AS next_middle_ns
    FROM on_stream
    GROUP BY gpu_id, host_ns
), launched AS (
    SELECT gpu_id, host_ns, sum(activities) AS activities, sum(unlaunched) AS unlaunched,
        -- A side stream's kernel that runs through most of the next step holds nothing up.
        max(last_end_ns) FILTER (
            matmuls_end_ns IS NOT NULL OR last_end_ns <= coalesce(next_middle_ns, after_everything())
        ) AS last_end_ns
    FROM on_stream JOIN following USING (gpu_id, host_ns)
    GROUP BY gpu_id, host_ns
), on_gpu AS (
    SELECT gpu_id, process_id, host_ns, activities,
        -- Work with no launch record goes to the last step that has one, whichever step it is of.
        lead(activities) OVER by_time IS NULL AND unlaunched >= activities / 2
            AND lead(host_ns, 2) OVER by_time - lead(host_ns) OVER by_time > (lead(host_ns) OVER by_time - host_ns) / 2
            AND host_ns > before_everything() AS holds_later_steps,
        greatest(host_ns, cleared_ns, max(last_end_ns) OVER (
            PARTITION BY gpu_id ORDER BY host_ns ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        )) AS gpu_ns
    FROM (
        SELECT process_id, start_ns AS host_ns FROM host_stretch
        UNION SELECT process_id, before_everything() FROM host_stretch
    )
    JOIN (FROM used_gpu WHERE NOT is_stray) USING (process_id)
    LEFT JOIN launched USING (gpu_id, host_ns)
    LEFT JOIN unrecorded_backlog USING (process_id)
    WINDOW by_time AS (PARTITION BY gpu_id ORDER BY host_ns)
)
SELECT opening.gpu_id, step.process_id, source, text AS name, number, opening.gpu_ns AS start_ns,
    closing.gpu_ns AS end_ns, step.start_ns AS host_start_ns, step.end_ns AS host_end_ns,
    CASE
        WHEN step.end_ns > last_launch_ns THEN 'incomplete'
        WHEN opening.activities IS NULL OR step.end_ns = step.start_ns THEN 'empty'
        WHEN closing.gpu_ns = opening.gpu_ns THEN 'overtaken'
        -- The step in which the records resume lacks its first part.
        WHEN opening.holds_later_steps OR lag(
            CASE WHEN opening.activities IS NOT NULL THEN opening.holds_later_steps IS TRUE END IGNORE NULLS
        ) OVER (PARTITION BY opening.gpu_id ORDER BY step.start_ns) THEN 'unlaunched'
        ELSE problem
    END AS problem
FROM host_step step
JOIN on_gpu opening ON opening.process_id = step.process_id AND opening.host_ns = step.start_ns
JOIN on_gpu closing ON closing.gpu_id = opening.gpu_id AND closing.host_ns = step.end_ns
LEFT JOIN early_stop ON early_stop.process_id = step.process_id;
