"""A change to a run, and the durations that it leads to."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

import numpy as np

from traceutil.replay.graph import HOST_CAUSES, LOADER, Flags, Floats, Graph, Ints, WorkClass
from traceutil.replay.network import Durations

HOST_WORK = tuple(cause for cause in HOST_CAUSES if cause != LOADER)


@dataclass(frozen=True)
class Scale:
    """`left` gives the share of its time that each sort of GPU work keeps."""

    left: Callable[[WorkClass], float]
    ranks: Collection[int] | None = None
    is_hidden: bool = False  # the rest of the time is still spent, under other work


@dataclass(frozen=True)
class ScaleHost:
    left: float
    causes: Collection[str] = HOST_WORK
    ranks: Collection[int] | None = None
    phase: str | None = None
    loader_left: float | None = None  # of a background loader's own work, where that differs
    between: Callable[[WorkClass], bool] | None = None  # only from one such launch to the next


@dataclass(frozen=True)
class Balance:
    """Gives each rank, in each step, the mean compute time of all."""

    bias: float = 1  # the whole job's mean over that of the replayed GPUs


@dataclass(frozen=True)
class EvenData:
    """Gives peers the same compute time in every step and microbatch."""

    except_ranks: Collection[int]


@dataclass(frozen=True)
class ScaleGaps:
    left: float


@dataclass(frozen=True)
class DropSyncs:
    pass


@dataclass(frozen=True)
class EndTurns:
    """Has GPUs that take turns work at once."""


@dataclass(frozen=True)
class Subtract:
    """A saving for which the graph has no edge."""

    ms: float
    is_gpu_work: bool = False  # a loader's, which the graph holds only as the wait for it


Effect = Scale | ScaleHost | Balance | EvenData | ScaleGaps | DropSyncs | EndTurns | Subtract
Change = tuple[Effect, ...]

FREE_LOADER: Change = (ScaleHost(0, [LOADER]),)


def scaled_traffic(left: float) -> Scale:
    return Scale(lambda work: left if work.owner == "comm_exposed" else 1)


def scaled_sends(left: float) -> Scale:
    return Scale(lambda work: left if work.collective == "send_recv" else 1)


class Changer:
    """Applies changes to one graph, and remembers each effect's factors."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        events = graph.events
        self._ranks = np.array([gpu.rank for gpu in graph.gpus])
        self.computes = self._of_events(each.is_compute for each in graph.classes)
        self._factors: dict[int, tuple[Effect, Floats]] = {}
        self._gpu_turn = events.gpu * (graph.gpus[0].turns + 1) + events.turn

    def durations(self, change: Change) -> Durations:
        host = self._graph.host.ns
        gaps_left = 1.0
        for effect in change:
            if isinstance(effect, ScaleHost):
                host = host * self._factor(effect)
            elif isinstance(effect, ScaleGaps):
                gaps_left *= effect.left
        events = len(self._graph.events.gpu)
        host_ns = np.bincount(self._graph.host.event, host, events).astype(float)
        return Durations(host_ns, self.work_ns(change), gaps_left, DropSyncs() not in change)

    def work_ns(self, change: Iterable[Effect]) -> Floats:
        """Evening out comes last, so that it spreads the work as it is by then."""
        work = self._graph.events.duration_ns
        for effect in sorted(change, key=lambda each: isinstance(each, Balance)):
            if isinstance(effect, Scale):
                work = work * self._factor(effect)
            elif isinstance(effect, EvenData):
                work = self._evened(work, effect)
            elif isinstance(effect, Balance):
                everyone = np.ones(len(work), dtype=bool)
                work = self._with_even_experts(work, everyone)
                work = self._levelled(work, everyone, self._graph.events.turn, effect.bias)
        return work

    def on_ranks(self, ranks: Collection[int] | None) -> Flags:
        return np.isin(self._ranks, self._ranks if ranks is None else list(ranks))

    def kept(self, effect: Scale, classes: Iterable[WorkClass]) -> Floats:
        """The share of its time that work keeps, by class and GPU."""
        left = np.fromiter(map(effect.left, classes), float)[:, np.newaxis]
        return np.where(self.on_ranks(effect.ranks), left, 1)

    def _factor(self, effect: Scale | ScaleHost) -> Floats:
        if id(effect) not in self._factors:
            self._factors[id(effect)] = effect, self._new_factor(effect)
        return self._factors[id(effect)][1]

    def _new_factor(self, effect: Scale | ScaleHost) -> Floats:
        graph = self._graph
        chosen = self.on_ranks(effect.ranks)[graph.events.gpu]
        if isinstance(effect, Scale):
            left = np.array([*map(effect.left, graph.classes), 1.0])
            return np.where(chosen, left[graph.events.work_class], 1.0)
        if effect.phase:
            chosen &= self._of_events(each.phase == effect.phase for each in graph.classes)
        if effect.between:
            launches = self._of_events(map(effect.between, graph.classes))
            chosen &= launches & np.roll(launches, 1)
        causes = [HOST_CAUSES.index(cause) for cause in effect.causes]
        is_scaled = chosen[graph.host.event] & np.isin(graph.host.cause, causes)
        return np.where(is_scaled, effect.left, 1.0)

    def _of_events(self, of_classes: Iterable[bool]) -> Flags:
        return np.array([*of_classes, False])[self._graph.events.work_class]

    def _evened(self, work: Floats, effect: EvenData) -> Floats:
        events, gpus = self._graph.events, self._graph.gpus
        stage = np.array([gpu.stage or 0 for gpu in gpus])[events.gpu]
        if stage.any():
            # In a pipeline, one long microbatch holds up the rest.
            alike = events.gpu * (len(self._graph.classes) + 1) + events.work_class + 1
            work = np.where(self.computes, _group_means(work, alike), work)
        chosen = ~self.on_ranks(effect.except_ranks)[events.gpu]
        return self._levelled(self._with_even_experts(work, chosen), chosen, stage, 1)

    def _levelled(self, work: Floats, chosen: Flags, group: Ints, bias: float) -> Floats:
        """Scales each GPU's compute in each step to the mean of its group."""
        return _at_group_means(work, chosen & self.computes, self._gpu_turn, group, bias)

    def _with_even_experts(self, work: Floats, chosen: Flags) -> Floats:
        """Levels the compute before each all-to-all, as each waits for its own slowest member."""
        events = self._graph.events
        exchanges = self._of_events(each.collective == "all_to_all" for each in self._graph.classes)
        [ends] = np.nonzero(exchanges & (events.meeting >= 0))
        if not len(ends):
            return work
        order = np.arange(len(work))
        end = ends[np.searchsorted(ends, order).clip(max=len(ends) - 1)]
        is_before = (order < end) & (self._gpu_turn == self._gpu_turn[end])
        return _at_group_means(work, chosen & self.computes & is_before, end, events.meeting[end])


def _at_group_means(
    work: Floats, chosen: Flags, part: Ints, group: Ints, bias: float = 1
) -> Floats:
    """Scales the chosen work of each part to the mean of the parts in its group."""
    _, first, number = np.unique(part[chosen], return_index=True, return_inverse=True)
    totals = np.bincount(number, work[chosen]).astype(float)
    wanted = bias * _group_means(totals, group[chosen][first])
    levelled = work.copy()
    levelled[chosen] *= np.divide(wanted, totals, np.ones(len(totals)), where=totals > 0)[number]
    return levelled


def _group_means(values: Floats, group: Ints) -> Floats:
    _, member, sizes = np.unique(group, return_inverse=True, return_counts=True)
    means: Floats = (np.bincount(member, values) / sizes)[member]
    return means
