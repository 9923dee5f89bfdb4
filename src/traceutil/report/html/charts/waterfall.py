"""From the peak down to MFU, or from one step time to another."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from traceutil.report.html.names import clipped
from traceutil.report.html.rows import FAMILIES, MIXED, colour_of, row_label
from traceutil.report.ledger import families
from traceutil.results.document import Document, LedgerRow, is_under
from traceutil.results.wording import row_title

_OWN_BAR_POINTS = 1.0
_VISIBLE_POINTS = 0.05
_MAY_BE_WORK = "idle.dependency"


class Bar(Struct):
    label: str
    colour: str
    start: float
    end: float
    text: str
    is_total: bool = False


class Waterfall(Struct, tag="waterfall"):
    bars: list[Bar]
    unit: str


def cascade(start: float, changes: Iterable[tuple[str, str, float, str]]) -> list[Bar]:
    """Bars that each begin where the last ended, from (label, row id, amount, text)."""
    bars = []
    for label, row_id, amount, text in changes:
        bars.append(Bar(clipped(label), colour_of(row_id), start, start + amount, text))
        start += amount
    return bars


def waterfall(document: Document) -> Waterfall:
    """Without an MFU it ends at the ceiling: the rows that may hold useful work."""
    kept = ["useful"] if document.mfu is not None else ["useful", "matmul.unsplit", "other_compute"]
    if document.mfu is None and document.unseen_work_points:
        kept.append(_MAY_BE_WORK)
    losses = [row for row in document.ledger if not any(is_under(row.id, top) for top in kept)]
    doubts = (
        {_MAY_BE_WORK: "Idle, or graphs’ unrecorded work"} if document.unseen_work_points else {}
    )
    changes = [
        (doubts.get(top, name), top, -lost, f"{-lost:+.1f}") for name, top, lost in _losses(losses)
    ]
    left = max(100 - sum(row.points for row in losses), 0)
    label = "MFU" + " at least" * document.flops.is_lower_bound
    if document.mfu is None:
        # Matmuls in a faster precision keep their measured time, which MFU may exceed.
        label = "MFU at most" if document.most_mfu <= left + 0.05 else "May be useful"
    bars = [
        Bar("Peak", "total", 0, 100, "100%", is_total=True),
        *cascade(100, changes),
        Bar(label, MIXED if document.mfu is None else "useful", 0, left, f"{left:.1f}%", True),
    ]
    return Waterfall(bars, "%")


def _losses(rows: Sequence[LedgerRow]) -> Iterator[tuple[str, str, float]]:
    """Large leaves one by one, then what is left of each family, then all that is small."""
    small = 0.0
    for top, leaves in families(rows).items():
        large = [leaf for leaf in leaves if abs(leaf.points) >= _OWN_BAR_POINTS]
        yield from ((row_label(leaf), leaf.id, leaf.points) for leaf in large)
        rest = sum(leaf.points for leaf in leaves if leaf not in large)
        if abs(rest) >= _OWN_BAR_POINTS / 2:
            yield f"{FAMILIES.get(top, top)}: the rest" if large else row_title(top), top, rest
        else:
            small += rest
    if abs(small) >= _VISIBLE_POINTS:
        yield "Smaller rows", MIXED, small
