"""Splits a change over ledger rows, merging those that only one side could tell apart."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from traceutil.comparison.mfu import MfuShares
from traceutil.comparison.noise import noise_ms
from traceutil.results.difference import RowChange
from traceutil.results.document import Document, Flops, Notice, is_under

UNSPLIT = "matmul.unsplit"
MERGED = "matmul.merged"
_SAME_SPLIT = 0.1  # of communication: a few calls at a capture's edges often lack a partner
_SAME_COVERAGE = 0.05
_DWARFS = 10


@dataclass(frozen=True)
class Merge:
    """Rows that would differ between the sides even if nothing had changed."""

    into: str
    rows: frozenset[str]
    reason: str

    @property
    def notice(self) -> Notice:
        return Notice("rows_merged", f"{self.reason}, so those rows are compared as one.")


def needed_merges(before: Document, after: Document) -> list[Merge]:
    ids = {row.id for row in (*before.ledger, *after.ledger)}
    merges = [
        *_matmul_merge(before, after, ids),
        *_comm_merge(before, after),
        *(list(_idle_merge(before, after, ids)) or _host_merge(before, after)),
    ]
    return [merge for merge in merges if merge.rows & ids - {merge.into}]


def _matmul_merge(before: Document, after: Document, ids: set[str]) -> Iterator[Merge]:
    losses = frozenset(row for row in ids if is_under(row, "matmul")) - {"matmul.precision"}
    if (before.hardware.peak_tflops is None) != (after.hardware.peak_tflops is None):
        reason = "Only one side has a peak to split matmul time by"
        yield Merge(UNSPLIT, losses | {"useful", "matmul.precision"}, reason)
    elif (before.mfu is None) != (after.mfu is None):
        reason = "Only one side has a FLOP count to split matmul time by"
        # A faster precision's gain is shown only where there is a count.
        gains = any(side.points("matmul.precision") < 0 for side in (before, after))
        yield Merge(UNSPLIT, losses | {"useful", *["matmul.precision"] * gains}, reason)
    elif before.flops.is_lower_bound or after.flops.is_lower_bound:
        reason = "Shapes may count only part of the matmuls' FLOPs"
        yield Merge(MERGED, losses | {"useful", "matmul.precision"}, reason)
    elif not counts_alike(before.flops, after.flops):
        reason = "MFU and the matmul rows rest on different ways of counting FLOPs"
        yield Merge(MERGED, losses | {"useful"}, reason)
    elif before.mfu is None:
        return
    elif _coverage_differs(before.flops, after.flops):
        yield Merge(MERGED, losses, "One side has more shapes to split matmul losses by")
    elif (before.points("matmul.sustained") > 0) != (after.points("matmul.sustained") > 0):
        yield Merge(MERGED, losses, "Only one side has a sustained rate to split matmul losses by")


def counts_alike(first: Flops, second: Flops) -> bool:
    """Whether equal work would give equal counts. Shapes count what ran, and only part of it."""
    if "shapes" in (first.source, second.source):
        return first.source == second.source and not _coverage_differs(first, second)
    return first.convention == second.convention or None in (first.convention, second.convention)


def _coverage_differs(first: Flops, second: Flops) -> bool:
    return abs(first.shape_coverage - second.shape_coverage) > _SAME_COVERAGE


def _comm_merge(before: Document, after: Document) -> Iterator[Merge]:
    def hides_bubble(document: Document) -> bool:
        sends = any(each.kind == "send_recv" for each in document.collectives)
        return sends and not document.points("comm.bubble")

    unsplit = [
        side.points("comm.unsplit") / points
        for side in (before, after)
        if (points := sum(map(side.points, ("comm.unsplit", "comm.wait", "comm.transfer"))))
    ]
    bubble = before.points("comm.bubble") + after.points("comm.bubble")
    if bubble and (hides_bubble(before) or hides_bubble(after)):
        rows = frozenset({"comm.wait", "comm.transfer", "comm.bubble"})
        yield Merge("comm.unsplit", rows, "Only one side's sends are known to be a pipeline's")
    elif unsplit and max(unsplit) - min(unsplit) > _SAME_SPLIT:
        reason = "One side lacks the ranks or the matches to tell waiting from transfer"
        yield Merge("comm.unsplit", frozenset({"comm.wait", "comm.transfer"}), reason)


def _idle_merge(before: Document, after: Document, ids: set[str]) -> Iterator[Merge]:
    def ms(side: Document, row: str) -> float:
        return side.points(row) / 100 * side.period_ms

    def unknown_share(side: Document) -> float:
        return side.points("idle.unknown") / (sum(map(side.points, idle)) or 1)

    # A wait for another GPU's turn shows without launches.
    idle = [row for row in ids if row.startswith("idle.") and row != "idle.other_gpu"]
    seeing, blind = sorted((before, after), key=unknown_share)
    if unknown_share(blind) - unknown_share(seeing) > 0.5:
        # A row that dwarfs all the other side's idle time has changed, whatever that time is.
        blind_ms = sum(ms(blind, row) for row in idle)
        rows = frozenset(row for row in idle if ms(seeing, row) <= _DWARFS * blind_ms)
        yield Merge("idle.unknown", rows, "One side lacks the launches to tell why the GPU idles")


def _host_merge(before: Document, after: Document) -> Iterator[Merge]:
    """A result without views of the code also predates these rows."""
    if bool(before.by_operator) != bool(after.by_operator):
        rows = frozenset({"idle.host_code", "idle.host_optimizer", "idle.host_sync"})
        yield Merge("idle.launch_bound", rows, "One side was saved before long host code had rows")


def row_changes(before: Document, after: Document, merges: list[Merge]) -> list[RowChange]:
    targets = {row: merge.into for merge in merges for row in merge.rows}
    first, second = _Ledger(before, targets), _Ledger(after, targets)
    shares, work_row = MfuShares(before, after), targets.get("useful", "useful")
    changes = [
        RowChange(
            id=row,
            before_ms=first.ms[row],
            after_ms=second.ms[row],
            delta_ms=(delta := second.ms[row] - first.ms[row]),
            delta_mfu=shares.of(delta, with_work=row == work_row),
            before_points=first.points[row],
            after_points=second.points[row],
            delta_points=second.points[row] - first.points[row],
            noise_ms=noise_ms(first.each_step(row), second.each_step(row)),
        )
        for row in {*first.ms, *second.ms}
    ]
    return sorted(changes, key=lambda change: (-abs(change.delta_ms), change.id))


class _Ledger:
    """One side's rows after merging."""

    def __init__(self, document: Document, targets: Mapping[str, str]) -> None:
        self._targets = targets
        self._useful_shares = _useful_in_other_kernels(document) if "useful" in targets else {}
        self.ms = self._merged({row.id: row.ms_per_step for row in document.ledger})
        self.points = self._merged({row.id: row.points for row in document.ledger})
        self._steps = [(step.ms, self._merged(step.points)) for step in document.by_step]

    def each_step(self, row: str) -> list[float]:
        return [ms * points[row] / 100 for ms, points in self._steps]

    def _merged(self, amounts: Mapping[str, float]) -> defaultdict[str, float]:
        merged: defaultdict[str, float] = defaultdict(float)
        for row, amount in amounts.items():
            merged[self._targets.get(row, row)] += amount
        for row, share in self._useful_shares.items():
            merged[row] += share * amounts.get("useful", 0)
            merged[self._targets["useful"]] -= share * amounts.get("useful", 0)
        return merged


def _useful_in_other_kernels(document: Document) -> dict[str, float]:
    """The share of useful time that was drawn from graphs and from unclassified kernels."""
    shares: defaultdict[str, float] = defaultdict(float)
    useful = document.points("useful")
    for kernel in document.kernels:
        if useful and kernel.owner == "other_compute":
            shares[f"other_compute.{kernel.kind}"] += kernel.rows.get("useful", 0) / useful
    return shares
