"""Wall time and peak memory of a command and everything that it starts."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import psutil

_SAMPLE_SECONDS = 0.25  # each sample scans /proc, at the cost of a tool that uses every core
_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


class CannotRunError(Exception):
    pass


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mb: float
    output: str


def measure(command: Sequence[str | Path], folder: Path, environment: Mapping[str, str]) -> Cost:
    """The peak is the larger of any one process's exact peak and the sampled sum of them all."""
    with TemporaryFile() as output, TemporaryFile() as errors:
        started = time.perf_counter()
        try:
            child = subprocess.Popen(
                command,
                cwd=folder,
                env={**os.environ, **environment},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
            )
        except OSError as error:
            raise CannotRunError(f"{command[0]}: {error.strerror}") from None
        sums, ended = [0], threading.Event()
        threading.Thread(target=_sample, args=(child.pid, sums, ended), daemon=True).start()
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        ended.set()
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if child.returncode:
            lines = errors.read().decode(errors="replace").strip().splitlines()
            raise CannotRunError(lines[-1][:200] if lines else f"exit status {child.returncode}")
        peak = max(usage.ru_maxrss * _MAXRSS_BYTES, *sums)
        return Cost(seconds, peak / 1e6, output.read().decode(errors="replace"))


def _sample(pid: int, sums: list[int], ended: threading.Event) -> None:
    while not ended.wait(_SAMPLE_SECONDS):
        with suppress(psutil.Error):
            root = psutil.Process(pid)
            sums.append(sum(each.memory_info().rss for each in (root, *root.children(True))))
