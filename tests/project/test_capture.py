from collections import Counter
from dataclasses import replace

import msgspec
import pytest

from fixtures.capture.__main__ import main
from fixtures.capture.cases import (
    GPU_ONLY,
    MINIATURE,
    WARM_UP_STEPS,
    Case,
    Truth,
    cases,
    count_flops,
)
from fixtures.capture.check import Report, Run, checks
from tests.flops.operator_store import count_cpu_capture
from tests.record.helpers import PYTHON, needs, read, record

STEPS = 2
ON_CPU = {name: case for name, case in cases(MINIATURE).items() if name not in GPU_ONLY}


# Importing torch takes most of the time, so the cases are forks of one job.
FORKS = f"""
import os, pathlib, sys, torch._dynamo
from fixtures.capture.job import main
for name in sys.argv[2:]:
    if not (pid := os.fork()):
        main(name, "cpu", {STEPS}, pathlib.Path(sys.argv[1]))
        sys.exit()
    assert os.wait() == (pid, 0)
    [trace] = pathlib.Path(sys.argv[1], "all").glob("*.gz")
    pathlib.Path(sys.argv[1], name).mkdir()
    trace.rename(pathlib.Path(sys.argv[1], name, "rank0.json.gz"))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    needs("torch")
    folder = tmp_path_factory.mktemp("captures")
    first, *others = ON_CPU
    assert main([f"--case={first}", "--device=cpu", f"--steps={STEPS}", f"-o{folder}"]) == 0
    plan = [f"--skip={WARM_UP_STEPS}", f"--steps={STEPS}"]
    run = record(folder / "all", [*PYTHON, FORKS, folder, *others], *plan)
    assert run.returncode == 0, run.stderr
    return folder


def events(folder, name):
    return read(folder / Truth.read(folder, name).trace / "rank0.json.gz")["traceEvents"]


@pytest.mark.parametrize("name", ON_CPU)
def test_the_truth_is_what_the_trace_ran(folder, name, tmp_path):
    truth = Truth.read(folder, name)
    markers = [e for e in events(folder, name) if e["name"].startswith("ProfilerStep#")]
    assert len(markers) == len(truth.step_ms) == STEPS
    rows = count_cpu_capture(events(folder, name), tmp_path)
    assert sum(row.flops for row in rows) == STEPS * truth.flops.executed
    repeated = sum(row.flops if row.recomputed else row.rescored_flops for row in rows)
    assert repeated == STEPS * truth.flops.recomputed


def test_switches_show_in_the_trace(folder):
    def names(case):
        return Counter(event["name"] for event in events(folder, case))

    def dtypes(case):
        return {e["args"]["Input type"][0] for e in events(folder, case) if e["name"] == "aten::mm"}

    assert names("item")["aten::item"] - names("baseline")["aten::item"] == STEPS
    assert sum(count for name, count in names("slow_loader").items() if "DataLoader" in name) == 2
    assert (dtypes("baseline"), dtypes("fp32")) == ({"c10::BFloat16"}, {"float"})
    assert Truth.read(folder, "misaligned_vocabulary").case.vocabulary % 2 == 1


@pytest.mark.parametrize(
    "arguments",
    [
        ["--all", "--check", "--device=cpu"],
        ["--case=cuda_graphs", "--device=cpu"],
        ["--case=fp32", "--check"],
        ["--all", "--steps=0"],
    ],
)
def test_impossible_requests_are_refused(arguments, tmp_path):
    with pytest.raises(SystemExit) as refusal:
        main([*arguments, f"-o{tmp_path}"])
    assert refusal.value.code == 2


# Made-up results on a GPU of 1000 TFLOP/s: each case's step and rows, in ms. By hand, the blocks'
# forward pass is 3.436 TFLOP, and the masked scores of all three passes 0.412.
MADE_UP = {
    "baseline": (30, {"matmul.recompute": 0.069, "matmul.efficiency.gemm": 5, "memory_bound": 8}),
    "slow_loader": (50, {"idle.data_loading": 20}),
    "item": (51, {"idle.host_code": 20.3}),
    "tiny_batch": (5, {"idle.launch_bound": 3.9, "idle.kernel_gaps": 0.3}),
    "fp32": (330, {"matmul.precision.fp32": 290}),
    "checkpointing": (36, {"matmul.recompute": 3.505}),
    "unfused_attention": (40, {"matmul.extra_flops": 0.412}),
    "misaligned_vocabulary": (50, {"matmul.efficiency.gemm": 24}),
    "cuda_graphs": (1, {"idle.kernel_gaps": 0.2}),
    "compiled": (26, {"memory_bound": 4}),
    "blocking_launches": (40, {"idle.host_sync": 10}),
    "garbage": (130, {"idle.gc": 100}),
    "empty_cache": (40, {"idle.allocator": 7, "idle.launch_bound": 3}),
    "activation_offload": (180, {"copy.h2d": 70, "copy.d2h": 70}),
    "shared_gpu": (60, {}),
}


def made_up(name, step_ms, rows, peak=1000.0):
    case = cases(Case())[name]
    flops = count_flops(case)
    report = {
        "window": {"steps": 2, "step_ms": step_ms},
        "hardware": {"peak_tflops": peak},
        "flops": {"executed": None if case.cuda_graphs else 2.0 * flops.executed},
        "ledger": [{"id": row, "points": 100 * ms / step_ms} for row, ms in rows.items()],
        "logged": {"step_ms": 0.9 * step_ms},
        "gpus": [{"peak_allocated_bytes": 2**30}],
        "warnings": [{"code": "kernels_interrupted"}] * case.shared_gpu,
    }
    # The slow first step is one that the report left out.
    times = [9.0 * step_ms, step_ms, step_ms]
    truth = Truth(case, "GPU", "trace", times, flops, [0.9 * step_ms], 2**30)
    return Run(truth, msgspec.convert(report, Report))


def failures(**changed):
    runs = {name: made_up(name, *result) for name, result in MADE_UP.items()} | changed
    return [(c.case, c.quantity, c.verdict) for c in checks(runs) if c.verdict != "ok"]


def test_true_ledgers_pass():
    assert failures() == []


@pytest.mark.parametrize("factor", [0.5, 1.5])
@pytest.mark.parametrize(
    "name", [name for name in MADE_UP if name not in ("baseline", "shared_gpu")]
)
def test_a_row_that_moves_by_another_amount_fails(name, factor):
    step_ms, rows = MADE_UP[name]
    # What graphs plant is a saving, so there it is the remainder that must be wrong.
    wrong = {"idle": 4 * factor} if name == "cuda_graphs" else {r: factor * rows[r] for r in rows}
    found = failures(**{name: made_up(name, step_ms, wrong)})
    assert (name, "FAILED") in [(case, verdict) for case, _, verdict in found]


def test_a_loss_in_the_wrong_row_fails():
    run = made_up("item", 51, {"idle.host_code_like": 20})
    assert failures(item=run) == [("item", "idle.host_code, ms", "FAILED")]


@pytest.mark.parametrize(("name", "like"), [("shared_gpu", "baseline"), ("baseline", "shared_gpu")])
def test_a_shared_gpu_must_be_warned_of_and_no_other(name, like):
    run, other = made_up(name, *MADE_UP[name]), made_up(like, *MADE_UP[like])
    report = msgspec.structs.replace(run.report, warnings=other.report.warnings)
    assert [case for case, *_ in failures(**{name: Run(run.truth, report)})] == ["shared_gpu"]


def test_a_switch_that_cost_nothing_proves_nothing():
    run = made_up("slow_loader", 30.1, {"idle.data_loading": 0.1})
    assert failures(slow_loader=run) == [("slow_loader", "idle.data_loading, ms", "TOO SMALL")]


def test_an_unknown_peak_fails():
    run = made_up("checkpointing", *MADE_UP["checkpointing"], peak=None)
    assert failures(checkpointing=run) == [("checkpointing", "matmul.recompute, ms", "FAILED")]


def test_step_times_and_executed_flops_are_checked():
    run = made_up("baseline", *MADE_UP["baseline"])
    truth = replace(run.truth, step_ms=[31.5, 31.5], flops=count_flops(Case(layers=5)))
    assert failures(baseline=Run(truth, run.report))[:2] == [
        ("baseline", "step, ms", "FAILED"),
        ("baseline", "executed GFLOP", "FAILED"),
    ]


def test_what_the_recorder_measured_is_checked():
    run = made_up("baseline", *MADE_UP["baseline"])
    truth = replace(run.truth, unprofiled_step_ms=[30.0], peak_allocated_bytes=2**31)
    assert failures(baseline=Run(truth, run.report)) == [
        ("baseline", "unprofiled step, ms", "FAILED"),
        ("baseline", "peak memory, MiB", "FAILED"),
    ]
