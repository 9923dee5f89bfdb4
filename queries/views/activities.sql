-- Every kernel, copy, memset and whole-graph launch, inside the window or not.
-- Makes: activities
-- Needs: job/matmuls, rank/activity_time, rank/operators/costs, rank/work_classes, store/schema
-- Needs: summary/contexts, views/setup, lib/phases
CREATE VIEW activities AS
WITH whole AS (
    SELECT activity_id, gpu_id, class_id, cost_id, name_id, operator_id, owner, work_kind, ledger_row,
        precision, training_phase, range_name, recomputed, context_id, kernel_file, arg_min(step, start_ns) AS step,
        min(start_ns) AS start_ns, max(end_ns) AS end_ns, sum(owned_ns) AS owned_ns, sum(flops) AS flops
    FROM activity_time
    GROUP BY ALL
), uncounted AS (
    SELECT DISTINCT gpu_id, operator_id, shape FROM kernel_work WHERE is_overestimated OR bounded_model_flops IS NOT NULL
), described AS (
    SELECT whole.* REPLACE (CASE WHEN uncounted.gpu_id IS NULL THEN whole.flops END AS flops),
        short_name, description
    FROM whole
    JOIN work_class USING (class_id)
    LEFT JOIN operator_cost USING (cost_id)
    LEFT JOIN uncounted
        ON uncounted.gpu_id = whole.gpu_id AND uncounted.operator_id = whole.operator_id
        AND uncounted.shape = description
)
SELECT
    rank::INTEGER AS rank,  -- The process's rank.
    view_gpu.device::INTEGER AS device,  -- The GPU's number in that process.
    step::BIGINT AS step,  -- The first analysed step in which it runs; NULL outside the window.
    shown_phase(range_name, training_phase)::VARCHAR AS phase,  -- forward, backward, optimizer or other; or a range of --phase-pattern.
    work.activity_id::BIGINT AS activity_id,  -- Its key, which holds within one command or export.
    stream::BIGINT AS stream,  -- The stream.
    name.text::VARCHAR AS name,  -- The whole name.
    short_name::VARCHAR AS short_name,  -- The name as reports show it.
    operator.text::VARCHAR AS operator,  -- The innermost PyTorch operator around its launch.
    owner::VARCHAR AS owner,  -- Its class: tensor_core, other_matmul, memory_bound, other_compute, comm_exposed or copy_exposed. The last two also name work that turns out hidden.
    work_kind::VARCHAR AS kind,  -- The subdivision of the class, such as gemm, norm, all_reduce or h2d.
    precision::VARCHAR AS precision,  -- Of a matmul's operands, such as bf16.
    (work.start_ns - origin_ns)::BIGINT AS start_ns,  -- Start.
    (work.end_ns - origin_ns)::BIGINT AS end_ns,  -- End.
    (work.end_ns - work.start_ns)::BIGINT AS duration_ns,  -- End less start.
    owned_ns::DOUBLE AS owned_ns,  -- The part of the window that it owns: less than its duration where it is hidden or shares the GPU.
    description::VARCHAR AS shape,  -- A matmul's sizes, where shapes were recorded.
    flops::DOUBLE AS flops,  -- Its share of its operator's executed FLOPs; NULL if not counted.
    recomputed::BOOLEAN AS recomputed,  -- Whether a counted matmul repeats forward work during backward.
    bytes::BIGINT AS bytes,  -- The size of a copy or memset.
    blocks::BIGINT AS blocks,  -- Thread blocks in a kernel's grid.
    correlation::BIGINT AS correlation,  -- With rank, joins it to its launch in host_calls.
    ledger_row::VARCHAR AS ledger_row,  -- The row of the ledger that its owned time goes to. `matmul` and `comm` are split further there.
    module::VARCHAR AS module,  -- The innermost module around its launch; for backward work, around the forward code.
    source::VARCHAR AS source,  -- The innermost Python frame of your own, likewise.
    range::VARCHAR AS range,  -- The innermost annotation that marks no step, likewise. Numbers in its name become N, unlike in `ranges`.
    kernel_file::VARCHAR AS kernel_file  -- The source that Inductor generated for it.
FROM described work
JOIN view_gpu USING (gpu_id)
LEFT JOIN context USING (context_id)
JOIN activity ON activity.rowid = work.activity_id
JOIN label name ON name.name_id = work.name_id
LEFT JOIN label operator ON operator.name_id = work.operator_id;
