-- Lets a join or a sort that would spill be done a run of rows at a time: see db/sql.py.
-- Makes: starts_run, runs_from

-- Marks about one row in `size` for each thread. In a table that is roughly in order of some value,
-- such rows' values cut it into like runs, and a run's scan skips the others' rows.
CREATE OR REPLACE MACRO starts_run(row_id, size) AS (row_id + 1) % (size * current_setting('threads')) = 0;

-- In: (cut). Out: ranges that hold every BIGINT once, with a new one at each cut.
CREATE OR REPLACE MACRO runs_from(cuts) AS TABLE
SELECT cut AS run_first, coalesce(lead(cut) OVER (ORDER BY cut) - 1, 9223372036854775807) AS run_last,
    cut = min(cut) OVER () AS is_first_run
FROM (SELECT cut FROM query_table(cuts) WHERE cut IS NOT NULL UNION SELECT (-9223372036854775808)::BIGINT)
ORDER BY cut;
