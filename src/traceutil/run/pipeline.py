"""From files to a finished document, or to a store."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from traceutil.analysis.conclusions import answered, concluded
from traceutil.analysis.graph import GRAPH_TABLE
from traceutil.analysis.job import Measured, Wanted, WindowCorrectionError, analyse_job
from traceutil.analysis.whatif import Question
from traceutil.db import sql
from traceutil.db.build import Build
from traceutil.db.resources import filled_database, whole_machine
from traceutil.errors import InputError
from traceutil.flops.model.count import model_flops, with_model_defaults
from traceutil.readers.discover import Discovery, check_output_file, discover
from traceutil.results.document import Document, Notice
from traceutil.results.prediction import Answer
from traceutil.run.batch import Batch, Summary, load_batch, merge, rank_settings, summary_weight
from traceutil.run.inputs import in_batches, weigh_files, weight_of
from traceutil.run.reading import ReadProblems, read_sources
from traceutil.settings.request import Request
from traceutil.settings.run_options import RunOptions
from traceutil.store.file import added_tables, tables_in, write_store
from traceutil.system import progress
from traceutil.system.files import scratch_folder

Inputs = Sequence[str | os.PathLike[str]]

_UNREADABLE_SHOWN = 20
_SEVERAL_RUNS = "store/several_runs"


def analyse(traces: Inputs, request: Request, details: bool = True) -> Document:
    return concluded(_measured(traces, request, Wanted(details)))


def predict(traces: Inputs, request: Request, question: Question) -> tuple[Answer, Document]:
    return answered(_measured(traces, request, Wanted(details=False, question=question)), question)


def _measured(traces: Inputs, request: Request, wanted: Wanted) -> Measured:
    """Closes the database, whose memory the replay can then have."""
    with _analysis(traces, request, wanted) as (_, measured):
        return measured


def ingest(traces: Inputs, destination: Path, options: RunOptions) -> list[Notice]:
    """Writes a store, and returns the warnings."""
    found = discover(traces)
    check_output_file(destination, found.paths, is_store=True)
    sources = weigh_files(found.paths)
    recipes = added_tables(destination) if destination.is_file() else []

    def fill(con: sql.Connection) -> list[Notice]:
        problems = read_sources(con, sources, options)
        notes = _notes(found, problems)
        progress.report("Writing")
        write_store(con, destination, [*problems.unreadable_before, *problems.unreadable])
        if lost := sorted(set(recipes) - {table.name for table in tables_in(con)}):
            message = (
                f"The store that this replaces also held {', '.join(lost)}. "
                "`traceutil recipe --store` adds such tables again."
            )
            notes.append(Notice("recipes_dropped", message))
        notes += Build(con, [_SEVERAL_RUNS]).fetch(_SEVERAL_RUNS, Notice)
        return [*notes, *sql.fetch(con, "store/read_warnings", Notice)]

    weight = weight_of(sources)
    with (
        progress.bar(weight * 4 // 3),
        filled_database(whole_machine(options.memory_limit), weight, fill) as (_, notes),
    ):
        return notes


@contextmanager
def analysed(
    traces: Inputs, request: Request, wanted: Wanted
) -> Iterator[tuple[sql.Connection, Document]]:
    """Leaves the database open. Asking for further query files keeps every event in it."""
    with _analysis(traces, request, wanted) as (con, measured):
        yield con, concluded(measured)


@contextmanager
def _analysis(
    traces: Inputs, request: Request, wanted: Wanted
) -> Iterator[tuple[sql.Connection, Measured]]:
    settings, options = with_model_defaults(request.settings), request.options
    if wanted.files and options.scheduler:
        raise InputError("This command needs every event on one machine. Leave out --scheduler.")
    model = model_flops(settings)
    found = discover(traces)
    everything = Batch(weigh_files(found.paths), rank_settings(settings), options)

    def finish(con: sql.Connection, problems: ReadProblems, batch: Batch) -> Measured:
        progress.report("Analysing")
        return analyse_job(con, settings, model, _notes(found, problems), wanted, batch.corrections)

    with ExitStack() as stack:
        try:
            result = _open(stack, everything, bool(wanted.files), finish)
        except WindowCorrectionError as error:
            result = _open(
                stack, replace(everything, corrections=error.found), bool(wanted.files), finish
            )
        yield result


def _open(
    stack: ExitStack,
    everything: Batch,
    keeps_events: bool,
    finish: Callable[[sql.Connection, ReadProblems, Batch], Measured],
) -> tuple[sql.Connection, Measured]:
    options, weight = everything.options, weight_of(everything.sources)
    # Each file counts twice: once read, and once analysed.
    with progress.bar(2 * weight), scratch_folder() as folder:
        if keeps_events:
            load = partial(read_sources, sources=everything.sources, options=options)
        elif len(in_batches(everything.sources)) == 1 and not options.scheduler:
            load = partial(load_batch, batch=everything)
        else:
            folders, problems = _gather(everything, folder)
            load = partial(_merged, folders=folders, problems=problems)
            weight = min(weight, summary_weight(folders))
        limits = whole_machine(options.memory_limit)
        return stack.enter_context(
            filled_database(limits, weight, lambda con: finish(con, load(con), everything))
        )


def _gather(everything: Batch, folder: Path) -> tuple[list[Path], ReadProblems]:
    """Has workers summarise the files, and puts each summary in a folder as it arrives."""
    problems = {}
    progress.report("Analysing ranks")
    with closing(_summaries(everything)) as summaries:
        for index, summary in summaries:
            _keep(summary, folder / str(index))
            problems[index] = summary.problems
    together = ReadProblems()
    for index in sorted(problems):
        together.add(problems[index])
    return sorted(folder.iterdir(), key=lambda each: int(each.name)), together


def _summaries(everything: Batch) -> Generator[tuple[int, Summary], None, None]:
    options = everything.options
    batches = [everything.part(group) for group in in_batches(everything.sources)]
    if options.scheduler:
        from traceutil.run.cluster import summarise_on_cluster

        return summarise_on_cluster(batches, options.scheduler, options.memory_limit)
    from traceutil.run.workers import summarise_locally

    return summarise_locally(batches, whole_machine(options.memory_limit), options.jobs)


def _keep(summary: Summary, folder: Path) -> None:
    try:
        for name, content in summary.files.items():
            folder.mkdir(exist_ok=True)
            (folder / name).write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error.strerror}. Check TMPDIR.") from None


def _merged(con: sql.Connection, folders: list[Path], problems: ReadProblems) -> ReadProblems:
    if folders:
        merge(con, folders, left_in_files=[GRAPH_TABLE])
    return problems


def _notes(found: Discovery, problems: ReadProblems) -> list[Notice]:
    """Refuses a run in which no file was readable."""
    if len(problems.unreadable) == len(found.paths):
        lead = f"None of the {len(found.paths)} files can be read. " if found.paths[1:] else ""
        raise InputError(lead + problems.unreadable[0])
    reasons = [*problems.unreadable_before, *problems.unreadable]
    if reasons[_UNREADABLE_SHOWN:]:
        more = len(reasons) - _UNREADABLE_SHOWN
        reasons[_UNREADABLE_SHOWN:] = [f"{more:,} more files that cannot be read."]
    return [
        *(Notice("files_skipped", sentence) for sentence in found.skipped),
        *(Notice("unreadable_rank", f"Left out {reason}") for reason in reasons),
        *([Notice("cache_unwritable", problems.cache_warning)] if problems.cache_warning else []),
    ]
