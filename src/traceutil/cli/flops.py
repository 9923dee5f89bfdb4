"""traceutil flops: a model's FLOPs, and MFU from a throughput, without a trace."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from traceutil.cli.options import with_settings
from traceutil.errors import InputError
from traceutil.quantities import parse_amount, parse_number
from traceutil.setting_kinds import Group
from traceutil.settings import Settings

_GROUPS = (Group.MODEL, Group.HARDWARE, Group.LAYOUT, Group.TRAINING, Group.DIMENSIONS)
_TRACE_ONLY = ("flops_per_step", "sustained_tflops", "tp", "cp", "ep", "microbatches", "link_gbs")


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"


@with_settings(*_GROUPS, without=_TRACE_ONLY)
def flops(
    settings: Settings,
    tokens_per_second: Annotated[
        str | None, typer.Option(metavar="X", help="The whole job's throughput, for MFU.")
    ] = None,
    step_ms: Annotated[
        str | None, typer.Option(metavar="X", help="The time of a step, for MFU.")
    ] = None,
    output_format: Annotated[
        Format,
        typer.Option(
            "--format",
            metavar="NAME",
            case_sensitive=False,
            show_default=False,
            help="table (default), json, csv or markdown.",
        ),
    ] = Format.TABLE,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to this file.")
    ] = None,
) -> None:
    """Count a model's FLOPs, and its MFU from a throughput, without a trace."""
    from traceutil.cli.output import emit, warn
    from traceutil.files import check_destination
    from traceutil.flops.count import model_flops_by_convention, with_model_defaults
    from traceutil.flops.utilization import check_against_peak, utilization
    from traceutil.report.flops import FlopsReport, flops_csv, flops_json, flops_page
    from traceutil.report.tables import to_markdown

    rate = (
        None
        if tokens_per_second is None
        else parse_amount(tokens_per_second, "--tokens-per-second")
    )
    step = None if step_ms is None else parse_number(step_ms, "--step-ms")
    settings = with_model_defaults(settings)
    counts = model_flops_by_convention(settings)
    if not counts:
        raise InputError("Nothing to count. Give --model, the model's dimensions or --params.")
    if output:
        check_destination(output, settings.input_files())
    run = utilization(settings, counts[0], rate, step)
    # The other conventions count work that never runs, and so may pass the peak.
    needed = next((count for count in counts if count.convention == "exact"), counts[0])
    report = FlopsReport(settings, counts, run, check_against_peak(run, needed) if run else ())

    for warning in [*report.warnings, *(report.notes if output_format is Format.CSV else ())]:
        warn(warning)
    match output_format:
        case Format.JSON:
            emit(flops_json(report), output)
        case Format.CSV:
            emit(flops_csv(report), output)
        case Format.MARKDOWN:
            emit(to_markdown(flops_page(report)), output)
        case Format.TABLE:
            emit(flops_page(report), output)
