"""Runs the files in queries/. Values reach SQL only as bound parameters."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice, starmap
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import msgspec

from traceutil.db.query_file import query_file
from traceutil.errors import InputError
from traceutil.system.files import scratch_folder
from traceutil.system.interrupts import stopped_by_signals

Connection = duckdb.DuckDBPyConnection
Branch = tuple[object, Mapping[str, str]]  # a result, and the pattern that each column must match
T = TypeVar("T")

_DISK_FULL = re.compile("No space left|quota exceeded|File too large|max_temp_directory_size")
# A commit that fails for want of memory has a type of its own, so the text is the only sign.
_OUT_OF_MEMORY = re.compile("Out of Memory Error|failed to pin block|could not allocate block")

RUN_PARAMETERS = {"run_first", "run_last", "is_first_run"}  # the columns of lib/runs.sql
_CREATE_TABLE = re.compile(r"^CREATE TABLE (\w+) AS", re.M)

_CHUNK_ROWS = 2048  # between Python and DuckDB, where --memory-limit has no hold on copies

_parsed: dict[str, list[duckdb.Statement]] = {}


class OutOfMemoryError(InputError):
    pass


@contextmanager
def database(
    memory_limit: int | None = None, threads: int | None = None, *, on_disk: bool = False
) -> Iterator[Connection]:
    """An empty database, which spills to a temporary folder and downloads nothing.

    On disk its tables are compressed, which is quicker than spilling them as they are.
    """
    with scratch_folder() as spill:
        # DuckDB names a database after its file.
        place = spill / "memory.duckdb" if on_disk else ":memory:"
        config: dict[str, Any] = {
            "temp_directory": str(spill),
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
        }
        if memory_limit:
            config["memory_limit"] = f"{memory_limit}B"
        if threads:
            config["threads"] = threads
        with duckdb.connect(place, config=config) as con:
            con.execute("PRAGMA disable_checkpoint_on_shutdown")
            run(con, "db/setup")
            with stopped_by_signals(con.interrupt), _explaining_failures(con):
                yield con


@contextmanager
def another_connection(con: Connection) -> Iterator[Connection]:
    """To the same database, for another thread. It does not see temporary tables or macros."""
    with con.cursor() as other:
        yield run(other, "db/setup")


@contextmanager
def _explaining_failures(con: Connection) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        con.interrupt()
        raise
    except RuntimeError as error:
        if "Query interrupted" not in str(error):  # how DuckDB reports Ctrl-C
            raise
        con.interrupt()
        raise KeyboardInterrupt from None
    except (duckdb.Error, OSError, MemoryError) as error:
        if is_disk_full(error):
            raise InputError(
                "The temporary folder is full. Point TMPDIR at a disk with more room."
            ) from error
        if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error)):
            raise OutOfMemoryError(
                "Out of memory. Raise --memory-limit, lower --jobs, or use a larger machine."
            ) from error
        raise


def is_disk_full(error: Exception) -> bool:
    return bool(_DISK_FULL.search(str(error)))


def literal(text: str | Path) -> str:
    """For ATTACH and COPY, which take no parameters."""
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _statements(con: Connection, name: str) -> list[duckdb.Statement]:
    if name not in _parsed:
        _parsed[name] = con.extract_statements(query_file(name).text)
    return _parsed[name]


def run(con: Connection, name: str, /, **parameters: object) -> Connection:
    """Runs queries/NAME.sql, binding each `$parameter` that a statement mentions."""
    for statement in _statements(con, name):
        given = {key: parameters[key] for key in statement.named_parameters - RUN_PARAMETERS}
        if statement.named_parameters & RUN_PARAMETERS:
            _create_in_runs(con, statement, given)
        else:
            con.execute(statement, given)
    return con


def _create_in_runs(con: Connection, create: duckdb.Statement, given: dict[str, object]) -> None:
    """Fills a table by running its query once for each row of the statement before."""
    insert = _CREATE_TABLE.sub(r"INSERT INTO \1", create.query, count=1)
    for number, run in enumerate(rows_of(con, dict[str, object])):
        known = given | run
        con.execute(
            insert if number else create, {key: known[key] for key in create.named_parameters}
        )


def fetch(con: Connection, name: str, row_type: type[T], /, **parameters: object) -> list[T]:
    """The rows of the file's last statement, as `row_type` with fields matched by column name."""
    return rows_of(run(con, name, **parameters), row_type)


def rows_of(con: Connection, row_type: type[T]) -> list[T]:
    """The result of the statement that has just run."""
    columns = [column[0] for column in con.description]
    rows: list[T] = []
    while chunk := con.fetchmany(_CHUNK_ROWS):
        for row in chunk:
            values = map(_shared, row)
            rows.append(msgspec.convert(dict(zip(columns, values, strict=True)), row_type))
    return rows


def _shared(value: object) -> object:
    """Names repeat over many rows, and would be most of their memory."""
    if isinstance(value, dict):
        return {_shared(key): _shared(item) for key, item in value.items()}
    return sys.intern(value) if isinstance(value, str) else value


def run_with_cases(con: Connection, name: str, cases: Mapping[str, Iterable[Branch]]) -> None:
    """Runs a file's one statement, with each `{key}` as a CASE that gives the first match's result.

    A table of rules will not do, as DuckDB compiles a pattern from a column anew for every row.
    """
    values: list[object] = []

    def bind(value: object) -> str:
        values.append(value)
        return f"${len(values)}"

    def when(result: object, patterns: Mapping[str, str]) -> str:
        tests = (f"regexp_matches({column}, {bind(text)})" for column, text in patterns.items())
        return f"WHEN {' AND '.join(tests)} THEN {bind(result)}"

    text = query_file(name).text
    for key, branches in cases.items():
        text = text.replace(f"{{{key}}}", f"CASE {' '.join(starmap(when, branches))} END")
    con.execute(text, values)


def insert(con: Connection, table: str, rows: Iterable[object]) -> None:
    """Appends dicts, dataclasses or structs to one of our tables, by name."""
    # One JSON parameter is far quicker than executemany, and needs neither pandas nor pyarrow.
    relation = con.table(table)
    structure = [dict(zip(relation.columns, map(str, relation.types), strict=True))]
    blank, left = dict.fromkeys(relation.columns), iter(rows)
    while chunk := [blank | msgspec.to_builtins(row) for row in islice(left, _CHUNK_ROWS)]:
        con.execute(
            f'INSERT INTO "{table}" '
            "SELECT unnest(from_json_strict($rows, $structure), max_depth := 2)",
            {
                "rows": msgspec.json.encode(chunk).decode(),
                "structure": msgspec.json.encode(structure).decode(),
            },
        )
