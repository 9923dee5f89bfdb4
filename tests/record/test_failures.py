"""Whatever goes wrong is one warning, and the job runs to its end."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.record.helpers import PYTHON, markers, needs, ranges, read, record, warnings

JOB = """
import errno, os, shutil, signal, sys, torch
weight = torch.ones(4, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=1)

def train(steps):
    for _ in range(steps):
        weight.sum().backward()
        optimizer.step()
        optimizer.zero_grad()

def failing(error):
    def call(*_):
        raise error
    return call

{}
print(weight[0].item())
"""
OWN_PROFILER = """
train({})
with torch.profiler.profile() as own:
    train({})
assert sum(event.name == "SumBackward0" for event in own.events()) == {}
"""
IN_BACKWARD = """
weight.register_post_accumulate_grad_hook(lambda _: (optimizer.step(), optimizer.zero_grad())[0])
for _ in range(10):
    weight.sum().backward()
"""
FORKED = """
import multiprocessing
child = multiprocessing.get_context("fork").Process(target=train, args=[7])
child.start()
child.join()
"""
IN_THREADS = """
import threading
for steps in {}:
    thread = threading.Thread(target=train, args=[steps])
    thread.start()
    thread.join()
"""
IN_A_POOL = """
from concurrent.futures import ThreadPoolExecutor
pool = ThreadPoolExecutor(1)
pool.submit(train, 7).result()
"""
LEFT_RUNNING = """
import threading
trained = threading.Event()
threading.Thread(target=lambda: (train(7), trained.set(), signal.pause()), daemon=True).start()
trained.wait()
"""
PROFILES_ELSEWHERE = """
import threading
def profile():
    with torch.profiler.profile():
        weight.sum()
train(6)
thread = threading.Thread(target=profile)
thread.start()
thread.join()
train(1)
"""
STACKS_TAKEN = "import cProfile; cProfile.Profile().enable(); train(10); assert sys.getprofile()"
# The job's code, the steps that it takes, the warning, and the markers in its trace.
CASES = {
    "ends before the recording": ("train(3)", 3, "after 3 steps, with nothing recorded", None),
    "ends as the profiler warms up": ("train(4)", 4, "The recording takes 8 steps", None),
    "ends during the recording": ("train(7)", 7, "only 2 steps recorded", [6, 7, 8]),
    "ends in a forked process": (FORKED, 0, "only 2 steps recorded", [6, 7, 8]),
    "its thread ends": (IN_THREADS.format([3, 4, 3]), 10, "thread that trained", [6, 7, 8]),
    "its pool ends": (IN_A_POOL, 7, "thread that trained", [6, 7, 8]),
    "its thread is left running": (LEFT_RUNNING, 7, "with nothing recorded", None),
    "never steps": ("weight.sum().backward()", 0, "never stepped an optimizer", None),
    "profiles first": (OWN_PROFILER.format(0, 10, 10), 10, "runs its own profiler", None),
    "profiles later": (OWN_PROFILER.format(6, 4, 4), 10, "runs its own profiler", [6, 7]),
    "profiles in another thread": (PROFILES_ELSEWHERE, 7, "runs its own profiler", None),
    "steps in backward": (IN_BACKWARD, 10, "inside the backward pass", None),
    "profiler fails": (
        "torch.profiler.profile.prepare_trace = failing(RuntimeError('no CUPTI')); train(10)",
        *(10, "RuntimeError: no CUPTI", None),
    ),
    "disk fills": (
        "shutil.copyfileobj = failing(OSError(errno.ENOSPC, '')); train(10)",
        *(10, "No space left on device", None),
    ),
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    needs("torch")
    folder = tmp_path_factory.mktemp("failures")

    def run(name):
        return record(folder / name, [*PYTHON, JOB.format(CASES[name][0])]), folder / name

    with ThreadPoolExecutor(2) as pool:
        return dict(zip(CASES, pool.map(run, CASES), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_the_job_goes_on(runs, name):
    _, steps, cause, marked = CASES[name]
    run, folder = runs[name]
    assert (run.returncode, run.stdout) == (0, f"{1.0 - steps}\n"), run.stderr
    [warning] = warnings(run)
    assert cause in warning
    assert [markers(trace) for trace in folder.iterdir()] == ([marked] if marked else [])


PROFILED_BEFORE = """
with torch.profiler.profile():
    weight.sum()
train(10)
"""
OVERFLOW = """
scaler = torch.amp.GradScaler("cpu")
for step in range(1, 11):
    scaler.scale(weight.sum() * (float("inf") if step == 7 else 1)).backward()
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()
"""


@pytest.mark.parametrize("code", [PROFILED_BEFORE, OVERFLOW], ids=["profiled before", "overflow"])
def test_each_marker_holds_one_pass(tmp_path, code):
    needs("torch")
    run = record(tmp_path, [*PYTHON, JOB.format(code)])
    [trace] = tmp_path.iterdir()
    assert (warnings(run), markers(trace)) == ([], [6, 7, 8])
    assert len(ranges(trace, "SumBackward0")) == 3


def test_stacks_give_way_to_the_jobs_own_python_profiler(tmp_path):
    needs("torch")
    run = record(tmp_path, [*PYTHON, JOB.format(STACKS_TAKEN)], "--stacks")
    [warning] = warnings(run)
    assert (run.returncode, "no stacks are recorded" in warning) == (0, True)


TWO_HALVES = """
import time
other = torch.optim.SGD([torch.ones(4, requires_grad=True)], lr=1)
clock = [0]
time.perf_counter = lambda: clock[0]
for _ in range(10):
    clock[0] += 1
    train(1)
    clock[0] += 2
    other.step()
"""


def test_the_first_timed_step_of_two_optimizers_is_as_long_as_the_others(tmp_path):
    needs("torch")
    record(tmp_path, [*PYTHON, JOB.format(TWO_HALVES)])
    [trace] = tmp_path.iterdir()
    assert read(trace)["traceutil"]["step_ms"] == [3000] * 3


def test_an_error_from_the_jobs_signal_handler_is_not_swallowed(tmp_path):
    needs("torch")
    code = """
signal.signal(signal.SIGUSR1, failing(RuntimeError("preempted")))
shutil.copyfileobj = lambda *_: signal.raise_signal(signal.SIGUSR1)
train(10)
"""
    run = record(tmp_path, [*PYTHON, JOB.format(code)])
    assert (run.returncode, run.stdout) == (1, "")
    assert "RuntimeError: preempted" in run.stderr


def test_a_helper_that_imports_torch_does_not_hide_a_dropped_pythonpath(tmp_path):
    needs("torch")
    run = record(tmp_path, [*PYTHON, "import torch"])
    assert "must keep PYTHONPATH" in warnings(run)[0]


def test_a_crash_is_named_before_any_advice(tmp_path):
    run = record(tmp_path, [*PYTHON, "open('no such file')"])
    assert run.returncode == 1
    [warning] = warnings(run)
    assert warning.index("It failed, perhaps before that") < warning.index("PYTHONPATH")


PICKLED = """
import cloudpickle
class Own(torch.optim.Optimizer):
    def step(self):
        self.param_groups[0]["params"][0].data -= 1
optimizer = Own([weight], {})
train(6)
open(sys.argv[1], "wb").write(cloudpickle.dumps(optimizer))
train(4)
"""
UNPICKLED = """
import pickle, sys
optimizer = pickle.load(open(sys.argv[1], "rb"))
optimizer.step()
print(optimizer.param_groups[0]["params"][0][0].item())
"""


def test_a_jobs_own_optimizer_can_be_pickled_and_loads_without_the_recorder(tmp_path):
    needs("torch", "cloudpickle")
    saved, folder = tmp_path / "optimizer.pickle", tmp_path / "traces"
    run = record(folder, [*PYTHON, JOB.format(PICKLED), saved])
    assert (run.stdout, warnings(run)) == ("-9.0\n", []), run.stderr
    assert [markers(trace) for trace in folder.iterdir()] == [[6, 7, 8]]
    assert subprocess.check_output([*PYTHON, UNPICKLED, saved], text=True) == "-6.0\n"


BESIDE_ANOTHER = """
import subprocess
train(5)
subprocess.run([sys.executable, "-c", sys.argv[1]], stdout=subprocess.DEVNULL)
print("the other has saved", file=sys.stderr, flush=True)
train(5)
"""


def test_the_recording_is_done_only_once_every_process_has_saved(tmp_path):
    needs("torch")
    run = record(tmp_path, [*PYTHON, JOB.format(BESIDE_ANOTHER), JOB.format("train(10)")])
    assert run.stderr.index("the other has saved") < run.stderr.index("the recording is done")


def test_a_helper_that_stepped_and_was_killed_is_not_awaited(tmp_path):
    needs("torch")
    helper = JOB.format("train(2); os._exit(0)")
    run = record(tmp_path, [*PYTHON, JOB.format(BESIDE_ANOTHER), helper])
    assert "the recording is done" in run.stderr
