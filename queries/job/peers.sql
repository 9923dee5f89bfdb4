-- The GPUs in which waiting has its root, and those with which the worst are compared.
-- Makes: late_gpu, late_peer, compared_gpu
-- Needs: job/blame, job/gpus, job/overworked, job/rates, job/stages, lib/time

-- One row for each GPU that others wait for, or would if the later ones kept pace.
CREATE TABLE late_gpu AS
WITH awaited AS (
    SELECT root_id AS gpu_id, sum(ns) AS ns, sum(ns * weight) AS weighted, sum(all_to_all_ns) AS all_to_all_ns,
        sum(ns / coalesce(steps, 1)) / count(*) AS usual_wait_ns
    FROM blamed_wait JOIN gpu_rate USING (gpu_id) JOIN gpu USING (gpu_id)
    GROUP BY ALL
)
SELECT gpu_id AS last_gpu_id, coalesce(COLUMNS(awaited.* EXCLUDE (gpu_id)), 0)
FROM awaited FULL JOIN (SELECT gpu_id FROM workload WHERE is_overworked) USING (gpu_id);

-- One row for each of the worst and each GPU with the same work: the rest of its stage, or else those that waited for it.
-- A GPU that hardly waits is as late, and no peer, as it would hide a part of the excess.
CREATE TABLE late_peer AS
WITH overworked AS MATERIALIZED (
    FROM workload WHERE is_overworked ORDER BY ns DESC, gpu_id LIMIT 64
), worst AS (
    SELECT last_gpu_id, stage
    FROM (FROM late_gpu WHERE ns > 0 ORDER BY ns DESC, last_gpu_id LIMIT 8)
    LEFT JOIN gpu_stage ON gpu_id = last_gpu_id
    WHERE last_gpu_id NOT IN (SELECT gpu_id FROM overworked)
)
SELECT own.gpu_id AS last_gpu_id, peer.gpu_id, own.team = -1 AND own.stage IS NOT NULL AS is_other_stage
FROM overworked own
JOIN (
    FROM workload WHERE NOT is_overworked QUALIFY row_number() OVER (PARTITION BY team ORDER BY hash(gpu_id)) <= 16
) peer USING (team)
UNION ALL
SELECT last_gpu_id, gpu_id, false
FROM worst JOIN gpu_stage USING (stage)
WHERE gpu_id != last_gpu_id
UNION ALL
SELECT last_gpu_id, gpu_id, stage IS NOT NULL
FROM worst JOIN (SELECT *, sum(ns) OVER (PARTITION BY gpu_id) AS slack_ns FROM blamed_wait) ON root_id = last_gpu_id
JOIN (SELECT gpu_id, window_ns FROM gpu) USING (gpu_id)
WHERE stage IS NULL OR stage IN (SELECT stage FROM gpu_stage GROUP BY ALL HAVING count(*) = 1)
QUALIFY stage IS NOT NULL OR slack_ns >= least(window_ns / 100, max(ns) OVER (PARTITION BY last_gpu_id) / 5);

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
