"""Formulas for operators that only a GPU runs, and arguments that cannot be counted."""

import random

import pytest

from tests.flops.operator_store import T, counted, op, store
from traceutil.flops.operators import (
    attention,
    conv,
    engine_attention,
    gemm,
    recurrent,
    traffic,
    transformer_engine,
)

FP8, FP4 = "c10::Float8_e4m3fn", "c10::Float4_e2m1fn_x2"
N = None


def one(call, causal=None):
    (row,) = counted(call, causal=causal)
    return row


def test_a_product_with_a_bias():
    row = one(op("aten::addmm", T(5), T(2, 3), T(3, 5), 1, 1))
    assert (row.family, row.description, row.precision) == ("gemm", "2×3×5", "bf16")
    assert (row.m, row.k, row.n, row.batch, row.flops, row.caveat) == (2, 3, 5, 1, 60, None)
    assert (row.elements, row.bytes) == (5 + 6 + 15 + 10, 72)


def test_nvtx_labels_give_elements_but_no_bytes():
    row = one(op("aten::bmm", T(7, 2, 3), T(7, 3, 5), nvtx=True))
    assert (row.flops, row.elements, row.bytes, row.precision) == (420, 7 * 31, None, None)


def test_products():
    fp8 = T(2, 3, dtype=FP8), T(3, 5, dtype=FP8)
    int8 = T(2, 3, dtype="signed char"), T(3, 5, dtype="signed char")
    rows = counted(
        op("aten::_scaled_mm", *fp8, N, N, N, N, 15, False),
        op("aten::_scaled_mm_v2", T(2, 3, dtype=FP4), T(3, 5, dtype=FP4), *[N] * 7, 6),
        op("aten::_int_mm", *int8),
        op("aten::addbmm", T(2, 5), T(7, 2, 3), T(7, 3, 5)),
        op("aten::addmv", T(2), T(2, 3), T(3)),
        op("triton_tem_fused_addmm_gelu_t_3", T(5), T(2, 3), T(5, 3), T(2, 5)),
        op("triton_tem_fused_bmm_0", T(7, 2, 3), T(7, 3, 5), T(7, 2, 5)),
    )
    assert [(row.flops, row.precision, row.bytes) for row in rows] == [
        (60, "fp8", 21 + 2 * 10),
        (120, "fp4", 21 + 4 * 10),
        (60, "int8", 21 + 4 * 10),
        (420, "bf16", 2 * (7 * 21 + 10)),
        (12, "bf16", 2 * (6 + 3 + 2)),
        (60, "bf16", 62),
        (420, "bf16", 7 * 62),
    ]


def test_a_templates_operand_is_recorded_as_its_buffer():
    rows = counted(
        op("triton_tem_fused_mm_transpose_view_4", T(2, 4, 3, 2), T(8, 5), T(6, 5)),
        op("triton_tem_fused_cat_mm_t_view_17", T(2, 3, 8), T(6, 5), T(8, 5)),
        op("triton_tem_fused_mm_slice_1", T(2, 3, 16), T(8, 5), T(6, 5)),
    )
    assert [row.flops for row in rows] == [2 * 6 * 8 * 5] * 2


def test_each_row_of_a_grouped_product_meets_one_group():
    offsets = T(4, dtype="int")
    rows = counted(
        op("aten::_grouped_mm", T(20, 3), T(4, 3, 5), offsets),
        op("aten::_grouped_mm", T(3, 20), T(20, 5), offsets),
        op("aten::_scaled_grouped_mm", T(4, 5, 3), T(3, 20), N, N, offsets),
        op("aten::_grouped_mm", T(4, 5, 3), T(4, 3, 5)),
    )
    assert [row.flops for row in rows] == [600] * 4
    assert [row.caveat is None for row in rows] == [False, False, False, True]


Q, KV = T(2, 8, 100, 16), T(2, 2, 100, 16)
HEADS_FIRST = Q, KV, KV
SEQUENCE_FIRST = T(2, 100, 8, 16), T(2, 100, 2, 16), T(2, 100, 2, 16)
PACKED = T(200, 8, 16), T(200, 2, 16), T(200, 2, 16)
OFFSETS = T(3, dtype="int")
SQUARE = 4 * 2 * 8 * 100 * 100 * 16
SDPA = "aten::_scaled_dot_product_"


@pytest.mark.parametrize("causal", [False, True])
def test_forward_attention(causal):
    rows = counted(
        op(f"{SDPA}flash_attention", *HEADS_FIRST, 0.0, causal, False, 0.25),
        op(f"{SDPA}efficient_attention", *HEADS_FIRST, N, not causal, 0.0, causal, 0.25),
        op(f"{SDPA}cudnn_attention", *HEADS_FIRST, N, not causal, 0.0, causal, False),
        op("aten::_flash_attention_forward", *SEQUENCE_FIRST, N, N, 100, 100, 0.0, causal, False),
        op("aten::_efficient_attention_forward", *SEQUENCE_FIRST, *[N] * 5, 0.0, +causal, True),
        op("flash_attn::_flash_attn_forward", *SEQUENCE_FIRST, 0.0, 0.25, causal, -1, -1, 0.0),
        op("flash_attn::_flash_attn_varlen_forward", *PACKED, OFFSETS, OFFSETS, 100, 100, causal),
        op("flash_attn_3::fwd", *SEQUENCE_FIRST, *[N] * 20, 0.25, causal, -1, -1, 0, 0.0, True),
        causal=not causal,
    )
    assert [(row.flops, row.caveat) for row in rows] == [(SQUARE / (1 + causal), None)] * 8
    assert {row.description for row in rows} == {"b2 h8/2 s100 d16" + " causal" * causal}
    assert {row.bytes for row in rows} == {2 * 2 * (8 + 2 + 2 + 8) * 100 * 16}


@pytest.mark.parametrize("causal", [False, True])
def test_backward_attention_recomputes_its_scores(causal):
    heads_first, sequence_first = (Q, *HEADS_FIRST), (SEQUENCE_FIRST[0], *SEQUENCE_FIRST)
    rows = counted(
        op(f"{SDPA}flash_attention_backward", *heads_first, *[N] * 4, 100, 100, 0.0, causal),
        op(f"{SDPA}efficient_attention_backward", *heads_first, *[N] * 6, [True] * 4, causal),
        op(f"{SDPA}cudnn_attention_backward", *heads_first, *[N] * 7, 100, 100, 0.0, causal),
        op("aten::_flash_attention_backward", *sequence_first, *[N] * 4, 100, 100, 0.0, causal),
        op("aten::_efficient_attention_backward", *sequence_first, *[N] * 10, +causal, False),
        op("flash_attn::_flash_attn_backward", *sequence_first, *[N] * 7, causal, -1, -1),
        op("flash_attn_3::bwd", *sequence_first, *[N] * 12, causal, -1, -1),
    )
    forward = SQUARE / (1 + causal)
    assert [(row.flops, row.rescored_flops) for row in rows] == [(2.5 * forward, forward / 2)] * 7


@pytest.mark.parametrize(
    ("queries", "keys", "causal", "left", "right"),
    [(400, 400, True, 100, 0), (400, 400, False, 50, 70), (300, 500, True, -1, -1),
     (500, 300, True, -1, -1), (400, 400, True, 999, 0)],
)  # fmt: skip
def test_masks_agree_with_counting_scores_one_by_one(queries, keys, causal, left, right):
    def seen(offset):
        return (left < 0 or offset >= -left) and offset <= (0 if causal else right)

    scores = sum(seen(k - q - keys + queries) for q in range(queries) for k in range(keys))
    q, kv = T(1, queries, 1, 1), T(1, keys, 1, 1)
    row = one(op("flash_attn::_flash_attn_forward", q, kv, kv, 0.0, 1.0, causal, left, right))
    assert row.flops / 4 == pytest.approx(scores, abs=queries)


def test_an_unrecorded_causal_flag_gives_an_upper_bound_unless_the_user_knows():
    call = op(f"{SDPA}flash_attention", *HEADS_FIRST, 0.0, True, nvtx=True)
    assert one(call).flops == SQUARE
    assert "causal" in one(call).caveat
    assert (one(call, causal=True).flops, one(call, causal=True).caveat) == (SQUARE / 2, None)


def test_a_forward_convolution_without_scalars_takes_its_size_from_the_gradient():
    data, weight = T(2, 6, 8, 8), T(4, 3, 3, 3)
    forward = op("aten::convolution", data, weight, nvtx=True)
    backward = op("aten::convolution_backward", T(2, 4, 4, 4), data, weight, nvtx=True)
    other_stride = op("aten::convolution_backward", T(2, 4, 8, 8), data, weight, nvtx=True)
    each = 2 * 2 * 16 * 108
    rows = counted(forward, backward)
    assert [(row.flops, row.caveat is None) for row in rows] == [(each, True), (2 * each, False)]
    assert counted(forward) == []
    assert len(counted(forward, backward, other_stride)) == 2


def test_convolution_back_ends_order_their_scalars_differently():
    data, weight = T(2, 4, 9, 9), T(4, 4, 3, 3)
    stride, padding, one_each = [2, 2], [0, 0], [1, 1]
    rows = counted(
        op("aten::cudnn_convolution", data, weight, padding, stride, one_each, 1),
        op("aten::miopen_convolution", data, weight, N, padding, stride, one_each, 1),
        op("aten::cudnn_convolution_relu", data, weight, N, stride, padding, one_each, 1),
        op("aten::cudnn_convolution_transpose", data, weight, padding, [1, 1], stride, [1, 1], 1),
    )
    assert [row.flops for row in rows] == [2 * 2 * 16 * 144] * 3 + [2 * 2 * 81 * 144]
    assert rows[3].description == "b2 c4→4 9×9→20×20 k3×3 transposed fwd"


def test_transformer_engine_takes_backward_sizes_from_the_forward_call():
    gathered, scattered = T(8, 2, 16), T(4, 2, 32)
    rows = counted(
        op("_LayerNormLinear", scattered, T(32), N, T(16, 32), sequence=5),
        op("_Linear", T(32, 16), gathered, N, sequence=6),
        op("_Linear", T(3, 7), T(1, 7), sequence=6, process=1),
        op("_LinearBackward", scattered, sequence=6, thread=2),
        op("_LayerNormLinearBackward", gathered, sequence=5, thread=2),
        op("_LinearBackward", scattered, sequence=99, thread=2),
    )
    each = 2 * 16 * 16 * 32
    assert [row.flops for row in rows] == [each, each, 2 * each, 2 * each, 42]
    assert [row.caveat is None for row in rows] == [True, True, False, False, False]
    assert {row.precision for row in rows} == {None}


def test_transformer_engine_modules():
    rows = counted(
        op("_LayerNormMLP", T(10, 8), T(8), N, T(64, 8), N, T(8, 32)),
        op("_GroupedLinear", T(10, 8), True, T(5, 8), T(5, 8), T(5, 8)),
        op("_GroupedLinear", T(10, 8), T(2), N, T(10, 5), T(10, 8), T(5, 8), T(5, 8), T(5), T(5)),
        op("tex_ts::te_gemm_ts", T(5, 8), *[N] * 4, T(10, 8), *[N] * 4, T(10, 5)),
    )
    assert [row.flops for row in rows] == [2 * 10 * 8 * (64 + 32), 800, 800, 800]


@pytest.mark.parametrize("leading", [(2, 100), (100, 2)])
def test_transformer_engine_attention_in_either_layout(leading):
    operands = [T(*leading, 8, 16)] * 3
    rows = counted(
        op("FusedAttnFunc", True, 100, 100, OFFSETS, OFFSETS, N, N, *operands, sequence=1),
        op("FusedAttnFuncBackward", operands[0], sequence=1),
        causal=True,
    )
    assert [row.flops for row in rows] == [SQUARE / 2, 2.5 * SQUARE / 2]


def test_work_that_the_arguments_do_not_determine_is_left_out():
    assert not counted(
        op("flash_attn::_flash_attn_varlen_forward", PACKED[0], KV, KV, OFFSETS, OFFSETS, 100, 100),
        op("flash_attn_3::fwd", *SEQUENCE_FIRST, *[N] * 8, T(2, dtype="int"), True),
        op("triton_tem_fused_flex_attention_mm_0", T(2, 3), T(3, 5), T(2, 5)),
        op("triton_tem_fused_add_mm_0", T(2, 3), T(3, 5), T(2, 5), T(2, 5)),
        op("aten::mm", T(2, 3), T(4, 5)),
        op("aten::mm", T(0, 3), T(3, 5)),
        op("aten::mm", T(2, 3, dtype="c10::complex<float>"), T(3, 5)),
    )


def test_odd_arguments_never_crash():
    rng = random.Random(0)
    scalars = [N, True, False, 0, -1, 1, 2, 10**17, "nan", [0], [1], [2, 2], [True, False], "[²]"]

    def argument(rank):
        if rng.random() < 0.3:
            return rng.choice(scalars)
        sizes = [1, 2, 2, 2, 2, 2, 2, 3, 2**30] if rng.random() < 0.9 else [0, -1, 2**70, "s0", [1]]
        return T(*rng.choices(sizes, k=rank if rng.random() < 0.8 else rng.randrange(6)))

    modules = (gemm, conv, recurrent, attention, transformer_engine, engine_attention, traffic)
    templates = ["triton_tem_fused_mm_0", *["triton_tem_fused_flex_attention_0"] * 9]
    names = [*(name for module in modules for name in module.RULES), *templates]
    calls = [
        op(name, *(argument(rank) for _ in range(rng.randrange(14))), sequence=0)
        for rank in (2, 3, 4) * 6
        for name in names
    ]
    for dims in ("", "{}", "[[", "null", "[" * 9999):
        calls.append(op("aten::mm"))
        calls[-1].shape = {"dims": dims, "types": dims, "scalars": dims}
    rows = counted(*calls) + counted(*calls, doc_lengths=(1, 3), cp=2)
    assert rows
    assert all(row.flops >= 0 for row in rows)


def test_memory_traffic():
    x, wide = T(10, 4), T(4, dtype="float")
    calls = {
        "aten::mul": ((x, wide, x), 80 + 16 + 160),
        "aten::add_": ((x, wide, 1), 80 + 16 + 80),
        "aten::copy_": ((T(10, 4, dtype="float"), x, False), 160 + 80),
        "aten::gt": ((x, 0), 80 + 40),
        "aten::_softmax": ((x, -1, True), 80 + 160),
        "aten::native_layer_norm_backward": ((x, x, [4], T(10), T(10)), 3 * 80),
        "aten::sum": ((x, [1]), 80),
    }
    unknown = op("aten::gelu", x, nvtx=True), op("aten::view", x, [40])
    with store(*(op(name, *arguments) for name, (arguments, _) in calls.items()), *unknown) as con:
        found = con.sql("SELECT text, bytes FROM operator_traffic JOIN label USING (name_id)")
        assert dict(found.fetchall()) == {name: size for name, (_, size) in calls.items()}
