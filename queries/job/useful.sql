-- Places each step's useful time on kernels, and splits the rest of the matmul time.
-- Makes: matmul_split
-- Needs: job/matmuls, job/rates, job/shares, lib/precision
-- Parameters: $use_shapes, $shapes_only, $attention_share, $recompute_factor

-- One row for each of kernel_work that may hold matmuls.
CREATE TABLE matmul_split AS
WITH fitted AS (
    -- A step with less room than its share hands the surplus to those with more.
    SELECT gpu_id, step,
        CASE WHEN wanted_ns IS NOT NULL THEN least(wanted_ns, ceiling_ns) END AS fits_ns,
        fits_ns + (ceiling_ns - fits_ns) * least(1, coalesce(
            sum((wanted_ns - fits_ns) * weight) OVER () / nullif(sum((ceiling_ns - fits_ns) * weight) OVER (), 0), 0
        )) AS useful_ns
    FROM step_share JOIN gpu_rate USING (gpu_id)
), pooled AS (
    SELECT rowid AS work_id, *, CASE
        WHEN NOT is_matmul THEN kind
        WHEN is_counted AND $use_shapes THEN 'counted'
        WHEN kind = 'attention' THEN 'attention'
        ELSE 'linear'
    END AS pool, coalesce(reference_ns, owned_ns) AS room_ns,
        -- Where the user declares recomputation, that count is used instead.
        if($recompute_factor = 1, coalesce(room_ns * repeated_ns / nullif(duration_ns, 0), 0), 0) AS repeated_room_ns
    FROM kernel_work
    WHERE is_matmul OR owner = 'other_compute'
), pool AS (
    SELECT gpu_id, step,
        coalesce(sum(model_flops / peak) FILTER (pool = 'counted'), 0) AS counted,
        coalesce(sum(room_ns) FILTER (pool = 'counted'), 0) AS counted_room,
        coalesce(sum(room_ns) FILTER (pool = 'attention'), 0) AS attention,
        coalesce(sum(room_ns) FILTER (pool = 'linear'), 0) AS linear,
        coalesce(sum(room_ns) FILTER (pool = 'graph'), 0) AS graph,
        coalesce(sum(room_ns) FILTER (pool = 'unclassified'), 0) AS unclassified
    FROM pooled
    GROUP BY ALL
), drawn AS (
    -- What shapes do not explain goes to the other matmuls and to graphs; to unknown kernels last.
    SELECT *, if($shapes_only, 0, greatest(useful_ns - counted, 0)) AS rest,
        least(rest, attention + linear + graph) AS on_uncounted,
        coalesce(on_uncounted * graph / nullif(attention + linear + graph, 0), 0) AS on_graph,
        on_uncounted - on_graph AS on_matmuls,
        least(attention, greatest(on_matmuls - linear, on_matmuls * coalesce(
            CASE WHEN counted = 0 THEN $attention_share::DOUBLE END, attention / nullif(attention + linear, 0), 0
        ))) AS on_attention,
        least(unclassified, greatest(useful_ns - on_uncounted - counted_room, 0)) AS on_unclassified,
        useful_ns - on_uncounted - on_unclassified AS on_counted
    FROM pool JOIN fitted USING (gpu_id, step)
    WHERE useful_ns IS NOT NULL
), filled AS (
    -- Matmuls with no shapes share a pool's useful time by their own. Repeated ones get only what overflows.
    SELECT pooled.*, drawn.* EXCLUDE (gpu_id, step, useful_ns),
        if(pool = 'attention', on_attention, on_matmuls - on_attention) AS on_pool,
        sum(room_ns - repeated_room_ns) OVER same_pool AS once_room_ns,
        coalesce(least(on_pool, once_room_ns) / nullif(once_room_ns, 0), 0) AS once_fill,
        coalesce(greatest(on_pool - once_room_ns, 0) / nullif(sum(repeated_room_ns) OVER same_pool, 0), 0) AS repeated_fill
    FROM pooled LEFT JOIN drawn USING (gpu_id, step)
    WINDOW same_pool AS (PARTITION BY gpu_id, step, pool)
), placed AS (
    SELECT *, coalesce(pool = 'counted' AND on_counted IS NOT NULL OR on_matmuls > 0, false) AS is_split,
        coalesce(CASE pool
            WHEN 'counted' THEN on_counted
                * coalesce(model_flops / peak / nullif(counted, 0), room_ns / nullif(counted_room, 0))
            WHEN 'graph' THEN on_graph * room_ns / nullif(graph, 0)
            WHEN 'unclassified' THEN on_unclassified * room_ns / nullif(unclassified, 0)
            ELSE CASE WHEN on_pool > 0 THEN (room_ns - repeated_room_ns) * once_fill + repeated_room_ns * repeated_fill END
        END, 0) AS useful_ns
    FROM filled
), floored AS (
    -- Each floor is at least the one before, so nothing counts twice.
    SELECT *,
        if(pool = 'counted', flops / peak, least(
            room_ns, useful_ns * $recompute_factor + repeated_room_ns * greatest(once_fill - repeated_fill, 0)
        )) AS executed_ns,
        if(pool = 'counted', repeated_flops / peak, executed_ns - useful_ns) AS recompute_ns,
        greatest(executed_ns, least(room_ns, executed_ns * peak / coalesce(sustained, peak))) AS sustained_floor_ns,
        greatest(sustained_floor_ns, least(room_ns, coalesce(
            CASE WHEN pool = 'counted' THEN elements * precision_bytes(reference_precision) / memory END, 0
        ))) AS bandwidth_floor_ns
    FROM placed
)
SELECT work_id, useful_ns, is_matmul AND is_split AS is_split, recompute_ns,
    executed_ns - useful_ns - recompute_ns AS extra_ns,
    sustained_floor_ns - executed_ns AS sustained_ns,
    bandwidth_floor_ns - sustained_floor_ns AS bandwidth_ns,
    room_ns - bandwidth_floor_ns AS remainder_ns,
    -- With no count for each kind of matmul, only their total is known.
    pool != 'counted' AND $attention_share::DOUBLE IS NULL
        AND min(kind) FILTER (pool IN ('attention', 'linear')) OVER whole
            != max(kind) FILTER (pool IN ('attention', 'linear')) OVER whole AS is_shared_by_time,
    -- Faster than the peak: the count holds work that never ran.
    sum(room_ns - bandwidth_floor_ns) FILTER (is_split) OVER (PARTITION BY gpu_id, kind) < 0 AS beats_peak
FROM floored
WINDOW whole AS (PARTITION BY gpu_id);
