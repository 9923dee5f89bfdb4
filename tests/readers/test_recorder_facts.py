"""What `traceutil record` leaves in a trace, in both formats."""

import json

import pytest

import traceutil
from fixtures.kineto import write_kineto
from fixtures.nsys import write_nsys
from tests.analysis.helpers import GEMM, MS, US, codes, marked_steps, one_gpu, prompt
from tests.readers.builders import kernel, launch

PEAK = {"device": 0, "allocated_bytes": 3 * 2**30, "reserved_bytes": 4 * 2**30}


def recorded(folder, form, facts, name="ProfilerStep#{}", steps_ms=(10, 10, 10)):
    timeline, process = marked_steps(steps_ms, name)
    if form == "nsys":
        process.range(f"traceutil {json.dumps(facts)}", MS - 20, MS - 10)
        return write_nsys(timeline, folder)
    [path] = write_kineto(timeline, folder)
    path.write_text(json.dumps({"traceutil": facts} | json.loads(path.read_text())))
    return path


@pytest.mark.parametrize("form", ["torch", "nsys"])
def test_step_time_and_memory_need_no_flag(form, tmp_path):
    facts = {"step_ms": [90, 7, 9], "memory": [PEAK | {"device": 5, "allocated_bytes": 1}, PEAK]}
    result = traceutil.attribute(recorded(tmp_path, form, facts))
    # The kernels alone take 9 ms, which the host's 10 ms reach at 90%. The search stops just short.
    near = {
        "host_percent": pytest.approx(90, abs=0.5),
        "replayed_ms": pytest.approx(9, abs=0.05),
        "idle_ms": pytest.approx(1, abs=0.05),
        "wait_ms": 0,
        "host_ms": None,
        "stalls_percent": 100,
    }
    assert result.to_dict()["logged"] == {"step_ms": 8, "profiler_ms": 2, "mfu": None} | near
    assert result.gpus.peak_allocated_bytes[0] == 3 * 2**30
    assert result.gpus.peak_reserved_bytes[0] == 4 * 2**30
    assert "uneven_timing" not in codes(result)


@pytest.mark.parametrize(
    ("name", "flags", "expected"),
    [
        ("ProfilerStep#{}", {"logged_step_ms": 5}, 5),
        # These steps need not be the ones that were timed.
        ("ProfilerStep#{}", {"num_steps": 6}, None),
        ("ProfilerStep#{}", {"window": "all"}, None),
        ("step {}", {}, None),
        ("no marker", {}, None),
    ],
)
def test_the_step_time_is_only_for_the_recorders_own_steps(name, flags, expected, tmp_path):
    trace = recorded(tmp_path, "torch", {"step_ms": [8]}, name)
    logged = traceutil.attribute(trace, **flags).to_dict()["logged"]
    assert (logged and logged["step_ms"]) == expected


def test_a_slow_step_that_was_not_timed_is_not_the_profilers_cost(tmp_path):
    trace = recorded(tmp_path, "torch", {"step_ms": [9.5] * 5}, steps_ms=[10, 10, 10, 40, 10])
    result = traceutil.attribute(trace)
    assert result.to_dict()["logged"] is None
    assert "logged_time_unlike" in codes(result)
    assert traceutil.attribute(trace, steps=":3").to_dict()["logged"]["profiler_ms"] == 0.5
    given = traceutil.attribute(trace, logged_step_ms=9.5)
    assert given.to_dict()["logged"]["profiler_ms"] == 6.5
    assert "logged_time_unlike" in codes(given)


def test_a_time_that_is_nearer_the_traced_mean_than_the_median_is_used(tmp_path):
    trace = recorded(tmp_path, "torch", {"step_ms": [10, 15, 10, 10, 9]}, steps_ms=[10] * 4 + [16])
    assert traceutil.attribute(trace).to_dict()["logged"]["step_ms"] == 10.8


@pytest.mark.parametrize(
    ("steps", "expected"), [(None, 25), ("0:", 25), ("-3:", 25), (":99", 25), ("-2:", None)]
)
def test_an_uneven_time_is_set_aside_only_if_steps_are_left_out(steps, expected, tmp_path):
    trace = recorded(tmp_path, "torch", {"step_ms": [15, 45, 15]}, steps_ms=[30, 30, 30])
    result = traceutil.attribute(trace, steps=steps)
    logged = result.to_dict()["logged"]
    assert (logged and logged["step_ms"]) == expected
    assert ("logged_time_unlike" in codes(result)) == (expected is None)


@pytest.mark.parametrize(
    ("step_ms", "code"),
    [([10, 10, 70, 10, 10], "logged_time_unlike"), ([6] * 5, "logged_ignored")],
    ids=["with an evaluation", "under the kernels' 9 ms"],
)
def test_timed_steps_that_did_other_work_are_no_base_for_gains(step_ms, code, tmp_path):
    result = traceutil.attribute(recorded(tmp_path, "torch", {"step_ms": step_ms}))
    assert result.to_dict()["logged"] is None
    assert code in codes(result)


@pytest.mark.parametrize(("memory", "is_used"), [("Pageable", True), ("Pinned", False)])
def test_only_a_pageable_copy_may_be_far_quicker_without_the_profiler(memory, is_used, tmp_path):
    timeline, process = one_gpu()
    for start in range(MS, 31 * MS, 10 * MS):
        process.range(f"ProfilerStep#{start // (10 * MS)}", start, start + 10 * MS)
        process.copy("h2d", start + MS, start + 6 * MS, launch=(start + MS - 5 * US, start + MS))
        prompt(process, GEMM, start + 6 * MS, start + 10 * MS)
    [path] = write_kineto(timeline, tmp_path)
    trace = json.loads(path.read_text().replace("Pinned", memory))
    path.write_text(json.dumps({"traceutil": {"step_ms": [6] * 5}} | trace))
    assert ("logged_ignored" not in codes(traceutil.attribute(path))) == is_used


def test_a_stall_among_the_timed_steps_counts_and_is_flagged(store):
    store.load_events([launch(1), kernel(3)], traceutil={"step_ms": [10, 10, 70]})
    assert store.column("SELECT logged_step_ms FROM process") == [30]
    assert store.warnings == ["uneven_timing"]


def test_a_stall_in_the_warm_up_is_not_the_hosts_usual_time(store):
    store.load_events([launch(1), kernel(3)], traceutil={"host_ms": [70, 4, 5]})
    assert store.column("SELECT logged_host_ms FROM process") == [5]


def test_the_recorders_time_is_not_doubted_for_its_unit(tmp_path):
    trace = recorded(tmp_path, "torch", {"step_ms": [9.5]}, steps_ms=[10, 10, 10, 400, 10])
    assert codes(traceutil.attribute(trace)) & {"logged_ignored", "logged_time_unlike"} == {
        "logged_time_unlike"
    }


@pytest.mark.parametrize("facts", [3, {"step_ms": [-1]}, {"step_ms": []}, {"memory": [{}]}])
def test_malformed_facts_count_as_absent(store, facts):
    store.load_events([launch(1), kernel(3)], traceutil=facts)
    assert store.column("SELECT logged_step_ms FROM process") == [None]
