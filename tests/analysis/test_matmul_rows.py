"""Expected values are worked out from the H100's figures: 989.4 TFLOP/s bf16, 3350 GB/s."""

from datetime import timedelta

import pytest

from fixtures.pipeline import pipeline_run
from fixtures.timeline import Tensor, Timeline
from tests.analysis import helpers as h
from tests.analysis.helpers import MS, US, codes, ms
from traceutil import InputError

PEAK_A_MS = 989.4e9
ATTENTION = "void pytorch_flash::flash_fwd_kernel<cutlass::bfloat16_t>(int)"


def ten_ms_step(*kernels):
    """Kernels of 2 ms each; a tuple is a GEMM with the sizes m, k, n recorded."""
    timeline, process = h.one_gpu()
    process.range("step 0", MS, 11 * MS)
    for index, kernel in enumerate(kernels):
        start = MS + 100 * US + 2 * MS * index
        if isinstance(kernel, tuple):
            m, k, n = kernel
            process.operator(
                "aten::mm", start - 9 * US, start, args=(Tensor((m, k)), Tensor((k, n)))
            )
        h.prompt(process, h.GEMM if isinstance(kernel, tuple) else kernel, start, start + 2 * MS)
    return timeline


def test_precision_needs_no_flop_count(analyse, profiler):
    result = analyse(ten_ms_step(h.FP32_GEMM, h.FP8_GEMM), profiler)
    in_bf16 = 2 * 66.9 / 989.4 + 2 * 1978.9 / 989.4
    assert result.mfu is None
    assert ms(result, "matmul.precision") == pytest.approx(2 - 2 * 66.9 / 989.4)
    assert ms(result, "matmul.unsplit") == pytest.approx(2 + 2 * 66.9 / 989.4)
    assert result.to_dict()["mfu_ceiling"] == pytest.approx(10 * in_bf16)


@pytest.mark.parametrize(("precision", "peak"), [("bf16", 989.4), ("tf32", 494.7), ("fp32", 66.9)])
def test_an_mfu_over_100_is_explained(analyse, precision, peak):
    timeline, _ = h.marked_steps([10, 10, 10])
    result = analyse(timeline, flops_per_step=0.4 * 10 * PEAK_A_MS, precision=precision)
    assert result.mfu == pytest.approx(40 * 989.4 / peak, rel=1e-3)
    assert ("mfu_above_peak" in h.codes(result)) == (precision == "fp32")


def test_the_floors_are_cumulative(analyse):
    m, k, n = 1_000_000, 1024, 16
    result = analyse(ten_ms_step((m, k, n)), sustained_tflops=989.4 / 2)
    ideal = 2 * m * k * n / PEAK_A_MS
    moving = 2 * (m * k + k * n + m * n) / 3350e6
    rows = ("useful", "matmul.sustained", "matmul.bandwidth", "matmul.efficiency.gemm")
    assert [ms(result, row) for row in rows] == pytest.approx(
        [ideal, ideal, moving - 2 * ideal, 2 - moving]
    )
    assert result.kernels.bound[0] == "memory"


@pytest.mark.parametrize("share", [0.75, 1.25])
def test_a_count_is_reconciled_with_the_shapes(analyse, share):
    executed = 2 * 8192**3
    result = analyse(ten_ms_step((8192,) * 3), flops_per_step=share * executed)
    assert ms(result, "useful") == pytest.approx(share * executed / PEAK_A_MS)
    assert ms(result, "matmul.extra_flops") == pytest.approx((1 - share) * executed / PEAK_A_MS)
    assert result.hfu == pytest.approx(10 * executed / PEAK_A_MS)


def test_partial_shapes_give_a_lower_bound(analyse):
    result = analyse(ten_ms_step((8192,) * 3, ATTENTION))
    assert ms(result, "matmul.unsplit") == pytest.approx(2)
    assert result.to_dict()["flops"]["shape_coverage"] == pytest.approx(0.5)
    assert "MFU at least 11.1%, at most 40.0%" in result.render()


def test_the_models_own_split_shares_the_remainder(analyse):
    layers, width, length = 2, 1024, 8192
    scores = 12 * layers * width * length**2
    result = analyse(
        ten_ms_step(h.GEMM, ATTENTION),
        **{"layers": layers, "hidden": width, "heads": 8, "ffn": width, "mlp": "plain"},
        **{"vocab": 64, "seq_len": length, "global_batch": 1, "convention": "palm"},
        sustained_tflops=989.4,
    )
    assert ms(result, "matmul.efficiency.attention") == pytest.approx(2 - scores / PEAK_A_MS)


def test_useful_work_may_hide_in_unknown_kernels(analyse):
    result = analyse(ten_ms_step(h.GEMM, h.UNKNOWN), flops_per_step=3 * PEAK_A_MS)
    assert (result.mfu, result.points("other_compute")) == pytest.approx((30, 10))
    assert "unclassified" in codes(result)


def test_a_count_that_cannot_fit_is_refused(analyse):
    timeline = ten_ms_step(h.GEMM, h.ADD)
    with pytest.raises(InputError, match=r"MFU of 30\.0%.*20\.0% at most.*--gpus"):
        analyse(timeline, flops_per_step=3 * PEAK_A_MS)
    assert analyse(timeline, flops_per_step=3 * PEAK_A_MS, gpus=2).mfu == pytest.approx(15)


def test_an_unknown_gpu_is_never_guessed(analyse):
    timeline = ten_ms_step(h.GEMM)
    timeline.processes[0].gpu = None
    result = analyse(timeline, flops_per_step=1e11)
    assert (result.mfu, result.points("matmul")) == (None, pytest.approx(20))
    assert "unknown_gpu" in codes(result)
    assert analyse(timeline, flops_per_step=1e11, peak_tflops=100).mfu == pytest.approx(10)
    assert analyse(timeline, flops_per_step=312e9, gpu="a100").mfu == pytest.approx(10)


def test_what_the_kernel_list_says_about_a_shape(analyse):
    kernel = analyse(ten_ms_step((256 * 133, 1001, 128))).kernels.iloc[0]
    assert kernel.misaligned == ["k=1001"]
    assert kernel.wave_percent == pytest.approx(100 * 133 / 264)
    assert kernel.tflops == pytest.approx(2 * 256 * 133 * 1001 * 128 / 2e9)


def two_stages():
    timeline = Timeline()
    for busy_ms in (2, 8):
        process = timeline.process()
        process.range("step 0", MS, 11 * MS)
        h.prompt(process, h.GEMM, 2 * MS, (2 + busy_ms) * MS)
    return timeline


def test_a_stage_has_its_own_share_of_the_model(analyse):
    width, vocab, length = 1024, 65536, 1024
    result = analyse(
        two_stages(),
        **{"layers": 2, "hidden": width, "heads": 8, "ffn": width, "mlp": "plain", "vocab": vocab},
        **{"seq_len": length, "global_batch": 8, "convention": "palm", "pp": 2},
    )
    layer = 6 * 6 * width**2 + 12 * width * length
    expected = [10 * 8 * length * flops / PEAK_A_MS for flops in (layer, layer + 6 * width * vocab)]
    assert list(result.by("rank").useful) == pytest.approx(expected)


def test_a_mean_share_that_does_not_fit_one_stage_is_no_error(analyse):
    timeline = two_stages()
    assert analyse(timeline, flops_per_step=6 * PEAK_A_MS, pp=2).mfu == pytest.approx(30)
    timeline.job_size, timeline.processes = 2, timeline.processes[:1]
    alone = analyse(timeline, flops_per_step=6 * PEAK_A_MS, pp=2)
    assert alone.to_dict()["job"]["mfu"] == pytest.approx(30)
    assert alone.points("matmul.extra_flops") == 0
    assert "mean_share" in codes(alone)


def test_a_stage_with_shapes_needs_no_layout(analyse):
    run = pipeline_run("1f1b", stages=2, microbatches=2, steps=2)
    timeline, own = run.timeline, run.truth.ranks[1]
    timeline.job_size, timeline.processes = 2, timeline.processes[1:]
    result = analyse(timeline, flops_per_step=3 * run.truth.flops_per_step / 2)
    assert result.mfu == pytest.approx(100 * own.rows_ns["useful"] / sum(own.steps_ns), rel=1e-3)


@pytest.mark.parametrize("length", [timedelta(hours=10), 3_600_000])
def test_rows_are_priced(analyse, length):
    ledger = analyse(ten_ms_step(h.ADD), gpus=8, run_length=length, gpu_hour_cost=2.5).ledger
    row = ledger.set_index("id").loc["memory_bound.elementwise"]
    assert (row.gpu_hours, row.cost) == pytest.approx((16, 40))
