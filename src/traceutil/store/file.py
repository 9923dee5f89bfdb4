"""Stores: the tables of schema.sql in a DuckDB file.

A store may come from anyone. A copy of it is opened in a sealed connection, checked, and written
out as Parquet, so nothing but its rows reaches the database that is analysed.
"""

import glob
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import duckdb

from traceutil.db import sql
from traceutil.db.resources import filled_database, whole_machine
from traceutil.errors import InputError
from traceutil.store import tables
from traceutil.store.records import FILES_PER_STORE
from traceutil.store.tables import FORMAT_VERSION
from traceutil.system.files import replacing, scratch_folder
from traceutil.system.text import shown_path

_STORAGE_VERSION = "v1.2.0"  # DuckDB's own; fixed, so that older releases can read the file
_SEALED_MEMORY = 500_000_000
_EXTRA_TABLE = re.compile(r"recipe_\w+", re.ASCII)
_REMAKE = "Copy it again, or make it again with `traceutil ingest`."


@dataclass(frozen=True)
class StoredTable:
    name: str
    definition: str


@dataclass(frozen=True)
class _Column:
    name: str
    type: str
    is_computed: bool


@dataclass(frozen=True)
class _Inspection:
    is_sound: bool
    first_repair: str | None
    unreadable: list[str]


def tables_in(con: sql.Connection, database: str = "memory") -> list[StoredTable]:
    return sql.fetch(con, "db/tables", StoredTable, database=database)


def write_store(con: sql.Connection, destination: Path, unreadable: Sequence[str]) -> None:
    sql.run(con, "store/header")
    sql.insert(con, "traceutil_store", [{"format_version": FORMAT_VERSION}])
    if unreadable:
        sql.insert(con, "unreadable_trace", [{"reason": reason} for reason in unreadable])
    names = ("traceutil_store", "unreadable_trace", *tables.TABLES, *_extra_tables(con, "memory"))
    # Built elsewhere, as DuckDB needs file locks and cannot write where a path has a "?" in it.
    with scratch_folder() as folder:
        built = folder / "store.duckdb"
        options = f"TYPE duckdb, STORAGE_VERSION '{_STORAGE_VERSION}'"
        con.execute(f"ATTACH {sql.literal(built)} AS built ({options})")
        for name in map(sql.identifier, names):
            con.execute(f"CREATE TABLE built.main.{name} AS FROM {name}")
        # DETACH alone would hide a failure to move the last rows out of the log.
        con.execute("CHECKPOINT built; DETACH built")
        with replacing(destination) as draft:
            shutil.copyfile(built, draft)


def read_store(con: sql.Connection, path: Path, position: int, strict: bool) -> list[str]:
    """Adds a store's rows, and returns why any traces were left out when it was made."""
    with scratch_folder() as folder:
        try:
            with _sealed(path, folder) as sealed:
                lacks = tables.added_after(_version(sealed))
                unreadable = _check(sealed, lacks, strict)
                extras = _extra_tables(sealed, "stored")
                for name in tables.TABLES:
                    # Our own empty table gives an older store the columns that it lacks.
                    rows = f"UNION ALL BY NAME FROM stored.main.{name}" * (name not in lacks)
                    whole = f"(FROM memory.main.{name} {rows})"
                    tables.write_parquet(sealed, whole, folder / f"{name}.parquet")
                for name in extras:
                    _check_columns(sealed, name, lacks)
                    tables.write_parquet(sealed, f"stored.main.{name}", folder / f"{name}.parquet")
        except _RefusalError as error:
            raise InputError(f"{shown_path(path)}: {error}") from None
        tables.append(con, folder, position)
        for name in extras:
            _add_rows(con, name, folder / f"{name}.parquet")
    return unreadable


def added_tables(path: Path) -> list[str]:
    """Those of `add_tables`. There are none if the file is no store."""
    with scratch_folder() as folder, suppress(_RefusalError), _sealed(path, folder) as sealed:
        return _extra_tables(sealed, "stored")
    return []


def add_tables(store: Path, files: Mapping[str, Path]) -> list[str]:
    """Adds Parquet files to a store as tables named recipe_*, in place of any of those names.

    Returns the file names of the store's traces.
    """
    for name in files:
        if not _EXTRA_TABLE.fullmatch(name):
            raise InputError(f"A store cannot hold a table named {name!r}. Use recipe_NAME.")

    def fill(con: sql.Connection) -> list[str]:
        tables.create_tables(con)
        unreadable = read_store(con, store, 0, strict=False)
        for name, file in files.items():
            con.execute(f"DROP TABLE IF EXISTS {name}")
            try:
                _add_rows(con, name, file)
            except (duckdb.IOException, duckdb.InvalidInputException) as error:
                raise InputError(f"Cannot read {file} as Parquet: {error}") from None
        write_store(con, store, unreadable)
        return [name for (name,) in sql.run(con, "store/sources").fetchall()]

    with filled_database(whole_machine(None), store.stat().st_size, fill) as (_, traces):
        return traces


class _RefusalError(Exception):
    pass


@contextmanager
def _sealed(path: Path, folder: Path) -> Iterator[sql.Connection]:
    # DuckDB would lock the file itself, and replay any log that lay beside it.
    copy = folder / "store.duckdb"
    with sql.database(_SEALED_MEMORY, threads=2) as con:
        try:
            shutil.copyfile(path, copy)
            tables.create_tables(con)
            sql.run(con, "store/header")
            sql.run(con, "store/seal", folder=str(folder))
            con.execute(f"ATTACH {sql.literal(copy)} AS stored (TYPE duckdb, READ_ONLY)")
            yield con
        except (OSError, duckdb.Error, UnicodeDecodeError) as error:
            if sql.is_disk_full(error):
                raise
            raise _RefusalError(_why_unreadable(error)) from None


def _why_unreadable(error: Exception) -> str:
    if isinstance(error, OSError):
        return f"{error.strerror or error}. Check the path and its permissions."
    if re.search("newer version|version number", str(error)):
        return "it was written by a newer DuckDB. Upgrade traceutil and duckdb."
    return f"the store is corrupt. {_REMAKE}"


def _check(con: sql.Connection, lacks: set[str], strict: bool) -> list[str]:
    present = {table.name for table in tables_in(con, "stored")}
    for name in ("unreadable_trace", *tables.TABLES):
        if name in lacks:
            continue
        if name not in present:
            raise _RefusalError(f"the store has no table {name}. {_REMAKE}")
        _check_columns(con, name, lacks)
    (found,) = sql.fetch(con, "store/inspect", _Inspection, most_inputs=FILES_PER_STORE)
    if not found.is_sound:
        raise _RefusalError(f"the store has missing, repeated or impossible rows. {_REMAKE}")
    if strict and (fault := found.first_repair or next(iter(found.unreadable), None)):
        raise _RefusalError(
            f"it was made from damaged traces ({fault.rstrip('.')}). "
            "Leave out --strict to read it anyway."
        )
    return found.unreadable


def _version(con: sql.Connection) -> int:
    present = {table.name for table in tables_in(con, "stored")}
    columns = _columns(con, "stored", "traceutil_store") if "traceutil_store" in present else []
    if _Column("format_version", "INTEGER", False) not in columns:
        raise _RefusalError(
            "it is a DuckDB file, but not a traceutil store. Make one with `traceutil ingest`."
        )
    ((version,),) = con.sql(
        "SELECT max(format_version) FROM stored.main.traceutil_store"
    ).fetchall()
    if version is None or version < 1:
        raise _RefusalError(f"the store has no format version. {_REMAKE}")
    if version > FORMAT_VERSION:
        raise _RefusalError(
            f"the store has format version {version}, and this traceutil reads up to "
            f"{FORMAT_VERSION}. Upgrade traceutil."
        )
    return int(version)


def _check_columns(con: sql.Connection, table: str, lacks: set[str]) -> None:
    columns = _columns(con, "stored", table)
    if any(column.is_computed for column in columns):
        raise _RefusalError(f"its table {table} has defaults or generated columns. {_REMAKE}")
    if _EXTRA_TABLE.fullmatch(table):
        return
    if columns != [c for c in _columns(con, "memory", table) if f"{table}.{c.name}" not in lacks]:
        raise _RefusalError(f"its table {table} has the wrong columns. {_REMAKE}")


def _columns(con: sql.Connection, database: str, table: str) -> list[_Column]:
    return sql.fetch(con, "db/columns", _Column, table=f"{database}.main.{table}")


def _extra_tables(con: sql.Connection, database: str) -> list[str]:
    return [table.name for table in tables_in(con, database) if _EXTRA_TABLE.fullmatch(table.name)]


def _add_rows(con: sql.Connection, table: str, file: Path) -> None:
    """Several stores may each have a table of this name."""
    exists = table.lower() in map(str.lower, _extra_tables(con, "memory"))
    earlier = f"FROM {table} UNION ALL BY NAME" if exists else ""
    con.execute(
        f"CREATE OR REPLACE TABLE {table} AS {earlier} "
        "FROM read_parquet($file, hive_partitioning = false)",
        {"file": glob.escape(str(file.absolute()))},
    )
