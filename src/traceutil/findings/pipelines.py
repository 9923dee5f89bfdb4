"""Findings for a pipeline's waiting: a heavy stage, the schedule, slow transfers."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean, median

from msgspec.structs import replace

from traceutil.findings.evidence import duration, waiting_rows
from traceutil.findings.gpu_work import (
    HEAVY,
    compute_ms,
    compute_ms_beside,
    computing,
    excess_points,
)
from traceutil.findings.proposal import Proposal, subtracting
from traceutil.findings.stragglers import EVENING_OUT, slow_gpus
from traceutil.replay.changes import scaled_sends
from traceutil.results.document import Document, Finding, Gpu
from traceutil.results.vendors import SHOW_CLOCKS
from traceutil.results.wording import figure, ideal_pipeline, listed_ranks, per_period
from traceutil.settings.declared import Settings

_SHOWN_POINTS = 0.05


def heavy_stage(document: Document) -> Iterator[Proposal]:
    stages: defaultdict[int, list[Gpu]] = defaultdict(list)
    for gpu in document.gpus:
        if gpu.stage is not None and compute_ms(gpu) > 0:
            stages[gpu.stage].append(gpu)
    if len(stages) < 2:
        return
    # A stage is heavy only if even its quickest GPU is slow.
    quickest = {stage: min(gpus, key=compute_ms) for stage, gpus in stages.items()}
    heavy = max(quickest, key=lambda stage: compute_ms(quickest[stage]))
    least_ms = {s: compute_ms_beside(gpu, quickest[heavy], document) for s, gpu in quickest.items()}
    usual_ms = median(ms for stage, ms in least_ms.items() if stage != heavy)
    ranks = [gpu.rank for gpu in stages[heavy]]
    if least_ms[heavy] < HEAVY * usual_ms or slow_gpus(document).issuperset(ranks):
        return
    is_last = heavy == max(stages) and not document.is_subset
    named = listed_ranks(ranks)
    who = (
        f"Its GPUs (ranks {named}) all compute" if ranks[1:] else f"Its GPU (rank {named}) computes"
    )
    even_ms = fmean(least_ms.values())
    stage = f"The last pipeline stage ({heavy})" if is_last else f"Pipeline stage {heavy}"
    is_alone = not ranks[1:]
    doubt = " If it has no more than they do, its machine is slow: check the clocks." * (
        not is_last
    )
    finding = Finding(
        id="pipeline.heavy_stage",
        title=f"{stage} has too much work{', or a slow GPU' * is_alone}",
        rows=waiting_rows(document),
        points=excess_points(least_ms[heavy] - even_ms, quickest[heavy], document),
        evidence=f"{who} for {figure(least_ms[heavy])} ms {per_period(document)} or more, "
        f"{least_ms[heavy] / usual_ms:.1f} times as long as the other stages'."
        + " It has no peer to show that the GPU itself is sound."
        * is_alone,
        fix="Move layers from it to the other stages"
        + (": it also holds the output head and the loss." if is_last else ".")
        + (f" First check its clocks ({SHOW_CLOCKS})." if is_alone else doubt),
        assumption="with even stages",
    )
    change = (
        computing(even_ms / least_ms[s], [g.rank for g in gpus]) for s, gpus in stages.items()
    )
    yield Proposal(finding, tuple(change), evens_out=True)


def bubble(document: Document, settings: Settings) -> Iterator[Proposal]:
    if not (pipeline := document.pipeline) or not pipeline.bubble_points:
        return
    points = pipeline.bubble_points + pipeline.drain_points
    waiting = duration(points, document)
    if pipeline.drain_points >= _SHOWN_POINTS:
        in_collectives = figure(pipeline.drain_points / 100 * document.period_ms)
        waiting += f", {in_collectives} ms of it in collectives"
    evidence = f"Stages wait for each other for {waiting}."
    title, first = "The pipeline's schedule leaves a bubble", ""
    if pipeline.schedule_points is not None:
        points = pipeline.schedule_points
        evidence += (
            f" With {ideal_pipeline(pipeline)}, {duration(points, document)} of that would remain."
        )
    elif pipeline.textbook_points is not None:
        points = min(points, pipeline.textbook_points)
        whole = duration(pipeline.textbook_points, document)
        evidence += f" Over all stages, the schedule alone would cost {whole}."
    else:
        title = "The pipeline's stages wait for each other"
        evidence = (
            f"They wait for {waiting}. The schedule's part of that is unknown: "
            "a slow GPU or a heavy stage also makes the others wait."
        )
        first = "Trace every rank first, to rule those out. " * document.is_subset
    drains = pipeline.drain_points > document.points("comm.wait") / 2
    interleaves = (settings.virtual_stages or 1) > 1
    finding = Finding(
        id="comm.bubble",
        title=title,
        rows=["comm.bubble", *["comm.wait"] * drains],
        points=points / 2,
        evidence=evidence,
        fix=f"{first}Run more microbatches a step"
        f"{', or interleave the schedule' * (not interleaves)}.",
        assumption="if that halves",
    )
    yield replace(subtracting(finding, document), follows=EVENING_OUT)


def between_stages(document: Document) -> Iterator[Proposal]:
    if not (pipeline := document.pipeline) or not (points := pipeline.transfer_points):
        return
    # The other replicas wait for the pipeline that has a slow link.
    holds_others = points > pipeline.bubble_points
    finding = Finding(
        id="pipeline.transfer",
        title="Transfers between the stages hold the pipeline up",
        rows=["comm.bubble", *["comm.wait"] * holds_others],
        points=points / 2,
        evidence=f"If they took no time, {duration(points, document)} of waiting would go.",
        fix="Check their links: NCCL_DEBUG=INFO shows the path, and nccl-tests its rate. Send "
        "asynchronously, beside the next microbatch's compute.",
        assumption="if they take half as long",
    )
    yield Proposal(finding, (scaled_sends(0.5),))
