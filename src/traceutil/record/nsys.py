"""Runs the job under `nsys profile`, which writes one report for this machine."""

import os
import re
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from traceutil.record.job.mailbox import Mailbox
from traceutil.record.launch import SignalRelay, is_from_keyboard, run_job

_OPTIONS = (
    *("--trace=cuda,nvtx", "--sample=none", "--cpuctxsw=none", "--cuda-graph-trace=node"),
    *("--capture-range=nvtx", "--nvtx-capture=traceutil_capture", "--capture-range-end=stop"),
    *("--env-var=NSYS_NVTX_PROFILER_REGISTER_ONLY=0", "--kill=none", "--wait=primary"),
)
_TARGET = Path(__file__).with_name("nsys_target.py")


@dataclass(frozen=True)
class NsysRun:
    status: int  # the job's
    report: Path | None
    has_started: bool
    last_words: str


def run_under_nsys(
    nsys: Path,
    command: Sequence[str],
    environment: Mapping[str, str],
    mailbox: Mailbox,
    relay: SignalRelay,
) -> NsysRun:
    """If nsys does not start the job, it is run without."""
    draft, log = mailbox.private(".nsys-rep"), mailbox.private(".log")
    reading, writing = os.pipe()
    with os.fdopen(reading) as replies:
        pid = ""
        with suppress(OSError):
            profiler = _start(nsys, command, environment, writing, draft, log)
            pid = replies.readline()
        if not pid:
            return NsysRun(run_job(command, os.environ, relay), None, False, _last_line(log))
        relay.connect(lambda number: _send(int(pid), number))
        status = replies.readline()
    own_status = profiler.wait()
    return NsysRun(int(status or own_status or 1), _kept(draft, mailbox), True, _last_line(log))


def _start(
    nsys: Path,
    command: Sequence[str],
    environment: Mapping[str, str],
    replies: int,
    report: Path,
    log: Path,
) -> subprocess.Popen[bytes]:
    with ExitStack() as stack:
        handed_over = [replies, *map(os.dup, range(3))]
        for number in handed_over:
            stack.callback(os.close, number)
            os.set_inheritable(number, True)
        messages = stack.enter_context(log.open("wb"))
        output = f"--output={str(report).replace('%', '%%')}"
        target = [sys.executable, "-I", "-S", str(_TARGET), *map(str, handed_over), *command]
        return subprocess.Popen(
            [str(nsys), "profile", *_OPTIONS, output, *target],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=messages,
            stderr=messages,
            close_fds=False,
            start_new_session=True,  # nsys would take Ctrl-C as meant for itself
        )


def _send(pid: int, number: int) -> None:
    """The job has no terminal here, so this does what one would."""
    (os.killpg if is_from_keyboard(number) else os.kill)(pid, number)


def _kept(draft: Path, mailbox: Mailbox) -> Path | None:
    if not draft.exists():
        return None
    report = mailbox.traces / f"{socket.gethostname()}-{os.getpid()}.nsys-rep"
    return draft.replace(report)


def _last_line(log: Path) -> str:
    """Other than the advice that follows the refusal of a flag."""
    with suppress(OSError, IndexError):
        said = re.split("^(?:usage: |Try ')", log.read_text(errors="replace"), flags=re.M)[0]
        return said.strip().splitlines()[-1].strip()[:200].rstrip(".")
    return "no message"
