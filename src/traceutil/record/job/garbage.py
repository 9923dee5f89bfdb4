"""Puts a range around Python's collections, which no profiler records without stacks."""

from __future__ import annotations

import gc
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import torch


class CollectionRanges:
    """The callback runs no Python code.

    A signal that came during the collection would be handled in that code, and the collector
    discards what a callback raises, such as the job's SystemExit.
    """

    def __init__(self) -> None:
        # record_function is an operator, which a compiler at work would trace into its graph.
        marker = torch._C._profiler._RecordFunctionFast("Python GC")

        class Phases:
            start = _calling(marker.__enter__)
            stop = _calling(partial(marker.__exit__, None, None, None))

        # The collector passes "start" or "stop", and its details serve as getattr's default.
        self._callback = partial(getattr, Phases())
        gc.callbacks.append(self._callback)

    def stop(self) -> None:
        with suppress(ValueError):
            gc.callbacks.remove(self._callback)


def _calling(action: Callable[[], object]) -> property:
    """An attribute whose every reading calls `action`, through built-in functions alone."""
    return property(partial(next, iter(action, object())))
