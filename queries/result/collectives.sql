-- Communication by collective and group: hidden and exposed time, and bandwidth.
-- Needs: job/communication, job/gpus, job/rates, job/scale
-- Parameters: $link_gbs, $job_gpus, $machine_link_gbs, $link_peers, $unbridged_gbs
WITH part AS (
    SELECT comm_time.*, weight, rank, shown_group AS "group",
        group_name IS NOT NULL AND min(host) OVER of_group != max(host) OVER of_group AS spans_machines,
        CASE WHEN moving_ns > 0 THEN bytes::DOUBLE END AS size,
        -- The time of a smaller message is latency, and says nothing of a bandwidth.
        size >= 256 * 1024 AS is_large,
        moving_ns::DOUBLE AS time
    FROM comm_time JOIN gpu_rate USING (gpu_id) JOIN (SELECT gpu_id, rank, host FROM gpu) USING (gpu_id)
    WINDOW of_group AS (PARTITION BY group_id)
), summed AS (
    SELECT kind, "group", group_size, parallelism, max(tag) AS context, count(DISTINCT gpu_id) AS gpus,
        coalesce(bool_or(spans_machines), false) AS spans_machines,
        sum(fraction) / any_value(periods) AS calls_per_step,
        sum(bytes * fraction) / any_value(periods) AS bytes_per_step,
        sum(owned_ns) / any_value(periods) / 1e6 AS exposed_ms,
        sum(hidden_ns) / any_value(periods) / 1e6 AS hidden_ms,
        sum(wait_ns) FILTER (arrival_ns IS NOT NULL OR group_size = 1) / any_value(periods) / 1e6 AS wait_ms,
        sum(owned_ns * weight) / any_value(point) AS exposed_points,
        MAP {
            'comm.wait': sum(wait_ns * weight) / any_value(point),
            'comm.transfer': sum(if(rest_row = 'comm.transfer', owned_ns - wait_ns, 0) * weight) / any_value(point),
            'comm.bubble': sum(if(rest_row = 'comm.bubble', owned_ns - wait_ns, 0) * weight) / any_value(point),
            'comm.unsplit': sum(if(rest_row = 'comm.unsplit', owned_ns - wait_ns, 0) * weight) / any_value(point)
        } AS rows,
        NOT coalesce(bool_or(is_complete) FILTER (is_large), bool_or(is_complete)) AS includes_waiting,
        -- Calls whose waiting is known give the true rate; the others serve only if there are none.
        coalesce(
            sum(size * fraction) FILTER (is_complete AND is_large) / sum(time * fraction) FILTER (is_complete AND is_large),
            sum(size * fraction) FILTER (is_large) / sum(time * fraction) FILTER (is_large)
        ) AS algorithm_gbs
    FROM part CROSS JOIN scale
    GROUP BY kind, "group", group_size, parallelism
), by_size AS (
    -- The fastest calls of each size hold the least waiting.
    SELECT kind, "group", group_size, parallelism, size, sum(fraction) AS calls, bool_or(is_complete) AS is_timed,
        coalesce(median(time) FILTER (is_complete), min(time)) AS time,
        coalesce(avg(part.time) FILTER (is_complete), avg(part.time)) AS mean_time
    FROM part
    WHERE size > 0
    GROUP BY ALL
), fit AS (
    SELECT kind, "group", group_size, parallelism,
        greatest(regr_intercept(time, size), 0) AS latency_ns, regr_slope(time, size) AS ns_per_byte,
        least(100, 100 * latency_ns * sum(calls) / sum(mean_time * calls)) AS latency_percent
    FROM by_size
    GROUP BY kind, "group", group_size, parallelism
    HAVING max(size) >= greatest(2 * min(size), 256 * 1024) AND ns_per_byte > 0 AND regr_r2(time, size) >= 0.8
        -- Any two points lie on a line, even where they are mostly waiting.
        AND (count(*) > 2 OR bool_and(is_timed))
), sibling AS MATERIALIZED (
    SELECT kind, "group", group_size, parallelism, list_distinct(flatten(list(ranks))) AS ranks,
        quantile_disc(COLUMNS('^(time|size|calls)$'), 0.5) AS '\1'
    FROM (
        SELECT kind, "group", group_size, parallelism, group_id, list(DISTINCT rank) AS ranks,
            sum(time * fraction) AS time, sum(size * fraction) AS size, sum(fraction) AS calls
        FROM part
        WHERE is_complete AND group_size > 1 AND kind != 'send_recv' AND time > 0
        GROUP BY kind, "group", group_size, parallelism, group_id, step
    )
    GROUP BY kind, "group", group_size, parallelism, group_id
), slow_rank AS (
    SELECT kind, "group", group_size, parallelism, unnest(ranks) AS rank, ratio
    FROM (
        -- More or larger messages take no more than their share longer. Without sizes, it takes more to tell.
        SELECT *, time / quantile_disc(time, 0.5) OVER alike
            / greatest(1, size / quantile_disc(size, 0.5) OVER alike, calls / quantile_disc(calls, 0.5) OVER alike) AS ratio
        FROM sibling
        WINDOW alike AS (PARTITION BY kind, "group", group_size, parallelism)
    )
    -- An all-to-all lasts as long as its busiest member's part, which no sum shows.
    WHERE ratio >= if(size IS NULL OR kind = 'all_to_all', 4, 2)
), slowest AS (
    SELECT kind, "group", group_size, parallelism, list(rank ORDER BY rank) AS slow_ranks, list(ratio ORDER BY rank) AS slow_ratios
    FROM (SELECT kind, "group", group_size, parallelism, rank, max(ratio) AS ratio FROM slow_rank GROUP BY ALL)
    GROUP BY ALL
)
SELECT summed.* EXCLUDE (rows),
    map_from_entries([row FOR row IN map_entries(rows) IF row.value > 1e-9]) AS rows,
    algorithm_gbs * CASE
        WHEN summed.kind = 'all_reduce' THEN 2 * (summed.group_size - 1) / nullif(summed.group_size, 0)
        WHEN summed.kind IN ('all_gather', 'reduce_scatter', 'all_to_all', 'gather', 'scatter')
            THEN (summed.group_size - 1) / nullif(summed.group_size, 0)
        WHEN summed.kind IN ('broadcast', 'reduce', 'send_recv') THEN 1
    END AS bus_gbs,
    -- The catalogue's link joins the GPUs of one machine, so it says nothing of larger groups.
    coalesce($link_gbs::DOUBLE, CASE WHEN summed.group_size <= 8 AND $job_gpus <= 8 OR summed.parallelism = 'tensor'
        THEN CASE
            -- Only a rate beyond PCIe's shows that a card has its bridge.
            WHEN $machine_link_gbs::DOUBLE > 0 AND coalesce(bus_gbs, 0) <= $unbridged_gbs::DOUBLE THEN $unbridged_gbs::DOUBLE
            ELSE $machine_link_gbs::DOUBLE * least(greatest(summed.group_size - 1, 1) / $link_peers::INTEGER, 1)
        END
    END) AS link_gbs,
    latency_ns / 1e3 AS latency_us, 1 / ns_per_byte AS fitted_gbs, latency_percent,
    coalesce(slow_ranks, []) AS slow_ranks, coalesce(slow_ratios, []) AS slow_ratios
FROM summed
LEFT JOIN fit
    ON (fit.kind, fit."group", fit.group_size, fit.parallelism)
    IS NOT DISTINCT FROM (summed.kind, summed."group", summed.group_size, summed.parallelism)
LEFT JOIN slowest
    ON (slowest.kind, slowest."group", slowest.group_size, slowest.parallelism)
    IS NOT DISTINCT FROM (summed.kind, summed."group", summed.group_size, summed.parallelism)
ORDER BY exposed_ms DESC, summed.kind, summed."group";
