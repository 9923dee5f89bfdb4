-- The idle time that synchronising leaves, by the call that blocked. The host has moved on by then.
-- Makes: sync_time
-- Needs: rank/context/spans, rank/idle/evidence, rank/idle/pieces, rank/slices, store/schema

-- One row for each GPU, host activity, purpose and context of the call.
CREATE TABLE sync_time AS
WITH drained AS (
    SELECT gpu_id, gap_id, name_id, sum(end_ns - start_ns) AS ns FROM idle_piece WHERE cause = 'host_sync' GROUP BY ALL
)
SELECT drained.gpu_id, drained.name_id,
    CASE
        WHEN contains(label.text, 'Launch') THEN 'launch'
        -- PyTorch makes a blocking copy of an asynchronous one and, at once, a wait for its stream.
        WHEN (copy.call_end_ns >= call.start_ns - 50000) IS NOT TRUE THEN 'wait'
        WHEN copy.kind = 'd2h' THEN 'read'
        WHEN regexp_matches(label.text, 'Stream|Memcpy') THEN 'upload'
        ELSE 'wait'
    END AS purpose,
    CASE WHEN call.call_ns < span.end_ns THEN span.context_id END AS context_id,
    sum(ns)::BIGINT AS ns
FROM drained
JOIN drained_gap call USING (gap_id)
JOIN label ON label.name_id = call_name_id
ASOF LEFT JOIN (FROM slice WHERE kind IN ('h2d', 'd2h') AND is_first) copy
    ON copy.process_id = call.process_id AND copy.thread = call.thread AND call.end_ns > copy.launch_ns
ASOF LEFT JOIN context_span span
    ON span.process_id = call.process_id AND span.thread = call.thread AND call.call_ns >= span.start_ns
GROUP BY ALL;
