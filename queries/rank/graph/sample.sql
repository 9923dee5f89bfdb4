-- Chooses the steps to replay, and puts the work that the model launched in them in order.
-- Makes: sampled_step, sampled_work, sampled_call, awaitable
-- Needs: rank/host/frees, rank/host/names, rank/slices, rank/steps/extent, rank/steps/window
-- Needs: rank/threads, rank/work, store/schema, lib/owners, lib/time

-- One row for each of a GPU's last steps: four if they are steady, else as many as stay compact.
-- `turn` counts back from the last. `ready_ns` is when the GPU is free for the step's own work.
CREATE TABLE sampled_step AS
WITH launched AS (
    SELECT gpu_id, process_id, step, count(*) AS activities,
        min(launch_ns) FILTER (thread IS NOT NULL AND is_model_work) AS first_launch_ns,
        max(launch_ns) FILTER (thread IS NOT NULL AND is_model_work) AS last_launch_ns,
        min(start_ns) FILTER (thread IS NOT NULL AND is_model_work) AS first_ns
    FROM slice
    WHERE step IS NOT NULL AND is_first
    GROUP BY ALL
), candidate AS (
    SELECT gpu_id, process_id, activities, start_ns, end_ns, start_ns AS ready_ns, host_start_ns, host_end_ns,
        1 AS periods, true AS repeats
    FROM step_choice ANTI JOIN extent_window USING (gpu_id) JOIN launched USING (gpu_id, step)
    WHERE left_out IS NULL AND host_start_ns > before_everything() AND first_ns IS NOT NULL
    UNION ALL
    SELECT gpu_id, process_id, activities, start_ns, end_ns, if(host_start_ns IS NULL, first_ns, start_ns),
        coalesce(host_start_ns, first_launch_ns), if(host_start_ns IS NULL, last_launch_ns + 1, host_end_ns),
        coalesce(steps, 1), false
    FROM extent_window JOIN launched USING (gpu_id)
    WHERE first_ns IS NOT NULL
)
SELECT * EXCLUDE (activities), (row_number() OVER backwards)::INTEGER AS turn,
    activities > 250000 AS is_too_large
FROM candidate
WINDOW backwards AS (PARTITION BY gpu_id ORDER BY start_ns DESC), whole AS (PARTITION BY gpu_id)
QUALIFY turn = 1 OR sum(activities) OVER backwards <= 50000
    AND (turn <= 4 OR max(end_ns - start_ns) OVER whole > 1.03 * min(end_ns - start_ns) OVER whole);

-- One row a GPU. Joining it first keeps the rest of the trace out of the sorts.
CREATE VIEW sampled_span AS
SELECT gpu_id, process_id, min(host_start_ns) AS from_ns, max(host_end_ns) AS until_ns
FROM sampled_step
WHERE NOT is_too_large
GROUP BY ALL;

-- One row for each activity launched in them. `number` is its place in the host's order.
CREATE TABLE sampled_work AS
WITH placed AS (
    SELECT gpu_id, work.process_id, turn, activity_id, stream, owner, kind, phase, bytes, work.start_ns, work.end_ns,
        operator_range_id, launch_ns, coalesce(call_end_ns, launch_ns) AS call_end_ns,
        2 * launch_ns - coalesce(call_end_ns, launch_ns) AS call_start_ns,
        sum(if(is_compute(owner), work.end_ns - work.start_ns, 0)) OVER (PARTITION BY gpu_id, stream) AS stream_ns
    FROM (
        FROM work JOIN sampled_span USING (gpu_id, process_id)
        WHERE is_model_work AND launch_ns >= from_ns AND launch_ns < until_ns
    ) work
    ASOF JOIN (SELECT gpu_id AS sampled_id, turn, host_start_ns, host_end_ns FROM sampled_step)
        ON sampled_id = gpu_id AND launch_ns >= host_start_ns
    WHERE launch_ns < host_end_ns
)
SELECT * EXCLUDE (stream_ns), (row_number() OVER in_order)::INTEGER AS number,
    -- Work can start before its call returns.
    greatest(call_start_ns, least(call_end_ns, start_ns)) AS issued_ns,
    stream = (max((stream_ns, stream)) OVER (PARTITION BY gpu_id))[2] AS is_main,
    lag(end_ns) OVER (PARTITION BY gpu_id, stream ORDER BY launch_ns, start_ns, activity_id) AS stream_free_ns
FROM placed
WINDOW in_order AS (PARTITION BY gpu_id ORDER BY launch_ns, start_ns, activity_id);

-- One row for each of those, and one numbered 0 for each stream's last activity before them.
CREATE TABLE awaitable AS
WITH unsampled AS NOT MATERIALIZED (
    SELECT gpu_id, stream, is_main, activity_id, is_model_work, launch_ns, end_ns, from_ns, until_ns
    FROM work
    JOIN (SELECT DISTINCT gpu_id, stream, is_main FROM sampled_work) USING (gpu_id, stream)
    JOIN sampled_span USING (gpu_id)
)
SELECT gpu_id, stream, number, launch_ns, end_ns, is_main FROM sampled_work
UNION ALL
SELECT gpu_id, stream, 0, max(launch_ns), max(end_ns), is_main FROM unsampled WHERE launch_ns < from_ns GROUP BY ALL
UNION ALL
-- A wait for work that is left out between two steps, such as evaluation, stands for one for the step before.
SELECT own.gpu_id, own.stream, coalesce(number, 0), max(own.launch_ns), max(own.end_ns), own.is_main
FROM (
    FROM unsampled ANTI JOIN sampled_work USING (activity_id)
    WHERE is_model_work AND launch_ns >= from_ns AND launch_ns < until_ns
) own
ASOF LEFT JOIN sampled_work earlier
    ON earlier.gpu_id = own.gpu_id AND earlier.stream = own.stream AND own.launch_ns > earlier.launch_ns
GROUP BY ALL;

-- One row for each GPU and call in those steps that synchronises, records an event or waits for one.
CREATE TABLE sampled_call AS
WITH named AS (
    SELECT name_id, CASE
        WHEN regexp_matches(text, '(Device|Ctx|Thread)Synchronize') OR frees_memory(text) THEN 'device'
        WHEN contains(text, 'StreamSynchronize') THEN 'stream'
        WHEN contains(text, 'EventSynchronize') THEN 'event'
        WHEN contains(text, 'StreamWaitEvent') THEN 'wait'
        WHEN contains(text, 'EventRecord') THEN 'record'
    END AS action
    FROM name_meaning
    WHERE kind = 'call' AND action IS NOT NULL
), call AS (
    SELECT gpu_id, host_call.*, action
    FROM host_call JOIN named USING (name_id)
    SEMI JOIN model_thread USING (process_id, thread)
    JOIN sampled_span USING (process_id)
    WHERE start_ns >= from_ns AND start_ns < until_ns
), recorded AS (
    SELECT DISTINCT ON (sync_record.process_id, sync_record.correlation) sync_record.*, record.start_ns AS recorded_ns
    FROM sync_record
    LEFT JOIN (FROM host_call SEMI JOIN (FROM named WHERE action = 'record') USING (name_id)) record
        ON record.process_id = sync_record.process_id AND record.correlation = event_correlation
)
SELECT gpu_id, turn, row_number() OVER (ORDER BY gpu_id, call.start_ns, call.end_ns) AS call_id, action,
    call.start_ns, call.end_ns, stream, event_stream, recorded_ns
FROM call
ASOF JOIN (SELECT gpu_id AS sampled_id, turn, host_start_ns, host_end_ns FROM sampled_step)
    ON sampled_id = gpu_id AND call.start_ns >= host_start_ns
LEFT JOIN recorded ON recorded.process_id = call.process_id AND recorded.correlation = call.correlation
WHERE call.start_ns < host_end_ns;
