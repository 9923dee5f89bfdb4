-- For each idle row, what the host was in, and where the longest gap is.
-- Needs: job/gpus, job/rates, job/scale, summary/contexts, summary/idle, summary/labels
-- Needs: summary/syncs
WITH site AS (
    SELECT gpu_id, cause, name_id, context_id, ns, if(training_phase = 'backward', ns, 0) AS backward_ns
    FROM idle_context WHERE cause != 'host_sync'
    UNION ALL SELECT gpu_id, 'host_sync', name_id, context_id, ns, NULL FROM sync_time
), purposed AS (
    SELECT 'idle.host_sync' AS id, text AS host_activity, map_from_entries(list((purpose, points) ORDER BY purpose)) AS sync_points
    FROM (
        SELECT text, purpose, sum(ns * weight) / any_value(point) AS points
        FROM sync_time JOIN gpu_rate USING (gpu_id) LEFT JOIN used_label USING (name_id) CROSS JOIN scale
        GROUP BY ALL
    )
    GROUP BY ALL
), placed AS (
    SELECT 'idle.' || cause AS id, text AS host_activity, list(place ORDER BY round(place.points, 9) DESC, place)[:5] AS places
    FROM (
        SELECT cause, text,
            {
                'module': module, 'source': source, 'range': range, 'points': sum(ns * weight) / any_value(point),
                'backward_points': sum(backward_ns * weight) / any_value(point)
            } AS place
        FROM site JOIN context USING (context_id) JOIN gpu_rate USING (gpu_id)
        LEFT JOIN used_label USING (name_id)
        CROSS JOIN scale
        GROUP BY cause, text, module, source, range
    )
    GROUP BY cause, text
), evidence AS (
    SELECT 'idle.' || cause AS id, text AS host_activity,
        sum(ns * weight) / any_value(point) AS points,
        sum(ns) / any_value(periods) / 1e6 AS ms_per_step,
        sum(long_gaps_ns * weight) / any_value(point) AS long_gap_points,
        sum(gaps) / any_value(periods) AS gaps_per_step,
        max({
            'longest_ms': longest_ns / 1e6,
            'longest_rank': rank,
            'longest_step': CASE WHEN source != 'extent' THEN step END,
            'longest_at_ms': (longest_at_ns - window_start_ns) / 1e6
        }) AS longest
    FROM idle_time
    JOIN gpu USING (gpu_id)
    JOIN gpu_rate USING (gpu_id)
    LEFT JOIN used_label USING (name_id)
    CROSS JOIN scale
    GROUP BY ALL
)
SELECT evidence.* EXCLUDE (longest), unnest(longest), coalesce(places, []) AS places,
    coalesce(sync_points, MAP {}) AS sync_points
FROM evidence
LEFT JOIN placed ON placed.id = evidence.id AND placed.host_activity IS NOT DISTINCT FROM evidence.host_activity
LEFT JOIN purposed ON purposed.id = evidence.id AND purposed.host_activity IS NOT DISTINCT FROM evidence.host_activity
QUALIFY row_number() OVER (PARTITION BY evidence.id ORDER BY round(points, 9) DESC, evidence.host_activity) <= 100
ORDER BY round(points, 9) DESC, evidence.id, evidence.host_activity;
