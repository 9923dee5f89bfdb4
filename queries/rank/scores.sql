-- Finds unfused attention: the kernels that pass over its scores between two GEMMs.
-- Makes: score_work
-- Needs: rank/slices, rank/work_classes, store/schema, lib/owners

-- One row for each pass, and for the GEMM before them. It uses no EXISTS, which DuckDB 2.0.1 can
-- get wrong over a LEFT JOIN that matches nothing.
CREATE TABLE score_work AS
WITH class AS (
    SELECT class_id, kind,
        -- NULL if the trace does not name operators.
        contains(operator.text, 'bmm') AS is_batched,
        kind NOT IN ('gemm', 'elementwise', 'softmax', 'reduction', 'layout', 'indexing', 'memset', 'd2d', 'h2d')
            -- A loss takes a logarithm, which softmax_warp shows only as the flag after its size.
            OR regexp_matches(name.text, '(?i)log_?softmax|softmax_warp_\w+<[^<>]*, (\(int\))?\d+, (true|\(bool\)1)|log_kernel|loss|entropy')
            -- Attention picks no winner, and normalises over the last dimension.
            OR regexp_matches(name.text, '(?i)top_?k|argmax|spatialsoftmax') AS is_foreign,
        kind = 'indexing' OR regexp_matches(name.text, '^triton.*(index|scatter|gather)') AS is_indexing,
        kind = 'softmax' AND regexp_matches(name.text, '(?i)backward|bwd') AS is_gradient,
        CASE
            WHEN regexp_matches(name.text, '::Max(Ops|NanFunctor)') THEN 'max'
            WHEN contains(name.text, '::exp_kernel') THEN 'exp'
            WHEN contains(name.text, 'sum_functor') THEN 'sum'
            WHEN contains(name.text, '::DivFunctor') THEN 'div'
        END AS softmax_part
    FROM work_class
    JOIN label name USING (name_id)
    LEFT JOIN label operator ON operator.name_id = operator_id AND operator.text LIKE 'aten::%'
    WHERE NOT is_comm(owner)
), launched AS (
    SELECT activity_id, gpu_id, step, thread, owner, blocks, end_ns - start_ns AS ns,
        class.* EXCLUDE (class_id),
        count(*) FILTER (is_matmul(owner)) OVER (
            PARTITION BY gpu_id, step, thread ORDER BY launch_ns, start_ns ROWS UNBOUNDED PRECEDING
        ) AS matmuls_so_far
    FROM slice JOIN class USING (class_id)
    WHERE is_first AND step IS NOT NULL
        AND (SELECT bool_or((kind = 'softmax' OR softmax_part = 'exp') AND NOT is_foreign) FROM class)
), stretch AS (
    -- A matmul, and what its thread launches before the next.
    SELECT gpu_id, step, thread, matmuls_so_far, bool_or(is_gradient) AS is_backward,
        bool_or(kind = 'gemm') AS follows_gemm, bool_or(is_batched) FILTER (kind = 'gemm') AS follows_batched,
        bool_or(is_foreign) AS has_foreign, bool_or(is_indexing) AS has_indexing,
        count(DISTINCT softmax_part) = 4 AS is_written_out,
        max(ns) FILTER (kind = 'softmax') AS softmax_ns, max(ns) FILTER (softmax_part = 'exp') AS exp_ns,
        max(ns) FILTER (owner = 'memory_bound') AS longest_ns,
        max(blocks) FILTER (softmax_part = 'exp') AS exp_blocks,
        list(DISTINCT blocks) FILTER (softmax_part = 'sum') AS sum_blocks,
        list(DISTINCT blocks) FILTER (kind = 'elementwise') AS elementwise_blocks
    FROM launched
    GROUP BY gpu_id, step, thread, matmuls_so_far
), between_gemms AS (
    SELECT *, follows_batched AND lead(follows_batched) OVER in_order AS is_batched
    FROM stretch
    WINDOW in_order AS (PARTITION BY gpu_id, step, thread ORDER BY matmuls_so_far)
    QUALIFY follows_gemm AND lead(follows_gemm) OVER in_order AND NOT has_foreign AND is_batched IS NOT FALSE
), with_softmax AS (
    FROM between_gemms
    -- Passes over one tensor take alike, whereas a gate's softmax is tiny beside what it weighs.
    WHERE 5 * coalesce(softmax_ns, CASE WHEN is_written_out THEN exp_ns END) >= longest_ns
        -- Without operators, indexing may be a router's, and a softmax beside fused attention anything.
        AND (is_batched OR NOT has_indexing AND 'attention' NOT IN (SELECT kind FROM class))
    -- A model's head takes one softmax a pass, and attention one a layer.
    QUALIFY is_batched OR count(*) FILTER (NOT is_backward) OVER (PARTITION BY gpu_id, step) > 3
), attention AS (
    FROM with_softmax
    UNION ALL
    -- The gradient of a softmax written out has no kernel of its own, but repeats these two grids.
    FROM between_gemms own
    SEMI JOIN (SELECT DISTINCT gpu_id, exp_blocks, sum_blocks FROM with_softmax) forward
        ON forward.gpu_id = own.gpu_id AND list_contains(elementwise_blocks, forward.exp_blocks)
        AND list_has_any(own.sum_blocks, forward.sum_blocks)
    WHERE own.exp_ns IS NULL
)
SELECT activity_id, kind
FROM launched
SEMI JOIN attention ON attention.gpu_id = launched.gpu_id AND attention.step = launched.step
    AND attention.thread IS NOT DISTINCT FROM launched.thread AND attention.matmuls_so_far = launched.matmuls_so_far
WHERE owner = 'memory_bound' OR kind IN ('d2d', 'gemm');
