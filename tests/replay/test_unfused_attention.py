"""Which kernels pass over attention's scores, and what fusing them gains."""

import sqlite3
from contextlib import closing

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
TOP_K = "void at::native::sbtopk::gatherTopK<float, unsigned int, 2, false>(int)"
INDEX = "void at::native::index_elementwise_kernel<128, 4>(long)"
CONV = "sm90_xmma_fprop_implicit_gemm_bf16bf16_bf16f32_f32_nhwckrsc_nhwc"


@pytest.fixture
def run(write, profiler):
    """Repeats a layer of 1 ms kernels, each a name or a name and its grid."""

    def attribute(*layer, layers=4):
        timeline, process = h.one_gpu()
        for index, each in enumerate([*layer * layers, h.GEMM]):
            name, blocks = each if isinstance(each, tuple) else (each, 1)
            launch = (MS - 500 * US + 4 * index * US, MS - 498 * US + 4 * index * US)
            start = (1 + index) * MS
            process.kernel(name, start, start + MS, launch=launch, blocks=blocks)
        return traceutil.attribute(write(timeline, profiler), window="all")

    return attribute


def on_scores_ms(result):
    return result.kernels[result.kernels.context == "attention"].ms_per_step.sum()


@pytest.mark.parametrize(
    "softmax", [[SOFTMAX], [MASKED_SOFTMAX], [SOFTMAX_BACKWARD], [EXP, SUM], [ARANGE, SOFTMAX]]
)
def test_all_that_lies_between_attentions_gemms_is_on_its_scores(run, softmax):
    # The same kernel adds the mask, and twice something else.
    result = run(h.GEMM, h.ADD, *softmax, h.GEMM, h.ADD, h.ADD)
    scores_ms, whole_ms = 4 * (1 + len(softmax)), 4 * (5 + len(softmax)) + 1
    assert on_scores_ms(result) == pytest.approx(scores_ms)
    after = result.findings.set_index("id").step_ms_after
    assert after[FINDING] == pytest.approx(whole_ms - 0.9 * scores_ms, abs=0.05)
    assert after["memory_bound.unfused"] == pytest.approx(whole_ms - 4, abs=0.05)
    assert result.plan.step_ms.min() == pytest.approx(whole_ms - 0.9 * scores_ms - 4, abs=0.05)


@pytest.mark.parametrize(
    "layer",
    [
        [h.GEMM, _WARP.format("forward", "10, true, false")],
        [h.GEMM, _WARP.format("forward", "(int)10, (bool)1, (bool)0")],
        [h.GEMM, EXP, SUM, LOG],
        [h.GEMM, EXP],
        [CONV, EXP, SUM],
    ],
)
def test_a_loss_is_not_attention_however_often_it_runs(run, layer):
    assert FINDING not in set(run(*layer, layers=8).findings.id)


@pytest.mark.parametrize("routing", [TOP_K, INDEX])
def test_a_routers_softmax_is_not_attentions(run, routing):
    result = run(h.GEMM, SOFTMAX, h.GEMM, h.GEMM, SOFTMAX, routing, h.ADD)
    assert on_scores_ms(result) == pytest.approx(4)
    assert "takes 4.00 ms" in result.findings.set_index("id").evidence[FINDING]


def test_a_softmax_in_a_models_head_is_not_attention(run):
    assert FINDING not in set(run(h.GEMM, SOFTMAX, layers=3).findings.id)


def test_beside_indexing_only_the_softmax_counts(run):
    result = run(h.GEMM, INDEX, h.ADD, SOFTMAX)
    assert "takes 4.00 ms" in result.findings.set_index("id").evidence[FINDING]


@pytest.mark.parametrize(("size", "rows", "ms"), [(900, 30, 16), (900, 5, 8), (70, 30, 8)])
def test_a_written_out_softmaxs_gradient_repeats_both_its_grids(run, size, rows, ms):
    result = run(h.GEMM, (EXP, 900), (SUM, 30), h.GEMM, (h.ADD, size), (SUM, rows))
    assert on_scores_ms(result) == pytest.approx(ms)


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
