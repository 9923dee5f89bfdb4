-- How much of the window each GPU's host works, and how far it runs ahead.
-- Makes: host_time
-- Needs: rank/host/blocking, rank/host/frees, rank/slices, rank/steps/extent, rank/steps/window
-- Needs: lib/intervals, lib/time

-- One row a GPU whose launches were recorded.
CREATE TABLE host_time AS
WITH launched AS (
    SELECT gpu_id, process_id, min(launch_ns) AS start_ns, max(call_end_ns) AS end_ns,
        median(greatest(start_ns - call_end_ns, 0)) AS lead_ns
    FROM slice
    WHERE step IS NOT NULL AND is_first AND is_model_work AND thread IS NOT NULL
    GROUP BY gpu_id, process_id
), host_window AS (
    -- The host is ahead, so it launches the window's work in a span of its own.
    SELECT gpu_id AS lane, row_number() OVER () AS id, start_ns, end_ns FROM (
        SELECT gpu_id, host_start_ns AS start_ns, host_end_ns AS end_ns
        FROM step_choice ANTI JOIN extent_window USING (gpu_id)
        WHERE left_out IS NULL
        UNION ALL
        SELECT gpu_id, coalesce(host_start_ns, launched.start_ns), if(host_start_ns IS NULL, launched.end_ns, host_end_ns)
        FROM launched JOIN extent_window USING (gpu_id)
    )
    -- Steps that were launched before the capture have no host's side to measure.
    QUALIFY min(start_ns) OVER (PARTITION BY gpu_id) > before_everything()
), blocked AS (
    -- Two threads may wait at once.
    SELECT gpu_id AS lane, row_number() OVER () AS id, reason, own.end_ns, greatest(own.start_ns, max(own.end_ns) OVER (
        PARTITION BY gpu_id ORDER BY own.start_ns, own.end_ns ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )) AS start_ns
    FROM (FROM blocked_call UNION ALL BY NAME FROM free_wait) own JOIN launched USING (process_id)
), waited AS (
    SELECT lane AS gpu_id, sum(part.end_ns - part.start_ns) AS blocked_ns,
        sum(part.end_ns - part.start_ns) FILTER (reason = 'queue') AS queue_ns
    FROM overlaps_of(blocked, host_window) part JOIN blocked USING (id)
    WHERE part.end_ns > part.start_ns
    GROUP BY ALL
)
SELECT gpu_id, lead_ns, (span_ns - coalesce(blocked_ns, 0))::BIGINT AS work_ns,
    coalesce(blocked_ns, 0)::BIGINT AS blocked_ns, coalesce(queue_ns, 0)::BIGINT AS queue_ns
FROM launched
JOIN (SELECT lane AS gpu_id, sum(end_ns - start_ns) AS span_ns FROM host_window GROUP BY ALL) USING (gpu_id)
LEFT JOIN waited USING (gpu_id);
