-- How much training the host launched in a span of its time.
-- Makes: training_in

-- In: (process_id, start_ns, end_ns, ...), and the tables of rank/steps/updates.
-- Out: the same, with what was launched inside, and the number of updates begun before.
CREATE OR REPLACE MACRO training_in(spans, launches, weight_updates) AS TABLE
WITH span AS MATERIALIZED (
    SELECT *, row_number() OVER () AS span_id FROM query_table(spans)
), edge AS (
    SELECT span_id, process_id, unnest([start_ns, end_ns]) AS time_ns, unnest([-1, 1]) AS sign FROM span
), counted AS (
    SELECT span_id,
        sum(sign * coalesce(matmuls_so_far, 0))::BIGINT AS matmuls,
        sum(sign * coalesce(forward_so_far, 0))::BIGINT AS forward,
        sum(sign * coalesce(backward_so_far, 0))::BIGINT AS backward,
        sum(sign * coalesce(update_number, 0))::BIGINT AS updates,
        min(coalesce(update_number, 0)) AS updates_before
    FROM edge
    -- Often there is no span, and then the launches need no sorting.
    ASOF LEFT JOIN (FROM query_table(launches) SEMI JOIN span USING (process_id)) launched
        ON launched.process_id = edge.process_id AND time_ns > launch_ns
    ASOF LEFT JOIN query_table(weight_updates) updated
        ON updated.process_id = edge.process_id AND time_ns > updated.start_ns
    GROUP BY span_id
)
SELECT * EXCLUDE (span_id) FROM span JOIN counted USING (span_id);
