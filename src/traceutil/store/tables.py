"""The tables of schema.sql: making them, and moving them to and from Parquet files."""

from pathlib import Path

from traceutil.db import sql
from traceutil.db.query_file import query_file

TABLES = query_file("store/schema").makes

# What each format version added: a table, or table.column. It is empty or NULL for older rows.
ADDED_IN: dict[int, set[str]] = {
    1: set(),
    2: {
        "process.read_version",
        "process.logged_step_ms",
        "process.model_arguments",
        "device.peak_allocated_bytes",
        "device.peak_reserved_bytes",
        "shape.kernel_file",
        "message.dtype",
        "sync_record",
    },
    3: {"process.logged_host_ms"},
}
FORMAT_VERSION = max(ADDED_IN)


def create_tables(con: sql.Connection) -> None:
    sql.run(con, "store/schema")
    sql.run(con, "lib/recorded_names")


def added_after(version: int) -> set[str]:
    return {name for since, names in ADDED_IN.items() if since > version for name in names}


def write_parquet(con: sql.Connection, table: str, file: Path) -> None:
    """`table` is SQL. The file is short-lived, so the encoding is the quickest to write."""
    con.execute(
        f"COPY (FROM {table}) TO {sql.literal(file)} "
        "(FORMAT parquet, COMPRESSION uncompressed, PARQUET_VERSION v2, DICTIONARY_SIZE_LIMIT 0)"
    )


def write_input(con: sql.Connection, position: int, folder: Path) -> None:
    """The rows of the file at one position."""
    sql.run(con, "store/one_input", position=position)
    for table in TABLES:
        write_parquet(con, f"one_input.{table}", folder / f"{table}.parquet")
    con.execute("DROP SCHEMA one_input CASCADE")


def append(con: sql.Connection, folder: Path, position: int, path: str | None = None) -> None:
    """Adds the folder's inputs from `position` on. `path` replaces the one that is recorded."""
    sql.run(con, "store/append", folder=str(folder), position=position, path=path)
