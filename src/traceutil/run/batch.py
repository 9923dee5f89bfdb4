"""The unit of parallel work: some files in, their summary tables out."""

import glob
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from traceutil.analysis.rank import SUMMARY_TABLES, WindowCorrection, analyse_ranks
from traceutil.db import sql
from traceutil.db.resources import ResourceLimits, filled_database
from traceutil.run import cache, fingerprint
from traceutil.run.inputs import InputFile, weight_of
from traceutil.run.reading import ReadProblems, read_sources, source_key
from traceutil.settings.declared import RANK_SETTINGS, Settings
from traceutil.settings.run_options import RunOptions
from traceutil.store.file import StoredTable, tables_in
from traceutil.system import progress
from traceutil.system.files import scratch_folder

_DEFINITIONS = "tables.json"  # Parquet alone would lose some of DuckDB's types
_SUMMARY_WEIGHT = 100  # for each byte of compressed Parquet
_UNREADABLE = "unreadable_before.json"


@dataclass(frozen=True)
class Batch:
    sources: Sequence[InputFile]
    settings: Settings  # see rank_settings
    options: RunOptions
    corrections: Sequence[WindowCorrection] = ()

    def part(self, sources: Sequence[InputFile]) -> "Batch":
        """For a run of its files. It names no other's GPU, so its cached summary stays valid."""
        last = sources[-1]
        stop = last.position + (last.format.positions if last.format else 1)
        corrections = [
            each for each in self.corrections if sources[0].position <= each.position < stop
        ]
        return Batch(sources, self.settings, self.options, corrections)


@dataclass(frozen=True)
class Summary:
    files: dict[str, bytes]  # the summary tables as Parquet; empty if no file was readable
    problems: ReadProblems


def rank_settings(settings: Settings) -> Settings:
    """The user's rules travel with them, so a worker needs no access to that file."""
    rules = settings.kernel_rules
    texts = {rules: settings.read(rules)} if rules else {}
    return Settings(texts=texts, **{name: getattr(settings, name) for name in RANK_SETTINGS})


def summarise(batch: Batch, limits: ResourceLimits) -> Summary:
    """What a worker does, on this machine or another."""
    key = _key(batch)
    with scratch_folder() as folder:
        if key and cache.restore(key, folder):
            return Summary(_contents(folder), _recorded_problems(folder))
    fill = partial(analyse_batch, batch=batch)
    with (
        filled_database(limits, weight_of(batch.sources), fill) as (con, problems),
        scratch_folder() as folder,
    ):
        if len(problems.unreadable) < len(batch.sources):
            _write_summary(con, problems, folder)
            _save(batch, key, problems, partial(shutil.copytree, folder, dirs_exist_ok=True))
        return Summary(_contents(folder), problems)


def load_batch(con: sql.Connection, batch: Batch) -> ReadProblems:
    """For a run's only batch: its summary if that is worth caching, and otherwise its events."""
    key = _key(batch)
    if key is None:
        return read_sources(con, batch.sources, batch.options)
    with scratch_folder() as folder:
        if cache.restore(key, folder):
            merge(con, [folder])
            return _recorded_problems(folder)
    problems = analyse_batch(con, batch)
    _save(batch, key, problems, partial(_write_summary, con, problems))
    return problems


def analyse_batch(con: sql.Connection, batch: Batch) -> ReadProblems:
    """Leaves the events and the summary in the database."""
    problems = read_sources(con, batch.sources, batch.options)
    if len(problems.unreadable) < len(batch.sources):
        progress.report("Analysing")
        analyse_ranks(con, batch.settings, batch.corrections)
    progress.report(advance=weight_of(batch.sources))
    return problems


def merge(con: sql.Connection, folders: Sequence[Path], left_in_files: Sequence[str] = ()) -> None:
    """Creates the summary tables, or views of some, from folders that each hold a batch's files."""
    for table in msgspec.json.decode(
        (folders[0] / _DEFINITIONS).read_bytes(), type=list[StoredTable]
    ):
        files = [glob.escape(str(folder / f"{table.name}.parquet")) for folder in folders]
        if table.name in left_in_files:
            con.read_parquet(files, hive_partitioning=False).create_view(table.name)
            continue
        con.execute(table.definition)
        # Process ids are unique across batches, so only what has none can repeat.
        distinct = "DISTINCT" if table.name in ("used_label", "context", "group_members") else ""
        con.execute(
            f"INSERT INTO {sql.identifier(table.name)} "
            f"SELECT {distinct} * FROM read_parquet($files, hive_partitioning = false)",
            {"files": files},
        )


def summary_weight(folders: Sequence[Path]) -> int:
    """The weight of a trace whose analysis takes as much memory as that of these summaries."""
    return _SUMMARY_WEIGHT * sum(file.stat().st_size for each in folders for file in each.iterdir())


def _key(batch: Batch) -> str | None:
    if not batch.options.cache or weight_of(batch.sources) < cache.LEAST_WEIGHT:
        return None
    keys = [source_key(source, batch.options) for source in batch.sources]
    places = [(source.shown, source.position) for source in batch.sources]
    parts = (keys, places, batch.settings, batch.settings.texts, list(batch.corrections))
    return fingerprint.digest(*parts) if all(keys) else None


def _save(
    batch: Batch, key: str | None, problems: ReadProblems, write: Callable[[Path], object]
) -> None:
    # A file may be readable next time, and one may have changed while it was being read.
    if key and not problems.unreadable and key == _key(batch):
        warning = cache.save(key, write)
        problems.cache_warning = problems.cache_warning or warning


def _write_summary(con: sql.Connection, problems: ReadProblems, folder: Path) -> None:
    tables = [table for table in tables_in(con) if table.name in SUMMARY_TABLES]
    (folder / _DEFINITIONS).write_bytes(msgspec.json.encode(tables))
    (folder / _UNREADABLE).write_bytes(msgspec.json.encode(problems.unreadable_before))
    for name in SUMMARY_TABLES:
        file = sql.literal(folder / f"{name}.parquet")
        con.execute(f"COPY {sql.identifier(name)} TO {file} (FORMAT parquet, COMPRESSION zstd)")


def _recorded_problems(folder: Path) -> ReadProblems:
    reasons = msgspec.json.decode((folder / _UNREADABLE).read_bytes(), type=list[str])
    return ReadProblems(unreadable_before=reasons)


def _contents(folder: Path) -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in folder.iterdir()}
