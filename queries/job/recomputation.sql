-- Finds the GEMMs that a compiled backward pass repeats, which it does not mark.
-- Makes: unmarked_recomputation
-- Needs: job/gpus, summary/kernels

-- One row for each GPU that has any, with their share of those passes' GEMM FLOPs.
CREATE TABLE unmarked_recomputation AS
WITH shaped AS MATERIALIZED (
    SELECT gpu_id, batch, k, n, list(DISTINCT m) FILTER (differentiated_flops > 0) AS row_counts,
        coalesce(sum(differentiated_flops), 0) AS forward,
        coalesce(sum(flops - repeated_flops) FILTER (in_compiled_backward), 0) AS backward,
        bool_and(flops IS NOT NULL OR training_phase NOT IN ('forward', 'other')) AS is_counted
    FROM kernel_time SEMI JOIN (FROM gpu WHERE steps IS NOT NULL) USING (gpu_id)
    SEMI JOIN (FROM kernel_time WHERE in_compiled_backward) USING (gpu_id)
    WHERE ledger_row = 'matmul' AND kind = 'gemm' AND NOT is_tail
    GROUP BY ALL
), excess AS (
    -- For a forward m×k×n, the input's gradient is m×n×k, and the weight's sums over m.
    -- Either pass may take its rows in chunks.
    SELECT gpu_id, sum(own.forward) AS forward, sum(own.backward) AS backward,
        sum(greatest(least(own.backward - coalesce(mirrored.forward, 0), own.forward), 0)) FILTER (sums_rows IS NULL) AS by_shape
    FROM shaped own
    LEFT JOIN (SELECT gpu_id, batch, n AS k, k AS n, forward FROM shaped) mirrored USING (gpu_id, batch, k, n)
    LEFT JOIN (SELECT DISTINCT gpu_id, batch, unnest(row_counts) AS k, true AS sums_rows FROM shaped) USING (gpu_id, batch, k)
    GROUP BY ALL
    HAVING bool_and(is_counted)
)
SELECT gpu_id, true AS in_compiled_backward, 'gemm' AS kind,
    -- Both gradients together cost twice the forward FLOPs.
    greatest(backward - 2 * forward, by_shape) / backward AS repeated_share
FROM excess
WHERE forward > 0 AND backward > 0 AND repeated_share * backward > 0.1 * forward;
