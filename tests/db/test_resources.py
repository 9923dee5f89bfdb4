import pytest

from traceutil.db import sql
from traceutil.db.resources import ResourceLimits, filled_database, lanes, make_room


def used_bytes(con):
    return con.execute("SELECT sum(memory_usage_bytes) FROM duckdb_memory()").fetchone()[0]


@pytest.mark.parametrize(("limit", "shrinks"), [(60_000_000, True), (500_000_000, False)])
def test_only_tables_that_crowd_the_memory_are_compressed(limit, shrinks):
    rows = 1_500_000
    with sql.database(limit, threads=1) as con:
        con.execute(f"CREATE TABLE t AS SELECT range AS n, 7::BIGINT AS k FROM range({rows})")
        before = used_bytes(con)
        make_room(con)
        assert (used_bytes(con) < before / 4) == shrinks
        assert con.execute("SELECT sum(n), sum(k) FROM t").fetchone() == (
            sum(range(rows)),
            7 * rows,
        )


@pytest.mark.parametrize(
    ("limits", "weight", "threads", "files_at_once"),
    [
        (ResourceLimits(64, None), 5_000_000, 1, 4),
        (ResourceLimits(2, None), 5_000_000, 1, 2),
        (ResourceLimits(1, None), 5_000_000, 1, 1),
        (ResourceLimits(64, None), 20_000_000, 3, 4),
        (ResourceLimits(8, None), 250_000_000, 8, 4),
        (ResourceLimits(8, 300_000_000), 50_000_000, 1, 1),
    ],
)
def test_small_work_takes_few_threads_and_still_runs_files_at_once(
    limits, weight, threads, files_at_once
):
    def fill(con):
        return con.execute("SELECT current_setting('threads')").fetchone()[0], lanes(con)

    with filled_database(limits, weight, fill) as (_, found):
        assert found == (threads, files_at_once)


def test_a_limit_beyond_any_machine_is_no_limit():
    def fill(con):
        make_room(con)
        return con.execute("SELECT 1").fetchone()

    with filled_database(ResourceLimits(1, 2 * 10**15), 0, fill) as (_, filled):
        assert filled == (1,)
