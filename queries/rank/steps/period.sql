-- Steps without markers, from a kernel that recurs once a step.
-- Layers and microbatches recur too, so every period must hold a sign of a whole step.
-- Makes: period, inferred_step
-- Needs: rank/host/roles, rank/steps/marked, rank/work, rank/work_classes, store/schema, lib/owners
-- Parameters: $find_period

-- One row a kernel, with what runs until the next of its name.
CREATE TABLE recurrence AS
WITH class AS (
    SELECT class_id, name_id, work_class.kind = 'optimizer' AS updates_weights,
        regexp_matches(text, '(?i)loss|cross_?entropy|(embedding|indexing)_backward') AS is_loss
    FROM work_class JOIN label USING (name_id)
), unmarked AS (
    SELECT gpu_id, process_id, name_id, start_ns, launch_ns, is_loss, updates_weights,
        is_model_work AND kind IN ('kernel', 'graph') AS is_kernel,
        (is_matmul(owner) OR kind = 'graph') AND phase != 'optimizer' AS is_matmul,
        phase = 'optimizer' OR updates_weights AS is_optimizer,
        kind = 'h2d' AND bytes >= 65536
            -- Sharding and offloading copy weights in at every layer.
            AND process_id NOT IN (SELECT process_id FROM tagged_range) AS is_input
    FROM work
    ANTI JOIN (FROM marked_step WHERE coalesce(problem, '') NOT IN ('evaluation', 'no_update', 'empty')) USING (gpu_id)
    JOIN class USING (class_id)
    WHERE $find_period
), running AS (
    SELECT gpu_id, process_id, name_id, start_ns, launch_ns, is_kernel, updates_weights,
        count(CASE WHEN is_kernel THEN 1 END) OVER earlier AS kernels,
        count(CASE WHEN is_matmul THEN 1 END) OVER earlier AS matmuls,
        count(CASE WHEN is_optimizer THEN 1 END) OVER earlier AS optimizers,
        count(CASE WHEN is_loss THEN 1 END) OVER earlier AS losses,
        count(CASE WHEN is_input THEN 1 END) OVER earlier AS inputs
    FROM unmarked
    WINDOW earlier AS (
        PARTITION BY gpu_id ORDER BY start_ns, name_id
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )
), once AS (
    FROM running WHERE is_kernel AND NOT updates_weights
    UNION ALL
    -- An optimizer launches its kernel for each batch of tensors, with no matmul between them.
    FROM running WHERE is_kernel AND updates_weights
    QUALIFY matmuls IS DISTINCT FROM lag(matmuls) OVER (PARTITION BY gpu_id, name_id ORDER BY start_ns)
)
SELECT gpu_id, process_id, name_id, updates_weights, start_ns, lead(start_ns) OVER by_name AS end_ns,
    launch_ns AS host_start_ns, lead(launch_ns) OVER by_name AS host_end_ns,
    lead(kernels) OVER by_name - kernels AS kernels,
    lead(matmuls) OVER by_name - matmuls AS matmuls,
    lead(optimizers) OVER by_name > optimizers AS has_optimizer,
    lead(losses) OVER by_name > losses AS has_loss,
    lead(inputs) OVER by_name > inputs AS has_input
FROM once
WINDOW by_name AS (PARTITION BY gpu_id, name_id ORDER BY start_ns);

-- One row for each GPU that has a kernel whose recurrence is taken for the step.
CREATE TABLE period AS
WITH whole AS (
    SELECT gpu_id, count(*) AS all_kernels, max(start_ns) - min(start_ns) AS all_ns,
        bool_or(updates_weights OR has_optimizer) AS has_update
    FROM recurrence
    GROUP BY ALL
), candidate AS (
    SELECT gpu_id, name_id, count(*) AS periods, sum(kernels) AS covered,
        min(start_ns) AS first_ns, bool_or(updates_weights) AS is_update,
        CASE
            -- A loss scaler may skip an update, and work launched before the capture has no phase.
            WHEN count(*) FILTER (NOT has_optimizer) <= greatest(periods // 10, (periods >= 4)::INTEGER) THEN 1
            WHEN avg(has_loss::INTEGER) >= 0.9 THEN 2
            WHEN avg(has_input::INTEGER) >= 0.9 AND median(matmuls) >= 16 THEN 3  -- more than a layer's
        END AS weakness
    FROM recurrence JOIN whole USING (gpu_id)
    WHERE end_ns IS NOT NULL
    GROUP BY gpu_id, name_id, all_kernels, all_ns, has_update
    HAVING periods >= 2 AND weakness IS NOT NULL AND avg((matmuls > 0)::INTEGER) >= 0.9
        AND quantile_cont(kernels, 0.85) <= 1.25 * quantile_cont(kernels, 0.15)
        -- What fills only a small part of one update's work is layers, not even microbatches.
        AND NOT (has_update AND NOT bool_or(has_optimizer) AND 2 * covered < all_kernels AND 2 * sum(end_ns - start_ns) < all_ns)
    -- An average of the weights, taken every few updates, looks like an optimizer too.
    QUALIFY NOT is_update OR periods >= 0.75 * max(periods) FILTER (is_update) OVER (PARTITION BY gpu_id)
), strongest AS (
    FROM (
        -- A short evaluation loop recurs too, but covers little of the trace.
        SELECT *, max(periods) OVER (PARTITION BY gpu_id) AS most_periods
        FROM candidate QUALIFY 2 * covered >= max(covered) OVER (PARTITION BY gpu_id)
    )
    QUALIFY weakness = min(weakness) OVER (PARTITION BY gpu_id)
), supported AS (
    -- A kernel that logs every tenth step is rare and regular, but has few companions.
    FROM (SELECT *, count(*) OVER (PARTITION BY gpu_id, periods) AS support FROM strongest)
    QUALIFY 3 * support >= max(support) OVER (PARTITION BY gpu_id)
)
SELECT gpu_id, name_id, ['the optimizer', 'a loss', 'a copy from the host'][weakness] AS sign,
    most_periods >= periods + greatest(2, periods / 2) AS has_shorter_rival
FROM (SELECT *, min(periods) OVER (PARTITION BY gpu_id) AS fewest FROM supported)
-- The rarest wins; but a second optimizer may run every other step, so up to there support decides.
QUALIFY row_number() OVER (
    PARTITION BY gpu_id
    ORDER BY if(weakness = 1 AND periods <= 2 * fewest + 2, support, 0) DESC, periods, first_ns, name_id
) = 1;

-- One row for each inferred step of each GPU.
CREATE TABLE inferred_step AS
SELECT gpu_id, process_id, 'period' AS source, start_ns, end_ns, host_start_ns, host_end_ns
FROM recurrence SEMI JOIN period USING (gpu_id, name_id)
WHERE end_ns IS NOT NULL;
