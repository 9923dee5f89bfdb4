"""What a loader that works in the background allows. The graph holds only the wait for it."""

import re
from math import prod
from statistics import fmean

import numpy as np

from traceutil.replay.changes import Change, ScaleHost
from traceutil.replay.graph import HOST_CAUSES, LOADER, Graph
from traceutil.results.document import Document

_IN_BACKGROUND = re.compile(r"^\[DALI\]|dali/plugin/|_MultiProcessingDataLoaderIter")
# In fewer, refilling DALI's queue of two batches may be much of its work.
_LEAST_STEPS = 10


def loader_floor_ms(document: Document, change: Change = ()) -> float:
    """The least that steps can average after the change, or 0 if the window does not show it."""
    return loader_work_ms(document, change) if (document.window.steps or 0) >= _LEAST_STEPS else 0


def loader_work_ms(document: Document, change: Change = ()) -> float:
    """The loader's own work a step after the change. It belongs to no phase."""
    effects = [
        each
        for each in change
        if isinstance(each, ScaleHost) and LOADER in each.causes and not each.phase
    ]
    times = [
        min(gpu.loader_work_ms or 0, document.period_ms)
        * prod(
            each.loader_left or each.left
            for each in effects
            if each.ranks is None or gpu.rank in each.ranks
        )
        for gpu in document.gpus
    ]
    # Ranks that communicate go at the pace of the slowest.
    return max(times) if document.points("comm") > 0 else fmean(times)


def wait_left(loader_left: float, rank: int | None, graph: Graph, document: Document) -> float:
    """What remains, at best, of the wait for a faster loader.

    One in the background may work all through the step, and all that it saves comes off the wait.
    """
    idle_points = document.points("idle.data_loading")
    if loader_left >= 1 or 2 * background_wait_points(document) <= idle_points:
        return loader_left
    # The host waits longer than the GPU, which still has work at first.
    waits_ns = graph.host.ns * (graph.host.cause == HOST_CAUSES.index(LOADER))
    by_gpu_ns = np.bincount(graph.events.gpu[graph.host.event], waits_ns, len(graph.gpus))
    longest_ns = max(
        (
            float(ns) / max(1, gpu.periods)
            for ns, gpu in zip(by_gpu_ns, graph.gpus, strict=True)
            if rank in (None, gpu.rank)
        ),
        default=0,
    )
    share = max(idle_points / 100, longest_ns / 1e6 / document.period_ms)
    return max(0, 1 - (1 - loader_left) / share)


def background_wait_points(document: Document) -> float:
    """Unlike loading in the step's own thread, this wait grows as the rest of the step shrinks."""
    return sum(
        each.points
        for each in document.idle
        if each.id == "idle.data_loading" and _IN_BACKGROUND.search(each.host_activity or "")
    )
