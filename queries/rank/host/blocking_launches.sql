-- Launches that return only once their kernel has ended, as under CUDA_LAUNCH_BLOCKING=1.
-- Makes: blocking_launch
-- Needs: rank/work, lib/gaps

-- One row for each kernel of a GPU where that is the rule.
CREATE TABLE blocking_launch AS
WITH kernel AS NOT MATERIALIZED (
    SELECT gpu_id, process_id, thread, activity_id, start_ns, end_ns, launch_ns, call_end_ns,
        -- Durations hold even where the two clocks differ a little.
        2 * (call_end_ns - launch_ns + 1) >= end_ns - start_ns AND call_end_ns + queue_latency_ns() >= end_ns AS is_awaited
    FROM work
    WHERE kind = 'kernel' AND is_model_work AND thread IS NOT NULL
), serial AS (
    -- Any call may outlast a short kernel, and a graph's launch many of its own.
    SELECT gpu_id FROM kernel WHERE end_ns - start_ns >= 2 * queue_latency_ns()
    GROUP BY ALL
    HAVING count(DISTINCT launch_ns) FILTER (is_awaited) >= greatest(10, 0.9 * count(*))
)
SELECT * EXCLUDE (is_awaited) FROM kernel SEMI JOIN serial USING (gpu_id) WHERE is_awaited
QUALIFY count(*) OVER (PARTITION BY gpu_id, thread, launch_ns) = 1;
