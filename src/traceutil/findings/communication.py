"""Findings for the time that collectives take to move their data."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from traceutil.findings.copies import KEEP_GATHERED
from traceutil.findings.evidence import duration
from traceutil.findings.places import call_sites, located, sites_of
from traceutil.findings.proposal import Proposal
from traceutil.findings.stragglers import EVENING_OUT
from traceutil.replay.changes import Scale
from traceutil.results.document import (
    OUTSIDE_KERNELS,
    Collective,
    CollectiveSite,
    Document,
    Finding,
    SubLedger,
)
from traceutil.results.hosts import STALLS
from traceutil.results.wording import counted, figure, listed_ranks, per_period, slow_group

_TINY_BYTES = 64 * 1024
_LARGE_BYTES = 16e6
_EXPOSED_SHARE = 0.01  # of the step
_MOSTLY = 0.5
_NEARLY_ALL = 0.8
_ALL = 0.95
_WITHIN_MACHINE_GBS = 200  # no network gives a GPU as much
_ONE_MACHINE = "keep expert groups in one machine"
_FEWER_CALLS = "do more work between calls (a larger microbatch, or accumulation with no sync)"
_OVERLAP_FIXES = {
    "tensor": "Overlap it with the matmuls (Megatron's --sequence-parallel "
    "--tp-comm-overlap, PyTorch's async TP), or use a smaller tensor-parallel group.",
    "expert": "Overlap it with another microbatch's compute.",
    "context": "Overlap it with attention (a ring), or use a smaller context-parallel group.",
    "pipeline": "Send and receive asynchronously, beside the next microbatch's compute.",
    "data": f"Start it earlier or wait for it later, so that compute covers it, or {_FEWER_CALLS}.",
    None: "Put work that does not need its result between its start and the wait for it.",
}
_DDP_FIX = (
    "DDP starts each bucket once its gradients are ready, so nothing covers the last. Try a "
    "smaller bucket_cap_mb, or accumulate gradients under no_sync()."
)
_SENDING_LESS = {
    "tensor": "use a smaller tensor-parallel group",
    "expert": "dispatch tokens in FP8 if they are wider",
    "context": "use a smaller context-parallel group",
    "data": _FEWER_CALLS,
}


@dataclass(frozen=True)
class _Remedy:
    title: str  # follows the collective's name
    fix: str
    left: float  # of the transfer
    assumption: str
    hides: bool = False


def proposals(document: Document, done: Sequence[Proposal] = ()) -> Iterator[Proposal]:
    """A group's collectives run in turn, so the compute under which `done` hides one is taken."""
    named = dict(_named(document))
    hiding = [each.finding for each in done if each.hides and each.finding.id in named]
    for name, collective in named.items():
        taken = sum(each.points for each in hiding if named[each.id].group == collective.group)
        yield from _slow_groups(name, collective, document)
        yield _exposed(name, collective, taken, document)
    yield from _held_multiprocessors(document)


def _named(document: Document) -> Iterator[tuple[str, Collective]]:
    seen: list[str] = []
    for collective in document.collectives:
        if collective.rows.keys() & {"comm.transfer", "comm.unsplit"}:
            seen.append(kind := collective.kind)
            suffix = f".{seen.count(kind)}" * (seen.count(kind) > 1)
            yield f"comm.{kind}{suffix}", collective


def _slow_groups(name: str, collective: Collective, document: Document) -> Iterator[Proposal]:
    if not collective.slow_ranks:
        return
    by_ratio = defaultdict(list)
    for rank, ratio in zip(collective.slow_ranks, collective.slow_ratios, strict=True):
        by_ratio[ratio].append(rank)
    excess = sum(ratio - 1 for ratio in collective.slow_ratios)
    is_sized = bool(collective.bytes_per_step) and collective.kind != "all_to_all"
    finding = Finding(
        id=f"{name}.slow_group",
        title=f"{_kind(collective).capitalize()} takes longer among ranks "
        f"{listed_ranks(collective.slow_ranks)}",
        rows=[row for row in ("comm.transfer", "comm.wait") if document.points(row)],
        points=collective.rows.get("comm.transfer", 0) * excess / (len(document.gpus) + excess),
        evidence=f"{slow_group(collective).capitalize()}.",
        fix=("Check" if is_sized else "Unless they simply send more, as a larger stage does, check")
        + " their links: NCCL_DEBUG=INFO shows the path, and nccl-tests its rate.",
        assumption="at the other groups' pace",
    )
    change = tuple(_scaled(collective, 1 / ratio, ranks) for ratio, ranks in by_ratio.items())
    yield Proposal(finding, change, is_bound=not is_sized)


def _kind(collective: Collective) -> str:
    return collective.kind.replace("_", "-").replace("unknown", "communication")


def _subject(collective: Collective, document: Document) -> str:
    kind = _kind(collective)
    if collective.context == "fsdp":
        return f"FSDP's {kind}"
    axes = {
        each.parallelism
        for each in document.collectives
        if each.kind == collective.kind and each.exposed_points >= 100 * _EXPOSED_SHARE
    }
    if collective.parallelism and len(axes) > 1:
        kind = f"{collective.parallelism}-parallel {kind}"
    return kind.capitalize()


def _scaled(
    collective: Collective, left: float, ranks: list[int] | None = None, *, is_hidden: bool = False
) -> Scale:
    traffic = (collective.kind, collective.group)
    return Scale(
        lambda work: left if (work.collective, work.group) == traffic else 1, ranks, is_hidden
    )


def _exposed(name: str, collective: Collective, taken: float, document: Document) -> Proposal:
    rows = {row: collective.rows.get(row, 0) for row in ("comm.transfer", "comm.unsplit")}
    points = sum(rows.values())
    may_wait = rows["comm.unsplit"] > points / 2
    remedy = _remedy(collective, points, may_wait, taken, document)
    why = ": trace them all first" if document.is_subset else ", since it could not be matched"
    # Where a transfer shrinks, the part that is hidden now leaves room for the rest.
    whole = points + 100 * collective.hidden_ms / document.period_ms * (not remedy.hides)
    finding = Finding(
        id=name,
        title=f"{_subject(collective, document)} {remedy.title}",
        rows=[row for row, value in rows.items() if value],
        points=min(points, whole * (1 - remedy.left)),
        evidence=_evidence(collective, document),
        fix=f"Part of this may be waiting for another rank{why}. " * may_wait + remedy.fix,
        assumption=remedy.assumption,
    )
    scale = _scaled(collective, remedy.left, is_hidden=remedy.hides)
    placed = located(finding, [call_sites(collective, document)], collective.exposed_points)
    is_serial = remedy.hides and document.launches_block
    delays = (*EVENING_OUT, *(row for row in STALLS if _waiting_for(row, document) > points / 2))
    follows = (f"{name}.slow_group", *delays * may_wait, *["idle.host_sync"] * is_serial)
    return Proposal(placed, (scale,), is_bound=remedy.hides or may_wait, follows=follows)


def _waiting_for(stall: str, document: Document) -> float:
    """The points that the other ranks may lose to it. None wait for a stall that all share."""
    mean = document.points(stall)
    if stall == "idle.gc":  # each rank's comes at a moment of its own
        return mean * (len(document.gpus) - 1)
    worst_ms = max((part.ms_in(stall) for part in document.by_rank), default=0)
    return 100 * worst_ms / document.period_ms - mean


def _remedy(
    collective: Collective, points: float, may_wait: bool, taken: float, document: Document
) -> _Remedy:
    sites = sites_of(collective, document)
    parallelism = collective.parallelism or _likely_parallelism(collective, sites, document)
    latency = (collective.latency_percent or 0) / 100
    if latency >= _MOSTLY and collective.calls_per_step >= 4 and parallelism in ("data", None):
        fix = (
            f"Latency is {latency:.0%} of the time, so send fewer, larger messages "
            "(bucket_cap_mb, larger FSDP units)."
        )
        return _Remedy("is sent in small pieces", fix, 1 - latency / 2, "with half as many calls")
    bus, link = collective.bus_gbs, collective.link_gbs
    is_large = (collective.bytes_per_step or 0) >= _LARGE_BYTES * collective.calls_per_step
    if bus and link and bus < link / 4 and is_large and not may_wait:
        cause = "The link is slow"
        if collective.kind == "all_to_all":
            cause = "Unless a few ranks receive most of it, as for a busy expert, the link is slow"
        fix = f"{cause}: NCCL_DEBUG=INFO shows which path is used, and nccl-tests its rate."
        return _Remedy("moves its data slowly", fix, 2 * bus / link, "at half of the link's rate")
    is_networked = collective.spans_machines and 0 < (bus or 0) < _WITHIN_MACHINE_GBS
    if parallelism == "tensor" and is_networked and is_large and not may_wait:
        fix = (
            "Its groups' ranks have different host names. Keep each tensor-parallel group in one "
            "machine, where NVLink is several times as fast as a network."
        )
        return _Remedy("crosses between machines", fix, 0.5, "if its transfer halves")
    prefetches = collective.context == "fsdp" and collective.kind == "all_gather"
    in_fp32 = _fp32_share(collective, sites)
    halves = in_fp32 > _MOSTLY and not _is_tiny(collective)
    may_span = parallelism == "expert" and (link or 0) < _WITHIN_MACHINE_GBS
    if _hidden_share(collective) >= _MOSTLY and not prefetches:
        ways = ["use bf16 in place of fp32 if accuracy allows"] * halves
        ways += [_SENDING_LESS[parallelism]] if parallelism in _SENDING_LESS else []
        ways += [_ONE_MACHINE] * may_span
        how = f": {', or '.join(ways)}" if ways else ""
        fix = f"Most of it is overlapped already, so send less{how}."
        return _Remedy("outlasts the compute that hides it", fix, 0.5, "if its transfer halves")
    fix = _OVERLAP_FIXES.get(parallelism, _OVERLAP_FIXES[None])
    if collective.kind == "send_recv" and not parallelism and not document.pipeline:
        fix += " If it runs between pipeline stages, it is their bubble instead: give --pp."
    if may_span:
        fix = f"{fix.removesuffix('.')}, or {_ONE_MACHINE}."
    if parallelism == "tensor" and not collective.parallelism:
        fix = f"It blocks between the layers, as tensor-parallel traffic does. {fix}"
    if parallelism == "data" and _is_ddps(collective, sites, document):
        fix = _DDP_FIX
    if prefetches:
        fix = f"Prefetch further ahead, or if memory allows, {KEEP_GATHERED}."
    if halves and in_fp32 > _ALL:
        fix += " It is sent in fp32, and bf16 would halve it, if accuracy allows."
    elif halves:
        fix += f" Messages in fp32 take {in_fp32:.0%} of its exposed transfer, "
        fix += "and bf16 would halve them, if accuracy allows."
    left = max(0, 1 - _room_points(collective, parallelism, taken, document) / points)
    if left >= _NEARLY_ALL:
        fix += " There is little to hide it under, so sending less may gain far more."
    assumption = (
        "if it hides under all the work that can run beside it"
        if left
        else "if all its transfer is hidden"
    )
    return _Remedy("is not hidden by compute", fix, left, assumption, hides=True)


def _fp32_share(collective: Collective, sites: list[CollectiveSite]) -> float:
    """Of the exposed transfer: no smaller message shortens the wait for a late rank."""
    fp32_ms = sum(site.exposed_transfer_ms for site in sites if site.dtype == "fp32")
    whole_ms = collective.exposed_ms - (collective.wait_ms or 0)
    return fp32_ms / whole_ms if whole_ms > 0 else 0


def _is_ddps(collective: Collective, sites: list[CollectiveSite], document: Document) -> bool:
    # SyncBatchNorm reduces its small statistics in backward too.
    buckets = [site for site in sites if site.bytes is None or site.bytes >= _TINY_BYTES]
    in_backward = sum(site.exposed_ms for site in buckets if site.phase == "backward")
    return (
        collective.kind == "all_reduce"
        and in_backward > _MOSTLY * collective.exposed_ms
        and any(part.key == "DistributedDataParallel.forward" for part in document.by_range)
    )


def _likely_parallelism(
    collective: Collective, sites: list[CollectiveSite], document: Document
) -> str | None:
    """Gradients are reduced in backward or after it, and activations at every layer."""
    if collective.context == "fsdp":
        return "data"
    if collective.kind == "all_to_all":
        return "expert" if _has_experts(document) else None
    if collective.kind not in ("all_reduce", "reduce_scatter"):
        return None
    trains = any(part.key in ("backward", "optimizer") for part in document.by_phase)
    early = sum(site.calls_per_step for site in sites if site.phase == "forward" or not trains)
    is_alike = len({site.bytes for site in sites}) <= max(2, collective.calls_per_step / 4)
    blocks = document.matmul_percent > 0 and _hidden_share(collective) < 1 - _NEARLY_ALL
    if early >= max(4, collective.calls_per_step / 3) and is_alike and blocks:
        return "tensor"
    return "data" if trains else None


def _has_experts(document: Document) -> bool:
    return any(
        word in f"{kernel.name} {kernel.operator}".lower()
        for kernel in document.kernels
        for word in ("grouped", "moe", "expert")
    )


def _room_points(
    collective: Collective, parallelism: str | None, taken: float, document: Document
) -> float:
    """Compute that does not need the collective's result, and hides nothing yet."""
    compute_ms = all_ms = fmean(gpu.gpu_work_ms or 0 for gpu in document.gpus)
    if parallelism == "tensor":
        compute_ms = document.matmul_percent / 100 * document.period_ms
    elif parallelism == "data" and collective.kind != "all_gather":
        backward = (_computing_ms(part) for part in document.by_phase if part.key == "backward")
        compute_ms = min(compute_ms, next(backward, compute_ms))
    hidden_ms = sum(
        each.hidden_ms for each in document.collectives if each.group == collective.group
    )
    room_ms = min(
        compute_ms - collective.hidden_ms, all_ms - hidden_ms - taken / 100 * document.period_ms
    )
    return max(0, 100 * room_ms / document.period_ms)


def _computing_ms(part: SubLedger) -> float:
    return sum(part.ms_in(row) for row in part.points if not row.startswith(OUTSIDE_KERNELS))


def _held_multiprocessors(document: Document) -> Iterator[Proposal]:
    """Only where so little is exposed that overlap has nothing more to give."""
    overlap = document.overlap
    hidden_ms = sum(each.hidden_ms for each in document.collectives)
    exposed_ms = sum(each.exposed_ms for each in document.collectives)
    if not (overlap and overlap.multiprocessors and overlap.all_multiprocessors):
        return
    if hidden_ms < _NEARLY_ALL * (hidden_ms + exposed_ms):
        return
    cost_ms = overlap.beside_ms * overlap.multiprocessors / overlap.all_multiprocessors
    if overlap.slowdown_ms is not None and overlap.compared_ms >= overlap.beside_ms / 2:
        cost_ms = min(
            cost_ms, max(0, overlap.slowdown_ms * overlap.beside_ms / overlap.compared_ms)
        )
    is_exposed = exposed_ms >= _EXPOSED_SHARE * document.period_ms
    finding = Finding(
        id="comm.multiprocessors",
        title="Hidden communication takes multiprocessors from compute",
        rows=[],
        points=100 * cost_ms / 2 / document.period_ms,
        evidence=f"It holds {overlap.multiprocessors} of {overlap.all_multiprocessors} beside "
        f"{figure(overlap.beside_ms)} ms of kernels {per_period(document)}, which may cost them up "
        f"to {figure(cost_ms)} ms.",
        fix="Give it fewer (NCCL_MAX_CTAS, DeepEP's num_sms), for as long as it stays hidden."
        + " Some is exposed already, and fewer may expose more." * is_exposed,
        assumption="if it needs only half as many",
    )
    left = 1 - cost_ms / 2 / fmean(gpu.gpu_work_ms or 0 for gpu in document.gpus)
    yield Proposal(finding, (Scale(lambda work: left if work.is_compute else 1),), is_bound=True)


def _hidden_share(collective: Collective) -> float:
    return collective.hidden_ms / (collective.hidden_ms + collective.exposed_ms)


def _evidence(collective: Collective, document: Document) -> str:
    hidden = _hidden_share(collective)
    seen = len(document.gpus)
    running = collective.gpus or seen
    text = (
        f"Exposed for {duration(collective.exposed_points, document)}, with {hidden:.0%} hidden, "
        f"in {counted(max(1, round(collective.calls_per_step * seen / running)), 'call')}."
    )
    if running < seen:
        text += f" That time is a mean of {seen} GPUs, of which it runs on {running}."
    if (waiting := collective.rows.get("comm.wait", 0)) >= 0.01 * collective.exposed_points:
        text += f" Of that, {duration(waiting, document)} is waiting for the last rank."
    if _is_tiny(collective):
        size = (collective.bytes_per_step or 0) / collective.calls_per_step
        text += f" A message has {size:,.0f} bytes, so this is no matter of bandwidth."
    elif collective.bus_gbs:
        least = "at least " if collective.includes_waiting else ""
        link = f" on a link of {figure(collective.link_gbs)}" if collective.link_gbs else ""
        text += f" Bus bandwidth is {least}{figure(collective.bus_gbs)} GB/s{link}."
    return text


def _is_tiny(collective: Collective) -> bool:
    return 0 < (collective.bytes_per_step or 0) < _TINY_BYTES * collective.calls_per_step
