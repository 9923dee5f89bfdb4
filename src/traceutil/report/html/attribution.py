"""The page of `attribute --format html`."""

from collections import defaultdict

from traceutil.report import advice
from traceutil.report.html import lanes, verdict
from traceutil.report.html.charts import flame, heat, roofline, steps, timeline, waterfall
from traceutil.report.html.evidence import whole_names
from traceutil.report.html.ledger import ledger_lines
from traceutil.report.html.names import ROOMS, Room, capped_table
from traceutil.report.html.page import MOST_BYTES, render
from traceutil.report.html.plan import plan
from traceutil.report.kernels import kernels_page, legend
from traceutil.report.tables import Page, Paragraph, Table
from traceutil.report.views import view_page
from traceutil.results.document import CODE_VIEWS, Document
from traceutil.results.wording import kernel_title

_MOST_KERNELS = 12
_MOST_LINES = 64
_MOST_BLOCKS = 12


def attribution_html(document: Document) -> str:
    for room in ROOMS:
        if len(page := _page(document, room)) < MOST_BYTES:
            break
    return page


def _page(document: Document, room: Room) -> str:
    roof = roofline.roofline(document)
    step = timeline.lanes(lanes.job_lanes(document))
    known = filter(document.knows, CODE_VIEWS)
    return render(
        "attribution.html",
        charts={
            "waterfall-chart": waterfall.waterfall(document),
            "flame-chart": flame.flame(document, room),
            "timeline-chart": step,
            "steps-chart": steps.steps(document),
            "ranks-chart": heat.heat(document),
            "roofline-chart": roof,
        },
        document=document,
        room=room,
        is_reduced=room != ROOMS[0],
        verdict=verdict,
        advice=advice,
        plan=plan(document),
        findings=advice.in_plan_order(document),
        ledger=ledger_lines(document, room),
        atypical=lanes.atypical_text(document),
        clock=lanes.clock_text(document),
        timeline=timeline.timeline_tables(step) if step else [],
        steps=_view(document, "step"),
        ranks=_view(document, "rank"),
        phases=_view(document, "phase") if len(document.by_phase) > 1 else [],
        code=[block for view in known for block in _view(document, view)],
        communication=_view(document, "collective") if document.collectives else [],
        shapes=roof and roofline.roofline_table(roof),
        kernels=[each for each in kernels_page(document, _MOST_KERNELS) if isinstance(each, Table)],
        kernel_legend=legend(document),
        kernel_names=_names_by_title(document),
    )


def _view(document: Document, name: str) -> Page:
    blocks = list(view_page(document, name))
    if blocks[_MOST_BLOCKS:]:
        blocks[_MOST_BLOCKS:] = [Paragraph("Further remarks of this kind are left out.")]
    return [capped_table(each, _MOST_LINES) if isinstance(each, Table) else each for each in blocks]


def _names_by_title(document: Document) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for kernel in document.kernels:
        groups[kernel_title(kernel)].append(kernel)
    return {title: whole_names(kernels) for title, kernels in groups.items()}
