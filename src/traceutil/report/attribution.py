"""The reports of `attribute` and `kernels`."""

from collections.abc import Sequence

from traceutil.report.formats import Report, json_chunks, records_csv
from traceutil.report.kernels import kernels_page
from traceutil.report.ledger import ledger_page
from traceutil.report.tables import Page, to_csv
from traceutil.report.views import view_page
from traceutil.results import document as doc


def attribution_report(document: doc.Document, views: Sequence[str] = ()) -> Report:
    def page(is_passed_on: bool) -> Page:
        extra = [part for view in views for part in view_page(document, view)]
        return ledger_page(document, extra, with_warnings=is_passed_on)

    def html() -> str:
        from traceutil.report.html.attribution import attribution_html

        return attribution_html(document)

    return Report(
        page,
        json=lambda: json_chunks(document),
        csv=lambda: [_attribution_csv(document, views[-1] if views else None)],
        html=html,
        warnings=[warning.message for warning in document.warnings],
        remarks=["This trace is synthetic."] * document.synthetic,
    )


def kernels_report(document: doc.Document, top: int) -> Report:
    keys = ("schema_version", "window", "hardware", "kernels", "warnings")
    return Report(
        page=lambda _: kernels_page(document, top),
        json=lambda: json_chunks({key: getattr(document, key) for key in keys}),
        csv=lambda: [records_csv(document.kernels, doc.Kernel)],
        warnings=[warning.message for warning in document.warnings],
    )


def _attribution_csv(document: doc.Document, view: str | None) -> str:
    match view:
        case None:
            return records_csv(document.ledger, doc.LedgerRow)
        case "idle":
            return records_csv(document.idle, doc.IdleEvidence)
        case "collective":
            return records_csv(document.collectives, doc.Collective)
    rows = (
        (part.key, row, points, part.ms * points / 100)
        for part in document.parts(view)
        for row, points in part.points.items()
    )
    return to_csv((view, "id", "points", "ms"), rows)
