"""Findings for ranks that wait for each other: a slow GPU, a heavy stage, uneven data, a bubble."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean, median, median_low

from msgspec.structs import replace

from traceutil.findings.evidence import duration, waiting_caused
from traceutil.findings.gpu_work import compute_ms, compute_ms_beside, copy_ms, excess_points
from traceutil.findings.proposal import Proposal, subtracting
from traceutil.replay.changes import Effect, EndTurns, EvenData, Scale, scaled_sends
from traceutil.results.document import Document, Finding, Gpu, Straggler, is_under
from traceutil.results.wording import (
    blame,
    figure,
    ideal_pipeline,
    listed_ranks,
    named_ranks,
    per_period,
    straggler_reason,
)
from traceutil.settings.declared import Settings

_FIXES = {
    "slower_kernels": "Check that GPU's clocks, temperature and power (nvidia-smi -q -d "
    "PERFORMANCE), and whether another process shares it; replace it if it stays slow.",
    "more_work": "Even out the work between ranks: tokens in a batch, the lengths of packed "
    "sequences, or tokens for each expert.",
    "more_copying": "Check that rank's pinned memory, NUMA placement and PCIe link "
    "(nvidia-smi topo -m).",
}
_MAY_BE_DATA = " If another rank is the slow one in another capture, suspect uneven data instead."
EVENING_OUT = ("pipeline.heavy_stage", *(f"straggler.{each}" for each in (*_FIXES, "uneven_work")))
_HARDLY_PERCENT = 5  # of the waiting
_MOST_EXPLAINED = 8  # see job/peers.sql
_HEAVY = 1.05  # times the median stage's or GPU's work


def proposals(document: Document, settings: Settings) -> Iterator[Proposal]:
    """Lateness that an idle row explains belongs to that row's finding instead."""
    for cause in _FIXES:
        yield from _stragglers(cause, document)
    yield from _uneven_data(document)
    yield from _unexplained(document)
    yield from list(_heavy_stage(document)) or _uneven_work(document)
    yield from _bubble(document, settings)
    yield from _between_stages(document)
    yield from _turns(document)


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


def _waiting_rows(document: Document) -> list[str]:
    return ["comm.wait", *["comm.bubble"] * bool(document.points("comm.bubble"))]


def _is_mostly_unmatched(document: Document) -> bool:
    return document.points("comm.unsplit") > document.points("comm.wait")


def _stragglers(cause: str, document: Document) -> Iterator[Proposal]:
    having = [each for each in document.stragglers if _has_cause(each, cause, document)]
    if not (late := [replace(each, reason=cause) for each in having]):
        return
    if cause == "slower_kernels" and _are_slow_in_turn(late, document):
        yield _slow_in_turn(late, document)
        return
    worst, size = late[0], len(document.gpus)
    row = "copy" if cause == "more_copying" else cause
    points = waiting_caused(document, row)[worst.rank] * size / (size - 1)  # its own time goes too
    is_declined = bool(document.replay and document.replay.declined)
    if document.is_subset or _is_mostly_unmatched(document) or is_declined:
        # Waiting that could not be followed back is not blamed on it.
        points = max(
            points, excess_points(_excess_ms(worst, row), _gpu_of(worst, document), document)
        )
    others = [
        each.rank
        for each in late[1:]
        if each.points >= worst.points / 4 or _excess_ms(each, row) >= _excess_ms(worst, row) / 2
    ]
    why = (
        blame(worst, document)
        if having[0] == worst
        else f"has a second fault: {straggler_reason(worst, document)}"
    )
    if is_hidden := having[0] == worst and worst.percent_of_waiting < _HARDLY_PERCENT:
        why = f"is seldom the last to arrive, but {straggler_reason(worst, document)}"
    likewise = f" Likewise {named_ranks(others)}." if others else ""
    who = named_ranks([worst.rank, *others])
    # Without shapes, a longer sequence need not show in a kernel's grid.
    may_be_data = (
        cause == "slower_kernels"
        and cause in worst.late_steps
        and not document.flops.shape_coverage
    )
    finding = Finding(
        id=f"straggler.{cause}",
        title=f"{who.capitalize()} would hold the others up next"
        if is_hidden
        else f"The other ranks wait for {who}",
        rows=_waiting_rows(document),
        points=points,
        evidence=f"{f'Rank {worst.rank}' if others else 'It'} {why}.{likewise}",
        fix=_FIXES[cause] + _MAY_BE_DATA * may_be_data,
        assumption="if they keep pace" if others else "if it keeps pace",
    )
    change = tuple(effect for each in late for effect in _at_peers_pace(each, document))
    if cause == "more_work" and others:
        # So much work cannot vanish, and the rest must take their share.
        change = (EvenData([each.rank for each in document.stragglers if _is_faulty(each)]),)
        finding = replace(finding, assumption="if the work is even")
    yield Proposal(finding, change, evens_out=True, may_be_next=is_hidden)


def _is_faulty(late: Straggler) -> bool:
    return late.reason == "slower_kernels"


def _are_slow_in_turn(late: list[Straggler], document: Document) -> bool:
    in_bursts = sum("slower_kernels" in each.late_steps for each in late)
    is_common = in_bursts >= max(3, min(len(document.gpus), _MOST_EXPLAINED) / 2)
    return is_common and late[0].percent_of_waiting < 50


def _slow_in_turn(late: list[Straggler], document: Document) -> Proposal:
    waited = sum(each.points for each in late)
    finding = Finding(
        id="straggler.slower_kernels",
        title="The slowest GPU changes from step to step",
        rows=_waiting_rows(document),
        points=waited,
        evidence=f"In some steps, each of {named_ranks(each.rank for each in late)} runs the same "
        f"kernels more slowly. Waiting for them takes {duration(waited, document)}.",
        fix="No one GPU is at fault. Check the power limit and the cooling of all (nvidia-smi -q "
        "-d PERFORMANCE), and whether other processes share them.",
        assumption="if all keep their mean pace",
    )
    return Proposal(finding, (EvenData([]),), evens_out=True)


def _has_cause(late: Straggler, cause: str, document: Document) -> bool:
    """Beside a larger fault outside its kernels, they must be clearly slower or more."""
    if late.reason not in ("late_host", "late_starts", "more_copying") or late.reason == cause:
        return late.reason == cause
    own_ms = compute_ms(_gpu_of(late, document))
    usual_ms = median_low(compute_ms(gpu) for gpu in document.gpus if gpu.stage == late.stage)
    return own_ms > _HEAVY * usual_ms and late.excess_ms.get(cause, 0) > (own_ms - usual_ms) / 2


def _excess_ms(late: Straggler, prefix: str) -> float:
    return sum(ms for row, ms in late.excess_ms.items() if is_under(row, prefix))


def _gpu_of(late: Straggler, document: Document) -> Gpu:
    return next(gpu for gpu in document.gpus if (gpu.rank, gpu.device) == (late.rank, late.device))


def _at_peers_pace(late: Straggler, document: Document) -> Iterator[Effect]:
    gpu = _gpu_of(late, document)
    if late.reason == "more_copying":
        left = max(0, 1 - _excess_ms(late, "copy") / copy_ms(gpu))
        yield Scale(lambda work: left if work.owner == "copy_exposed" else 1, [late.rank])
        return
    yield _computing(1 - late.excess_ms[late.reason or ""] / compute_ms(gpu), [late.rank])
    if late.reason in late.late_steps:
        yield EvenData([other.rank for other in document.gpus if other.rank != late.rank])


def _computing(left: float, ranks: list[int]) -> Scale:
    return Scale(lambda work: max(left, 0) if work.is_compute else 1, ranks)


def _uneven_data(document: Document) -> Iterator[Proposal]:
    if not (late := [each for each in document.stragglers if each.reason == "uneven_data"]):
        return
    waited = sum(each.points for each in late)
    finding = Finding(
        id="straggler.uneven_data",
        title="The slowest rank changes from step to step",
        rows=_waiting_rows(document),
        points=waited,
        evidence="No GPU is always behind, which points to uneven data. Waiting for the slowest "
        f"takes {duration(waited, document)}.",
        fix="Give the ranks' microbatches equal work: pack or sort sequences by length, or "
        "balance the experts' tokens. If it is equal already, the GPUs may be throttling in turn.",
        assumption="if the work is even",
    )
    slow = [each.rank for each in document.stragglers if each.reason in _FIXES]
    yield Proposal(finding, (EvenData(slow),), evens_out=True)


def _unexplained(document: Document) -> Iterator[Proposal]:
    if _is_mostly_unmatched(document) and not document.is_subset:
        return
    worst = next(iter(document.stragglers), None)
    if worst is None or worst.rank in document.slow_ranks:
        return
    if worst.reason is None and worst.percent_of_waiting > 50 and worst.stage is None:
        finding = Finding(
            id="straggler.unexplained",
            # It may only pass on the delay of a rank that was not traced.
            title=f"Something makes rank {worst.rank} arrive last"
            if document.is_subset
            else f"The other ranks wait for rank {worst.rank}",
            rows=["comm.wait"],
            points=worst.points,
            evidence=f"It {blame(worst, document)}.",
            fix="Capture several whole steps on every rank: the delay arose before this window, "
            "or on a rank that was not traced.",
            assumption="if whatever delays it goes",
        )
        yield subtracting(finding, document)


def _heavy_stage(document: Document) -> Iterator[Proposal]:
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
    slow_gpus = {each.rank for each in document.stragglers if _is_faulty(each)}
    if least_ms[heavy] < _HEAVY * usual_ms or slow_gpus.issuperset(ranks):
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
        rows=_waiting_rows(document),
        points=excess_points(least_ms[heavy] - even_ms, quickest[heavy], document),
        evidence=f"{who} for {figure(least_ms[heavy])} ms {per_period(document)} or more, "
        f"{least_ms[heavy] / usual_ms:.1f} times as long as the other stages'."
        + " It has no peer to show that the GPU itself is sound."
        * is_alone,
        fix="Move layers from it to the other stages"
        + (": it also holds the output head and the loss." if is_last else ".")
        + (" First check its clocks (nvidia-smi -q -d PERFORMANCE)." if is_alone else doubt),
        assumption="with even stages",
    )
    change = (
        _computing(even_ms / least_ms[s], [g.rank for g in gpus]) for s, gpus in stages.items()
    )
    yield Proposal(finding, tuple(change), evens_out=True)


def _uneven_work(document: Document) -> Iterator[Proposal]:
    """Where the waiting could not be followed back, the GPUs' own times still differ."""
    busiest = max(document.gpus, key=compute_ms)
    work_ms = [compute_ms_beside(gpu, busiest, document) for gpu in document.gpus]
    most_ms, usual_ms, even_ms = max(work_ms), median_low(work_ms), fmean(work_ms)
    ranks = [gpu.rank for gpu in document.gpus if compute_ms(gpu) > (most_ms + usual_ms) / 2]
    rows = [row for row in ("comm.unsplit", "comm.bubble") if document.points(row)]
    points = excess_points(most_ms - even_ms, busiest, document)
    explained = {each.rank for each in document.stragglers if each.reason in _FIXES}
    if most_ms <= _HEAVY * usual_ms or not explained.isdisjoint(ranks):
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
        "and their clocks (nvidia-smi -q -d PERFORMANCE).",
        assumption="with even work",
    )
    yield Proposal(finding, (_computing(even_ms / most_ms, ranks),), is_bound=True, evens_out=True)


def _bubble(document: Document, settings: Settings) -> Iterator[Proposal]:
    if not (pipeline := document.pipeline) or not pipeline.bubble_points:
        return
    evidence = f"Stages wait for each other for {duration(pipeline.bubble_points, document)}."
    points = pipeline.bubble_points
    if pipeline.schedule_points is not None:
        points = pipeline.schedule_points
        evidence += (
            f" With {ideal_pipeline(pipeline)}, {duration(points, document)} of that would remain."
        )
    elif pipeline.textbook_points is not None:
        points = min(points, pipeline.textbook_points)
        whole = duration(pipeline.textbook_points, document)
        evidence += f" Over all stages, the schedule alone would cost {whole}."
    interleaves = (settings.virtual_stages or 1) > 1
    finding = Finding(
        id="comm.bubble",
        title="The pipeline's schedule leaves a bubble",
        rows=["comm.bubble"],
        points=points / 2,
        evidence=evidence,
        fix=f"Run more microbatches a step{', or interleave the schedule' * (not interleaves)}.",
        assumption="if that halves",
    )
    yield replace(subtracting(finding, document), follows=EVENING_OUT)


def _between_stages(document: Document) -> Iterator[Proposal]:
    if not (points := document.pipeline and document.pipeline.transfer_points):
        return
    finding = Finding(
        id="pipeline.transfer",
        title="Transfers between the stages hold the pipeline up",
        rows=["comm.bubble"],
        points=points / 2,
        evidence=f"Of the bubble, {duration(points, document)} would go if they took no time.",
        fix="Check their links: NCCL_DEBUG=INFO shows the path, and nccl-tests its rate. Send "
        "asynchronously, beside the next microbatch's compute.",
        assumption="if they take half as long",
    )
    yield Proposal(finding, (scaled_sends(0.5),))
