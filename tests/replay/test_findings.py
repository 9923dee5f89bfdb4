"""Advice that fits the trace."""

import pytest
from msgspec import structs

import traceutil
from fixtures.timeline import Group, Message, Tensor
from tests.analysis import helpers as h
from tests.analysis.helpers import MS, US
from tests.replay.helpers import loop
from traceutil.findings import matmuls
from traceutil.gpus.catalogue import PRECISIONS
from traceutil.report.advice import gain


def test_a_well_tuned_run_is_told_so(write):
    trace = write(loop(kernels=20, kernel_us=1000, host_us=20))
    result = traceutil.attribute(trace, flops_per_step=0.7 * 989.4e12 * 0.02)
    assert result.findings.empty
    assert "this run is well tuned" in result.render()
    uncounted = traceutil.attribute(trace).render()
    assert "well tuned" not in uncounted
    assert "Among the losses whose cause is known" in uncounted


def test_all_reduces_between_the_layers_are_tensor_parallel(write):
    timeline, process = h.one_gpu()
    process.range("forward", 0, 30 * MS)
    for start in range(MS, 25 * MS, 3 * MS):
        process.kernel(h.GEMM, start, start + 2 * MS, launch=(start // 100, start // 100 + US))
        launch = (start // 100 + 2 * US, start // 100 + 3 * US)
        process.kernel(h.ALL_REDUCE, start + 2 * MS, start + 3 * MS, launch=launch)
    finding = traceutil.attribute(write(timeline)).findings.set_index("id").loc["comm.all_reduce"]
    assert "tensor-parallel" in finding.fix
    assert "accumulation" not in finding.fix
    assert finding.points == pytest.approx(100 / 3, abs=1)


def test_copies_between_gpus_get_a_finding(write, profiler):
    timeline, process = h.one_gpu()
    h.prompt(process, h.GEMM, MS, 7 * MS)
    process.copy("peer", 7 * MS, 11 * MS, launch=(MS, MS + 5 * US), size=10**8)
    finding = traceutil.attribute(write(timeline, profiler)).findings.iloc[0]
    assert (finding.id, finding.basis) == ("copy.peer", "at_best")
    assert finding.points == pytest.approx(40, abs=0.5)


def test_copies_over_one_link_do_not_hide_under_one_another(write):
    # 2 ms of compute, then 10 ms of pinned copies on one stream and 8 ms of offload on another.
    timeline, process = h.one_gpu()
    h.prompt(process, h.GEMM, MS, 3 * MS)
    process.range("FSDP::all_gather", MS + 90 * US, MS + 200 * US)
    process.operator("aten::copy_", MS + 95 * US, MS + 190 * US)
    for start, end, stream, at in (3, 13, 20, MS + 10 * US), (13, 21, 21, MS + 100 * US):
        process.call("cudaEventRecord", at, at + US)
        process.call("cudaStreamWaitEvent", at + 2 * US, at + 3 * US)
        launch = (at + 4 * US, at + 5 * US)
        process.copy("h2d", start * MS, end * MS, launch=launch, stream=stream, size=10**8)
    result = traceutil.attribute(write(timeline))
    copies = result.findings[result.findings.id.str.startswith("copy")]
    assert list(copies.step_ms_after) == pytest.approx([18, 18], abs=0.1)
    assert "if all of that is hidden" not in set(copies.assumption)
    assert result.plan.step_ms.min() == pytest.approx(18, abs=0.1)


def test_copies_that_can_hide_under_the_hosts_time_are_not_said_to_stay(write):
    timeline, process = h.one_gpu()
    h.prompt(process, h.GEMM, MS, 2 * MS)
    process.copy("h2d", 2 * MS, 10 * MS, launch=(MS, MS + 5 * US), size=10**8)
    h.prompt(process, h.GEMM, 20 * MS, 21 * MS)
    losses = traceutil.attribute(write(timeline)).to_dict()["open_losses"]
    assert not [loss for loss in losses if "Overlap cannot" in loss["message"]]


@pytest.mark.parametrize(
    ("name", "advised"),
    [
        ("void at::native::vectorized_gather_kernel<16, long>(char*, char*, long*)", True),
        ("void split_embedding_codegen_forward_unweighted_kernel<float>(at::Tensor)", False),
        ("_finalize_matmul_scatter_bf16", False),
        ("void cuda::per_token_cast_to_fp8_with_channels<__nv_bfloat16>(int)", True),
        (
            "void cuda::swiglu_forward_with_weight_and_per_token_cast_to_fp8_with_channels_impl",
            False,
        ),
    ],
)
def test_fusing_is_not_advised_for_a_kernel_that_is_fused(write, name, advised):
    result = traceutil.attribute(write(loop(kernels=20, kernel_us=1000, host_us=20, name=name)))
    assert result.points("memory_bound") > 95
    assert any(each.startswith("memory_bound") for each in result.findings.id) == advised


def test_a_collectives_wait_does_not_lengthen_the_mean_launch(write):
    timeline, process = h.one_gpu()
    for start in range(MS, 11 * MS, 100 * US):
        h.prompt(process, h.ADD, start, start + 10 * US)
    h.prompt(process, h.ALL_REDUCE, 11 * MS, 21 * MS)
    findings = traceutil.attribute(write(timeline)).findings.set_index("id")
    assert "100 launches that run for 10.0 µs" in findings.evidence["idle.launch_bound"]


def test_the_plan_takes_up_the_host_once_it_has_become_the_limit(write):
    timeline = loop(kernels=50, kernel_us=200, host_us=80, name=h.FP32_GEMM)
    result = traceutil.attribute(write(timeline))
    assert list(result.plan.finding) == ["precision.gemm", "idle.launch_bound"]
    # An H100's ordinary cores give 67 of its 989 TFLOP/s.
    assert list(result.plan.step_ms) == pytest.approx([4, 10 * 67 / 989], rel=0.05)
    assert "10.0 → 4.0" in result.render()


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp8"])
@pytest.mark.parametrize(("name", "peak"), [(h.GEMM, 989.4e12), (h.FP8_GEMM, 1978.9e12)])
def test_a_better_kernels_gain_does_not_depend_on_the_chosen_peak(write, precision, name, peak):
    trace = write(loop(kernels=20, kernel_us=1000, host_us=20, name=name))
    result = traceutil.attribute(trace, flops_per_step=0.3 * peak * 0.02, precision=precision)
    # From 30% of the kernel's own peak to 60%.
    assert result.findings.set_index("id").points["efficiency.gemm"] == pytest.approx(50, abs=1)


def test_autocast_is_not_offered_for_a_precision_that_it_lacks(write):
    trace = write(loop(kernels=20, kernel_us=1000, host_us=20, name=h.FP32_GEMM))
    assert traceutil.attribute(trace, precision="fp8").findings.fix[0] == "Run them in fp8."


@pytest.mark.parametrize(
    ("other", "is_mixed"),
    [
        ("ampere_bf16_s16816gemm_bf16_128x128_ldg8_f2f_stages_32x5_tn", True),
        # A model may cast by hand for its attention alone.
        ("void flash_fwd_kernel<Flash_fwd_kernel_traits<64, cutlass::bfloat16_t>>()", False),
    ],
)
def test_fp32_beside_half_precision_may_be_on_purpose(write, other, is_mixed):
    timeline, process = h.one_gpu()
    h.prompt(process, other, MS, 3 * MS)
    h.prompt(process, h.FP32_GEMM, 3 * MS, 9 * MS)
    fix = traceutil.attribute(write(timeline)).findings.set_index("id").fix["precision.gemm"]
    assert fix.startswith("Other GEMMs already run in bf16" if is_mixed else "Run them under")


@pytest.mark.parametrize("flops", [None, "0.1T"])
def test_attentions_gain_is_called_low_until_its_flops_are_known(write, flops):
    name = "fmha_cutlassF_f32_aligned_64x64_rf_sm80"
    trace = write(loop(kernels=20, kernel_us=1000, host_us=20, name=name))
    findings = traceutil.attribute(trace, flops_per_step=flops).findings.set_index("id")
    assert ("may do far better" in findings.assumption["precision.attention"]) == (flops is None)


@pytest.mark.parametrize("precision", ["bf16", "tf32"])
def test_a_thin_matmuls_gain_does_not_depend_on_the_chosen_peak(write, precision):
    m, k, n = 1_000_000, 1024, 16
    timeline, process = h.one_gpu()
    process.operator("aten::mm", MS - 9 * US, MS, args=(Tensor((m, k)), Tensor((k, n))))
    h.prompt(process, h.GEMM, MS, 2 * MS)
    result = traceutil.attribute(write(timeline), precision=precision)
    moving_ms, computing_ms = 2 * (m * k + k * n + m * n) / 3350e6, 2 * m * k * n / 794e9
    gain = result.findings.set_index("id").points["matmul.bandwidth"]
    assert gain == pytest.approx(100 * (moving_ms - computing_ms) / 2, abs=1)


@pytest.mark.parametrize(("k", "is_thin"), [(16, True), (4096, False)])
def test_half_precision_is_no_faster_than_the_memory_allows(write, k, is_thin):
    m, n = 4_000_000 // k * 16, 1024
    timeline, process = h.one_gpu()
    operands = (Tensor((m, k), "float"), Tensor((k, n), "float"))
    process.operator("aten::mm", MS - 9 * US, MS, args=operands)
    h.prompt(process, h.FP32_GEMM, MS, 11 * MS)
    finding = traceutil.attribute(write(timeline)).findings.set_index("id").loc["precision.gemm"]
    moving_ms, computing_ms = 2 * (m * k + k * n + m * n) / 3350e6, 10 * 66.9 / 989.4
    assert (moving_ms > computing_ms) == is_thin == ("memory allows" in finding.assumption)
    assert finding.step_ms_after == pytest.approx(max(moving_ms, computing_ms), abs=0.02)


def test_every_precision_that_a_peak_may_have_has_a_size():
    assert set(matmuls._BYTES) == set(PRECISIONS)


@pytest.mark.parametrize(("second_group", "gained_ms"), [(0, 4), (1, 8)])
def test_a_groups_collectives_do_not_hide_under_the_same_compute(write, second_group, gained_ms):
    # 4 ms of compute, then two collectives of 10 ms. Only another group's can run at the same time.
    timeline, process = h.one_gpu()
    h.prompt(process, h.ADD, MS, 5 * MS)
    for name, kind, group, start, stream in (
        (h.ALL_REDUCE, "all_reduce", 0, 5 * MS, 20),
        (h.ALL_GATHER, "all_gather", second_group, 15 * MS, 21),
    ):
        message = Message(kind, Group(group, (0, 1)), 10**6, 10**6)
        at = MS + start // 100
        process.call("cudaEventRecord", at, at + US)
        process.call("cudaStreamWaitEvent", at + 2 * US, at + 3 * US)
        launch = (at + 4 * US, at + 5 * US)
        process.kernel(name, start, start + 10 * MS, launch=launch, stream=stream, message=message)
    plan = traceutil.attribute(write(timeline)).plan
    overlapped_ms = plan[plan.finding.str.startswith("comm")].step_ms.min()
    assert 24 - overlapped_ms == pytest.approx(gained_ms, abs=0.1)


@pytest.mark.parametrize(("tail_us", "is_said"), [(0, False), (3000, True)])
def test_a_gain_beyond_the_launches_idle_time_is_explained(write, tail_us, is_said):
    # 5 ms of kernels take 10 to launch. A host that runs ahead also hides its 3 ms between steps.
    result = traceutil.attribute(
        write(loop(kernels=50, kernel_us=100, host_us=200, tail_us=tail_us))
    )
    assert result.findings.id[0] == "idle.launch_bound"
    assert result.findings.step_ms_after[0] == pytest.approx(5, rel=0.03)
    assert ("exceeds its own idle time" in result.render("markdown")) == is_said


def test_a_gain_too_small_to_print_is_none(write, replayed):
    document, _ = replayed(write(loop(kernels=50, kernel_us=400, host_us=800)))
    slight = structs.replace(document.findings[0], points=0.06)
    assert f"{document.period_ms:.1f}" == f"{document.period_ms * 0.9994:.1f}"
    assert gain(slight, document).startswith("none.")
