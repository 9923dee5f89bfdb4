-- The GPUs in which waiting has its root, and those with which the worst are compared.
-- Makes: late_gpu, late_peer, compared_gpu
-- Needs: job/blame, job/gpus, job/rates, job/stages, lib/time

-- One row for each GPU that others wait for.
CREATE TABLE late_gpu AS
SELECT root_id AS last_gpu_id, sum(ns) AS ns, sum(ns * weight) AS weighted, sum(all_to_all_ns) AS all_to_all_ns,
    sum(ns / coalesce(steps, 1)) / count(*) AS usual_wait_ns
FROM blamed_wait JOIN gpu_rate USING (gpu_id) JOIN gpu USING (gpu_id)
GROUP BY ALL;

-- One row for each of the worst and each GPU with the same work: the rest of its stage, or else those that waited for it.
CREATE TABLE late_peer AS
WITH worst AS (
    SELECT last_gpu_id, stage
    FROM late_gpu LEFT JOIN gpu_stage ON gpu_id = last_gpu_id
    ORDER BY ns DESC, last_gpu_id
    LIMIT 8
)
SELECT last_gpu_id, gpu_id, false AS is_other_stage
FROM worst JOIN gpu_stage USING (stage)
WHERE gpu_id != last_gpu_id
UNION ALL
SELECT last_gpu_id, gpu_id, stage IS NOT NULL
FROM worst JOIN blamed_wait ON root_id = last_gpu_id
WHERE stage IS NULL OR stage IN (SELECT stage FROM gpu_stage GROUP BY ALL HAVING count(*) = 1)
-- One that hardly waits is as late, and would hide a part of the excess.
QUALIFY stage IS NOT NULL OR ns >= max(ns) OVER (PARTITION BY last_gpu_id) / 5;

-- One row for each of the worst and each GPU on either side, with its weight in that side's mean step.
CREATE TABLE compared_gpu AS
SELECT last_gpu_id, gpu_id, own / coalesce(steps, 1) AS own,
    -- A longer capture holds more of everything.
    theirs * stretch(window_ns, capture_ns) / coalesce(steps, 1) AS theirs
FROM (
    SELECT last_gpu_id, gpu_id, 0 AS own, 1 / count(*) OVER (PARTITION BY last_gpu_id) AS theirs FROM late_peer
    UNION ALL SELECT DISTINCT last_gpu_id, last_gpu_id, 1, 0 FROM late_peer
)
JOIN gpu USING (gpu_id)
LEFT JOIN (SELECT gpu_id AS last_gpu_id, window_ns AS capture_ns FROM gpu WHERE source = 'extent') USING (last_gpu_id);
