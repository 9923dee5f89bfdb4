-- Idle time by rank, phase and row, which is what a change to the host takes from without a replay.
-- Needs: job/gpus, job/rates, job/scale, summary/contexts
SELECT rank, training_phase AS phase, 'idle.' || cause AS row, sum(ns * weight) / any_value(point) AS points
FROM idle_context JOIN gpu USING (gpu_id) JOIN gpu_rate USING (gpu_id) CROSS JOIN scale
GROUP BY ALL
ORDER BY ALL;
