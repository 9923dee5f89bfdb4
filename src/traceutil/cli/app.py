"""The commands of the `traceutil` program."""

import os
from typing import Annotated

import typer

from traceutil.cli.attribute import attribute, demo, kernels
from traceutil.cli.cache import cache
from traceutil.cli.diff import diff
from traceutil.cli.export import export
from traceutil.cli.flops import flops
from traceutil.cli.help import GroupedHelp
from traceutil.cli.ingest import ingest
from traceutil.cli.recipe import RecipeCommand, recipe
from traceutil.cli.record import RecordCommand, record
from traceutil.cli.sql import SqlCommand, sql
from traceutil.cli.whatif import whatif

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (attribute, whatif, diff, kernels, flops, demo, ingest, sql, export, cache):
    app.command(cls=SqlCommand if command is sql else GroupedHelp)(command)
app.command(cls=RecipeCommand)(recipe)
app.command(cls=RecordCommand)(record)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"traceutil {version('traceutil')}")
        raise typer.Exit


@app.callback()
def _main(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find out where a GPU training run's MFU goes, from nsys or torch.profiler traces."""
    # These two hand the environment to a program that is not ours.
    if context.invoked_subcommand not in ("record", "recipe"):
        # NumPy would start a spinning thread for every core, for matrices that we never multiply.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
