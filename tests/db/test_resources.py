import pytest

from traceutil.db import sql
from traceutil.db.resources import make_room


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
