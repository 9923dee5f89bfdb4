-- Marks work that was launched inside FSDP's or an offloader's ranges, or those of --phase-pattern.

CREATE TABLE work_tag AS
WITH span AS (
    SELECT process_id, thread, span.start_ns, span.end_ns, tag
    FROM innermost(tagged_range) span JOIN tagged_range USING (range_id)
)
SELECT activity_id, tag
FROM (FROM slice SEMI JOIN tagged_range USING (process_id) WHERE is_first AND NOT is_matmul(owner)) work
ASOF JOIN span
    ON span.process_id = work.process_id AND span.thread = work.thread AND launch_ns >= span.start_ns
WHERE launch_ns < span.end_ns;

CREATE TABLE work_range AS
WITH named AS (
    SELECT process_id AS lane, host_range.rowid AS range_id, *
    FROM host_range JOIN label USING (name_id)
    WHERE regexp_matches(text, $phase_pattern::VARCHAR)
)
SELECT activity_id, text AS range_name
FROM (FROM slice SEMI JOIN named USING (process_id) WHERE is_first) work
ASOF JOIN innermost(named) span ON span.lane = work.process_id AND launch_ns >= span.start_ns
JOIN named USING (range_id)
WHERE launch_ns < span.end_ns;

-- What --by phase groups on.
CREATE OR REPLACE MACRO shown_phase(by_name, range_name, phase) AS
    if(by_name, coalesce(range_name, 'other'), phase::VARCHAR);
