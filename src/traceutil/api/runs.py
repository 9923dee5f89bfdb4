"""Attributing and comparing runs, and predicting them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from io import IOBase
from pathlib import Path
from typing import Any

import msgspec

from traceutil.analysis.whatif import Question
from traceutil.api.attribution import Attribution
from traceutil.api.comparison import Comparison
from traceutil.api.prediction import Prediction
from traceutil.comparison.compare import Compared
from traceutil.errors import InputError
from traceutil.readers.discover import check_output_file, discover
from traceutil.replay import targets
from traceutil.results.document import Document, Notice
from traceutil.results.prediction import Answer
from traceutil.run import pipeline
from traceutil.run.sides import DiffSide, compare_sources
from traceutil.settings.request import Request
from traceutil.system.paths import as_path

File = str | os.PathLike[str]
Traces = File | Sequence[File]
Speedups = Mapping[str, float | str] | Sequence[str] | str

_SHARED_TIME = Notice(
    "logged_ignored",
    "logged-step-ms is not used, as it describes one run. Give each side its own, in "
    "--before-config and --after-config.",
)


def attribute(traces: Traces, **flags: Any) -> Attribution:
    """Accounts for every point of MFU in some traces: files, folders, globs or stores.

    The keywords are the flags of `traceutil attribute`, such as `flops_per_step=23.15e12`.
    Raises InputError for input that cannot be used.
    """
    return Attribution(analyse(traces, Request.parse(**flags)))


def diff(
    before: Traces | Attribution,
    after: Traces | Attribution,
    *,
    before_config: File | None = None,
    after_config: File | None = None,
    **flags: Any,
) -> Comparison:
    """Explains the change between two runs: traces, saved JSON, or results of `attribute`.

    The keywords are the flags of `traceutil diff`. Raises InputError for unusable input.
    """
    return Comparison(compare(before, after, Request.parse(**flags), before_config, after_config))


def whatif(
    traces: Traces,
    speedup: Speedups = (),
    *,
    balance: bool = False,
    **flags: Any,
) -> Prediction:
    """Predicts the step time and MFU after speed-ups, such as {"matmul": 2} or ["matmul=2"].

    The keywords are the flags of `traceutil whatif`. Raises InputError for unusable input.
    """
    return Prediction(*predict(traces, Request.parse(**flags), speedup, balance))


def predict(
    traces: Traces, request: Request, speedups: Speedups, balance: bool, output: Path | None = None
) -> tuple[Answer, Document]:
    if isinstance(speedups, Mapping):
        parsed = [targets.speedup(str(target), factor) for target, factor in speedups.items()]
    elif isinstance(speedups, Iterable) and not isinstance(speedups, str):
        parsed = [targets.parse_speedup(str(text)) for text in speedups]
    else:
        parsed = [] if speedups is None else [targets.parse_speedup(str(speedups))]
    check_output(output, traces, request)
    return pipeline.predict(_as_list(traces), request, Question(parsed, bool(balance)))


def analyse(
    traces: Traces, request: Request, output: Path | None = None, *, details: bool = True
) -> Document:
    check_output(output, traces, request)
    return pipeline.analyse(_as_list(traces), request, details)


def compare(
    before: Traces | Attribution,
    after: Traces | Attribution,
    request: Request,
    before_config: File | None,
    after_config: File | None,
    output: Path | None = None,
) -> Compared:
    # That of one run would hide any change in the other.
    shared = replace(request.settings, logged_step_ms=None)
    first = DiffSide("BEFORE", _as_side(before), shared.overridden_by(before_config))
    second = DiffSide("AFTER", _as_side(after), shared.overridden_by(after_config))
    if output:
        inputs = [*first.input_files(), *second.input_files(), *shared.input_files()]
        check_output_file(output, inputs)
    notes = [_SHARED_TIME] * bool(request.settings.logged_step_ms)
    return compare_sources(first, second, request.options, notes)


def check_output(output: Path | None, traces: Traces, request: Request) -> None:
    """Refuses a bad destination before the long work begins."""
    if output:
        paths = discover(_as_list(traces)).paths if traces else []
        check_output_file(output, [*paths, *request.settings.input_files()])


def _as_side(side: Traces | Attribution) -> Document | list[File]:
    if isinstance(side, Attribution):
        return msgspec.convert(side.to_dict(), Document)
    return _as_list(side)


def _as_list(traces: Traces) -> list[File]:
    if isinstance(traces, Attribution) or (isinstance(traces, dict) and "schema_version" in traces):
        raise InputError(
            "Give paths here. Only diff takes a result, and then the object that `attribute` "
            "returned, not its to_dict()."
        )
    if isinstance(traces, str | bytes | IOBase) or not isinstance(traces, Iterable):
        return [as_path(traces, "A trace")]
    return [as_path(each, "A trace") for each in traces]
