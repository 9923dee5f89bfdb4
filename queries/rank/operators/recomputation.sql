-- Finds forward work that runs again during backward.
--
-- An operator records a sequence number only while autograd is tracking it. Backward turns tracking
-- off, and checkpointing turns it on again for as long as it recomputes. With create_graph it stays
-- on throughout, which is how a gradient's own operators are told apart in that case.
-- Makes: node_stretch, recomputed_range
-- Needs: store/schema

-- One row for each name of a backward node, or of the engine's wrapper around one.
CREATE TABLE node_name AS
SELECT name_id
FROM label
WHERE starts_with(text, 'autograd::engine::evaluate_function: ')
    OR 'autograd::engine::evaluate_function: ' || text IN (SELECT text FROM label)
    OR regexp_matches(text, '^\S+Backward\d*$');

-- One row for each stretch of a thread's time, cut wherever a backward node starts or ends.
CREATE TABLE node_stretch AS
WITH edge AS (
    SELECT process_id, thread, time_ns, sum(change) AS change
    FROM (
        SELECT process_id, thread, unnest([start_ns, end_ns]) AS time_ns, unnest([1, -1]) AS change
        FROM host_range
        WHERE kind = 'operator' AND name_id IN (SELECT name_id FROM node_name)
    )
    GROUP BY ALL
)

SELECT
    process_id,
    thread,
    time_ns AS start_ns,
    lead(time_ns) OVER in_order AS end_ns,
    sum(change) OVER in_order > 0 AS in_backward,
    lead(change) OVER in_order > 0 AS before_inner_node
FROM edge
WINDOW in_order AS (PARTITION BY process_id, thread ORDER BY time_ns ROWS UNBOUNDED PRECEDING);

-- One row for each outermost operator that is recomputation.
CREATE TABLE recomputed_range AS
WITH tracked AS (
    SELECT
        own.process_id, own.thread, own.start_ns, own.end_ns, own.name_id,
        stretch.start_ns AS stretch_start_ns,
        stretch.end_ns AS stretch_end_ns,
        coalesce(stretch.in_backward, false) AS in_backward,
        stretch.before_inner_node
    FROM (
        SELECT * FROM host_range
        WHERE kind = 'operator' AND sequence >= 0 AND name_id NOT IN (SELECT name_id FROM node_name)
    ) AS own
    ASOF LEFT JOIN node_stretch AS stretch
        ON own.process_id = stretch.process_id
        AND own.thread = stretch.thread
        AND own.start_ns >= stretch.start_ns
),

-- An autograd function is numbered even when untracked, so it must also be seen in a forward pass,
-- or be followed by a backward pass of its own. One that runs twice as often in backward computes gradients.
repeated AS (
    SELECT *
    FROM tracked
    WHERE in_backward AND (before_inner_node OR name_id IN (
        SELECT name_id FROM label WHERE starts_with(text, 'aten::')
        UNION
        SELECT name_id
        -- A capture may open in a backward pass.
        FROM (FROM tracked QUALIFY start_ns >= min(start_ns) FILTER (NOT in_backward) OVER (PARTITION BY process_id, name_id))
        GROUP BY name_id
        HAVING count_if(in_backward) < 2 * count_if(NOT in_backward)
    ))
),

tracking AS (
    SELECT
        process_id, thread, stretch_start_ns, stretch_end_ns, before_inner_node,
        max(end_ns) AS end_ns
    FROM repeated
    GROUP BY ALL
),

-- Tracking was temporary if the gradient's own work follows it within the node.
temporary_tracking AS (
    SELECT tracking.*
    FROM tracking
    ASOF LEFT JOIN (
        SELECT process_id, thread, start_ns FROM host_range
        WHERE kind = 'operator' AND EXISTS (SELECT 1 FROM tracking)
    ) AS later
        ON tracking.process_id = later.process_id
        AND tracking.thread = later.thread
        AND tracking.end_ns <= later.start_ns
    WHERE tracking.before_inner_node OR later.start_ns < tracking.stretch_end_ns
)

SELECT process_id, thread, start_ns, end_ns, stretch_start_ns
FROM repeated
SEMI JOIN temporary_tracking USING (process_id, thread, stretch_start_ns)
QUALIFY end_ns > coalesce(max(end_ns) OVER (
    PARTITION BY process_id, thread ORDER BY start_ns, end_ns DESC
    ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
), end_ns - 1);
