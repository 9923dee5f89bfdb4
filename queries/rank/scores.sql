-- Finds unfused attention: the kernels that pass over its scores between two GEMMs.
-- Makes: score_pass
-- Needs: rank/slices, rank/work_classes, store/schema, lib/owners
-- Parameters: $log_softmax

-- One row an activity.
CREATE TABLE score_pass AS
WITH class AS (
    SELECT class_id, name_id, kind,
        kind NOT IN ('elementwise', 'softmax', 'reduction', 'layout', 'memset', 'd2d', 'h2d')
            -- A loss takes a logarithm.
            OR regexp_matches(text, $log_softmax) OR regexp_matches(text, '(?i)log_kernel|loss|entropy')
            -- A router picks and moves tokens.
            OR regexp_matches(text, '(?i)top_?k|^triton.*(index|scatter|gather)') AS is_foreign,
        contains(text, '::exp_kernel') AS is_exp, contains(text, 'sum_functor') AS is_sum
    FROM work_class JOIN label USING (name_id)
    WHERE NOT is_comm(owner)
), launched AS (
    SELECT activity_id, gpu_id, step, thread, owner, name_id, blocks, class.* EXCLUDE (class_id, name_id),
        count(*) FILTER (is_matmul(owner)) OVER (
            PARTITION BY gpu_id, step, thread ORDER BY launch_ns, start_ns ROWS UNBOUNDED PRECEDING
        ) AS matmuls_so_far
    FROM slice JOIN class USING (class_id)
    WHERE is_first AND EXISTS (FROM class WHERE (kind = 'softmax' OR is_exp) AND NOT is_foreign)
), stretch AS (
    -- A matmul, and what its thread launches before the next.
    SELECT gpu_id, step, thread, matmuls_so_far,
        bool_or(kind = 'gemm') AND lead(bool_or(kind = 'gemm')) OVER (
            PARTITION BY gpu_id, step, thread ORDER BY matmuls_so_far
        ) AS is_between_gemms,
        bool_or(is_foreign AND NOT is_matmul(owner)) AS has_foreign, bool_or(kind = 'softmax') AS has_softmax,
        max(blocks) FILTER (is_exp) AS exp_blocks, bool_or(is_exp) AND bool_or(is_sum) AS has_written_softmax,
        list(DISTINCT blocks) FILTER (is_sum) AS sum_blocks,
        list(DISTINCT blocks) FILTER (kind = 'elementwise') AS elementwise_blocks
    FROM launched
    GROUP BY gpu_id, step, thread, matmuls_so_far
), with_softmax AS (
    FROM stretch
    WHERE is_between_gemms AND (has_softmax OR has_written_softmax) AND NOT has_foreign
    -- A model's head takes one softmax a pass, and attention one a layer.
    QUALIFY count(*) OVER (PARTITION BY gpu_id, step) > 3
), attention AS (
    FROM with_softmax
    UNION ALL
    -- The gradient of a softmax written out has no kernel of its own, but repeats these two grids.
    FROM stretch SEMI JOIN (SELECT DISTINCT gpu_id, exp_blocks, sum_blocks FROM with_softmax) forward
        ON forward.gpu_id = stretch.gpu_id AND list_contains(elementwise_blocks, forward.exp_blocks)
        AND list_has_any(stretch.sum_blocks, forward.sum_blocks)
    WHERE is_between_gemms AND stretch.exp_blocks IS NULL
)
SELECT activity_id
FROM launched
SEMI JOIN attention ON attention.gpu_id = launched.gpu_id AND attention.step IS NOT DISTINCT FROM launched.step
    AND attention.thread = launched.thread AND attention.matmuls_so_far = launched.matmuls_so_far
WHERE owner = 'memory_bound';
