"""What a planted change is put down to, also beside a loss that both sides have."""

from itertools import count

import pytest

import traceutil
from fixtures import transformer
from fixtures.kineto import write_kineto
from fixtures.pipeline import pipeline_run
from fixtures.stalls import Stall
from fixtures.timeline import Group, Message, Tensor, Timeline
from fixtures.training import training_run
from fixtures.transformer import Model
from tests.analysis.helpers import (
    ADD,
    ALL_GATHER,
    ALL_REDUCE,
    FP8_GEMM,
    FP32_GEMM,
    GEMM,
    MS,
    US,
    one_gpu,
    prompt,
)
from tests.replay import test_unfused_attention as attention


@pytest.fixture
def after_a_gemm(tmp_path):
    """The GEMM runs for the first 10 ms. Each kernel is a name, two times and perhaps a message."""
    folders = count()

    def attribute(*kernels):
        timeline, process = one_gpu()
        prompt(process, GEMM, MS, 11 * MS)
        for name, start, end, *message in kernels:
            more = {"message": message[0]} if message else {}
            prompt(process, name, (1 + start) * MS, (1 + end) * MS, stream=21, **more)
        paths = write_kineto(timeline, tmp_path / str(next(folders)))
        return traceutil.attribute(paths, num_steps=1)

    return attribute


def all_reduce(start, end, elements=10**7, ranks=2):
    message = Message("all_reduce", Group(0, tuple(range(ranks))), elements, elements)
    return ALL_REDUCE, start, end, message


@pytest.mark.parametrize(
    ("kernels", "expected"),
    [
        ([all_reduce(9, 13)], "compute hid 75% of communication, and now hides 25%."),
        (
            [all_reduce(7, 15)],
            "all-reduce ran for 4.00 ms in all and now runs for 8.00, in as many calls, "
            "for the same bytes, with any waiting",
        ),
        ([all_reduce(7, 15, elements=2 * 10**7)], "in as many calls, for 2.00× the bytes"),
        ([all_reduce(7, 15, ranks=8)], "for the same bytes, among 8 ranks, not 2"),
        ([all_reduce(7, 11), all_reduce(11, 15)], "in 2 calls, not 1, for 2.00× the bytes"),
        ([all_reduce(7, 11), (ALL_GATHER, 11, 16)], "all-gather is new, at 5.00 ms."),
        ([], "only BEFORE communicates on the GPU."),
    ],
)
def test_overlap_is_blamed_only_where_less_is_hidden(after_a_gemm, kernels, expected):
    causes = traceutil.diff(after_a_gemm(all_reduce(7, 11)), after_a_gemm(*kernels)).causes
    assert expected in causes.set_index("id").explanation["comm.unsplit"]


def test_the_experts_new_all_gather_is_named(traces):
    # Only the mxfp8 trace holds ncclDevKernel_AllGather; the other's all-to-all runs as SendRecv.
    pair = (traces / f"torch/moe_ep_b200_{each}.json.gz" for each in ("bf16", "mxfp8"))
    change = traceutil.diff(*pair)
    assert "all-gather is new" in change.causes.set_index("id").explanation["comm.unsplit"]
    assert {name for name in change.kinds.name if name.startswith("comm")} == {
        "comm.all_gather",
        "comm.all_to_all",
    }


def test_a_compiled_kernel_is_the_same_under_another_number(after_a_gemm):
    before = after_a_gemm(("triton_poi_fused_mul_1", 10, 11), ("triton_poi_fused_add_9", 11, 13))
    after = after_a_gemm(("triton_poi_fused_mul_1", 10, 11), ("triton_poi_fused_add_10", 11, 17))
    change = traceutil.diff(before, after)
    assert "mostly the same kernels, which take longer" in change.causes.explanation[0]
    deltas = change.kernels.set_index("name").delta_ms
    assert (deltas["triton_poi_fused_add_N"], deltas["triton_poi_fused_mul_1"]) == pytest.approx(
        (4, 0)
    )
    assert "triton_poi_fused_add_10" in set(change.after.kernels.short_name)


@pytest.mark.parametrize(
    ("blocks", "ms", "ending"),
    [
        (400, 4, "take longer, on larger grids."),
        (110, 4, "take longer."),
        (50, 0.5, "take less time, on smaller grids."),
    ],
)
def test_more_work_is_told_from_slower_kernels(tmp_path, blocks, ms, ending):
    def run(name, blocks, ms):
        timeline, process = one_gpu()
        prompt(process, ADD, MS, MS + int(ms * MS), blocks=blocks)
        return traceutil.attribute(write_kineto(timeline, tmp_path / name), num_steps=1)

    causes = traceutil.diff(run("before", 100, 1), run("after", blocks, ms)).causes
    assert causes.explanation[0].endswith(ending)


@pytest.mark.parametrize(
    ("end", "start"),
    [
        (11, "new kernels run"),
        (14, "those that run on both sides take 4.00 times as long a call, and new kernels run"),
    ],
)
def test_new_kernels_do_not_hide_that_the_old_ones_slowed(after_a_gemm, end, start):
    other = ADD.replace("CUDAFunctor_add", "MulFunctor")
    after = after_a_gemm((ADD, 10, end), (other, end, 20))
    causes = traceutil.diff(after_a_gemm((ADD, 10, 11)), after).causes
    assert f"ms a step: {start}" in causes.explanation[0]


def test_one_call_that_stayed_does_not_stand_for_the_many_that_went(traces):
    # nvjet_tst_128x256…NNN goes from 61 calls to 1, and the others that stay keep their pace.
    pair = (traces / f"nsys/vit_h100_{each}.sqlite" for each in ("3_bf16", "ddp2_fp16"))
    assert not traceutil.diff(*pair).causes.explanation.str.contains("as long a call").any()


def test_a_few_unmatched_calls_do_not_hide_a_straggler(traces):
    # Both folders hold every rank, and slow_gpu's rank 0 was slowed on purpose.
    change = traceutil.diff(traces / "pipelines/heavy_last_stage", traces / "pipelines/slow_gpu")
    assert change.after.ledger.set_index("id").points["comm.unsplit"] > 0
    assert "rows_merged" not in set(change.warnings.code)
    assert change.causes.set_index("id").title["comm.wait"].startswith("Waiting for rank 0")


@pytest.fixture
def compared(tmp_path):
    folders = count()

    def diff(*timelines, **settings):
        sides = (write_kineto(each, tmp_path / str(next(folders))) for each in timelines)
        return traceutil.diff(*sides, **settings)

    return diff


def job(**changes):
    return training_run(**{"ranks": 4, **changes}).timeline


SLOW_LOADER = Stall("data_loading", 12 * MS, ranks=[1])


@pytest.mark.parametrize(
    ("new", "title"),
    [
        ({"stalls": [SLOW_LOADER, Stall("gc", 8 * MS, ranks=[3])]}, "3 (garbage collection)"),
        ({"stalls": [SLOW_LOADER], "slowdown": {1: 1.25}}, "1 (slower kernels)"),
    ],
)
def test_an_old_straggler_is_not_blamed_for_a_new_delay(compared, new, title):
    change = compared(job(moe=True, stalls=[SLOW_LOADER]), job(moe=True, **new))
    assert change.causes.title[0] == f"Waiting for rank {title}"
    assert traceutil.diff(change.after, change.before).causes.title[0] == change.causes.title[0]


def test_no_rank_is_named_where_each_takes_its_turn(compared):
    stalls = [Stall("gc", 9 * MS, ranks=[at], steps=[at]) for at in range(4)]
    cause = compared(job(steps=4), job(steps=4, stalls=stalls)).causes.iloc[0]
    assert cause.id == "comm.wait"
    assert "no single rank" in cause.explanation


def test_a_bubble_is_put_down_to_the_stage_that_causes_it(compared, monkeypatch):
    even, layer = pipeline_run("1f1b"), transformer.layer

    def doubled_on_the_last(rank, model):
        return layer(rank, model) + (layer(rank, model) if rank.process.rank == 3 else [])

    monkeypatch.setattr(transformer, "layer", doubled_on_the_last)
    cause = compared(even.timeline, pipeline_run("1f1b").timeline).causes.iloc[0]
    assert (cause.id, cause.title) == ("comm.bubble", "Waiting for stage 3 (heavy stage)")


def test_interleaving_hides_no_bubble(compared):
    plain, interleaved = pipeline_run("1f1b", model=Model(layers=2)), pipeline_run("interleaved")
    cause = compared(plain.timeline, interleaved.timeline).causes.iloc[0]
    assert cause.id == "comm.bubble"
    assert "the stages send and receive in" in cause.explanation


@pytest.mark.parametrize(
    "kernels", [[(FP32_GEMM, 10, 22)], [(FP32_GEMM, 10, 18), (FP32_GEMM, 18, 26)]]
)
def test_a_mixture_that_shifts_is_no_change_of_precision(after_a_gemm, kernels):
    change = traceutil.diff(after_a_gemm((FP32_GEMM, 10, 18)), after_a_gemm(*kernels))
    assert change.causes.title[0] == "GEMMs"


def test_a_part_that_moves_to_fp8_is_named(after_a_gemm):
    wide, narrow = after_a_gemm((GEMM, 10, 20)), after_a_gemm((FP8_GEMM, 10, 15))
    assert traceutil.diff(wide, narrow).causes.title[0] == "GEMMs (now partly in fp8)"
    assert traceutil.diff(narrow, wide).causes.title[0] == "GEMMs (no longer partly in fp8)"


def test_fp8_is_not_the_cause_of_a_slowdown(after_a_gemm):
    more = after_a_gemm((GEMM, 10, 20), (FP8_GEMM, 20, 28))
    assert "fp8" not in traceutil.diff(after_a_gemm((GEMM, 10, 15)), more).causes.title[0]


def test_the_host_code_that_grew_is_named_and_not_the_largest(compared):
    def run(**ms):
        timeline, process = one_gpu()
        prompt(process, GEMM, MS, 2 * MS)
        start = 2 * MS
        for name, each in ms.items():
            process.range(name, start, start + each * MS - 10 * US)
            start += each * MS
            prompt(process, GEMM, start, start + US)
        return timeline

    change = compared(run(update_ema=20), run(update_ema=20, log_metrics=12), num_steps=1)
    assert change.causes.explanation[0].endswith("most of the change is in log_metrics.")


def test_a_rare_stall_is_named_although_it_is_the_noise(compared):
    stalled = job(ranks=1, steps=6, stalls=[Stall("gc", 200 * MS, steps=[3])])
    change = compared(job(ranks=1, steps=6), stalled)
    assert change.verdict == "within_noise"
    text = " ".join(change.render().split())
    assert "1. Idle time (garbage collection): +33.3 ms" in text
    assert "in 1 of AFTER's 6 steps" in text


def test_a_lone_gpu_is_not_said_to_communicate(compared):
    assert "job_size_unknown" not in set(compared(job(ranks=1), job()).warnings.code)


def test_other_ranks_of_one_run_have_no_causes(traces):
    folder = traces / "pipelines/slow_gpu"
    assert "1. " not in traceutil.diff(folder, folder / "rank0.json.gz").render()


def test_every_table_sums_to_the_change_in_mfu(compared):
    change = compared(job(ranks=1), job(ranks=1, model=Model(batch=16)))
    totals = [line.split()[-1] for line in change.render().splitlines() if line[:5] == "Step "]
    assert len(totals) == 4
    assert set(totals) == {f"{change.after.mfu - change.before.mfu:+.2f}"}


def test_recomputation_is_told_from_a_deeper_model(compared, monkeypatch):
    plain, deeper, layer = job(ranks=1), job(ranks=1, model=Model(layers=4)), transformer.layer

    def checkpointed(rank, model):
        again = transformer._node(rank, "CheckpointFunctionBackward", lambda: layer(rank, model))
        return [*layer(rank, model), again]

    monkeypatch.setattr(transformer, "layer", checkpointed)
    assert compared(plain, job(ranks=1)).causes.title[0] == "GEMMs (recomputation)"
    assert compared(plain, deeper).causes.title[0] == "GEMMs"


def test_fusing_attention_is_one_cause(compared):
    projection, bmm, softmax = attention.MM, attention.BMM, attention.SOFTMAX
    unfused = attention.layers_of(projection, bmm, ADD, softmax, bmm)
    change = compared(unfused, attention.layers_of(projection, attention.FLASH), num_steps=1)
    cause = change.causes.iloc[0]
    assert cause.title == "Attention and GEMMs (attention now fused)"
    assert cause.delta_ms == pytest.approx(4 * (1 - 4))
    assert "8.00 ms of passes over its scores" in cause.explanation


def test_the_kind_that_holds_the_change_is_named(after_a_gemm):
    adam = "void at::native::multi_tensor_apply_kernel<FusedAdamMathFunctor<float>>(int)"
    before, after = (after_a_gemm((ADD, 10, 20), (adam, 20, end)) for end in (25, 21))
    title = traceutil.diff(before, after).causes.title[0]
    assert title == "Memory-bound kernels (mostly optimizer)"


def test_kernels_that_cancel_are_not_named_as_the_cause(after_a_gemm):
    cast = "void at::native::vectorized_elementwise_kernel<8, at::native::{}_copy_kernel_cuda>(int)"
    update = "void at::native::multi_tensor_apply_kernel<{}Functor<float>>(int)"
    before = after_a_gemm((cast.format("bfloat16"), 10, 20), (update.format("FusedAdam"), 20, 21))
    after = after_a_gemm((cast.format("float16"), 10, 20), (update.format("UnaryOp"), 20, 25))
    explanation = traceutil.diff(before, after).causes.explanation[0]
    assert "optimizer kernels went from 1.00 to 5.00 ms" in explanation
    assert "UnaryOpFunctor" in explanation
    assert "float16" not in explanation


def test_a_compilers_attention_is_not_called_fused(after_a_gemm):
    before = after_a_gemm((attention.FLASH, 10, 12))
    after = after_a_gemm(("triton_tem_fused_flex_attention_3", 10, 15))
    assert traceutil.diff(before, after).causes.title[0] == "Attention"


def test_a_fifth_of_a_wait_does_not_explain_it(traces, tmp_path):
    # From step 4 to 5, rank 2's kernels grow by 2.2 ms, and the wait for it by 11.
    for name, step in ("before", 4), ("after", 5):
        result = traceutil.attribute(traces / "torch/dlrm_v100_4rank_stall", steps=str(step))
        (tmp_path / f"{name}.json").write_text(result.render("json"))
    text = " ".join(
        traceutil.diff(tmp_path / "before.json", tmp_path / "after.json").render().split()
    )
    assert "Waiting for rank 2" in text
    assert "kernels are slower" not in text


def test_one_stall_is_named_although_both_sides_have_some_of_its_row(tmp_path):
    sides = []
    for stall_ms in 0, 300:
        timeline, process = one_gpu()
        now = MS
        for step in range(6):
            start = now
            prompt(process, GEMM, now + 10 * US, now + 20 * MS)
            now += (22 + stall_ms * (step == 3)) * MS
            prompt(process, GEMM, now, now := now + 20 * MS)
            process.range(f"step {step}", start, now)
        sides.append(traceutil.attribute(write_kineto(timeline, tmp_path / str(stall_ms))))
    page = traceutil.diff(*sides).render("markdown")
    assert "Inconclusive" in page
    assert "(long host code): +50.0 ms" in page


def test_slower_kernels_are_named_although_pauses_make_the_steps_uneven(tmp_path):
    sides = []
    for work_ms in 20, 30:
        timeline, process = one_gpu()
        now = MS
        for step, pause_ms in enumerate([2, 60, 2, 60, 2, 60]):
            start, now = now, now + (pause_ms + work_ms) * MS
            prompt(process, GEMM, start + pause_ms * MS, now)
            process.range(f"step {step}", start, now)
        sides.append(traceutil.attribute(write_kineto(timeline, tmp_path / str(work_ms))))
    page = traceutil.diff(*sides).render("markdown")
    assert "Inconclusive" in page
    assert "1. GEMMs: +10.0 ms" in page


def test_many_tiny_calls_are_not_the_cause_of_what_longer_kernels_add(traces):
    # DDP adds 201 multiplications of 0.5 ms in all, and the compiled kernels take 1.1 ms longer.
    sides = (traces / f"nsys/vit_h100_{name}.sqlite" for name in ("4_bf16_compile", "ddp2_fp16"))
    causes = traceutil.diff(*sides).causes.set_index("id")
    assert "the same kernels, which take longer" in causes.explanation["memory_bound"]


def test_twice_the_work_is_noticed_though_shapes_count_only_a_part(traces):
    # Sequences of 16,384 tokens, and then of 32,768.
    short, long = "nanogpt_h100_8rank/rank0", "nanogpt_h100_overlap_before"
    short, long, alike = (
        traceutil.attribute(traces / f"torch/{name}.json.gz")
        for name in (short, long, "nanogpt_h100_overlap_after")
    )
    assert "step times are of different work" in " ".join(repr(traceutil.diff(short, long)).split())
    assert "different_work" not in set(traceutil.diff(long, alike).warnings.code)


def gemms(name, ms, ranks=1, rows=4096):
    timeline = Timeline()
    for _ in range(ranks):
        process = timeline.process()
        operands = Tensor((rows, 4096)), Tensor((4096, 4096))
        process.operator("aten::mm", MS - 10 * US, MS + US, args=operands)
        prompt(process, name, MS, (1 + ms) * MS)
    return timeline


@pytest.mark.parametrize(
    ("before", "after_ms", "sign"),
    [
        ((GEMM, 10), 11, None),
        ((GEMM, 10), 8, "More GPUs seldom"),
        ((FP32_GEMM, 10), 11, "another precision"),
    ],
)
def test_scaling_is_doubted_where_more_than_the_count_changed(compared, before, after_ms, sign):
    after = gemms(GEMM, after_ms, ranks=2)
    warnings = compared(gemms(*before), after, num_steps=1).warnings
    doubts = list(warnings.message[warnings.code == "not_only_scaling"])
    assert [sign in each for each in doubts] == [True] * bool(sign)


def test_an_even_mix_of_precisions_is_no_change_of_them(compared):
    sides = gemms(FP8_GEMM, 10), gemms(FP8_GEMM, 10, ranks=2)
    for side, us in zip(sides, (9800, 10_200), strict=True):
        for process in side.processes:
            prompt(process, "sm90_xmma_gemm_bf16bf16_bf16f32", 11 * MS, 11 * MS + us * US)
    assert "not_only_scaling" not in set(compared(*sides, num_steps=1).warnings.code)


@pytest.mark.parametrize("rows", [4096, 8192])
def test_new_kernels_on_new_shapes_are_said_to_be(compared, rows):
    after = gemms(GEMM.replace("128x256", "256x128"), 20, rows=rows)
    causes = compared(gemms(GEMM, 10), after, num_steps=1).causes
    assert ("on other shapes" in " ".join(causes.explanation)) == (rows != 4096)
