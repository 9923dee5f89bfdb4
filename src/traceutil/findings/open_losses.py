"""Says of each large loss that no finding removes why nothing can be done, or known."""

from collections import defaultdict
from collections.abc import Sequence

from traceutil.findings.copies import LINK_ROWS
from traceutil.findings.evidence import duration, points_in
from traceutil.findings.gpu_work import lagging_share
from traceutil.findings.matmuls import excess_behind_precision, has_few_channels
from traceutil.findings.places import sites_of
from traceutil.findings.stragglers import EVENING_OUT
from traceutil.results.document import Document, Finding, LedgerRow, OpenLoss, Where, is_under
from traceutil.results.hosts import STALLS
from traceutil.results.wording import figure, place_title

_LARGE_POINTS = 5
# By the longest row id that fits.
_UNKNOWN = {
    "matmul.unsplit": "What part is lost takes {lack}.",
    "other_compute.graph": "The capture holds no kernel of these graphs: record with "
    "--cuda-graph-trace=node.",
    "other_compute": "No rule knows what these kernels do: --kernel-rules can say.",
    "comm.unsplit": "Transfer cannot be told from waiting {without}.",
    "comm.wait": "No traced rank's own time explains it.",
    "idle.unknown": "The launches or kernels around these gaps were not recorded.",
}
_KNOWN = {
    "matmul.sustained": "Even the best matmuls seldom reach this part of the peak, so little can "
    "be done.",
    "matmul.precision": "These run in a slower precision than the peak's, which --precision sets.",
    "matmul.recompute": "Fused attention always recomputes its scores.",
    "matmul.extra_flops": "Work that the model's count leaves out, such as masked scores, padding "
    "or a second model.",
    "matmul.bandwidth": "The memory limits these shapes, and their sizes are the model's.",
    "matmul": "These kernels are near or above the rate that good ones commonly reach, so no fix "
    "is proposed.",
    "memory_bound.optimizer": "It has fused or custom kernels already. A larger batch spreads "
    "its cost.",
    "memory_bound": "These are compiled or custom kernels, so there may be little left to fuse.",
    "copy": "No common fix applies: --by operator shows what makes them.",
    "comm": "No common fix applies: --by collective has the details.",
    "idle.profiler": "It goes when the profiler does.",
    "idle": "No common fix applies: --by idle has the details.",
}
_REASONS = _UNKNOWN | _KNOWN
_FEW_CHANNELS = (
    "Most is in layers that are depthwise or have under 8 channels in a group, for which no fix "
    "is known."
)
_PRECISION_FIRST = "Most is in kernels of a slow precision: change that first, and look again."
_SLOW_GPUS = "Slow GPUs add to it. On the others, these are near the rate of good kernels."
_NO_GAIN = "A fix gains under 1% for now, as something else then limits the step."
_GOES_WITH_THE_WAITING = "It may be waiting that another fix ends. Its own then gains under 1%."
_PROFILERS = "In the run without the profiler, a fix gains under 1%."


def open_losses(
    document: Document, findings: Sequence[Finding], tried: Sequence[Finding]
) -> list[OpenLoss]:
    """The largest unknown comes first."""
    covered = {row for finding in findings for row in finding.rows}
    futile = {row for each in tried if each.points >= _LARGE_POINTS / 2 for row in each.rows}
    narrow = list(filter(has_few_channels, document.kernels))
    losses = []
    for row in document.ledger:
        if row.id == "useful" or row.points <= _LARGE_POINTS:
            continue
        if row.id in covered:
            losses += _beyond_overlap(row, document)
            continue
        key = max((key for key in _REASONS if is_under(row.id, key)), key=len)
        if row.id in futile:
            losses.append(OpenLoss(row.id, row.points, False, _why_futile(row, findings, document)))
        elif key == "matmul" and points_in(narrow, row.id) > row.points / 2:
            losses.append(OpenLoss(row.id, row.points, False, _FEW_CHANNELS))
        elif key == "matmul" and excess_behind_precision(document.kernels, row.id) > row.points / 2:
            losses.append(OpenLoss(row.id, row.points, False, _PRECISION_FIRST))
        elif key == "matmul" and _lag_in(row, document) > row.points / 4:
            losses.append(OpenLoss(row.id, row.points, False, _SLOW_GPUS))
        else:
            losses.append(OpenLoss(row.id, row.points, key in _UNKNOWN, _reason(key, document)))
    return sorted(losses, key=lambda loss: (not loss.is_unknown, -loss.points))


def _why_futile(row: LedgerRow, findings: Sequence[Finding], document: Document) -> str:
    if row.id == "comm.unsplit" and any(each.id in (*EVENING_OUT, *STALLS) for each in findings):
        return _GOES_WITH_THE_WAITING
    is_unprofiled = document.logged and document.logged.idle_ms
    is_waiting = row.id == "comm.wait" or is_under(row.id, "idle")
    return _PROFILERS if is_unprofiled and is_waiting else _NO_GAIN


def _lag_in(row: LedgerRow, document: Document) -> float:
    whole = sum(kernel.points for kernel in document.kernels if row.id in kernel.rows)
    return whole * lagging_share(document)


def _reason(key: str, document: Document) -> str:
    return _REASONS[key].format(lack=_lack(document), without=_unmatched(document))


def _unmatched(document: Document) -> str:
    if document.is_subset or len(document.gpus) == 1:
        return "without every rank's collectives"
    return "in collectives that have no match on another rank"


def _lack(document: Document) -> str:
    count = "a FLOP count to tell: --model"
    if document.hardware.peak_tflops is None and document.flops.model:
        return "the GPU's peak to tell: --gpu or --peak-tflops"
    lacks_shapes = any(hint.code == "shapes" for hint in document.capture_hints)
    if not lacks_shapes and any(gpu.launches_graphs for gpu in document.gpus):
        return f"{count} or --flops-per-step, as a graph's kernels have no shapes"
    if document.flops.shape_coverage:
        return f"{count} or --flops-per-step, as the shapes give none for these"
    return f"{count}, --flops-per-step or recorded shapes"


def _beyond_overlap(row: LedgerRow, document: Document) -> list[OpenLoss]:
    """The usual fix is to hide it behind other work, of which there may be too little."""
    if row.id in LINK_ROWS:
        cover, room, more = "everything else", 100 - row.points, "."
        left = row.points - room
    elif row.id in ("comm.transfer", "comm.unsplit"):
        others = sum(map(document.points, ("memory_bound", "other_compute")))
        cover, room = "all compute", document.matmul_percent + others
        exposed, hidden = _busiest_group(row, document)
        left = exposed + min(hidden, room) - room
        taken = f", and hides {figure(hidden / 100 * document.period_ms)} ms of it already"
        is_unknown = row.id in _UNKNOWN
        place = f" {_reason(row.id, document)}" if is_unknown else _main_transfer(row, document)
        more = f"{taken * (1 <= hidden <= room)}.{place}"
    else:
        return []
    if left <= _LARGE_POINTS:
        return []
    message = f"Overlap cannot remove these, as {cover} takes only {duration(room, document)}{more}"
    return [OpenLoss(row.id, left, row.id in _UNKNOWN, message)]


def _busiest_group(row: LedgerRow, document: Document) -> tuple[float, float]:
    """Its points in the row, and those hidden. Only one group's collectives must run in turn."""
    exposed: defaultdict[str | None, float] = defaultdict(float)
    hidden: defaultdict[str | None, float] = defaultdict(float)
    for each in document.collectives:
        exposed[each.group] += each.rows.get(row.id, 0)
        # Where ranks are matched, the row leaves their waiting out, and the hidden time does not.
        if each.wait_ms is None:
            hidden[each.group] += 100 * each.hidden_ms / document.period_ms
    return max(((exposed[group], hidden[group]) for group in exposed), key=sum, default=(0, 0))


def _main_transfer(row: LedgerRow, document: Document) -> str:
    """A sentence on the call site that has most of the row, if one has."""
    sites = [
        site
        for each in document.collectives
        if each.rows.keys() <= {row.id, "comm.wait"} and each.kind != "unknown"
        for site in sites_of(each, document)
    ]
    for site in sites:
        transfer_ms = site.exposed_transfer_ms
        is_most = transfer_ms > row.points / 100 * document.period_ms / 2
        if is_most and (site.module or site.source or site.range):
            where = place_title(Where(site.module, site.source, site.range))
            kind = site.kind.replace("_", "-")
            return f" Most of the transfer is {kind} in {where}, {figure(transfer_ms)} ms."
    return ""
