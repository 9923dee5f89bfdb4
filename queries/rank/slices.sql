-- Cuts work at step boundaries, so that each piece lies in one tile, and orders it on each GPU.

SET VARIABLE cell_bits = (SELECT cell_bits(avg(end_ns - start_ns)) FROM tile);

CREATE TABLE slice AS
WITH placed AS NOT MATERIALIZED (
    SELECT work.*, tile_id, tile.start_ns AS tile_start_ns, tile.end_ns AS tile_end_ns, step
    FROM work
    JOIN in_cells(tile) tile
        ON tile.gpu_id = work.gpu_id AND cell = cell_of(work.start_ns)
        AND work.start_ns >= tile.start_ns AND work.start_ns < tile.end_ns
), crossing AS (
    SELECT placed.* EXCLUDE (tile_id, tile_start_ns, tile_end_ns, step),
        unnest(generate_series(placed.tile_id, final.tile_id)) AS tile_id
    FROM (FROM placed WHERE end_ns > tile_end_ns) placed
    ASOF JOIN tile final ON final.gpu_id = placed.gpu_id AND placed.end_ns > final.start_ns
), piece AS (
    SELECT * EXCLUDE (tile_id, tile_end_ns), 1.0::DOUBLE AS fraction, true AS is_first
    FROM placed
    WHERE end_ns <= tile_end_ns
    UNION ALL BY NAME
    SELECT crossing.* EXCLUDE (tile_id) REPLACE (
            greatest(crossing.start_ns, tile.start_ns) AS start_ns,
            least(crossing.end_ns, tile.end_ns) AS end_ns
        ),
        tile.start_ns AS tile_start_ns, step,
        (least(crossing.end_ns, tile.end_ns) - greatest(crossing.start_ns, tile.start_ns))
            / (crossing.end_ns - crossing.start_ns) AS fraction,
        crossing.start_ns >= tile.start_ns AS is_first
    FROM crossing JOIN tile USING (tile_id)
), ordered AS (
    SELECT *, coalesce(max(end_ns) OVER earlier, dawn()) AS busy_until_ns,
        lead(start_ns) OVER earlier AS next_start_ns
    FROM piece
    WINDOW earlier AS (
        PARTITION BY gpu_id ORDER BY start_ns, end_ns, launch_ns
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )
)
SELECT * EXCLUDE (next_start_ns),
    end_ns > start_ns AND (start_ns < busy_until_ns OR end_ns > coalesce(next_start_ns, dusk()))
        AS is_contested
FROM ordered;

DROP TABLE work;
