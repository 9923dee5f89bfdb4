"""The finding for a GPU that another process has in turns."""

from collections.abc import Iterator

from msgspec.structs import replace

from traceutil.findings.proposal import Proposal, shortening
from traceutil.replay.changes import Subtract
from traceutil.results.document import Document, Finding

_LATE_STARTS = "idle.dependency"
_MOST_TURNS = 2.5  # in one gap


def turns_between_kernels(document: Document) -> float:
    """The points in which queued kernels start late, unless some gap is too long for that."""
    if not document.paused_share:
        return 0
    most_ms = _MOST_TURNS * max(gpu.pause_ms or 0 for gpu in document.gpus)
    gaps_ms = (each.longest_ms for each in document.idle if each.id == _LATE_STARTS)
    return document.points(_LATE_STARTS) if max(gaps_ms, default=0) <= most_ms else 0


def proposals(document: Document) -> Iterator[Proposal]:
    if not (share := document.paused_share):
        return
    kernels = [each for each in document.kernels if not each.owner.endswith("_exposed")]
    rows = {row for kernel in kernels for row in kernel.rows} - {"useful"}
    late = turns_between_kernels(document)
    finding = Finding(
        id="gpu.shared",
        title="Another process seems to share the GPU",
        rows=sorted(rows) + [_LATE_STARTS] * bool(late),
        points=share * sum(kernel.points for kernel in kernels) + late,
        evidence=f"Short kernels stand still for about {share:.0%} of their time, mostly in pauses "
        "of one length. No matmul's own rate can be judged until those go.",
        fix="See with nvidia-smi what else runs there, and give this run the GPU to itself.",
        assumption="if all kernels lose that share" + ", and none starts late" * bool(late),
    )
    shorter = shortening(finding, kernels, lambda kernel: share * kernel.points)
    yield replace(shorter, change=(*shorter.change, Subtract(late / 100 * document.period_ms)))
