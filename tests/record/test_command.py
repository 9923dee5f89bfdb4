"""The command around the job. These jobs need no torch."""

import os
import pty
import signal
import subprocess
import sys

import pytest

from tests.helpers import TRACEUTIL, traceutil, write_job
from tests.record.helpers import PYTHON, environment, record, warnings

WAITS = """
import signal, sys
wanted = [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1]
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGTERM:
    print(number.name, flush=True)
sys.exit(9)
"""


@pytest.fixture(params=["torch", "nsys"])
def profiler(request):
    if request.param == "nsys":
        request.getfixturevalue("nsys")
    return f"--profiler={request.param}"


def test_signals_reach_the_job_once(profiler, tmp_path):
    keyboard, terminal = pty.openpty()
    command = ["setsid", "--ctty", *TRACEUTIL, "record", profiler, "--", *PYTHON, WAITS]
    options = {"cwd": tmp_path, "env": environment(), "text": True}
    with subprocess.Popen(command, stdin=terminal, stdout=subprocess.PIPE, **options) as run:
        assert run.stdout.readline() == "ready\n"
        os.write(keyboard, b"\x03")
        assert run.stdout.readline() == "SIGINT\n"
        run.send_signal(signal.SIGUSR1)
        assert run.stdout.readline() == "SIGUSR1\n"
        run.terminate()
        assert (run.stdout.read(), run.wait()) == ("", 9)
    os.close(keyboard)
    os.close(terminal)
    assert list(tmp_path.iterdir()) == []


def test_streams_descriptors_and_a_fatal_signal_pass_through(profiler, tmp_path):
    with (tmp_path / "extra").open("w") as extra:
        script = f"cat; echo err >&2; echo more >/dev/fd/{extra.fileno()}; kill -KILL $$"
        options = {"input": "in\n", "pass_fds": [extra.fileno()]}
        run = record(tmp_path / "traces", ["sh", "-c", script], profiler, **options)
    assert (run.returncode, run.stdout) == (128 + signal.SIGKILL, "in\n")
    assert run.stderr.startswith("err\n")
    assert (tmp_path / "extra").read_text() == "more\n"
    [warning] = warnings(run)
    assert "was seen to import torch" in warning


def test_the_job_runs_though_nsys_does_not(tmp_path):
    broken = tmp_path / "nsys"
    said = "unrecognised option\n\nusage: nsys profile\nTry 'nsys profile --help'."
    broken.write_text(f'#!/bin/sh\necho "{said}" >&2\nexit 1\n')
    broken.chmod(0o755)
    job = ["sh", "-c", "echo trained; exit 4"]
    run = record(tmp_path / "traces", job, "--profiler=nsys", f"--nsys={broken}")
    assert (run.returncode, run.stdout) == (4, "trained\n")
    assert warnings(run) == ["nsys did not start (unrecognised option), so the job ran without it."]


def test_a_script_whose_interpreter_is_gone_gets_one_error(tmp_path, profiler):
    script = tmp_path / "train.sh"
    script.write_text("#!/no/python\n")
    script.chmod(0o755)
    run = record(tmp_path / "traces", [str(script)], profiler)
    assert run.returncode != 0
    assert run.stderr.startswith("error: ")


def test_a_torch_that_is_too_old_is_left_alone(tmp_path):
    (tmp_path / "torch.py").write_text("__version__ = '1.0'")
    job = [*PYTHON, "import torch; print(type(torch.__loader__).__name__)"]
    run = record(tmp_path / "traces", job, cwd=tmp_path)
    assert (run.returncode, run.stdout) == (0, "SourceFileLoader\n")
    [warning] = warnings(run)
    assert "cannot record with torch 1.0" in warning


def test_the_job_may_remove_the_folder(tmp_path):
    run = record(tmp_path / "out", ["rm", "-r", tmp_path / "out"])
    assert run.returncode == 0
    [warning] = warnings(run)
    assert "removed" in warning


def test_old_traces_are_neither_overwritten_nor_mixed_in(tmp_path):
    old = {path: path.read_bytes() for path in write_job(tmp_path / "recording-1", ranks=1)}
    refused = record(tmp_path / "recording-1", ["echo", "trained"])
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "already holds traces" in refused.stderr
    # No `--`: the job's own options are still the job's.
    beside = traceutil("record", "ls", "-r", cwd=tmp_path, env=environment())
    assert beside.stdout.split() == ["recording-2", "recording-1"]
    assert {path: path.read_bytes() for path in tmp_path.glob("*/*")} == old


def test_the_report_follows_the_job(tmp_path):
    """In place of a job on a GPU, this hands over a simulated trace as the recorder would."""
    [trace] = write_job(tmp_path / "simulated", ranks=1)
    script = f"""
import os, pathlib, shutil, sys
from traceutil.record.job.mailbox import Mailbox, ProcessStatus
mailbox = Mailbox(pathlib.Path(os.environ["PYTHONPATH"].split(os.pathsep)[0]))
mailbox.claim("torch")
shutil.copy({str(trace)!r}, mailbox.traces)
mailbox.post(ProcessStatus(steps=8, recorded=3, trace={trace.name!r}))
print("trained")
sys.exit(5)
"""
    run = record(tmp_path / "traces", [*PYTHON, script])
    report = traceutil("attribute", tmp_path / "traces", env=environment()).stdout
    assert "MFU" in report
    assert (run.returncode, run.stdout) == (5, f"trained\n{report}")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "Give the job's command"),
        (["--", "no-such-program"], "is not a program"),
        (["--", "CUDA_VISIBLE_DEVICES=0", "true"], "Set it before traceutil"),
        (["--", __file__], "not executable"),
        (["--profiler=nsys", "--stacks", "--", "true"], "--stacks needs"),
        (["--profiler=nsys", "--nsys=missing", "--", "true"], "--nsys names"),
        (["-o", f"{sys.executable}/traces", "--", "true"], "Cannot make the folder"),
        (["-o", "a:b", "--", "true"], "PYTHONPATH cannot name"),
    ],
)
def test_bad_arguments_are_refused_before_the_job_starts(arguments, cause, tmp_path):
    run = traceutil("record", *arguments, cwd=tmp_path, env=environment())
    assert run.returncode == 2
    assert cause in run.stderr
    assert list(tmp_path.iterdir()) == []
