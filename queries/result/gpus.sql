-- Each GPU's window by owner, in exact nanoseconds.
-- Needs: job/gpus, job/stages, summary/hosts, summary/idle, summary/loaders, summary/owners
SELECT rank, device, name, host, launches_graphs, steps, window_ns, any_value(stage) AS stage,
    coalesce(sum(over_comm_ns), 0)::BIGINT AS comm_overlapped_ns,
    {
        'tensor_core': sum(if(owner = 'tensor_core', ns, 0))::BIGINT,
        'other_matmul': sum(if(owner = 'other_matmul', ns, 0))::BIGINT,
        'memory_bound': sum(if(owner = 'memory_bound', ns, 0))::BIGINT,
        'other_compute': sum(if(owner = 'other_compute', ns, 0))::BIGINT,
        'comm_exposed': sum(if(owner = 'comm_exposed', ns, 0))::BIGINT,
        'copy_exposed': sum(if(owner = 'copy_exposed', ns, 0))::BIGINT,
        -- Summed from the gaps, not taken as the rest, so that the total is a real check.
        'idle': coalesce(any_value(idle_ns), 0)::BIGINT
    } AS time_ns,
    sum(if(owner = 'comm_exposed', 0, ns)) / coalesce(steps, 1) / 1e6 AS gpu_work_ms,
    any_value(work_ns) / coalesce(steps, 1) / 1e6 AS host_work_ms,
    any_value(blocked_ns) / coalesce(steps, 1) / 1e6 AS host_blocked_ms,
    any_value(queue_ns) / coalesce(steps, 1) / 1e6 AS host_queue_full_ms,
    any_value(lead_ns) / 1e6 AS host_lead_ms,
    any_value(loader_ns) / coalesce(steps, 1) / 1e6 AS loader_work_ms,
    any_value(COLUMNS(['vendor', 'memory_bytes', 'peak_allocated_bytes', 'peak_reserved_bytes', 'paused_percent', 'pause_ms']))
FROM gpu
LEFT JOIN gpu_stage USING (gpu_id)
LEFT JOIN host_time USING (gpu_id)
LEFT JOIN loader_time USING (gpu_id)
LEFT JOIN owner_time USING (gpu_id)
LEFT JOIN (SELECT gpu_id, sum(ns) AS idle_ns FROM idle_time GROUP BY ALL) USING (gpu_id)
GROUP BY gpu_id, rank, device, name, host, launches_graphs, steps, window_ns
ORDER BY rank, device;
