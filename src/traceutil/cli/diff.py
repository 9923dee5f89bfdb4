"""traceutil diff: what changed between two runs."""

import math
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from traceutil.cli import common
from traceutil.cli.attribute import check_mfu
from traceutil.cli.flags import with_flags
from traceutil.cli.output import show
from traceutil.errors import InputError
from traceutil.settings.request import Request

if TYPE_CHECKING:
    from traceutil.results.difference import Difference


class CodeView(StrEnum):
    MODULE = "module"
    SOURCE = "source"
    RANGE = "range"
    OPERATOR = "operator"


_SIDE = "A trace, folder, quoted glob, store or saved JSON result."
_OWN = "A TOML file of settings for {} alone; it overrides the flags."


@with_flags(
    without=("gpu_hour_cost", "run_length", "logged_step_ms", "phase_pattern"),
    ignoring=common.FOR_FINDINGS,
)
def diff(
    before: Annotated[str, typer.Argument(metavar="BEFORE", help=_SIDE, show_default=False)],
    after: Annotated[str, typer.Argument(metavar="AFTER", help="Likewise.", show_default=False)],
    request: Request,
    output_format: common.ReportFormatOption = None,
    output: common.Output = None,
    by: Annotated[
        CodeView | None,
        typer.Option(
            metavar="VIEW", case_sensitive=False, help="Split by module, source, range or operator."
        ),
    ] = None,
    before_config: Annotated[
        Path | None, typer.Option(metavar="FILE", help=_OWN.format("BEFORE"))
    ] = None,
    after_config: Annotated[
        Path | None, typer.Option(metavar="FILE", help=_OWN.format("AFTER"))
    ] = None,
    fail_under_mfu: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", min=0, help="Exit with 1 if AFTER's MFU is below this."),
    ] = None,
    fail_if_slower: Annotated[
        str | None,
        typer.Option(metavar="PERCENT", help="Exit with 1 if the step grew by more than this."),
    ] = None,
) -> None:
    """Explain the change in step time and MFU between two runs."""
    from traceutil.api.runs import compare
    from traceutil.report.comparison import diff_report

    allowed = None if fail_if_slower is None else _percentage(fail_if_slower)
    compared = compare(before, after, request, before_config, after_config, output)
    show(diff_report(compared, by), output_format, output)
    is_too_slow = allowed is not None and _report_slowdown(compared.difference, allowed)
    if fail_under_mfu is not None:
        check_mfu(compared.after, fail_under_mfu)
    if is_too_slow:
        raise typer.Exit(1)


def _percentage(text: str) -> float:
    try:
        value = float(text.strip().removesuffix("%"))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise InputError(f"--fail-if-slower is {text!r}. Give a percentage, such as 5 or 2.5%.")
    return value


def _report_slowdown(difference: "Difference", allowed: float) -> bool:
    """Says so, and returns True, if the step grew by more than `allowed` percent."""
    # The logged steps' noise is unknown, so they can only excuse.
    if (own := difference.despite_profiler) and own.percent < difference.step_ms.percent:
        growth, remark = own.percent, " That is without the profiler."
    else:
        growth = 0 if difference.verdict == "no_change" else difference.step_ms.percent
        is_noise = difference.verdict == "within_noise"
        remark = " That is within noise: capture more steps." * is_noise
    if growth <= allowed:
        return False
    typer.echo(
        f"The step is {growth:.2f}% slower, over the {allowed:g}% allowed.{remark}", err=True
    )
    return True
