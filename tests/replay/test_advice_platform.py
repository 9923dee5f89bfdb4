"""Advice that works as written on the run's GPU, precision and library."""

import pytest

from fixtures.timeline import H100, Gpu, Timeline
from tests.analysis.helpers import MS, US, one_gpu, prompt
from tests.replay.helpers import loop
from tests.replay.test_advice_fits import findings_of

V100 = Gpu("Tesla V100-SXM2-32GB", (7, 0), 80, 34_089_730_048)
MI300X = Gpu("AMD Instinct MI300X", (9, 4), 304, 206_141_652_992)


def running(gpu, *names):
    timeline = Timeline()
    process = timeline.process(gpu)
    for index, name in enumerate(names, 1):
        process.kernel(name, index * 2 * MS, (index + 1) * 2 * MS, launch=(MS, MS + index * US))
    return timeline


def fixes(path, **settings):
    return " ".join(each["fix"] for each in findings_of(path, **settings).values())


@pytest.mark.parametrize(("gpu", "is_said"), [(V100, True), (H100, False)])
def test_fp16_comes_with_loss_scaling(write, gpu, is_said):
    text = fixes(write(running(gpu, "volta_sgemm_128x64_nn"), "torch"))
    assert "torch.autocast" in text
    assert ("GradScaler" in text) == is_said


def test_autocast_is_not_advised_for_fp64(write):
    text = fixes(write(running(H100, "sm90_xmma_gemm_f64f64_f64f64_f64_nn_n"), "torch"))
    assert "autocast skips fp64" in text
    assert "torch.autocast" not in text


@pytest.mark.parametrize(("gpu", "is_said"), [(MI300X, True), (H100, False)])
def test_channels_last_needs_a_switch_on_amd(write, gpu, is_said):
    timeline = running(gpu, "batched_transpose_32x32_half", "igemm_fwd_gtcx3_nhwc_bf16")
    text = fixes(write(timeline, "torch"))
    assert "channels-last" in text
    assert ("PYTORCH_MIOPEN_SUGGEST_NHWC=1" in text) == is_said


@pytest.mark.parametrize(
    ("name", "is_old"),
    [
        ("void flash::flash_fwd_kernel<cutlass::bfloat16_t>()", True),
        ("kernel_cutlass_kernel_flash_attncuteflash_fwd_sm90FlashAttentionForwardSm90", False),
    ],
)
def test_flash_attention_4_is_not_told_to_try_itself(write, name, is_old):
    timeline = loop(kernels=10, kernel_us=1000, host_us=20, name=name)
    [finding] = findings_of(write(timeline, "torch"), flops_per_step="0.5T").values()
    fix = finding["fix"]
    assert ("predates the GPU" in fix) == is_old


def test_an_unnamed_gpu_is_known_as_amds_by_its_runtime(write):
    timeline = running(MI300X, "batched_transpose_32x32_half", "igemm_fwd_gtcx3_nhwc_bf16")
    [path] = write(timeline, "torch")
    path.write_text(path.read_text().replace(MI300X.name, "").replace('"cudaLaunch', '"hipLaunch'))
    assert "PYTORCH_MIOPEN_SUGGEST_NHWC=1" in fixes(path)


def test_a_run_without_tf32_is_given_its_switch(write):
    text = fixes(write(running(H100, "volta_sgemm_128x64_nn"), "torch"), precision="tf32")
    assert "set_float32_matmul_precision" in text


def test_a_run_in_tf32_is_not_told_to_turn_it_on(traces):
    # Most of its convolutions use tensor cores, and the others are cuDNN's fallbacks.
    text = fixes(traces / "nsys/unet3d_a100_dali_tf32.sqlite", precision="tf32")
    assert "Other convolutions run in tf32" in text
    assert "Allow tf32" not in text


def test_an_rnn_in_tf32_says_nothing_of_the_other_gemms(write):
    timeline, process = one_gpu()
    process.operator("aten::_cudnn_rnn", MS - 10 * US, MS + US)
    prompt(process, "cutlass_80_tensorop_s1688gemm_128x128_32x3_tn_align4", MS, 2 * MS)
    prompt(process, "volta_sgemm_128x64_nn", 2 * MS, 6 * MS)
    assert "Allow tf32: torch.set_float32" in fixes(write(timeline), precision="tf32")


def test_pytorchs_own_depthwise_kernel_is_given_no_switch_of_cudnns(write):
    name = "void at::native::conv_depthwise2d_forward_kernel<3, float, int>(int)"
    text = fixes(write(running(H100, name), "torch"), precision="tf32")
    assert "have no tf32" in text
    assert "allow_tf32" not in text
