-- The ranges and calls whose name says what the host was doing.
-- Makes: call_role, known_range, tagged_range
-- Needs: rank/host/names, store/schema, lib/keys

-- One row for each name of a call that launches, blocks, polls, allocates, loads code or captures a graph.
CREATE TABLE call_role AS
SELECT name_id, role FROM name_meaning WHERE kind = 'call' AND role IS NOT NULL;

-- One row for each range that has a role.
CREATE TABLE known_range AS
SELECT host_range.rowid AS range_id, process_id, thread, host_range.kind, name_id, role, start_ns,
    end_ns, ordinal
FROM host_range JOIN (FROM name_meaning WHERE role IS NOT NULL) meaning USING (name_id)
WHERE meaning.kind = host_range.kind::VARCHAR;

-- One row for each range in which FSDP or an offloader moves weights or activations.
CREATE TABLE tagged_range AS
SELECT thread_lane(process_id, thread) AS lane, host_range.rowid AS range_id, process_id, thread, tag,
    start_ns, end_ns, ordinal
FROM host_range JOIN (FROM name_meaning WHERE tag IS NOT NULL) USING (name_id);
