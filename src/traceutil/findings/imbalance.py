"""Findings for GPUs that wait for each other, and for those whose waiting has no known root."""

from collections.abc import Iterator
from statistics import fmean, median_low

from traceutil.findings import pipelines, stragglers
from traceutil.findings.evidence import duration
from traceutil.findings.gpu_work import (
    HEAVY,
    compute_ms,
    compute_ms_beside,
    computing,
    excess_points,
)
from traceutil.findings.proposal import Proposal
from traceutil.replay.changes import EndTurns, EvenData
from traceutil.results.document import Document, Finding
from traceutil.results.vendors import SHOW_CLOCKS
from traceutil.results.wording import figure, listed_ranks, per_period
from traceutil.settings.declared import Settings

UNEVEN_LAYERS = "straggler.uneven_layers"


def proposals(document: Document, settings: Settings) -> Iterator[Proposal]:
    yield from (of_stragglers := list(stragglers.proposals(document)))
    if not any(isinstance(effect, EvenData) for each in of_stragglers for effect in each.change):
        yield from _uneven_layers(document)
    yield from list(pipelines.heavy_stage(document)) or _uneven_work(document)
    yield from pipelines.bubble(document, settings)
    yield from pipelines.between_stages(document)
    yield from _turns(document)


def _uneven_work(document: Document) -> Iterator[Proposal]:
    """Where the waiting could not be followed back, the GPUs' own times still differ."""
    busiest = max(document.gpus, key=compute_ms)
    work_ms = [compute_ms_beside(gpu, busiest, document) for gpu in document.gpus]
    most_ms, usual_ms, even_ms = max(work_ms), median_low(work_ms), fmean(work_ms)
    ranks = [gpu.rank for gpu in document.gpus if compute_ms(gpu) > (most_ms + usual_ms) / 2]
    rows = [row for row in ("comm.unsplit", "comm.bubble") if document.points(row)]
    points = excess_points(most_ms - even_ms, busiest, document)
    if most_ms <= HEAVY * usual_ms or not stragglers.steadily_late(document).isdisjoint(ranks):
        return
    if sum(map(document.points, rows)) < max(points, document.points("comm.wait")):
        return
    who = f"Ranks {listed_ranks(ranks)} compute" if ranks[1:] else f"Rank {ranks[0]} computes"
    finding = Finding(
        id="straggler.uneven_work",
        title="Some GPUs compute for longer than the rest",
        rows=rows,
        points=points,
        evidence=f"{who} for up to {figure(most_ms)} ms {per_period(document)}, against a median "
        f"of {figure(usual_ms)}. The others may be waiting for that, in communication that "
        "could not be matched.",
        fix="If that is a pipeline stage, move layers from it. If not, compare the ranks' data, "
        f"and their clocks ({SHOW_CLOCKS}).",
        assumption="with even work",
    )
    yield Proposal(finding, (computing(even_ms / most_ms, ranks),), is_bound=True, evens_out=True)


def _uneven_layers(document: Document) -> Iterator[Proposal]:
    """Where each layer has other busy experts, say, no rank's whole step is long."""
    late = [each for each in document.stragglers if each.reason is None]
    if not (points := sum(each.points * each.all_to_all_percent / 100 for each in late)):
        return
    finding = Finding(
        id=UNEVEN_LAYERS,
        title="The slowest rank changes from one all-to-all to the next",
        rows=["comm.wait"],
        points=points,
        evidence=f"All-to-alls wait {duration(points, document)}, mostly for the rank that "
        "computed longest since the last one. That evens out over a step.",
        fix="Even out the work between them: the experts' tokens (a stronger balancing loss or "
        "router bias), the microbatches' lengths, or the shards of embedding tables.",
        assumption="if the work is even",
    )
    change = (EvenData(stragglers.steadily_late(document)),)
    yield Proposal(finding, change, evens_out=True, is_guess=True)


def _turns(document: Document) -> Iterator[Proposal]:
    row = "idle.other_gpu"
    if not (points := document.points(row)):
        return
    finding = Finding(
        id=row,
        title="The GPUs take turns",
        rows=[row],
        points=points,
        evidence="One process computes on one of its GPUs at a time, as under device_map. The mean "
        f"GPU waits {duration(points, document)} for its turn.",
        fix="Give each GPU a process and a part of the batch: DDP if the model fits on one, and "
        "else FSDP. Or run the parts as a pipeline, with microbatches.",
        assumption="if all work at once, with no cost in communication",
    )
    yield Proposal(finding, (EndTurns(),), is_bound=True)
