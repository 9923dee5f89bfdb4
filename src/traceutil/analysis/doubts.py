"""Why an answer of `whatif` is only a bound, and what it leaves out."""

from collections.abc import Iterator, Sequence

from traceutil.findings.evidence import duration, points_in
from traceutil.replay.changes import Balance, Change, Scale
from traceutil.replay.loader import background_wait_points, loader_work_ms
from traceutil.replay.predictor import Predictor
from traceutil.replay.subtraction import faster_traffic_ms, unreplayed_ms
from traceutil.replay.targets import Speedup
from traceutil.replay.unprofiled import USUAL_ERROR
from traceutil.results.document import Document, Notice
from traceutil.results.prediction import LOADER_SLACK_KEPT, OPEN_PIPELINE, SLACK_KEPT
from traceutil.results.wording import figure, per_period, replay_subset

_LEAST_POINTS = 100 * USUAL_ERROR
_PASSED_OVER_BY_GRAPHS = ("matmul", "attention", "memory_bound", "copy", "comm", "kernel")


def bounds(
    speedups: Sequence[Speedup],
    change: Change,
    after_ms: float,
    document: Document,
    predictor: Predictor,
) -> Iterator[str]:
    """A sentence for each reason, other than a declined replay."""
    is_slowdown = after_ms > predictor.step_ms and any(each.factor < 1 for each in speedups)
    if sentence := _loader_bound(speedups, change, after_ms, document, predictor):
        yield sentence
    elif is_slowdown and background_wait_points(document) >= _LEAST_POINTS:
        yield LOADER_SLACK_KEPT
    may_be_subset = document.is_subset or document.has_unknown_partners
    balances = any(isinstance(effect, Balance) for effect in change)
    of_ranks = [each.factor for each in speedups if each.rank is not None]
    if may_be_subset and (balances or max(of_ranks, default=1) > 1):
        yield "The untraced ranks keep their pace, so the step may gain far less, or nothing."
    is_uneven = balances or any(factor != 1 for factor in of_ranks)
    # A change for all ranks would move the waiting for the untraced ones too.
    only_slows_ranks = len(of_ranks) == len(change) and max(of_ranks, default=1) < 1
    if may_be_subset and is_uneven and not (predictor.declined or _splits_sends(predictor)):
        yield OPEN_PIPELINE
    elif may_be_subset and only_slows_ranks and not predictor.declined:
        yield from [SLACK_KEPT] * (document.points("comm.unsplit") >= _LEAST_POINTS)
    on_cpu = sum(each.points for each in document.idle if each.awaits_cpu_collective)
    if on_cpu >= _LEAST_POINTS and any(e.sort == "host" and e.factor > 1 for e in speedups):
        yield (
            f"Of the host's time, {duration(on_cpu, document)} is in collectives on the CPU, "
            "which the network or another rank may hold up."
        )
    unsplit = sum(map(document.points, _waiting_among_transfers(document, predictor)))
    unsplit = min(unsplit, 100 * faster_traffic_ms(change, predictor.graph) / document.period_ms)
    if unsplit >= _LEAST_POINTS:
        # In a replay, those who wait for these ranks gain with them.
        unsplit += document.passed_on_points * (not predictor.declined)
        yield (
            f"Up to {duration(unsplit, document)} of what this speeds up may be waiting for "
            "another rank, which no faster link shortens."
        )


def _loader_bound(
    speedups: Sequence[Speedup],
    change: Change,
    after_ms: float,
    document: Document,
    predictor: Predictor,
) -> str | None:
    factors = [each.factor for each in speedups if each.sort == "loader"]
    is_faster, is_slower = max(factors, default=1) > 1, min(factors, default=1) < 1
    awaits = background_wait_points(document) > 0
    is_outrun = predictor.outruns_loader(change, after_ms)
    if not (
        predictor.may_stop_at_loader(change, after_ms)
        or is_faster
        or (is_slower and (awaits or is_outrun))
    ):
        return None
    work_ms = loader_work_ms(document)
    if predictor.stops_at_loader(change, after_ms) or (
        work_ms and predictor.limit(change) == "loader"
    ):
        return (
            f"As traced, the loader works {figure(work_ms)} ms {per_period(document)}, "
            f"{work_ms / document.period_ms:.0%} of the time. Slow batches can add to that."
        )
    if is_outrun:
        return (
            f"The loader would work {figure(loader_work_ms(document, change))} ms "
            f"{per_period(document)}. Only ten steps or more show whether that is its pace, "
            "which no step could then beat."
        )
    if is_slower and awaits:
        return "A slower loader in the background may lengthen the wait by more than that."
    if awaits or work_ms or not is_faster:
        return "A background loader may not keep that pace, and the GPU would then wait for it."
    return "All the host's time in the loader is taken to shrink by that factor."


def warnings(
    speedups: Sequence[Speedup], change: Change, document: Document, predictor: Predictor
) -> Iterator[Notice]:
    if predictor.declined:
        yield Notice("replay_declined", f"No prediction, since {predictor.declined}.")
    elif subset := replay_subset(len(predictor.graph.gpus), document):
        yield Notice("replay_subset", subset)
    yield from _logged_time(document, predictor)
    yield from _unmoved_waiting(change, document, predictor)
    yield from _matched_waiting(speedups, document, predictor)
    yield from _contention(speedups, document)
    in_graphs = document.points("other_compute.graph")
    if in_graphs >= _LEAST_POINTS and any(each.sort in _PASSED_OVER_BY_GRAPHS for each in speedups):
        yield Notice(
            "graphs_not_split",
            f"Graphs whose kernels were not recorded take {duration(in_graphs, document)}. "
            "The target `compute` changes them, but no kind of kernel within them can be chosen.",
        )
    if predictor.declined:
        return
    lacking = 100 * abs(unreplayed_ms(change, predictor.graph)) / document.period_ms
    if lacking >= _LEAST_POINTS:
        yield Notice(
            "work_not_replayed",
            "The replay lacks some of this work, as it does a GPU loader's. That part changes by "
            f"{duration(lacking, document)}, and the answer may be off by as much.",
        )


def _matched_waiting(
    speedups: Sequence[Speedup], document: Document, predictor: Predictor
) -> Iterator[Notice]:
    """A profiler's list of kernels counts that waiting as their time."""
    named = [each for each in speedups if each.sort == "kernel"]
    names = {work.name for work in predictor.graph.classes for each in named if each.selects(work)}
    matched = [kernel for kernel in document.kernels if kernel.name in names]
    waiting = points_in(matched, "comm.wait", *["comm.bubble"] * _splits_sends(predictor))
    if waiting >= _LEAST_POINTS:
        yield Notice(
            "waiting_not_scaled",
            f"Kernels of those names spend up to {duration(waiting, document)} in waiting for "
            "other ranks. Only their moving of data changes.",
        )


def _contention(speedups: Sequence[Speedup], document: Document) -> Iterator[Notice]:
    changes_traffic = any(each.sort == "comm" and each.factor != 1 for each in speedups)
    if changes_traffic and _overlapped_points(document) >= _LEAST_POINTS:
        yield Notice(
            "contention_not_replayed",
            "Kernels that run beside communication keep their traced time. They share the GPU "
            "with it, so they may change too.",
        )


def _overlapped_points(document: Document) -> float:
    hidden_ns = sum(gpu.comm_overlapped_ns for gpu in document.gpus)
    return 100 * hidden_ns / sum(gpu.window_ns for gpu in document.gpus)


def _splits_sends(predictor: Predictor) -> bool:
    """Whether it tells a pipeline's transfers from its waiting."""
    return not (predictor.declined or predictor.graph.has_open_pipeline())


def _logged_time(document: Document, predictor: Predictor) -> Iterator[Notice]:
    if predictor.unprofiled is None:
        return
    logged_ms, reached_ms = predictor.step_ms, predictor.unprofiled.step_ms
    if reached_ms > (1 + USUAL_ERROR) * logged_ms:
        yield Notice(
            "logged_not_replayed",
            f"No host is fast enough for the logged {figure(logged_ms)} ms: the replay stops at "
            f"{figure(reached_ms)}. Kernels, collectives and any wait for data keep their traced "
            "times, so the change may be overstated. Is the logged time of the same step?",
        )
    elif logged_ms > (1 + USUAL_ERROR) * max(document.period_ms, reached_ms):
        yield Notice(
            "logged_not_replayed",
            f"Of the logged {figure(logged_ms)} ms, {figure(logged_ms - document.period_ms)} are "
            "lost outside the traced steps. Neither the change nor the limit covers them.",
        )


def _unmoved_waiting(change: Change, document: Document, predictor: Predictor) -> Iterator[Notice]:
    """Ranks may wait for each other, and the answer leaves that time as it is."""
    rows = ["comm.wait"] * bool(predictor.declined)
    traffic = [work for work in predictor.graph.classes if work.owner == "comm_exposed"]
    scales = (effect for effect in change if isinstance(effect, Scale))
    if all(effect.left(work) == 1 for effect in scales for work in traffic):
        rows += _waiting_among_transfers(document, predictor)
    waiting = sum(map(document.points, rows))
    if "comm.unsplit" in rows and not predictor.declined:
        waiting += document.passed_on_points
    if "comm.unsplit" in rows and predictor.limit(change) == "comm":
        # What compute hides now is then in the way too.
        waiting += _overlapped_points(document)
    if waiting >= _LEAST_POINTS:
        time = duration(waiting, document)
        yield Notice(
            "waiting_not_predicted",
            f"Ranks may wait for each other for {time}. The bound leaves that waiting out, so a "
            "change to a late rank can do more than it says."
            if predictor.declined
            else f"Up to {time} may be waiting for ranks that were not traced. The replay keeps "
            "that time, though the same change on those ranks may move it.",
        )


def _waiting_among_transfers(document: Document, predictor: Predictor) -> Iterator[str]:
    """Rows that a prediction takes for transfer, though they may be waiting."""
    if document.is_subset or (predictor.declined and len(document.gpus) > 1):
        yield "comm.unsplit"
    if not _splits_sends(predictor):
        yield "comm.bubble"
