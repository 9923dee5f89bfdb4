-- Chooses the steps to analyse, and tiles each GPU's whole time with them and what lies between.

CREATE TABLE step_choice AS
WITH numbered AS (
    SELECT *,
        row_number() OVER by_time - 1 AS position,
        count(*) OVER whole AS found,
        CASE WHEN count(DISTINCT number) OVER whole = found THEN number ELSE position END AS step,
        end_ns - start_ns > 2 * median(end_ns - start_ns) FILTER (problem IS NULL) OVER whole AS is_long
    FROM step_found
    WINDOW whole AS (PARTITION BY gpu_id), by_time AS (PARTITION BY gpu_id ORDER BY start_ns, end_ns)
), selectable AS (
    -- --steps means the markers' own numbers, unless it starts below the first of them.
    SELECT *,
        CASE WHEN coalesce($first::BIGINT, $stop::BIGINT - 1) >= min(step) OVER (PARTITION BY gpu_id)
            THEN step ELSE position
        END AS key,
        bool_and(is_long OR problem IS NOT NULL) OVER (
            PARTITION BY gpu_id ORDER BY position ROWS UNBOUNDED PRECEDING
        ) AS is_slow_start
    FROM numbered
)
SELECT gpu_id, source, name, step, start_ns, end_ns,
    CASE
        WHEN CASE WHEN $first::BIGINT < 0 THEN position - found ELSE key END < $first::BIGINT
            OR CASE WHEN $stop::BIGINT < 0 THEN position - found ELSE key END >= $stop::BIGINT
            THEN 'unselected'
        WHEN problem IN ('empty', 'incomplete') THEN problem
        WHEN $selects THEN NULL
        WHEN problem IS NOT NULL THEN problem
        WHEN is_slow_start THEN 'slow_start'
    END AS left_out
FROM selectable;

-- The analysed steps of each GPU. With no usable steps, one row runs from first activity to last.
CREATE TABLE step AS
SELECT gpu_id, step, source, name, start_ns, end_ns, 1::BIGINT AS steps
FROM step_choice
WHERE left_out IS NULL
UNION ALL
SELECT gpu_id, 0, 'extent', NULL, min(start_ns), max(end_ns), $num_steps::BIGINT
FROM work
ANTI JOIN (FROM step_choice WHERE left_out IS NULL OR $selects) USING (gpu_id)
GROUP BY gpu_id
HAVING max(end_ns) > min(start_ns);

-- Stretches that cover all work on each GPU; `step` is NULL outside the window.
CREATE TABLE tile AS
WITH cut AS (
    SELECT gpu_id, unnest([start_ns, end_ns]) AS start_ns FROM step
    UNION
    SELECT gpu_id, unnest([min(start_ns), max(end_ns) + 1])
    FROM (SELECT gpu_id, start_ns, end_ns FROM work UNION ALL SELECT gpu_id, start_ns, end_ns FROM step)
    GROUP BY gpu_id
), stretch AS (
    SELECT *, lead(start_ns) OVER (PARTITION BY gpu_id ORDER BY start_ns) AS end_ns
    FROM cut SEMI JOIN step USING (gpu_id)
)
SELECT (row_number() OVER (ORDER BY gpu_id, start_ns))::INTEGER AS tile_id, stretch.*, step.step
FROM stretch LEFT JOIN step USING (gpu_id, start_ns)
WHERE stretch.end_ns IS NOT NULL;
