"""Answers what a run's step time and MFU would be after some speed-ups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from statistics import fmean

from traceutil.analysis import doubts
from traceutil.analysis.predictions import replay_basis
from traceutil.errors import InputError
from traceutil.replay.changes import FREE_LOADER, Balance, Change
from traceutil.replay.graph import Graph
from traceutil.replay.predictor import Predictor
from traceutil.replay.subtraction import owned_a_step_ns, subtracted_ms
from traceutil.replay.targets import Speedup
from traceutil.results.document import Document, Notice
from traceutil.results.prediction import AT_WORST, Answer, Match, Mfus, StepTimes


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
    caveats = list(doubts.bounds(question.speedups, change, after_ms, document, predictor))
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
            None if predictor.declined else predictor.after_ms(change + FREE_LOADER, 0),
        ),
        mfu=mfu,
        basis="at_best" if predictor.declined or set(caveats) - AT_WORST else "replay",
        limit=predictor.limit(change),
        replay_error_percent=predictor.error_percent,
        replay=replay_basis(predictor),
        window=document.window,
        warnings=[
            *document.warnings,
            *doubts.warnings(question.speedups, change, document, predictor),
            *_above_peak(mfu),
        ],
        caveats=caveats,
        matches=[_match(each, graph) for each in question.speedups if each.name],
    )


def _balance(document: Document, predictor: Predictor) -> Balance:
    if len(document.gpus) < 2:
        raise InputError("--balance evens out the ranks, and these traces hold only one GPU.")
    replayed = {gpu.rank for gpu in predictor.graph.gpus}
    of_replayed = fmean(gpu.gpu_work_ms or 0 for gpu in document.gpus if gpu.rank in replayed)
    of_all = fmean(gpu.gpu_work_ms or 0 for gpu in document.gpus)
    return Balance(of_all / of_replayed if of_replayed else 1)


def _above_peak(mfu: Mfus) -> Iterator[Notice]:
    if (mfu.after or 0) > 100:
        yield Notice(
            "above_peak", "That would pass this GPU's peak, so it needs another GPU or precision."
        )


def _match(speedup: Speedup, graph: Graph) -> Match:
    chosen = [speedup.selects(work) for work in graph.classes]
    on_rank = [speedup.rank in (None, gpu.rank) for gpu in graph.gpus]
    ns = owned_a_step_ns(graph)[chosen][:, on_rank].sum(axis=0).mean()
    names = {
        work.name for work in compress(graph.classes, chosen) if graph.runs(work, speedup.rank)
    }
    # Only a module's path shows what lies under it.
    has_paths = any("." in (work.module or "") for work in graph.classes)
    return Match(
        speedup.target, len(names), float(ns) / 1e6, speedup.sort == "module" and not has_paths
    )
