-- What the recorded shapes say about the whole job.
-- Needs: job/gpus, job/groups, job/matmuls
SELECT
    -- Tails have no FLOPs to cover.
    coalesce(sum(owned_ns) FILTER (is_counted AND NOT is_tail)
        / nullif(sum(owned_ns) FILTER (is_matmul AND NOT is_tail OR kind = 'graph'), 0), 0) AS coverage,
    -- Any of them may be a matmul.
    coalesce(sum(owned_ns) FILTER (kind = 'unclassified')
        / nullif(sum(owned_ns) FILTER (is_matmul OR kind = 'unclassified'), 0), 0) AS unclassified,
    coalesce(100 * sum(owned_ns) FILTER (kind = 'unclassified') / (SELECT sum(window_ns) FROM gpu), 0) AS unclassified_points,
    coalesce(sum(owned_ns) FILTER (is_counted AND caveat IS NOT NULL) / nullif(sum(owned_ns) FILTER (is_matmul), 0), 0)
        AS estimated,
    coalesce(sum(model_flops) FILTER (contains(caveat, 'upper bound')) / nullif(sum(model_flops), 0), 0) AS at_most,
    -- Whole numbers are given in full, and a plain sum's last digits would vary from run to run.
    round(fsum(flops)) AS executed, round(fsum(model_flops)) AS model,
    round(fsum(bounded_model_flops)) AS bounded,
    coalesce(list(DISTINCT caveat ORDER BY caveat) FILTER (is_counted AND caveat IS NOT NULL), []) AS caveats,
    coalesce(list(DISTINCT kind) FILTER (is_overestimated), []) AS overestimated_kinds,
    max(repeated_share) AS unexplained_backward,
    coalesce(bool_or(kind = 'attention' AND repeated_flops = flops AND flops > 0)
        AND NOT bool_or(kind = 'gemm' AND repeated_flops > 0) AND bool_or(starts_with(short_name, 'triton_')), false)
        AS hides_recompute,
    coalesce(bool_or(kind = 'all_to_all' AND regexp_matches(short_name, 'dispatch|combine')), false)
        OR EXISTS (FROM grouped_collective WHERE parallelism IN ('pipeline', 'expert')) AS splits_model
FROM kernel_work;
