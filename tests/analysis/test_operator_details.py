"""What is said of kernels by the operator, phase and frame that launched them."""

import pytest

import traceutil
from fixtures.timeline import Tensor
from tests.analysis import helpers as h
from tests.analysis.helpers import MS, US
from tests.replay.test_advice_applies import ATTENTION, FUSED_ADAM, Run


@pytest.mark.parametrize("kernels", [1, 2])
def test_a_kernel_is_not_called_slow_for_its_operators_other_kernels(write, kernels):
    timeline, process = h.one_gpu()
    process.operator("aten::add", MS - 9 * US, 3 * MS, args=[Tensor((1024, 65536))] * 2)
    for index in range(1, kernels + 1):
        h.prompt(process, h.ADD.replace("4", str(index)), index * MS, (index + 1) * MS)
    listed = traceutil.attribute(write(timeline, "torch")).to_dict()["kernels"]
    assert ["whole operator" in (each["caveat"] or "") for each in listed] == [
        kernels > 1
    ] * kernels


@pytest.mark.parametrize(("kinds", "other_ms"), [(("h2d", "d2h"), 1), (("d2h", "h2d"), 2)])
def test_a_copy_among_unmarked_forward_matmuls_is_forward_unless_an_upload(write, kinds, other_ms):
    run = Run()
    for kind in kinds:
        run.process.copy(kind, run.now, run.now + MS, launch=(run.now - 5 * US, run.now))
        run.now += MS
        run.launch(h.GEMM, "aten::mm")
    run.launch(h.GEMM, "aten::mm", around="MmBackward0")
    run.launch(FUSED_ADAM, "aten::_fused_adamw_", range_name="Optimizer.step#AdamW.step")
    phases = traceutil.attribute(write(run.timeline, "torch")).by("phase").ms
    assert (phases["other"], phases["forward"]) == pytest.approx((other_ms, 6 - other_ms), abs=0.02)


@pytest.mark.parametrize(("batch", "advice"), [(16, "only in the counting"), (32, "compare MFU")])
def test_masked_scores_are_no_reason_to_compare_mfu(write, batch, advice):
    def run(batch, mask, is_causal):
        args = (
            *[Tensor((batch, 16, 512, 64))] * 3,
            mask,
            "",
            "",
            "512",
            "512",
            "True",
            "0.",
            is_causal,
        )
        steps = Run().launch(ATTENTION, "aten::_cudnn_attention_forward", args=args)
        steps.launch(h.GEMM, "aten::mm", args=(Tensor((512 * batch, 1024)), Tensor((1024, 1024))))
        return traceutil.attribute(write(steps.timeline, "torch"), num_steps=1)

    change = traceutil.diff(run(16, "", "True"), run(batch, Tensor((batch, 1, 512, 512)), "False"))
    assert advice in change.warnings.set_index("code").message["different_work"]


def test_the_recorders_frames_are_not_the_users(write):
    timeline, process = h.one_gpu()
    process.range("train.py(86): step", MS - 20 * US, MS + 2 * US, kind="python")
    recorder = "out/.traceutil-1/_traceutil_job/attach.py(70): step"
    process.range(recorder, MS - 10 * US, MS + US, kind="python")
    h.prompt(process, h.ADD, MS, 2 * MS)
    sources = traceutil.attribute(write(timeline, "torch")).by("source").ms
    assert sources["train.py(86): step"] == pytest.approx(1)


def test_work_launched_before_the_capture_is_not_taken_for_forward(write):
    run = Run()
    run.process.kernel(h.GEMM, run.now, run.now + 3 * MS)
    run.now += 3 * MS
    run.launch(h.GEMM, "aten::mm").launch(h.GEMM, "aten::mm", around="MmBackward0")
    phases = traceutil.attribute(write(run.timeline, "torch"), window="all").by("phase").ms
    assert (phases["other"], phases["forward"]) == pytest.approx((3, 2), abs=0.02)
