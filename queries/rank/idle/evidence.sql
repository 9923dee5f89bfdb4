-- What the host's state says about each gap.
-- Makes: drained_gap, awaited_gap, input_gap, blind_gap
-- Needs: rank/gaps, rank/host/blocking_launches, rank/host/roles, rank/host/silences, rank/lost_launches
-- Needs: rank/operators/spans, rank/phases, rank/slices, rank/threads, store/schema, summary/steps
-- Needs: lib/gaps, lib/time

-- One row for each gap in which a blocking call, begun while the GPU was busy, returned.
CREATE TABLE drained_gap AS
WITH blocking AS (
    SELECT process_id, thread, name_id, start_ns, end_ns, role
    FROM host_call
    JOIN call_role USING (name_id)
    SEMI JOIN model_thread USING (process_id, thread)
    -- An asynchronous copy that takes this long has blocked.
    WHERE role = 'sync' OR role = 'copy' AND end_ns - start_ns > 50000
), after_launch AS MATERIALIZED (
    SELECT DISTINCT ON (gap_id) gap_id, call.name_id, call.process_id, call.thread, call.start_ns, call.end_ns,
        launch_ns AS call_ns, call.name_id AS call_name_id
    FROM blocking_launch awaited
    JOIN gap ON gap.gpu_id = awaited.gpu_id AND gap.start_ns = awaited.end_ns
    JOIN host_call call
        ON call.process_id = awaited.process_id AND call.thread = awaited.thread AND call.end_ns = awaited.call_end_ns
    WHERE late_until_ns > gap.start_ns
    ORDER BY gap_id, call.start_ns
), hit AS (
    SELECT gap_id, blocking.*, middle(blocking.start_ns, blocking.end_ns) AS call_ns
    FROM (FROM gap ANTI JOIN after_launch USING (gap_id) WHERE late_until_ns > start_ns) gap
    -- The slack admits .item(), whose synchronize follows its copy by some microseconds.
    ASOF JOIN blocking
        ON blocking.process_id = gap.process_id AND gap.start_ns + 20000 >= blocking.start_ns
    WHERE blocking.end_ns >= gap.start_ns - 5000 AND blocking.end_ns < late_until_ns
)
SELECT gap_id, if(call_ns < operator.end_ns, operator.name_id, hit.name_id) AS name_id,
    hit.process_id, hit.thread, hit.start_ns, hit.end_ns, call_ns, hit.name_id AS call_name_id
FROM hit
ASOF LEFT JOIN (FROM operator_span SEMI JOIN hit USING (process_id, thread)) operator
    ON operator.process_id = hit.process_id AND operator.thread = hit.thread
    AND call_ns >= operator.start_ns
UNION ALL
FROM after_launch;

-- One row for each long gap that ends as a range on another thread does: a loader's, or a collective's on the CPU.
-- Or that ends with a poll, before which the host slept.
CREATE TABLE awaited_gap AS
WITH on_cpu AS (
    -- Collectives in a row are one wait, as all_gather_object's two are.
    SELECT *, count_if(opens) OVER (PARTITION BY process_id ORDER BY start_ns) AS run
    FROM (
        SELECT process_id, name_id, start_ns, end_ns, start_ns > max(end_ns) OVER earlier + long_gap_ns() AS opens
        FROM known_range SEMI JOIN (FROM label WHERE text ^@ 'gloo:') USING (name_id)
        WINDOW earlier AS (PARTITION BY process_id ORDER BY start_ns ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
    )
), other AS MATERIALIZED (
    SELECT process_id, name_id, start_ns, end_ns, 'data_loading' AS cause
    FROM known_range ANTI JOIN model_thread USING (process_id, thread)
    WHERE role = 'data_loading'
    UNION ALL
    -- gloo's own copy back to the GPU may end the gap, just before its range closes.
    SELECT process_id, arg_max(name_id, end_ns - start_ns) OVER so_far, min(start_ns) OVER so_far,
        end_ns - clock_slack_ns(), 'host_code'
    FROM on_cpu
    WINDOW so_far AS (PARTITION BY process_id, coalesce(run, 0) ORDER BY end_ns)
    UNION ALL
    SELECT process_id, poll_id, start_ns, last_poll_ns, 'host_code' FROM silent_wait WHERE poll_id IS NOT NULL
)
SELECT DISTINCT ON (gap_id) gap_id, name_id, other.cause AS awaited_cause
FROM (FROM gap, (SELECT DISTINCT cause FROM other) WHERE late_until_ns - start_ns >= long_gap_ns()) gap
ASOF JOIN other ON other.process_id = gap.process_id AND other.cause = gap.cause AND late_until_ns >= other.end_ns
WHERE late_until_ns - other.end_ns <= least(long_gap_ns(), (late_until_ns - gap.start_ns) / 5)
    AND other.start_ns <= middle(gap.start_ns, late_until_ns)
ORDER BY gap_id, other.end_ns DESC, other.cause;

-- One row for each long gap at a step's edge that ends with a batch's copy to the GPU.
CREATE TABLE input_gap AS
WITH before_copy AS MATERIALIZED (
    SELECT *, middle(start_ns, late_until_ns) AS middle_ns
    FROM gap
    WHERE kind = 'h2d' AND late_until_ns - start_ns >= long_gap_ns()
), spent_otherwise AS (
    -- In logging and the like. A range that holds the copy too says nothing of the wait.
    SELECT gap_id
    FROM (FROM known_range SEMI JOIN model_thread USING (process_id, thread) WHERE role = 'not_data') other
    ASOF JOIN before_copy gap ON gap.process_id = other.process_id AND other.start_ns <= middle_ns
    WHERE other.end_ns BETWEEN middle_ns AND call_end_ns - 1
)
SELECT gap_id
FROM (FROM before_copy ANTI JOIN spent_otherwise USING (gap_id)) gap
ASOF JOIN step ON step.gpu_id = gap.gpu_id AND gap.end_ns >= step.start_ns
ASOF LEFT JOIN (FROM known_range WHERE role = 'setup') setup
    ON setup.process_id = gap.process_id AND gap.start_ns <= setup.start_ns
ASOF LEFT JOIN (FROM known_range SEMI JOIN model_thread USING (process_id, thread) WHERE role = 'data_loading') loader
    ON loader.process_id = gap.process_id AND call_end_ns > loader.end_ns
ASOF LEFT JOIN (FROM phase_span WHERE phase IN ('forward', 'backward')) pass
    ON pass.process_id = gap.process_id AND middle_ns >= pass.start_ns
WHERE CASE WHEN source = 'markers'
    THEN least(gap.start_ns - step.start_ns, step.end_ns - gap.end_ns) <= (step.end_ns - step.start_ns) / 10
    -- With no markers the edges are unknown, so the copy must be the size of a batch.
    ELSE bytes >= 16384
END
    -- Building a model or uploading its weights is not data, nor is what a model does as it runs.
    AND coalesce(setup.start_ns > call_end_ns + long_gap_ns(), true) AND coalesce(pass.end_ns <= middle_ns, true)
    -- Nor is what comes before the loader is asked for the batch.
    AND coalesce(loader.start_ns <= middle_ns, true);

-- One row for each gap in which a kernel may have run whose record is lost.
CREATE TABLE blind_gap AS
WITH next_launch AS (
    SELECT activity_id
    FROM lost_launch lost
    ASOF JOIN (FROM slice SEMI JOIN lost_launch USING (process_id)) later
        ON later.process_id = lost.process_id AND later.thread = lost.thread
        AND lost.start_ns < later.launch_ns
)
SELECT gap_id FROM gap SEMI JOIN next_launch USING (activity_id);
