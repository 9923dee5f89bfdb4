-- Pairs each compiled backward pass with the forward one that it differentiates.
-- Makes: compiled_range
-- Needs: store/schema

-- One row for each run of either. `backward_runs` is how often a forward pass is differentiated.
CREATE TABLE compiled_range AS
SELECT process_id, thread, start_ns, end_ns, text = 'CompiledFunctionBackward' AS is_backward,
    (count_if(is_backward) OVER same_node)::INTEGER AS backward_runs
FROM host_range JOIN (FROM label WHERE text IN ('CompiledFunction', 'CompiledFunctionBackward')) USING (name_id)
WHERE kind = 'operator' AND sequence >= 0 AND EXISTS (FROM shape)
WINDOW same_node AS (PARTITION BY process_id, sequence)
QUALIFY backward_runs > 0 AND bool_or(NOT is_backward) OVER same_node;
