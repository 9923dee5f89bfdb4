"""The finding for forward work that runs again during backward."""

from collections.abc import Iterator

from msgspec.structs import replace

from traceutil.findings.evidence import duration, largest_by, points_in
from traceutil.findings.matmuls import EXECUTED
from traceutil.findings.places import located
from traceutil.findings.proposal import Proposal, shortening
from traceutil.results.document import Document, Finding, Kernel, Place

_NEARLY_ALL = 0.95


def _by_flops(kernel: Kernel) -> float:
    """Repeated work takes as long as it did the first time, not as long as at the peak."""
    executed = points_in([kernel], *EXECUTED)
    return kernel.points * kernel.rows["matmul.recompute"] / executed if executed > 0 else 0


def repeating_points(kernel: Kernel) -> float:
    """A compiled backward pass marks none of it, so there only FLOPs tell."""
    # Fused attention always recomputes its scores, and no setting changes that.
    is_counted = kernel.kind != "attention" and kernel.rows.get("matmul.recompute")
    marked = kernel.points * (kernel.repeated_percent or 0) / 100
    return max(marked, _by_flops(kernel) if is_counted else 0)


def _repeating_places(kernel: Kernel) -> list[Place]:
    share = repeating_points(kernel) / kernel.points
    return [replace(place, points=place.points * share) for place in kernel.places]


def _selection(matmuls: list[Kernel]) -> str:
    if all(kernel.kind == "attention" for kernel in matmuls):
        return "save attention's output as you do the GEMMs'"
    return "only their cheap operators"


def proposals(document: Document) -> Iterator[Proposal]:
    kernels = list(filter(repeating_points, document.kernels))
    if not (matmuls := [kernel for kernel in kernels if kernel.is_matmul]):
        return
    points, in_matmuls = sum(map(repeating_points, kernels)), sum(map(repeating_points, matmuls))
    evidence = (
        f"Repeated matmuls take {duration(in_matmuls, document)}, "
        f"led by {largest_by(matmuls, repeating_points)}."
    )
    if in_matmuls < _NEARLY_ALL * points:
        evidence += (
            f" The kernels between them take {duration(points - in_matmuls, document)} more."
        )
    finding = Finding(
        id="matmul.recompute",
        title="The forward pass is partly run twice",
        rows=["matmul.recompute"] * bool(document.points("matmul.recompute")),
        points=points,
        evidence=evidence,
        fix=f"If memory allows, checkpoint fewer layers, or {_selection(matmuls)}.",
        assumption="with no checkpointing",
    )
    finding = located(finding, list(map(_repeating_places, kernels)), points)
    yield shortening(finding, kernels, repeating_points)
