"""What a step time from without the profiler shows of the host, and what it does not."""

import json

import pytest

import traceutil
from tests.analysis import helpers as h
from tests.analysis.helpers import MS, US
from tests.analysis.test_real_captures import CAPTURES
from tests.replay.helpers import loop


def recorded(write, timeline, **facts):
    [path] = write(timeline, "torch")
    trace = json.loads(path.read_text().replace('"step ', '"ProfilerStep#'))
    path.write_text(json.dumps({"traceutil": facts} | trace))
    return path


def slowed_by_profiler():
    """10 ms of unfused kernels a step, which the traced host launches in 15."""
    return loop(kernels=50, kernel_us=200, host_us=300, name=h.ADD)


def flat(result):
    return " ".join(result.render("markdown").split())


def test_a_timed_host_lets_faster_kernels_gain(write):
    trace = recorded(write, slowed_by_profiler(), step_ms=[10], host_ms=[90, 6, 6])
    result = traceutil.attribute(trace)
    first = result.to_dict()["findings"][0]
    assert first["id"] == "memory_bound.unfused"
    assert first["step_ms_after"] == pytest.approx(6, rel=0.02)
    assert "the host needs at most 6.00 ms" in flat(result)
    assert "slowest that fits" not in flat(result)


@pytest.mark.parametrize("host_ms", [[], [10.5]])
def test_an_untimed_host_that_keeps_up_is_not_called_the_limit(write, host_ms):
    trace = recorded(write, slowed_by_profiler(), step_ms=[10], host_ms=host_ms)
    result = traceutil.attribute(trace)
    assert result.to_dict()["replay"]["host_may_be_faster"]
    assert "10.0 → 5.0" in flat(result)
    assert "the host limits" not in flat(result)
    assert "With a host twice as fast, 5.0" in flat(traceutil.whatif(trace, "compute=4"))


def test_a_host_that_sets_the_logged_pace_is_known_by_it(write):
    trace = recorded(write, slowed_by_profiler(), step_ms=[12], host_ms=[6])
    assert not traceutil.attribute(trace).to_dict()["replay"]["host_may_be_faster"]
    assert traceutil.whatif(trace, "compute=4").step_ms == pytest.approx(12, rel=0.02)


def stalled(stall):
    """10 ms of kernels a step, after 30 in the loader or in a pageable copy."""
    timeline, process = h.one_gpu()
    for start in range(MS, 160 * MS, 40 * MS):
        process.range(f"step {start // (40 * MS)}", start, start + 40 * MS)
        ready = start + 30 * MS
        if stall == "loader":
            process.range("data loading", start + US, ready - 10 * US)
        else:
            launch = (start + US, ready - 10 * US)
            process.copy("d2h", start + 5 * US, ready - 12 * US, launch=launch, size=10**8)
        h.prompt(process, h.GEMM, ready, ready + 10 * MS - 10 * US)
        process.call("cudaDeviceSynchronize", ready + US, ready + 10 * MS - 5 * US)
    return timeline


def test_a_shorter_logged_step_shortens_the_loaders_wait_and_not_the_kernels(write):
    result = traceutil.attribute(write(stalled("loader")), logged_step_ms=25)
    assert result.to_dict()["logged"]["stalls_percent"] == pytest.approx(50, abs=1)
    assert result.findings.step_ms_after[0] == pytest.approx(10, rel=0.02)


def test_a_pageable_copy_longer_than_the_logged_step_is_still_a_finding(write):
    [path] = write(stalled("copy"), "torch")
    path.write_text(path.read_text().replace("Pinned", "Pageable"))
    result = traceutil.attribute(path, logged_step_ms=25)
    assert result.findings.id[0] == "copy.pageable"
    assert result.findings.step_ms_after[0] == pytest.approx(15, rel=0.02)
    assert "pageable copies are taken to last 50%" in flat(result)


def test_a_single_gpu_has_no_collectives_to_blame(write):
    trace = write(slowed_by_profiler())
    assert "so the rest is in kernels." in flat(traceutil.attribute(trace, logged_step_ms=8))
    assert "No host" not in flat(traceutil.attribute(trace, logged_step_ms=9.85))


@pytest.mark.parametrize("logged_ms", [9.5, 10.2])
def test_a_logged_step_with_no_room_for_a_stall_gains_nothing_from_ending_it(write, logged_ms):
    result = traceutil.attribute(write(stalled("loader")), logged_step_ms=logged_ms)
    assert "idle.data_loading" not in list(result.findings.id)
    assert "taken to be absent" in flat(result)


def test_the_hosts_time_is_not_given_beside_stalls_that_it_may_lack(write):
    trace = recorded(write, stalled("loader"), step_ms=[39], host_ms=[1])
    assert "needs at most" not in flat(traceutil.attribute(trace))


def test_the_mean_of_uneven_steps_is_not_set_against_the_slow_one(write):
    timeline, _ = h.marked_steps([10, 10, 100, 10, 10])
    trace = recorded(write, timeline, step_ms=[10, 10, 100, 10, 10])
    assert traceutil.attribute(trace).to_dict()["logged"]["step_ms"] == 28
    slow = traceutil.attribute(trace, steps="2:3")
    assert slow.to_dict()["logged"] is None
    assert "may pick the slow ones" in flat(slow)


def test_a_prediction_says_that_it_starts_from_the_logged_step(write):
    unchanged = traceutil.whatif(write(slowed_by_profiler()), {"compute": 1}, logged_step_ms=12)
    assert unchanged.step_ms_before == unchanged.step_ms == pytest.approx(12, rel=0.01)


def test_the_replays_error_on_a_long_stall_goes_with_the_stall():
    # These steps run the same kernels, and differ only in their garbage collections.
    first, second = (
        traceutil.whatif(CAPTURES / "garbage", {"host": 1000}, steps=steps).step_ms
        for steps in ("13:16", "14:17")
    )
    assert second == pytest.approx(first, rel=0.04)
