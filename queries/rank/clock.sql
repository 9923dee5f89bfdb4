-- GPUs whose clock is offset from the host's, and by how much.
-- Makes: clock_shift
-- Needs: rank/drift, rank/host/roles, rank/launches, store/schema, lib/time

-- One row for each such GPU.
CREATE TABLE clock_shift AS
WITH steady AS NOT MATERIALIZED (
    SELECT * REPLACE (
        without_drift(start_ns, drift, origin_ns) AS start_ns, without_drift(end_ns, drift, origin_ns) AS end_ns
    )
    FROM launch LEFT JOIN clock_drift USING (gpu_id)
), lag AS (
    SELECT gpu_id, process_id, min(start_ns - call_start_ns) AS smallest_ns,
        count(*) FILTER (start_ns - call_start_ns < -20000) AS early, count(thread) AS launches
    FROM steady
    GROUP BY ALL
), suspect AS (
    -- After a real synchronisation the next kernel starts within microseconds of its launch.
    FROM steady SEMI JOIN (FROM lag WHERE smallest_ns > 200000) USING (gpu_id)
    WHERE thread IS NOT NULL
), sync AS (
    FROM host_call
    SEMI JOIN (FROM call_role WHERE role = 'sync') USING (name_id)
    SEMI JOIN suspect USING (process_id)
), returns_early AS (
    SELECT suspect.gpu_id
    FROM sync
    ASOF JOIN suspect
        ON suspect.process_id = sync.process_id AND suspect.thread = sync.thread
        AND sync.start_ns >= suspect.call_start_ns
    JOIN lag ON lag.gpu_id = suspect.gpu_id
    GROUP BY ALL
    -- A wait for an old event also returns early, but not by the smallest lag, give or take.
    HAVING avg((suspect.end_ns - sync.end_ns BETWEEN smallest_ns / 2 AND smallest_ns * 2)::INTEGER) >= 0.5
)
SELECT gpu_id, -smallest_ns AS shift_ns
FROM lag
-- One or two early kernels are more likely a reused correlation id than a clock.
WHERE early >= least(3, launches) AND early > 0 OR gpu_id IN (FROM returns_early);
