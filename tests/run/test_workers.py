import os
import resource
import signal
import subprocess
import sys

import psutil
import pytest

from fixtures.kineto import write_kineto
from fixtures.pipeline import pipeline_run
from fixtures.training import training_run
from fixtures.transformer import Model
from tests.helpers import STRAGGLER, assert_same, messages, traceutil, write_job
from traceutil import InputError, attribute
from traceutil.analysis.rank import SUMMARY_TABLES
from traceutil.db import resources, sql
from traceutil.db.resources import ResourceLimits, filled_database
from traceutil.run import inputs as run_inputs
from traceutil.run import workers
from traceutil.run.batch import Batch, analyse_batch, merge, summarise
from traceutil.settings.declared import Settings
from traceutil.settings.run_options import RunOptions


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return write_job(tmp_path_factory.mktemp("job"))


@pytest.fixture(scope="module")
def in_one_batch(job):
    return attribute(job, cache=False).to_dict()


@pytest.fixture
def two_batches(job, monkeypatch):
    monkeypatch.setattr(
        run_inputs, "BATCH_WEIGHT", run_inputs.weight_of(run_inputs.weigh_files(job)) * 5 // 8
    )
    assert [len(each) for each in run_inputs.in_batches(run_inputs.weigh_files(job))] == [2, 2]


@pytest.mark.parametrize("jobs", [1, 2])
def test_batches_give_the_result_of_one_database(job, in_one_batch, two_batches, jobs):
    result = attribute(job, jobs=jobs).to_dict()
    assert result["stragglers"][0]["rank"] == STRAGGLER
    assert_same(result, in_one_batch)


def test_stages_in_batches_of_their_own_meet_as_in_one(tmp_path, monkeypatch):
    """Each batch numbers its kernels from the start, so a send and its receive may share one."""
    paths = write_kineto(pipeline_run("interleaved", stages=2, microbatches=4).timeline, tmp_path)
    together = attribute(paths).to_dict()
    monkeypatch.setattr(run_inputs, "BATCH_WEIGHT", 1)
    assert together["replay"]["declined"] is None
    assert_same(attribute(paths, jobs=1).to_dict(), together)


def test_a_database_on_disk_gives_the_same_result(job, in_one_batch, monkeypatch):
    database = sql.database
    monkeypatch.setattr(sql, "database", lambda *given, **_: database(*given, on_disk=True))
    assert_same(attribute(job, cache=False).to_dict(), in_one_batch)


def test_a_summary_keeps_its_types_and_values_on_the_way(job, tmp_path):
    batch = Batch(run_inputs.weigh_files(job), Settings(), RunOptions(cache=False))
    for name, content in summarise(batch, ResourceLimits(1, None)).files.items():
        (tmp_path / name).write_bytes(content)
    with sql.database(threads=1) as direct, sql.database() as merged:
        analyse_batch(direct, batch)
        merge(merged, [tmp_path])
        for table in SUMMARY_TABLES:
            assert merged.table(table).description == direct.table(table).description
            rows = (
                con.execute(f"FROM {table} ORDER BY ALL").fetchall() for con in (merged, direct)
            )
            assert next(rows) == next(rows)


def test_a_batch_is_bounded_unless_it_is_one_file():
    sizes = [100, 100, 100, 900, 1, 1]
    files = [run_inputs.InputFile(None, "", None, n, size * 2**20) for n, size in enumerate(sizes)]
    batches = [[each.position for each in batch] for batch in run_inputs.in_batches(files)]
    assert batches == [[0, 1], [2], [3], [4, 5]]


@pytest.mark.parametrize("batch_weight", [run_inputs.BATCH_WEIGHT, 1])
def test_an_unreadable_rank_is_named_and_left_out(job, tmp_path, monkeypatch, batch_weight):
    monkeypatch.setattr(run_inputs, "BATCH_WEIGHT", batch_weight)
    (tmp_path / "rank3.json").write_text("Segmentation fault")
    inputs = [*job[:2], tmp_path / "rank3.json"]
    result = attribute(inputs, jobs=2).to_dict()
    assert [gpu["rank"] for gpu in result["gpus"]] == [0, 1]
    (message,) = messages(result, "unreadable_rank")
    assert "rank3.json: it is not a trace" in message
    with pytest.raises(InputError, match=r"rank3\.json: it is not a trace"):
        attribute(inputs, jobs=2, strict=True)


@pytest.mark.parametrize("batch_weight", [run_inputs.BATCH_WEIGHT, 1])
def test_no_readable_file_or_a_missing_one_is_a_refusal(job, tmp_path, monkeypatch, batch_weight):
    monkeypatch.setattr(run_inputs, "BATCH_WEIGHT", batch_weight)
    empty = [tmp_path / "a.json", tmp_path / "b.json"]
    for path in empty:
        path.touch()
    with pytest.raises(InputError, match=r"None of the 2 files.*a\.json: the file is empty"):
        attribute(empty, jobs=1)
    with pytest.raises(InputError, match="no such file"):
        attribute([job[0], tmp_path / "typo.json"])


def dying(count, log):
    """A stand-in for `summarise` that kills its worker the first `count` times."""

    def summarise_or_die(*arguments):
        with log.open("ab") as file:
            file.write(b".")
            if file.tell() <= count:
                file.flush()
                os.kill(os.getpid(), signal.SIGKILL)
        return summarise(*arguments)

    return summarise_or_die


def test_a_killed_workers_batch_is_redone(job, in_one_batch, two_batches, monkeypatch, tmp_path):
    monkeypatch.setattr(workers, "summarise", dying(1, tmp_path / "log"))
    assert_same(attribute(job, jobs=2).to_dict(), in_one_batch)
    assert len((tmp_path / "log").read_bytes()) > 2


def test_workers_that_keep_dying_are_a_refusal(job, two_batches, monkeypatch, tmp_path):
    monkeypatch.setattr(workers, "summarise", dying(99, tmp_path / "log"))
    with pytest.raises(InputError, match="killed twice"):
        attribute(job, jobs=2)


def test_no_worker_outlives_a_killed_parent(job, tmp_path):
    script = (
        "import os, sys, time, traceutil, traceutil.run.inputs, traceutil.run.workers\n"
        "traceutil.run.inputs.BATCH_WEIGHT = 1\n"
        "def hang(*_): os.write(1, b'%d\\n' % os.getpid()); time.sleep(600)\n"
        "traceutil.run.workers.summarise = hang\n"
        "traceutil.attribute(sys.argv[1:], jobs=2)\n"
    )
    command = [sys.executable, "-c", script, *job]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as parent:
        busy = [psutil.Process(int(parent.stdout.readline())) for _ in range(2)]
        parent.kill()
        # The pipe closes when the last process that shares it has gone.
        try:
            parent.communicate(timeout=120)
        finally:
            alive = [each for each in busy if each.is_running() and each.status() != "zombie"]
            for each in alive:
                each.kill()
    assert not alive


def test_no_worker_hears_the_terminals_ctrl_c(job):
    script = (
        "import os, signal, sys, traceutil, traceutil.run.inputs, traceutil.run.workers\n"
        "from traceutil.run.batch import summarise\n"
        "traceutil.run.inputs.BATCH_WEIGHT = 1\n"
        "def interrupted(*given): os.kill(os.getpid(), signal.SIGINT); return summarise(*given)\n"
        "traceutil.run.workers.summarise = interrupted\n"
        "print(len(traceutil.attribute(sys.argv[1:], jobs=2).gpus))"
    )
    run = subprocess.run([sys.executable, "-c", script, *job[:2]], capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("2\n", "")


def test_workers_do_not_run_the_callers_script_again(job, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, traceutil, traceutil.run.inputs\n"
        "print('started', flush=True)\n"
        "traceutil.run.inputs.BATCH_WEIGHT = 1\n"
        "print(len(traceutil.attribute(sys.argv[1:], jobs=2).gpus))"
    )
    run = subprocess.run([sys.executable, script, *job[:2]], capture_output=True, text=True)
    assert (run.stdout.split(), run.stderr) == (["started", "2"], "")


def test_the_straggler_among_1024_ranks_is_found(tmp_path):
    run = training_run(ranks=1024, steps=2, model=Model(layers=1), slowdown={777: 1.3})
    write_kineto(run.timeline, tmp_path)
    result = attribute(tmp_path, cache=False).to_dict()
    windows = {rank: sum(truth.steps_ns) for rank, truth in run.truth.ranks.items()}
    assert {gpu["rank"]: gpu["window_ns"] for gpu in result["gpus"]} == windows
    assert result["stragglers"][0]["rank"] == 777


@pytest.mark.parametrize(("weight", "on_disk"), [(10**6, False), (10**10, True)])
def test_an_input_beyond_the_limit_is_kept_on_disk(weight, on_disk):
    def fill(con):
        query = "SELECT path FROM duckdb_databases() WHERE database_name = 'memory'"
        return con.execute(query).fetchone()[0]

    with filled_database(ResourceLimits(2, 10**9), weight, fill) as (_, path):
        assert bool(path) == on_disk


def test_tables_beyond_the_limit_spill_to_disk():
    def fill(con):
        con.execute("CREATE TABLE large AS SELECT hash(range) AS n FROM range(25_000_000)")
        return con.execute("SELECT sum(size) FROM duckdb_temporary_files()").fetchone()[0]

    with filled_database(ResourceLimits(2, 200_000_000), 0, fill) as (_, spilled):
        assert spilled > 0


def cannot_spill(con):
    return con.execute("SELECT len(list(range)) FROM range(10_000_000)").fetchone()[0]


def test_the_default_limit_gives_way_where_spilling_cannot_help(monkeypatch):
    monkeypatch.setattr(resources, "_MODEST_BYTES", 30_000_000)
    monkeypatch.setattr(resources, "_THREAD_BYTES", 1)
    attempts = []
    fill = lambda con: attempts.append(con) or cannot_spill(con)  # noqa: E731
    with filled_database(ResourceLimits(1, None), 0, fill) as (_, count):
        assert (len(attempts), count) == (2, 10_000_000)


def test_the_users_limit_does_not():
    with (
        pytest.raises(InputError, match="Raise --memory-limit"),
        filled_database(ResourceLimits(1, 30_000_000), 0, cannot_spill),
    ):
        pass


def limit_files():
    resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))


def test_no_rank_is_left_out_for_want_of_room(tmp_path):
    small, _ = write_kineto(
        training_run(ranks=2, steps=1, model=Model(layers=1)).timeline, tmp_path / "a"
    )
    _, large = write_kineto(training_run(ranks=2, steps=8).timeline, tmp_path / "b")
    assert small.stat().st_size < 300_000 < large.stat().st_size
    run = traceutil("attribute", small, large, preexec_fn=limit_files)
    assert run.returncode == 2
    assert "folder is full" in run.stderr


def test_a_store_that_does_not_fit_on_the_disk_is_not_left_there(job, tmp_path):
    run = traceutil("ingest", job[0], "-o", tmp_path / "run.duckdb", preexec_fn=limit_files)
    assert run.returncode == 2
    assert "folder is full" in run.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "options",
    [{"jobs": 0}, {"memory_limit": "lots"}, {"memory_limit": 2}, {"scheduler": ""}],
    ids=str,
)
def test_bad_options_are_refused_by_name(job, options):
    with pytest.raises(InputError, match=next(iter(options)).replace("_", "-")):
        attribute(job, **options)
