"""What a change saves if nothing else becomes the limit."""

from statistics import fmean

import numpy as np

from traceutil.replay.changes import Balance, Change, Changer, Scale, ScaleHost
from traceutil.replay.graph import ORDINARY, Floats, Graph
from traceutil.results.document import Document

_ORDINARY_ROWS = ("idle.launch_bound", "idle.host_sync")


def subtracted_ms(change: Change, graph: Graph, document: Document) -> float:
    """The mean GPU's ledger rows, each scaled by its speed-up. Negative for a slowdown."""
    changer = Changer(graph)
    idle_left: dict[str, float] = {}
    for effect in change:
        if isinstance(effect, ScaleHost):
            share = float(changer.on_ranks(effect.ranks).mean())
            for cause in effect.causes:
                for row in _ORDINARY_ROWS if cause == ORDINARY else [f"idle.{cause}"]:
                    idle_left[row] = idle_left.get(row, 1) * (1 - share * (1 - effect.left))
    saved_ms = _saved_ms(_owned_a_step_ns(graph), change, graph, changer)
    if any(isinstance(effect, Balance) for effect in change):
        work_ms = [gpu.gpu_work_ms or 0 for gpu in document.gpus]
        saved_ms += max(work_ms) - fmean(work_ms)
    idle_points = sum(document.points(row) * (1 - share) for row, share in idle_left.items())
    return saved_ms + idle_points / 100 * document.period_ms


def unreplayed_ms(change: Change, graph: Graph) -> float:
    """The part of that saving in GPU work which the graph lacks, such as a loader's."""
    events, is_work = graph.events, graph.events.work_class >= 0
    owned_ns = _owned_a_step_ns(graph)
    replayed_ns = np.zeros_like(owned_ns)
    place = events.work_class[is_work], events.gpu[is_work]
    np.add.at(replayed_ns, place, events.duration_ns[is_work])
    replayed_ns /= [gpu.periods for gpu in graph.gpus]
    lacking_ns = np.maximum(owned_ns - replayed_ns, 0)
    # A send owns its pipeline's bubble too, which the graph holds as edges.
    lacking_ns[[work.owner == "comm_exposed" for work in graph.classes]] = 0
    return _saved_ms(lacking_ns, change, graph, Changer(graph))


def _owned_a_step_ns(graph: Graph) -> Floats:
    return np.divide(graph.owned_ns(), [gpu.window_periods for gpu in graph.gpus])


def _saved_ms(ns: Floats, change: Change, graph: Graph, changer: Changer) -> float:
    """Of the mean GPU, from times by class and GPU."""
    left = np.ones_like(ns)
    for effect in change:
        if isinstance(effect, Scale):
            left *= changer.kept(effect, graph.classes)
    return float((ns * (1 - left)).sum(axis=0).mean()) / 1e6
