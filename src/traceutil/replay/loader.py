"""What a loader that works in the background allows. The graph holds only the wait for it."""

import re
from math import prod
from statistics import fmean

from traceutil.replay.changes import Change, ScaleHost
from traceutil.replay.graph import LOADER
from traceutil.results.document import Document

_IN_BACKGROUND = re.compile(r"^\[DALI\]|dali/plugin/|_MultiProcessingDataLoaderIter")


def loader_floor_ms(document: Document, change: Change = ()) -> float:
    """The loader's own work a step after the change, or 0 if the trace does not show it."""
    effects = [each for each in change if isinstance(each, ScaleHost) and LOADER in each.causes]
    floors = [
        min(gpu.loader_work_ms or 0, document.period_ms)
        * prod(each.left for each in effects if each.ranks is None or gpu.rank in each.ranks)
        for gpu in document.gpus
    ]
    # Ranks that communicate go at the pace of the slowest.
    return max(floors) if document.points("comm") > 0 else fmean(floors)


def background_wait_points(document: Document) -> float:
    """Unlike loading in the step's own thread, this wait grows as the rest of the step shrinks."""
    return sum(
        each.points
        for each in document.idle
        if each.id == "idle.data_loading" and _IN_BACKGROUND.search(each.host_activity or "")
    )
