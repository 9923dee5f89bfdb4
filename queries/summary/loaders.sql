-- How much of the window a background loader works, where the trace shows it.
-- Makes: loader_time
-- Needs: rank/host/roles, rank/threads, summary/steps, lib/intervals

-- One row for each GPU with such a loader.
CREATE TABLE loader_time AS
WITH own AS MATERIALIZED (
    SELECT gpu_id AS lane, row_number() OVER () AS id, thread, start_ns, end_ns
    FROM known_range ANTI JOIN model_thread USING (process_id, thread) JOIN used_gpu USING (process_id)
    WHERE role = 'loader_work'
), span AS (
    SELECT gpu_id AS lane, step AS id, start_ns, end_ns FROM step
), of_thread AS (
    SELECT lane AS gpu_id, thread, sum(part.end_ns - part.start_ns) AS work_ns
    FROM overlaps_of(own, span) part JOIN own USING (id)
    GROUP BY ALL
)
-- Threads work side by side, so the busiest sets the pace.
SELECT gpu_id, max(work_ns)::BIGINT AS loader_ns FROM of_thread GROUP BY ALL;
