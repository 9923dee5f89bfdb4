-- The ranges that make up the host's context.
-- Makes: context_range
-- Needs: rank/context/backward, rank/context/keys, rank/gaps, rank/phases, rank/steps/markers
-- Needs: rank/threads, store/schema, lib/keys

-- One row for each range and facet: 'module', 'source', 'range', 'node' or 'operator'.
CREATE TABLE context_range AS
WITH named AS (
    SELECT process_id, thread, facet, key, is_path, name_id, coalesce(backward_end_ns, start_ns) AS start_ns, end_ns, ordinal
    FROM host_range JOIN context_key USING (name_id)
    LEFT JOIN (SELECT range_id, backward_end_ns FROM closure) ON range_id = host_range.rowid
    WHERE context_key.kind = host_range.kind::VARCHAR
), hook AS (
    SELECT named.*, regexp_extract(text, '^FSDP::(pre|post)_forward \((.+)\)$', ['side', 'path']) AS call
    FROM named JOIN label USING (name_id)
    WHERE is_path AND text ^@ 'FSDP::p'
), whole AS (
    FROM named
    UNION ALL
    -- FSDP marks only its hooks, and the module runs between them.
    SELECT opening.* EXCLUDE (call) REPLACE (closing.end_ns AS end_ns)
    FROM (FROM hook WHERE call.side = 'pre') opening
    ASOF JOIN (FROM hook WHERE call.side = 'post') closing
        ON closing.process_id = opening.process_id AND closing.thread = opening.thread
        AND closing.call.path = opening.call.path AND opening.start_ns < closing.start_ns
    QUALIFY opening.start_ns = max(opening.start_ns) OVER (PARTITION BY closing.process_id, closing.thread, closing.end_ns)
), finished AS (
    SELECT process_id, max(end_ns) AS last_ns FROM host_range WHERE kind != 'overhead' GROUP BY ALL
), unclosed AS (
    -- One that lasts to the capture's end, though the range around it closed, has no known end.
    SELECT DISTINCT own.process_id, own.thread, own.start_ns, own.end_ns
    FROM (FROM named JOIN finished USING (process_id) WHERE end_ns = last_ns) own
    ASOF JOIN (
        SELECT process_id, thread, start_ns,
            max(end_ns) OVER (PARTITION BY process_id, thread ORDER BY start_ns) AS reach_ns
        FROM (SELECT process_id, thread, start_ns, end_ns FROM named UNION ALL SELECT process_id, thread, start_ns, end_ns FROM marker)
        JOIN finished USING (process_id)
        WHERE end_ns < last_ns
    ) around ON around.process_id = own.process_id AND around.thread = own.thread AND own.start_ns > around.start_ns
    WHERE reach_ns > own.start_ns
), kept AS (
    SELECT * EXCLUDE (is_path)
    FROM whole ANTI JOIN unclosed USING (process_id, thread, start_ns, end_ns)
    -- Classes and paths do not mix.
    WHERE NOT is_path OR process_id NOT IN (SELECT process_id FROM named WHERE facet = 'module' AND NOT is_path)
    UNION ALL BY NAME
    SELECT *, 'node' AS facet FROM backward_node
    UNION ALL BY NAME
    -- A launch knows its operator already, so only those that run while the GPU waits are needed.
    SELECT own.process_id, own.thread, 'operator' AS facet, name_id, own.start_ns, own.end_ns, ordinal
    FROM (FROM host_range SEMI JOIN model_thread USING (process_id, thread) WHERE kind = 'operator') own
    ASOF JOIN (FROM gap WHERE late_until_ns > start_ns) late
        ON late.process_id = own.process_id AND own.start_ns < late_until_ns
    WHERE late.start_ns < own.end_ns
)
SELECT row_number() OVER () AS range_id, hash(thread_lane(process_id, thread), facet) AS lane, * FROM kept;
