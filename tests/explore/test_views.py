"""The documented views agree with the ledger, and with counts made without traceutil."""

import gzip
import json
import sqlite3
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from fixtures import names
from fixtures.kineto import write_kineto
from fixtures.nsys import write_nsys
from fixtures.stalls import Stall
from fixtures.timeline import Timeline
from fixtures.training import training_run
from traceutil.analysis.job import Wanted
from traceutil.explore.views import VIEW_FILES, reference
from traceutil.run.pipeline import analysed
from traceutil.settings.declared import Settings
from traceutil.settings.request import Request

MS = 1_000_000


@contextmanager
def views_of(paths, **raw):
    settings = Settings.parse(**raw)
    with analysed(paths, Request(settings), Wanted(True, VIEW_FILES)) as (con, document):
        yield (lambda query: con.execute(query).fetchall()), document


@pytest.fixture(scope="module")
def run():
    stalls = [Stall("data_loading", 20 * MS, ranks=[1]), Stall("host_sync", MS)]
    return training_run(ranks=2, steps=3, stalls=stalls)


@pytest.fixture(scope="module")
def simulated(run, tmp_path_factory):
    with views_of(write_kineto(run.timeline, tmp_path_factory.mktemp("views"))) as opened:
        yield opened


def assert_views_agree(rows, document):
    assert dict(
        rows("SELECT id, sum(points) FROM ledger GROUP BY id HAVING abs(sum(time_ns)) >= 0.5")
    ) == pytest.approx({row.id: row.points for row in document.ledger})
    for gpu in document.gpus:
        own = f"rank = {gpu.rank} AND device = {gpu.device}"
        owned = dict(rows(f"SELECT owner, sum(owned_ns) FROM activities WHERE {own} GROUP BY 1"))
        [(owned["idle"],)] = rows(f"SELECT coalesce(sum(duration_ns), 0) FROM gaps WHERE {own}")
        for owner in gpu.time_ns.__struct_fields__:
            assert owned.get(owner, 0) == pytest.approx(getattr(gpu.time_ns, owner), abs=1), owner
        [totals] = rows(
            "SELECT coalesce(sum(exposed_ns), 0), coalesce(sum(hidden_ns), 0) "
            f"FROM collectives WHERE {own}"
        )
        assert totals == pytest.approx((gpu.time_ns.comm_exposed, gpu.comm_overlapped_ns), abs=1)
    assert not rows("""
        SELECT rank, step FROM ledger JOIN steps USING (rank, device, step)
        GROUP BY rank, device, step HAVING abs(sum(time_ns) - any_value(duration_ns)) > 1""")
    gaps = "SELECT rank, step, phase, cause, sum(duration_ns) FROM gaps"
    idle = "SELECT rank, step, phase, id, sum(time_ns) FROM ledger WHERE id LIKE 'idle%'"
    assert set(rows(f"{gaps} GROUP BY ALL")) == set(rows(f"{idle} GROUP BY ALL"))
    by_kind = """SELECT owner || '.' || kind, sum(owned_ns) FROM activities
        WHERE owner = 'memory_bound' AND owned_ns > 0"""
    by_row = "SELECT id, sum(time_ns) FROM ledger WHERE id LIKE 'memory_bound%'"
    assert dict(rows(f"{by_kind} GROUP BY 1")) == pytest.approx(dict(rows(f"{by_row} GROUP BY 1")))
    assert rows("SELECT count(*) - count(DISTINCT activity_id) FROM activities") == [(0,)]


def test_the_reference_names_every_column_with_its_type(simulated):
    rows, _ = simulated
    for view in reference():
        actual = [column[:2] for column in rows(f"DESCRIBE {view.name}")]
        assert [(column.name, column.type) for column in view.columns] == actual
        assert [name for name, _ in actual[:2]] == ["rank", "device"]


def test_views_agree_with_the_ledger(simulated):
    assert_views_agree(*simulated)


def test_views_hold_what_was_simulated(simulated, run):
    rows, _ = simulated
    for process in run.timeline.processes:
        own = f"rank = {process.rank}"
        truth = run.truth.ranks[process.rank]
        times = f"SELECT start_ns, end_ns FROM {{}} WHERE {own} ORDER BY ALL"
        zero = min(each.start_ns for p in run.timeline.processes for each in p.ranges + p.calls)
        for view, events in ("activities", process.activities), ("host_calls", process.calls):
            expected = sorted((each.start_ns - zero, each.end_ns - zero) for each in events)
            assert rows(times.format(view)) == expected
        steps = rows(f"SELECT duration_ns FROM steps WHERE {own} ORDER BY step")
        assert [duration for (duration,) in steps] == truth.steps_ns
    [(loading,)] = rows("SELECT sum(duration_ns) FROM gaps WHERE cause = 'idle.data_loading'")
    assert loading == pytest.approx(run.truth.time_ns("idle.data_loading"), rel=0.01)
    waits = dict(rows("SELECT last_rank, sum(wait_ns) FROM collectives GROUP BY 1"))
    assert waits[1] == pytest.approx(run.truth.wait_caused_ns[1], rel=0.01)


def test_gemm_flops_follow_from_their_shapes(simulated):
    rows, document = simulated
    for shape, flops in rows(
        "SELECT DISTINCT shape, flops FROM activities WHERE operator = 'aten::mm'"
    ):
        m, k, n = map(int, shape.split("×"))
        assert flops == pytest.approx(2 * m * k * n)
    [(total,)] = rows("SELECT sum(flops) FROM activities WHERE step IS NOT NULL")
    assert total == pytest.approx(document.flops.executed)


def test_captures_that_start_apart_share_one_clock(tmp_path):
    late = training_run(ranks=2, steps=4, first_step={1: 1})
    with views_of(write_nsys(late.timeline, tmp_path)) as (rows, _):
        ends = dict(rows("SELECT rank, max(end_ns) FROM activities GROUP BY 1"))
        assert rows("SELECT count(DISTINCT origin_ns) FROM gpus") == [(2,)]
    first, second = (max(a.end_ns for a in p.activities) for p in late.timeline.processes)
    assert ends[0] - ends[1] == first - second


def test_a_shifted_gpu_clock_is_corrected(tmp_path):
    timeline = Timeline()
    process = timeline.process()
    for start in range(500 * MS, 505 * MS, MS):
        process.kernel(
            names.GEMM, start - 300 * MS, start - 300 * MS + 1000, launch=(start, start + 10)
        )
    with views_of(write_kineto(timeline, tmp_path)) as (rows, _):
        lags = rows("""
            SELECT a.start_ns - c.start_ns
            FROM activities a JOIN host_calls c USING (rank, correlation)""")
    assert lags == [(0,)] * 5


def test_work_outside_the_window_owns_nothing(run, tmp_path):
    paths = write_kineto(run.timeline, tmp_path)
    with views_of(paths, steps="1:2", phase_pattern="^Optimizer.step") as (rows, document):
        assert_views_agree(rows, document)
        assert dict(rows("SELECT step, sum(owned_ns) > 0 FROM activities GROUP BY 1")) == {
            None: False,
            1: True,
        }
        phases = set(rows("SELECT phase FROM activities"))
        assert phases == {("Optimizer.step#AdamW.step",), ("other",)}
        assert phases == set(rows("SELECT phase FROM ledger"))


@pytest.mark.parametrize(
    "name",
    [
        "torch/nanogpt_h100_overlap_after.json.gz",
        "torch/deepseek_v3_moe_h800_fp8.json.gz",
        "torch/resnet_mi300_checkpointing.json.gz",
    ],
)
def test_real_torch_traces(traces, name):
    events = json.loads(gzip.decompress((traces / name).read_bytes()))["traceEvents"]
    counts = Counter(event.get("cat") for event in events)
    with views_of([traces / name]) as (rows, document):
        assert_views_agree(rows, document)
        assert rows("SELECT count(*) FROM activities") == [
            (counts["kernel"] + counts["gpu_memcpy"] + counts["gpu_memset"],)
        ]
        assert rows("SELECT count(*) FROM host_calls") == [
            (counts["cuda_runtime"] + counts["cuda_driver"],)
        ]


@pytest.mark.parametrize("name", ["vit_h100_ddp2_fp16", "sendrecv_h100_2gpu"])
def test_real_nsys_exports(traces, name):
    path = Path(traces, "nsys", f"{name}.sqlite")
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as export:
        kernels = export.execute("""
            SELECT deviceId, count(*), sum(end - start) FROM CUPTI_ACTIVITY_KIND_KERNEL
            GROUP BY 1 ORDER BY 1""").fetchall()
    with views_of([path]) as (rows, document):
        assert_views_agree(rows, document)
        assert kernels == rows("""
            SELECT device, count(*), sum(duration_ns) FROM activities
            WHERE owner != 'copy_exposed' GROUP BY 1 ORDER BY 1""")


def test_sampled_metrics_average_to_the_reported_ones(traces, nsys):
    with views_of([traces / "nsys" / "mnist_a100_gpu_metrics.nsys-rep"]) as (rows, document):
        means = dict(
            rows("SELECT metric, avg(value) FROM gpu_metrics WHERE step IS NOT NULL GROUP BY 1")
        )
    assert means["sm_active"] == pytest.approx(document.gpu_metrics["sm_active_percent"])


def test_a_loose_bound_is_no_count(traces):
    [path, *_] = sorted((traces / "torch/nanogpt_h100_8rank").glob("*.json*"))
    with views_of([path]) as (rows, document):
        [(total,)] = rows("SELECT sum(flops) FROM activities WHERE step IS NOT NULL")
        assert total == pytest.approx(document.flops.executed)
