"""Digests that change whenever an answer might."""

import hashlib
import time
from functools import cache
from pathlib import Path

import duckdb

from traceutil.system.paths import PACKAGE, QUERIES

_SAMPLES = 16
_SAMPLE_BYTES = 16 * 1024
_SETTLE_SECONDS = 2  # the coarsest clock among file systems


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:40]


@cache
def of_code() -> str:
    """traceutil's code, rules and queries, and the DuckDB that runs them."""
    files = [file for file in PACKAGE.rglob("*") if file.suffix in (".py", ".csv", ".toml")]
    files = [*sorted(files), *sorted(QUERIES.rglob("*.sql"))]
    return digest(duckdb.__version__, [_of_bytes(file.read_bytes()) for file in files])


def of_large_file(path: Path) -> str | None:
    """Its identity, times and samples. None while a further write might leave the times alone."""
    status = path.stat()
    if abs(time.time() - status.st_mtime) < _SETTLE_SECONDS:
        return None
    return digest(status.st_ino, status.st_mtime_ns, status.st_ctime_ns, of_samples(path))


def of_samples(path: Path) -> str:
    """Its size and parts of its content, which a copy on another machine shares."""
    size, samples = path.stat().st_size, []
    with path.open("rb") as file:
        for number in range(_SAMPLES):
            file.seek(max(0, size - _SAMPLE_BYTES) * number // (_SAMPLES - 1))
            samples.append(file.read(_SAMPLE_BYTES))
    return digest(size, _of_bytes(b"".join(samples)))


def _of_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
