"""The command around the job. These jobs need no torch."""

import os
import pty
import select
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.helpers import TRACEUTIL, traceutil, write_job
from tests.record.helpers import PYTHON, environment, record, warnings
from traceutil.api.record import record_job
from traceutil.record.job.mailbox import RecordingPlan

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


def test_a_job_may_take_its_time_when_every_process_is_told_to_stop(profiler, tmp_path):
    """As a scheduler does."""
    job = "import sys; sys.stdin.readline(); print('saved'); sys.exit(7)"
    script = WAITS.replace("sys.exit(9)", f"print('stopping', flush=True); {job}")
    command = [*TRACEUTIL, "record", profiler, "--", *PYTHON, script]
    options = {"cwd": tmp_path, "env": environment(), "text": True, "stdin": subprocess.PIPE}
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as run:
        assert run.stdout.readline() == "ready\n"
        for process in psutil.Process(run.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        assert run.stdout.readline() == "stopping\n"
        assert (run.communicate("\n")[0], run.returncode) == ("saved\n", 7)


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


def test_the_job_keeps_its_own_blas_threads(tmp_path):
    variables = {key: text for key, text in environment().items() if "OPENBLAS" not in key}
    command = ["sh", "-c", "echo ${OPENBLAS_NUM_THREADS-unset}"]
    assert record(tmp_path / "traces", command, env=variables).stdout == "unset\n"


def test_the_job_runs_though_nsys_does_not(tmp_path):
    broken = tmp_path / "nsys"
    said = "unrecognised option\n\nusage: nsys profile\nTry 'nsys profile --help'."
    broken.write_text(f'#!/bin/sh\necho "{said}" >&2\nexit 1\n')
    broken.chmod(0o755)
    job = ["sh", "-c", "echo trained; exit 4"]
    run = record(tmp_path / "traces", job, "--profiler=nsys", f"--nsys={broken}")
    assert (run.returncode, run.stdout) == (4, "trained\n")
    assert warnings(run) == ["nsys did not start (unrecognised option), so the job ran without it."]


# As the real one was seen to die: its agent stays, with all that it inherited, until a shutdown.
DIES_AT_START = """#!/bin/sh
cd "$(dirname "$0")"
if [ "$1" = shutdown ]; then kill "$(cat "agent${2#--session=}")"; exit; fi
while shift; do case $1 in --session-new=*) session=${1#*=};; --*) ;; *) break;; esac; done
if [ "$(ls | grep -c ^agent)" -ge "$DEATHS" ]; then exec "$@"; fi
sleep 1000 &
echo $! > "agent$session"
echo End of file >&2
exit 1
"""


@pytest.mark.parametrize(
    ("deaths", "warning"), [(1, "was seen to import torch"), (2, "did not start (End of file)")]
)
def test_an_nsys_that_dies_and_leaves_its_agent_holds_nothing_up(deaths, warning, tmp_path):
    dying = tmp_path / "nsys"
    dying.write_text(DIES_AT_START)
    dying.chmod(0o755)
    variables = environment(DEATHS=str(deaths))
    job = ["sh", "-c", "echo trained; exit 4"]
    # Only the last holder of this pipe's end closes it.
    reading, writing = os.pipe()
    options = {"env": variables, "pass_fds": [writing]}
    run = record(tmp_path / "traces", job, "--profiler=nsys", f"--nsys={dying}", **options)
    os.close(writing)
    assert (run.returncode, run.stdout) == (4, "trained\n")
    [said] = warnings(run)
    assert warning in said
    with os.fdopen(reading) as inherited:
        assert select.select([inherited], [], [], 300)[0], "an agent was left running"


def test_an_nsys_that_hangs_at_its_start_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr("traceutil.record.nsys._START_SECONDS", 0.2)
    stuck = tmp_path / "nsys"
    stuck.write_text('#!/bin/sh\n[ "$1" = shutdown ] || exec sleep 1000\n')
    stuck.chmod(0o755)
    plan = RecordingPlan(1, 3, False, "nsys")
    recording = record_job(["sh", "-c", "exit 4"], tmp_path / "traces", plan, stuck)
    assert recording.status == 4
    assert recording.warnings == ["nsys did not start (no message), so the job ran without it."]


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_while_nsys_starts_leaves_the_job_unstarted(name, tmp_path):
    stuck = tmp_path / "nsys"
    script = f'[ "$1" = shutdown ] && exit; kill -s {name[3:]} $PPID; exec sleep 1000'
    stuck.write_text(f"#!/bin/sh\n{script}\n")
    stuck.chmod(0o755)
    # A shell starts its background jobs with SIGINT ignored.
    options = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    flags = ("--profiler=nsys", f"--nsys={stuck}")
    run = record(tmp_path / "traces", ["echo", "trained"], *flags, **options)
    assert (run.returncode, run.stdout) == (128 + signal.Signals[name], "")
    assert warnings(run) == [f"The job was not started, as {name} came first."]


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
        (["-o", "-", "--", "true"], "cannot write to standard output"),
        (["-o", "a:b", "--", "true"], "PYTHONPATH cannot name"),
    ],
)
def test_bad_arguments_are_refused_before_the_job_starts(arguments, cause, tmp_path):
    run = traceutil("record", *arguments, cwd=tmp_path, env=environment())
    assert run.returncode == 2
    assert cause in run.stderr
    assert list(tmp_path.iterdir()) == []
