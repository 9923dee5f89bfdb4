-- Every kernel, copy, memset and whole-graph launch, inside the window or not.
CREATE VIEW activities AS
WITH whole AS (
    SELECT slice.activity_id, slice.gpu_id, slice.class_id, slice.phase, cost_id, recomputed,
        arg_min(slice.step, slice.start_ns) AS step, min(slice.start_ns) AS start_ns,
        max(slice.end_ns) AS end_ns, sum(owned_ns) AS owned_ns, sum(share) AS share
    FROM slice
    LEFT JOIN owned ON owned.slice_id = slice.rowid
    LEFT JOIN slice_cost ON slice_cost.slice_id = slice.rowid
    GROUP BY ALL
), overestimate AS (
    SELECT DISTINCT gpu_id, operator_id, shape FROM kernel_work WHERE is_overestimated
), described AS (
    SELECT whole.*, class.name_id, class.operator_id, owner, short_name, description,
        CASE
            WHEN owner = 'memory_bound' AND phase = 'optimizer' THEN 'optimizer'
            WHEN class.kind = 'gemm' THEN coalesce(family, 'gemm')
            ELSE class.kind
        END AS kind,
        coalesce(
            class.precision, if(cost.precision = 'fp32' AND owner = 'tensor_core', 'tf32', cost.precision)
        ) AS precision,
        CASE WHEN overestimate.gpu_id IS NULL THEN share * flops END AS flops
    FROM whole
    JOIN work_class class USING (class_id)
    LEFT JOIN operator_cost cost USING (cost_id)
    LEFT JOIN overestimate
        ON overestimate.gpu_id = whole.gpu_id AND overestimate.operator_id = class.operator_id
        AND overestimate.shape = description
)
SELECT
    rank::INTEGER AS rank,  -- The process's rank.
    view_gpu.device::INTEGER AS device,  -- The GPU's number in that process.
    step::BIGINT AS step,  -- The first analysed step in which it runs; NULL outside the window.
    shown_phase(phases_by_name, range_name, phase)::VARCHAR AS phase,  -- forward, backward, optimizer or other; or a range of --phase-pattern.
    work.activity_id::BIGINT AS activity_id,  -- Its key, which holds within one command or export.
    stream::BIGINT AS stream,  -- The stream.
    name.text::VARCHAR AS name,  -- The whole name.
    short_name::VARCHAR AS short_name,  -- The name as reports show it.
    operator.text::VARCHAR AS operator,  -- The innermost PyTorch operator around its launch.
    owner::VARCHAR AS owner,  -- Its class: tensor_core, other_matmul, memory_bound, other_compute, comm_exposed or copy_exposed. The last two also name work that turns out hidden.
    work.kind::VARCHAR AS kind,  -- The subdivision of the class, such as gemm, norm, all_reduce or h2d.
    precision::VARCHAR AS precision,  -- Of a matmul's operands, such as bf16.
    (work.start_ns - origin_ns)::BIGINT AS start_ns,  -- Start.
    (work.end_ns - origin_ns)::BIGINT AS end_ns,  -- End.
    (work.end_ns - work.start_ns)::BIGINT AS duration_ns,  -- End less start.
    coalesce(owned_ns, 0)::DOUBLE AS owned_ns,  -- The part of the window that it owns: less than its duration where it is hidden or shares the GPU.
    description::VARCHAR AS shape,  -- A matmul's sizes, where shapes were recorded.
    flops::DOUBLE AS flops,  -- Its share of its operator's executed FLOPs; NULL if not counted.
    recomputed::BOOLEAN AS recomputed,  -- Whether a counted matmul repeats forward work during backward.
    bytes::BIGINT AS bytes,  -- The size of a copy or memset.
    blocks::BIGINT AS blocks,  -- Thread blocks in a kernel's grid.
    correlation::BIGINT AS correlation  -- With rank, joins it to its launch in host_calls.
FROM described work
JOIN view_gpu USING (gpu_id)
JOIN activity ON activity.rowid = work.activity_id
JOIN label name ON name.name_id = work.name_id
LEFT JOIN label operator ON operator.name_id = work.operator_id
LEFT JOIN work_range ON work_range.activity_id = work.activity_id;
