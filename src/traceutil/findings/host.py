"""Findings for time in which the GPU waits for the host."""

from collections.abc import Iterator
from statistics import median

from msgspec.structs import replace

from traceutil.findings.copies import are_dali_copies
from traceutil.findings.evidence import MOST, duration, in_one_step, waiting_caused
from traceutil.findings.host_fixes import fix_for
from traceutil.findings.places import located
from traceutil.findings.proposal import Proposal, subtracting
from traceutil.findings.shared_gpu import turns_between_kernels
from traceutil.replay.changes import FREE_LOADER, DropSyncs, Scale, ScaleGaps, ScaleHost
from traceutil.replay.graph import ORDINARY
from traceutil.replay.loader import loader_floor_ms
from traceutil.results.document import Document, Finding, IdleEvidence
from traceutil.results.hosts import HOST_STANDS_OUT, STALLS, is_host_bound, timed_hosts
from traceutil.results.wording import figure, lower_first, per_period

_MENTIONED_POINTS = 0.1
_LEAST_PLACE_POINTS = 0.05
_STARVED_POINTS = 2  # with less idle time, the GPU is being fed
_WITH_SLACK = 0.8  # a host's work over its GPU's
_TITLES = {
    "idle.data_loading": "The GPU waits for data",
    "idle.host_sync": "Synchronising drains the GPU's queue",
    "idle.launch_bound": "The host cannot keep the GPU fed",
    "idle.host_code": "The GPU waits for long stretches of host code",
    "idle.host_optimizer": "The optimizer runs on the CPU",
    "idle.allocator": "Allocating memory stalls the GPU",
    "idle.gc": "Garbage collection stalls the GPU",
    "idle.checkpoint": "The GPU waits while a checkpoint is saved",
    "idle.compile": "Kernels are compiled or loaded inside the window",
}


def proposals(document: Document) -> Iterator[Proposal]:
    for row in _TITLES:
        evidence = [each for each in document.idle if each.id == row]
        if row == "idle.data_loading" and _loader_keeps_up(document):
            yield _outrun_loader(document)
            continue
        # Any other fix may leave the host as the limit.
        if not evidence and (row != "idle.launch_bound" or not timed_hosts(document)):
            continue
        places = [each.places for each in evidence]
        finding = located(
            _own_wait(row, evidence, document), places, document.points(row), _LEAST_PLACE_POINTS
        )
        finding = _with_other_ranks(finding, document)
        # A host that runs further ahead would also hide a stall, which is not this fix's doing.
        larger = tuple(stall for stall in STALLS if document.points(stall) > document.points(row))
        if row == "idle.launch_bound":
            yield replace(_launching(finding, document), follows=larger, may_be_next=True)
        elif row == "idle.host_sync":
            yield replace(_synchronising(finding, document), follows=larger)
        elif row == "idle.data_loading":
            yield _loading(finding, document)
        else:
            yield Proposal(finding, (ScaleHost(0, [row.removeprefix("idle.")]),))
    if not turns_between_kernels(document):
        yield from _late_starts(document)


def _own_wait(row: str, evidence: list[IdleEvidence], document: Document) -> Finding:
    return Finding(
        id=row,
        title=_TITLES[row],
        rows=[row],
        points=document.points(row),
        evidence=_evidence(row, document.points(row), evidence, document),
        fix=fix_for(row, evidence, document),
        assumption="if the wait goes",
    )


def _synchronising(finding: Finding, document: Document) -> Proposal:
    if not document.launches_block:
        return Proposal(replace(finding, assumption="without those calls"), (DropSyncs(),))
    rows = [row for row in ("comm.transfer", "comm.unsplit") if document.points(row)]
    finding = replace(
        finding,
        title="The host waits for every kernel",
        rows=[*finding.rows, *rows],
        points=finding.points + sum(map(document.points, rows)),
        evidence=finding.evidence + " No communication can run beside compute." * bool(rows),
        assumption="if it never waits" + ", and all transfers are then hidden" * bool(rows),
    )
    # The trace cannot show what would overlap, and any other synchronising outlasts this fix.
    hiding = Scale(lambda work: work.owner != "comm_exposed", is_hidden=True)
    return Proposal(finding, (DropSyncs(), *[hiding] * bool(rows)), is_bound=True)


def _loader_keeps_up(document: Document) -> bool:
    is_awaited = document.points("idle.data_loading") >= _MENTIONED_POINTS
    return loader_floor_ms(document) > 0 and not is_awaited


def _outrun_loader(document: Document) -> Proposal:
    finding = Finding(
        id="idle.data_loading",
        title="The loader cannot feed a much faster step",
        rows=["idle.data_loading"],
        points=document.points("idle.data_loading"),
        evidence=f"The GPU hardly waits for it now. {_loaders_work(document)}",
        fix="Give DALI's CPU stage more threads, or less work a sample.",
        assumption="if it keeps up",
    )
    return Proposal(finding, FREE_LOADER, is_bound=True, may_be_next=True)


def _loaders_work(document: Document) -> str:
    work_ms = loader_floor_ms(document)
    share = work_ms / document.period_ms
    text = (
        f"DALI's CPU operators work for {figure(work_ms)} ms a step, "
        f"{share:.0%} of the time, and no other fix shortens that."
    )
    if document.replay and document.replay.step_ms < document.period_ms:
        logged_ms = figure(share * document.replay.step_ms)
        text += f" The gains take it to be that share of the logged step, {logged_ms} ms."
    return text


def _loading(finding: Finding, document: Document) -> Proposal:
    if has_floor := loader_floor_ms(document) > 0:
        finding = replace(finding, evidence=f"{finding.evidence} {_loaders_work(document)}")
    # The graph holds DALI's copies only as a part of the wait, so they go with it.
    if are_dali_copies(document):
        finding = replace(finding, assumption=f"{finding.assumption}, and DALI's copies are hidden")
    # How fast the loader would go after its fix is unknown.
    return Proposal(finding, FREE_LOADER, is_bound=True, may_be_next=has_floor)


def _is_late_despite_slack(document: Document) -> bool:
    hosts = timed_hosts(document)
    has_slack = all((gpu.host_work_ms or 0) < _WITH_SLACK * (gpu.gpu_work_ms or 0) for gpu in hosts)
    return bool(hosts) and has_slack and document.points("idle.launch_bound") >= _STARVED_POINTS


def _launching(finding: Finding, document: Document) -> Proposal:
    hosts = sorted(timed_hosts(document), key=lambda gpu: -(gpu.host_work_ms or 0))
    caused = waiting_caused(document, finding.id)
    if hosts[1:] and hosts[0].rank in caused and not all(map(is_host_bound, hosts[1:])):
        rank, own_ms = hosts[0].rank, hosts[0].host_work_ms or 0
        usual_ms = median(gpu.host_work_ms or 0 for gpu in hosts[1:])
        if own_ms > HOST_STANDS_OUT * usual_ms and caused[rank] > document.points(finding.id):
            late = replace(
                finding,
                title=f"Rank {rank}'s host falls behind, and the others wait",
                fix="Check that process's CPU (affinity, contention) and any work that only it "
                "does, such as logging.",
                assumption="if it keeps pace",
            )
            return Proposal(late, (ScaleHost(usual_ms / own_ms, [ORDINARY], [rank]),))
    logged = document.logged
    profilers = 100 * ((logged and logged.idle_ms) or 0) / document.period_ms
    own_points = max(0, document.points(finding.id) - profilers)
    if hosts[1:] and all(map(is_host_bound, hosts)) and not profilers:
        finding = replace(finding, title="No host can keep its GPU fed")
    elif _is_late_despite_slack(document):
        finding = replace(finding, title="The host is late with some launches")
        if document.points("idle.host_sync") >= _MENTIONED_POINTS:
            first = "The host has time to spare, so first let it run ahead: synchronise less."
            finding = replace(finding, fix=f"{first} {finding.fix}")
    elif finding.points < _STARVED_POINTS:
        finding = replace(finding, title="Launches have an overhead")
    finding = replace(finding, assumption="if launching costs the host nothing")
    # The same fix shortens the gaps between queued kernels, but does not close them.
    if (gaps := document.points("idle.kernel_gaps")) >= _MENTIONED_POINTS:
        finding = replace(
            finding,
            title="Many short kernels leave gaps" if gaps > max(own_points, 1) else finding.title,
            rows=[*finding.rows, "idle.kernel_gaps"],
            points=finding.points + gaps / 2,
            evidence=f"{finding.evidence} Gaps between queued kernels add "
            f"{duration(gaps, document)}.",
            assumption=f"{finding.assumption}, and those gaps halve",
        )
    return Proposal(finding, (ScaleHost(0, [ORDINARY]), ScaleGaps(0.5)), is_bound=True)


def _late_starts(document: Document) -> Iterator[Proposal]:
    row = "idle.dependency"
    if not (evidence := [each for each in document.idle if each.id == row]):
        return
    longest = max(evidence, key=lambda each: each.longest_ms)
    where = f", on rank {longest.longest_rank}" * (len(document.gpus) > 1)
    fix = (
        "See with nvidia-smi whether another process or rank shares the GPU. If none does, a "
        "stream may wait for another GPU, a host callback or work that was not recorded. On "
        "Windows, the driver may also hold launches back."
    )
    otherwise = f"Should it remain: {lower_first(fix)}"
    title = "Kernels are launched in time, but start late"
    if any(gpu.launches_graphs for gpu in document.gpus):
        title = "Kernels start late, or graphs' work is unrecorded"
        fix = (
            "This may be no loss, but the work of graphs whose kernels were not recorded. Capture "
            f"again with a recent profiler. {otherwise}"
        )
    elif document.points("idle.allocator") >= document.points(row):
        fix = f"It may be the driver's work for the allocations, so fix those first. {otherwise}"
    finding = Finding(
        id=row,
        title=title,
        rows=[row],
        points=document.points(row),
        evidence=f"{_idle_for(document.points(row), document)} while they wait, and the trace does "
        f"not show for what. The longest gap is {figure(longest.longest_ms)} ms{where}.",
        fix=fix,
        assumption="if the wait goes",
    )
    yield subtracting(_with_other_ranks(finding, document), document)


def _with_other_ranks(finding: Finding, document: Document) -> Finding:
    caused = waiting_caused(document, finding.id)
    if unfollowed := _beyond_what_was_followed(finding, sum(caused.values()), document):
        return unfollowed
    if (waited := sum(caused.values())) < _MENTIONED_POINTS:
        return finding
    late = max(caused, key=caused.__getitem__)
    return replace(
        finding,
        rows=[*finding.rows, "comm.wait"],
        points=finding.points + waited,
        evidence=f"{finding.evidence} The mean GPU also waits {duration(waited, document)} for the "
        f"ranks that this delays, most of all for rank {late}.",
    )


def _beyond_what_was_followed(
    finding: Finding, followed: float, document: Document
) -> Finding | None:
    """Without a replay, the worst rank's stall may hold all the others up."""
    if finding.id not in STALLS or not (document.replay and document.replay.declined):
        return None
    worst = max(document.by_rank, key=lambda part: part.points.get(finding.id, 0))
    rows = [row for row in ("comm.wait", "comm.unsplit", "comm.bubble") if document.points(row)]
    most = min(finding.points * (len(document.gpus) - 1), sum(map(document.points, rows)))
    # Each rank collects garbage at a moment of its own, so those stalls add up.
    if finding.id != "idle.gc":
        longest_ms = max(each.longest_ms for each in document.idle if each.id == finding.id)
        held = 100 * max(worst.ms_in(finding.id), longest_ms) / document.period_ms
        most = min(most, held - finding.points)
    if most < max(1, 1.25 * followed, finding.points):
        return None
    return replace(
        finding,
        points=finding.points + most,
        evidence=f"{finding.evidence} Rank {worst.key} idles most. The mean GPU may wait up to "
        f"{duration(most, document)} for the others' stalls.",
    )


def _idle_for(points: float, document: Document) -> str:
    who = "The mean GPU idles" if len(document.gpus) > 1 else "Idle"
    return f"{who} for {duration(points, document)}"


def _evidence(row: str, points: float, evidence: list[IdleEvidence], document: Document) -> str:
    text = _idle_for(points, document)
    if row == "idle.launch_bound":
        # A collective's time is largely waiting, and says nothing of how small the work is.
        kernels = [k for k in document.kernels if k.owner != "comm_exposed"] or document.kernels
        launches = sum(kernel.calls_per_step for kernel in kernels)
        mean_us = 1e3 * sum(kernel.duration_ms_per_step for kernel in kernels) / max(launches, 1)
        work = f"{launches:,.0f} launches that run for {figure(mean_us)} µs on average"
        work += ", on streams that overlap" * (launches * mean_us / 1e3 > document.period_ms)
        if points < _MENTIONED_POINTS and (hosts := timed_hosts(document)):
            host_ms = median(gpu.host_work_ms or 0 for gpu in hosts)
            return f"The host works {figure(host_ms)} ms {per_period(document)}, for {work}."
        return f"{text}, between {work}."
    top = evidence[0]
    if top.host_activity:
        verb = "for" if top.host_activity.startswith("[DALI][Executor]") else "in"
        # A stretch is named after its longest part.
        if row == "idle.host_code" and top.host_activity.startswith("aten::"):
            verb = "in operators such as"
        text += f", {'mostly' if top.points > points / 2 else 'partly'} {verb} {top.host_activity}"
    elif row == "idle.data_loading":
        text += ", at a step's edge and just before a copy to the GPU"
    elif row == "idle.compile":
        text += ", in the first launch of a kernel"
    elif row == "idle.host_optimizer":
        text += ", while the host works inside the optimizer's range"
    else:
        text += ", largely in host code that has no range"
    longest = max(evidence, key=lambda each: each.longest_ms)
    when = (
        f"{figure(longest.longest_at_ms)} ms into the window"
        if longest.longest_step is None
        else f"in step {longest.longest_step}"
    )
    where = f" of rank {longest.longest_rank}" if len(document.gpus) > 1 else ""
    text += f". The longest gap is {figure(longest.longest_ms)} ms, {when}{where}."
    return text + _one_off(row, longest, document)


def _one_off(row: str, longest: IdleEvidence, document: Document) -> str:
    # That rank's capture may be shorter than the others'.
    steps = max(gpu.steps or 0 for gpu in document.gpus if gpu.rank == longest.longest_rank)
    if steps <= 2:
        return ""
    all_steps = sum(gpu.steps or 0 for gpu in document.gpus)
    if longest.longest_ms > MOST * document.points(row) / 100 * document.period_ms * all_steps:
        return f" That one gap is most of it, so the gain needs one every {steps} steps."
    return in_one_step([row], document, steps)
