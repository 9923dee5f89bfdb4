"""The report of `diff`."""

from traceutil.comparison.compare import Compared
from traceutil.report.diff import diff_page, warnings_of
from traceutil.report.formats import Report, records_csv, to_json
from traceutil.results.difference import CodeChange, RowChange


def diff_report(compared: Compared, view: str | None = None) -> Report:
    def html() -> str:
        from traceutil.report.html.diff import diff_html

        return diff_html(compared, view)

    difference = compared.difference
    is_synthetic = compared.before.synthetic or compared.after.synthetic
    return Report(
        page=lambda is_passed_on: diff_page(compared, view, with_warnings=is_passed_on),
        json=lambda: [to_json(difference)],
        csv=lambda: [
            records_csv(difference.of_code(view), CodeChange)
            if view
            else records_csv(difference.rows, RowChange)
        ],
        html=html,
        warnings=[warning.message for warning in warnings_of(difference)],
        remarks=["This compares a synthetic trace."] * is_synthetic,
    )
