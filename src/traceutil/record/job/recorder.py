"""Takes a process through the plan: skip, time, warm up, record, save."""

from __future__ import annotations

import multiprocessing.util
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch

from .garbage import CollectionRanges
from .mailbox import Mailbox, ProcessStatus
from .measure import HostClock, StepClock, peak_memory
from .profilers import CannotRecordError, NsysProfiler, TorchProfiler
from .updates import UpdateCounter

_HOST_STEPS = 3  # the last of the warm-up


class Recorder:
    """No public method raises an error."""

    def __init__(self, mailbox: Mailbox) -> None:
        self.is_done = False
        self._mailbox, self._plan = mailbox, mailbox.plan()
        self._updates, self._status = UpdateCounter(), ProcessStatus()
        self._is_busy = self._job_profiles = False
        self._thread: int | None = None
        self._clock: StepClock | None = None
        self._host_clock = HostClock()
        self._collections: CollectionRanges | None = None
        self._profiler: TorchProfiler | NsysProfiler | None = None
        self._facts: dict[str, Any] = {}
        self._first_marked: int | None = None

    def optimizer_stepped(self, optimizer: Any) -> None:
        with self._contained():
            if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
                return
            if self._job_profiles:
                raise CannotRecordError("the job runs its own profiler")
            # What is started inside a backward pass ends with it.
            if torch._C._current_graph_task_id() != -1:
                raise CannotRecordError("the job steps its optimizers inside the backward pass")
            if self._thread is None:
                self._thread = threading.get_ident()
                self._mailbox.post(self._status)
                # A forked multiprocessing.Process ends without atexit.
                multiprocessing.util.Finalize(None, self.process_ends, exitpriority=0)
            # A profiler belongs to the thread that started it.
            if self._thread == threading.get_ident() and self._updates.is_ended_by(optimizer):
                self._step_ended(self._updates.count)

    def job_starts_profiler(self) -> None:
        """Only one can run, and the job's comes first."""
        if self._is_busy or self.is_done:
            return
        self._job_profiles = True
        if self._thread is not None:
            with self._contained():
                self._finish()
                raise CannotRecordError("the job runs its own profiler")

    def job_stops_profiler(self) -> None:
        self._job_profiles = False

    def process_ends(self) -> None:
        if not self.is_done and self._thread is not None:
            with self._contained():
                self._finish()

    def forked(self) -> None:
        """A child of a process that trains is a loader's worker, or some other helper."""
        if self._thread is None:
            return
        self.is_done = True
        self._leave_collections()
        if self._profiler:
            with suppress(Exception):
                torch.autograd._enable_record_function(False)
                if self._plan.stacks:
                    sys.setprofile(None)

    def _step_ended(self, step: int) -> None:
        plan = self._plan
        if self._profiler is None:
            self._host_clock.step_ended()
            if step >= plan.skip:
                self._time(step)
            elif step >= plan.skip - _HOST_STEPS:
                self._host_clock.step_begins()
            return
        if self._first_marked is None:
            self._first_marked = step + 1
            self._profiler.start(self._facts)
            self._collections = CollectionRanges()
        if self._status.recorded < plan.steps:
            self._status.recorded = step + 1 - self._first_marked
            self._profiler.mark(step + 1 if self._status.recorded < plan.steps else None)
        if step + 1 >= self._first_marked + plan.steps + self._profiler.steps_after:
            self._finish()
            self._mailbox.say("the recording is done. Its report follows when the job ends.")

    def _time(self, step: int) -> None:
        self._clock = self._clock or StepClock()
        self._clock.mark(step)
        if step < self._plan.skip + self._plan.steps:
            return
        times = {"step_ms": self._clock.step_ms(), "host_ms": self._host_clock.step_ms}
        self._facts = {**times, "memory": peak_memory(), **_place()}
        if self._plan.profiler == "nsys":
            self._profiler = NsysProfiler(self._mailbox)
        else:
            self._profiler = TorchProfiler(self._mailbox, self._plan.stacks)
        self._profiler.prepare()

    def _leave_collections(self) -> None:
        if self._collections:
            self._collections.stop()

    def _finish(self) -> None:
        self.is_done = True
        self._leave_collections()
        self._status.steps = self._updates.count
        if self._profiler:
            self._profiler.stop()
            if self._status.recorded:
                self._status.trace = self._profiler.save()
        self._profiler = None
        self._mailbox.post(self._status)

    @contextmanager
    def _contained(self) -> Iterator[None]:
        self._is_busy = True
        try:
            yield
        except Exception as error:
            # The job's handler of a signal may raise at any moment, and that error is the job's.
            if _is_from_signal_handler(error):
                raise
            self._give_up(error)
        finally:
            self._is_busy = False

    def _give_up(self, error: Exception) -> None:
        self.is_done = self._status.gave_up = True
        self._leave_collections()
        with suppress(Exception):
            if self._profiler:
                self._profiler.stop()
        self._profiler = None
        with suppress(Exception):
            self._mailbox.post(self._status)
        why = str(error) if isinstance(error, CannotRecordError) else _brief(error)
        self._mailbox.say(f"warning: the recording stopped: {why}. The job goes on.")


def _place() -> dict[str, int | None]:
    group = torch.distributed
    if group.is_available() and group.is_initialized():
        return {"rank": group.get_rank(), "world_size": group.get_world_size()}
    return {"rank": None, "world_size": None}


def _brief(error: Exception) -> str:
    """Without a file's name, so that all ranks say the same."""
    if isinstance(error, OSError) and error.errno:
        return f"a file cannot be written ({os.strerror(error.errno)})"
    first_line = str(error).partition("\n")[0].rstrip(".")
    return f"{type(error).__name__}: {first_line}"


def _is_from_signal_handler(error: Exception) -> bool:
    handlers = [signal.getsignal(number) for number in range(1, signal.NSIG)]
    codes = {getattr(getattr(each, "func", each), "__code__", None) for each in handlers}
    return any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__))
