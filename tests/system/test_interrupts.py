"""Signals and progress, on the real program."""

import os
import pty
import select
import signal
import subprocess
import sys

import pytest

from tests.helpers import TRACEUTIL, traceutil

PATIENCE_SECONDS = 120


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


def write_reports(folder, count, nsys_script):
    """Reports large enough for a batch each, and a stand-in for nsys."""
    nsys = folder / "nsys"
    nsys.write_text(f'#!/bin/sh\n[ "$2" = --type ] || exit 0\n{nsys_script}\n')
    nsys.chmod(0o755)
    reports = [folder / f"rank{number}.nsys-rep" for number in range(count)]
    for report in reports:
        report.write_bytes(b"NVIDIA Tegra Profiler Report 1.\n")
        os.truncate(report, 20_000_000)
    return [*reports, "--nsys", nsys]


def read_some(descriptor):
    assert select.select([descriptor], [], [], PATIENCE_SECONDS)[0]
    return os.read(descriptor, 4096)


def wait_for_end(descriptor):
    """Fails unless every writer goes. A worker may begin its next report before it is ended."""
    while read_some(descriptor):
        pass


@pytest.fixture(params=[1, 3], ids=["alone", "with workers"])
def exporting(request, tmp_path, scratch):
    """A run that waits for nsys, and a pipe that reads as ended once all that nsys began is gone.

    The stand-in has a child whose parent has left, which no walk of the process tree finds.
    """
    os.mkfifo(tmp_path / "alive")
    alive = os.open(tmp_path / "alive", os.O_RDONLY | os.O_NONBLOCK)
    script = f"exec 3>'{tmp_path}/alive'; (sleep 600 &); echo >&3; sleep 600"
    run = subprocess.Popen(
        [*TRACEUTIL, "attribute", *write_reports(tmp_path, request.param, script), "--jobs", "2"],
        stderr=subprocess.PIPE,
        process_group=0,
    )
    started = b""
    while len(started) < min(request.param, 2):
        started += read_some(alive)
    yield run, alive
    os.close(alive)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_nsys_and_leaves_nothing(exporting, scratch, number):
    run, alive = exporting
    # A terminal signals the whole group, and `kill` only the one process.
    (os.killpg if number == signal.SIGINT else os.kill)(run.pid, number)
    assert run.communicate(timeout=PATIENCE_SECONDS)[1].strip() == b""
    assert run.returncode == 128 + number
    wait_for_end(alive)
    assert list(scratch.iterdir()) == []


def test_nsys_does_not_outlive_a_run_that_is_killed_outright(exporting):
    run, alive = exporting
    run.kill()
    run.communicate(timeout=PATIENCE_SECONDS)
    wait_for_end(alive)


def test_a_signal_ends_a_query_that_would_run_for_hours(scratch):
    script = (
        "import os, threading\n"
        "from traceutil.db import sql\n"
        "from traceutil.system import interrupts\n"
        "with interrupts.exiting_on_signals(), sql.database() as con:\n"
        "    threading.Timer(0.5, os.kill, (os.getpid(), 15)).start()\n"
        "    con.execute('SELECT sum(hash(range)) FROM range(10_000_000_000_000)').fetchall()"
    )
    run = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, timeout=PATIENCE_SECONDS, check=False
    )
    assert (run.returncode, run.stderr) == (128 + signal.SIGTERM, b"")
    assert list(scratch.iterdir()) == []


def test_long_work_shows_progress_on_a_terminal(tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    command = [*TRACEUTIL, "attribute", *write_reports(tmp_path, 1, "sleep 600")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal) as run:
        try:
            drawn = b""
            while b"Reading" not in drawn:
                drawn += read_some(screen)
        finally:
            run.terminate()
        assert run.stdout.read() == b""
    assert b"\x1b[?25h" in read_some(screen)  # the cursor is back
    os.close(screen)
    os.close(terminal)


def test_and_nowhere_else(tmp_path, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    run = traceutil("attribute", *write_reports(tmp_path, 1, "sleep 2.5; exit 1"))
    assert run.stderr.startswith("error: ")
