"""The finding for a GPU that another process has in turns."""

from collections.abc import Iterator

from msgspec.structs import replace

from traceutil.findings.proposal import Proposal, shortening
from traceutil.replay.changes import Subtract
from traceutil.results.document import Document, Finding

_LATE_STARTS = "idle.dependency"  # a turn may also fall between two kernels


def proposals(document: Document) -> Iterator[Proposal]:
    if not (share := document.paused_share):
        return
    kernels = [each for each in document.kernels if not each.owner.endswith("_exposed")]
    rows = {row for kernel in kernels for row in kernel.rows} - {"useful"}
    late = document.points(_LATE_STARTS)
    finding = Finding(
        id="gpu.shared",
        title="Another process seems to share the GPU",
        rows=sorted(rows) + [_LATE_STARTS] * bool(late),
        points=share * sum(kernel.points for kernel in kernels) + late,
        evidence=f"Short kernels stand still for {share:.0%} of their time, mostly in pauses of "
        "one length. No matmul's own rate can be judged until those go.",
        fix="See with nvidia-smi what else runs there, and give this run the GPU to itself.",
        assumption="if all kernels lose that share" + ", and none starts late" * bool(late),
    )
    shorter = shortening(finding, kernels, lambda kernel: share * kernel.points)
    yield replace(shorter, change=(*shorter.change, Subtract(late / 100 * document.period_ms)))
