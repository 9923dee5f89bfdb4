"""Fills a database from traces, stores and the cache."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from traceutil.db import sql
from traceutil.db.resources import make_room
from traceutil.errors import InputError
from traceutil.readers.load import load
from traceutil.readers.nsys.program import find_nsys
from traceutil.readers.nsys.sqlite_export import pending_journal
from traceutil.readers.registry import STORE
from traceutil.run import cache, fingerprint
from traceutil.run.inputs import InputFile
from traceutil.settings.run_options import RunOptions
from traceutil.store import tables
from traceutil.store.file import read_store
from traceutil.system import progress
from traceutil.system.files import scratch_folder
from traceutil.system.text import shown_path


@dataclass
class ReadProblems:
    """What went wrong without stopping the work."""

    unreadable: list[str] = field(default_factory=list)  # a reason for each file
    unreadable_before: list[str] = field(default_factory=list)  # as recorded in stores
    cache_warning: str | None = None

    def add(self, other: "ReadProblems") -> None:
        self.unreadable += other.unreadable
        self.unreadable_before += other.unreadable_before
        self.cache_warning = self.cache_warning or other.cache_warning


def read_sources(
    con: sql.Connection, sources: Sequence[InputFile], options: RunOptions
) -> ReadProblems:
    problems = ReadProblems()
    tables.create_tables(con)
    for source in sources:
        progress.report("Reading")
        try:
            if source.format == STORE:
                reasons = read_store(con, source.path, source.position, options.strict)
                problems.unreadable_before += reasons
            else:
                warning = _read_trace(con, source, options)
                problems.cache_warning = problems.cache_warning or warning
        except InputError as error:
            if options.strict:
                raise
            problems.unreadable.append(str(error).replace(shown_path(source.path), source.shown, 1))
        progress.report(advance=source.weight)
    make_room(con)
    return problems


def source_key(source: InputFile, options: RunOptions) -> str | None:
    """A digest of all that decides a file's rows, or None if it cannot be cached now."""
    needs_nsys = source.format and source.format.needs_nsys
    try:
        content = fingerprint.of_large_file(source.path)
        exporter = find_nsys(options.nsys).resolve() if needs_nsys else None
        exporter_time = exporter and exporter.stat().st_mtime_ns
    except (InputError, OSError):
        return None
    # The readers put the file's name in their warnings.
    reading = (
        source.path.name,
        options.strict,
        exporter,
        exporter_time,
        pending_journal(source.path),
    )
    return content and fingerprint.digest(fingerprint.of_code(), content, reading)


def _read_trace(con: sql.Connection, source: InputFile, options: RunOptions) -> str | None:
    """Returns any warning about the cache."""
    is_worth_caching = options.cache and source.weight >= cache.LEAST_WEIGHT
    key = source_key(source, options) if is_worth_caching else None
    if key:
        with scratch_folder() as folder:
            if cache.restore(key, folder):
                tables.append(con, folder, source.position, source.shown)
                return None
    load(con, source.path, source.position, options)
    if source.shown != shown_path(source.path):
        sql.run(con, "store/rename", path=shown_path(source.path), shown=source.shown)
    if key and key == source_key(source, options):
        return cache.save(key, partial(tables.write_input, con, source.position))
    return None
