-- Cuts work at step boundaries, so that each piece lies in one tile, and orders it on each GPU.

SET VARIABLE cell_bits = (SELECT cell_bits(avg(end_ns - start_ns)) FROM tile);

CREATE TABLE slice AS
WITH placed AS NOT MATERIALIZED (
    SELECT work.*, tile_id, tile.end_ns AS tile_end_ns
    FROM work
    JOIN in_cells(tile) tile
        ON tile.gpu_id = work.gpu_id AND cell = cell_of(work.start_ns)
        AND work.start_ns >= tile.start_ns AND work.start_ns < tile.end_ns
), crossing AS (
    SELECT placed.* EXCLUDE (tile_id, tile_end_ns),
        unnest(generate_series(placed.tile_id, final.tile_id)) AS tile_id
    FROM (FROM placed WHERE end_ns > tile_end_ns) placed
    ASOF JOIN tile final ON final.gpu_id = placed.gpu_id AND placed.end_ns > final.start_ns
), piece AS (
    SELECT * EXCLUDE (gpu_id, process_id, tile_end_ns), 1.0::DOUBLE AS fraction, true AS is_first
    FROM placed
    WHERE end_ns <= tile_end_ns
    UNION ALL BY NAME
    SELECT crossing.* EXCLUDE (gpu_id, process_id) REPLACE (
            greatest(crossing.start_ns, tile.start_ns) AS start_ns,
            least(crossing.end_ns, tile.end_ns) AS end_ns
        ),
        (least(crossing.end_ns, tile.end_ns) - greatest(crossing.start_ns, tile.start_ns))
            / (crossing.end_ns - crossing.start_ns) AS fraction,
        crossing.start_ns >= tile.start_ns AS is_first
    FROM crossing JOIN tile USING (tile_id)
), ordered AS (
    -- Many small sorts are much quicker than one that spills.
    SELECT *, max(end_ns) OVER earlier AS earlier_end_ns, lead(start_ns) OVER earlier AS next_start_ns
    FROM piece
    WINDOW earlier AS (
        PARTITION BY tile_id ORDER BY start_ns, end_ns, launch_ns
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )
), opening AS (
    SELECT tile_id, gpu_id, process_id, step, start_ns AS tile_start_ns,
        least(start_ns, coalesce(max(last_ns) OVER (
            PARTITION BY gpu_id ORDER BY start_ns ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ), dawn())) AS busy_before_ns
    FROM tile
    JOIN used_gpu USING (gpu_id)
    LEFT JOIN (SELECT tile_id, max(end_ns) AS last_ns FROM placed GROUP BY ALL) USING (tile_id)
)
SELECT * EXCLUDE (tile_id, earlier_end_ns, busy_before_ns, next_start_ns),
    coalesce(earlier_end_ns, busy_before_ns) AS busy_until_ns,
    end_ns > start_ns AND (start_ns < busy_until_ns OR end_ns > coalesce(next_start_ns, dusk()))
        AS is_contested
FROM ordered LEFT JOIN opening USING (tile_id);

DROP TABLE work;
