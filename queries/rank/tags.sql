-- Marks work that was launched inside FSDP's or an offloader's ranges, or those of --phase-pattern.
-- Makes: work_tag, work_range
-- Needs: rank/host/roles, rank/slices, store/schema, lib/intervals, lib/owners
-- Parameters: $phase_pattern

-- One row a tagged activity.
CREATE TABLE work_tag AS
WITH span AS (
    SELECT process_id, thread, span.start_ns, span.end_ns, tag
    FROM innermost(tagged_range) span JOIN tagged_range USING (range_id)
), work AS NOT MATERIALIZED (
    FROM slice SEMI JOIN tagged_range USING (process_id) WHERE is_first AND NOT is_matmul(owner)
), launched AS MATERIALIZED (
    SELECT activity_id, gpu_id, kind, bytes, CASE WHEN launch_ns < span.end_ns THEN tag END AS tag
    FROM (FROM work WHERE thread IS NOT NULL) work
    ASOF LEFT JOIN span
        ON span.process_id = work.process_id AND span.thread = work.thread AND launch_ns >= span.start_ns
), alike AS (
    SELECT gpu_id, kind, bytes, min(tag) AS tag
    FROM launched
    WHERE kind IN ('h2d', 'd2h')
    GROUP BY ALL
    HAVING count(tag) = count(*) AND min(tag) = max(tag)
)
SELECT activity_id, tag FROM launched WHERE tag IS NOT NULL
UNION ALL
-- A copy that was queued before the capture began takes the tag that all others of its size have.
SELECT activity_id, tag FROM work JOIN alike USING (gpu_id, kind, bytes) WHERE thread IS NULL;

-- One row an activity if --phase-pattern is given, and otherwise none.
CREATE TABLE work_range AS
WITH named AS (
    SELECT process_id AS lane, host_range.rowid AS range_id, *
    FROM host_range JOIN label USING (name_id)
    WHERE regexp_matches(text, $phase_pattern::VARCHAR)
)
SELECT activity_id, if(launch_ns < span.end_ns, text, 'other') AS range_name
FROM (FROM slice WHERE is_first AND $phase_pattern::VARCHAR IS NOT NULL) work
ASOF LEFT JOIN innermost(named) span ON span.lane = work.process_id AND launch_ns >= span.start_ns
LEFT JOIN named USING (range_id);
