-- Kernels that stood still for a time, as when the driver gives the GPU to another process in turns.
-- Makes: interruption
-- Needs: rank/slices, lib/gaps, lib/owners

-- One row for each GPU on which that is common. A turn has one length, whichever kernel it falls in.
CREATE TABLE interruption AS
WITH short AS NOT MATERIALIZED (
    SELECT gpu_id, class_id, blocks, start_ns, end_ns, end_ns - start_ns AS ns
    FROM slice
    WHERE owner = 'memory_bound' AND step IS NOT NULL AND fraction = 1 AND blocks > 0
), usual AS (
    SELECT gpu_id, class_id, blocks, min(ns) AS least_ns, greatest(3 * least_ns, least_ns + long_gap_ns()) AS most_ns
    FROM short
    GROUP BY gpu_id, class_id, blocks
    HAVING max(ns) > most_ns
), stretched AS (
    SELECT gpu_id, class_id, start_ns, end_ns, ns - least_ns AS extra_ns, median(extra_ns) OVER (PARTITION BY gpu_id) AS turn_ns
    FROM short JOIN usual USING (gpu_id, class_id, blocks)
    WHERE ns > most_ns
), alone AS (
    -- The process's own work on another stream can hold a kernel up too.
    SELECT gpu_id, start_ns
    FROM slice SEMI JOIN stretched USING (gpu_id)
    WHERE step IS NOT NULL AND (is_compute(owner) OR is_comm(owner))
    WINDOW in_order AS (PARTITION BY gpu_id ORDER BY start_ns, end_ns)
    QUALIFY max(end_ns) OVER (in_order ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) <= start_ns + queue_latency_ns()
        AND lead(start_ns) OVER in_order >= end_ns - queue_latency_ns()
)
SELECT gpu_id, count(*) AS kernels, turn_ns
FROM stretched
SEMI JOIN alone USING (gpu_id, start_ns)
JOIN (SELECT gpu_id, sum(ns) AS whole_ns FROM short SEMI JOIN stretched USING (gpu_id) GROUP BY ALL) USING (gpu_id)
WHERE abs(extra_ns - turn_ns) <= turn_ns / 10
GROUP BY gpu_id, turn_ns, whole_ns
HAVING count(*) >= 5 AND count(DISTINCT class_id) >= 3 AND sum(extra_ns) >= whole_ns / 10;
