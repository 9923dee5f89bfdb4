-- Gives each activity its phase, and puts it on the host's clock.
-- Makes: work
-- Needs: rank/classified, rank/clock, rank/drift, rank/durations, rank/host/roles, rank/phases
-- Needs: rank/threads, rank/work_classes, store/schema, lib/collectives, lib/intervals, lib/owners
-- Needs: lib/phases, lib/time

SET VARIABLE phase_bits = (SELECT cell_bits(avg(end_ns - start_ns)) FROM phase_span);

-- One row an activity.
CREATE TABLE work AS
WITH unmarked_forward AS (
    -- With backward marked and forward not, forward is what remains.
    SELECT process_id FROM known_range
    GROUP BY ALL
    HAVING bool_or(role = 'backward') AND NOT bool_or(role = 'forward')
)
SELECT activity_id, gpu_id, classified.process_id, stream, class_id, owner, kind,
    without_drift(coalesce(repaired.start_ns, classified.start_ns), drift, origin_ns) + coalesce(shift_ns, 0) AS start_ns,
    without_drift(coalesce(repaired.end_ns, classified.end_ns), drift, origin_ns) + coalesce(shift_ns, 0) AS end_ns,
    bytes, blocks, occupancy, classified.thread, call_end_ns, launch_ns, operator_range_id,
    classified.thread IS NULL OR model_thread.thread IS NOT NULL AS is_model_work,
    CASE
        WHEN NOT is_model_work THEN 'other'::step_phase
        WHEN span.phase IS NOT NULL THEN span.phase
        WHEN runs_backward THEN 'backward'::step_phase
        WHEN class_id IN (SELECT class_id FROM work_class WHERE kind = 'optimizer') THEN 'optimizer'::step_phase
        -- What was launched before the capture began may be of any phase.
        WHEN launch_ns = before_everything() THEN 'other'::step_phase
        WHEN is_compute(owner) AND classified.process_id IN (FROM unmarked_forward) THEN 'forward'::step_phase
        ELSE 'other'::step_phase
    END AS phase,
    span.phase IS NOT NULL AS is_phase_marked
FROM classified
SEMI JOIN (FROM used_gpu WHERE NOT is_stray) USING (gpu_id)
LEFT JOIN repaired_kernel repaired USING (gpu_id, activity_id)
LEFT JOIN clock_drift USING (gpu_id)
LEFT JOIN clock_shift USING (gpu_id)
LEFT JOIN model_thread USING (process_id, thread)
LEFT JOIN in_cells(phase_span, getvariable('phase_bits')) span
    ON span.process_id = classified.process_id AND cell = launch_ns >> getvariable('phase_bits')
    AND launch_ns >= span.start_ns AND launch_ns < span.end_ns;

-- An unmarked forward holds the collectives and copies that follow its matmuls, but not those after backward,
-- nor an upload, which may be the next batch.
-- Where the optimizer is unmarked too, those matmuls may be its own.
UPDATE work SET phase = 'forward'
WHERE activity_id IN (
    WITH unplaced AS MATERIALIZED (
        SELECT activity_id, process_id, launch_ns
        FROM work JOIN (SELECT class_id, kind = 'send_recv' AS may_send FROM work_class WHERE NOT is_compute(owner) AND kind != 'h2d') USING (class_id)
        SEMI JOIN (FROM phase_span WHERE phase = 'optimizer') USING (process_id)
        WHERE phase = 'other' AND is_model_work AND thread IS NOT NULL AND (NOT may_send OR activity_id IN (
            SELECT activity.rowid FROM activity SEMI JOIN (FROM message WHERE collective_kind(collective) = 'all_to_all') USING (message_id)
        ))
    )
    SELECT unplaced.activity_id
    FROM unplaced
    ASOF JOIN (
        SELECT process_id, launch_ns, phase, is_phase_marked
        FROM work SEMI JOIN unplaced USING (process_id)
        WHERE is_model_work AND (is_matmul(owner) OR phase = 'backward')
    ) earlier ON earlier.process_id = unplaced.process_id AND unplaced.launch_ns >= earlier.launch_ns
    WHERE earlier.phase = 'forward' AND NOT is_phase_marked
);
