"""The command, its bad input, and the traces for which it must not predict."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

import traceutil
from fixtures.pipeline import pipeline_run
from fixtures.timeline import Timeline
from fixtures.training import training_run
from tests import helpers
from tests.analysis import helpers as h
from tests.analysis.helpers import MS, US
from tests.replay.helpers import loop
from traceutil.replay.predictor import Predictor
from traceutil.replay.targets import parse_speedup
from traceutil.run import batch, cache


@pytest.fixture
def trace(write):
    """10 ms of kernels a step, which the host launches in 4."""
    return write(loop(kernels=50, kernel_us=200, host_us=80))[0]


def test_the_json_has_the_contracts_keys(trace):
    flags = ["--speedup", "matmul=2", "--speedup", "kernel:^nvjet=5", "--flops-per-step", "0.9894T"]
    answer = json.loads(helpers.traceutil("whatif", trace, *flags, "--format", "json").stdout)
    times = [
        answer["step_ms"][key] for key in ("before", "after", "after_fast_host", "by_subtraction")
    ]
    assert times == pytest.approx([10, 4, 2, 1], rel=0.03)
    assert answer["mfu"] == pytest.approx({"before": 10, "after": 25}, rel=0.03)
    assert (answer["limit"], answer["basis"]) == ("host", "replay")
    assert answer["replay_error_percent"] < 1


def test_a_host_limit_asks_for_the_logged_time(trace):
    text = " ".join(traceutil.whatif(trace, "matmul=10").render().split())
    assert "Step 10.0 → 4.0" in text
    assert "With a host twice as fast, 2.0" in text
    assert "--logged-step-ms" in text
    assert "twice as fast" not in traceutil.whatif(trace, "matmul=1.5").render()


def test_the_logged_time_takes_the_profiler_off_the_host(write):
    trace = write(loop(kernels=50, kernel_us=100, host_us=200))
    assert traceutil.whatif(trace, "host=2").step_ms == pytest.approx(5, rel=0.03)
    assert traceutil.whatif(trace, "host=1.2", logged_step_ms=8).step_ms == pytest.approx(
        8 / 1.2, rel=0.02
    )
    logged = traceutil.attribute(trace, logged_step_ms=8).to_dict()["logged"]
    assert (logged["host_percent"], logged["idle_ms"]) == pytest.approx((80, 2), rel=0.02)
    assert "No host is fast enough" in " ".join(
        traceutil.attribute(trace, logged_step_ms=3).render().split()
    )
    assert "lost outside" in " ".join(
        traceutil.attribute(trace, logged_step_ms=12).render().split()
    )


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("matmul", "TARGET=FACTOR"),
        ("gemms=2", "Unknown target 'gemms'. Use compute, matmul"),
        ("matmul@rank=2", "Unknown target"),
        ("kernel:=2", "Unknown target"),
        ("kernel:(=2", "not a regular expression"),
        ("matmul@forward@backward=2", "two ranks or phases"),
        ("matmul=2,comm=2", "Give a --speedup for each"),
        ("matmul=2 comm=2", "Give a --speedup for each"),
        ("matmul=1e-7", "must be 0.000001 or more"),
        ("host=2@rank3", "write 'host@rank3=2'"),
        *((f"matmul={factor}", "positive number") for factor in ("0", "-2", "nan", "", "1,5")),
    ],
)
def test_a_bad_speedup_is_refused_before_any_work(typed, message):
    with pytest.raises(traceutil.InputError, match=message):
        traceutil.whatif("no such file", typed)


def test_speedups_as_people_type_them():
    parsed = parse_speedup(" Memory-Bound @ Rank 3 @Backward = 2x ")
    assert (parsed.sort, parsed.rank, parsed.phase, parsed.factor) == (
        "memory_bound",
        3,
        "backward",
        2,
    )
    assert parse_speedup("kernel:a(?=b)@c=inf").name == "a(?=b)@c"


@pytest.mark.parametrize(
    ("target", "listed"),
    [
        ("comm", "It has compute, matmul, host."),
        ("loader", "It has compute, matmul, host."),
        ("kernel:flash", "Its largest kernels are nvjet"),
        ("module:Linear", "It names no modules"),
        ("matmul@rank1", "Its ranks are 0."),
        ("matmul@backward", "Its phases are other."),
    ],
)
def test_a_target_that_matches_nothing_lists_what_exists(trace, target, listed):
    with pytest.raises(traceutil.InputError, match=f"matches nothing in this trace. {listed}"):
        traceutil.whatif(trace, {target: 2})


def assert_declined(paths, reason):
    prediction = traceutil.whatif(paths, {"compute": 2})
    assert (prediction.basis, prediction.limit) == ("at_best", None)
    assert reason in prediction.to_dict()["replay"]["declined"]
    assert "at best" in prediction.render()
    assert set(traceutil.attribute(paths).findings.basis) <= {"at_best"}
    return prediction


def test_without_launches_there_is_only_a_bound(write):
    timeline, process = h.one_gpu()
    for start in range(0, 10 * MS, MS):
        process.kernel(h.GEMM, start, start + MS)
    assert assert_declined(write(timeline), "not recorded").step_ms == pytest.approx(5)


def test_work_queued_before_the_capture_is_sped_up_too(write):
    timeline, process = h.one_gpu()
    for index in range(10):
        launch = (MS + index * 10 * US, MS + index * 10 * US + 5 * US) if index >= 4 else None
        process.kernel(h.GEMM, MS * (index + 1), MS * (index + 2), launch=launch)
    assert assert_declined(write(timeline), "first 40%").step_ms == pytest.approx(5)


def test_a_replay_that_misses_the_trace_gives_a_bound_at_the_hosts_work(write):
    timeline = Timeline()
    process = timeline.process()
    for index in range(20):
        # Each kernel is launched in time, and yet waits for 1 ms.
        launch = (MS + index * 300 * US, MS + index * 300 * US + 5 * US)
        process.kernel(h.GEMM, MS + 10 * US + 2 * MS * index, 2 * MS * (index + 1), launch=launch)
    paths = write(timeline)
    assert assert_declined(paths, "misses the trace").step_ms == pytest.approx(29, rel=0.01)
    assert traceutil.attribute(paths).findings.id[0] == "idle.dependency"


def lacking_a_collective(timeline):
    """Its launch goes too, or the step would be left out for a lost record."""
    process = timeline.processes[1]
    kernel = [each for each in process.activities if each.message][-3]
    process.activities.remove(kernel)
    process.calls = [each for each in process.calls if each.correlation != kernel.correlation]
    return timeline


def test_a_collective_without_its_partner_is_not_replayed(write, profiler):
    timeline = lacking_a_collective(training_run(ranks=3).timeline)
    assert_declined(write(timeline, profiler), "no partner")


@pytest.mark.parametrize("slowdown", [1, 2])
def test_a_bound_says_that_it_leaves_out_the_waiting_for_a_slow_rank(write, slowdown):
    timeline = lacking_a_collective(training_run(ranks=3, slowdown={2: slowdown}).timeline)
    answer = traceutil.whatif(write(timeline), "compute@rank2=2").to_dict()
    codes = {warning["code"] for warning in answer["warnings"]}
    assert "replay_declined" in codes
    assert ("waiting_not_predicted" in codes) == (slowdown == 2)


def waiting_left_out_ms(paths, speedup):
    warnings = traceutil.whatif(paths, speedup).to_dict()["warnings"]
    assert "replay_declined" in {each["code"] for each in warnings}
    said = [each["message"] for each in warnings if each["code"] == "waiting_not_predicted"]
    return float(re.search(r"([\d.]+) ms", said[0])[1]) if said else 0


def without_launches(run):
    for process in run.timeline.processes:
        process.calls = []
    return run.timeline


def test_a_bound_leaves_out_no_communication_that_it_subtracts(write):
    run = training_run(ranks=3, steps=4, link_gbs=5)
    two_of_three = write(without_launches(run))[:2]
    exposed_ms = run.truth.time_ns("comm") / 3 / 4 / MS
    assert waiting_left_out_ms(two_of_three, "compute=2") == pytest.approx(exposed_ms, rel=0.05)
    assert waiting_left_out_ms(two_of_three, "comm=2") == 0


def test_a_bound_leaves_out_a_pipelines_bubble(write):
    run = pipeline_run("1f1b", stages=2, microbatches=2, steps=3)
    bubble_ms = run.truth.time_ns("comm.bubble") / 2 / 3 / MS
    paths = write(without_launches(run))
    assert waiting_left_out_ms(paths, "compute=2") == pytest.approx(bubble_ms, rel=0.1)


def test_a_cycle_is_not_replayed(write, replayed):
    document, predictor = replayed(write(training_run(ranks=2).timeline))
    events = predictor.graph.events
    meeting = events.meeting.copy()
    first, second = np.flatnonzero((events.gpu == 0) & (meeting >= 0))[:2]
    meeting[[first, second]] = meeting[[second, first]]
    crossed = replace(predictor.graph, events=replace(events, meeting=meeting))
    assert "in a circle" in Predictor(crossed, document).declined


def test_a_second_question_comes_from_the_cache(trace, monkeypatch):
    monkeypatch.setattr(cache, "LEAST_WEIGHT", 0)
    traceutil.whatif(helpers.aged(trace), "matmul=2")
    monkeypatch.delattr(batch, "read_sources")
    assert traceutil.whatif(trace, "matmul=0.5").step_ms == pytest.approx(20, rel=0.01)
