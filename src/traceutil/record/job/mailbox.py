"""The folder through which `traceutil record` and the job's processes talk."""

from __future__ import annotations

import json
import os
import sys
import uuid
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class RecordingPlan:
    """Steps are counted from 1. After the timed ones, one lets the profiler warm up."""

    skip: int
    steps: int
    stacks: bool
    profiler: str

    @property
    def first_recorded(self) -> int:
        return self.skip + self.steps + 2

    @property
    def last_recorded(self) -> int:
        return self.first_recorded + self.steps - 1


@dataclass
class ProcessStatus:
    """Of a process that stepped an optimizer, or gave up."""

    steps: int | None = None  # known once it has finished with the recording
    recorded: int = 0
    trace: str | None = None  # a name in the folder of traces
    gave_up: bool = False
    has_profiler: bool = False


class Mailbox:
    """A hidden folder in that of the traces."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.traces = folder.parent
        self._salt = uuid.uuid4().hex  # hosts and containers share process ids

    def write_plan(self, plan: RecordingPlan) -> None:
        (self.folder / "plan.json").write_text(json.dumps(asdict(plan)))

    def plan(self) -> RecordingPlan:
        return RecordingPlan(**json.loads((self.folder / "plan.json").read_text()))

    def private(self, suffix: str) -> Path:
        return self.folder / f"{self._salt}-{os.getpid()}{suffix}"

    def post(self, status: ProcessStatus) -> None:
        draft = self.private(".draft")
        draft.write_text(json.dumps(asdict(status)))
        draft.replace(self.private(".status"))

    def statuses(self) -> Iterator[ProcessStatus]:
        return (ProcessStatus(**json.loads(f.read_text())) for f in self.folder.glob("*.status"))

    def have_all_saved(self) -> bool:
        with suppress(OSError):
            recording = (each for each in self.statuses() if each.has_profiler)
            return all(each.gave_up or each.steps is not None for each in recording)
        return False

    def claim(self, name: str) -> bool:
        """True for the first process that asks."""
        try:
            (self.folder / f"{name}.claim").touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def is_claimed(self, name: str) -> bool:
        return (self.folder / f"{name}.claim").exists()

    def say(self, message: str) -> None:
        """Once, however many ranks have it to say."""
        with suppress(OSError):
            if not self.claim(str(zlib.crc32(message.encode(errors="replace")))):
                return
        with suppress(Exception):  # the job may have closed or replaced the stream
            sys.stderr.write(f"traceutil: {message}\n")
            sys.stderr.flush()
