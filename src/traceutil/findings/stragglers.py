"""Findings for ranks that the others wait for: a slow GPU, more work, uneven data."""

from collections.abc import Iterator
from statistics import median_low

from msgspec.structs import replace

from traceutil.findings.evidence import duration, waiting_caused, waiting_rows
from traceutil.findings.gpu_work import HEAVY, compute_ms, computing, copy_ms, excess_points
from traceutil.findings.proposal import Proposal, subtracting
from traceutil.replay.changes import Effect, EvenData, Scale
from traceutil.results.document import Document, Finding, Gpu, Straggler, is_under
from traceutil.results.vendors import SHOW_CLOCKS
from traceutil.results.wording import blame, lower_first, named_ranks, straggler_reason

_FIXES = {
    "slower_kernels": f"Check that GPU's clocks and what throttles them ({SHOW_CLOCKS}), "
    "and whether another process shares it; replace it if it stays slow.",
    "more_work": "Even out the work between ranks: tokens in a batch, the lengths of packed "
    "sequences, or tokens for each expert.",
    "more_copying": "Check that rank's pinned memory, NUMA placement and PCIe link "
    "(nvidia-smi topo -m).",
}
_MAY_BE_DATA = " If another rank is the slow one in another capture, suspect uneven data instead."
_MAY_BE_STAGE = " If it is another pipeline stage than its peers, move layers instead (see --pp)."
_MAY_BE_MISPLACED = " If the ranks are in another order, it may be a heavier pipeline stage."
_MAY_BE_SLOW = " If the work is equal already, check that GPU's clocks."
EVENING_OUT = ("pipeline.heavy_stage", *(f"straggler.{each}" for each in (*_FIXES, "uneven_work")))
_STEADY_PERCENT = 20  # of the waiting
_NEARLY_ALL_PERCENT = 80
_HIDDEN = 0.1  # the mean GPU's wait for a rank, over that rank's excess


def proposals(document: Document) -> Iterator[Proposal]:
    """Lateness that an idle row explains belongs to that row's finding instead."""
    for cause in _FIXES:
        if cause != "more_work" or not _is_mostly_uneven(document):
            yield from _with_cause(cause, document)
    yield from _uneven_data(document)
    yield from _unexplained(document)


def slow_gpus(document: Document) -> set[int]:
    return {each.rank for each in document.stragglers if each.reason == "slower_kernels"}


def steadily_late(document: Document) -> set[int]:
    """The ranks whose own kernels or copies explain their lateness."""
    return {each.rank for each in document.stragglers if each.reason in _FIXES}


def _is_mostly_uneven(document: Document) -> bool:
    """Evening the data out then relieves the ranks that always have more as well."""
    uneven = (each for each in document.stragglers if each.reason == "uneven_data")
    return sum(each.percent_of_waiting for each in uneven) > 50


def _with_cause(cause: str, document: Document) -> Iterator[Proposal]:
    row = "copy" if cause == "more_copying" else cause

    def waited_ms(late: Straggler) -> float:
        return late.points / 100 * document.period_ms

    def weight(late: Straggler) -> float:
        """A slow rank that none waits for matters more than one that is last by noise."""
        return max(waited_ms(late), _HIDDEN * _excess_ms(late, row))

    having = [each for each in document.stragglers if _has_cause(each, cause, document)]
    having.sort(key=weight, reverse=True)
    if not (late := [replace(each, reason=cause) for each in having]):
        return
    if cause == "slower_kernels" and _are_slow_in_turn(late, document):
        yield _slow_in_turn(late, document)
        return
    worst = late[0]
    others = [
        each.rank
        for each in late[1:]
        if weight(each) >= weight(worst) / 4 or _excess_ms(each, row) >= _excess_ms(worst, row) / 2
    ]
    who = named_ranks([worst.rank, *others])
    title, why = f"The other ranks wait for {who}", blame(worst, document)
    first = document.stragglers[0]
    is_hidden = having[0] == worst != first and waited_ms(worst) < weight(worst)
    if is_hidden and first.reason is None and _could_delay(worst, waited_ms(first)):
        why = f"stands out: {straggler_reason(worst, document)}"
    elif is_hidden:
        title = f"{who.capitalize()} would hold the others up next"
        why = f"is seldom the last to arrive, but {straggler_reason(worst, document)}"
    elif having[0] != worst:
        why = f"has a second fault: {straggler_reason(worst, document)}"
    # Without shapes, a longer sequence need not show in a kernel's grid.
    may_be_data = (
        cause == "slower_kernels"
        and cause in worst.late_steps
        and not document.flops.shape_coverage
    )
    evidence, assumption = f"It {why}.", "if it keeps pace"
    if others:
        evidence = f"Rank {worst.rank} {why}. Likewise {named_ranks(others)}."
        assumption = "if they keep pace"
    fix = _FIXES[cause] + _MAY_BE_DATA * may_be_data + _other_causes(worst, document)
    if cause == "slower_kernels":
        fix = _beside_other_models(fix, worst, document)
    change = tuple(effect for each in late for effect in _at_peers_pace(each, document))
    if cause == "more_work" and (others or worst.all_to_all_percent >= 50):
        # So much work cannot vanish, and the rest must take their share.
        assumption, change = "if the work is even", (EvenData(slow_gpus(document)),)
    finding = Finding(
        id=f"straggler.{cause}",
        title=title,
        rows=waiting_rows(document),
        points=_lost_points(worst, row, document),
        evidence=evidence,
        fix=fix,
        assumption=assumption,
    )
    yield Proposal(finding, change, evens_out=True, may_be_next=is_hidden)


def _beside_other_models(fix: str, late: Straggler, document: Document) -> str:
    """A GPU need not be faulty for being slower than those of another model."""
    own = _model(_gpu_of(late, document))
    slow = slow_gpus(document) | {late.rank}
    others = {_model(gpu) or own for gpu in document.gpus if gpu.rank not in slow}
    if not (own and others) or own in others:
        return fix
    return (
        f"It is another model ({own}) than those that wait. If that is a slower one, use one model "
        f"throughout, or give it less work. If not, {lower_first(fix)}"
    )


def _model(gpu: Gpu) -> str:
    return (gpu.name or "").removeprefix("NVIDIA ")  # older drivers leave it out


def _other_causes(late: Straggler, document: Document) -> str:
    is_guessed = any(warning.code == "matched_by_timing" for warning in document.warnings)
    is_placed = late.stage is not None and not is_guessed
    may_be_stage = late.reason != "more_copying" and not is_placed and document.may_be_piped
    may_be_slow = late.reason == "more_work" and not document.flops.shape_coverage
    stage = _MAY_BE_STAGE if late.stage is None else _MAY_BE_MISPLACED
    return stage * may_be_stage + _MAY_BE_SLOW * may_be_slow


def may_be_last_by_design(late: Straggler, document: Document) -> bool:
    """A stage waits for another anyway. In a subset, one late rank points to a missing one."""
    is_alone = late.percent_of_waiting >= _NEARLY_ALL_PERCENT
    waited_ms = late.points / 100 * document.period_ms
    is_explained = any(_could_delay(each, waited_ms) for each in document.stragglers)
    return document.may_be_piped and not (document.is_subset and is_alone and not is_explained)


def _could_delay(late: Straggler, waited_ms: float) -> bool:
    """Whether its own fault is large enough for waiting that another rank seems to cause."""
    return late.reason in _FIXES and max(late.excess_ms.values(), default=0) >= waited_ms


def _lost_points(late: Straggler, row: str, document: Document) -> float:
    size = len(document.gpus)
    points = waiting_caused(document, row)[late.rank] * size / (size - 1)  # its own time goes too
    is_declined = bool(document.replay and document.replay.declined)
    if not (document.is_subset or _is_mostly_unmatched(document) or is_declined):
        return points
    # Waiting that could not be followed back is not blamed on it.
    return max(points, excess_points(_excess_ms(late, row), _gpu_of(late, document), document))


def _is_mostly_unmatched(document: Document) -> bool:
    return document.points("comm.unsplit") > document.points("comm.wait")


def _are_slow_in_turn(late: list[Straggler], document: Document) -> bool:
    steady = [each for each in late if "slower_kernels" not in each.late_steps]
    is_common = len(late) - len(steady) >= max(3, len(document.gpus) / 2)
    stands_out = any(each.percent_of_waiting >= _STEADY_PERCENT for each in steady)
    return is_common and not stands_out and late[0].percent_of_waiting < 50


def _slow_in_turn(late: list[Straggler], document: Document) -> Proposal:
    waited = sum(each.points for each in late)
    finding = Finding(
        id="straggler.slower_kernels",
        title="The slowest GPU changes from step to step",
        rows=waiting_rows(document),
        points=waited,
        evidence=f"In some steps, each of {named_ranks(each.rank for each in late)} runs the same "
        f"kernels more slowly. Waiting for them takes {duration(waited, document)}.",
        fix="Check what they have in common: the power limit and the cooling "
        f"({SHOW_CLOCKS}), and other processes.",
        assumption="if all keep their mean pace",
    )
    return Proposal(finding, (EvenData([]),), evens_out=True)


def _has_cause(late: Straggler, cause: str, document: Document) -> bool:
    """Beside a larger fault outside its kernels, they must be clearly slower or more."""
    if late.reason not in ("late_host", "late_starts", "more_copying") or late.reason == cause:
        return late.reason == cause
    own_ms = compute_ms(_gpu_of(late, document))
    usual_ms = median_low(compute_ms(gpu) for gpu in document.gpus if gpu.stage == late.stage)
    return own_ms > HEAVY * usual_ms and late.excess_ms.get(cause, 0) > (own_ms - usual_ms) / 2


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
    yield computing(1 - late.excess_ms[late.reason or ""] / compute_ms(gpu), [late.rank])
    if late.reason in late.late_steps:
        yield EvenData([other.rank for other in document.gpus if other.rank != late.rank])


def _uneven_data(document: Document) -> Iterator[Proposal]:
    if not (late := [each for each in document.stragglers if each.reason == "uneven_data"]):
        return
    waited = sum(each.points for each in late)
    title = "The slowest rank changes from step to step"
    sign, otherwise = "Most of the lag moves between GPUs", "the GPUs may be throttling in turn"
    if late[0].percent_of_waiting >= _NEARLY_ALL_PERCENT:
        title = f"Rank {late[0].rank} lags by an amount that changes from step to step"
        sign, otherwise = "The other GPUs' times vary too", "check that GPU's clocks"
    finding = Finding(
        id="straggler.uneven_data",
        title=title,
        rows=waiting_rows(document),
        points=waited,
        evidence=f"{sign}, which points to uneven data. Waiting for the slowest takes "
        f"{duration(waited, document)}.",
        fix="Give the ranks' microbatches equal work: pack or sort sequences by length, or "
        f"balance the experts' tokens. If it is equal already, {otherwise}.",
        assumption="if the work is even",
    )
    kept = slow_gpus(document) if _is_mostly_uneven(document) else steadily_late(document)
    yield Proposal(finding, (EvenData(kept),), evens_out=True)


def _unexplained(document: Document) -> Iterator[Proposal]:
    if _is_mostly_unmatched(document) and not document.is_subset:
        return
    worst = next(iter(document.stragglers), None)
    if worst is None or worst.rank in document.slow_ranks or may_be_last_by_design(worst, document):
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
