-- Restates each kernel's time in the reference precision, and its FLOPs as time at the peak.
-- Makes: kernel_work
-- Needs: job/rates, job/recomputation, summary/kernels, lib/keys, lib/precision

-- One row for each of kernel_time.
CREATE TABLE kernel_work AS
WITH typed AS NOT MATERIALIZED (
    SELECT * REPLACE (repeated_flops + coalesce(repeated_share, 0) * (flops - repeated_flops) AS repeated_flops),
        ledger_row = 'matmul' AS is_matmul
    FROM kernel_time LEFT JOIN unmarked_recomputation USING (gpu_id, in_compiled_backward, kind)
), named AS (
    SELECT gpu_id, owner, precision, longest_ns, CASE WHEN is_matmul THEN
        peaks[if(precision = 'fp32' AND owner = 'other_matmul', 'vector', precision)]
    END AS named_peak, coalesce(peaks['bf16'], peaks['fp16'], peak) AS default_peak
    FROM (SELECT gpu_id, owner, precision, is_matmul, max(duration_ns) AS longest_ns FROM typed GROUP BY ALL)
    JOIN gpu_rate USING (gpu_id)
), rate AS (
    SELECT *, arg_max(named_peak, longest_ns) OVER (PARTITION BY gpu_id) AS usual_peak FROM named
), rated AS (
    SELECT typed.*, gpu_rate.* EXCLUDE (gpu_id, peaks), named_peak,
        -- On an unlisted GPU a narrower type may be faster by as much, and no ceiling may deny it.
        if(cardinality(peaks) > 0, 1, greatest(1, least(2, precision_bytes(reference_precision)) / precision_bytes(typed.precision)))
            AS assumed_speed,
        -- A tail of unknown type belongs to the slow matmuls, if those are the rule.
        coalesce(named_peak, CASE WHEN is_tail THEN least(peak, usual_peak) END, default_peak * assumed_speed) AS own_peak
    FROM typed
    JOIN gpu_rate USING (gpu_id)
    JOIN rate ON rate.gpu_id = typed.gpu_id AND rate.owner = typed.owner
        AND rate.precision IS NOT DISTINCT FROM typed.precision
), estimate AS (
    SELECT gpu_id, operator_id, shape, sum(flops) / sum(duration_ns) AS estimated_rate
    FROM kernel_time
    WHERE caveat IS NOT NULL
    GROUP BY ALL
), checked AS (
    -- An estimate that would put a kernel above its peak is wrong, and counts as no count. So does
    -- a loose bound (LOOSE_BOUND in flops/operators/cost.py), which may be several times the work.
    SELECT * EXCLUDE (estimated_rate),
        coalesce(starts_with(caveat, 'loose upper bound'), false) AS is_loose,
        coalesce(caveat IS NOT NULL AND estimated_rate > own_peak, false) AS passes_peak,
        flops IS NOT NULL AND NOT passes_peak AND NOT is_loose AS is_counted
    FROM rated LEFT JOIN estimate USING (gpu_id, operator_id, shape)
)
SELECT kernel_key(name_id, operator_id, kind, shape, tag) AS kernel_id,
    * EXCLUDE (is_loose, passes_peak) REPLACE (CASE WHEN is_counted THEN flops END AS flops),
    flops IS NOT NULL AND passes_peak AND NOT is_loose AS is_overestimated,
    CASE WHEN is_loose AND NOT passes_peak THEN flops END AS bounded_flops,
    CASE WHEN is_loose THEN flops - repeated_flops END AS bounded_model_flops,
    CASE WHEN is_counted THEN if(training_phase = 'optimizer', 0, flops - repeated_flops) END AS model_flops,
    CASE WHEN is_matmul THEN greatest(
        owned_ns * coalesce(own_peak / peak, assumed_speed),
        -- Winograd and FFT convolutions do fewer multiplications than are counted.
        CASE WHEN is_counted AND kind = 'conv' AND peak IS NOT NULL THEN least(owned_ns, flops / peak) END
    ) END AS reference_ns
FROM checked;
