"""Which kernels pass over attention's scores, and what fusing them gains."""

import sqlite3
from contextlib import closing
from typing import NamedTuple

import pytest

import traceutil
from tests import helpers
from tests.analysis import helpers as h
from tests.analysis.helpers import MS, US

FINDING = "memory_bound.attention"
_LOOP = "void at::native::vectorized_elementwise_kernel<4, at::native::{}>(int)"
_WARP = "void (anonymous namespace)::softmax_warp_{}<float, float, float, {}>(float*)"
SOFTMAX = _WARP.format("forward", "10, false, false")
MASKED_SOFTMAX = _WARP.format("forward", "(int)10, (bool)0, (bool)1")
SOFTMAX_BACKWARD = _WARP.format("backward", "10, false, false")
EXP = _LOOP.format("exp_kernel_cuda(at::TensorIteratorBase&)")
LOG = _LOOP.format("log_kernel_cuda(at::TensorIteratorBase&)")
ARANGE = "void (anonymous namespace)::elementwise_kernel_with_index<int, arange_cuda_out>(int)"
SUM = "void at::native::reduce_kernel<512, 1, at::native::ReduceOp<float, sum_functor<float>>>()"
MAX = SUM.replace("sum_functor", "at::native::MaxOps")
ARG_MAX = MAX.replace("MaxOps", "ArgMaxOps")
DIVIDE = _LOOP.format("binary_internal::DivFunctor<float>")
TANH = _LOOP.format("tanh_kernel_cuda(at::TensorIteratorBase&)")
SPATIAL_SOFTMAX = "void at::native::cunn_SpatialSoftMaxForward<float, float, float>(float*)"
FLASH = "void pytorch_flash::flash_fwd_kernel<Flash_fwd_kernel_traits<64, cutlass::bfloat16_t>>()"
TOP_K = "void at::native::sbtopk::gatherTopK<float, unsigned int, 2, false>(int)"
INDEX = "void at::native::index_elementwise_kernel<128, 4>(long)"
CONV = "sm90_xmma_fprop_implicit_gemm_bf16bf16_bf16f32_f32_nhwckrsc_nhwc"


class Launch(NamedTuple):
    name: str
    operator: str | None = None
    blocks: int = 1
    ms: int = 1


BMM, MM = Launch(h.GEMM, "aten::bmm"), Launch(h.GEMM, "aten::mm")
WRITTEN_OUT = [MAX, Launch(EXP, blocks=900), Launch(SUM, blocks=30), DIVIDE]


def layers_of(*layer, layers=4, steps=1):
    """Each of the layer's kernels is a Launch, or only a name."""
    timeline, process = h.one_gpu()
    start = MS
    for step in range(steps):
        host = first = start - 900 * US
        for each in [*layer * layers, layer[0]]:
            name, operator, blocks, ms = each if isinstance(each, Launch) else Launch(each)
            if operator:
                process.operator(operator, host + US, host + 6 * US)
            launch = (host + 2 * US, host + 4 * US)
            process.kernel(name, start, start + ms * MS, launch=launch, blocks=blocks)
            host, start = host + 8 * US, start + ms * MS
        if steps > 1:
            process.range(f"ProfilerStep#{step}", first, start - 900 * US)
    return timeline


@pytest.fixture
def run(write):
    return lambda *layer, **more: traceutil.attribute(
        write(layers_of(*layer, **more)), window="all"
    )


def on_scores_ms(result):
    return result.kernels[result.kernels.context == "attention"].ms_per_step.sum()


@pytest.mark.parametrize("softmax", [[SOFTMAX], [MASKED_SOFTMAX], WRITTEN_OUT, [ARANGE, SOFTMAX]])
def test_all_that_lies_between_attentions_gemms_is_on_its_scores(write, profiler, softmax):
    # The same kernel adds the mask, and twice something else.
    timeline = layers_of(h.GEMM, h.ADD, *softmax, h.GEMM, h.ADD, h.ADD)
    result = traceutil.attribute(write(timeline, profiler), window="all")
    scores_ms, whole_ms = 4 * (1 + len(softmax)), 4 * (5 + len(softmax)) + 1
    assert on_scores_ms(result) == pytest.approx(scores_ms)
    findings = result.findings.set_index("id")
    assert "is inferred" in findings.evidence[FINDING]
    after = findings.step_ms_after
    assert after[FINDING] == pytest.approx(whole_ms - 0.9 * scores_ms, abs=0.05)
    assert after["memory_bound.unfused"] == pytest.approx(whole_ms - 4, abs=0.05)
    assert result.plan.step_ms.min() == pytest.approx(whole_ms - 0.9 * scores_ms - 4, abs=0.05)


NOT_ATTENTION = {
    "cross-entropy": [h.GEMM, _WARP.format("forward", "10, true, false")],
    "cross-entropy under nsys": [h.GEMM, _WARP.format("forward", "(int)10, (bool)1, (bool)0")],
    "cross-entropy written out": [h.GEMM, *WRITTEN_OUT, LOG],
    "a variational autoencoder": [h.GEMM, EXP, SUM, DIVIDE],
    "a Dice loss": [h.GEMM, SPATIAL_SOFTMAX, SUM],
    "a convolution's classes": [CONV, SOFTMAX],
    "evaluation": [h.GEMM, SOFTMAX, ARG_MAX],
    "a router": [h.GEMM, SOFTMAX, TOP_K],
    "a router that only indexes": [h.GEMM, SOFTMAX, INDEX],
    "a gate over large experts": [h.GEMM, SOFTMAX, Launch(h.ADD, ms=6)],
    "a teacher beside fused attention": [h.GEMM, SOFTMAX, h.GEMM, FLASH],
    "a teacher, by its operators": [MM, SOFTMAX],
    "a gate before a batched sum": [MM, SOFTMAX, BMM],
}


@pytest.mark.parametrize("layer", NOT_ATTENTION.values(), ids=NOT_ATTENTION)
def test_other_softmaxes_are_not_attention_however_often_they_run(run, layer):
    result = run(*layer, layers=8)
    assert on_scores_ms(result) == 0
    assert FINDING not in set(result.findings.id)


def test_a_few_softmaxes_are_not_enough_without_operators(run):
    assert on_scores_ms(run(h.GEMM, SOFTMAX, layers=3)) == 0


def test_batched_gemms_settle_it(run):
    # One layer has a learnt position bias, and another is fused.
    bias, softmax = Launch(INDEX, "aten::index"), Launch(SOFTMAX, "aten::_softmax")
    result = run(MM, BMM, bias, softmax, BMM, FLASH, layers=1)
    evidence = result.findings.set_index("id").evidence[FINDING]
    assert "takes 2.00 ms" in evidence
    assert "inferred" not in evidence


def test_the_backward_pass_counts_too(run):
    assert on_scores_ms(run(h.GEMM, SOFTMAX, h.GEMM, h.ADD, SOFTMAX_BACKWARD)) == pytest.approx(12)


@pytest.mark.parametrize(("size", "rows", "ms"), [(900, 30, 24), (900, 5, 16), (70, 30, 16)])
def test_a_written_out_softmaxs_gradient_repeats_both_its_grids(run, size, rows, ms):
    gradient = Launch(h.ADD, blocks=size), Launch(SUM, blocks=rows)
    assert on_scores_ms(run(h.GEMM, *WRITTEN_OUT, h.GEMM, *gradient)) == pytest.approx(ms)


def test_steps_that_are_left_out_do_not_count(write):
    gradient = Launch(h.ADD, blocks=900), Launch(SUM, blocks=30)
    timeline = layers_of(h.GEMM, *WRITTEN_OUT, h.GEMM, *gradient, layers=2, steps=6)
    assert on_scores_ms(traceutil.attribute(write(timeline), steps="4:6")) == 0


def test_it_needs_no_launch_records(write):
    timeline, process = h.one_gpu()
    for at, name in enumerate([h.GEMM, h.ADD, SOFTMAX] * 4 + [h.GEMM], 1):
        process.kernel(name, at * MS, (at + 1) * MS)
    assert on_scores_ms(traceutil.attribute(write(timeline), window="all")) == pytest.approx(8)


def test_capped_scores_are_not_sent_to_a_function_that_cannot_cap_them(run):
    fix = run(h.GEMM, TANH, SOFTMAX).findings.set_index("id").fix[FINDING]
    assert "flex_attention" in fix
    assert "scaled_dot_product_attention" not in fix


def test_the_scores_are_what_a_real_runs_author_marked(traces):
    # Autograd's sequence numbers carry these ranges over to the backward pass.
    marked = {"computing attention scores", "masking", "computing softmax", "final matmul"}
    result = traceutil.attribute(traces / "nsys/cs336_small_a100_shapes.sqlite")
    ms = {True: 0, False: 0}
    for kernel in result.kernels[result.kernels.owner == "memory_bound"].itertuples():
        for place in kernel.places:
            agrees = (place["range"] in marked) == (kernel.context == "attention")
            ms[agrees] += place["points"] / kernel.points * kernel.ms_per_step
    assert ms[False] < 0.05 * on_scores_ms(result)


def test_a_real_runs_scores_take_the_time_of_the_operators_of_their_size(traces):
    path = traces / "nsys/cs336_context_sweep/context2048.sqlite"
    with closing(sqlite3.connect(f"file:{path}?mode=ro&immutable=1", uri=True)) as con:
        (ns,) = con.execute("""
            SELECT sum(kernel.end - kernel.start)
            FROM CUPTI_ACTIVITY_KIND_KERNEL kernel
            JOIN CUPTI_ACTIVITY_KIND_RUNTIME call USING (correlationId)
            JOIN StringIds name ON name.id = demangledName
            WHERE name.value NOT LIKE '%gemm%' AND EXISTS (
                SELECT 1 FROM NVTX_EVENTS range
                WHERE range.text LIKE '%[4, 12, 2048, 2048]%'
                    AND call.start BETWEEN range.start AND range.end
            )""").fetchone()
    result = traceutil.attribute(path)
    assert on_scores_ms(result) == pytest.approx(ns / 1e6, rel=0.01)
    assert list(result.plan.finding[:2]) == ["precision.gemm", FINDING]
    assert "on attention's scores" in helpers.traceutil("kernels", path).stdout
