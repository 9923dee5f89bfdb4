"""CUDA_LAUNCH_BLOCKING=1, left on after debugging."""

from dataclasses import replace

import pytest

import traceutil
from fixtures.timeline import Activity
from tests.analysis import helpers as h
from tests.analysis.helpers import MS, US
from tests.replay.helpers import after, loop


def serial(first_ms=0.2):
    """Fifty kernels of 200 µs a step. Each costs the host 100 µs, and its launch awaits it."""
    timeline, process = h.one_gpu()
    host = MS
    for step in range(4):
        start = host
        for index in range(50):
            name, ns = (h.ADD, 200 * US) if index else (h.GEMM, round(first_ms * MS))
            runs = host + 95 * US
            process.kernel(name, runs, runs + ns, launch=(runs - 10 * US, runs + ns + 5 * US))
            host = runs + ns + 5 * US
        process.range(f"step {step}", start, host)
    return timeline


def test_the_host_is_blocked_while_its_kernel_runs(write, replayed, profiler):
    run = replayed(write(serial(), profiler))
    assert run[0].gpus[0].host_work_ms == pytest.approx(5, abs=0.01)
    assert after(*run, "compute=2") == pytest.approx(10, abs=0.1)


def test_the_variable_is_named_and_unsetting_it_hides_the_host(write, profiler):
    result = traceutil.attribute(write(serial(), profiler))
    assert h.ms(result, "idle.host_sync") == pytest.approx(5, abs=0.1)
    first = result.findings.iloc[0]
    assert "CUDA_LAUNCH_BLOCKING" in first.fix
    assert (first.step_ms_after, first.basis) == (pytest.approx(10, abs=0.1), "at_best")


def test_a_long_kernels_first_launch_loads_nothing(write):
    assert h.ms(traceutil.attribute(write(serial(first_ms=100)), steps="0:"), "idle.compile") == 0


def test_launches_into_a_full_queue_last_as_long_but_await_other_kernels(write):
    timeline = loop(kernels=1500, kernel_us=100, host_us=10, queue=1024)
    gpu = traceutil.attribute(write(timeline)).gpus.iloc[0]
    assert gpu.host_blocked_ms == gpu.host_queue_full_ms > 100


def test_a_graphs_launch_may_outlast_its_kernels(write):
    timeline, process = h.one_gpu()
    for start in range(MS, 49 * MS, 12 * MS):
        correlation = process.call("cudaGraphLaunch", start, start + 12 * MS - US)
        for at in range(start + 100 * US, start + 11 * MS, 200 * US):
            process.activities.append(Activity("kernel", h.GEMM, at, at + 100 * US, 7, correlation))
    assert h.ms(traceutil.attribute(write(timeline)), "idle.host_sync") == 0


def test_communication_may_hide_once_launches_do_not_block(write):
    timeline = serial()
    process = timeline.processes[0]
    process.activities = [
        replace(each, name=h.ALL_REDUCE, stream=20) if index % 5 == 4 else each
        for index, each in enumerate(process.activities)
    ]
    findings = traceutil.attribute(write(timeline)).findings
    assert (findings.id[0], findings.step_ms_after[0]) == (
        "idle.host_sync",
        pytest.approx(8, abs=0.2),
    )
    assert "comm.all_reduce" not in set(findings.id)
