-- Which work waits for work on another stream: by recorded event ids, and else by inference.
-- Makes: recorded_wait, inferred_wait, stream_wait
-- Needs: rank/graph/forks, rank/graph/sample, lib/gaps, lib/owners

-- One row for each activity (`number`) and the one that it waits for (`source`), by their ids.
CREATE TABLE recorded_wait AS
SELECT DISTINCT call.gpu_id, waiting.number, source.number AS source, source.stream AS source_stream
FROM (FROM sampled_call WHERE action = 'wait' AND stream != event_stream) call
ASOF JOIN sampled_work waiting
    ON waiting.gpu_id = call.gpu_id AND waiting.stream = call.stream AND call.start_ns <= waiting.launch_ns
ASOF JOIN awaitable source
    ON source.gpu_id = call.gpu_id AND source.stream = event_stream AND recorded_ns >= source.launch_ns
WHERE may_follow(source.end_ns, waiting.start_ns);

-- One row for each such pair that the order of the calls, or the timing, suggests.
CREATE TABLE inferred_wait AS
WITH work AS MATERIALIZED (
    FROM sampled_work SEMI JOIN (FROM sampled_work WHERE NOT is_main) USING (gpu_id)
), in_order AS (
    SELECT *, lag(action) OVER by_time = 'record' AND lag(action, 2) OVER by_time = 'launch' AS is_paired,
        first_value(number IGNORE NULLS) OVER (by_time ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) AS next_number,
        count_if(is_side_comm) OVER (PARTITION BY gpu_id, turn ORDER BY at_ns, call_id, number ROWS UNBOUNDED PRECEDING)
            AS collectives
    FROM (
        SELECT gpu_id, turn, call_id, action, start_ns AS at_ns, false AS is_side_comm
        FROM sampled_call SEMI JOIN work USING (gpu_id)
        WHERE action IN ('wait', 'record')
        UNION ALL BY NAME
        SELECT gpu_id, turn, number, 'launch' AS action, launch_ns AS at_ns, is_comm(owner) AND NOT is_main AS is_side_comm
        FROM work
    )
    WINDOW by_time AS (PARTITION BY gpu_id ORDER BY at_ns, call_id, number)
), wait AS MATERIALIZED (
    SELECT gpu_id, in_order.turn, at_ns, is_paired, collectives, work.number, is_main
    FROM in_order JOIN work USING (gpu_id)
    WHERE action = 'wait' AND work.number = next_number
), produced AS (
    -- A side stream waits for the main one. A trace that holds no waits at all has left them out.
    SELECT side.gpu_id, side.number, source.number AS source
    FROM (
        FROM work
        WHERE NOT is_main
            AND ((gpu_id, number) IN (SELECT (gpu_id, number) FROM wait) OR gpu_id NOT IN (SELECT gpu_id FROM wait))
    ) side
    ASOF JOIN (FROM work WHERE is_main) source ON source.gpu_id = side.gpu_id AND side.number > source.number
), consumed AS (
    -- The main stream's waits take the collectives first in, first out. A wait straight after a launch
    -- and a record is that stream's signal to another, as NCCL's own are.
    SELECT gpu_id, turn, number, nth + least(0, min(pending) OVER so_far) AS collectives
    FROM (
        SELECT *, row_number() OVER (PARTITION BY gpu_id, turn ORDER BY at_ns) AS nth, collectives - nth AS pending
        FROM wait
        WHERE is_main AND is_paired IS NOT true
    )
    WINDOW so_far AS (PARTITION BY gpu_id, turn ORDER BY nth)
    QUALIFY pending >= least(0, min(pending) OVER (so_far ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING))
), updated AS (
    -- The update needs every gradient.
    SELECT first_update.gpu_id, first_update.number, max(source.number) AS source
    FROM (SELECT gpu_id, turn, min(number) AS number FROM work WHERE is_main AND phase = 'optimizer' GROUP BY ALL) first_update
    JOIN (FROM work WHERE is_comm(owner) AND NOT is_main) source USING (gpu_id, turn)
    WHERE source.number < first_update.number AND gpu_id NOT IN (SELECT gpu_id FROM wait)
    GROUP BY first_update.gpu_id, first_update.number, source.stream
), released AS (
    -- Delayed work that starts just as other work ends.
    SELECT late.gpu_id, late.number, source.number AS source
    FROM (SELECT *, greatest(stream_free_ns, issued_ns) AS ready_ns FROM work WHERE start_ns - ready_ns > queue_latency_ns() / 3) late
    ASOF JOIN (SELECT gpu_id, end_ns, min(number) AS number FROM work GROUP BY ALL) source
        ON source.gpu_id = late.gpu_id AND late.start_ns >= source.end_ns
    WHERE source.end_ns > ready_ns AND late.start_ns - source.end_ns <= queue_latency_ns()
), suggested AS (
    FROM produced UNION FROM updated UNION FROM released
    UNION
    SELECT gpu_id, consumed.number, source.number
    FROM consumed JOIN (FROM in_order WHERE is_side_comm) source USING (gpu_id, turn, collectives)
)
SELECT suggested.*, earlier.stream AS source_stream
FROM suggested
JOIN work later USING (gpu_id, number)
JOIN work earlier ON earlier.gpu_id = suggested.gpu_id AND earlier.number = source
WHERE source < suggested.number AND earlier.stream != later.stream AND may_follow(earlier.end_ns, later.start_ns);

-- One row for each pair that the replay uses. Ids miss a wait that passes through an empty stream.
CREATE TABLE stream_wait AS
FROM recorded_wait
UNION
FROM fork_wait
UNION
SELECT inferred_wait.* FROM inferred_wait JOIN sampled_work USING (gpu_id, number)
WHERE gpu_id NOT IN (SELECT gpu_id FROM recorded_wait)
    OR start_ns - greatest(stream_free_ns, issued_ns) > queue_latency_ns()
        AND (gpu_id, number) NOT IN (SELECT (gpu_id, number) FROM recorded_wait);
