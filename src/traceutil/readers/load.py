"""Appends one file to the store, whatever its kind."""

from pathlib import Path

from traceutil.db import sql
from traceutil.errors import InputError
from traceutil.readers.foreign import foreign_reason
from traceutil.readers.registry import format_of
from traceutil.settings.run_options import RunOptions
from traceutil.store.records import PROCESSES_PER_FILE, Reading
from traceutil.system.text import shown_path


def load(con: sql.Connection, path: Path, position: int, options: RunOptions) -> None:
    """Adds all of the file's rows, or none. Each file in a store needs its own `position`."""
    try:
        read = format_of(path).read
        if read is None:
            raise InputError("it is a DuckDB file, not a trace. Give the trace itself.")
        read(con, Reading(path, position * PROCESSES_PER_FILE, options.strict, options.nsys))
    except InputError as error:
        raise InputError(f"{shown_path(path)}: {foreign_reason(path) or error}") from None
    except OSError as error:
        if sql.is_disk_full(error):
            raise  # no fault of this file, so no reason to go on without it
        if error.filename == str(path):
            advice = "Check the path and its permissions"
        else:
            advice = "Check the file, and the temporary folder (TMPDIR)"
        raise InputError(f"{shown_path(path)}: {error.strerror or error}. {advice}.") from None
