-- The GPUs that did work, and what their captures recorded.
-- Makes: gpu_seen
-- Needs: rank/host/roles, rank/interruptions, rank/slices, rank/steps/markers, rank/steps/updates
-- Needs: rank/steps/window, rank/threads, store/schema, summary/collectives, summary/steps, lib/keys

-- One row a GPU. `is_unselected` if --steps leaves it no step.
CREATE TABLE gpu_seen AS
WITH extent AS (
    SELECT gpu_id, min(start_ns) AS first_ns, max(end_ns) AS last_ns,
        count_if(step IS NULL AND fraction = 1)::BIGINT AS activities_outside
    FROM slice
    GROUP BY ALL
    UNION ALL BY NAME
    SELECT gpu_id, min(start_ns) AS first_ns, max(end_ns) AS last_ns, true AS is_unselected
    FROM step_choice ANTI JOIN step USING (gpu_id)
    GROUP BY ALL
), hints AS (
    SELECT process_id, bool_or(shape_id IS NOT NULL) AS has_shapes,
        bool_or(kind = 'python') AS has_stacks, min(start_ns) AS first_range_ns,
        bool_or(name_id IN (
            SELECT name_id FROM label WHERE text = 'DistributedDataParallel.forward'
        )) AS uses_ddp
    FROM host_range
    GROUP BY ALL
)
SELECT gpu_id, process.*, device_of(gpu_id) AS device, device.* EXCLUDE (process_id, device),
    first_ns, last_ns, least(first_ns, first_range_ns, first_call_ns) AS recording_ns,
    coalesce(has_shapes, false) AS has_shapes,
    coalesce(has_stacks, false) AS has_stacks, coalesce(uses_ddp, false) AS uses_ddp,
    coalesce(is_unselected, false) AS is_unselected, activities_outside, paused_percent, turn_ns / 1e6 AS pause_ms,
    marked.process_id IS NOT NULL AS has_markers, first_number, last_number,
    process.process_id IN (SELECT process_id FROM training_launch WHERE is_update OR backward_so_far > 0) AS trains,
    gpu_id IN (SELECT gpu_id FROM collective) AS communicates,
    process.process_id IN (
        SELECT process_id FROM host_call SEMI JOIN (FROM call_role WHERE role = 'graph') USING (name_id)
    ) AS launches_graphs
FROM extent
JOIN used_gpu USING (gpu_id)
JOIN process USING (process_id)
LEFT JOIN interruption USING (gpu_id)
LEFT JOIN device ON gpu_key(device.process_id, device.device) = gpu_id
LEFT JOIN hints ON hints.process_id = process.process_id
LEFT JOIN (SELECT process_id, min(number) AS first_number, max(number) AS last_number FROM marker GROUP BY ALL) marked
    ON marked.process_id = process.process_id
LEFT JOIN (SELECT process_id, min(start_ns) AS first_call_ns FROM host_call GROUP BY ALL) calls
    ON calls.process_id = process.process_id;
