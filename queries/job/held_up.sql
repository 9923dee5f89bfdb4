-- Where only some ranks evaluate, the others wait for them in a step that looks like any other.
-- Makes: held_up_step
-- Needs: job/clocks, summary/steps, lib/time

-- One row for each such step, on every GPU that collectives tie to those. `can_go` if each keeps another.
CREATE TABLE held_up_step AS
WITH own AS MATERIALIZED (
    SELECT *, count_if(opens) OVER (PARTITION BY root_id ORDER BY start_ns) AS pause
    FROM (
        SELECT *, start_ns > coalesce(max(end_ns) OVER (
            PARTITION BY root_id ORDER BY start_ns, gpu_id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ), before_everything()) AS opens
        FROM (
            SELECT gpu_id, root_id, start_ns - zero_ns AS start_ns, end_ns - zero_ns AS end_ns
            FROM evaluation_span JOIN job_clock USING (gpu_id)
        )
    )
), pause AS (
    -- Evaluations that overlap are one pause of the job.
    SELECT root_id, pause, min(start_ns) AS start_ns, max(end_ns) AS end_ns FROM own GROUP BY ALL
), timed AS MATERIALIZED (
    SELECT gpu_id, root_id, step, start_ns AS own_start_ns, start_ns - zero_ns AS start_ns, end_ns - zero_ns AS end_ns,
        min(end_ns - start_ns) OVER (PARTITION BY gpu_id) AS shortest_ns
    FROM step JOIN job_clock USING (gpu_id) SEMI JOIN own USING (root_id)
    WHERE source != 'extent'
), waiting AS (
    SELECT DISTINCT root_id, step, true AS is_held
    FROM timed JOIN pause USING (root_id) ANTI JOIN own USING (root_id, pause, gpu_id)
    WHERE least(timed.end_ns, pause.end_ns) - greatest(timed.start_ns, pause.start_ns) > shortest_ns / 4
)
SELECT gpu_id, own_start_ns AS start_ns,
    count(DISTINCT gpu_id) FILTER (is_held IS NULL) OVER tied = count(DISTINCT gpu_id) OVER tied AS can_go
FROM timed LEFT JOIN waiting USING (root_id, step)
WINDOW tied AS (PARTITION BY root_id)
QUALIFY is_held;
