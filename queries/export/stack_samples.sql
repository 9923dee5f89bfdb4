-- All of the window's time, each piece with the instant on a host thread whose stack it takes.
-- Needs: job/gpus, job/scale, rank/activity_time, rank/context/spans, rank/idle/spans, rank/slices
-- Needs: rank/tags, rank/threads, rank/work_classes, store/schema, lib/phases, lib/time, lib/words
WITH launched AS (
    SELECT activity_id, thread, launch_ns FROM slice WHERE is_first
), piece AS (
    SELECT gpu_id, activity_id, training_phase AS phase, thread, launch_ns AS time_ns, class.operator_id, short_name AS leaf, owned_ns AS ns
    FROM activity_time JOIN launched USING (activity_id) JOIN work_class class USING (class_id)
    WHERE owned_ns > 0
    UNION ALL
    SELECT gpu_id, idle_place.activity_id, phase, coalesce(idle_place.thread, launched.thread),
        if(idle_place.thread IS NULL, launch_ns, start_ns), operator_id, 'idle.' || cause, end_ns - start_ns
    FROM idle_place LEFT JOIN launched ON launched.activity_id = idle_place.activity_id AND cause = 'dependency'
), placed AS (
    SELECT piece.* REPLACE (shown_phase(coalesce(range_name, (SELECT 'other' FROM work_range LIMIT 1)), phase) AS phase), process_id
    FROM piece JOIN gpu USING (gpu_id) LEFT JOIN work_range USING (activity_id)
), anchored AS (
    -- Backward work takes the forward code's stack, unless it is recomputation with frames of its own.
    SELECT own.*, coalesce(own.time_ns < span.end_ns AND greatest(
        module.start_ns, source.start_ns, annotation.start_ns
    ) >= coalesce(node_ns, before_everything()), false) AS has_frames,
        CASE WHEN own.time_ns < span.end_ns THEN forward_ns END AS forward_ns, forward_thread
    FROM placed own
    ASOF LEFT JOIN own_span span
        ON span.process_id = own.process_id AND span.thread = own.thread AND own.time_ns >= span.start_ns
)
SELECT process_id,
    CASE WHEN has_frames THEN thread WHEN forward_ns IS NOT NULL THEN forward_thread ELSE coalesce(main_thread, thread) END AS at_thread,
    if(has_frames, time_ns, coalesce(forward_ns, time_ns)) AS at_ns,
    phase, without_addresses(text) AS operator, leaf, ns / (SELECT periods FROM scale) AS ns
FROM anchored
LEFT JOIN helper_thread USING (process_id, thread)
LEFT JOIN label ON name_id = operator_id
ORDER BY process_id, at_thread, at_ns;
