"""traceutil recipe: NVIDIA's own analyses, as tables."""

from pathlib import Path
from typing import Annotated, Any

import typer

from traceutil.cli import common
from traceutil.cli.help import GroupedHelp
from traceutil.cli.output import emit, show, warn
from traceutil.errors import InputError

_PASSED_ON = "traceutil.recipe_arguments"


class RecipeCommand(GroupedHelp):
    """Keeps what follows `--` for the recipe, where the parser would take it for reports."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        ctx.meta[_PASSED_ON] = args[cut + 1 :]
        return super().parse_args(ctx, args[:cut])


def recipe(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help="As `nsys recipe --help` lists it.")],
    reports: Annotated[
        list[str], typer.Argument(metavar="REPORT...", help=".nsys-rep files, folders or globs.")
    ],
    output_format: common.TableFormatOption = None,
    output: common.Output = None,
    max_rows: common.MaxRows = 20,
    table: Annotated[
        str | None, typer.Option(metavar="NAME", help="Take only this one of its tables.")
    ] = None,
    store: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Add the tables to this store instead.")
    ] = None,
    nsys: Annotated[Path | None, typer.Option(metavar="FILE", help="The nsys to run.")] = None,
) -> None:
    """Run one of NVIDIA's `nsys recipe` analyses. Its own options go after --."""
    from traceutil.api.recipes import add_to_store, recipe_result, report_of

    if store and output:
        raise InputError("--store and --output exclude each other. Give one of them.")
    if store and not store.is_file():
        raise InputError(f"There is no store {store}. Make it with `traceutil ingest`.")
    with recipe_result(name, reports, context.meta[_PASSED_ON], nsys, table, output) as result:
        warn(*result.notes)
        if store:
            tables, warnings = add_to_store(store, name, result)
            warn(*warnings)
            emit(f"{table}\n" for table in tables)
            return
        with report_of(result, max_rows) as report:
            show(report, output_format, output)
