"""Finds Nsight Systems' command line and exports reports with it."""

import errno
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from traceutil.errors import InputError
from traceutil.readers.nsys.process import run_nsys
from traceutil.system.files import link_or_copy, scratch_folder

_INSTALL_FOLDERS = {
    "/usr/local": ["cuda*/bin/nsys", "cuda*/nsight-systems*/bin/nsys"],
    "/opt/nvidia": [
        "nsight-systems*/*/bin/nsys",
        "nsight-compute/*/host/target-linux-*/nsys",
        "hpc_sdk/*/*/compilers/bin/nsys",
    ],
    "/usr/lib": ["nsight-systems/bin/nsys"],
    "C:/Program Files/NVIDIA Corporation": ["Nsight Systems*/target-windows-x64/nsys.exe"],
}
_TABLES = (
    "StringIds",
    "CUPTI_ACTIVITY_KIND_KERNEL",
    "CUPTI_ACTIVITY_KIND_MEM.*",
    "CUPTI_ACTIVITY_KIND_GRAPH_TRACE",
    "CUPTI_ACTIVITY_KIND_RUNTIME",
    "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION",
    "CUPTI_ACTIVITY_KIND_CUDA_EVENT",
    "CUDA_GPU_MEMORY_USAGE_EVENTS",
    ".*_OVERHEAD",
    "NVTX_EVENTS",
    "GPU_METRICS",
    "TARGET_INFO_.*",
    "META_DATA_.*",
    "DIAGNOSTIC_EVENT",
)
_EVENTS_LEFT_OUT = "old program version"  # in a warning with which nsys can still exit 0
_CANNOT_WRITE = re.compile("Error writing bytes|disk is full|No space left")
_TOO_NEW = re.compile(f"newer than your current|created with a newer|{_EVENTS_LEFT_OUT}")
_VERSION = re.compile(r"(?:Report|version) (20\d\d)[@.](\d+)")
_EXPORT_ELSEWHERE = "run `nsys export --type sqlite REPORT` where it was captured"


def find_nsys(explicit: Path | None, needed_by: str | None = None) -> Path:
    """Looks at the flag, TRACEUTIL_NSYS, PATH and then the usual install folders."""
    for source, given in ("--nsys", explicit), ("TRACEUTIL_NSYS", os.getenv("TRACEUTIL_NSYS")):
        if given:
            return _chosen(source, Path(given))
    if found := shutil.which("nsys"):
        return Path(found).absolute()
    installed = [
        path
        for folder, patterns in _INSTALL_FOLDERS.items()
        for pattern in patterns
        for path in Path(folder).glob(pattern)
        if shutil.which(path)
    ]
    if not installed and needed_by:
        raise InputError(
            f"{needed_by} needs `nsys`, which was not found. Install Nsight Systems "
            "(developer.nvidia.com/nsight-systems), or point --nsys at it."
        )
    if not installed:
        raise InputError(
            "reading a report needs `nsys`, which was not found. Install Nsight Systems "
            "(developer.nvidia.com/nsight-systems; no GPU is needed), point --nsys at it, or "
            f"{_EXPORT_ELSEWHERE} and give the .sqlite file."
        )
    return max(installed, key=lambda path: path.stat().st_mtime)


def _chosen(source: str, given: Path) -> Path:
    for candidate in given.absolute(), given, given / "nsys", given / "bin" / "nsys":
        if found := shutil.which(candidate):
            return Path(found).absolute()
    raise InputError(f"{source} names {given}, which is not a program. Give the path of `nsys`.")


@contextmanager
def exported(report: Path, nsys: Path) -> Iterator[Path]:
    """The report as a folder of Parquet files, or a SQLite file, which is removed afterwards."""
    with scratch_folder() as folder:
        # Parquet is quicker to write and to read, but older versions lack it.
        kind = "parquetdir" if "parquetdir" in _usage(nsys) else "sqlite"
        target = folder / f"export.{kind}"
        command = [str(nsys), "export", "--type", kind, "--output", str(target)]
        source = _plainly_named(report, folder)
        status, output = run_nsys([*command, *_options(nsys), str(source)], folder)
        # A failed export can leave a valid but nearly empty file.
        if status or not target.exists() or _EVENTS_LEFT_OUT in output:
            if _CANNOT_WRITE.search(output):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            raise _failure(report, nsys, output)
        yield target


def _failure(report: Path, nsys: Path, output: str) -> InputError:
    with report.open("rb") as file:
        written_by = _version(file.read(64).decode(errors="replace"))
    installed = _version(run_nsys([str(nsys), "--version"])[1])
    if _TOO_NEW.search(output) or (installed and written_by > installed):
        return InputError(
            f"`nsys export` failed, and the report is too new for {nsys}. Install a newer Nsight "
            f"Systems, or {_EXPORT_ELSEWHERE}."
        )
    return InputError(
        f"`nsys export` failed ({_last_words(output) or 'with no message'}). Check that the "
        f"report was copied whole, or {_EXPORT_ELSEWHERE}."
    )


def _version(text: str) -> tuple[int, ...]:
    found = _VERSION.search(text)
    return tuple(map(int, found.groups())) if found else ()


def _plainly_named(report: Path, folder: Path) -> Path:
    """nsys goes by a report's suffix, and may write beside it."""
    link = folder / ("report.qdrep" if report.suffix == ".qdrep" else "report.nsys-rep")
    link_or_copy(report, link)
    return link


@cache
def _usage(nsys: Path) -> str:
    return run_nsys([str(nsys), "export", "--help"])[1]


def _options(nsys: Path) -> tuple[str, ...]:
    """Those of the helpful options that this version has."""
    usage = _usage(nsys)
    wanted = {"--tables": ",".join(_TABLES), "--include-json": "true", "--quiet": "true"}
    return tuple(f"{option}={value}" for option, value in wanted.items() if option in usage)


def _last_words(output: str) -> str:
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    telling = [line for line in lines if re.search("error|fail|invalid", line, re.I)]
    return (telling or lines or [""])[-1][:200].rstrip(".")
