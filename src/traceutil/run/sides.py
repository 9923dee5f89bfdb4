"""Turns what the user gave for each side into a result, and compares the two."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from traceutil.comparison.compare import Compared, compare
from traceutil.errors import InputError
from traceutil.readers.discover import discover
from traceutil.readers.saved import is_saved_result, read_result
from traceutil.results.document import Document, Notice
from traceutil.run.pipeline import Inputs, analyse
from traceutil.settings.declared import Settings
from traceutil.settings.request import Request
from traceutil.settings.run_options import RunOptions


@dataclass(frozen=True)
class DiffSide:
    label: str  # BEFORE or AFTER
    given: Document | Inputs
    settings: Settings

    def input_files(self) -> list[Path]:
        traces = [] if isinstance(self.given, Document) else discover(self.given).paths
        return [*traces, *self.settings.input_files()]


def compare_sources(
    before: DiffSide, after: DiffSide, options: RunOptions, notes: Sequence[Notice] = ()
) -> Compared:
    # Saved results are opened first, so that a bad one is refused before the long work.
    sources = [_opened(before), _opened(after)]
    first, second = (_result(source, options) for source in sources)
    unused = [
        Notice("settings_unused", f"{source.label} is a finished result, and keeps its settings.")
        for source in sources
        if isinstance(source.given, Document) and source.settings != Settings()
    ]
    return compare(first, second, [*notes, *unused])


def _opened(source: DiffSide) -> DiffSide:
    if isinstance(source.given, Document):
        return source
    paths = discover(source.given).paths
    if len(paths) == 1 and is_saved_result(paths[0]):
        return replace(source, given=read_result(paths[0]))
    return source


def _result(source: DiffSide, options: RunOptions) -> Document:
    if isinstance(source.given, Document):
        document, again = source.given, "Attribute its trace again with"
    else:
        try:
            document, again = analyse(source.given, Request(source.settings, options)), "Add"
        except InputError as error:
            raise InputError(f"{source.label}: {error}") from None
    if not document.window.step_ms:
        ways = f"{again} --step-pattern REGEX or"
        if source.settings.window == "all" and not isinstance(source.given, Document):
            ways = "Leave out --window all, or add"
        raise InputError(
            f"{source.label} has no steps, so there is no step time to compare. {ways} "
            "--num-steps N; --num-steps 1 compares the whole capture."
        )
    return document
