-- Cuts work at step boundaries, so that each piece lies in one slot, and orders it on each GPU.
-- Makes: slot, slice
-- Needs: rank/threads, rank/work, summary/steps, lib/intervals, lib/runs, lib/time
-- Parameters: $run_size, $sort_size

-- One row for each step, and for each stretch around them, where `step` is NULL.
CREATE TABLE slot AS
WITH cut AS (
    SELECT gpu_id, unnest([start_ns, end_ns]) AS start_ns FROM step
    UNION
    SELECT gpu_id, unnest([min(start_ns), max(end_ns) + 1])
    FROM (SELECT gpu_id, start_ns, end_ns FROM work UNION ALL SELECT gpu_id, start_ns, end_ns FROM step)
    GROUP BY gpu_id
), stretch AS (
    SELECT *, lead(start_ns) OVER (PARTITION BY gpu_id ORDER BY start_ns) AS end_ns
    FROM cut SEMI JOIN step USING (gpu_id)
)
SELECT (row_number() OVER (ORDER BY gpu_id, start_ns))::INTEGER AS slot_id, stretch.*, step.step
FROM stretch LEFT JOIN step USING (gpu_id, start_ns)
WHERE stretch.end_ns IS NOT NULL;

SET VARIABLE slot_bits = (SELECT cell_bits(avg(end_ns - start_ns)) FROM slot);
-- A slot is sorted in parts of about $sort_size activities: what --steps leaves out is one slot,
-- and may be nearly the whole trace.
SET VARIABLE part_bits = (
    SELECT log2(greatest(sum(end_ns - start_ns) / (SELECT count(*) + 1 FROM work) * $sort_size, 1))::INTEGER FROM slot
);

-- One row an activity, with the slot and the part in which it starts. After an inner join DuckDB
-- would expect few rows, and build its hash tables of the work.
CREATE VIEW placed_work AS
SELECT work.* EXCLUDE (stream, is_phase_marked), slot_id, slot.end_ns AS slot_end_ns,
    (work.start_ns >> getvariable('part_bits')) - (slot.start_ns >> getvariable('part_bits')) AS part
FROM work
SEMI JOIN step USING (gpu_id)
LEFT JOIN in_cells(slot, getvariable('slot_bits')) slot
    ON slot.gpu_id = work.gpu_id AND cell = work.start_ns >> getvariable('slot_bits')
    AND work.start_ns >= slot.start_ns AND work.start_ns < slot.end_ns;

-- One row a part, with what its sort cannot see.
CREATE TABLE slot_part AS
SELECT slot_id, part, gpu_id, process_id, step, start_ns AS slot_start_ns,
    least(if(part = 0, start_ns, end_ns), coalesce(max(last_ns) OVER (
        PARTITION BY gpu_id ORDER BY slot_id, part ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ), before_everything())) AS busy_before_ns,
    lead(first_ns, 1, after_everything()) OVER (PARTITION BY slot_id ORDER BY part) AS next_part_ns
FROM (SELECT slot_id, part, min(start_ns) AS first_ns, max(end_ns) AS last_ns FROM placed_work GROUP BY ALL)
-- Work from an earlier slot may be all that a slot's first part holds.
FULL JOIN (SELECT slot_id, 0 AS part FROM slot) USING (slot_id, part)
JOIN slot USING (slot_id)
JOIN used_gpu USING (gpu_id);

-- One row for each slot of an activity that runs in several.
CREATE TABLE crossing_piece AS
WITH crossing AS (
    SELECT placed.* EXCLUDE (slot_id, slot_end_ns),
        unnest(generate_series(placed.slot_id, final.slot_id))::INTEGER AS slot_id
    FROM (FROM placed_work WHERE end_ns > slot_end_ns) placed
    ASOF JOIN slot final ON final.gpu_id = placed.gpu_id AND placed.end_ns > final.start_ns
)
SELECT crossing.* EXCLUDE (gpu_id, process_id) REPLACE (
        greatest(crossing.start_ns, slot.start_ns) AS start_ns,
        least(crossing.end_ns, slot.end_ns) AS end_ns,
        if(crossing.start_ns >= slot.start_ns, part, 0) AS part
    ),
    (least(crossing.end_ns, slot.end_ns) - greatest(crossing.start_ns, slot.start_ns))
        / (crossing.end_ns - crossing.start_ns) AS fraction,
    crossing.start_ns >= slot.start_ns AS is_first
FROM crossing JOIN slot USING (slot_id);

-- A run holds whole parts.
WITH cut AS (
    SELECT start_ns - (start_ns & ((1::BIGINT << getvariable('part_bits')) - 1)) AS cut
    FROM work
    WHERE starts_run(rowid, $run_size)
)
FROM runs_from(cut);

-- One row for each activity and slot in which it runs.
CREATE TABLE slice AS
WITH piece AS (
    SELECT * EXCLUDE (gpu_id, process_id, slot_end_ns), 1.0::DOUBLE AS fraction, true AS is_first
    FROM placed_work
    WHERE (end_ns > slot_end_ns) IS NOT TRUE AND start_ns BETWEEN $run_first AND $run_last
    UNION ALL BY NAME
    FROM crossing_piece WHERE start_ns BETWEEN $run_first AND $run_last
), ordered AS (
    -- Many small sorts are much quicker than one that spills.
    SELECT *, max(end_ns) OVER earlier AS earlier_end_ns, lead(start_ns) OVER earlier AS next_start_ns
    FROM piece
    WINDOW earlier AS (
        PARTITION BY slot_id, part ORDER BY start_ns, end_ns, launch_ns
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )
)
SELECT * EXCLUDE (slot_id, part, earlier_end_ns, busy_before_ns, next_start_ns, next_part_ns),
    greatest(earlier_end_ns, busy_before_ns) AS busy_until_ns,
    end_ns > start_ns AND (start_ns < busy_until_ns OR end_ns > coalesce(next_start_ns, next_part_ns))
        AS is_contested
FROM ordered LEFT JOIN slot_part USING (slot_id, part);
