"""How much memory and how many threads a piece of work gets."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from traceutil.db import sql

T = TypeVar("T")

_MODEST_BYTES = 550_000_000
_THREAD_BYTES = 250_000_000  # with less, DuckDB's threads starve one another
_WORKER_BYTES = 500_000_000
_SMALL_WEIGHT = 300_000_000
_THREAD_WEIGHT = 8_000_000  # with less to do, a thread costs a statement more than it saves
_DATABASE_SHARE = 0.7  # the rest is for Python, the readers' buffers and the allocator's slack
_PYTHON_BYTES = 200_000_000  # what that rest comes to, however small the limit
_LEAST_SHARE = 0.35


@dataclass(frozen=True)
class ResourceLimits:
    threads: int
    memory_limit: int | None  # the user's, for the whole process

    def shared_by(self, workers: int) -> "ResourceLimits":
        memory = self.memory_limit and self.memory_limit // workers
        return ResourceLimits(max(1, self.threads // workers), memory)

    def most_workers(self) -> int:
        if self.memory_limit:
            return max(1, self.memory_limit // _WORKER_BYTES)
        return max(1, _machine().memory // (3 * _MODEST_BYTES))


@dataclass(frozen=True)
class _Machine:
    cores: int
    memory: int


def whole_machine(memory_limit: int | None) -> ResourceLimits:
    return ResourceLimits(_machine().cores, memory_limit)


@cache
def _machine() -> _Machine:
    """DuckDB's defaults heed a container's and Slurm's limits, which Python's counts do not."""
    import duckdb

    with duckdb.connect() as con:
        (machine,) = sql.fetch(con, "db/machine", _Machine)
    if hasattr(os, "sched_getaffinity"):
        return _Machine(min(machine.cores, len(os.sched_getaffinity(0))), machine.memory)
    return machine


@contextmanager
def filled_database(
    limits: ResourceLimits, weight: int, fill: Callable[[sql.Connection], T]
) -> Iterator[tuple[sql.Connection, T]]:
    """A database after `fill` has run in it, and what `fill` returned.

    With no limit from the user, `fill` first runs under a modest one, which makes DuckDB spill
    instead of growing. If that is too little, it runs again with all the machine's memory.
    """
    cores = limits.threads
    if limits.memory_limit:
        cores = min(cores, max(1, _database_share(limits.memory_limit) // _THREAD_BYTES))
    threads = min(cores, 1 + weight // _THREAD_WEIGHT)

    def tuned_fill(con: sql.Connection) -> T:
        con.execute("SET VARIABLE cores = $cores", {"cores": cores})
        if weight < _SMALL_WEIGHT:
            # Planning the narrower sorts would take more time than they save.
            con.execute("SET disabled_optimizers = 'compressed_materialization'")
        return fill(con)

    if limits.memory_limit:
        limit = min(_database_share(limits.memory_limit), _machine().memory)
        with sql.database(limit, threads, on_disk=weight > limit) as con:
            yield con, tuned_fill(con)
        return
    modest = max(_MODEST_BYTES, threads * _THREAD_BYTES, weight // 5)
    with ExitStack() as stack:
        try:
            with ExitStack() as attempt:
                limit = min(modest, _machine().memory)
                opened = sql.database(limit, threads, on_disk=weight > limit)
                con = attempt.enter_context(opened)
                filled = tuned_fill(con)
                stack.push(attempt.pop_all())
        except sql.OutOfMemoryError:
            con = stack.enter_context(sql.database(threads=threads))
            filled = tuned_fill(con)
        con.execute(f"SET memory_limit = '{_machine().memory}B'")
        yield con, filled


def _database_share(whole: int) -> int:
    return int(max(min(whole * _DATABASE_SHARE, whole - _PYTHON_BYTES), whole * _LEAST_SHARE))


def lanes(con: sql.Connection) -> int:
    """Small work has fewer threads than cores, and uses the others by running files at once."""
    [(cores,)] = con.execute("SELECT getvariable('cores')").fetchall()
    [(count,)] = sql.run(con, "db/lanes", cores=cores).fetchall()
    return int(count)


def make_room(con: sql.Connection) -> None:
    """Compresses the tables if they crowd the memory. This may renumber their rows."""
    [(is_crowded,)] = sql.run(con, "db/crowded").fetchall()
    if is_crowded:
        con.execute("CHECKPOINT")
