"""Advice that the run could follow, and does not follow already. Names are from H100 captures."""

from dataclasses import replace

import pytest

import traceutil
from fixtures.timeline import Tensor, Timeline
from tests.analysis import helpers as h
from tests.analysis.helpers import MS, US
from tests.flops.operator_store import T, counted, op
from tests.replay.test_advice_fits import findings_of

CONV = "sm90_xmma_fprop_implicit_gemm_bf16bf16_bf16f32"
FUSED_ADAM = "void at::native::multi_tensor_apply_kernel<FusedAdamMathFunctor<float>>()"
ATTENTION = "cudnn_generated_fort_native_sdpa_sm90_flash_fprop_wgmma_f16"
COMPILED = "triton_poi_fused_gelu_5"


class Run:
    """Kernels in turn, each launched in time from inside its operator."""

    def __init__(self):
        self.timeline = Timeline()
        self.process = self.timeline.process()
        self.now = MS

    def launch(self, kernel, operator, ms=2, args=(), around=None, range_name=None):
        start, self.now = self.now, self.now + round(ms * MS)
        if range_name:
            self.process.range(range_name, start - 15 * US, start + 3 * US)
        if around:
            self.process.operator(around, start - 12 * US, start + 2 * US)
        self.process.operator(operator, start - 9 * US, start + US, args=args)
        h.prompt(self.process, kernel, start, self.now)
        return self


@pytest.fixture
def found(write):
    return lambda run: findings_of(write(run.timeline, "torch"))


def convolution(weight, groups, ms):
    tensors = Tensor((128, 64, 56, 56)), Tensor(weight)
    settings = "[0, 0]", "[1, 1]", "[1, 1]", str(groups), "False", "False", "True"
    return Run().launch(CONV, "aten::cudnn_convolution", ms, (*tensors, *settings))


def test_a_thin_convolution_is_promised_no_more_than_the_memory_gives(found):
    moving_ms = 2 * (128 * 56 * 56 * (64 + 256) + 64 * 256) / 3350e6
    findings = found(convolution((256, 64, 1, 1), 1, ms=1))
    assert findings.keys() == {"efficiency.conv"}
    assert findings["efficiency.conv"]["step_ms_after"] == pytest.approx(moving_ms / 0.7, rel=0.02)
    assert "batch" not in findings["efficiency.conv"]["fix"]


@pytest.mark.parametrize("channels", [1, 2, 4])
def test_a_convolution_in_small_groups_is_promised_nothing(write, channels):
    run = convolution((64, channels, 7, 7), 64 // channels, ms=1)
    result = traceutil.attribute(write(run.timeline, "torch"))
    assert result.findings.empty
    assert "depthwise or have under 8 channels" in result.render("markdown")


def test_slow_gemms_in_a_slow_precision_are_not_called_good(write):
    operands = Tensor((1024, 1024), "fp32"), Tensor((1024, 1024), "fp32")
    run = Run().launch("sm90_xmma_gemm_f32f32_tf32f32_f32_tn_n", "aten::mm", args=operands)
    assert "change that first" in traceutil.attribute(write(run.timeline, "torch")).render(
        "markdown"
    )


@pytest.mark.parametrize(
    ("second", "ms", "is_said"), [("Muon", 3, True), ("AdamW", 3, False), ("Wrapper", 1, False)]
)
def test_a_second_optimizer_is_not_fused_by_the_first(found, second, ms, is_said):
    run = Run().launch(FUSED_ADAM, "aten::_fused_adamw_", range_name="Optimizer.step#AdamW.step")
    run.launch(h.ADD, "aten::add", ms, range_name=f"Optimizer.step#{second}.step")
    assert ("memory_bound.optimizer" in found(run)) == is_said


@pytest.mark.parametrize(
    ("node", "can_compile"),
    [
        ("TanhBackward0", True),
        ("TanhBackwardBackward0", False),
        ("_AllReduceBackwardBackward", True),
    ],
)
def test_a_double_backward_cannot_be_compiled(found, node, can_compile):
    run = Run().launch(h.ADD, "aten::mul").launch(h.ADD, "aten::mul", around=node)
    fix = found(run)["memory_bound.unfused"]["fix"]
    assert (fix == "Fuse them with torch.compile.") == can_compile


def test_additions_beside_compiled_code_may_accumulate_gradients(found):
    node = "autograd::engine::evaluate_function: torch::autograd::AccumulateGrad"
    run = Run().launch(COMPILED, COMPILED).launch(h.ADD, "aten::add_", around=node)
    assert "accumulates gradients" in found(run)["memory_bound.unfused"]["fix"]


def test_embedding_bags_are_not_left_to_the_compiler(found):
    kernel = "void at::native::EmbeddingBag_updateOutputKernel_sum_mean<float, long>()"
    findings = found(Run().launch(kernel, "aten::_embedding_bag"))
    assert findings.keys() == {"memory_bound.embedding"}


@pytest.mark.parametrize(
    ("size", "has_mask", "advice"),
    [(128, True, "is_causal=True"), (64, False, "heads of 128"), (128, False, "sequences, but")],
)
def test_slow_attention_is_advised_by_its_mask_and_heads(found, size, has_mask, advice):
    operands = [Tensor((16, 16, 512, size))] * 3
    mask = Tensor((16, 1, 512, 512)) if has_mask else ""
    args = (*operands, mask, "", "", "512", "512", "True", "0.", "False", "False")
    run = Run().launch(ATTENTION, "aten::_cudnn_attention_forward", args=args)
    assert advice in found(run)["efficiency.attention"]["fix"]


@pytest.mark.parametrize(
    "name",
    [
        *("_cudnn_attention_forward", "_cudnn_attention_backward"),
        *("_efficient_attention_forward", "_efficient_attention_backward"),
        *(
            f"_scaled_dot_product_{back_end}_attention{side}"
            for back_end in ("cudnn", "efficient")
            for side in ("", "_backward")
        ),
    ],
)
@pytest.mark.parametrize("has_mask", [True, False])
def test_a_mask_is_found_where_the_schema_has_it(torch, name, has_mask):
    def value(argument):
        if argument.name in ("attn_bias", "bias"):
            return T(2, 1, 8, 8) if has_mask else None
        if argument.name in ("grad_out", "grad_out_", "query", "key", "value", "out"):
            return T(2, 8, 8, 8)
        return {"bool": False, "int": 0}.get(str(argument.type))

    arguments = getattr(torch.ops.aten, name).default._schema.arguments
    [row] = counted(op(f"aten::{name}", *map(value, arguments)))
    assert ("masked" in row.description) == has_mask


def test_an_optimizer_is_not_the_place_of_its_closures_work(write):
    run = Run().launch(h.GEMM, "aten::mm", 3).launch(h.ADD, "aten::mul", 4, around="MulBackward0")
    run.launch(FUSED_ADAM, "aten::_fused_adamw_", 1)
    run.process.range("Optimizer.step#AdamW.step", MS - 20 * US, run.now)
    result = traceutil.attribute(write(run.timeline, "torch"))
    assert result.by("range").ms["Optimizer.step#AdamW.step"] == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("around", "operator", "row", "said", "unsaid"),
    [
        (None, "CompiledFunctionBackward", "host_code", "training itself", "out of the loop"),
        ("Optimizer.step#AdamW.step", "aten::_fused_adamw_", "host_optimizer", "overlap", "fused"),
        ("Optimizer.step#AdamW.step", "aten::addcdiv_", "host_optimizer", "fused", None),
        ("Optimizer.step#AdamW.step", "aten::_fused_rms_norm", "host_optimizer", "fused", None),
        ("_SingleProcessDataLoaderIter", "aten::pin_memory", "data_loading", "workers", "pin_"),
        ("_SingleProcessDataLoaderIter", "aten::stack", "data_loading", "pin_memory", None),
    ],
)
def test_a_stall_is_not_told_to_do_what_it_does(write, around, operator, row, said, unsaid):
    timeline, process = h.gap_of_8_ms()
    if around:
        name = f"enumerate(DataLoader)#{around}.__next__" if row == "data_loading" else around
        process.range(name, 2 * MS, 10 * MS - 10 * US)
    process.operator(operator, 2 * MS + US, 10 * MS - 11 * US)
    fix = findings_of(write(timeline, "torch"))[f"idle.{row}"]["fix"]
    assert said in fix
    assert not (unsaid and unsaid in fix)


@pytest.mark.parametrize("repeats_gemms", [False, True])
def test_selective_checkpointing_is_not_advised_again(found, repeats_gemms):
    heads = *[Tensor((16, 16, 512, 64))] * 3, "", "", "", "512", "512", "True", "0.", "True"
    run = Run()
    for is_again in False, True:
        start = run.now
        run.launch(ATTENTION, "aten::_cudnn_attention_forward", args=heads)
        if repeats_gemms or not is_again:
            run.launch(h.GEMM, "aten::mm", args=[Tensor((4096, 4096))] * 2)
    # Inside a backward node, only what is recomputed has a sequence number.
    run.process.ranges = [replace(each, sequence=7) for each in run.process.ranges]
    run.process.operator("MulBackward0", start - 20 * US, run.now + MS, sequence=0)
    run.launch(h.ADD, "aten::mul")
    assert ("attention's output" in found(run)["matmul.recompute"]["fix"]) != repeats_gemms


def test_two_kinds_of_offloading_make_one_finding(write):
    timeline, process = h.one_gpu()
    h.prompt(process, h.GEMM, MS, 15 * MS)
    for name, start, end in ("FSDP::all_gather", 15 * MS, 20 * MS), ("offload", 20 * MS, 21 * MS):
        called = MS + start // 100
        process.range(name, called - 9 * US, called + US)
        process.copy("h2d", start, end, launch=(called - 5 * US, called))
    findings = traceutil.attribute(write(timeline, "torch")).findings
    assert [each for each in findings.id if each.startswith("copy")] == ["copy.offload"]
    assert findings.step_ms_after[0] == pytest.approx(14, rel=0.01)


def test_an_optimizer_inside_backward_keeps_its_range(write):
    timeline, process = h.one_gpu()
    h.prompt(process, h.GEMM, MS, 2 * MS)
    node = "autograd::engine::evaluate_function: torch::autograd::AccumulateGrad"
    process.operator(node, 2 * MS - 20 * US, 4 * MS, thread=1)
    process.range("Optimizer.step#Adam.step", 2 * MS - 10 * US, 3 * MS + US, thread=1)
    for start in 2 * MS, 3 * MS:
        h.prompt(process, h.ADD, start, start + MS, thread=1)
    result = traceutil.attribute(write(timeline, "torch"))
    assert result.by("range").ms["Optimizer.step#Adam.step"] == pytest.approx(2, abs=0.02)
    assert result.by("phase").ms["optimizer"] == pytest.approx(2, abs=0.02)


def test_a_read_that_backward_does_not_fetch_is_no_offload(found):
    run = Run().launch(h.GEMM, "aten::mm")
    launch = run.now - 5 * US, run.now
    run.process.copy("d2h", run.now, run.now + 5 * MS, launch=launch, size=10**8)
    run.now += 5 * MS
    run.launch(h.GEMM, "aten::mm", around="MmBackward0")
    run.launch(FUSED_ADAM, "aten::_fused_adamw_", range_name="Optimizer.step#AdamW.step")
    assert "reads from the GPU" in found(run)["copy.exposed"]["fix"]


@pytest.mark.parametrize(
    ("trace", "finding", "said", "unsaid"),
    [
        ("torch/nanogpt_h100_overlap_after.json.gz", "memory_bound.loss", "FP8", "Liger"),
        ("torch/moe_ep_b200_bf16.json.gz", "idle.launch_bound", "30 reads a step", None),
        ("torch/moe_ep_b200_bf16.json.gz", "comm.all_to_all", "Overlap", "one machine"),
        ("torch/llama_tp2_rtx4090_cold", "comm.all_gather", "sending less", None),
        ("torch/recsys_a100_rank_of_8.json.gz", "idle.host_code", "inside the model's pass", None),
        ("torch/pipelined_a100_rank_of_16.json.gz", "precision.gemm", "multiples of 8", None),
        ("torch/resnet50_v100_workers4_2021.json.gz", "memory_bound.unfused", "PyTorch 2", None),
        ("torch/qwen05b_h100_forward.json.gz", "memory_bound.unfused", "compile", "PyTorch 2"),
        ("nsys/unet3d_a100_dali_amp.sqlite", "idle.host_sync", "reads from the GPU gone", None),
        ("nsys/cs336_small_a100_shapes.sqlite", "memory_bound.optimizer", "torch.optim.Adam", None),
    ],
)
def test_real_runs_can_follow_their_advice(traces, trace, finding, said, unsaid):
    fix = findings_of(traces / trace)[finding]["fix"]
    assert said in fix
    assert not (unsaid and unsaid in fix)


def test_gradients_hide_only_under_backward(traces):
    """In the raw trace, forward takes 2.2 ms, and then the all-reduces 15.7."""
    findings = findings_of(traces / "torch/resnet_mi300_checkpointing.json.gz")
    assert 2.2 + 15.7 <= findings["comm.all_reduce"]["step_ms_after"] < 18.8
