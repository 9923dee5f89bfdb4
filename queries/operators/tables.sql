-- What recorded shapes say about operators. These tables stay empty in a trace without shapes.

-- The work of each distinct call of a matmul operator.
CREATE OR REPLACE TABLE operator_cost (
    cost_id BIGINT,  -- the key
    operator VARCHAR,  -- such as 'aten::mm'
    family VARCHAR,  -- 'gemm', 'attention' or 'conv'
    description VARCHAR,  -- its sizes, such as '4096×768×3072' for m×k×n
    flops DOUBLE,  -- executed: a fused causal kernel skips masked scores
    rescored_flops DOUBLE,  -- the part that is fused attention's backward recomputing its scores
    bytes DOUBLE,  -- operands and result, once each; NULL if dtypes are unknown
    elements DOUBLE,  -- the same in elements
    precision VARCHAR,  -- of the operands: fp64, fp32, fp16, bf16, fp8, fp4 or int8; NULL if unknown
    m BIGINT,  -- rows; queries in attention; positions in a convolution
    n BIGINT,  -- columns; keys in attention; output channels in a convolution
    k BIGINT,  -- the summed size; head size in attention; input channels in a convolution
    batch BIGINT,  -- independent products; sequences times heads in attention
    caveat VARCHAR,  -- why the count is an estimate or a bound; NULL if it is exact
    forward_only BOOLEAN  -- the operator is never part of a gradient
);

-- Each run of a counted operator. They do not overlap on a thread. One that launched no kernel did
-- no work: checkpointing abandons or skips some operators after they have been recorded.
CREATE OR REPLACE TABLE counted_range (
    process_id BIGINT,  -- the process
    thread BIGINT,  -- as in host_range
    start_ns BIGINT,  -- start on the host
    end_ns BIGINT,  -- end on the host
    cost_id BIGINT,  -- see operator_cost
    recomputed BOOLEAN  -- forward work repeated during backward
);

-- The least memory traffic of each distinct call of a memory-bound operator.
CREATE OR REPLACE TABLE operator_traffic (
    name_id UBIGINT,  -- as in host_range
    shape_id UBIGINT,  -- as in host_range
    bytes DOUBLE  -- read and written
);

SELECT count(*) > 0 AS has_shapes FROM shape;
