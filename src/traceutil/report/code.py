"""The ledger by the user's own code."""

from traceutil.findings.versions import has_old_pytorch
from traceutil.report.ledger import families
from traceutil.report.tables import Column, Page, Paragraph, Row, Table
from traceutil.results.document import Document, SubLedger, is_under
from traceutil.results.wording import per_period

SHORT_TITLES = {"useful": "MFU", "memory_bound": "memory", "other_compute": "other"}
_MOST_ROWS = 20
_HOW = {
    "module": "torch.profiler.profile(with_stack=True), or nsys profile --pytorch=functions-trace",
    "source": "torch.profiler.profile(with_stack=True)",
    "range": "torch.profiler.record_function() or torch.cuda.nvtx.range() around your code",
    "operator": "torch.profiler with CPU activity, or nsys profile --pytorch=autograd-nvtx",
}


def how_to_capture(view: str) -> str:
    return f"Capture with {_HOW[view]}."


def code_page(document: Document, view: str) -> Page:
    if not document.knows(view):
        text = f"The trace names no {view}. {how_to_capture(view)}"
        if view in ("module", "source") and has_old_pytorch(document):
            text += " That may need a newer PyTorch: the stacks of old ones are not read."
        return [Paragraph(text)]
    parts = document.parts(view)
    largest = sorted(families(document.ledger), key=lambda top: -document.points(top))
    tops = [top for top in largest if document.points(top) >= 1][:4]
    has_passes = any(part.forward_ms or part.backward_ms for part in parts)
    passes = {"fwd": "forward_ms", "bwd": "backward_ms"} if has_passes else {}
    digits = 1 if document.period_ms >= 100 else 2

    def line(title: str, group: list[SubLedger], style: str = "") -> Row:
        times = [
            sum(part.ms for part in group),
            *(sum(getattr(part, name) for part in group) for name in passes.values()),
            *(sum(part.ms * points_under(part, top) / 100 for part in group) for top in tops),
        ]
        return Row([title, *(f"{ms:z,.{digits}f}" for ms in times)], style)

    rows = [line(str(part.key), [part]) for part in parts[:_MOST_ROWS]]
    if rest := parts[_MOST_ROWS:]:
        rows.append(line("the rest", rest))
    headers = ["all", *passes, *(SHORT_TITLES.get(top, top) for top in tops)]
    columns = [Column(view, wraps=True), *(Column(header, right=True) for header in headers)]
    title = f"Milliseconds {per_period(document)} by {view}, in all and in the largest rows"
    return [
        Table(columns, [*rows, line("", parts, "dim")], title),
        Paragraph(f"“(no {view})” also holds the gaps between queued kernels.", "dim", tight=True),
    ]


def points_under(part: SubLedger, prefix: str) -> float:
    return sum(points for row, points in part.points.items() if is_under(row, prefix))
