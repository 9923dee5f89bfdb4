-- What the host waits for in each synchronising call, whether or not it blocked this time.
-- Makes: host_wait
-- Needs: rank/graph/sample, rank/host/blocking_launches, rank/host/silences, store/schema, lib/gaps

-- One row for each such call. `place` orders it among the launches of the same `order_ns`.
CREATE TABLE host_wait AS
WITH sync AS MATERIALIZED (
    FROM sampled_call WHERE action IN ('device', 'stream', 'event')
), of_streams AS (
    SELECT call_id, source.stream, number, source.end_ns
    FROM (FROM sync JOIN (SELECT DISTINCT gpu_id, stream AS each_stream FROM sampled_work) USING (gpu_id)) sync
    ASOF JOIN awaitable source
        ON source.gpu_id = sync.gpu_id AND source.stream = each_stream AND coalesce(recorded_ns, start_ns) >= launch_ns
    QUALIFY source.end_ns <= sync.end_ns + if(action = 'device', long_gap_ns(), clock_slack_ns()) AND CASE
        WHEN action = 'device' THEN true
        WHEN action = 'event' THEN source.stream = event_stream AND recorded_ns IS NOT NULL
        WHEN sync.stream IS NOT NULL THEN source.stream = sync.stream
        ELSE is_main OR number = max(number) OVER (PARTITION BY call_id)
    END
), just_ended AS (
    SELECT call_id, source.stream, number, source.end_ns
    FROM sync
    ASOF JOIN (SELECT DISTINCT ON (gpu_id, end_ns) * FROM awaitable ORDER BY gpu_id, end_ns, number) source
        ON source.gpu_id = sync.gpu_id AND sync.end_ns >= source.end_ns
    WHERE launch_ns <= start_ns AND (source.end_ns > start_ns OR action = 'event' AND recorded_ns IS NULL)
), blocking_copy AS MATERIALIZED (
    -- The driver takes a small upload along with the call, and stages any other pageable copy.
    SELECT work.*, earlier.number AS earlier_number, earlier.end_ns AS earlier_end_ns
    FROM (
        SELECT own.* FROM sampled_work own
        JOIN activity ON activity.rowid = activity_id
        JOIN label USING (name_id)
        WHERE own.kind IN ('h2d', 'd2h') AND (own.kind = 'd2h' OR own.bytes > 65536)
            AND (contains(text, 'Pageable') OR own.end_ns <= call_end_ns AND own.start_ns > call_start_ns + queue_latency_ns())
            AND own.start_ns <= call_end_ns + clock_slack_ns()
    ) work
    ASOF LEFT JOIN (SELECT gpu_id, stream, number, max(end_ns) AS end_ns FROM awaitable GROUP BY ALL) earlier
        ON earlier.gpu_id = work.gpu_id AND earlier.stream = work.stream AND work.number > earlier.number
)
SELECT gpu_id, turn, start_ns AS order_ns, 2 AS place, start_ns,
    greatest(start_ns, least(sync.end_ns, max(source.end_ns))) AS resumed_ns,
    list({'number': number, 'stream': source.stream}) AS sources
FROM sync JOIN (FROM of_streams UNION FROM just_ended) source USING (call_id)
GROUP BY call_id, gpu_id, turn, start_ns, sync.end_ns
UNION ALL
SELECT gpu_id, turn, launch_ns, 0, call_start_ns, greatest(call_start_ns, least(issued_ns, earlier_end_ns)),
    [{'number': earlier_number, 'stream': stream}]
FROM blocking_copy
WHERE earlier_number IS NOT NULL
UNION ALL
SELECT gpu_id, turn, launch_ns, 2, issued_ns, greatest(issued_ns, least(call_end_ns, end_ns)),
    [{'number': number, 'stream': stream}]
FROM (FROM blocking_copy UNION ALL BY NAME FROM sampled_work SEMI JOIN blocking_launch USING (gpu_id, activity_id))
UNION ALL
SELECT silent_wait.gpu_id, sampled_step.turn, silent_wait.start_ns, 2, silent_wait.start_ns, silent_wait.end_ns,
    [{'number': number, 'stream': stream}]
FROM silent_wait
JOIN sampled_work USING (gpu_id, activity_id)
JOIN sampled_step ON sampled_step.gpu_id = silent_wait.gpu_id AND silent_wait.start_ns BETWEEN host_start_ns AND host_end_ns - 1;
