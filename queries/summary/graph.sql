-- The dependency graph of a few steps: all that a replay needs of a rank.
-- Makes: graph_step, graph_event
-- Needs: rank/activity_time, rank/graph/sample, rank/graph/streams, rank/graph/syncs
-- Needs: rank/host/blocking, rank/idle/causes, rank/idle/pieces, rank/operators/costs, lib/gaps
-- Needs: lib/intervals, lib/keys

-- One row for each GPU and sampled step, with the GPU's two constants.
CREATE TABLE graph_step AS
WITH timing AS (
    SELECT gpu_id,
        median(start_ns - issued_ns) FILTER (is_main AND stream_free_ns <= issued_ns AND NOT waits) AS lag_ns,
        avg(start_ns - stream_free_ns)
            FILTER (issued_ns < stream_free_ns AND abs(start_ns - stream_free_ns) <= queue_latency_ns()) AS gap_ns,
        -- Not every vendor's queue fills.
        NOT coalesce(bool_or(long_before_ns > issued_ns), false) AS has_queue_limit
    FROM (
        SELECT *, lag(end_ns, 1100) OVER (PARTITION BY gpu_id ORDER BY number) AS long_before_ns,
            (gpu_id, number) IN (SELECT (gpu_id, number) FROM stream_wait) AS waits
        FROM sampled_work
    )
    GROUP BY ALL
)
SELECT sampled_step.* EXCLUDE (process_id, host_end_ns), coalesce(lag_ns, 0) AS lag_ns,
    -- Where no kernel queued behind another, the lag is all that the ledger has of such gaps.
    coalesce(gap_ns, least(coalesce(lag_ns, 0), queue_latency_ns())) AS gap_ns,
    coalesce(has_queue_limit, false) AS has_queue_limit
FROM sampled_step LEFT JOIN timing USING (gpu_id);

-- One row for each launch, wait of the host and end of a step, with the host's time before it.
CREATE TABLE host_event AS
WITH event AS (
    SELECT gpu_id, turn, launch_ns AS order_ns, 1 AS place, issued_ns AS start_ns, issued_ns AS resumed_ns, number
    FROM sampled_work
    UNION ALL BY NAME
    FROM host_wait
    UNION ALL BY NAME
    SELECT gpu_id, turn, host_end_ns AS order_ns, 3 AS place, host_end_ns AS start_ns, host_end_ns AS resumed_ns
    FROM sampled_step
    WHERE NOT is_too_large
)
SELECT row_number() OVER (ORDER BY gpu_id, turn DESC, order_ns, place, number, event.start_ns, resumed_ns) AS id,
    gpu_id, process_id, turn, number, sources,
    least(host_end_ns, greatest(host_start_ns, max(resumed_ns) OVER (
        PARTITION BY gpu_id, turn ORDER BY order_ns, place, number, event.start_ns, resumed_ns
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ))) AS from_ns,
    greatest(from_ns, least(event.start_ns, host_end_ns)) AS until_ns
FROM event JOIN sampled_step USING (gpu_id, turn);

-- One row for each of those. `stalls` are the parts of `host_ns` that have a cause of their own.
CREATE TABLE graph_event AS
WITH stretch AS MATERIALIZED (
    SELECT id, gpu_id AS lane, from_ns AS start_ns, until_ns AS end_ns FROM host_event WHERE until_ns > from_ns
), stall AS MATERIALIZED (
    SELECT row_number() OVER () AS id, * FROM (
        SELECT gpu_id AS lane, start_ns, end_ns, cause, false AS is_whole
        FROM (
            SELECT lane AS process_id, start_ns, end_ns, role AS cause FROM cause_span WHERE role != 'optimizer'
            UNION ALL SELECT process_id, start_ns, end_ns, reason FROM blocked_call WHERE reason = 'queue'
        ) JOIN (SELECT DISTINCT gpu_id, process_id FROM sampled_step) USING (process_id)
        UNION ALL
        -- These are seen only while the GPU idles, but began when the host last launched.
        SELECT gpu_id, start_ns, end_ns, cause, true
        FROM idle_piece
        WHERE cause IN ('host_code', 'host_optimizer') OR cause = 'data_loading' AND is_inferred
    )
), part AS (
    SELECT span_id AS id, cause, is_whole, sum(piece.end_ns - piece.start_ns)::BIGINT AS ns
    FROM overlaps_of(stall, stretch) piece JOIN stall USING (id)
    GROUP BY ALL
), stalled AS (
    SELECT id, sum(ns) FILTER (cause = 'queue') AS queue_ns, sum(ns) FILTER (NOT is_whole) AS marked_ns,
        list({'cause': cause, 'ns': ns} ORDER BY cause) FILTER (NOT is_whole AND cause != 'queue') AS marked,
        (max((ns, cause)) FILTER (is_whole))[2] AS main_cause
    FROM part
    GROUP BY id
), described AS (
    SELECT activity_id, work_kind, context_id, kernel_key(name_id, operator_id, work_kind, description, tag) AS kernel_id
    FROM activity_time SEMI JOIN sampled_work USING (activity_id) LEFT JOIN operator_cost USING (cost_id)
    WHERE is_first
), waited AS (
    SELECT gpu_id, number, list({'number': source, 'stream': source_stream}) AS sources FROM stream_wait GROUP BY ALL
)
SELECT gpu_id, (id - min(id) OVER (PARTITION BY gpu_id))::INTEGER AS position, host_event.turn, number,
    greatest(until_ns - from_ns - coalesce(queue_ns, 0), 0)::BIGINT AS host_ns,
    list_concat(marked, CASE WHEN main_cause IS NOT NULL THEN
        [{'cause': main_cause, 'ns': greatest(until_ns - from_ns - coalesce(marked_ns, 0), 0)::BIGINT}]
    END) AS stalls,
    list_sort(coalesce(host_event.sources, waited.sources)) AS sources,
    activity_id, stream, end_ns - start_ns AS duration_ns, owner::VARCHAR AS owner, work_kind AS kind,
    phase::VARCHAR AS phase, kernel_id, context_id
FROM host_event
LEFT JOIN stalled USING (id)
LEFT JOIN waited USING (gpu_id, number)
LEFT JOIN sampled_work USING (gpu_id, number)
LEFT JOIN described USING (activity_id);
