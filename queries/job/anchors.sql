-- An instant in each step that the same step of another rank holds too.
-- Makes: step_anchor
-- Needs: job/communication, job/stages, summary/steps, lib/time

-- One row for each GPU and step. A stall at its end can shift a step by over half, but not the collectives
-- that all run together. A pipeline's stages run theirs at different times. NULL in a step without any
-- among others with some, as ranks drift apart while they accumulate gradients.
CREATE TABLE step_anchor AS
SELECT gpu_id, step, step.start_ns,
    if(count(together_ns) OVER () > 0, together_ns, middle(step.start_ns, step.end_ns)) AS anchor_ns
FROM step LEFT JOIN (
    SELECT gpu_id, step, quantile_disc(middle(greatest(start_ns, arrival_ns), end_ns), 0.5) AS together_ns
    FROM comm_time
    WHERE arrival_ns < end_ns AND NOT EXISTS (FROM gpu_stage)
    GROUP BY ALL
) USING (gpu_id, step);
