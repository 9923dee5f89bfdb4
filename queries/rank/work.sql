-- Gives each activity its class and phase, and finds the GPUs and threads that run the model.

-- Each class of work, once. Copies and graphs need no rule.
CREATE TABLE work_class AS
WITH class AS (
    SELECT name_id, operator_id, 'kernel' AS activity_kind, owner, kind, precision, is_tail,
        tile_m, tile_n, short_name
    FROM kernel_class
    UNION ALL BY NAME
    SELECT DISTINCT name_id, operator_id, kind::VARCHAR AS activity_kind, kind::VARCHAR AS kind,
        CASE kind WHEN 'graph' THEN 'other_compute' ELSE 'copy_exposed' END AS owner,
        false AS is_tail, text AS short_name
    FROM launch JOIN label USING (name_id)
    WHERE kind != 'kernel'
)
SELECT (row_number() OVER ())::INTEGER AS class_id, * REPLACE (owner::time_owner AS owner)
FROM class;

CREATE VIEW classified AS
SELECT launch.*, class_id, owner
FROM launch
JOIN work_class class
    ON class.name_id = launch.name_id AND class.operator_id = launch.operator_id
    AND (class.activity_kind = 'kernel') = (launch.kind = 'kernel')
    AND (launch.kind = 'kernel' OR class.activity_kind = launch.kind::VARCHAR);

CREATE TABLE thread_load AS
SELECT gpu_id, process_id, thread, sum(end_ns - start_ns) AS busy_ns, min(launch_ns) AS first_ns,
    count(*) FILTER (is_matmul(owner) OR kind = 'graph') AS matmuls,
    count(*) FILTER (is_comm(owner)) AS collectives
FROM classified
GROUP BY ALL;

-- A stray context (a rank touching GPU 0 once) would otherwise count as a whole idle GPU.
CREATE TABLE used_gpu AS
SELECT gpu_id, process_id,
    sum(matmuls + collectives) = 0
        AND sum(busy_ns) < 0.01 * max(sum(busy_ns)) OVER (PARTITION BY process_id >> 20) AS is_stray
FROM thread_load
GROUP BY gpu_id, process_id;

-- Threads that hold step markers or launch matmuls or collectives, unlike a loader's.
-- If a process has none of these, all its launching threads count.
CREATE TABLE model_thread AS
WITH thread AS (
    SELECT process_id, thread, sum(matmuls) AS matmuls, sum(matmuls + collectives) > 0 AS drives,
        min(first_ns) AS first_ns, false AS has_markers
    FROM thread_load WHERE thread IS NOT NULL GROUP BY ALL
    UNION ALL
    SELECT DISTINCT process_id, thread, 0, true, NULL, true FROM marker
), merged AS (
    SELECT process_id, thread, sum(matmuls) AS matmuls, bool_or(drives) AS drives,
        min(first_ns) AS first_ns, bool_or(has_markers) AS has_markers
    FROM thread GROUP BY ALL
)
SELECT process_id, thread,
    -- Autograd has its own thread. Without operators, that is the only sign of the backward pass.
    matmuls > 0 AND NOT has_markers
        AND bool_or(has_markers AND matmuls > 0) OVER (PARTITION BY process_id) AS runs_backward
FROM merged
QUALIFY drives OR NOT bool_or(drives) OVER (PARTITION BY process_id);

CREATE TYPE training_phase AS ENUM ('forward', 'backward', 'optimizer', 'other');

-- Phases belong to the process: a 'backward' range on the main thread covers autograd's launches.
CREATE TABLE phase_span AS
WITH phase AS (
    SELECT process_id AS lane, * FROM role_range WHERE role IN ('forward', 'backward', 'optimizer')
), span AS (
    SELECT span.lane AS process_id, span.start_ns, span.end_ns, role::training_phase AS phase
    FROM innermost(phase) span JOIN phase USING (range_id)
)
FROM span;

SET VARIABLE cell_bits = (SELECT cell_bits(avg(end_ns - start_ns)) FROM phase_span);

CREATE TABLE work AS
WITH unmarked_forward AS (
    -- With backward marked and forward not, forward is what remains.
    SELECT process_id FROM role_range
    GROUP BY ALL
    HAVING bool_or(role = 'backward') AND NOT bool_or(role = 'forward')
)
SELECT activity_id, gpu_id, classified.process_id, class_id, owner, kind,
    classified.start_ns + coalesce(shift_ns, 0) AS start_ns,
    classified.end_ns + coalesce(shift_ns, 0) AS end_ns,
    bytes, blocks, occupancy, classified.thread, call_end_ns, launch_ns, operator_range_id,
    classified.thread IS NULL OR model_thread.thread IS NOT NULL AS is_model_work,
    CASE
        WHEN NOT is_model_work THEN 'other'::training_phase
        WHEN span.phase IS NOT NULL THEN span.phase
        WHEN runs_backward THEN 'backward'::training_phase
        WHEN class_id IN (SELECT class_id FROM work_class WHERE kind = 'optimizer') THEN 'optimizer'::training_phase
        WHEN is_compute(owner) AND classified.process_id IN (FROM unmarked_forward) THEN 'forward'::training_phase
        ELSE 'other'::training_phase
    END AS phase
FROM classified
SEMI JOIN (FROM used_gpu WHERE NOT is_stray) USING (gpu_id)
LEFT JOIN clock_shift USING (gpu_id)
LEFT JOIN model_thread USING (process_id, thread)
LEFT JOIN in_cells(phase_span) span
    ON span.process_id = classified.process_id AND cell = cell_of(launch_ns)
    AND launch_ns >= span.start_ns AND launch_ns < span.end_ns;

DROP VIEW classified;
DROP TABLE launch;
