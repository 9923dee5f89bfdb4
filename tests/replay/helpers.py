"""Timelines whose replay can be worked out on paper."""

from fixtures.timeline import Timeline
from tests.analysis import helpers as h
from tests.analysis.helpers import MS, US
from traceutil.replay.targets import parse_speedup


def after(document, predictor, *speedups):
    change = tuple(parse_speedup(each).effect(predictor.graph, document) for each in speedups)
    return predictor.after_ms(change, 0)


def loop(*, kernels, kernel_us, host_us, sync=None, tail_us=0, steps=4, queue=None, name=h.GEMM):
    """Steps of equal kernels. After `sync`, the host works for `tail_us` before the next step."""
    timeline = Timeline()
    process = timeline.process()
    host, ends = MS, [0]
    for step in range(steps):
        start = host
        for _ in range(kernels):
            called = host + host_us * US - 2 * US
            host = max(called + 2 * US, ends[-queue] if queue and len(ends) > queue else 0)
            ends.append(max(host, ends[-1]) + kernel_us * US)
            process.kernel(name, ends[-1] - kernel_us * US, ends[-1], launch=(called, host))
        if sync:
            process.call(sync, host, max(host, ends[-1]) + 5 * US)
            host = max(host, ends[-1]) + 5 * US
        host += tail_us * US
        process.range(f"step {step}", start, host)
    return timeline


def run_and_await(processes, now, rank, name, end, **keywords):
    """`now` has each host's time, and moves on to the kernel's end."""
    launch = (now[rank], now[rank] + 5 * US)
    processes[rank].kernel(name, launch[1], end, launch=launch, **keywords)
    processes[rank].call("cudaDeviceSynchronize", launch[1], end)
    now[rank] = end


def stop_capture(process, step):
    """At the start of that step."""
    end_ns = next(each.start_ns for each in process.ranges if each.name == f"ProfilerStep#{step}")
    process.ranges = [each for each in process.ranges if each.start_ns < end_ns]
    process.calls = [each for each in process.calls if each.start_ns < end_ns]
    launched = {each.correlation for each in process.calls}
    process.activities = [each for each in process.activities if each.correlation in launched]
