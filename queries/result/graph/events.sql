-- The replayed events as columns of numbers, where -1 stands for none.
-- Needs: job/replay/classes, job/replay/meetings, job/replay/subset
SELECT gpu, own.turn, coalesce(class, -1) AS work_class,
    if(number IS NULL, -1, dense_rank() OVER (ORDER BY gpu, stream)) AS stream,
    coalesce(moving_ns, duration_ns, 0)::DOUBLE AS duration_ns,
    if(meeting_id IS NULL, -1, dense_rank() OVER (ORDER BY meeting_id NULLS LAST) - 1) AS meeting,
    coalesce(waits, false) AS waits, coalesce(end_ns - first_ns, 0)::DOUBLE AS met_ns
FROM replayed_event own
JOIN (SELECT gpu_id, min(start_ns) AS first_ns FROM replayed_step GROUP BY ALL) USING (gpu_id)
LEFT JOIN event_class USING (event)
LEFT JOIN meeting USING (event)
ORDER BY event;
