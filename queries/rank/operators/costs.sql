-- What recorded shapes say about operators. analysis/operators.py fills the tables from the query
-- at the end, and they stay empty in a trace without shapes.
-- Makes: operator_cost, operator_traffic, call_cost
-- Needs: rank/operators/calls, rank/operators/rules, store/schema
-- Parameters: $fused_pattern

-- One row for the work of each distinct call of a matmul operator.
CREATE TABLE operator_cost (
    cost_id BIGINT,  -- the key
    operator VARCHAR,  -- such as 'aten::mm'
    family VARCHAR,  -- 'gemm', 'attention' or 'conv'
    description VARCHAR,  -- its sizes, such as '4096×768×3072' for m×k×n
    flops DOUBLE,  -- executed: a fused causal kernel skips masked scores
    rescored_flops DOUBLE,  -- the part that is fused attention's backward recomputing its scores
    bytes DOUBLE,  -- operands and result, once each; NULL if dtypes are unknown
    elements DOUBLE,  -- the same in elements; both are NULL in an RNN
    precision VARCHAR,  -- of the operands: fp64, fp32, fp16, bf16, fp8, fp4 or int8; NULL if unknown
    m BIGINT,  -- rows; queries in attention; positions in a convolution; NULL in an RNN
    n BIGINT,  -- columns; keys in attention; output channels in a convolution; NULL in an RNN
    k BIGINT,  -- the summed size; head size in attention; input channels in a convolution; an RNN's state
    batch BIGINT,  -- independent products; sequences times heads in attention
    caveat VARCHAR,  -- why the count is an estimate or a bound; NULL if it is exact
    forward_only BOOLEAN  -- the operator is never part of a gradient
);

-- One row for the least memory traffic of each distinct call of a memory-bound operator.
CREATE TABLE operator_traffic (
    name_id UBIGINT,  -- as in host_range
    shape_id UBIGINT,  -- as in host_range
    bytes DOUBLE,  -- read and written
    is_bound BOOLEAN  -- an argument may be only partly touched
);

-- One row for each distinct call that could be counted.
CREATE TABLE call_cost (
    name_id UBIGINT,  -- the operator
    shape_id UBIGINT,  -- its arguments
    partner_id UBIGINT,  -- its partner's arguments
    cost_id BIGINT  -- see operator_cost
);

WITH distinct_call AS (
    SELECT name_id, shape_id, partner_id FROM matmul_range
    UNION
    SELECT name_id, shape_id, NULL
    FROM host_range
    WHERE name_id IN (
        SELECT name_id FROM label JOIN operator_rule ON text = name WHERE NOT is_matmul
        UNION SELECT name_id FROM label WHERE regexp_matches(text, $fused_pattern)
    )
)

SELECT
    label.text AS name,
    distinct_call.*,
    own.dims,
    own.types,
    own.scalars,
    other.dims AS partner_dims,
    other.types AS partner_types,
    other.scalars AS partner_scalars
FROM distinct_call
JOIN label USING (name_id)
JOIN shape AS own ON own.shape_id = distinct_call.shape_id
LEFT JOIN shape AS other ON other.shape_id = distinct_call.partner_id
ORDER BY ALL;
