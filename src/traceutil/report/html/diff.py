"""The page of `diff --format html`."""

from traceutil.comparison.causes import signed
from traceutil.comparison.compare import Compared
from traceutil.comparison.records import Difference
from traceutil.report import diff
from traceutil.report.html import charts
from traceutil.report.html.page import capped_table, render

_MOST_BARS = 10
_MOST_LINES = 80


def diff_html(compared: Compared) -> str:
    difference = compared.difference
    sides = {"Before": compared.before, "After": compared.after}
    longest = max((step.ms for side in sides.values() for step in side.by_step), default=0)
    return render(
        "diff.html",
        charts={
            "waterfall-chart": _waterfall(difference),
            "timeline-chart": charts.lanes(
                (f"{label}, rank {each.rank}" if len(side.gpus) > 1 else label, each)
                for label, side in sides.items()
                for each in side.timelines[:2]
            ),
            "before-steps-chart": charts.steps(compared.before, longest),
            "after-steps-chart": charts.steps(compared.after, longest),
        },
        words=diff,
        signed=signed,
        compared=compared,
        difference=difference,
        sides=sides,
        rows=capped_table(diff.rows_table(difference, least_share=0.001), _MOST_LINES),
        kinds=diff.kinds_table(difference, 12),
        kernels=diff.kernels_table(difference, 25),
    )


def _waterfall(difference: Difference) -> charts.Waterfall | None:
    if difference.verdict == "no_change":
        return None
    step = difference.step_ms
    least = 0.005 * sum(abs(cause.delta_ms) for cause in difference.causes)
    shown = [cause for cause in difference.causes if abs(cause.delta_ms) > least][:_MOST_BARS]
    changes = [(cause.title, cause.id, cause.delta_ms, signed(cause.delta_ms)) for cause in shown]
    if len(shown) < len(difference.causes):
        rest = step.delta - sum(cause.delta_ms for cause in shown)
        changes.append(("Smaller changes", charts.MIXED, rest, signed(rest)))
    bars = [
        charts.total_bar("Before", step.before),
        *charts.cascade(step.before, changes),
        charts.total_bar("After", step.after),
    ]
    return charts.Waterfall(bars, " ms")
