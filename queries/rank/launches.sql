-- Joins each activity to the call that launched it, and to the operator around that call.
-- Makes: launch
-- Needs: rank/operators/spans, store/schema, lib/keys, lib/runs, lib/time
-- Parameters: $run_size

-- One row for each call within an operator.
CREATE TABLE in_operator AS
SELECT call.process_id, correlation, range_id, operator.name_id
FROM call_near_operators call
ASOF JOIN operator_span operator
    ON operator.process_id = call.process_id AND operator.thread = call.thread
    AND launch_ns >= operator.start_ns
WHERE launch_ns < operator.end_ns;

WITH cut AS (SELECT correlation AS cut FROM activity WHERE starts_run(rowid, $run_size))
FROM runs_from(cut);

-- One row an activity.
CREATE TABLE launch AS
SELECT activity.rowid AS activity_id, gpu_key(process_id, device) AS gpu_id, process_id,
    stream, kind, activity.name_id, activity.start_ns, activity.end_ns, bytes, blocks, occupancy,
    thread, call.start_ns AS call_start_ns, call.end_ns AS call_end_ns,
    middle(call.start_ns, call.end_ns) AS launch_ns,
    range_id AS operator_range_id, coalesce(in_operator.name_id, 0) AS operator_id
FROM activity
LEFT JOIN (FROM host_call WHERE correlation BETWEEN $run_first AND $run_last) call USING (process_id, correlation)
LEFT JOIN (FROM in_operator WHERE correlation BETWEEN $run_first AND $run_last) in_operator USING (process_id, correlation)
WHERE activity.correlation BETWEEN $run_first AND $run_last OR $is_first_run AND activity.correlation IS NULL;

-- Work with no launch record inherits the launch time before it on its stream.
UPDATE launch SET launch_ns = inherited.launch_ns
FROM (
    WITH orphan AS (
        SELECT activity_id, gpu_id, stream, start_ns FROM launch WHERE thread IS NULL
    ), known AS (
        SELECT gpu_id, stream, start_ns, launch_ns
        FROM launch SEMI JOIN orphan USING (gpu_id, stream)
        WHERE thread IS NOT NULL
    )
    SELECT activity_id, coalesce(known.launch_ns, before_everything()) AS launch_ns
    FROM orphan
    ASOF LEFT JOIN known
        ON known.gpu_id = orphan.gpu_id AND known.stream = orphan.stream
        AND orphan.start_ns >= known.start_ns
) inherited
WHERE launch.activity_id = inherited.activity_id;
