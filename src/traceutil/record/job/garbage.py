"""Puts a range around Python's full collections, which no profiler records without stacks."""

from __future__ import annotations

import gc
from collections.abc import Callable
from contextlib import ExitStack, suppress

import torch

_OLDEST = 2  # the younger generations are collected often, and briefly


class CollectionRanges:
    def __init__(self, open_range: Callable[[ExitStack, str], None]) -> None:
        self._open_range, self._range = open_range, ExitStack()
        # A collection can begin inside compiled code, where the callback would be compiled too.
        self._callback = torch.compiler.disable(self._collecting)
        gc.callbacks.append(self._callback)

    def stop(self) -> None:
        with suppress(ValueError):
            gc.callbacks.remove(self._callback)

    def _collecting(self, phase: str, details: dict[str, int]) -> None:
        with suppress(Exception):
            if phase == "stop":
                self._range.close()
            elif details["generation"] == _OLDEST:
                self._open_range(self._range, "Python GC")
