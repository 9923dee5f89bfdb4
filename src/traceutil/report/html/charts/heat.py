"""Ledger rows by rank."""

from statistics import median

from msgspec import Struct

from traceutil.report.html.charts.thinning import thinned
from traceutil.report.html.names import clipped
from traceutil.report.html.rows import row_label
from traceutil.report.ledger import families, family_title
from traceutil.results.document import Document

_MOST_RANKS = 1024
_MOST_HEAT_ROWS = 12
_VISIBLE_POINTS = 0.05


class HeatRow(Struct):
    label: str
    median: float
    points: list[float]


class Heat(Struct, tag="heat"):
    ranks: list[str]
    rows: list[HeatRow]


def heat(document: Document) -> Heat | None:
    if len(document.by_rank) < 2:
        return None
    late = (straggler.rank for straggler in document.stragglers[:16])
    shown = thinned(document.by_rank, _MOST_RANKS, late)
    points = {row.id: [rank.points.get(row.id, 0) for rank in shown] for row in document.ledger}
    # Large rows, and small ones that are large on some rank.
    largest = sorted(points, key=lambda row: -max(map(abs, points[row])))[:_MOST_HEAT_ROWS]
    ordered = [leaf for leaves in families(document.ledger).values() for leaf in leaves]
    rows = [
        HeatRow(
            family_title(row.id, document) if row.id == "useful" else row_label(row),
            median(points[row.id]),
            [round(each, 2) for each in points[row.id]],
        )
        for row in ordered
        if row.id in largest and max(map(abs, points[row.id])) >= _VISIBLE_POINTS
    ]
    return Heat([clipped(str(rank.key)) for rank in shown], rows)
