"""Turns a change into a step time: by replay where that is sound, and else as a bound."""

from copy import copy
from functools import cached_property
from graphlib import CycleError
from statistics import fmean

import numpy as np

from traceutil.replay.changes import (
    Change,
    Changer,
    EndTurns,
    Scale,
    ScaleHost,
    Subtract,
    scaled_traffic,
)
from traceutil.replay.graph import LOADER, ORDINARY, Floats, Graph
from traceutil.replay.left_out import LeftOut
from traceutil.replay.loader import background_wait_points, loader_floor_ms, loader_work_ms
from traceutil.replay.network import Durations, Network
from traceutil.replay.subtraction import owned_a_step_ns, saved_in_turns_ms
from traceutil.replay.unprofiled import (
    SLOWED_BY_PROFILER,
    USUAL_ERROR,
    Unprofiled,
    without_profiler,
)
from traceutil.results.document import Document

MOST_ERROR_PERCENT = 5
FAST_HOST: Change = (ScaleHost(0.5),)
_STEADY = 0.01
_NUDGE = 0.9
_NO_GAIN = 1e-4  # of the step

_NUDGES: dict[str, Change] = {
    "gpu": (Scale(lambda work: 1 if work.owner == "comm_exposed" else _NUDGE),),
    "host": (ScaleHost(_NUDGE),),
    "comm": (scaled_traffic(_NUDGE),),
    "loader": (ScaleHost(_NUDGE, [LOADER]),),
}


class Predictor:
    """Predictions start from `step_ms`: the traced step, or the logged one."""

    def __init__(self, graph: Graph, document: Document) -> None:
        self.graph = graph
        self.step_ms = document.period_ms
        self.declined = "a process's GPUs take turns" if document.takes_turns else graph.fault
        self.error_percent: float | None = None
        self.unprofiled: Unprofiled | None = None
        self._document = document
        self._changer = Changer(graph)
        self._left_out = LeftOut(graph, self._changer)
        self._periods = np.array([gpu.periods for gpu in graph.gpus])
        self._base: Change = ()
        self._loops = False
        self._least_ms = 0.0
        self._awaits_loader = background_wait_points(document) >= 100 * USUAL_ERROR
        if not self.declined:
            self._calibrate()
        if document.logged and not self.declined:
            self._remove_profiler(document.logged.step_ms)

    def held_to(self, least_ms: float) -> "Predictor":
        """A copy for changes that are known to leave the step at least this long."""
        held = copy(self)
        held._least_ms = min(least_ms, self.step_ms)
        return held

    def after_ms(self, change: Change, subtracted_ms: float) -> float:
        """`subtracted_ms` is the ledger's saving, which serves if the replay is declined."""
        if self._document.takes_turns:
            saved_ms = saved_in_turns_ms(subtracted_ms, change, self.graph, self._document)
            return max(self.step_ms - saved_ms, min(self.step_ms, self._host_floor_ms(change)))
        if self.declined:
            floor = self._floor_ms(change)
            floor = max(min(self.step_ms, floor), floor - self._floor_excess_ms)
            return max(self.step_ms - subtracted_ms, floor, self._least_ms, self._loader_ms(change))
        return self._predicted_ms(change)

    def fast_host_ms(self, change: Change) -> float | None:
        return None if self.declined else self._predicted_ms(change + FAST_HOST)

    def stops_at_host(self, change: Change, after_ms: float) -> bool:
        """Whether the host's work is what holds a bound from the ledger at `after_ms`."""
        return bool(self.declined) and after_ms <= self._host_floor_ms(change)

    def stops_at_loader(self, change: Change, after_ms: float) -> bool:
        """Whether a background loader's own work is what holds the step at `after_ms`."""
        return 0 < after_ms <= self._loader_ms(change)

    def may_stop_at_loader(self, change: Change, after_ms: float) -> bool:
        """Whether a gain is only a bound, since a background loader may not keep that pace."""
        is_outrun = self.outruns_loader(change, after_ms)
        return after_ms <= self.step_ms and (is_outrun or self._awaits_loader)

    def outruns_loader(self, change: Change, after_ms: float) -> bool:
        work_ms = loader_work_ms(self._document, change) * self._logged_share()
        return work_ms > 0 and after_ms <= work_ms

    def limit(self, change: Change) -> str | None:
        """What gains most from being a little faster, after the change. None if nothing does."""
        if self.declined:
            return None
        # The replay keeps a wait for the loader as it is, though faster kernels only add to it.
        reach = _NUDGE if self._awaits_loader else 1
        if (floor_ms := self._loader_ms(change)) and floor_ms >= reach * self._predicted_ms(change):
            return "loader"
        # Where a floor holds the answer, that is the limit, whatever the replay does beneath it.
        for time_ms in self._predicted_ms, lambda each: self._replayed_ms(self._base + each):
            nudged = {name: time_ms(change + nudge) for name, nudge in _NUDGES.items()}
            if min(nudged.values()) < time_ms(change) * (1 - _NO_GAIN):
                return min(nudged, key=nudged.__getitem__)
        return None

    def mfu_at(self, step_ms: float) -> float | None:
        mfu = self._document.exact_mfu
        return mfu * self._document.period_ms / step_ms if mfu and step_ms > 0 else None

    def touches(self, change: Change) -> bool:
        """False if the replayed steps hold nothing that it changes, as with a rare stall."""
        if not all(isinstance(effect, Scale | ScaleHost) for effect in change):
            return True
        before, after = self._changer.durations(()), self._changer.durations(change)
        return bool(
            (before.host_ns != after.host_ns).any() or (before.work_ns != after.work_ns).any()
        )

    def _calibrate(self) -> None:
        """Loops the steps, unless the trace is not yet steady and one pass fits it better."""
        try:
            self._network = Network(self.graph)
        except CycleError:
            self.declined = "the ranks' work waits in a circle, so some collectives are mismatched"
            return
        self._base_ms = self._replayed_ms(())
        if self.graph.gpus[0].repeats:
            once_ms, self._loops = self._base_ms, True
            looped_ms = self._replayed_ms(())
            once_off, looped_off = (abs(ms / self.step_ms - 1) for ms in (once_ms, looped_ms))
            self._loops = looped_off <= max(_STEADY, min(2 * once_off, MOST_ERROR_PERCENT / 100))
            self._base_ms = looped_ms if self._loops else once_ms
        self.error_percent = 100 * abs(self._base_ms / self.step_ms - 1)
        if self.error_percent > MOST_ERROR_PERCENT:
            miss = f"{self.error_percent:.{int(self.error_percent < 10)}f}%"
            self.declined = f"the unchanged replay misses the trace by {miss}"
        elif (percent := self._backlog_percent()) > MOST_ERROR_PERCENT:
            self.declined = f"no launch by the model explains the window's first {percent:.0f}%"

    def _backlog_percent(self) -> float:
        """The time before the graph's first work. The replay copies it, so no change reaches it."""
        ready_ns = np.array([gpu.ready_ns for gpu in self.graph.gpus], dtype=float)
        return 100 * self._step_ms(ready_ns) / self.step_ms

    def _remove_profiler(self, logged_ms: float) -> None:
        slowed = (ScaleHost(0, SLOWED_BY_PROFILER),)
        traced_host_ms = self._host_floor_ms(()) - self._host_floor_ms(slowed)
        self.unprofiled = without_profiler(self._document, self._predicted_ms, traced_host_ms)
        self._base = self.unprofiled.change
        self._base_ms, self.step_ms = self._replayed_ms(self._base), logged_ms

    def _predicted_ms(self, change: Change) -> float:
        """The measured step, plus the difference between the changed and the unchanged replay."""
        replayed = self._replayed_ms(self._base + change) - self._subtracted_ms(change)
        predicted = self.step_ms + replayed - self._base_ms - self._error_gone_ms(replayed)
        floor = self._floor_ms(change)
        if self.step_ms < self._base_ms and not self._replays_whole_window():
            # Where a sample of the steps runs a little long, so does its floor, unless kernels set
            # that and they do not.
            is_of_gpu = not self._base and floor > self._host_floor_ms(change)
            floor *= min(1, max(self.step_ms / self._base_ms, is_of_gpu * self._kernels_share))
        return max(predicted, min(floor, self.step_ms), self._least_ms, self._loader_ms(change))

    def _error_gone_ms(self, replayed_ms: float) -> float:
        """What the unchanged replay falls short by is no fixed cost, to outlast most of a step.

        With a sample of the steps it may be one: a stall in a step that is not replayed.
        """
        short_ms = min(self.step_ms, self._document.period_ms) - self._base_ms
        if short_ms <= 0 or self._base_ms <= 0 or not self._replays_every_step():
            return 0
        return max(0, short_ms - max(short_ms / self._base_ms, USUAL_ERROR) * max(0, replayed_ms))

    def _loader_ms(self, change: Change) -> float:
        return loader_floor_ms(self._document, change) * self._logged_share()

    def _logged_share(self) -> float:
        """In a logged step that is shorter than the traced one, the loader keeps its share."""
        return min(1, self.step_ms / self._document.period_ms)

    def _subtracted_ms(self, change: Change) -> float:
        """A loader's GPU work is part of the wait for it, so the two are not saved twice."""
        savings = [effect for effect in change if isinstance(effect, Subtract)]
        total_ms = sum(each.ms for each in savings)
        if not (work_ms := sum(each.ms for each in savings if each.is_gpu_work)):
            return total_ms
        loader = tuple(e for e in change if isinstance(e, ScaleHost) and LOADER in e.causes)
        before, after = (self._host_ns(self._changer.durations(each)) for each in ((), loader))
        return total_ms - min(work_ms, self._step_ms(before - after))

    def _replays_whole_window(self) -> bool:
        """Every step of every GPU, as traced: its floor is then measured, not estimated."""
        return self._replays_every_step() and not self._base

    def _replays_every_step(self) -> bool:
        gpus = self.graph.gpus
        is_whole = all(gpu.periods == gpu.window_periods for gpu in gpus)
        return is_whole and len(gpus) == len(self._document.gpus)

    def _replayed_ms(self, change: Change) -> float:
        durations = self._changer.durations(change)
        if not self._loops:
            return self._step_ms(self._network.once_ns(durations))
        return self._step_ms(
            np.maximum(self._network.looped_ns(durations), self._host_ns(durations))
        )

    def _floor_ms(self, change: Change) -> float:
        """The longest of the host's work, a stream's, and its kernels with those left out."""
        events = self.graph.events
        if not len(events.gpu):
            return self._host_floor_ms(change)
        durations = self._changer.durations(self._base + change)
        done = [
            each for each in self._base + change if not (isinstance(each, Scale) and each.is_hidden)
        ]
        whole_ns = self._changer.work_ns(done)
        # Hidden work moves to a stream of its own, where it still takes all its time.
        is_hidden = whole_ns > durations.work_ns
        if self.declined and len(self.graph.gpus) > 1:
            whole_ns = whole_ns - self._awaited_stalls_ns(change, whole_ns * ~is_hidden)
            if any(isinstance(each, Scale) and each.ranks is not None for each in change):
                # They may have waited for those ranks.
                whole_ns = whole_ns * ~self.graph.open_sends()
        lane = 2 * (events.stream + 1) + is_hidden
        kernels_ns = np.bincount(lane, whole_ns * self._changer.computes)[lane]
        left_out_ns = self._left_out.ns(done)[events.gpu]
        of_streams = np.maximum(np.bincount(lane, whole_ns)[lane], kernels_ns + left_out_ns)
        floors = self._host_ns(durations)
        np.maximum.at(floors, events.gpu, of_streams)
        own_ns = np.maximum(kernels_ns, np.bincount(lane, whole_ns * is_hidden)[lane])
        busiest_ms = float((own_ns / self._periods[events.gpu]).max()) / 1e6
        host_ms = self._host_floor_ms(change) if self.declined else 0
        return max(self._step_ms(floors), busiest_ms * self._is_tied, host_ms)

    def _awaited_stalls_ns(self, change: Change, work_ns: Floats) -> Floats:
        """Collectives with no partner may have waited for all the stalls that the change ends."""
        events, classes = self.graph.events, self.graph.classes
        ends = tuple(e for e in change if isinstance(e, ScaleHost) and ORDINARY not in e.causes)
        if not ends:
            return np.zeros_like(work_ns)
        before, after = (self._host_ns(self._changer.durations(each)) for each in ((), ends))
        stalls_ns = ((before - after) / self._periods).clip(min=0).sum() * self._periods
        is_traffic = np.array([*(work.owner == "comm_exposed" for work in classes), False])
        alone_ns = work_ns * (is_traffic[events.work_class] & (events.meeting < 0))
        share = stalls_ns[events.gpu] / np.bincount(events.gpu, alone_ns).clip(min=1)[events.gpu]
        awaited_ns: Floats = alone_ns * share.clip(max=1)
        return awaited_ns

    @cached_property
    def _is_tied(self) -> bool:
        """Ranks that communicate take the same time a step, so the busiest holds them all."""
        return self._document.points("comm") > 0 and self._document.window.source != "extent"

    @cached_property
    def _kernels_share(self) -> float:
        """The kernels' time in the window's mean step over that in the replayed ones."""
        events = self.graph.events
        sampled_ns = events.duration_ns * self._changer.computes / self._periods[events.gpu]
        computes = [work.is_compute for work in self.graph.classes]
        return float(owned_a_step_ns(self.graph)[computes].sum() / (sampled_ns.sum() or 1))

    @cached_property
    def _floor_excess_ms(self) -> float:
        """A floor that passes the step as it is traced is too high by as much."""
        return max(0, self._floor_ms(()) - self.step_ms)

    def _host_floor_ms(self, change: Change) -> float:
        # Of GPUs that take turns, each one's graph holds the host's work for all as its own.
        if len(self.graph.events.gpu) and not self._document.takes_turns:
            hosts_ns = self._host_ns(self._changer.durations(self._base + change))
            # A replay follows the busiest host by itself.
            if self.declined and self._is_tied:
                return float((hosts_ns / self._periods).max()) / 1e6
            return self._step_ms(hosts_ns)
        hosts = [gpu.host_work_ms or 0 for gpu in self._document.gpus]
        is_relieved = any(isinstance(each, ScaleHost | EndTurns) for each in change)
        return 0 if is_relieved else fmean(hosts)

    def _host_ns(self, durations: Durations) -> Floats:
        return np.bincount(self.graph.events.gpu, durations.host_ns).astype(float)

    def _step_ms(self, of_gpus_ns: Floats) -> float:
        steps_ns = of_gpus_ns / self._periods
        # The GPUs that a subset leaves out would tie the others to the slowest.
        is_tied = len(steps_ns) < len(self._document.gpus) and self._document.points("comm") > 0
        return float(steps_ns.max() if is_tied else steps_ns.mean()) / 1e6
