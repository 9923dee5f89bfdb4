"""What a change saves if nothing else becomes the limit."""

from collections import Counter
from math import prod
from statistics import fmean

import numpy as np

from traceutil.replay.changes import Balance, Change, Changer, EndTurns, Scale, ScaleHost
from traceutil.replay.graph import ORDINARY, Floats, Graph, IdleTime
from traceutil.results.document import Document

_ORDINARY_ROWS = ("idle.launch_bound", "idle.host_sync")
_NEARLY_ALL = 0.9


def subtracted_ms(change: Change, graph: Graph, document: Document) -> float:
    """The mean GPU's ledger rows, each scaled by its speed-up. Negative for a slowdown."""
    saved_ms = _saved_ms(owned_a_step_ns(graph), change, graph)
    # Moving work between GPUs that take turns saves nothing.
    if any(isinstance(effect, Balance) for effect in change) and not document.takes_turns:
        work_ms = [gpu.gpu_work_ms or 0 for gpu in document.gpus]
        saved_ms += max(work_ms) - fmean(work_ms)
    idle_points = sum(idle.points * (1 - _idle_left(idle, change)) for idle in graph.idle)
    return saved_ms + idle_points / 100 * document.period_ms


def _idle_left(idle: IdleTime, change: Change) -> float:
    cause = ORDINARY if idle.row in _ORDINARY_ROWS else idle.row.removeprefix("idle.")
    return prod(
        effect.left
        for effect in change
        if isinstance(effect, ScaleHost)
        and cause in effect.causes
        and effect.phase in (None, idle.phase)
        and (effect.ranks is None or idle.rank in effect.ranks)
    )


def unreplayed_ms(change: Change, graph: Graph) -> float:
    """The part of that saving in GPU work which the graph lacks, such as a loader's."""
    events, is_work = graph.events, graph.events.work_class >= 0
    owned_ns = owned_a_step_ns(graph)
    replayed_ns = np.zeros_like(owned_ns)
    place = events.work_class[is_work], events.gpu[is_work]
    np.add.at(replayed_ns, place, events.duration_ns[is_work])
    replayed_ns /= [gpu.periods for gpu in graph.gpus]
    lacking_ns = np.maximum(owned_ns - replayed_ns, 0)
    # A send owns its pipeline's bubble too, which the graph holds as edges.
    lacking_ns[[work.owner == "comm_exposed" for work in graph.classes]] = 0
    return _saved_ms(lacking_ns, change, graph)


def faster_traffic_ms(change: Change, graph: Graph) -> float:
    """The exposed communication that the change speeds up at all."""
    return _mean_gpu_ms(_exposed_ns(graph) * (_left(change, graph) < 1))


def saved_in_turns_ms(mean_ms: float, change: Change, graph: Graph, document: Document) -> float:
    """While GPUs take turns, what one saves shortens the others' wait too."""
    if EndTurns() in change:
        return mean_ms
    sharing = max(Counter(gpu.rank for gpu in document.gpus).values())
    # In a collective they all work at once.
    together_ms = min(mean_ms, _saved_ms(_exposed_ns(graph), change, graph), key=abs)
    return together_ms + sharing * (mean_ms - together_ms)


def _exposed_ns(graph: Graph) -> Floats:
    owned_ns = owned_a_step_ns(graph)
    owned_ns[[work.owner != "comm_exposed" for work in graph.classes]] = 0
    return owned_ns


def owned_a_step_ns(graph: Graph) -> Floats:
    return np.divide(graph.owned_ns(), [gpu.window_periods for gpu in graph.gpus])


def _saved_ms(ns: Floats, change: Change, graph: Graph) -> float:
    return _mean_gpu_ms(ns * (1 - _left(change, graph)))


def _left(change: Change, graph: Graph) -> Floats:
    """The share of its time that work keeps, by class and GPU."""
    changer, left = Changer(graph), np.ones((len(graph.classes), len(graph.gpus)))
    for effect in change:
        if isinstance(effect, Scale):
            left *= changer.kept(effect, graph.classes)
    return left


def _mean_gpu_ms(by_class_and_gpu_ns: Floats) -> float:
    return float(by_class_and_gpu_ns.sum(axis=0).mean()) / 1e6


def unshared_compute_ms(change: Change, graph: Graph) -> float:
    """What the mean GPU's kernels take if streams overlap as traced. 0 if one stream has them."""
    events = graph.events
    is_compute = np.array([*(work.is_compute for work in graph.classes), False])
    of_streams = np.bincount(events.stream + 1, events.duration_ns * is_compute[events.work_class])
    if np.sort(of_streams)[-len(graph.gpus) :].sum() >= _NEARLY_ALL * of_streams.sum():
        return 0
    return _mean_gpu_ms((owned_a_step_ns(graph) * _left(change, graph))[is_compute[:-1]])
