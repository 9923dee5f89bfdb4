-- Gives each activity the context of its launch.
-- Makes: work_context
-- Needs: rank/context/spans, rank/slices, rank/threads, lib/intervals

SET VARIABLE context_bits = (SELECT cell_bits(avg(end_ns - start_ns)) FROM context_span);
-- Not a semi join, after which DuckDB expects few rows, and builds its hash tables of the work.
SET VARIABLE has_contexts = (SELECT count(context_id) > 0 FROM context_span);

-- One row for each activity that has a context.
CREATE TABLE work_context AS
WITH held AS (
    SELECT process_id, thread, start_ns, end_ns, context_id FROM context_span
), span AS MATERIALIZED (
    FROM in_cells(held, getvariable('context_bits'))
), work AS (
    SELECT activity_id, process_id, thread, main_thread, launch_ns, launch_ns >> getvariable('context_bits') AS cell
    FROM slice
    LEFT JOIN helper_thread USING (process_id, thread)
    WHERE is_first AND thread IS NOT NULL AND getvariable('has_contexts')
)
SELECT activity_id, if(own.cell IS NULL, main.context_id, own.context_id) AS context_id
FROM work
LEFT JOIN span own ON own.process_id = work.process_id AND own.thread = work.thread AND own.cell = work.cell
    AND launch_ns >= own.start_ns AND launch_ns < own.end_ns
LEFT JOIN span main ON main.process_id = work.process_id AND main.thread = main_thread AND main.cell = work.cell
    AND launch_ns >= main.start_ns AND launch_ns < main.end_ns
WHERE if(own.cell IS NULL, main.context_id, own.context_id) IS NOT NULL;
