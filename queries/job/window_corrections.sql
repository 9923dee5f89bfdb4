-- GPUs whose capture began before those of the ranks that they work with, or that wait for an evaluation.
-- Needs: job/clocks, job/gpus, job/held_up, job/matching, summary/steps, lib/keys, lib/time
-- Parameters: $selects
WITH met AS (
    -- A profiler can take seconds to start, and the others wait for it in their first collective.
    SELECT gpu_id, all_recording_ns
    FROM (
        SELECT gpu_id, max(all_recording_ns) AS all_recording_ns,
            max(lead_ns) FILTER (NOT is_before_recording) AS usual_lead_ns
        FROM matched
        GROUP BY ALL
    )
    JOIN step USING (gpu_id)
    WHERE NOT $selects
    GROUP BY gpu_id, all_recording_ns, usual_lead_ns
    HAVING CASE WHEN bool_and(source = 'extent')
        THEN (all_recording_ns - min(start_ns)) / (max(end_ns) - min(start_ns)) BETWEEN 0.05 AND 1
            -- A rank that is always late also has its first record late.
            AND all_recording_ns - min(start_ns) > 2 * usual_lead_ns
        ELSE all_recording_ns BETWEEN min(middle(start_ns, end_ns)) + 1 AND max(middle(start_ns, end_ns))
    END
), waiting AS (
    -- A rank that meets the late one only through others loses the same steps.
    SELECT gpu_id, coalesce(met.all_recording_ns, since_ns + zero_ns) AS all_recording_ns
    FROM job_clock
    JOIN (SELECT root_id, max(all_recording_ns - zero_ns) AS since_ns FROM met JOIN job_clock USING (gpu_id) GROUP BY ALL) USING (root_id)
    JOIN (
        SELECT gpu_id, min(middle(start_ns, end_ns)) AS first_ns, max(middle(start_ns, end_ns)) AS last_ns,
            bool_and(source != 'extent') AS has_steps
        FROM step
        GROUP BY ALL
    ) USING (gpu_id)
    LEFT JOIN met USING (gpu_id)
    WHERE met.gpu_id IS NOT NULL OR has_steps AND since_ns + zero_ns BETWEEN first_ns + 1 AND last_ns
), ahead AS (
    -- Steps without numbers count from the first that all hold, so that a number means one step.
    SELECT gpu_id, max(first_middle_ns - zero_ns) OVER tied + zero_ns AS numbered_from_ns
    FROM counted_steps JOIN job_clock USING (gpu_id)
    WINDOW tied AS (PARTITION BY root_id)
    QUALIFY first_end_ns < numbered_from_ns AND numbered_from_ns <= min(last_end_ns - zero_ns) OVER tied + zero_ns
)
SELECT gpu_id, input_of(process_id) AS position, all_recording_ns, numbered_from_ns,
    coalesce(held_up_ns, []) AS held_up_ns
FROM waiting
FULL JOIN ahead USING (gpu_id)
FULL JOIN (SELECT gpu_id, list(start_ns ORDER BY start_ns) AS held_up_ns FROM held_up_step WHERE can_go GROUP BY ALL) USING (gpu_id)
JOIN (SELECT gpu_id, process_id FROM gpu) USING (gpu_id)
ORDER BY gpu_id;
