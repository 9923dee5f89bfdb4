"""Takes a process through the plan: skip, time, warm up, record, save."""

from __future__ import annotations

import multiprocessing.util
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch

from .garbage import CollectionRanges
from .mailbox import Mailbox, ProcessStatus
from .measure import HostClock, StepClock, peak_memory
from .profilers import CannotRecordError, NsysProfiler, TorchProfiler
from .updates import UpdateCounter

_HOST_STEPS = 3  # the last of the warm-up


class _AtThreadEnd:
    """As a thread's local value, it calls back from that thread while it ends."""

    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback = callback

    def __del__(self) -> None:
        self._callback()


class Recorder:
    """No public method raises an error."""

    def __init__(self, mailbox: Mailbox) -> None:
        self.is_done = False
        self._mailbox, self._plan = mailbox, mailbox.plan()
        self._updates, self._status = UpdateCounter(), ProcessStatus()
        self._is_busy = self._job_profiles = self._has_stepped = self._is_hiding = False
        # A profiler belongs to the thread that started it, and crashes in any other.
        self._thread: int | None = None
        self._of_thread = threading.local()
        self._error_elsewhere: Exception | None = None  # for the profiler's thread to act on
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
            if self._error_elsewhere:
                raise self._error_elsewhere
            if self._job_profiles:
                raise CannotRecordError("the job runs its own profiler")
            # What is started inside a backward pass ends with it.
            if torch._C._current_graph_task_id() != -1:
                raise CannotRecordError("the job steps its optimizers inside the backward pass")
            if not self._has_stepped:
                self._has_stepped = True
                self._mailbox.post(self._status)
                # A forked multiprocessing.Process ends without atexit.
                multiprocessing.util.Finalize(None, self.process_ends, exitpriority=0)
            if self._thread is None:
                self._thread = threading.get_ident()
                self._of_thread.end = _AtThreadEnd(self._thread_ends)
            nodes_made = torch.autograd._get_sequence_nr()
            if self._is_own_thread() and self._updates.is_ended_by(optimizer, nodes_made):
                self._step_ended(self._updates.count)

    def job_starts_profiler(self) -> None:
        """Only one can run, and the job's comes first."""
        if self._is_busy or self.is_done:
            return
        self._job_profiles = True
        self._show_ranges()
        if self._has_stepped:
            with self._contained():
                if self._is_own_thread():
                    self._finish()
                raise CannotRecordError("the job runs its own profiler")

    def job_stops_profiler(self) -> None:
        self._job_profiles = False

    @contextmanager
    def hiding_ranges(self) -> Iterator[None]:
        """Until the job starts its own profiler, whose ranges they then are."""
        if self._profiler and not self.is_done and self._is_own_thread():
            self._is_hiding = True
            torch.autograd._enable_record_function(False)
        try:
            yield
        finally:
            self._show_ranges()

    def _show_ranges(self) -> None:
        if self._is_hiding and self._is_own_thread():
            self._is_hiding = False
            torch.autograd._enable_record_function(True)

    def process_ends(self) -> None:
        if not self.is_done and self._has_stepped:
            with self._contained():
                self._finish()

    def forked(self) -> None:
        """A child of a process that trains is a loader's worker, or some other helper."""
        if not self._has_stepped:
            return
        self.is_done = True
        self._leave_collections()
        self._mute_profiler()

    def _mute_profiler(self) -> None:
        """Where its session is another's by now, and stopping it would crash."""
        if self._profiler:
            with suppress(Exception):
                torch.autograd._enable_record_function(False)
                if self._plan.stacks:
                    sys.setprofile(None)

    def _is_own_thread(self) -> bool:
        return self._thread == threading.get_ident()

    def _thread_ends(self) -> None:
        if self.is_done or not self._is_own_thread():
            return
        if self._profiler:
            with self._contained():
                self._finish()
                raise CannotRecordError("the thread that trained has ended")
        self._thread = None

    def _step_ended(self, step: int) -> None:
        plan = self._plan
        if self._profiler is None:
            if step > 1:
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
            # The user may end the job on these words, so only the last to save says them.
            if self._mailbox.have_all_saved():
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
        self._status.has_profiler = True
        self._mailbox.post(self._status)
        self._profiler.prepare()

    def _leave_collections(self) -> None:
        if self._collections:
            self._collections.stop()

    def _finish(self) -> None:
        if self._error_elsewhere:
            raise self._error_elsewhere
        self.is_done = True
        self._leave_collections()
        self._status.steps = self._updates.count
        if self._profiler and self._is_own_thread():
            if self._status.recorded:
                self._mailbox.say("saving the recording. The job waits meanwhile.")
            self._profiler.stop()
            if self._status.recorded:
                self._status.trace = self._profiler.save()
        elif self._plan.profiler == "torch":
            self._status.recorded = 0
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
        if self._profiler and not self._is_own_thread():
            self._error_elsewhere = error
            return
        self.is_done = self._status.gave_up = True
        self._leave_collections()
        with suppress(Exception):
            if self._error_elsewhere:
                self._mute_profiler()
            elif self._profiler:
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
