-- The GEMMs of unfused attention, which a fused kernel would replace along with the passes between them.
-- Makes: score_product
-- Needs: rank/flops, rank/operators/costs, rank/scores, rank/slices

-- One row an operator call's sizes. All six products of a layer permute the sizes of one that makes scores.
CREATE TABLE score_product AS
WITH batched AS (
    SELECT cost_id, batch, list_sort([m, n, k]) AS sizes FROM operator_cost WHERE family = 'gemm' AND batch > 1
), maker AS (
    SELECT DISTINCT cost_id
    FROM slice
    SEMI JOIN (FROM score_work WHERE kind = 'gemm') USING (activity_id)
    JOIN slice_cost ON slice_cost.slice_id = slice.rowid
)
SELECT cost_id FROM batched SEMI JOIN (FROM batched SEMI JOIN maker USING (cost_id)) USING (batch, sizes);
