-- Launches that the GPU has no record of.
-- Makes: lost_launch
-- Needs: rank/host/capturing, rank/host/roles, store/schema

-- One row for each kernel launch whose kernel is not in the trace.
CREATE TABLE lost_launch AS
WITH recorded AS (
    -- Ids are dense, so a bit for each makes a far smaller join.
    SELECT process_id, correlation >> 6 AS word, bit_or(1::UBIGINT << (correlation & 63)::UBIGINT) AS bits
    FROM activity
    GROUP BY ALL
), unmatched AS (
    SELECT call.process_id, thread, start_ns
    FROM host_call call
    SEMI JOIN (FROM call_role WHERE role = 'launch') USING (name_id)
    LEFT JOIN recorded ON recorded.process_id = call.process_id AND word = correlation >> 6
    WHERE coalesce((bits >> (correlation & 63)::UBIGINT) & 1, 0) = 0
)
SELECT unmatched.*
FROM unmatched
ASOF LEFT JOIN (
    SELECT process_id, start_ns, max(end_ns) OVER (PARTITION BY process_id ORDER BY start_ns) AS end_ns FROM graph_capture
) capture USING (process_id, start_ns)
WHERE (unmatched.start_ns < capture.end_ns) IS NOT true;
