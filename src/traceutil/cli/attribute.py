"""traceutil attribute, kernels and demo: views of one analysis."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from traceutil.cli import common
from traceutil.cli.flags import with_flags
from traceutil.cli.output import show
from traceutil.errors import InputError
from traceutil.settings.request import Request
from traceutil.system.paths import DATA

if TYPE_CHECKING:
    from traceutil.results.document import Document

_DEMO = DATA / "demo"


class View(StrEnum):
    STEP = "step"
    RANK = "rank"
    PHASE = "phase"
    IDLE = "idle"
    COLLECTIVE = "collective"
    MODULE = "module"
    SOURCE = "source"
    RANGE = "range"
    OPERATOR = "operator"


By = Annotated[
    list[View] | None,
    typer.Option(
        metavar="VIEW",
        case_sensitive=False,
        help="Add a table by step, rank, phase, idle (cause) or collective, or by your code: "
        "module, source, range or operator. Repeat it for several; CSV holds the last.",
    ),
]
FailUnder = Annotated[
    float | None,
    typer.Option(
        metavar="PERCENT", min=0, help="Exit with 1 if MFU is below this, or 2 if unsure."
    ),
]


@with_flags()
def attribute(
    traces: common.Traces,
    request: Request,
    output_format: common.ReportFormatOption = None,
    output: common.Output = None,
    by: By = None,
    fail_under_mfu: FailUnder = None,
) -> None:
    """Show where every point of MFU went, and what to fix."""
    from traceutil.api.runs import analyse
    from traceutil.report.attribution import attribution_report

    document = analyse(traces, request, output)
    show(attribution_report(document, by or ()), output_format, output)
    if fail_under_mfu is not None:
        check_mfu(document, fail_under_mfu)


def check_mfu(document: "Document", wanted: float) -> None:
    """Passes or fails only where the trace settles it."""
    least, most = document.mfu_bounds
    if document.mfu is not None and least >= wanted:
        return
    if most is not None and not most >= wanted:
        text = f"MFU is {'at most ' * (most > least)}{most:.2f}%, below {wanted:g}%."
        if document.logged and (unprofiled := document.logged.mfu or 0) >= wanted:
            text += f" That is as traced: without the profiler it is {unprofiled:.2f}%."
        typer.echo(text, err=True)
        raise typer.Exit(1)
    if document.mfu is None or most is None:
        raise InputError("--fail-under-mfu needs an MFU. Give a FLOP count and a known GPU.")
    raise InputError(
        f"--fail-under-mfu {wanted:g} cannot be decided: the shapes count only part of the work, "
        f"so MFU lies between {least:.1f}% and {most:.1f}%. Give --model or --flops-per-step."
    )


@with_flags(
    without=("gpu_hour_cost", "run_length", "logged_step_ms", "phase_pattern"),
    ignoring=common.FOR_FINDINGS,
)
def kernels(
    traces: common.Traces,
    request: Request,
    output_format: common.TableFormatOption = None,
    output: common.Output = None,
    top: Annotated[
        int, typer.Option(metavar="N", min=1, help="Rows in each table; JSON and CSV have all.")
    ] = 15,
) -> None:
    """List kernels and matmul shapes with their rates and the points that they cost."""
    from traceutil.api.runs import analyse
    from traceutil.report.attribution import kernels_report

    document = analyse(traces, request, output, details=False)
    show(kernels_report(document, top), output_format, output)


def demo(
    output_format: common.ReportFormatOption = None,
    output: common.Output = None,
    by: By = None,
) -> None:
    """Attribute a bundled, synthetic two-GPU trace."""
    attribute(traces=[str(_DEMO)], output_format=output_format, output=output, by=by)
