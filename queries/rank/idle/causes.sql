-- When the host does something that has an idle row of its own.
-- Makes: cause_span
-- Needs: rank/host/capturing, rank/host/loader_waits, rank/host/loading, rank/host/roles, rank/phases
-- Needs: rank/threads, rank/work, store/schema, lib/gaps, lib/intervals, lib/owners, lib/time

-- One row for each such stretch. Where causes overlap, the first in the list below has it.
CREATE TABLE cause_span AS
WITH model_call AS (
    FROM host_call SEMI JOIN model_thread USING (process_id, thread)
), own_work AS (
    -- Kineto puts the profiler's own records on no thread.
    SELECT range_id
    FROM (FROM known_range ANTI JOIN model_thread USING (process_id, thread) WHERE role = 'profiler') own
    ASOF JOIN (FROM model_call WHERE end_ns - start_ns > queue_latency_ns()) call
        ON call.process_id = own.process_id AND middle(own.start_ns, own.end_ns) >= call.start_ns
    WHERE middle(own.start_ns, own.end_ns) < call.end_ns
), pickled AS (
    SELECT saving.range_id
    FROM (FROM known_range WHERE role = 'checkpoint') saving
    ASOF JOIN (FROM known_range WHERE role = 'pickling') pickling USING (process_id, thread, start_ns)
    WHERE saving.end_ns <= pickling.end_ns
), around_model AS (
    -- Saving launches no matmul, so such a range marks activation checkpointing.
    SELECT range_id
    FROM (FROM known_range WHERE role = 'checkpoint' AND kind = 'annotation') saving
    ASOF JOIN (FROM work WHERE is_matmul(owner) AND process_id IN (SELECT process_id FROM known_range WHERE role = 'checkpoint')) matmul
        ON matmul.process_id = saving.process_id AND matmul.thread = saving.thread AND saving.start_ns <= launch_ns
    WHERE launch_ns < saving.end_ns AND name_id IN (SELECT name_id FROM label WHERE text NOT ILIKE '%sav%')
), activity AS (
    SELECT process_id, name_id, role, start_ns, end_ns, ordinal, false AS is_inferred
    FROM known_range ANTI JOIN pickled USING (range_id) ANTI JOIN around_model USING (range_id)
    LEFT JOIN model_thread USING (process_id, thread) JOIN label USING (name_id)
    WHERE role IN ('data_loading', 'checkpoint', 'compile', 'gc', 'profiler') AND (
        model_thread.thread IS NOT NULL OR range_id IN (FROM own_work)
        -- A collection holds Python's lock and a flush the profiler's, whichever thread they run on.
        OR role = 'gc' OR role = 'profiler' AND text ILIKE '%flush%'
        OR role = 'compile' AND kind = 'overhead'
    )
    UNION ALL
    SELECT process_id, name_id, role, start_ns, end_ns, NULL, false
    FROM model_call JOIN call_role USING (name_id)
    WHERE role IN ('allocator', 'compile', 'profiler')
    UNION ALL
    SELECT process_id, name_id, 'compile', start_ns, end_ns, NULL, false
    FROM graph_capture SEMI JOIN model_thread USING (process_id, thread)
    UNION ALL
    SELECT process_id, nullif(operator_id, 0), 'compile', start_ns, end_ns, NULL, true FROM loading_launch
    UNION ALL
    SELECT process_id, name_id, 'data_loading', start_ns, end_ns, NULL, true FROM loader_wait
    UNION ALL
    -- Whether the update runs on the host is settled later.
    SELECT process_id, NULL, 'optimizer', start_ns, end_ns, NULL, true FROM phase_span WHERE phase = 'optimizer'
), cause AS MATERIALIZED (
    SELECT row_number() OVER () AS range_id, hash(process_id, role) AS lane, * FROM activity
), of_one_role AS (
    SELECT range_id AS id, process_id AS lane, span.start_ns, span.end_ns
    FROM innermost(cause) span JOIN cause USING (range_id)
), stretch AS MATERIALIZED (
    SELECT row_number() OVER () AS id, *, lead(start_ns) OVER (PARTITION BY lane ORDER BY start_ns) AS end_ns
    FROM (SELECT DISTINCT lane, unnest([start_ns, end_ns]) AS start_ns FROM of_one_role)
)
SELECT span_id AS id, process_id AS lane, part.start_ns, part.end_ns, role, name_id, is_inferred
FROM overlaps_of(of_one_role, stretch) part JOIN cause ON range_id = part.id
QUALIFY row_number() OVER (PARTITION BY span_id ORDER BY list_position(
    ['profiler', 'compile', 'checkpoint', 'gc', 'allocator', 'data_loading', 'optimizer'], role
)) = 1;
