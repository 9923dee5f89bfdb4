"""NVIDIA's `nsys recipe` analyses."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb

from traceutil.db import sql
from traceutil.errors import InputError
from traceutil.explore.recipe import recipe_report
from traceutil.readers.discover import check_output_file
from traceutil.readers.nsys.program import find_nsys
from traceutil.readers.nsys_recipe import RecipeResult, find_reports, run_recipe
from traceutil.report.formats import Report
from traceutil.store.file import add_tables


@contextmanager
def recipe_result(
    name: str,
    reports: Sequence[str],
    arguments: Sequence[str],
    nsys: Path | None,
    table: str | None,
    output: Path | None,
) -> Iterator[RecipeResult]:
    """With only `table`, if that is given."""
    paths = find_reports(reports)
    if output:
        check_output_file(output, paths)
    with run_recipe(find_nsys(nsys), name, paths, arguments) as result:
        empty = [] if result.tables else [f"No data: {name} ran, and found nothing to report."]
        yield RecipeResult(_chosen(result.tables, table), [*result.notes, *empty], paths)


def add_to_store(store: Path, name: str, result: RecipeResult) -> tuple[list[str], list[str]]:
    """Returns the tables' names there, and the warnings."""
    tables = {f"recipe_{name.lower()}_{key}": path for key, path in result.tables.items()}
    if not tables:
        return [], []
    # A report's export has the same name up to its suffix.
    stored = {Path(trace).stem for trace in add_tables(store, tables)}
    others = [report.name for report in result.reports if report.stem not in stored]
    warning = (
        f"The store was made from no trace named like {', '.join(others)}, so the recipe's "
        "tables may be of another run than its views."
    )
    return list(tables), [warning] if others else []


@contextmanager
def report_of(result: RecipeResult, max_rows: int) -> Iterator[Report]:
    try:
        with sql.database() as con:
            yield recipe_report(con, result.tables, max_rows)
    except duckdb.Error as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"The recipe wrote a table that cannot be read ({cause}).") from None


def _chosen(tables: dict[str, Path], wanted: str | None) -> dict[str, Path]:
    if wanted is None or not tables:
        return tables
    if wanted not in tables:
        raise InputError(f"The recipe has no table {wanted}. It has {', '.join(tables)}.")
    return {wanted: tables[wanted]}
