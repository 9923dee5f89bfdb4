-- Joins each activity to the call that launched it, and to the operator around that call.

CREATE TABLE operator_span AS
WITH operator AS (
    SELECT thread_lane(process_id, thread) AS lane, rowid AS range_id, start_ns, end_ns, ordinal
    FROM host_range
    WHERE kind = 'operator'
)
SELECT span.range_id, process_id, thread, span.start_ns, span.end_ns, name_id, shape_id
FROM innermost(operator) span
JOIN host_range ON host_range.rowid = span.range_id;

CREATE TABLE launch AS
WITH called AS (
    SELECT activity.rowid AS activity_id, process_id * 1024 + device % 1024 AS gpu_id, process_id,
        stream, kind, activity.name_id, activity.start_ns, activity.end_ns, thread,
        call.start_ns AS call_start_ns, call.end_ns AS call_end_ns,
        -- Old traces round to microseconds, so a call's edges can touch a neighbouring range.
        call.start_ns + (call.end_ns - call.start_ns) // 2 AS launch_ns
    FROM activity
    LEFT JOIN host_call call USING (process_id, correlation)
)
SELECT called.*,
    CASE WHEN launch_ns < operator.end_ns THEN operator.range_id END AS operator_range_id,
    CASE WHEN launch_ns < operator.end_ns THEN operator.name_id ELSE 0 END AS operator_id
FROM called
ASOF LEFT JOIN operator_span operator
    ON operator.process_id = called.process_id AND operator.thread = called.thread
    AND called.launch_ns >= operator.start_ns;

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
    SELECT activity_id, coalesce(known.launch_ns, dawn()) AS launch_ns
    FROM orphan
    ASOF LEFT JOIN known
        ON known.gpu_id = orphan.gpu_id AND known.stream = orphan.stream
        AND orphan.start_ns >= known.start_ns
) inherited
WHERE launch.activity_id = inherited.activity_id;

CREATE TABLE kernel_use AS
SELECT DISTINCT name_id, operator_id FROM launch WHERE kind = 'kernel';

-- Kernel launches whose kernel is not in the trace.
CREATE TABLE lost_launch AS
SELECT process_id, thread, start_ns
FROM host_call
SEMI JOIN (FROM call_role WHERE role = 'launch') USING (name_id)
ANTI JOIN activity USING (process_id, correlation);
