-- The idle time in the window. A gap is cut where its cause or the step changes.
CREATE VIEW gaps AS
WITH piece AS (
    SELECT gpu_id, step, phase, activity_id, cause, is_inferred, name_id, start_ns, end_ns
    FROM idle_piece
    UNION ALL
    SELECT gpu_id, step, phase, activity_id, 'kernel_gaps', false, NULL, busy_until_ns, start_ns
    FROM slice
    WHERE step IS NOT NULL AND start_ns > busy_until_ns
        AND is_plain_gap(start_ns, busy_until_ns, tile_start_ns, call_end_ns)
)
SELECT
    rank::INTEGER AS rank,  -- The process's rank.
    device::INTEGER AS device,  -- The GPU's number in that process.
    step::BIGINT AS step,  -- See steps.
    shown_phase(phases_by_name, range_name, phase)::VARCHAR AS phase,  -- As in ledger.
    ('idle.' || cause)::VARCHAR AS cause,  -- Its ledger row, such as idle.host_sync.
    if(is_inferred, 'inferred', 'measured')::VARCHAR AS basis,  -- measured or inferred.
    text::VARCHAR AS host_activity,  -- The range or call that the host was in, where known.
    (start_ns - origin_ns)::BIGINT AS start_ns,  -- Start.
    (end_ns - origin_ns)::BIGINT AS end_ns,  -- End.
    (end_ns - start_ns)::BIGINT AS duration_ns,  -- End less start.
    activity_id::BIGINT AS next_activity_id  -- The activity that ends the gap, if any does.
FROM piece
JOIN view_gpu USING (gpu_id)
LEFT JOIN work_range USING (activity_id)
LEFT JOIN label USING (name_id);
