-- Chooses the steps to analyse.
-- Makes: common_start, step_choice
-- Needs: rank/steps/screened, lib/time
-- Parameters: $late_gpus, $late_until, $numbered_from, $held_up, $first, $stop, $selects

-- One row for each GPU that began to record well before another of its job, or is held up by one. See job/window_corrections.
CREATE TABLE common_start AS
SELECT unnest($late_gpus::BIGINT[]) AS gpu_id, unnest($late_until::BIGINT[]) AS all_recording_ns,
    unnest($numbered_from::BIGINT[]) AS numbered_from_ns, unnest($held_up::BIGINT[][]) AS held_up_ns;

-- One row for each step found on a GPU, with the reason if it is left out.
CREATE TABLE step_choice AS
WITH numbered AS (
    SELECT *,
        count(*) FILTER (end_ns < numbered_from_ns) OVER whole AS unshared,
        row_number() OVER by_time - 1 - unshared AS position,
        count(*) OVER whole - unshared AS found,
        count(DISTINCT number) OVER whole = count(*) OVER whole AS has_own_numbers,
        if(has_own_numbers, number, position) AS step,
        problem IS NULL AND matmuls >= 0.75 * median(matmuls) OVER whole AS is_full
    FROM screened_step LEFT JOIN common_start USING (gpu_id)
    WINDOW whole AS (PARTITION BY gpu_id), by_time AS (PARTITION BY gpu_id ORDER BY start_ns, end_ns)
), compared AS (
    SELECT *, CASE
        WHEN alternates THEN CASE WHEN end_ns - start_ns > 2 * median(end_ns - start_ns) OVER later_of_kind THEN 'slow_start' END
        WHEN end_ns - start_ns > 2 * median(end_ns - start_ns) FILTER (is_full) OVER later THEN 'slow_start'
        WHEN source = 'period' AND abs(matmuls / nullif(median(matmuls) FILTER (is_full) OVER later, 0) - 1) >= 0.25
            THEN 'setup'
    END AS oddity
    FROM numbered
    WINDOW later AS (PARTITION BY gpu_id ORDER BY position ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING),
        later_of_kind AS (PARTITION BY gpu_id, matmuls ORDER BY position ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING)
), selectable AS (
    -- --steps means the markers' own numbers, unless it starts below the first of them.
    SELECT *,
        CASE WHEN coalesce($first::BIGINT, $stop::BIGINT - 1) >= min(step) OVER (PARTITION BY gpu_id)
            THEN step ELSE position
        END AS key,
        bool_and(position < 0 OR coalesce(problem, oddity) IS NOT NULL) OVER (
            PARTITION BY gpu_id ORDER BY position ROWS UNBOUNDED PRECEDING
        ) AS is_leading
    FROM compared
), selected AS (
    SELECT *, problem IN ('partial', 'no_update', 'evaluation', 'extra_forward') AS is_no_step,
        CASE WHEN $first::BIGINT < 0 THEN position - found ELSE key END < $first::BIGINT
            OR CASE WHEN $stop::BIGINT < 0 THEN position - found ELSE key END >= $stop::BIGINT AS is_unselected
    FROM selectable
)
SELECT gpu_id, source, name, step, has_own_numbers, alternates, start_ns, end_ns, host_start_ns, host_end_ns,
    CASE
        WHEN is_unselected THEN 'unselected'
        WHEN problem IN ('empty', 'overtaken', 'incomplete', 'unlaunched') THEN problem
        WHEN position < 0 THEN 'early'
        -- To select no training step at all is to ask for the others.
        WHEN is_no_step AND bool_or(problem IS NULL AND is_unselected IS NOT TRUE) OVER (PARTITION BY gpu_id) THEN problem
        WHEN list_contains(held_up_ns, start_ns) THEN 'held_up'
        WHEN $selects THEN NULL
        WHEN middle(start_ns, end_ns) < all_recording_ns THEN 'early'
        WHEN problem IS NOT NULL THEN problem
        WHEN is_leading THEN oddity
    END AS left_out,
    CASE WHEN is_no_step THEN problem END AS why_no_step
FROM selected;
