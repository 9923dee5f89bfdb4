-- The time and work of each kernel.
-- Makes: kernel_time
-- Needs: rank/activity_time, rank/operators/costs, rank/work_classes, lib/phases

-- One row for each GPU, step, phase, class of work and operator call's sizes. A call that a step's
-- edge cuts is shared out, as its time is.
CREATE TABLE kernel_time AS
WITH grouped AS (
    SELECT gpu_id, step, training_phase, range_name, tag, class_id, cost_id, recomputed, in_compiled_backward,
        any_value(COLUMNS(['work_kind', 'ledger_row', 'precision'])),
        sum(fraction) AS calls,
        sum(end_ns - start_ns)::BIGINT AS duration_ns,
        sum(owned_ns) AS owned_ns,
        sum(end_ns - start_ns) FILTER (is_repeated)::BIGINT AS repeated_ns,
        sum(operator_share) AS operator_calls,
        sum(flops) AS flops,
        sum(flops * backward_runs) AS differentiated_flops,
        sum(bytes) AS bytes,
        bool_or(is_traffic_bound) AS is_traffic_bound,
        sum(end_ns - start_ns) FILTER (shares_traffic)::BIGINT AS shared_traffic_ns,
        min(kernel_file) AS kernel_file,
        coalesce(sum(fraction) FILTER (bytes IS NOT NULL), 0) AS sized_calls,
        sum(end_ns - start_ns) FILTER (bytes IS NOT NULL)::BIGINT AS sized_ns,
        sum(blocks * fraction) AS blocks,
        sum(occupancy * (end_ns - start_ns)) AS occupancy_ns,
        coalesce(sum(fraction) FILTER (under_comm), 0) AS calls_under_comm,
        sum(end_ns - start_ns) FILTER (under_comm)::BIGINT AS under_comm_ns
    FROM activity_time
    WHERE step IS NOT NULL
    GROUP BY gpu_id, step, training_phase, range_name, tag, class_id, cost_id, recomputed, in_compiled_backward
)
SELECT gpu_id, step, shown_phase(range_name, training_phase) AS phase,
    training_phase::VARCHAR AS training_phase, tag, name_id, operator_id, owner::VARCHAR AS owner,
    work_kind AS kind, ledger_row, grouped.precision, is_tail, tile_m, tile_n, short_name,
    description AS shape, m, n, k, batch, caveat,
    calls, duration_ns, owned_ns, repeated_ns, grouped.flops, differentiated_flops, in_compiled_backward,
    if(recomputed, grouped.flops, operator_calls * rescored_flops) AS repeated_flops,
    operator_calls * elements AS elements,
    coalesce(operator_calls * cost.bytes, grouped.bytes) AS bytes,
    if(cost_id IS NULL, sized_ns, duration_ns) AS sized_ns,
    is_traffic_bound, shared_traffic_ns, kernel_file, sized_calls, blocks, occupancy_ns, calls_under_comm, under_comm_ns
FROM grouped
JOIN work_class class USING (class_id)
LEFT JOIN operator_cost cost USING (cost_id);
