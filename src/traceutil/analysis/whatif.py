"""Answers what a run's step time and MFU would be after some speed-ups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from traceutil.analysis.predictions import replay_basis
from traceutil.errors import InputError
from traceutil.findings.evidence import duration
from traceutil.replay.changes import Balance, Change, Scale
from traceutil.replay.loader import background_wait_points
from traceutil.replay.predictor import USUAL_ERROR, Predictor
from traceutil.replay.subtraction import subtracted_ms, unreplayed_ms
from traceutil.replay.targets import Speedup
from traceutil.results.document import Document, Notice
from traceutil.results.prediction import Answer, Mfus, StepTimes
from traceutil.results.wording import replay_subset


@dataclass(frozen=True)
class Question:
    speedups: Sequence[Speedup]
    balance: bool

    @property
    def ranks(self) -> list[int]:
        return [each.rank for each in self.speedups if each.rank is not None]


def answer(question: Question, document: Document, predictor: Predictor) -> Answer:
    graph = predictor.graph
    change: Change = tuple(each.effect(graph, document) for each in question.speedups)
    if question.balance:
        change += (_balance(document, predictor),)
    saved_ms = subtracted_ms(change, graph, document)
    before_ms, after_ms = predictor.step_ms, predictor.after_ms(change, saved_ms)
    awaits_loader = background_wait_points(document) > 0
    is_bound = predictor.may_stop_at_loader(change, after_ms) or any(
        each.factor > 1 or (each.factor < 1 and awaits_loader)
        for each in question.speedups
        if each.sort == "loader"
    )
    mfu = Mfus(predictor.mfu_at(before_ms), predictor.mfu_at(after_ms))
    return Answer(
        changes=[
            *(f"{each.target}={each.factor:g}" for each in question.speedups),
            *["balance"] * question.balance,
        ],
        step_ms=StepTimes(
            before_ms,
            after_ms,
            predictor.fast_host_ms(change),
            max(0, document.period_ms - saved_ms),
        ),
        mfu=mfu,
        basis="at_best" if predictor.declined or is_bound else "replay",
        limit=predictor.limit(change),
        replay_error_percent=predictor.error_percent,
        replay=replay_basis(predictor),
        window=document.window,
        warnings=[
            *document.warnings,
            *_warnings(document, predictor, mfu),
            *_out_of_reach(change, document, predictor),
        ],
    )


def _balance(document: Document, predictor: Predictor) -> Balance:
    if len(document.gpus) < 2:
        raise InputError("--balance evens out the ranks, and these traces hold only one GPU.")
    replayed = {gpu.rank for gpu in predictor.graph.gpus}
    of_replayed = fmean(gpu.gpu_work_ms or 0 for gpu in document.gpus if gpu.rank in replayed)
    of_all = fmean(gpu.gpu_work_ms or 0 for gpu in document.gpus)
    return Balance(of_all / of_replayed if of_replayed else 1)


def _warnings(document: Document, predictor: Predictor, mfu: Mfus) -> Iterator[Notice]:
    if predictor.declined:
        yield Notice("replay_declined", f"No prediction, since {predictor.declined}.")
    elif subset := replay_subset(len(predictor.graph.gpus), document):
        yield Notice("replay_subset", subset)
    if (mfu.after or 0) > 100:
        yield Notice(
            "above_peak", "That would pass this GPU's peak, so it needs another GPU or precision."
        )


def _out_of_reach(change: Change, document: Document, predictor: Predictor) -> Iterator[Notice]:
    """Time that the change may move, and the answer does not."""
    least_points = 100 * USUAL_ERROR
    waiting = sum(map(document.points, _unmoved_waiting(change, document, predictor)))
    if waiting >= least_points:
        time = duration(waiting, document)
        yield Notice(
            "waiting_not_predicted",
            f"Ranks may wait for each other for {time}. The bound leaves that waiting out, so a "
            "change to a late rank can do more than it says."
            if predictor.declined
            else f"Up to {time} may be waiting for ranks that were not traced. The replay keeps "
            "that time, though the same change on those ranks may move it.",
        )
    if predictor.declined:
        return
    lacking = 100 * abs(unreplayed_ms(change, predictor.graph)) / document.period_ms
    if lacking >= least_points:
        yield Notice(
            "work_not_replayed",
            "The replay lacks some of this work, as it does a GPU loader's. That part changes by "
            f"{duration(lacking, document)}, and the answer may be off by as much.",
        )


def _unmoved_waiting(change: Change, document: Document, predictor: Predictor) -> Iterator[str]:
    """Rows that may be ranks waiting for each other, and that the answer leaves as they are."""
    if predictor.declined:
        yield "comm.wait"
    traffic = [work for work in predictor.graph.classes if work.owner == "comm_exposed"]
    scales = (effect for effect in change if isinstance(effect, Scale))
    if any(effect.left(work) != 1 for effect in scales for work in traffic):
        return
    if document.is_subset or (predictor.declined and len(document.gpus) > 1):
        yield "comm.unsplit"
    if predictor.declined or predictor.graph.has_open_pipeline():
        yield "comm.bubble"
