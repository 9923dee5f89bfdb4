"""The measurements on a GPU, with a stand-in for torch.cuda."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from tests.record.helpers import needs


@pytest.fixture
def gpu(monkeypatch):
    """GPU 1 of 2 is in use. `now_ms` is how far its work has come."""
    needs("torch")
    from traceutil.record.job import measure

    class Event:
        def __init__(self, enable_timing):
            self.is_timed, self.is_complete = enable_timing, False

        def record(self, stream):
            assert stream == "stream of 1"
            self.ms = cuda.now_ms

        def synchronize(self):
            self.is_complete = True

        def elapsed_time(self, end):
            assert self.is_timed and self.is_complete and end.is_complete
            return end.ms - self.ms

    cuda = SimpleNamespace(
        is_initialized=lambda: True,
        device_count=lambda: 2,
        max_memory_allocated=[0, 300].__getitem__,
        max_memory_reserved=[0, 500].__getitem__,
        current_stream="stream of {}".format,
        Event=Event,
    )
    monkeypatch.setattr(measure, "torch", SimpleNamespace(cuda=cuda))
    return measure, cuda


def test_steps_are_timed_on_the_gpu_in_use(gpu):
    measure, cuda = gpu
    clock = measure.StepClock()
    # The end of step 7 was missed.
    for step, cuda.now_ms in (5, 100), (6, 130), (8, 210):
        clock.mark(step)
    assert clock.step_ms() == [30, 40, 40]


def test_a_profiler_stops_on_the_gpu_in_use_once_that_is_done(gpu):
    measure, cuda = gpu
    awaited, current = [], []
    cuda.synchronize = awaited.append
    cuda.device = lambda index: nullcontext(current.append(index))
    with measure.on_drained_gpus():
        assert awaited == current == [1]


def test_peaks_are_those_of_the_gpus_in_use(gpu):
    measure, _ = gpu
    assert measure.peak_memory() == [{"device": 1, "allocated_bytes": 300, "reserved_bytes": 500}]


def test_the_host_is_timed_from_when_the_gpu_has_caught_up(gpu, monkeypatch):
    measure, cuda = gpu
    host = SimpleNamespace(seconds=1, perf_counter=lambda: host.seconds)
    monkeypatch.setattr(measure, "time", host)
    monkeypatch.setattr(cuda.Event, "synchronize", lambda _: setattr(host, "seconds", 5))
    clock, cuda.now_ms = measure.HostClock(), 0
    clock.step_ended()
    clock.step_begins()
    host.seconds += 2
    clock.step_ended()
    clock.step_ended()
    assert clock.step_ms == [2000]
