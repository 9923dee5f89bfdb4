"""The public functions."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from traceutil.pipeline import analyse
from traceutil.result import Attribution
from traceutil.run_options import RunOptions
from traceutil.settings import RawSettings, Settings

Traces = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def attribute(
    traces: Traces,
    *,
    nsys: str | os.PathLike[str] | None = None,
    strict: bool = False,
    **settings: Unpack[RawSettings],
) -> Attribution:
    """Accounts for every point of MFU in some traces: files, folders, globs or stores.

    The keywords are the flags of `traceutil attribute`, such as `flops_per_step=23.15e12`.
    Raises InputError for input that cannot be used.
    """
    options = RunOptions(nsys=None if nsys is None else Path(nsys), strict=strict)
    return Attribution(analyse(_as_list(traces), Settings.parse(**settings), options))


def _as_list(traces: Traces) -> list[str | os.PathLike[str]]:
    return [traces] if isinstance(traces, str | os.PathLike) else list(traces)
