-- Gives each busy instant one owner. Work that overlaps nothing owns its whole duration, and only
-- the rest is swept.

-- Stretches in which the set of running work does not change.
CREATE TABLE segment AS
WITH edge AS (
    SELECT gpu_id, owner, step, unnest([start_ns, end_ns]) AS time_ns, unnest([1, -1]) AS change
    FROM slice
    WHERE is_contested AND step IS NOT NULL
), instant AS (
    SELECT gpu_id, time_ns,
        sum(change) FILTER (owner = 'tensor_core') AS tensor_core,
        sum(change) FILTER (owner = 'other_matmul') AS other_matmul,
        sum(change) FILTER (owner = 'memory_bound') AS memory_bound,
        sum(change) FILTER (owner = 'other_compute') AS other_compute,
        sum(change) FILTER (owner = 'comm_exposed') AS comm_exposed,
        sum(change) FILTER (owner = 'copy_exposed') AS copy_exposed
    FROM edge
    GROUP BY ALL
), running AS (
    SELECT gpu_id, time_ns AS start_ns, lead(time_ns) OVER so_far AS end_ns,
        sum(tensor_core) OVER so_far AS tensor_core, sum(other_matmul) OVER so_far AS other_matmul,
        sum(memory_bound) OVER so_far AS memory_bound, sum(other_compute) OVER so_far AS other_compute,
        sum(comm_exposed) OVER so_far AS comm_exposed, sum(copy_exposed) OVER so_far AS copy_exposed
    FROM instant
    WINDOW so_far AS (PARTITION BY gpu_id ORDER BY time_ns ROWS UNBOUNDED PRECEDING)
)
SELECT gpu_id, start_ns, end_ns,
    CASE
        WHEN tensor_core > 0 THEN 'tensor_core'
        WHEN other_matmul > 0 THEN 'other_matmul'
        WHEN memory_bound > 0 THEN 'memory_bound'
        WHEN other_compute > 0 THEN 'other_compute'
        WHEN comm_exposed > 0 THEN 'comm_exposed'
        WHEN copy_exposed > 0 THEN 'copy_exposed'
    END::time_owner AS owner,
    coalesce(
        nullif(tensor_core, 0), nullif(other_matmul, 0), nullif(memory_bound, 0),
        nullif(other_compute, 0), nullif(comm_exposed, 0), nullif(copy_exposed, 0)
    )::INTEGER AS sharers,
    coalesce(comm_exposed, 0)::INTEGER AS collectives
FROM running;

-- What contested work owns: the difference of running totals between its end and its start.
CREATE TABLE contested_share AS
WITH part AS (
    SELECT *, (end_ns - start_ns) / sharers AS each_ns FROM segment
), total AS MATERIALIZED (
    SELECT gpu_id, start_ns AS time_ns,
        [
            sum(if(owner = 'tensor_core', each_ns, 0)) OVER earlier,
            sum(if(owner = 'other_matmul', each_ns, 0)) OVER earlier,
            sum(if(owner = 'memory_bound', each_ns, 0)) OVER earlier,
            sum(if(owner = 'other_compute', each_ns, 0)) OVER earlier,
            sum(if(owner = 'comm_exposed', each_ns, 0)) OVER earlier,
            sum(if(owner = 'copy_exposed', each_ns, 0)) OVER earlier
        ] AS owned_ns,
        sum(if(is_compute(owner) AND collectives > 0, (end_ns - start_ns) / collectives, 0))
            OVER earlier AS hidden_ns,
        sum(if(collectives > 0, (end_ns - start_ns)::DOUBLE, 0)) OVER earlier AS beside_comm_ns
    FROM part
    WINDOW earlier AS (
        PARTITION BY gpu_id ORDER BY start_ns ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )
)
SELECT slice.rowid AS slice_id,
    until.owned_ns[enum_code(owner) + 1] - coalesce(since.owned_ns[enum_code(owner) + 1], 0) AS owned_ns,
    until.hidden_ns - coalesce(since.hidden_ns, 0) AS hidden_ns,
    until.beside_comm_ns - coalesce(since.beside_comm_ns, 0) AS beside_comm_ns
FROM slice
JOIN total since ON since.gpu_id = slice.gpu_id AND since.time_ns = slice.start_ns
JOIN total until ON until.gpu_id = slice.gpu_id AND until.time_ns = slice.end_ns
WHERE is_contested AND step IS NOT NULL;

-- Work inside the window, with the time that it owns.
CREATE VIEW owned AS
SELECT slice.*, slice.rowid AS slice_id,
    coalesce(share.owned_ns, end_ns - start_ns) AS owned_ns,
    if(is_comm(owner), coalesce(hidden_ns, 0), 0) AS hidden_ns,
    is_compute(owner) AND coalesce(beside_comm_ns > (end_ns - start_ns) / 2, false) AS under_comm
FROM slice
LEFT JOIN contested_share share ON share.slice_id = slice.rowid
WHERE step IS NOT NULL;

-- The busy part of the window, as disjoint stretches with one owner each.
CREATE VIEW busy AS
SELECT gpu_id, start_ns, end_ns, owner, sharers, collectives FROM segment WHERE owner IS NOT NULL
UNION ALL
SELECT gpu_id, start_ns, end_ns, owner, 1, is_comm(owner)::INTEGER
FROM slice
WHERE NOT is_contested AND step IS NOT NULL AND end_ns > start_ns;
