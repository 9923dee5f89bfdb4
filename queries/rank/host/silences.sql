-- Waits for the GPU that no synchronising call records. PyTorch up to 2.0 leaves out
-- cudaEventSynchronize, a host may wait for a thread that synchronises, and it may poll.
-- Makes: silent_wait
-- Needs: rank/host/roles, rank/threads, rank/work, store/schema, lib/gaps
-- Needs: lib/intervals, lib/owners

-- One row for each call on a model thread that asks whether the GPU has finished.
CREATE TABLE poll AS
SELECT process_id, name_id, start_ns, end_ns
FROM host_call SEMI JOIN (FROM call_role WHERE role = 'poll') USING (name_id) SEMI JOIN model_thread USING (process_id, thread);

-- One row for each long stretch in which the model's threads at most poll, and no range opens or closes.
CREATE TABLE silence AS
WITH sign AS (
    SELECT process_id, thread, start_ns, end_ns FROM host_call ANTI JOIN (FROM call_role WHERE role = 'poll') USING (name_id)
    UNION ALL
    SELECT process_id, thread, start_ns, start_ns FROM host_range WHERE kind != 'overhead'
    UNION ALL
    SELECT process_id, thread, end_ns, end_ns FROM host_range WHERE kind != 'overhead'
), cell AS (
    SELECT process_id, arg_min(thread, start_ns) AS thread, min(start_ns) AS first_ns, max(end_ns) AS last_ns
    FROM sign SEMI JOIN model_thread USING (process_id, thread)
    GROUP BY process_id, gap_cell(start_ns)
)
SELECT row_number() OVER () AS id, process_id, thread, first_ns AS end_ns,
    max(last_ns) OVER (PARTITION BY process_id ORDER BY first_ns ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS start_ns
FROM cell
QUALIFY end_ns - start_ns >= long_gap_ns();

-- One row for each silence and activity that it may await: a collective, or the last that the GPU has to do.
CREATE TABLE awaitable_end AS
WITH launched AS (
    SELECT gpu_id, process_id, min(launch_ns) AS launch_ns, max(end_ns) AS end_ns, arg_max(activity_id, end_ns) AS activity_id
    FROM work
    WHERE is_model_work
    GROUP BY gpu_id, process_id, gap_cell(launch_ns)
), backlog AS (
    SELECT gpu_id, launch_ns, max((end_ns, activity_id)) OVER (PARTITION BY gpu_id ORDER BY launch_ns) AS latest FROM launched
), on_gpu AS MATERIALIZED (
    FROM silence JOIN used_gpu USING (process_id)
), ended AS (
    SELECT on_gpu.*, latest[1] AS awaited_ns, latest[2] AS activity_id, false AS is_collective,
        start_ns AS since_ns
    FROM on_gpu ASOF JOIN backlog ON backlog.gpu_id = on_gpu.gpu_id AND start_ns >= launch_ns
    UNION ALL
    SELECT on_gpu.*, collective.end_ns, activity_id, true, greatest(on_gpu.start_ns, collective.start_ns)
    -- A short one may follow the one that is awaited.
    FROM on_gpu CROSS JOIN (VALUES (true), (false)) wanted (is_long)
    ASOF JOIN (SELECT *, end_ns - start_ns >= long_silence_ns() AS is_long FROM work WHERE is_comm(owner) AND is_model_work) collective
        ON collective.gpu_id = on_gpu.gpu_id AND collective.is_long = wanted.is_long
        AND on_gpu.end_ns + clock_slack_ns() >= collective.end_ns
    WHERE launch_ns <= on_gpu.start_ns
)
FROM ended WHERE awaited_ns > start_ns;

-- One row for each wait. One that polls has the call's name, and the end of the last such call.
CREATE TABLE silent_wait AS
WITH polled AS (
    SELECT id, gpu_id, poll.process_id, thread, activity_id, awaited_ns, any_value(name_id) AS poll_id,
        min(poll.start_ns) AS first_ns, max(poll.end_ns) AS last_poll_ns, count_if(poll.start_ns < awaited_ns) AS failed,
        max(poll.start_ns) FILTER (poll.start_ns < awaited_ns) AS last_failed_ns
    FROM poll
    ASOF JOIN (SELECT id, process_id AS own_id, start_ns AS from_ns, end_ns AS until_ns FROM silence)
        ON own_id = poll.process_id AND start_ns >= from_ns
    JOIN (SELECT DISTINCT id, gpu_id, thread, awaited_ns, activity_id FROM awaitable_end) USING (id)
    WHERE poll.start_ns < until_ns
    GROUP BY id, gpu_id, poll.process_id, thread, activity_id, awaited_ns
), polling AS (
    -- A loop keeps its pace, and stops at the first success. The allocator polls in bursts.
    SELECT id, gpu_id, process_id, thread, activity_id, first_ns AS start_ns, awaited_ns AS end_ns, last_poll_ns, poll_id
    FROM polled
    WHERE last_failed_ns - first_ns >= long_gap_ns() / 2 AND last_poll_ns >= awaited_ns - clock_slack_ns()
        AND last_poll_ns - last_failed_ns <= 2 * (last_failed_ns - first_ns) / nullif(failed - 1, 0) + long_gap_ns()
), long_task AS MATERIALIZED (
    -- What the host is known to be doing itself.
    SELECT process_id AS lane, host_range.rowid AS id, start_ns, end_ns
    FROM host_range SEMI JOIN model_thread USING (process_id, thread)
    WHERE end_ns - start_ns >= long_silence_ns() AND (kind = 'operator' OR host_range.rowid IN (
        SELECT range_id FROM known_range WHERE role IN ('data_loading', 'checkpoint', 'compile', 'gc')
    ))
), long_silence AS MATERIALIZED (
    SELECT process_id AS lane, id, start_ns, end_ns FROM silence WHERE end_ns - start_ns >= long_silence_ns()
), timed AS (
    -- Chance would end one silence in fifty so closely.
    SELECT *, end_ns - awaited_ns BETWEEN -clock_slack_ns() AND (awaited_ns - since_ns) / 50 AS goes_on
    FROM awaitable_end
    WHERE least(end_ns, awaited_ns) - since_ns >= long_silence_ns()
        AND (is_collective OR id NOT IN (SELECT span_id FROM overlaps_of(long_task, long_silence)))
), silent AS (
    SELECT id, gpu_id, process_id, thread, activity_id, start_ns, least(end_ns, awaited_ns) AS end_ns
    FROM timed
    WINDOW alike AS (PARTITION BY gpu_id, is_collective)
    QUALIFY goes_on AND (is_collective OR count_if(goes_on) OVER alike >= greatest(2, count(*) OVER alike / 3))
), dispatch AS MATERIALIZED (
    -- DeepEP's dispatch polls host memory, for the counts that its notify_dispatch kernel writes.
    FROM work
    WHERE is_comm(owner) AND activity_id IN (
        SELECT activity.rowid FROM activity SEMI JOIN (FROM label WHERE contains(text, '::notify_dispatch')) USING (name_id)
    )
)
SELECT * EXCLUDE (id)
FROM (FROM polling UNION ALL BY NAME FROM silent) ANTI JOIN dispatch USING (activity_id)
QUALIFY row_number() OVER (PARTITION BY gpu_id, id ORDER BY poll_id IS NULL, end_ns DESC, activity_id) = 1
UNION ALL BY NAME
SELECT dispatch.gpu_id, dispatch.process_id, dispatch.thread, dispatch.activity_id, dispatch.call_end_ns AS start_ns,
    greatest(dispatch.call_end_ns, least(later.launch_ns, dispatch.end_ns)) AS end_ns
FROM dispatch
ASOF JOIN (FROM work SEMI JOIN dispatch USING (gpu_id) WHERE is_model_work) later
    ON later.gpu_id = dispatch.gpu_id AND dispatch.launch_ns < later.launch_ns
WHERE later.launch_ns >= dispatch.start_ns AND dispatch.thread IS NOT NULL;
