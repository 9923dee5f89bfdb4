-- The calls in which the host waits for the GPU.
-- Makes: blocked_call
-- Needs: rank/host/blocking_launches, rank/host/roles, rank/host/silences, rank/threads, rank/work
-- Needs: rank/steps/marked, store/schema, lib/gaps, lib/time

-- Here and in rank/durations, a window over sorted rows streams, and one with its own ORDER BY does not.
-- One row for each launch into a nearly full queue, with the time at which room is made.
CREATE TABLE full_queue AS
SELECT process_id, launch_ns, lag(end_ns, nearly_full_queue()) OVER () AS full_until_ns, false AS is_unrecorded
FROM (SELECT gpu_id, process_id, launch_ns, end_ns FROM work ORDER BY gpu_id, launch_ns, start_ns)
QUALIFY full_until_ns > launch_ns AND lag(gpu_id, nearly_full_queue()) OVER () = gpu_id
UNION ALL
-- Work from before the capture may fill it too.
SELECT process_id, before_everything(), cleared_ns, true FROM unrecorded_backlog;

-- One row for each kind of call, with the time that it takes when it does not wait.
CREATE TABLE usual_call AS
-- Where the queue is nearly always full, only the quickest calls have not waited.
SELECT process_id, name_id, role, contains(text, 'Async') AS is_async,
    if(quantiles[2] > 10 * greatest(quantiles[1], 1000), quantiles[1], quantiles[2]) AS usual_ns
FROM (
    SELECT process_id, name_id, quantile_cont(end_ns - start_ns, [0.01, 0.25]) AS quantiles
    FROM host_call SEMI JOIN model_thread USING (process_id, thread)
    GROUP BY ALL
)
JOIN label USING (name_id)
LEFT JOIN call_role USING (name_id);

-- One row for each silent wait, and each blocking call on a model thread. `reason` is 'sync', 'copy' or 'queue'.
CREATE TABLE blocked_call AS
WITH pageable AS (
    SELECT DISTINCT process_id, correlation, true AS is_pageable
    FROM activity SEMI JOIN (FROM label WHERE regexp_matches(text, '^Memcpy .*Pageable')) USING (name_id)
), slow AS NOT MATERIALIZED (
    SELECT process_id, thread, correlation, start_ns, end_ns, usual_ns, role,
        CASE WHEN role = 'sync' OR role = 'copy' AND (is_pageable OR NOT is_async) THEN role END AS reason
    FROM host_call
    SEMI JOIN model_thread USING (process_id, thread)
    JOIN usual_call USING (process_id, name_id)
    LEFT JOIN pageable USING (process_id, correlation)
    WHERE end_ns - start_ns > if(role IN ('sync', 'copy'), sync_cost_ns(), 2 * usual_ns)
)
SELECT process_id, thread, correlation, reason::VARCHAR AS reason, start_ns + sync_cost_ns() AS start_ns, end_ns
FROM slow
WHERE reason IS NOT NULL
UNION ALL
SELECT slow.process_id, thread, correlation, 'queue', start_ns + usual_ns::BIGINT, least(end_ns, CASE WHEN is_unrecorded THEN full_until_ns END)
FROM (FROM slow WHERE reason IS NULL AND end_ns - start_ns > 2 * usual_ns) slow
ASOF JOIN full_queue ON full_queue.process_id = slow.process_id AND end_ns >= launch_ns
WHERE if(is_unrecorded, role IN ('launch', 'graph', 'copy') AND full_until_ns > start_ns + usual_ns, full_until_ns > start_ns)
UNION ALL
SELECT process_id, thread, NULL, 'sync', start_ns, end_ns FROM silent_wait
UNION ALL
SELECT process_id, thread, NULL, 'sync', start_ns, end_ns FROM blocking_launch;
