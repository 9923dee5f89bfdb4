-- When the host is in forward, backward or the optimizer.
-- Makes: backward_class, closure, phase_span
-- Needs: rank/classified, rank/host/roles, rank/threads, rank/work_classes, store/schema
-- Needs: lib/intervals, lib/phases

-- One row a class of work that only a backward pass runs, by its name.
CREATE TABLE backward_class AS
SELECT class_id
FROM work_class JOIN label USING (name_id)
-- Not dgrad, which a transposed convolution runs forward.
WHERE regexp_matches(text, '(?i)backward|bwd|wgrad|bprop');

-- One row an optimizer's range.
CREATE TABLE optimizer_range AS
FROM known_range WHERE role = 'optimizer';

SET VARIABLE optimizer_bits = (SELECT cell_bits(avg(end_ns - start_ns)) FROM optimizer_range);

-- One row for each of those that runs forward and backward as its closure. Its own work begins after them.
CREATE TABLE closure AS
WITH backward AS (
    SELECT process_id, start_ns, end_ns, NULL AS known_by_thread FROM known_range WHERE role = 'backward'
    UNION ALL
    SELECT process_id, launch_ns, call_end_ns, CASE WHEN class_id NOT IN (FROM backward_class) THEN thread END
    FROM classified JOIN model_thread USING (process_id, thread)
    WHERE runs_backward OR class_id IN (FROM backward_class)
)
SELECT range_id, name_id, own.process_id, max(backward.end_ns) AS backward_end_ns
FROM in_cells(optimizer_range, getvariable('optimizer_bits')) own
JOIN backward ON backward.process_id = own.process_id
    AND cell = backward.start_ns >> getvariable('optimizer_bits')
    AND backward.start_ns > own.start_ns AND backward.end_ns <= own.end_ns
-- An optimizer inside backward launches from autograd's thread itself.
WHERE known_by_thread IS DISTINCT FROM own.thread
GROUP BY ALL;

-- One row for each stretch in one phase.
-- Phases belong to the process: a 'backward' range on the main thread covers autograd's launches.
CREATE TABLE phase_span AS
WITH phase AS (
    SELECT process_id AS lane, range_id, role, coalesce(backward_end_ns, start_ns) AS start_ns, end_ns, ordinal
    FROM known_range LEFT JOIN closure USING (range_id, name_id, process_id)
    WHERE role IN ('forward', 'backward', 'optimizer')
        AND (backward_end_ns IS NOT NULL OR (process_id, name_id) NOT IN (SELECT (process_id, name_id) FROM closure))
)
SELECT span.lane AS process_id, span.start_ns, span.end_ns, role::step_phase AS phase
FROM innermost(phase) span JOIN phase USING (range_id);
