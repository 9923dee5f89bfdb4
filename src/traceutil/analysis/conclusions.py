"""Adds predictions to what was measured, and rounds it. None of this needs the database."""

from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from traceutil.analysis.job import Measured
from traceutil.analysis.predictions import with_predictions
from traceutil.analysis.whatif import Question, answer
from traceutil.replay.predictor import Predictor
from traceutil.results import document as doc
from traceutil.results.prediction import Answer

_Record = TypeVar("_Record", bound=Struct)

_DECIMALS = 10
_DIGITS = 11


def concluded(measured: Measured) -> doc.Document:
    document = measured.document
    if measured.graph:
        document = with_predictions(document, measured.settings, _predictor(measured))
    return _finished(document)


def answered(measured: Measured, question: Question) -> tuple[Answer, doc.Document]:
    found = answer(question, measured.document, _predictor(measured))
    return _rounded_record(found), _finished(measured.document)


def _predictor(measured: Measured) -> Predictor:
    assert measured.graph
    return Predictor(measured.graph, measured.document)


def _finished(document: doc.Document) -> doc.Document:
    """The kernels are rounded one by one and in place, as they may be very many."""
    for index, kernel in enumerate(document.kernels):
        document.kernels[index] = _rounded_record(kernel)
    return replace(_rounded_record(replace(document, kernels=[])), kernels=document.kernels)


def _rounded_record(record: _Record) -> _Record:
    return msgspec.convert(_rounded(msgspec.to_builtins(record)), type(record))


def _rounded(value: object) -> object:
    """Drops the last digits, which depend on the order of summing. Whole numbers stay exact."""
    if isinstance(value, float) and not value.is_integer():
        # Nanoseconds over a count of steps often end in an exact 5, which could round either way.
        nudged = value * (1 + 1e-13)
        return float(f"{round(nudged, _DECIMALS):.{_DIGITS}g}") + 0.0
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return value
