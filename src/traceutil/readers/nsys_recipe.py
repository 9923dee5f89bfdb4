"""Runs one of NVIDIA's `nsys recipe` analyses in a private folder, and collects its tables."""

import glob
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from traceutil.errors import InputError
from traceutil.readers.discover import files_under
from traceutil.readers.nsys.process import run_nsys
from traceutil.readers.registry import REPORT, format_of
from traceutil.system.files import link_or_copy, scratch_folder

_NEEDED = ("numpy", "pandas", "psutil", "pyarrow")
_PROBE = "import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1:])))"
_OUR_OPTIONS = ("--input", "--output", "--help")
_ERROR = re.compile(r"^(?:ERROR|CRITICAL):? *(.+)|^\S+: error: (.+)|^([\w.]+Error: .+)", re.M)
_NOTE = re.compile(r"^WARNING: *(.+)|^INFO: *(.*(?:no data|does not contain).*)", re.M | re.I)


@dataclass(frozen=True)
class RecipeResult:
    tables: dict[str, Path]  # Parquet files by name; none if the recipe found no data
    notes: list[str]  # its warnings, and the reports in which it found nothing
    reports: Sequence[Path]


def find_reports(inputs: Sequence[str]) -> list[Path]:
    """Unlike `discover`, never prefers an export to its report: recipes read only reports."""
    reports: dict[Path, Path] = {}
    for given in inputs:
        path = Path(given)
        if given and path.is_dir():
            found = sorted(each for each in files_under(path, []) if each.suffix == ".nsys-rep")
        else:
            found = [path] if path.is_file() else sorted(map(Path, glob.glob(given)))  # noqa: PTH207
        if not found:
            raise InputError(f"{given}: no .nsys-rep report is there. Check the path.")
        for report in found:
            _check_report(report)
            reports.setdefault(report.resolve(), report)
    return list(reports.values())


def _check_report(path: Path) -> None:
    try:
        is_report = path.is_file() and format_of(path) == REPORT
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check its permissions.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not is_report:
        raise InputError(f"{path}: recipes read only Nsight Systems reports. Give the .nsys-rep.")


@contextmanager
def run_recipe(
    nsys: Path, name: str, reports: Sequence[Path], arguments: Sequence[str] = ()
) -> Iterator[RecipeResult]:
    """The tables last until the context ends."""
    _check_request(name, arguments)
    environment = os.environ | {"PATH": _path_with_python(), "PYTHONDONTWRITEBYTECODE": "1"}
    with scratch_folder() as folder:
        # Relative paths, because nsys expands % in them.
        places = ["--input", *_link(reports, folder), "--output", "output"]
        command = [str(nsys), "recipe", name, *arguments, *places]
        status, log = run_nsys(command, folder, environment)
        # A report that cannot be exported gets an error in the log, and yet the exit status is 0.
        if status or _ERROR.search(log):
            raise _failure(name, status, log)
        tables = _tables(folder / "output")
        if not tables and any(path.is_file() for path in (folder / "output").rglob("*")):
            raise InputError(f"The recipe {name} writes no tables. Run `nsys recipe` directly.")
        yield RecipeResult(tables, _messages(_NOTE, log), reports)


def _check_request(name: str, arguments: Sequence[str]) -> None:
    if not re.fullmatch(r"\w+", name, re.ASCII):
        raise InputError(f"{name!r} is not a recipe's name. `nsys recipe --help` lists them.")
    for argument in arguments:
        flag = argument.partition("=")[0]
        # Recipes take any prefix of an option's name.
        if flag == "-h" or (flag[:2] == "--" and any(o.startswith(flag) for o in _OUR_OPTIONS)):
            raise InputError(
                f"{flag} cannot be passed on: traceutil sets the recipe's input and output. "
                f"`nsys recipe {name} --help` lists its other options."
            )


def _path_with_python() -> str:
    """A PATH that starts with a Python which can run recipes: ours, if it can."""
    folders = os.get_exec_path()
    for folder in dict.fromkeys([str(Path(sys.executable).parent), *folders]):
        python = shutil.which("python3", path=folder) or shutil.which("python", path=folder)
        if python and Path(folder).is_absolute() and _has_packages(python):
            return os.pathsep.join([folder, *folders])
    raise InputError(
        f"Recipes need a Python with {', '.join(_NEEDED)}, and none was found. "
        "Run `pip install psutil`, or put such a Python on PATH."
    )


def _has_packages(python: str) -> bool:
    try:
        probe = subprocess.run(
            [python, "-c", _PROBE, *_NEEDED],
            cwd=Path(python).parent,  # -c imports from the current folder, which could be anyone's
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except OSError:
        return False
    return probe.returncode == 0


def _link(reports: Sequence[Path], folder: Path) -> list[str]:
    """A recipe writes its exports beside its inputs, so it gets links, with harmless names."""
    (folder / "reports").mkdir()
    stems = [re.sub(r"[^\w.-]", "_", report.stem, flags=re.ASCII) for report in reports]
    if len(set(stems)) < len(stems):
        stems = [f"{position}_{stem}" for position, stem in enumerate(stems)]
    links = [f"reports/{stem}.nsys-rep" for stem in stems]
    for report, link in zip(reports, links, strict=True):
        link_or_copy(report, folder / link)
    return links


def _messages(pattern: re.Pattern[str], log: str) -> list[str]:
    texts = ("".join(groups).strip().removeprefix("reports/") for groups in pattern.findall(log))
    return list(dict.fromkeys(text[:300] for text in texts))


def _failure(name: str, status: int, log: str) -> InputError:
    last_line = log.strip().rpartition("\n")[2][:300]
    cause = next(iter(_messages(_ERROR, log)), last_line or f"exit status {status}").rstrip(".")
    if cause == "Unknown recipe":
        return InputError(f"This nsys has no recipe {name}. `nsys recipe --help` lists them.")
    return InputError(
        f"`nsys recipe {name}` failed ({cause}). Check the reports, and the options that "
        f"`nsys recipe {name} --help` lists, which go after --."
    )


def _tables(output: Path) -> dict[str, Path]:
    tables: dict[str, Path] = {}
    for path in sorted(output.rglob("*.parquet")):
        words = re.findall("[a-z0-9]+", str(path.relative_to(output).with_suffix("")).lower())
        name = "_".join(words)
        tables[f"{name}_{len(tables)}" if name in tables else name] = path
    return tables
