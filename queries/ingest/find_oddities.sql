-- Which kinds of tidying the processes from $first to $last need.

WITH work AS (
    SELECT bool_or(start_ns = 0 OR (end_ns >= start_ns) IS NOT TRUE) AS bad
    FROM activity WHERE process_id BETWEEN $first AND $last
),
calls AS (
    SELECT
        bool_or((end_ns >= start_ns) IS NOT TRUE) AS bad,
        count(correlation) > count(DISTINCT xor(correlation, (process_id - $first) << 42)) AS shared
    FROM host_call WHERE process_id BETWEEN $first AND $last
),
ranges AS (
    SELECT
        bool_or(start_ns IS NULL OR end_ns < start_ns) AS bad,
        count(start_ns) FILTER (end_ns IS NULL) AS open,
        count(message_id) > 0 AS messages
    FROM host_range WHERE process_id BETWEEN $first AND $last
)
SELECT
    (work.bad OR calls.bad OR ranges.bad) IS TRUE AS bad_times,
    open AS open_ranges,
    shared AS shared_correlations,
    messages
FROM work, calls, ranges;
