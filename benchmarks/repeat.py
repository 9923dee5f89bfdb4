"""Makes a long capture from a short one by repeating it in time, with fresh ids and steps."""

import gzip
import json
import re
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from typing import Any

_SHIFTED = re.compile(
    r'("(?:ts|id|correlation|External id|Ev Idx|Record function id|Sequence number|Python id'
    r'|Python parent id)": ?|ProfilerStep#)([0-9]+(?:\.[0-9]+)?)'
)
_NEXT_EVENT = re.compile(r"[\s,]*")
_ID_STRIDE = 10**7
_NSYS_ID_STRIDE = 10**6  # correlation ids have 32 bits
_NVTX_RANGE = 59


def repeat_chrome(source: Path, copies: int, destination: Path) -> None:
    """Keeps the profiler's own layout, since a reader's speed depends on it."""
    text = gzip.decompress(source.read_bytes()).decode()
    start = text.index("[", text.index('"traceEvents"')) + 1
    events = list(_events(text, start))
    repeated = [(event, span) for event, span in events if _recurs(event)]
    once = [text[span] for event, span in events if not _recurs(event)]
    first_us = min(event["ts"] for event, _ in repeated)
    period_us = int(max(event["ts"] + event.get("dur", 0) for event, _ in repeated) - first_us) + 1
    steps = len(set(re.findall(r"ProfilerStep#([0-9]+)", text)))

    parts = _SHIFTED.split("".join(f"\n  {text[span]}," for _, span in repeated))
    numbers = [Decimal(number) for number in parts[2::3]]
    strides = [
        period_us if key.startswith('"ts"') else _ID_STRIDE if key.startswith('"') else steps
        for key in parts[1::3]
    ]
    with destination.open("w", encoding="utf-8") as file:
        file.write(text[:start])
        for copy in range(copies):
            parts[2::3] = [
                str(number and number + copy * stride)  # an id of 0 means none
                for number, stride in zip(numbers, strides, strict=True)
            ]
            file.write("".join(parts))
        file.write("\n  " + ",\n  ".join(once) + text[events[-1][1].stop :])


def _events(text: str, position: int) -> Iterator[tuple[dict[str, Any], slice]]:
    decoder = json.JSONDecoder()
    while (gap := _NEXT_EVENT.match(text, position)) and text[gap.end()] == "{":
        event, position = decoder.raw_decode(text, gap.end())
        yield event, slice(gap.end(), position)


def _recurs(event: dict[str, Any]) -> bool:
    return event["ph"] in ("X", "s", "f") and event.get("cat") != "Trace"


def repeat_nsys(source: Path, copies: int, destination: Path) -> None:
    """For an export whose steps are NVTX ranges named `step N`."""
    shutil.copyfile(source, destination)
    with closing(sqlite3.connect(destination)) as con, con:
        con.execute("PRAGMA journal_mode = off")
        ((period_ns,),) = con.execute(
            'SELECT max("end") - min(start) + 1000 FROM CUPTI_ACTIVITY_KIND_RUNTIME'
        )
        ((steps,),) = con.execute("SELECT count(*) FROM NVTX_EVENTS WHERE text LIKE 'step %'")
        tables = con.execute(
            "SELECT name FROM sqlite_master WHERE name LIKE 'CUPTI_%' OR name = 'NVTX_EVENTS'"
        ).fetchall()
        for (table,) in tables:
            _repeat_table(con, table, copies, period_ns, steps)
        added_ns = (copies - 1) * period_ns
        con.execute(
            "UPDATE ANALYSIS_DETAILS SET duration = duration + ?1, stopTime = stopTime + ?1",
            (added_ns,),
        )


def _repeat_table(
    con: sqlite3.Connection, table: str, copies: int, period_ns: int, steps: int
) -> None:
    shifted = {
        "start": f"start + :copy * {period_ns}",
        "end": f'"end" + :copy * {period_ns}',
        "correlationId": f"correlationId + :copy * {_NSYS_ID_STRIDE}",
        "text": f"iif(text LIKE 'step %', 'step ' || (substr(text, 6) + :copy * {steps}), text)",
    }
    columns = [row[1] for row in con.execute(f"PRAGMA table_info({table})")]
    values = ", ".join(shifted.get(column, f'"{column}"') for column in columns)
    ((last_row,),) = con.execute(f"SELECT max(rowid) FROM {table}")
    con.executemany(
        f"INSERT INTO {table} SELECT {values} FROM {table} WHERE rowid <= :last AND start >= 0",
        [{"copy": copy, "last": last_row} for copy in range(1, copies)],
    )


def nest_ranges(export: Path, depth: int, calls_a_nest: int) -> None:
    """Wraps every run of so many calls on a thread in `depth` NVTX ranges, each in the last."""
    with closing(sqlite3.connect(export)) as con, con:
        con.execute(
            """
            WITH RECURSIVE level(n) AS (
                SELECT 1 UNION ALL SELECT n + 1 FROM level WHERE n < :depth
            ), call AS (
                SELECT globalTid, start, "end",
                    row_number() OVER (PARTITION BY globalTid ORDER BY start) / :calls AS nest
                FROM CUPTI_ACTIVITY_KIND_RUNTIME
            ), nest AS (
                SELECT globalTid, min(start) AS start, max("end") AS "end"
                FROM call GROUP BY globalTid, nest
            )
            INSERT INTO NVTX_EVENTS (start, "end", eventType, text, globalTid, domainId)
            SELECT start - :depth + n, "end" + :depth - n, :kind, 'module_' || n, globalTid, 0
            FROM nest, level
            """,
            {"depth": depth, "calls": calls_a_nest, "kind": _NVTX_RANGE},
        )
