-- The compact tables that leave a worker. Everything after this needs only these.

CREATE TABLE kernel_time AS
WITH grouped AS (
    SELECT gpu_id, step, phase, range_name, tag, class_id, cost_id, recomputed,
        count(*) FILTER (is_first) AS calls,
        sum(owned.end_ns - owned.start_ns)::BIGINT AS duration_ns,
        sum(owned_ns) AS owned_ns,
        sum(share) AS operator_calls,
        sum(coalesce(slice_traffic.bytes, owned.bytes * fraction)) AS bytes,
        sum(owned.end_ns - owned.start_ns)
            FILTER (coalesce(slice_traffic.bytes, owned.bytes) IS NOT NULL)::BIGINT AS sized_ns,
        sum(blocks * fraction) AS blocks,
        sum(occupancy * (owned.end_ns - owned.start_ns)) AS occupancy_ns,
        count(*) FILTER (under_comm AND is_first) AS calls_under_comm,
        sum(owned.end_ns - owned.start_ns) FILTER (under_comm)::BIGINT AS under_comm_ns
    FROM owned
    LEFT JOIN slice_cost USING (slice_id)
    LEFT JOIN slice_traffic USING (slice_id)
    LEFT JOIN work_tag USING (activity_id)
    LEFT JOIN work_range USING (activity_id)
    GROUP BY ALL
)
SELECT gpu_id, step, shown_phase($phase_pattern::VARCHAR IS NOT NULL, range_name, phase) AS phase,
    phase::VARCHAR AS training_phase, tag, name_id, operator_id, owner::VARCHAR AS owner,
    CASE
        WHEN owner = 'memory_bound' AND phase = 'optimizer' THEN 'optimizer'
        -- A convolution may run as a plain GEMM.
        WHEN class.kind = 'gemm' THEN coalesce(family, 'gemm')
        ELSE class.kind
    END AS kind,
    class.precision, cost.precision AS operand_precision, is_tail, tile_m, tile_n, short_name,
    description AS shape, m, n, k, batch, caveat,
    calls, duration_ns, owned_ns,
    operator_calls * flops AS flops,
    operator_calls * if(recomputed, flops, rescored_flops) AS repeated_flops,
    operator_calls * elements AS elements,
    coalesce(operator_calls * cost.bytes, grouped.bytes) AS bytes,
    if(cost_id IS NULL, sized_ns, duration_ns) AS sized_ns,
    blocks, occupancy_ns, calls_under_comm, under_comm_ns
FROM grouped
JOIN work_class class USING (class_id)
LEFT JOIN operator_cost cost USING (cost_id);

CREATE TABLE idle_time AS
WITH piece AS (
    SELECT gpu_id, step, phase, range_name, cause, is_inferred, name_id, gap_id,
        sum(end_ns - start_ns) AS ns, min(start_ns) AS start_ns
    FROM idle_piece LEFT JOIN work_range USING (activity_id)
    GROUP BY ALL
    UNION ALL
    SELECT gpu_id, step, phase, range_name, 'kernel_gaps', false, NULL, NULL,
        start_ns - busy_until_ns, busy_until_ns
    FROM slice LEFT JOIN work_range USING (activity_id)
    WHERE step IS NOT NULL AND start_ns > busy_until_ns
        AND is_plain_gap(start_ns, busy_until_ns, tile_start_ns, call_end_ns)
), grouped AS (
    SELECT gpu_id, step, phase, range_name, cause, is_inferred, name_id, sum(ns)::BIGINT AS ns,
        count(*) AS gaps, max(ns)::BIGINT AS longest_ns,
        arg_max(start_ns, (ns::HUGEINT << 64) - start_ns) AS longest_at_ns,  -- the first of equals
        coalesce(sum(ns) FILTER (ns >= 1000000), 0)::BIGINT AS long_gaps_ns
    FROM piece
    GROUP BY ALL
)
SELECT * EXCLUDE (phase, range_name),
    shown_phase($phase_pattern::VARCHAR IS NOT NULL, range_name, phase) AS phase
FROM grouped;

-- Each collective's time, by step.
CREATE TABLE collective_time AS
SELECT gpu_id, activity_id, step,
    shown_phase($phase_pattern::VARCHAR IS NOT NULL, range_name, phase) AS phase, tag, name_id,
    operator_id, start_ns, end_ns, owned_ns, hidden_ns, fraction
FROM owned
JOIN (SELECT class_id, name_id, operator_id FROM work_class) USING (class_id)
LEFT JOIN work_tag USING (activity_id)
LEFT JOIN work_range USING (activity_id)
WHERE is_comm(owner);

-- Where communication is exposed, with a running total of what one collective would own.
CREATE TABLE exposed_comm AS
SELECT gpu_id, start_ns, end_ns, sharers,
    coalesce(sum((end_ns - start_ns) / sharers) OVER (
        PARTITION BY gpu_id ORDER BY start_ns ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ), 0) AS before_ns
FROM busy
WHERE is_comm(owner);

-- Exact integers: these sum to each GPU's window.
CREATE TABLE owner_time AS
SELECT gpu_id, owner::VARCHAR AS owner, sum(end_ns - start_ns)::BIGINT AS ns,
    coalesce(sum(end_ns - start_ns) FILTER (is_compute(owner) AND collectives > 0), 0)::BIGINT
        AS over_comm_ns
FROM busy
GROUP BY ALL;

CREATE TABLE gpu_seen AS
WITH extent AS (
    SELECT gpu_id, min(start_ns) AS first_ns, max(end_ns) AS last_ns FROM slice GROUP BY ALL
), hints AS (
    SELECT process_id, bool_or(shape_id IS NOT NULL) AS has_shapes,
        bool_or(kind = 'python') AS has_stacks,
        bool_or(name_id IN (
            SELECT name_id FROM label WHERE text = 'DistributedDataParallel.forward'
        )) AS uses_ddp
    FROM host_range
    GROUP BY ALL
)
SELECT gpu_id, process.*, gpu_id % 1024 AS device, device.* EXCLUDE (process_id, device),
    first_ns, last_ns, coalesce(has_shapes, false) AS has_shapes,
    coalesce(has_stacks, false) AS has_stacks, coalesce(uses_ddp, false) AS uses_ddp,
    process.process_id IN (SELECT process_id FROM marker) AS has_markers,
    process.process_id IN (
        SELECT process_id FROM host_call SEMI JOIN (FROM call_role WHERE role = 'graph') USING (name_id)
    ) AS launches_graphs
FROM extent
JOIN used_gpu USING (gpu_id)
JOIN process USING (process_id)
LEFT JOIN device ON device.process_id = process.process_id AND device.device % 1024 = gpu_id % 1024
LEFT JOIN hints ON hints.process_id = process.process_id;

CREATE TABLE metric_mean AS
SELECT step.gpu_id, metric::VARCHAR AS metric, avg(value) AS value
FROM gpu_metric
ASOF JOIN step ON step.gpu_id = process_id * 1024 + device % 1024 AND time_ns >= start_ns
WHERE time_ns < end_ns
GROUP BY ALL;

CREATE TABLE used_label AS
FROM label
WHERE name_id IN (
    SELECT name_id FROM kernel_time
    UNION SELECT operator_id FROM kernel_time
    UNION SELECT name_id FROM idle_time
);
