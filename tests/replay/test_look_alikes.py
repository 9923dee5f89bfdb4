"""Losses that resemble a common one, and must not get its name or its advice."""

from dataclasses import replace

import pytest

import traceutil
from fixtures.timeline import H100, Tensor
from fixtures.training import training_run
from tests.analysis import helpers as h
from tests.analysis.helpers import MS, US
from tests.replay.test_advice_fits import findings_of

CLIP = "void at::native::multi_tensor_apply_kernel<TensorListMetadata<1>, BinaryOpFunctor>(int)"
BITSANDBYTES = "void kOptimizerStatic8bit2StateBlockwise<float, 0, 256, 1>(float*)"


def stalled_optimizer(how):
    """In one step of six, the GPU waits 15 ms inside the optimizer's range."""
    timeline, process = h.one_gpu()
    start = MS
    for step in range(6):
        done = start + 20 * MS
        resumed = done + 15 * MS * (step == 3)
        h.prompt(process, h.GEMM, start + 10 * US, done)
        launched = done if how == "launch" else resumed + 5 * US
        process.kernel(h.ADD, resumed + 10 * US, resumed + MS, launch=(launched, resumed + 10 * US))
        if how == "launch":
            process.operator("aten::add_", done - US, resumed + 11 * US)
        elif step == 3:
            process.operator(how if "::" in how else "aten::sum", done, resumed)
            if "::" not in how:
                process.range(how, done - US, resumed + US)
        process.range("Optimizer.step#SGD.step", done - MS, resumed + MS)
        process.range(f"ProfilerStep#{step}", start, start := resumed + MS)
    return timeline


@pytest.mark.parametrize(
    ("how", "row"),
    [
        ("aten::linalg_eigh", "idle.host_optimizer"),
        ("launch", "idle.host_code"),
        ("c10d::barrier", "idle.host_code"),
        ("[pl][profile][Callback]Monitor.on_before_optimizer_step", "idle.host_code"),
    ],
)
def test_only_arithmetic_makes_an_optimizer_run_on_the_cpu(write, how, row):
    findings = findings_of(write(stalled_optimizer(how)))
    assert findings.keys() & {"idle.host_code", "idle.host_optimizer"} == {row}
    assert ("launch call itself" in findings[row]["fix"]) == (how == "launch")


def test_a_stall_in_a_backward_node_cannot_leave_the_loop(write):
    timeline, process = h.gap_of_8_ms()
    process.operator("MulBackward0", 2 * MS, 10 * MS - 10 * US)
    assert "inside the model's pass" in findings_of(write(timeline))["idle.host_code"]["fix"]


@pytest.mark.parametrize(("name", "saves"), [(h.ADD, True), (h.GEMM, False)])
def test_a_checkpoint_that_runs_matmuls_is_no_save(write, name, saves):
    timeline, process = h.one_gpu()
    h.prompt(process, h.GEMM, MS, 2 * MS)
    process.range("checkpoint", 2 * MS, 11 * MS)
    h.prompt(process, name, 10 * MS, 11 * MS)
    assert ("idle.checkpoint" in findings_of(write(timeline))) == saves


def test_one_checkpoint_with_a_matmul_leaves_the_others_saves(write):
    timeline, process = h.gap_of_8_ms()
    process.range("checkpoint", MS - 10 * US, MS + US)
    process.range("checkpoint", 2 * MS, 9 * MS)
    assert h.ms(traceutil.attribute(write(timeline)), "idle.checkpoint") == pytest.approx(7)


@pytest.mark.parametrize(
    ("update", "is_fused"), [(CLIP, False), (BITSANDBYTES, True), ("triton_for_fused_0", True)]
)
def test_clipping_beside_a_fused_update_is_no_unfused_optimizer(write, update, is_fused):
    timeline, process = h.one_gpu()
    h.prompt(process, h.GEMM, MS, 5 * MS)
    h.prompt(process, CLIP, 5 * MS, 7 * MS)
    h.prompt(process, update, 7 * MS, 8 * MS)
    assert ("memory_bound.optimizer" in findings_of(write(timeline))) != is_fused


def slow_gemms(size, slowdowns):
    """Square GEMMs, one a step, that take so many times as long as at an H100's peak."""
    timeline, process = h.one_gpu()
    start, operand = MS, Tensor((size, size))
    for step, slowdown in enumerate(slowdowns):
        end = start + 10 * US + int(slowdown * 2 * size**3 / 989.4e3)
        process.operator("aten::mm", start + US, start + 11 * US, args=(operand, operand))
        h.prompt(process, "sm90_xmma_gemm_bf16bf16_bf16f32", start + 10 * US, end)
        process.range(f"ProfilerStep#{step}", start, start := end)
    return timeline


@pytest.mark.parametrize(("size", "advice"), [(1024, "larger batch"), (8192, "clocks")])
def test_a_large_gemm_is_not_told_to_grow(write, size, advice):
    finding = findings_of(write(slow_gemms(size, [10] * 4)))["efficiency.gemm"]
    assert advice in finding["fix"]
    assert "most of it" not in finding["evidence"]


def test_one_paused_gemm_is_said_to_be_one_steps(write):
    finding = findings_of(write(slow_gemms(8192, [1.5, 1.5, 20, 1.5])))["efficiency.gemm"]
    assert "Step 2 has most of it, so the gain needs one such step in 4" in finding["evidence"]


@pytest.mark.parametrize("paused", [None, h.ADD, "triton_poi_fused_add_0"])
def test_one_paused_elementwise_kernel_is_said_to_be_one_steps(write, paused):
    timeline, process = h.one_gpu()
    start = MS
    for step in range(4):
        end = start + (23 if paused and step == 2 else 3) * MS
        h.prompt(process, h.GEMM, start + 10 * US, start + 2 * MS)
        h.prompt(process, paused if paused and step == 2 else h.ADD, start + 2 * MS, end)
        process.range(f"ProfilerStep#{step}", start, start := end)
    finding = findings_of(write(timeline))["memory_bound.unfused"]
    assert ("Step 2 has most of it" in finding["evidence"]) == (paused == h.ADD)


@pytest.mark.parametrize(
    ("name", "is_other"),
    [(H100.name, False), ("H100 80GB HBM3", False), ("NVIDIA H100 PCIe", True)],
)
def test_a_slower_model_of_gpu_is_not_called_faulty(write, name, is_other):
    timeline = training_run(ranks=4, slowdown={2: 1.3}).timeline
    timeline.processes[2] = replace(timeline.processes[2], gpu=replace(H100, name=name))
    fix = findings_of(write(timeline))["straggler.slower_kernels"]["fix"]
    assert ("another model" in fix) == is_other
    assert "that GPU's clocks" in fix
