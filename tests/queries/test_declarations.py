"""Each file's opening comment tells the truth."""

import re
from collections import Counter

import pytest

import traceutil
from fixtures.kineto import write_kineto
from fixtures.nsys import write_nsys
from fixtures.training import training_run
from traceutil.api import events
from traceutil.db import sql
from traceutil.db.query_file import files_in, query_file
from traceutil.settings.request import Request
from traceutil.store import tables

FILES = files_in("")
LOADERS = ("readers/", "store/")
# Which folders a file may draw on. The job sees only summaries, since only those leave a worker.
RANK = ("lib/", "store/schema", "rank/", "summary/")
MAY_NEED = {"rank": RANK, "summary": RANK, "job": ("lib/", "summary/", "job/")}
MAY_NEED["result"] = MAY_NEED["job"]


def code(name):
    return re.sub(r"'(?:[^'\n]|'')*'|--.*", "''", query_file(name).text)


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """What real runs gave each file, and the columns of the tables that it made."""
    folder, given, made = tmp_path_factory.mktemp("run"), {}, {}
    run, run_with_cases = sql.run, sql.run_with_cases

    def note_tables(con, name):
        with con.cursor() as other:
            for table in query_file(name).relations:
                if not name.startswith("readers/") and "tidy" not in name:
                    made[table] = other.execute(
                        f"SELECT column_name, column_type FROM (DESCRIBE {table})"
                    ).fetchall()

    def spy(con, name, /, **parameters):
        given[name] = parameters
        run(con, name, **parameters)
        if not name.startswith(("store/append", "store/one_input")):
            note_tables(con, name)
        return con

    def spy_on_cases(con, name, cases):
        given[name] = cases
        run_with_cases(con, name, cases)
        note_tables(con, name)

    timeline = training_run(ranks=2, steps=2).timeline
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sql, "run", spy)
        patch.setattr(sql, "run_with_cases", spy_on_cases)
        traceutil.attribute(write_nsys(timeline, folder), cache=False)
        paths = write_kineto(timeline, folder)
        events.export_chrome(paths, Request(), folder / "out.json")
        events.export_parquet(paths, Request(), folder / "out")
    return given, made


def samples(folder, con):
    """Parameters of the files that those runs did not reach, or that name files now gone."""
    (folder / "piece.json").write_text("[]")
    with sql.database() as other:
        tables.create_tables(other)
        for table in tables.TABLES:
            tables.write_parquet(other, table, folder / f"{table}.parquet")
        other.execute(f"ATTACH '{folder}/s.duckdb' AS stored; USE stored")
        for name in "store/schema", "store/header":
            sql.run(other, name)
    con.execute(f"ATTACH '{folder}/s.duckdb' AS stored")
    series = [{"process_id": 0, "device": 0, "metric": "clock", "type_id": 0, "metric_id": 0}]
    return {
        "files": [str(folder / "piece.json")],
        "folder": str(folder),
        "path": str(folder / "label.parquet"),
        "view": "stored.label",
        "table": "stored.label",
        "series": series,
        "shown": "",
        **dict.fromkeys(["first", "first_id", "last", "position", "most_inputs"], 0),
    }


def provide(con, name, made, parameters, done):
    """What a file makes, and nothing of what that was made from."""
    file = query_file(name)
    if name in done:
        return
    done.add(name)
    if file.relations and set(file.makes) <= set(made):
        for table in file.makes:
            columns = ", ".join(f'"{column}" {kind}' for column, kind in made[table])
            con.execute(f"CREATE TABLE {table} ({columns})")
        return
    for need in file.needs:
        provide(con, need, made, parameters, done)
    sql.run(con, name, **parameters(name))


def objects(con):
    names = (
        con.execute("""
        SHOW TABLES
    """).fetchall()
        + con.execute("""
        SELECT function_name FROM duckdb_functions() WHERE NOT internal
        UNION SELECT type_name FROM duckdb_types() WHERE NOT internal
    """).fetchall()
    )
    return {name for (name,) in names}


@pytest.mark.parametrize("name", FILES)
def test_a_file_runs_on_its_declared_needs_alone(name, seen, tmp_path):
    given, made = seen
    file = query_file(name)
    with sql.database(threads=1) as con:
        is_analysis = name.startswith(("lib/", "rank/", "summary/", "job/", "result/"))
        stand_ins = {} if is_analysis else samples(tmp_path, con)

        def parameters(name):
            known = given.get(name, {}) | stand_ins
            return {key: known[key] for key in query_file(name).parameters}

        done = set()
        for need in file.needs:
            provide(con, need, made, parameters, done)
        if re.search(r"{\w+}", code(name)):
            sql.run_with_cases(con, name, given[name])
        else:
            sql.run(con, name, **parameters(name))
        if file.makes:
            assert set(file.makes) <= objects(con)


@pytest.mark.parametrize("name", FILES)
def test_a_file_keeps_to_itself(name):
    file, text = query_file(name), code(name)
    assert set(re.findall(r"\$([a-z]\w*)", text)) - sql.RUN_PARAMETERS == set(file.parameters)
    folder = name.partition("/")[0]
    assert [need for need in file.needs if not need.startswith(MAY_NEED.get(folder, ""))] == []
    changed = re.findall(
        r"(?:INSERT INTO|UPDATE|DELETE FROM|(?:DROP|ALTER) TABLE(?: IF EXISTS)?) (\w+)", text
    )
    allowed = {table for other in (name, *file.changes) for table in query_file(other).relations}
    assert set(changed) - allowed <= {"incoming"}
    assert name.startswith(LOADERS) or not file.changes
    read = re.findall(r"getvariable\('(\w+)'\)", file.text)
    assert set(read) == set(re.findall(r"SET VARIABLE (\w+)", text))


def test_no_name_has_two_meanings():
    analysis = [name for name in FILES if not name.startswith("readers/")]
    names = Counter(
        each
        for name in analysis
        for each in {
            *query_file(name).makes,
            *query_file(name).relations,
            *re.findall(r"SET VARIABLE (\w+)", code(name)),
        }
    )
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize("name", [n for n in FILES if n.startswith(("rank/", "summary/", "job/"))])
def test_each_table_says_what_a_row_is(name):
    comments = re.findall(
        r"((?:^--.*\n)*)^CREATE (?:TABLE|VIEW) (\w+)", query_file(name).text, re.M
    )
    assert [table for comment, table in comments if "One row" not in comment] == []
