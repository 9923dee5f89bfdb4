"""The page of `diff --format html`."""

import math

from msgspec.structs import replace

from traceutil.comparison.causes import signed
from traceutil.comparison.compare import Compared
from traceutil.report import diff
from traceutil.report.html.charts import steps, timeline
from traceutil.report.html.charts.waterfall import Bar, Waterfall, cascade
from traceutil.report.html.names import capped_table
from traceutil.report.html.page import render
from traceutil.report.html.rows import MIXED
from traceutil.report.tables import Table
from traceutil.report.views import view_page
from traceutil.results.difference import Difference
from traceutil.results.document import Document
from traceutil.results.timeline import Timeline
from traceutil.results.wording import figure

_MOST_BARS = 10
_MOST_LINES = 80


def diff_html(compared: Compared, view: str | None = None) -> str:
    difference = compared.difference
    sides = {"Before": compared.before, "After": compared.after}
    longest = max((step.ms for side in sides.values() for step in side.by_step), default=0)
    rows = capped_table(diff.rows_table(difference, least_share=0.001), _MOST_LINES)
    blamed = [late.rank for side in (compared.after, compared.before) for late in side.stragglers]
    step = timeline.lanes(
        [
            # The two runs have no clock in common.
            timeline.Labelled(replace(each, start_ms=None), _lane_label(label, each, side))
            for label, side in sides.items()
            for each in _timelines(side, blamed)
        ]
    )
    return render(
        "diff.html",
        charts={
            "waterfall-chart": _waterfall(difference),
            "timeline-chart": step,
            "before-steps-chart": steps.steps(compared.before, longest),
            "after-steps-chart": steps.steps(compared.after, longest),
        },
        words=diff,
        signed=signed,
        compared=compared,
        difference=difference,
        sides=sides,
        rows=rows,
        legend=_legend(difference, rows),
        timeline=timeline.timeline_tables(step) if step else [],
        steps={label: view_page(side, "step")[:1] for label, side in sides.items()},
        code=diff.code_page(difference, view, top=12),
        kinds=diff.kinds_table(difference, 12),
        kernels=diff.kernels_table(difference, 25),
    )


def _lane_label(label: str, lane: Timeline, side: Document) -> str:
    rank = f", rank {lane.rank}" * (len(side.gpus) > 1)
    return label + rank + f", step {lane.step}" * (lane.step is not None)


def _timelines(side: Document, blamed: list[int]) -> list[Timeline]:
    """The worst straggler's, and one of a rank that waits."""
    by_interest = sorted(
        side.timelines, key=lambda each: (each.rank not in blamed[:1], each.rank in blamed)
    )
    return sorted(by_interest[:2], key=lambda each: each.rank)


def _legend(difference: Difference, rows: Table) -> str:
    """It explains the mark for noise only if a row has one."""
    is_marked = any(row.cells[0].endswith("~") for row in rows.rows)
    return diff.legend(difference if is_marked else replace(difference, noise_ms=None))


def _waterfall(difference: Difference) -> Waterfall | None:
    if difference.verdict == "no_change":
        return None
    step = difference.step_ms
    least = 0.005 * sum(abs(cause.delta_ms) for cause in difference.causes)
    shown = [cause for cause in difference.causes if abs(cause.delta_ms) > least][:_MOST_BARS]
    changes = [(cause.title, cause.id, cause.delta_ms, signed(cause.delta_ms)) for cause in shown]
    if len(shown) < len(difference.causes):
        rest = step.delta - sum(cause.delta_ms for cause in shown)
        changes.append(("Smaller changes", MIXED, rest, signed(rest)))
    bars = cascade(step.before, changes)
    start = _axis_start([step.before, *(bar.end for bar in bars)])
    first, last = (
        Bar(label, "total", start, ms, f"{figure(ms)} ms", is_total=True)
        for label, ms in (("Before", step.before), ("After", step.after))
    )
    return Waterfall([first, *bars, last], " ms")


def _axis_start(levels: list[float]) -> float:
    """Zero, unless the changes would then be too thin to see."""
    span = max(levels) - min(levels)
    if not 0 < span < 0.1 * max(levels):
        return 0
    tick = 10.0 ** math.floor(math.log10(span))
    return math.floor((min(levels) - span / 2) / tick) * tick
