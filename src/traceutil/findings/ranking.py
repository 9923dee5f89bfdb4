"""Gives each proposal its gain, keeps those that matter, and puts them in the order to do them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from traceutil.findings import (
    attention,
    communication,
    copies,
    host,
    imbalance,
    matmuls,
    memory,
    optimizer,
    recompute,
    shared_gpu,
    slow_memory,
)
from traceutil.findings.open_losses import open_losses
from traceutil.findings.proposal import Proposal, subtracting
from traceutil.findings.versions import with_upgrade
from traceutil.replay.changes import Change, Subtract
from traceutil.replay.predictor import Predictor
from traceutil.replay.subtraction import unshared_compute_ms
from traceutil.results.document import Document, Finding, Notice, OpenLoss, PlanStep, is_under
from traceutil.results.hosts import host_limits
from traceutil.results.vendors import for_vendor
from traceutil.results.wording import figure, lower_first
from traceutil.settings.declared import Settings

_WORTHWHILE = 0.01  # of the step
_NEGLIGIBLE_POINTS = 0.25
_MOST_PLAN_STEPS = 6
_MORE_OVERLAP = 0.9  # a step's time over its kernels'
_LOADER = "idle.data_loading"


@dataclass(frozen=True)
class Advice:
    findings: list[Finding]
    plan: list[PlanStep]
    open_losses: list[OpenLoss]
    warnings: list[Notice]


def advise(document: Document, settings: Settings, predictor: Predictor) -> Advice:
    unprofiled = predictor.unprofiled
    link_points = copies.link_points(document, unprofiled.stalls_left if unprofiled else 1)
    predictor = predictor.held_to(link_points / 100 * document.period_ms)
    proposals = [
        _replayable(each, document, predictor)
        for each in (
            *host.proposals(document),
            *imbalance.proposals(document, settings),
            *communication.proposals(document),
            *matmuls.proposals(document),
            *recompute.proposals(document),
            *attention.proposals(document),
            *shared_gpu.proposals(document),
            *slow_memory.proposals(document),
            *memory.proposals(document),
            *optimizer.proposals(document),
            *copies.proposals(document),
        )
        if each.finding.points >= _NEGLIGIBLE_POINTS or each.may_be_next
        if not each.is_guess or _is_borne_out(each, document, predictor)
    ]
    as_it_is = partial(_after_ms, predictor=predictor)
    alone_ms = {
        each.finding.id: _alone_ms(each, proposals, predictor.step_ms, as_it_is)
        for each in proposals
    }
    plan = list(_plan(proposals, alone_ms, document, predictor))
    planned = {step.finding for step in plan}
    least_ms = _WORTHWHILE * predictor.step_ms
    fast_start_ms = predictor.fast_host_ms(())
    with_fast_host = partial(_fast_host_ms, predictor=predictor)
    is_host_speed_known = unprofiled and not unprofiled.host_may_be_faster
    fast_ms = None if is_host_speed_known else fast_start_ms
    findings = []
    for proposal in sorted(proposals, key=lambda each: _place(each, alone_ms, predictor.step_ms)):
        after_ms = alone_ms[proposal.finding.id]
        fast_after_ms = (
            None
            if fast_start_ms is None
            else _alone_ms(proposal, proposals, fast_start_ms, with_fast_host)
        )
        gain_ms = max(
            predictor.step_ms - after_ms, fast_ms - (fast_after_ms or 0) if fast_ms else 0
        )
        if gain_ms >= least_ms or proposal.finding.id in planned:
            findings.append(_with_gain(proposal, after_ms, fast_after_ms, document, predictor))
    tried = [each.finding for each in proposals]
    whole_plan = _change([each for each in proposals if each.finding.id in planned])
    overlap = plan and _needed_overlap(whole_plan, plan[-1].step_ms, predictor)
    warnings = [Notice("plan_needs_overlap", f"The plan holds only {overlap}.")] if overlap else []
    return Advice(findings, plan, open_losses(document, findings, tried), warnings)


def _needed_overlap(change: Change, after_ms: float, predictor: Predictor) -> str | None:
    kernels_ms = unshared_compute_ms(change, predictor.graph)
    if after_ms >= _MORE_OVERLAP * kernels_ms:
        return None
    return (
        "with more overlap between streams: as they overlap now, the kernels alone take "
        f"{figure(kernels_ms)} ms"
    )


def _replayable(proposal: Proposal, document: Document, predictor: Predictor) -> Proposal:
    if predictor.declined:
        return proposal
    if proposal.evens_out and (proposal.is_bound or predictor.graph.has_open_pipeline()):
        # The replay cannot move waiting whose other side it lacks, so the rest is subtracted.
        replayed_ms = predictor.step_ms - predictor.after_ms(proposal.change, 0)
        rest_ms = proposal.finding.points / 100 * document.period_ms - replayed_ms
        return replace(
            proposal, change=(*proposal.change, Subtract(max(0, rest_ms))), is_bound=True
        )
    if predictor.touches(proposal.change):
        # An untraced rank may be as slow.
        is_doubted = proposal.evens_out and document.is_subset
        return replace(proposal, is_bound=proposal.is_bound or is_doubted)
    return subtracting(proposal.finding, document, proposal.change)


def _is_borne_out(proposal: Proposal, document: Document, predictor: Predictor) -> bool:
    if predictor.declined:
        return False
    gain_ms = predictor.step_ms - predictor.after_ms(proposal.change, 0)
    return gain_ms > proposal.finding.points / 100 * document.period_ms / 2


def _change(proposals: Sequence[Proposal]) -> Change:
    return tuple(effect for each in proposals for effect in each.change)


def _after_ms(proposals: Sequence[Proposal], predictor: Predictor) -> float:
    points = sum(each.finding.points for each in proposals)
    return predictor.after_ms(_change(proposals), points / 100 * predictor.step_ms)


def _fast_host_ms(proposals: Sequence[Proposal], predictor: Predictor) -> float:
    return predictor.fast_host_ms(_change(proposals)) or 0


def _alone_ms(
    proposal: Proposal,
    proposals: Sequence[Proposal],
    step_ms: float,
    after_ms: Callable[[Sequence[Proposal]], float],
) -> float:
    """It is not credited with what the fixes that it follows would gain anyway."""
    if earlier := [each for each in proposals if each.finding.id in proposal.follows]:
        added_ms = after_ms(earlier) - after_ms([*earlier, proposal])
        return max(after_ms([proposal]), step_ms - added_ms)
    return after_ms([proposal])


def _place(proposal: Proposal, after_ms: dict[str, float], step_ms: float) -> tuple[float, ...]:
    """Sorts the best gain first, but after any worthwhile fix that it follows.

    Of fixes that stop at the same floor, the one for the largest loss comes first.
    """
    earlier = [after_ms[name] for name in proposal.follows if name in after_ms]
    worthwhile = [ms for ms in earlier if step_ms - ms >= _WORTHWHILE * step_ms]
    reached_ms = round(max([after_ms[proposal.finding.id], *worthwhile]), 6)
    return reached_ms, bool(worthwhile), -proposal.finding.points


def _basis(proposals: Sequence[Proposal], after_ms: float, predictor: Predictor) -> str:
    is_bound = (
        predictor.declined
        or any(each.is_bound for each in proposals)
        or predictor.may_stop_at_loader(_change(proposals), after_ms)
    )
    return "at_best" if is_bound else "replay"


def _plan(
    proposals: list[Proposal], alone_ms: dict[str, float], document: Document, predictor: Predictor
) -> Iterator[PlanStep]:
    """The best next gain first."""
    done: list[Proposal] = []
    left = {each.finding.id: each for each in proposals}
    step_ms, after_ms = predictor.step_ms, alone_ms
    while left and len(done) < _MOST_PLAN_STEPS:
        if done:
            after_ms = {name: _after_ms([*done, each], predictor) for name, each in left.items()}
        best = min(left, key=lambda name: _place(left[name], after_ms, step_ms))
        if step_ms - after_ms[best] < _WORTHWHILE * predictor.step_ms or after_ms[best] <= 0:
            if not _loader_masks_a_gain(done, left, step_ms, predictor):
                return
            best = _LOADER
        done.append(left.pop(best))
        if done[-1].hides:
            for each in communication.proposals(document, done):
                if each.finding.id in left:
                    left[each.finding.id] = _replayable(each, document, predictor)
        step_ms = after_ms[best]
        yield PlanStep(best, step_ms, predictor.mfu_at(step_ms), _basis(done, step_ms, predictor))


def _loader_masks_a_gain(
    done: list[Proposal], left: dict[str, Proposal], step_ms: float, predictor: Predictor
) -> bool:
    """Where the loader only just keeps up, neither its fix nor another gains without the other."""
    wanted_ms = step_ms - _WORTHWHILE * predictor.step_ms
    if _LOADER not in left or not predictor.stops_at_loader(_change(done), wanted_ms):
        return False
    return len(done) + 2 <= _MOST_PLAN_STEPS and any(
        _after_ms([*done, left[_LOADER], each], predictor) <= wanted_ms
        for name, each in left.items()
        if name != _LOADER
    )


def _uncredited(proposal: Proposal, after_ms: float, predictor: Predictor) -> str:
    """A host that runs ahead does gain what it hides of a stall, so "at best" must own to it."""
    if not (proposal.follows and is_under(proposal.finding.id, "idle")):
        return ""
    hidden_ms = after_ms - _after_ms([proposal], predictor)
    if hidden_ms < _WORTHWHILE * predictor.step_ms:
        return ""
    return f", not counting {figure(hidden_ms)} ms of a larger stall that it would hide"


def _with_gain(
    proposal: Proposal,
    after_ms: float,
    fast_after_ms: float | None,
    document: Document,
    predictor: Predictor,
) -> Finding:
    evidence = proposal.finding.evidence
    if unprofiled := predictor.unprofiled:
        changed = ("idle", "comm", *copies.LINK_ROWS * (unprofiled.stalls_left < 1))
        if any(row.startswith(changed) for row in proposal.finding.rows):
            evidence = f"As traced, {lower_first(evidence)}"
    assumption = proposal.finding.assumption + _uncredited(proposal, after_ms, predictor)
    if overlap := _needed_overlap(proposal.change, after_ms, predictor):
        assumption += f", {overlap}"
    limit = None
    if predictor.stops_at_loader(proposal.change, after_ms):
        limit = "loader"
    elif predictor.stops_at_host(proposal.change, after_ms) or host_limits(after_ms, fast_after_ms):
        limit = "host"
    return replace(
        proposal.finding,
        evidence=evidence,
        fix=for_vendor(with_upgrade(proposal.finding.fix, document), document),
        assumption=assumption,
        points=max(0, 100 * (1 - after_ms / predictor.step_ms)),
        step_ms_after=after_ms,
        mfu_after=predictor.mfu_at(after_ms),
        basis=_basis([proposal], after_ms, predictor),
        step_ms_after_fast_host=fast_after_ms,
        limit=limit,
    )
