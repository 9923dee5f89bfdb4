import gzip
import json
import shutil
from pathlib import Path

import duckdb
import pytest

from fixtures.nsys import write_nsys
from fixtures.training import training_run
from tests.helpers import assert_same, empty_store, messages, traceutil, write_job
from traceutil import InputError, attribute
from traceutil.analysis.job import Wanted
from traceutil.db import sql
from traceutil.explore.views import VIEW_FILES
from traceutil.run.pipeline import analysed, ingest
from traceutil.settings.request import Request
from traceutil.settings.run_options import RunOptions
from traceutil.store import tables
from traceutil.store.file import add_tables, tables_in

RELEASED = Path(__file__).parents[1] / "stores"


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return write_job(tmp_path_factory.mktemp("job"))


@pytest.fixture(scope="module")
def expected(job):
    return attribute(job).to_dict()


@pytest.fixture(scope="module")
def original(job, tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "run.duckdb"
    ingest(job, path, RunOptions())
    return path


@pytest.fixture
def store(original, tmp_path):
    (tmp_path / "it's [a] run?").mkdir()
    return Path(shutil.copy(original, tmp_path / "it's [a] run?" / "run.db"))


def edit(store, statements):
    """DuckDB cannot write in a folder of that name, so the work is done outside it."""
    outside = store.rename(store.parents[1] / store.name)
    with duckdb.connect(outside) as con:
        con.execute(statements)
    for file in outside.parent.glob(f"{store.name}*"):
        file.rename(store.with_name(file.name))


def test_every_table_of_the_schema_is_kept():
    with empty_store() as con:
        assert {table.name for table in tables_in(con)} == set(tables.TABLES)


def test_the_command_writes_a_store_with_the_traces_result(job, expected, store):
    assert traceutil("ingest", *job, "-o", store).returncode == 0
    before = store.read_bytes()
    assert_same(json.loads(traceutil("attribute", store, "--format", "json").stdout), expected)
    assert list(store.parent.iterdir()) == [store]
    assert store.read_bytes() == before


def test_stores_mix_with_each_other_and_with_traces(job, expected, tmp_path):
    ingest(job[:2], tmp_path / "a.duckdb", RunOptions())
    ingest([tmp_path / "a.duckdb", job[2]], tmp_path / "b.duckdb", RunOptions())
    mixed = attribute([tmp_path / "b.duckdb", job[3]]).to_dict()
    assert sorted(mixed.pop("traces")) == expected["traces"]
    assert_same(mixed, {key: value for key, value in expected.items() if key != "traces"})


def test_processes_that_shared_a_file_still_do(tmp_path):
    exports = write_nsys(training_run(ranks=2).timeline, tmp_path / "nsys", one_file=True)
    ingest(exports, tmp_path / "run.duckdb", RunOptions())
    assert_same(attribute(tmp_path / "run.duckdb").to_dict(), attribute(exports).to_dict())


@pytest.mark.parametrize(
    "name", ["nsys/sendrecv_h100_2gpu.sqlite", "torch/nanogpt_h100_overlap_after.json.gz"]
)
def test_a_real_trace_and_its_store_agree(traces, name, store):
    ingest([traces / name], store, RunOptions(cache=False))
    assert_same(attribute(store).to_dict(), attribute(traces / name, cache=False).to_dict())


@pytest.mark.parametrize("version", tables.ADDED_IN)
def test_a_released_store_still_opens(tmp_path, version):
    store = tmp_path / "released.duckdb"
    store.write_bytes(gzip.decompress((RELEASED / f"v{version}.duckdb.gz").read_bytes()))
    result = attribute(store).to_dict()
    # What the simulator planted in the demo when this store was made.
    assert [gpu["window_ns"] for gpu in result["gpus"]] == [714_836_343, 714_772_268]
    assert result["window"]["steps"] == 4
    assert result["stragglers"][0]["rank"] == 1
    assert result["synthetic"]


def rows_in(store, table, columns="*"):
    with duckdb.connect(store, read_only=True) as con:
        return con.sql(f"SELECT {columns} FROM {table} ORDER BY ALL").fetchall()


def test_an_older_store_is_carried_over_whole_with_what_is_new_unknown(tmp_path):
    old, new = tmp_path / "v1.duckdb", tmp_path / "new.duckdb"
    old.write_bytes(gzip.decompress((RELEASED / "v1.duckdb.gz").read_bytes()))
    ingest([old], new, RunOptions())
    assert rows_in(new, "traceutil_store") == [(tables.FORMAT_VERSION,)]
    added = tables.added_after(1)
    for table in set(tables.TABLES) - added:
        columns = [row[0] for row in rows_in(old, f"(DESCRIBE {table})")]
        assert rows_in(new, table, ", ".join(columns)) == rows_in(old, table, ", ".join(columns))
    for table, _, column in (name.partition(".") for name in added):
        assert rows_in(new, table, f"count({column or '*'})") == [(0,)]


def test_the_file_is_in_a_storage_version_that_duckdb_1_5_reads(store):
    assert int.from_bytes(store.read_bytes()[12:20], "little") <= 68


def test_an_input_is_never_overwritten(job):
    with pytest.raises(InputError, match="is an input"):
        ingest([job[0].parent], job[0], RunOptions())


def test_a_failed_ingest_leaves_the_old_store(job, store, tmp_path):
    (tmp_path / "empty.json").touch()
    before = store.read_bytes()
    with pytest.raises(InputError, match="empty"):
        ingest([job[0], tmp_path / "empty.json"], store, RunOptions(strict=True))
    assert store.read_bytes() == before
    assert list(store.parent.iterdir()) == [store]


@pytest.mark.parametrize(
    ("statements", "cause"),
    [
        ("UPDATE traceutil_store SET format_version = 99", "format version 99.*Upgrade"),
        ("DELETE FROM traceutil_store", "no format version"),
        ("DROP TABLE traceutil_store", "not a traceutil store"),
        ("DROP TABLE traceutil_store; CREATE VIEW traceutil_store AS SELECT 1 format_version",
         "not a traceutil store"),
        ("ALTER TABLE label RENAME TO l; CREATE VIEW label AS FROM l", "no table label"),
        ("DROP TABLE label; CREATE TABLE label (name_id UBIGINT, text VARCHAR AS (name_id || ''))",
         "generated columns"),
        ("ALTER TABLE label ALTER text SET DEFAULT 'x'", "defaults"),
        ("CREATE TABLE recipe_x (a INTEGER, b AS (a + 1))", "generated columns"),
        ("ALTER TABLE activity DROP COLUMN bytes", "wrong columns"),
        ("ALTER TABLE process DROP COLUMN read_version", "wrong columns"),
        ("INSERT INTO label FROM label", "repeated"),
        ("UPDATE activity SET end_ns = start_ns - 1 WHERE rowid = 0", "impossible"),
        ("DELETE FROM process", "missing"),
    ],
)  # fmt: skip
def test_a_store_that_is_not_ours_as_written_is_refused(store, statements, cause):
    edit(store, statements)
    with pytest.raises(InputError, match=cause):
        attribute(store)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: data[:100],
        lambda data: data[:20_000] + bytes(byte ^ 1 for byte in data[20_000:]),
    ],
    ids=["cut", "header only", "flipped bits"],
)
def test_a_corrupt_store_is_refused(store, damage):
    store.write_bytes(damage(store.read_bytes()))
    with pytest.raises(InputError, match="corrupt"):
        attribute(store)


def test_views_and_macros_in_a_store_are_never_used(store, expected, tmp_path):
    other = tmp_path / "other.csv"
    other.write_text("a\n1\n")
    edit(
        store,
        f"""CREATE VIEW recipe_file AS FROM read_csv({sql.literal(other)});
        CREATE VIEW step AS SELECT error('a view ran');
        CREATE MACRO duckdb_tables() AS TABLE SELECT error('a macro ran');
        CREATE MACRO max(x) AS error('a macro ran')""",
    )
    assert_same(attribute(store).to_dict(), expected)
    with analysed([store], Request(), Wanted(False, VIEW_FILES)) as (con, _):
        assert not con.sql("FROM (SHOW ALL TABLES) WHERE name = 'recipe_file'").fetchall()


def test_a_log_beside_a_store_is_not_replayed(store, expected):
    edit(store, "PRAGMA disable_checkpoint_on_shutdown; UPDATE device SET name = 'other'")
    log = store.with_name(store.name + ".wal")
    before = log.read_bytes()
    assert_same(attribute(store).to_dict(), expected)
    assert log.read_bytes() == before


def test_repairs_are_remembered_and_strict_refuses_them(job, store, tmp_path):
    damaged = tmp_path / "damaged.json"
    damaged.write_bytes(job[0].read_bytes().rstrip()[:-30])
    assert "truncated" in {notice.code for notice in ingest([damaged], store, RunOptions())}
    assert messages(attribute(store).to_dict(), "truncated")
    with pytest.raises(InputError, match=r"cut short.*--strict"):
        attribute(store, strict=True)


def test_a_trace_that_was_left_out_is_remembered(job, store, tmp_path):
    (tmp_path / "rank9.json").touch()
    ingest([job[0], tmp_path / "rank9.json"], store, RunOptions())
    (message,) = messages(attribute(store).to_dict(), "unreadable_rank")
    assert "rank9.json: the file is empty" in message
    with pytest.raises(InputError, match=r"rank9\.json"):
        attribute(store, strict=True)


def test_added_tables_replace_their_namesakes_and_can_be_queried(store, expected, tmp_path):
    for value, names in (1, ["recipe_a", "recipe_b"]), (2, ["recipe_b"]):
        duckdb.sql(f"SELECT {value} AS n").write_parquet(str(tmp_path / "t.parquet"))
        file = (tmp_path / "t.parquet").rename(tmp_path / f"[{value}].parquet")
        add_tables(store, dict.fromkeys(names, file))
    with analysed([store], Request(), Wanted(False, VIEW_FILES)) as (con, _):
        assert con.sql("FROM recipe_a, recipe_b").fetchall() == [(1, 2)]
    assert_same(attribute(store).to_dict(), expected)


@pytest.mark.parametrize("name", ["activity", "recipe_a; DROP TABLE label", "recipe_missing"])
def test_a_table_that_cannot_be_added_leaves_the_store_alone(store, name, tmp_path):
    before = store.read_bytes()
    with pytest.raises(InputError):
        add_tables(store, {name: tmp_path / "missing.parquet"})
    assert store.read_bytes() == before


@pytest.mark.parametrize(
    ("folder", "sign"),
    [
        ("traces/nsys/cs336_context_sweep", "ends before"),
        ("cases/two_jobs", "different numbers of ranks"),
        ("traces/nsys/allgather_a100_2node", None),
        ("cases/late_profiler", None),
    ],
)
def test_ingest_warns_of_runs_that_no_command_would_analyse(traces, tmp_path, folder, sign):
    notes = ingest([traces.parent / folder], tmp_path / "run.duckdb", RunOptions())
    found = [each.message for each in notes if each.code == "several_runs"]
    assert [sign in each for each in found] == [True] * bool(sign)


def test_ingest_warns_of_two_captures_of_one_rank(job, tmp_path):
    copy = shutil.copy(job[0], tmp_path / f"again_{job[0].name}")
    [note] = ingest([*job, copy], tmp_path / "run.duckdb", RunOptions())
    assert "some state the same rank" in note.message
