"""traceutil sql: a query over the documented views."""

import re
from typing import Annotated, Any

import typer

from traceutil.cli import common
from traceutil.cli.flags import with_flags
from traceutil.cli.help import GroupedHelp
from traceutil.cli.output import show
from traceutil.errors import InputError
from traceutil.settings.request import Request

NOT_IN_VIEWS = ("gpu_hour_cost", "run_length", "logged_step_ms")
UNUSED_BY_VIEWS = (*common.FOR_FINDINGS, "jobs", "scheduler")
_COMMENT = re.compile(r"--(?![\w-]+=).*\n")

Arguments = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="TRACE... QUERY",
        help="Files, folders, globs or stores, and then the query in DuckDB's SQL.",
        show_default=False,
    ),
]


class SqlCommand(GroupedHelp):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """A query that opens with a comment is no option."""
        return super().parse_args(ctx, [" " * bool(_COMMENT.match(each)) + each for each in args])


@with_flags(without=NOT_IN_VIEWS, ignoring=UNUSED_BY_VIEWS)
def sql(
    request: Request,
    arguments: Arguments = None,
    output_format: common.TableFormatOption = None,
    output: common.Output = None,
    max_rows: common.MaxRows = 100,
    views: Annotated[
        bool, typer.Option("--views", help="List the views and their columns; needs no trace.")
    ] = False,
) -> None:
    """Query the activities, gaps, steps and ledger with SQL."""
    from traceutil.api import events
    from traceutil.api.runs import check_output
    from traceutil.explore.views import reference_report

    if views:
        if arguments:
            raise InputError('--views takes no trace. For a store\'s tables, query "SHOW TABLES".')
        check_output(output, [], request)
        show(reference_report(), output_format, output)
        return
    *traces, query = arguments or [""]
    if not traces:
        raise InputError('Give a trace and a query: traceutil sql TRACE "SELECT * FROM steps".')
    with events.query(traces, query, request, max_rows, output) as report:
        show(report, output_format, output)
