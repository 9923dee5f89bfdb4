"""Connects a recorder to torch. No module gets a hook, since torch.compile would see it."""

from __future__ import annotations

import atexit
import functools
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from .mailbox import Mailbox
from .recorder import Recorder


def attach(folder: str) -> None:
    mailbox = Mailbox(Path(folder))
    try:
        mailbox.claim("torch")
        recorder = Recorder(mailbox)
        _watch_profilers(recorder)
        _hide_job_markers(recorder)
        _watch_optimizers(recorder, mailbox)
    except Exception as error:
        _refuse(mailbox, error)
        return
    atexit.register(recorder.process_ends)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=recorder.forked)


def _refuse(mailbox: Mailbox, error: Exception) -> None:
    mailbox.say(f"warning: cannot record with torch {torch.__version__}: {error}. The job goes on.")
    mailbox.claim("refusal")


def _watch_profilers(recorder: Recorder) -> None:
    def announce(module: Any, name: str, tell: Callable[[], None]) -> None:
        function = getattr(module, name)

        def call(*args: Any, **kwargs: Any) -> Any:
            tell()
            return function(*args, **kwargs)

        setattr(module, name, call)

    # Every profiler of torch's begins and ends with one of these.
    profiler, legacy = torch.autograd.profiler, getattr(torch.autograd, "profiler_legacy", None)
    announce(profiler, "_prepare_profiler", recorder.job_starts_profiler)
    announce(profiler, "_run_on_profiler_start", recorder.job_starts_profiler)
    announce(profiler, "_run_on_profiler_stop", recorder.job_stops_profiler)
    if legacy:
        announce(legacy, "_enable_profiler_legacy", recorder.job_starts_profiler)
        announce(legacy, "_disable_profiler_legacy", recorder.job_stops_profiler)


def _hide_job_markers(recorder: Recorder) -> None:
    """A profiler that is only waiting marks its steps too, and they would cross the recorder's."""
    profile: Any = torch.profiler.profile
    inner = profile.step

    @functools.wraps(inner)
    def step(self: Any) -> None:
        with recorder.hiding_ranges():
            inner(self)

    profile.step = step


class _Watch(SimpleNamespace):
    """All that a wrapped `step` refers to. cloudpickle saves it with a job's optimizer class."""

    def __reduce__(self) -> tuple[Any, ...]:
        return SimpleNamespace, (), {"recorder": SimpleNamespace(is_done=True)}


def _watch_optimizers(recorder: Recorder, mailbox: Mailbox) -> None:
    """Wraps each class's `step` from outside.

    The public hooks run inside the optimizer's own range, which a step's marker would then cross.
    """
    add_range = torch.optim.Optimizer.profile_hook_step
    is_compiling = torch.compiler.is_compiling
    running = threading.local()

    def watched(inner: Callable[..., Any], optimizer_at: int) -> Callable[..., Any]:
        watch = _Watch(recorder=recorder, running=running)

        @functools.wraps(inner)
        def step(*args: Any, **kwargs: Any) -> Any:
            if is_compiling() or watch.recorder.is_done or vars(watch.running):
                return inner(*args, **kwargs)
            # An optimizer may step others, or its base class.
            watch.running.step = True
            try:
                result = inner(*args, **kwargs)
            finally:
                del watch.running.step
            if not watch.recorder.is_done:
                watch.stepped(args[optimizer_at])
            return result

        try:
            from torch._dynamo.eval_frame import skip_code

            # Inlined into a graph, `step` adds nothing. After a graph break it is plain Python.
            skip_code(step.__code__)  # type: ignore[attr-defined]
            watch.stepped = torch.compiler.disable(recorder.optimizer_stepped)
        except Exception as error:
            _refuse(mailbox, error)
            return inner
        return step

    @functools.cache
    def on_first_optimizer() -> None:
        with suppress(OSError):
            mailbox.claim("optimizer")
        # After an overflow it skips the optimizer, but the step has ended all the same.
        with suppress(AttributeError):
            scaler: Any = torch.amp.GradScaler
            scaler._maybe_opt_step = watched(scaler._maybe_opt_step, 1)

    def hook(function: Callable[..., Any]) -> Callable[..., Any]:
        on_first_optimizer()
        return watched(add_range(function), 0)

    torch.optim.Optimizer.profile_hook_step = staticmethod(hook)
