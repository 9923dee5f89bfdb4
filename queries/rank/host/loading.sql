-- CUDA loads a kernel's code when it is first launched.
-- Makes: loading_launch
-- Needs: rank/launches, lib/gaps

-- One row for each first launch that takes far longer than a launch usually does.
CREATE TABLE loading_launch AS
WITH first_launch AS (
    SELECT process_id, min({'start_ns': call_start_ns, 'end_ns': call_end_ns, 'operator_id': operator_id}) AS call,
        -- A launch that blocks also lasts as long as its kernel runs.
        arg_min(if(call_end_ns + queue_latency_ns() >= end_ns, end_ns - start_ns, 0), call_start_ns) AS running_ns
    FROM launch
    WHERE kind = 'kernel' AND thread IS NOT NULL
    GROUP BY process_id, name_id
), usual AS (
    SELECT process_id, median(call_end_ns - call_start_ns) AS usual_ns FROM launch WHERE kind = 'kernel' GROUP BY ALL
)
SELECT process_id, unnest(call)
FROM first_launch JOIN usual USING (process_id)
WHERE call.end_ns - call.start_ns - running_ns >= greatest(300 * usual_ns, long_gap_ns());
