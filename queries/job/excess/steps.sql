-- How a late GPU's lag in compute varies between steps.
-- Makes: unsteady
-- Needs: job/matmuls, job/peers

-- One row for each late GPU whose lag varies by more than its mean, or is within what chance gives some GPU.
CREATE TABLE unsteady AS
WITH computing AS MATERIALIZED (
    SELECT gpu_id, step, sum(owned_ns) AS ns, sum(flops) AS flops,
        sum(owned_ns) FILTER (kind = 'gemm' AND is_counted AND caveat IS NULL) AS gemm_ns
    FROM kernel_work
    WHERE owner NOT IN ('comm_exposed', 'copy_exposed')
    GROUP BY ALL
), by_step AS (
    SELECT last_gpu_id, any_value(own.ns) AS own_ns, median(theirs.ns) AS usual_ns, own_ns - avg(theirs.ns) AS lag_ns,
        min(theirs.ns) AS quickest_ns, max(theirs.ns) - own_ns AS lead_ns, greatest(own_ns - usual_ns, 0) AS behind_ns,
        behind_ns > max(behind_ns) OVER (PARTITION BY last_gpu_id) / 10 AS is_late,
        bool_and(abs(own.flops / theirs.flops - 1) < 0.01) AS has_same_flops,
        any_value(own.gemm_ns) / median(theirs.gemm_ns) - 1 AS gemm_lag
    FROM late_peer JOIN computing theirs USING (gpu_id)
    JOIN computing own USING (step)
    WHERE own.gpu_id = last_gpu_id
    GROUP BY last_gpu_id, step
), chance AS (
    -- Three standard errors of a mean lag, by how a typical peer's own lag varies between steps.
    -- The peers are a part of their own baseline and the late GPU is not, so its lag varies more.
    SELECT last_gpu_id, count(*) AS peers,
        if(peers >= 3, 3 * sqrt(median(variance / steps) * (peers + 1) / (peers - 1)), 0) AS chance_ns
    FROM (
        -- The median of few steps' variances is too low by this factor (Wilson and Hilferty).
        SELECT last_gpu_id, count(*) AS steps, var_samp(lag_ns) / (1 - 2 / (9 * nullif(steps - 1, 0))) ** 3 AS variance
        FROM (
            SELECT last_gpu_id, gpu_id, ns - median(ns) OVER (PARTITION BY last_gpu_id, step) AS lag_ns
            FROM late_peer JOIN computing USING (gpu_id)
        )
        GROUP BY last_gpu_id, gpu_id
    )
    GROUP BY last_gpu_id
)
SELECT last_gpu_id, avg(behind_ns) AS mean_behind_ns,
    -- A GPU that is slow in bursts has peers that keep their pace.
    greatest(avg(greatest(lead_ns, 0)), stddev_samp(quickest_ns), stddev_samp(lead_ns + own_ns)) >= mean_behind_ns / 4 AS swings,
    -- Data cannot make a GEMM of the same shape slower, though it can attention.
    bool_and(has_same_flops)
        AND avg(gemm_lag) FILTER (is_late) >= greatest(0.05, avg(behind_ns / usual_ns) FILTER (is_late) / 2) AS is_throttled,
    CASE WHEN sum(behind_ns) FILTER (is_late) >= 0.9 * sum(behind_ns) THEN count_if(is_late) END AS late_steps
FROM by_step JOIN chance USING (last_gpu_id)
GROUP BY ALL
-- Chance seldom makes one GPU the last in every step.
HAVING stddev_samp(lag_ns) > avg(lag_ns) OR any_value(chance_ns) > avg(lag_ns) AND max(lead_ns) > 0;
