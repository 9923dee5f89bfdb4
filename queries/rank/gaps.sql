-- Finds the gaps that need explaining.
-- Makes: gap
-- Needs: rank/slices, rank/turns, summary/steps, lib/gaps, lib/phases, lib/time

-- One row a gap. Until `late_until_ns`, the call that launches the next activity had not returned.
-- From `idle_from_ns` to its start, another GPU of the process had the turn.
CREATE TABLE gap AS
WITH extent AS (
    SELECT gpu_id, min(start_ns) AS first_ns, max(end_ns) AS last_ns FROM step GROUP BY ALL
), found AS (
    SELECT gpu_id, process_id, if(busy_until_ns = before_everything(), first_ns, busy_until_ns) AS start_ns,
        start_ns AS end_ns, activity_id, class_id, kind, bytes, phase, thread, call_end_ns, operator_range_id
    FROM slice JOIN extent USING (gpu_id)
    WHERE slice.start_ns > busy_until_ns AND slice.start_ns > first_ns AND busy_until_ns < last_ns
        AND NOT is_plain_gap(slice.start_ns, busy_until_ns, slot_start_ns, call_end_ns)
    UNION ALL BY NAME
    -- Nothing ends the gap after the last activity, so the host is late throughout.
    SELECT gpu_id, process_id, max(end_ns) AS start_ns, last_ns AS end_ns, last_ns AS call_end_ns,
        'other'::step_phase AS phase
    FROM slice JOIN extent USING (gpu_id)
    GROUP BY gpu_id, process_id, last_ns
    HAVING max(end_ns) < last_ns
), in_turn AS (
    SELECT found.* REPLACE (
        greatest(found.start_ns, if(turn.gpu_id != found.gpu_id, end_ns, turn.start_ns)) AS start_ns
    ), found.start_ns AS idle_from_ns
    FROM found ASOF LEFT JOIN gpu_turn turn ON turn.process_id = found.process_id AND end_ns >= turn.start_ns
)
SELECT row_number() OVER () AS gap_id, *,
    CASE WHEN call_end_ns IS NULL THEN start_ns
        ELSE greatest(start_ns, least(call_end_ns, end_ns))
    END AS late_until_ns
FROM in_turn;
