-- Everything that is known of each piece of GPU work. The ledger, the kernel list and the views are
-- all groupings of this and of idle_span.
-- Makes: activity_time
-- Needs: rank/context/launches, rank/flops, rank/operators/costs, rank/ownership, rank/scores
-- Needs: rank/score_products, rank/slices, rank/tags, rank/work_classes, lib/owners

-- One row a slice. `owned_ns` is 0 outside the window. `ledger_row` is a leaf, except for matmuls and
-- communication, which the job's FLOP count and its other ranks split further.
CREATE VIEW activity_time AS
SELECT gpu_id, step, activity_id, class_id, cost_id, name_id, operator_id, slice.owner,
    CASE
        WHEN slice.owner = 'memory_bound' AND slice.phase = 'optimizer' THEN 'optimizer'
        -- A convolution may run as a plain GEMM.
        WHEN class.kind = 'gemm' THEN coalesce(family, 'gemm')
        ELSE class.kind
    END AS work_kind,
    CASE
        WHEN is_matmul(slice.owner) THEN 'matmul'
        WHEN is_comm(slice.owner) THEN 'comm'
        WHEN slice.owner = 'copy_exposed' THEN 'copy.' || work_kind
        ELSE slice.owner::VARCHAR || '.' || work_kind
    END AS ledger_row,
    coalesce(
        class.precision,
        -- An operand's type does not show TF32, but a tensor core implies it.
        if(cost.precision = 'fp32' AND slice.owner = 'tensor_core', 'tf32', cost.precision)
    ) AS precision,
    slice.phase AS training_phase, range_name, context_id, start_ns, end_ns, fraction, is_first,
    CASE
        WHEN score_pass.activity_id IS NOT NULL THEN 'attention'
        WHEN score_product.cost_id IS NOT NULL THEN 'attention_product'
        ELSE work_tag.tag
    END AS tag,
    coalesce(recomputed, repeated_slice.slice_id IS NOT NULL) AS is_repeated,
    if(step IS NULL, 0, coalesce(contested.owned_ns, end_ns - start_ns)) AS owned_ns,
    if(is_comm(slice.owner), coalesce(contested.hidden_ns, 0), 0) AS hidden_ns,
    is_compute(slice.owner) AND coalesce(beside_comm_ns > (end_ns - start_ns) / 2, false) AS under_comm,
    share AS operator_share, recomputed, backward_runs, in_compiled_backward, share * cost.flops AS flops,
    coalesce(slice_traffic.bytes, slice.bytes * fraction) AS bytes, is_traffic_bound, shares_traffic,
    kernel_file, blocks, occupancy
FROM slice
JOIN work_class class USING (class_id)
LEFT JOIN contested_share contested ON contested.slice_id = slice.rowid
LEFT JOIN slice_cost ON slice_cost.slice_id = slice.rowid
LEFT JOIN operator_cost cost USING (cost_id)
LEFT JOIN slice_traffic ON slice_traffic.slice_id = slice.rowid
LEFT JOIN work_tag USING (activity_id)
LEFT JOIN (SELECT activity_id FROM score_work WHERE kind != 'gemm') score_pass USING (activity_id)
LEFT JOIN score_product USING (cost_id)
LEFT JOIN repeated_slice ON repeated_slice.slice_id = slice.rowid
LEFT JOIN work_context USING (activity_id)
LEFT JOIN work_range USING (activity_id);
