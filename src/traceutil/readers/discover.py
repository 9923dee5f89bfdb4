"""Turns the files, folders and globs that a user gives into a list of traces."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from traceutil.errors import InputError
from traceutil.readers.foreign import foreign_reason
from traceutil.readers.forms import one_form_each
from traceutil.readers.registry import STORE, Format, format_of
from traceutil.readers.unwrap import COMPRESSED
from traceutil.system.files import check_destination
from traceutil.system.paths import as_typed
from traceutil.system.text import shown_path

# A file with such a name is meant to be a trace, so its being unreadable is worth reporting.
_TRACE_NAME = re.compile(
    rf"\.(nsys-rep|qdrep|sqlite|trace\.json|(json|nsys-rep|qdrep|sqlite)\.{COMPRESSED})$"
)
_NAMES_SHOWN = 3
_FILES_IDENTIFIED = 100


@dataclass(frozen=True)
class Discovery:
    paths: list[Path]  # in natural order, so rank2 precedes rank10
    skipped: list[str]  # sentences about what was passed over


def discover(inputs: Sequence[str | os.PathLike[str]]) -> Discovery:
    """A file that is named outright is always kept: if it is no trace, loading it says why."""
    kinds: dict[Path, Format | None] = {}
    skipped: list[str] = []
    for given in inputs:
        try:
            kinds |= _expand(os.fspath(given), skipped)
        except OSError as error:
            raise InputError(f"{given}: {error.strerror}. Check the path.") from None
    if not kinds:
        raise InputError("No trace was given. Name a file, a folder or a glob.")
    paths = _without_repeats(sorted(kinds, key=_natural_order), skipped)
    return Discovery(one_form_each(paths, kinds, skipped), skipped)


def check_output_file(destination: Path, inputs: Iterable[Path], *, is_store: bool = False) -> None:
    """Spares any trace too: `-o traces/*`, with the name forgotten, would take the first."""
    check_destination(destination, inputs)
    kind = _kind_or_none(destination) if destination.is_file() else None
    if kind and not (is_store and kind == STORE):
        raise InputError(
            f"{destination} is a {'store' if kind == STORE else 'trace'}, and is never "
            "overwritten by this command. Give -o another name."
        )


def _expand(given: str, skipped: list[str]) -> dict[Path, Format | None]:
    if not given:
        raise InputError("A trace's name is empty. Check for an unset shell variable.")
    path = as_typed(given)
    if path.is_file():
        return {path: _kind_or_none(path)}
    if path.exists() and not path.is_dir():
        raise InputError(f"{given}: it is a pipe or a device. Save the trace to a file first.")
    matches = [path] if path.is_dir() else _glob(path)
    if not matches:
        raise InputError(f"{given}: no such file or folder. Check the path.")
    files = [file for match in matches for file in files_under(match, skipped)]
    traces = _traces_among(files, skipped)
    if not traces:
        for file in sorted(filter(Path.is_file, files), key=_natural_order)[:_FILES_IDENTIFIED]:
            if reason := foreign_reason(file):
                raise InputError(f"{shown_path(file)}: {reason}")
        raise InputError(
            f"{given}: it holds no trace. Look for .nsys-rep, .sqlite, .json or .json.gz files."
        )
    return traces


def _glob(path: Path) -> list[Path]:
    """Folders that exist are read literally, so `run [a]/*.json` works."""
    root = next((parent for parent in path.parents if parent.is_dir()), Path())
    rest = str(path.relative_to(root))
    return [root / name for name in glob.glob(rest, root_dir=root, recursive=True)]  # noqa: PTH207


def files_under(path: Path, skipped: list[str]) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        skipped.append(f"Passed over {error.filename}: {error.strerror}.")

    if not path.is_dir():
        yield path
        return
    # A link to a folder above this one would bring in its neighbours, and then itself.
    seen = set(path.resolve().parents)
    for folder, folders, names in os.walk(path, onerror=unreadable, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(folder, name) for name in names if not name.startswith("."))


def _traces_among(files: list[Path], skipped: list[str]) -> dict[Path, Format | None]:
    traces: dict[Path, Format | None] = {}
    others = []
    for file in sorted(set(files), key=_natural_order):
        kind = _kind_or_none(file) if file.is_file() else None
        if kind or (file.is_file() and _TRACE_NAME.search(file.name) and not _is_other(file)):
            traces[file] = kind
        else:
            others.append(file)
    stores = [file for file, kind in traces.items() if kind == STORE]
    if stores and len(stores) < len(traces):
        skipped.append(f"Passed over stores that lie among traces: {_listed(stores)}.")
        traces = {file: kind for file, kind in traces.items() if kind != STORE}
    if empty := [file for file in others if file.suffix == ".json" and _is_empty(file)]:
        skipped.append(f"Passed over files that are empty: {_listed(empty)}.")
        others = [file for file in others if file not in empty]
    if others:
        skipped.append(f"Passed over files that are not traces: {_listed(others)}.")
    return traces


def _is_empty(path: Path) -> bool:
    return path.is_file() and not path.stat().st_size


def _kind_or_none(path: Path) -> Format | None:
    try:
        return _checked_kind(path)
    except (InputError, OSError):
        return None


def _is_other(path: Path) -> bool:
    """Whether the file is sound, but some other program's JSON or database."""
    try:
        return _checked_kind(path) is None
    except (InputError, OSError):
        return False


def _checked_kind(path: Path) -> Format | None:
    kind = format_of(path)
    return kind if kind.is_trace is None or kind.is_trace(path) else None


def _without_repeats(paths: list[Path], skipped: list[str]) -> list[Path]:
    first: dict[tuple[int, int] | Path, Path] = {}
    for path in paths:
        status = path.stat()
        identity = (status.st_dev, status.st_ino) if status.st_ino else path.resolve()
        if (kept := first.setdefault(identity, path)) != path:
            skipped.append(f"Passed over {shown_path(path)}: it is {shown_path(kept)} again.")
    return list(first.values())


def _natural_order(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", str(path))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], str(path)


def _listed(paths: list[Path]) -> str:
    names = ", ".join(shown_path(Path(path.name)) for path in paths[:_NAMES_SHOWN])
    return f"{names} and {len(paths) - _NAMES_SHOWN} more" if paths[_NAMES_SHOWN:] else names
