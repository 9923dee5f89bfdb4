import shutil
from graphlib import CycleError
from threading import Barrier, Event, active_count

import pytest

from traceutil.db import query_file, resources, sql
from traceutil.db.build import Build

FILES = {
    "t/a": "-- Makes: a\nCREATE TABLE scratch AS SELECT 1 n;\nCREATE TABLE a AS FROM scratch;",
    "t/b": "-- Makes: b\n-- Needs: t/a\n-- Parameters: $k\nCREATE TABLE b AS SELECT n*$k n FROM a;",
    "t/view": "-- Makes: v\n-- Needs: t/b\nCREATE VIEW v AS FROM b;",
    "t/c": "-- Makes: c\n-- Needs: t/view\nCREATE TABLE c AS SELECT n + 1 n FROM v;",
    "t/rows": "-- Needs: t/a\nFROM a;",
    "t/other": "-- Makes: other\nCREATE TABLE other AS SELECT 2 n;",
    "t/undeclared": "SELECT $k;",
    "t/loop": "-- Needs: t/loop\nSELECT 1;",
}


@pytest.fixture
def con(tmp_path, monkeypatch):
    (tmp_path / "t").mkdir()
    for name, text in FILES.items():
        (tmp_path / f"{name}.sql").write_text(text)
    shutil.copytree(query_file.QUERIES / "db", tmp_path / "db")  # which a build itself runs
    with sql.database() as con:
        monkeypatch.setattr(query_file, "QUERIES", tmp_path)
        yield con


def present(con):
    return {name for (name,) in con.execute("SHOW TABLES").fetchall()}


def test_only_the_goal_is_left(con):
    Build(con, ["t/c"], {"k": 5}).make()
    assert present(con) == {"c"}
    assert con.execute("FROM c").fetchall() == [(6,)]


def test_a_view_keeps_what_it_reads(con):
    Build(con, ["t/view"], {"k": 5}).make()
    assert present(con) == {"b", "v"}


def test_a_table_lasts_until_its_last_reader(con):
    build = Build(con, ["t/b", "t/rows"])
    build.bind(k=2)
    build.make("t/b")
    assert present(con) == {"a", "b"}
    assert build.fetch("t/rows", dict) == [{"n": 1}]
    assert present(con) == {"b"}


def test_tables_that_are_there_are_used_and_kept(con):
    con.execute("CREATE TABLE b AS SELECT 41 n")
    Build(con, ["t/c"]).make()
    assert present(con) == {"b", "c"}
    assert con.execute("FROM c").fetchall() == [(42,)]


def test_python_can_fill_a_table(con):
    def fill(con, name):
        sql.insert(sql.run(con, name), "a", [{"n": 2}])

    Build(con, ["t/b"], {"k": 10}, {"t/a": fill}).make()
    assert con.execute("FROM b ORDER BY n").fetchall() == [(10,), (20,)]


def test_a_parameter_must_be_declared(con):
    with pytest.raises(KeyError):
        Build(con, ["t/undeclared"], {"k": 1}).make()


def test_a_cycle_is_an_error(con):
    with pytest.raises(CycleError):
        Build(con, ["t/loop"]).make()


@pytest.fixture
def parallel(con):
    con.execute("SET threads = 2")
    return con


def test_independent_files_run_at_once(parallel):
    together = Barrier(2, timeout=30)

    def fill(con, name):
        together.wait()
        sql.run(con, name)

    build = Build(parallel, ["t/a", "t/other"], fillers={"t/a": fill, "t/other": fill})
    with build.working_ahead():
        build.make()
    assert present(parallel) == {"a", "other"}


def test_working_ahead_waits_for_a_parameter(parallel):
    build = Build(parallel, ["t/rows", "t/c"])
    with build.working_ahead():
        assert build.fetch("t/rows", dict) == [{"n": 1}]
        assert present(parallel) == {"a"}
        build.bind(k=5)
        build.make("t/c")
    assert present(parallel) == {"c"}
    assert parallel.execute("FROM c").fetchall() == [(6,)]


def test_a_failure_ahead_is_raised_only_where_it_is_needed(parallel):
    failed = Event()

    def fail(con, name):
        failed.set()
        raise LookupError

    build = Build(parallel, ["t/other", "t/rows"], fillers={"t/other": fail})
    with build.working_ahead():
        assert failed.wait(30)
        assert build.fetch("t/rows", dict) == [{"n": 1}]
        with pytest.raises(LookupError):
            build.make("t/other")


def test_leaving_stops_the_work_ahead(parallel):
    started, before = Event(), active_count()

    def endless(con, name):
        started.set()
        con.execute("SELECT sum(hash(range)) FROM range(1e15::BIGINT)").fetchall()

    build = Build(parallel, ["t/other"], fillers={"t/other": endless})
    with build.working_ahead():
        assert started.wait(30)
    assert active_count() == before


@pytest.mark.parametrize(("on_disk", "lanes"), [(False, 2), (True, 1)])
def test_tables_that_needed_the_disk_are_worked_on_one_file_at_a_time(on_disk, lanes):
    with sql.database(500_000_000, threads=2, on_disk=on_disk) as con:
        assert resources.lanes(con) == lanes
