-- Every nanosecond of every GPU's window, with its row. All views of the ledger group this table.
-- Makes: ledger_time
-- Needs: job/communication, job/matmuls, job/rates, job/scale, job/useful, summary/idle

-- One row for each GPU, step, phase, kernel, ledger row and basis.
CREATE TABLE ledger_time AS
WITH of_kernels AS (
    SELECT gpu_id, step, phase, kernel_id, is_shared_by_time, unnest(CASE
        WHEN is_split THEN [
            {'id': 'matmul.precision', 'ns': owned_ns - reference_ns},
            {'id': 'useful', 'ns': useful_ns},
            {'id': 'matmul.recompute', 'ns': recompute_ns},
            {'id': 'matmul.extra_flops', 'ns': extra_ns},
            {'id': 'matmul.sustained', 'ns': sustained_ns},
            {'id': 'matmul.bandwidth', 'ns': bandwidth_ns},
            {'id': if(beats_peak, 'matmul.extra_flops', 'matmul.efficiency.' || kind), 'ns': remainder_ns}
        ]
        -- With no count, what a faster precision gains is unknown, so the time stays as measured.
        WHEN is_matmul THEN [
            {'id': 'matmul.precision', 'ns': greatest(owned_ns - reference_ns, 0)},
            {'id': 'matmul.unsplit', 'ns': least(owned_ns, reference_ns)}
        ]
        WHEN owner = 'other_compute' THEN [
            {'id': 'useful', 'ns': useful_ns},
            {'id': ledger_row, 'ns': owned_ns - useful_ns}
        ]
        ELSE [{'id': ledger_row, 'ns': owned_ns}]
    END, recursive := true)
    FROM kernel_work LEFT JOIN matmul_split ON work_id = kernel_work.rowid
    WHERE owner != 'comm_exposed'
), of_collectives AS (
    SELECT gpu_id, step, phase, kernel_id,
        unnest(['comm.wait', rest_row]) AS id, unnest([wait_ns, owned_ns - wait_ns]) AS ns,
        if(id = 'comm.bubble' OR id != 'comm.unsplit' AND group_name IS NULL, 'inferred', 'measured') AS basis
    FROM comm_time
    JOIN (
        SELECT name_id, operator_id, min(kernel_id) AS kernel_id FROM kernel_work GROUP BY ALL
    ) USING (name_id, operator_id)
), of_gaps AS (
    SELECT gpu_id, step, phase, 'idle.' || cause AS id, ns, if(is_inferred, 'inferred', 'measured') AS basis
    FROM idle_time
)
SELECT gpu_id, step, phase, kernel_id, id, basis, sum(ns) AS ns,
    sum(ns * weight) / any_value(point) AS points, sum(ns) / 1e6 / any_value(periods) AS ms
FROM (
    SELECT * EXCLUDE (is_shared_by_time), CASE
        WHEN is_shared_by_time AND id LIKE 'matmul.efficiency.%' THEN 'inferred'
        WHEN id = 'useful' OR id LIKE 'matmul.%' THEN 'derived'
        ELSE 'measured'
    END AS basis
    FROM of_kernels
    UNION ALL BY NAME FROM of_collectives
    UNION ALL BY NAME FROM of_gaps
)
JOIN gpu_rate USING (gpu_id)
CROSS JOIN scale
WHERE abs(ns) > 1e-4  -- the rest is rounding
GROUP BY ALL;
