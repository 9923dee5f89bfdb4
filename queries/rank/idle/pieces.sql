-- Names the cause of every idle nanosecond.
-- Makes: late_context, idle_piece
-- Needs: rank/context/spans, rank/gaps, rank/host/names, rank/host/roles, rank/idle/causes, rank/idle/evidence
-- Needs: rank/slices, rank/threads, rank/work_classes, store/schema
-- Needs: lib/gaps, lib/intervals, lib/owners, lib/phases, lib/time

-- One row for each stretch of a gap in which the host was late, and did one thing or nothing known.
CREATE TABLE late_stretch AS
WITH late AS (
    SELECT gap_id AS id, process_id AS lane, start_ns, late_until_ns AS end_ns
    FROM gap ANTI JOIN blind_gap USING (gap_id)
    WHERE late_until_ns > start_ns
), named AS MATERIALIZED (
    SELECT part.id AS gap_id, lane, part.start_ns, part.end_ns, role, name_id, is_inferred
    FROM overlaps_of(late, cause_span) part JOIN cause_span ON cause_span.id = part.span_id
), unnamed AS (
    -- What the named stretches leave: before each of them, and after the last.
    SELECT gap_id, lane, coalesce(lag(stop.end_ns) OVER by_time, late.start_ns) AS start_ns,
        stop.start_ns AS end_ns
    FROM (
        SELECT gap_id, start_ns, end_ns FROM named
        UNION ALL SELECT id, end_ns, end_ns FROM late
    ) stop
    JOIN late ON late.id = gap_id
    WINDOW by_time AS (PARTITION BY gap_id ORDER BY stop.start_ns)
)
SELECT row_number() OVER () AS id, * FROM (FROM named UNION ALL BY NAME FROM unnamed) WHERE end_ns > start_ns;

-- One row for each part of those with one context.
CREATE TABLE late_context AS
SELECT part.id AS stretch_id, part.start_ns, part.end_ns, thread, context_id, name_id, operator_id
FROM overlaps_of(late_stretch, host_span) part JOIN host_span ON host_span.id = span_id;

-- One row for each piece of a gap that has one cause and lies in one step.
CREATE TABLE idle_piece AS
WITH aside AS (
    SELECT name_id FROM name_meaning WHERE role = 'not_data'
), main_context AS (
    SELECT stretch_id AS id, sum(in_operators_ns) AS in_operators_ns, sum(aside_ns) AS aside_ns,
        max({'ns': ns, 'name_id': name_id, 'context_id': context_id}) AS longest
    FROM (
        SELECT stretch_id, context_id, coalesce(name_id, operator_id) AS name_id, sum(end_ns - start_ns) AS ns,
            sum(end_ns - start_ns) FILTER (operator_id IS NOT NULL) AS in_operators_ns,
            sum(end_ns - start_ns) FILTER (name_id IN (FROM aside) OR operator_id IN (FROM aside)) AS aside_ns
        FROM late_context
        GROUP BY ALL
    )
    GROUP BY stretch_id
), stalled_launch AS (
    SELECT id, call.name_id AS launch_id
    FROM (FROM late_stretch WHERE end_ns - start_ns >= long_gap_ns()) own
    ASOF JOIN (
        FROM host_call SEMI JOIN (FROM call_role WHERE role = 'launch') USING (name_id) SEMI JOIN model_thread USING (process_id, thread)
        WHERE end_ns - start_ns >= long_gap_ns() / 2
    ) call ON call.process_id = lane AND middle(own.start_ns, own.end_ns) >= call.start_ns
    WHERE 2 * (least(own.end_ns, call.end_ns) - greatest(own.start_ns, call.start_ns)) >= own.end_ns - own.start_ns
), gpu_optimizer AS (
    SELECT process_id AS lane, bool_or(work_class.kind = 'optimizer') AS is_fused, count(DISTINCT step) AS steps
    FROM slice JOIN work_class USING (class_id)
    WHERE phase = 'optimizer' AND is_compute(slice.owner)
    GROUP BY ALL
), in_optimizer AS (
    SELECT *, end_ns - start_ns AS ns,
        -- A GPU optimizer's bookkeeping can take a few milliseconds too.
        coalesce(role = 'optimizer' AND CASE
            -- A stalled launch, a callback or a barrier updates nothing.
            WHEN launch_id IS NOT NULL OR aside_ns >= ns / 2 THEN false
            WHEN is_fused IS NULL THEN ns >= long_gap_ns()
            ELSE ns >= 10 * long_gap_ns() AND (NOT is_fused OR in_operators_ns >= ns / 2)
        END, false) AS may_update,
        -- One that launches kernels may also be paused now and then, as any code may.
        may_update AND (
            coalesce(in_operators_ns >= ns / 2, false) OR 2 * count_if(may_update) OVER (PARTITION BY lane) > coalesce(steps, 0)
        ) AS updates
    FROM late_stretch LEFT JOIN main_context USING (id) LEFT JOIN stalled_launch USING (id) LEFT JOIN gpu_optimizer USING (lane)
), weighed AS (
    SELECT *, coalesce(role = 'optimizer' AND NOT updates, true) AS is_unexplained,
        sum(ns) FILTER (is_unexplained) OVER (PARTITION BY gap_id) >= long_gap_ns() AS is_long,
        coalesce(sum(ns) FILTER (NOT is_unexplained AND NOT updates) OVER (PARTITION BY gap_id), 0) AS explained_ns
    FROM in_optimizer
), piece AS MATERIALIZED (
    SELECT row_number() OVER () AS id, gpu_id AS lane, part.*
    FROM (
        SELECT gap_id, weighed.id AS stretch_id, start_ns, end_ns, longest.context_id,
            CASE
                WHEN updates THEN 'host_optimizer'
                WHEN NOT is_unexplained THEN role
                WHEN awaited_cause IS NOT NULL THEN awaited_cause
                WHEN is_long AND role IS NULL AND explained_ns < long_gap_ns() AND input_gap.gap_id IS NOT NULL THEN 'data_loading'
                WHEN is_long THEN 'host_code'
                WHEN drained_gap.gap_id IS NOT NULL THEN 'host_sync'
                ELSE 'launch_bound'
            END AS cause,
            coalesce(weighed.name_id, CASE cause
                WHEN 'host_sync' THEN drained_gap.name_id
                WHEN 'launch_bound' THEN coalesce(longest.name_id, launcher.name_id)
                WHEN 'host_code' THEN coalesce(awaited_gap.name_id, launch_id, longest.name_id)
                ELSE coalesce(awaited_gap.name_id, longest.name_id)
            END) AS name_id,
            coalesce(is_inferred, true) AND cause != 'host_code' AS is_inferred
        FROM weighed
        JOIN (SELECT gap_id, operator_range_id FROM gap) USING (gap_id)
        LEFT JOIN awaited_gap USING (gap_id)
        LEFT JOIN input_gap USING (gap_id)
        LEFT JOIN (SELECT gap_id, name_id FROM drained_gap) drained_gap USING (gap_id)
        LEFT JOIN (SELECT rowid AS operator_range_id, name_id FROM host_range) launcher USING (operator_range_id)
        UNION ALL BY NAME
        SELECT gap_id, if(blind_gap.gap_id IS NULL, late_until_ns, start_ns) AS start_ns, end_ns,
            CASE
                WHEN call_end_ns IS NULL OR blind_gap.gap_id IS NOT NULL THEN 'unknown'
                WHEN end_ns - late_until_ns <= queue_latency_ns() THEN 'kernel_gaps'
                ELSE 'dependency'
            END AS cause,
            false AS is_inferred
        FROM gap LEFT JOIN blind_gap USING (gap_id)
        UNION ALL BY NAME
        SELECT gap_id, idle_from_ns AS start_ns, gap.start_ns AS end_ns, 'other_gpu' AS cause, true AS is_inferred FROM gap
    ) part
    JOIN (SELECT gap_id, gpu_id FROM gap) USING (gap_id)
    WHERE end_ns > start_ns
), step_span AS (
    SELECT gpu_id AS lane, slot_id AS id, start_ns, end_ns FROM slot WHERE step IS NOT NULL
)
SELECT gap.gpu_id, step, gap_id, stretch_id, activity_id, class_id, cause, is_inferred, name_id, context_id,
    CASE cause WHEN 'data_loading' THEN 'other' WHEN 'host_optimizer' THEN 'optimizer' ELSE phase END::step_phase AS phase,
    part.start_ns, part.end_ns
FROM overlaps_of(piece, step_span) part
JOIN piece USING (id)
JOIN gap USING (gap_id)
JOIN slot ON slot_id = part.span_id;
