"""From files to a finished document."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from traceutil import sql
from traceutil.analysis.job import analyse_job
from traceutil.analysis.rank import analyse_ranks
from traceutil.document import Document, Notice
from traceutil.flops.count import model_flops, with_model_defaults
from traceutil.ingest.discover import discover
from traceutil.ingest.load import ReadOptions, load
from traceutil.run_options import RunOptions
from traceutil.settings import Settings

Inputs = Sequence[str | os.PathLike[str]]


def analyse(traces: Inputs, settings: Settings, options: RunOptions) -> Document:
    with analysed_store(traces, settings, options) as (_, document):
        return document


@contextmanager
def analysed_store(
    traces: Inputs, settings: Settings, options: RunOptions
) -> Iterator[tuple[sql.Connection, Document]]:
    """Analyses everything in one database, and leaves it open for further questions."""
    settings = with_model_defaults(settings)
    model = model_flops(settings)
    found = discover(traces)
    with sql.database() as con:
        for position, path in enumerate(found.paths):
            load(con, path, position, ReadOptions(options.nsys, options.strict))
        analyse_ranks(con, settings)
        notes = [Notice("files_skipped", sentence) for sentence in found.skipped]
        yield con, analyse_job(con, settings, model, notes)
