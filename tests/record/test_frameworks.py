"""Real frameworks, recorded on the CPU, with simulated kernels under their real host events."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

import pytest

import traceutil
from fixtures.simulated_gpu import add_kernels
from tests.record.helpers import TORCHRUN, kernels, matmuls, needs, record, warnings

# Two blocks of two 16 × 48 weights, on 8 rows. Backward runs two matmuls for each, but for the
# first weight, whose input needs no gradient.
FORWARD, BACKWARD, MATMUL_FLOPS = 4, 7, 2 * 8 * 16 * 48
STEPS = 3
PYTHON = [sys.executable, "-m"]
JOBS = {
    "trainer": [*PYTHON, "fixtures.jobs.trainer"],
    "lightning": [*PYTHON, "fixtures.jobs.lightning_fit"],
    "lightning_profiler": [*PYTHON, "fixtures.jobs.lightning_fit", "lightning_profiler"],
    **{
        kind: [*TORCHRUN, "fixtures.jobs.parallel", kind]
        for kind in ("ddp", "fsdp", "tensor", "pipeline")
    },
}


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    needs("torch", "transformers", "accelerate", "lightning")
    folder = tmp_path_factory.mktemp("frameworks")

    def run(name):
        done = record(name, JOBS[name], *["--stacks"] * (name == "trainer"), cwd=folder)
        assert done.returncode == 0, done.stderr
        return warnings(done), sorted((folder / name).iterdir())

    with ThreadPoolExecutor(2) as pool:
        return dict(zip(JOBS, pool.map(run, JOBS), strict=True))


@pytest.fixture(scope="module")
def results(jobs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("with_kernels")
    # Steps that are asked for by number are kept, however long a busy machine made them.
    steps = dict.fromkeys(jobs, "6:") | {"lightning_profiler": "5:9"}
    return {
        name: traceutil.attribute(add_kernels(traces, folder / name), steps=steps[name]).to_dict()
        for name, (_, traces) in jobs.items()
    }


@pytest.mark.parametrize(
    ("name", "ranks", "passes", "batches"),
    [
        ("ddp", 2, 2, 2),
        ("fsdp", 2, 2, 2),
        ("tensor", 2, 2, 1),
        ("pipeline", 2, 2, 1),
        ("trainer", 1, 3, 3),
        ("lightning", 1, 2, 2),
    ],
)
def test_steps_phases_and_flops(jobs, results, name, ranks, passes, batches):
    (said, traces), result = jobs[name], results[name]
    assert said == []
    assert [trace.name for trace in traces] == [f"rank{rank}.json.gz" for rank in range(ranks)]
    assert [gpu["rank"] for gpu in result["gpus"]] == list(range(ranks))
    window = result["window"]
    assert (window["steps"], window["first_marker"]) == (STEPS, "ProfilerStep#6")
    assert result["flops"]["model"] == STEPS * batches * (FORWARD + BACKWARD) * MATMUL_FLOPS
    assert matmuls(result, "phase") == {"forward": passes * FORWARD, "backward": passes * BACKWARD}
    assert list(kernels(result, "phase", "memory_bound")) == ["optimizer"]
    about_steps = ("markers_", "partial_steps", "several_updates", "few_updates", "steps_inferred")
    assert [each for each in result["warnings"] if each["code"].startswith(about_steps)] == []


def test_the_recorded_step_time_needs_no_flag(jobs, tmp_path):
    [trace] = add_kernels(jobs["trainer"][1], tmp_path / "trainer").iterdir()
    top = json.loads(trace.read_text())
    # Stretched, as a time below a traced step that a busy machine slowed is rightly set aside,
    # and evened out, as is one that it made uneven.
    timed = top["traceutil"]["step_ms"]
    times = top["traceutil"]["step_ms"] = [1e4 * (ms + max(timed)) for ms in timed]
    trace.write_text(json.dumps(top))
    assert traceutil.attribute(trace).to_dict()["logged"]["step_ms"] == pytest.approx(fmean(times))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("fsdp", {"layers.N": 2 * 11}),
        ("trainer", {"Linear": 3 * 11}),
        ("lightning_profiler", {"net.layers.N.up": 2 * 5, "net.layers.N.down": 2 * 6}),
    ],
)
def test_modules(results, name, expected):
    assert matmuls(results[name], "module") == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ddp", {("all_reduce", "data"): 1}),
        ("fsdp", {("all_gather", "data"): 4, ("reduce_scatter", "data"): 2}),
        # Its mesh spans the job, so torch gives it the default group, which says nothing.
        ("tensor", {("all_reduce", None): 3}),
        ("pipeline", {("send_recv", "pipeline"): 4}),
    ],
)
def test_groups(results, name, expected):
    found = results[name]["collectives"]
    assert {(c["kind"], c["parallelism"]): round(c["calls_per_step"]) for c in found} == expected
    assert {each["group_size"] for each in found} == {2}


def test_lightnings_own_profiler_is_left_to_run_and_is_understood(jobs, results):
    [warning] = jobs["lightning_profiler"][0]
    assert "runs its own profiler" in warning
    # It marks microbatches from one forward pass's end to the next, and begins inside an update.
    result = results["lightning_profiler"]
    assert result["window"]["steps"] == 2
    assert matmuls(result, "phase") == {"forward": 2 * FORWARD, "backward": 2 * BACKWARD}
