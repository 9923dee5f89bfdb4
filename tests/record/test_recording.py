"""One awkward job, run once alone and once recorded."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.record.helpers import environment, markers, needs, ranges, read, record, warnings

SECRET = "a-made-up-token-5f1c"
JOB = """
import gc, json, sys, time, torch, sitecustomize
from torch._dynamo.utils import counters

now = 0
time.perf_counter = lambda: now

torch.manual_seed(0)
net = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1))
model = torch.compile(net, backend="eager", fullgraph=True)
first, second = torch.optim.AdamW(net[0].parameters()), torch.optim.SGD(net[2].parameters())
schedule = torch.optim.lr_scheduler.StepLR(first, 2)
compiled_step = torch.compile(second.step, backend="eager")
rows = torch.randn(8, 8)
for step in range(1, 11):
    now += step
    # Each epoch forks a worker, also while the profiler runs.
    for batch in torch.utils.data.DataLoader(rows, batch_size=4, shuffle=True, num_workers=1):
        model(batch).sum().backward()
    gc.collect()
    first.step()
    compiled_step()
    schedule.step()
    net.zero_grad()
print(json.dumps({
    "weights": [each.tolist() for each in net.parameters()],
    "random": torch.rand(1).item(),
    "graphs": counters["stats"]["unique_graphs"],
    "site": sitecustomize.OWNER,
    "path": sys.path,
    "callbacks": len(gc.callbacks),
    "input": input(),
}))
print("the job's own message", file=sys.stderr)
sys.exit(7)
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    needs("torch")
    folder = tmp_path_factory.mktemp("job")
    (folder / "sitecustomize.py").write_text("OWNER = 'the cluster'")
    (folder / "train.py").write_text(JOB)
    command, traces = [sys.executable, folder / "train.py"], folder / "traces"
    options = {"env": environment(folder, API_TOKEN=SECRET), "input": "typed\n"}
    with ThreadPoolExecutor() as pool:
        alone = pool.submit(subprocess.run, command, capture_output=True, text=True, **options)
        recorded = record(traces, command, **options)
    return SimpleNamespace(alone=alone.result(), recorded=recorded, trace=traces / "rank0.json.gz")


def test_the_job_ends_with_the_same_weights_graphs_and_paths(runs):
    alone = json.loads(runs.alone.stdout)
    assert (alone["site"], alone["input"]) == ("the cluster", "typed")
    assert alone["graphs"] >= 2
    assert json.loads(runs.recorded.stdout) == alone


def test_its_messages_and_status_pass_through(runs):
    assert runs.recorded.returncode == runs.alone.returncode == 7
    assert "the job's own message\n" in runs.recorded.stderr
    assert warnings(runs.recorded) == []


def test_only_the_trace_is_left(runs):
    assert list(runs.trace.parent.iterdir()) == [runs.trace]


def test_each_marker_holds_one_whole_update(runs):
    assert markers(runs.trace) == [6, 7, 8]

    def held(marker, prefix):
        start, end = marker["ts"], marker["ts"] + marker["dur"]
        return [e["ts"] for e in ranges(runs.trace, prefix) if start <= e["ts"] <= end - e["dur"]]

    for marker in ranges(runs.trace, "ProfilerStep#"):
        assert len(held(marker, "SumBackward")) == 2
        [first_optimizer] = held(marker, "Optimizer.step#AdamW")
        # The second is compiled, and so has no range of its own.
        assert max(held(marker, "Torch-Compiled Region")) > first_optimizer


def test_collections_have_a_range(runs):
    # The job collects just before its first optimizer.
    starts = [each["ts"] for each in ranges(runs.trace, "Python GC")]
    for marker, update in zip(
        ranges(runs.trace, "ProfilerStep#"), ranges(runs.trace, "Optimizer.step#AdamW"), strict=True
    ):
        assert [start for start in starts if marker["ts"] < start < update["ts"]]


SIGNALLED = """
import ctypes, functools, gc, signal, sys, torch
weight = torch.ones(1, requires_grad=True)
optimizer = torch.optim.SGD([weight])
signal.signal(signal.SIGTERM, lambda *_: sys.exit(9))

class Garbage:
    __del__ = staticmethod(functools.partial(ctypes.CDLL(None)["raise"], int(signal.SIGTERM)))

for step in range(1, 11):
    if step == 7:
        garbage = Garbage()
        garbage.cycle = garbage
        del garbage
        gc.collect()
    optimizer.step()
"""


def test_a_signal_during_a_collection_still_reaches_the_job(tmp_path):
    needs("torch")
    assert record(tmp_path, [sys.executable, "-c", SIGNALLED]).returncode == 9


def test_the_steps_after_the_skipped_one_are_timed(runs):
    # By the job's clock, step N takes N seconds.
    assert read(runs.trace)["traceutil"]["step_ms"] == [2000, 3000, 4000]


def test_shapes_are_stored_and_stacks_and_the_environment_are_not(runs):
    assert [4, 8] in ranges(runs.trace, "aten::addmm")[0]["args"]["Input Dims"]
    text = json.dumps(read(runs.trace))
    assert "python_function" not in text
    assert SECRET not in text + runs.recorded.stderr
