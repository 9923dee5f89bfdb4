"""The flags behind RunOptions, for every command that reads traces."""

import functools
import inspect
from pathlib import Path
from typing import Annotated, Any

import typer

from traceutil.cli.options import Command, replace_parameter
from traceutil.run_options import RunOptions

_PANEL = "Reading"


def _run_options(
    nsys: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The nsys to export with.", rich_help_panel=_PANEL),
    ] = None,
    strict: Annotated[
        bool,
        typer.Option("--strict", help="Refuse a trace that needs repair.", rich_help_panel=_PANEL),
    ] = False,
) -> RunOptions:
    return RunOptions(nsys=nsys, strict=strict)


def with_run_options(command: Command) -> Command:
    """Replaces a command's `options` argument by the flags above."""
    flags = inspect.signature(_run_options).parameters

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in flags if name in arguments}
        command(options=_run_options(**given), **arguments)

    return replace_parameter(run, command, "options", flags.values())
