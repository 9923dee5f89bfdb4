"""traceutil flops: a model's FLOPs, and MFU from a throughput, without a trace."""

from typing import Annotated

import typer

from traceutil.cli.common import Output, TableFormatOption
from traceutil.cli.flags import with_flags
from traceutil.cli.output import show
from traceutil.settings.quantities import parse_amount, parse_number
from traceutil.settings.request import Request
from traceutil.settings.value_types import Group

_GROUPS = (Group.MODEL, Group.HARDWARE, Group.LAYOUT, Group.TRAINING, Group.DIMENSIONS)
_TRACE_ONLY = ("flops_per_step", "sustained_tflops", "tp", "cp", "ep", "microbatches", "link_gbs")


@with_flags(*_GROUPS, without=_TRACE_ONLY)
def flops(
    request: Request,
    tokens_per_second: Annotated[
        str | None, typer.Option(metavar="X", help="The whole job's throughput, for MFU.")
    ] = None,
    step_ms: Annotated[
        str | None, typer.Option(metavar="X", help="The time of a step, for MFU.")
    ] = None,
    output_format: TableFormatOption = None,
    output: Output = None,
) -> None:
    """Count a model's FLOPs, and its MFU from a throughput, without a trace."""
    from traceutil.api.flops import count_flops
    from traceutil.report.flops import flops_report

    rate = (
        None
        if tokens_per_second is None
        else parse_amount(tokens_per_second, "--tokens-per-second")
    )
    step = None if step_ms is None else parse_number(step_ms, "--step-ms")
    if output:
        from traceutil.api.runs import check_output

        check_output(output, [], request)
    show(flops_report(count_flops(request.settings, rate, step)), output_format, output)
