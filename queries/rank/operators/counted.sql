-- Of nested operators the innermost counts: outer ones show dtypes from before autocast, and the
-- global sizes of a DTensor.
-- One row for each run of a counted operator. They do not overlap on a thread. One that launched no
-- kernel did no work: checkpointing abandons or skips some operators after they have been recorded.
-- Makes: counted_range
-- Needs: rank/operators/calls, rank/operators/compiled, rank/operators/costs, rank/operators/recomputation
CREATE TABLE counted_range AS
WITH recomputation AS (
    SELECT process_id, thread, stretch_start_ns AS start_ns, max(end_ns) AS end_ns
    FROM recomputed_range
    GROUP BY ALL
),

-- A backward node that is itself counted starts its own work after any recomputation inside it.
costed AS (
    SELECT
        own.process_id, own.thread, own.end_ns, own.ordinal, call_cost.cost_id,
        coalesce(recomputation.end_ns, own.start_ns) AS start_ns
    FROM matmul_range AS own
    JOIN call_cost
        ON own.name_id = call_cost.name_id
        AND own.shape_id = call_cost.shape_id
        AND own.partner_id IS NOT DISTINCT FROM call_cost.partner_id
    LEFT JOIN recomputation
        ON own.process_id = recomputation.process_id
        AND own.thread = recomputation.thread
        AND if(own.partner_id IS NULL, NULL, own.start_ns) = recomputation.start_ns
),

innermost AS (
    SELECT *
    FROM costed
    WINDOW in_order AS (PARTITION BY process_id, thread ORDER BY start_ns, end_ns DESC, ordinal)
    QUALIFY coalesce(lead(end_ns) OVER in_order > end_ns, true)
)

SELECT
    own.process_id,
    own.thread,
    own.start_ns,
    -- Rounding can make neighbours overlap.
    least(own.end_ns, lead(own.start_ns) OVER (
        PARTITION BY own.process_id, own.thread ORDER BY own.start_ns
    )) AS end_ns,
    own.cost_id,
    -- A compiled backward graph tracks nothing, so there only the kind of operator tells.
    coalesce(own.start_ns < again.end_ns OR (forward_only AND stretch.in_backward), false) AS recomputed,
    -- For a compiled forward pass, how often it is differentiated.
    CASE WHEN own.start_ns < forward.end_ns THEN forward.backward_runs END AS backward_runs,
    coalesce(own.start_ns < backward.end_ns AND NOT recomputed, false) AS in_compiled_backward
FROM innermost AS own
JOIN operator_cost USING (cost_id)
ASOF LEFT JOIN recomputed_range AS again
    ON own.process_id = again.process_id
    AND own.thread = again.thread
    AND own.start_ns >= again.start_ns
ASOF LEFT JOIN node_stretch AS stretch
    ON own.process_id = stretch.process_id
    AND own.thread = stretch.thread
    AND own.start_ns >= stretch.start_ns
ASOF LEFT JOIN (FROM compiled_range WHERE NOT is_backward) AS forward
    ON own.process_id = forward.process_id
    AND own.thread = forward.thread
    AND own.start_ns >= forward.start_ns
ASOF LEFT JOIN (FROM compiled_range WHERE is_backward) AS backward
    ON own.process_id = backward.process_id
    AND own.thread = backward.thread
    AND own.start_ns >= backward.start_ns;
