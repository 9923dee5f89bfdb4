"""Markers are only a claim: a step is one update of the weights."""

import json
import random
import re
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from itertools import count, pairwise

import pytest

import traceutil
from fixtures.kineto import write_kineto
from fixtures.loops import Loop, Step
from fixtures.names import UNSCALE
from fixtures.transformer import optimizer_step
from tests.analysis.helpers import GEMM, MS, codes, one_gpu, prompt
from tests.helpers import messages

STYLES = ["nested", "split", "sparse", "microbatch", "absent"]


def relabelled(style, steps, rng):
    """Ranges as (name, start, end)."""
    numbers = count(rng.randrange(100))
    if style == "sparse":
        every = rng.choice([2, 3, 5])
        return [(f"step {n}", s.start_ns, s.end_ns) for n, s in enumerate(steps) if n % every == 0]
    ranges = []
    for number, step in enumerate(steps):
        parts = list(pairwise([*step.microbatch_starts, step.end_ns]))
        if style == "nested":
            ranges.append((f"step {number}", step.start_ns, step.end_ns))
            ranges += [(f"iter {n}", *part) for n, part in enumerate(parts)]
        elif style == "split":
            cut = rng.randrange(step.start_ns + 1, step.backward_starts[-1])
            ranges += [
                (f"step {number}", *part) for part in pairwise([step.start_ns, cut, step.end_ns])
            ]
        elif style == "microbatch":
            ranges += [(f"ProfilerStep#{next(numbers)}", *part) for part in parts]
    return ranges


def trained(steps, microbatches=1, **keywords):
    loop = Loop()
    for _ in range(steps):
        loop.train(microbatches, **keywords)
    return loop


def without_ranges(loop):
    """As nsys sees a script that has no annotations."""
    loop.process.ranges.clear()
    return loop


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("style", STYLES)
def test_relabelling_a_simulated_run_keeps_its_mfu(analyse, style, seed):
    rng = random.Random(f"{style}{seed}")
    loop, microbatches, wait_ns = Loop(seed), rng.randint(1, 4), rng.choice([0, 30 * MS])
    for _ in range(rng.randint(11, 14)):
        loop.train(microbatches)
        loop.rank.host_ns = loop.rank.drained_ns + wait_ns if wait_ns else loop.rank.host_ns
    if seed >= 2:
        without_ranges(loop)
    for marker in relabelled(style, loop.steps, rng):
        loop.process.range(*marker)
    result = analyse(loop.timeline, ["torch", "nsys"][seed % 2], flops_per_step=loop.steps[0].flops)
    assert result.mfu == pytest.approx(
        loop.mfu * loop.step_ms / (loop.step_ms + wait_ns / MS), rel=0.01
    )


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(("name", "step_ms"), [("1_loader_bound", 1283), ("4_bf16_compile", 124)])
def test_relabelling_the_real_vit_keeps_its_mfu(traces, tmp_path, style, name, step_ms):
    copy = shutil.copyfile(traces / f"nsys/vit_h100_{name}.sqlite", tmp_path / "vit.sqlite")
    with closing(sqlite3.connect(copy)) as database, database:
        query = "SELECT start, end, globalTid FROM NVTX_EVENTS WHERE text GLOB ? ORDER BY start"
        marked, forward = (
            database.execute(query, [text]).fetchall() for text in ("step *", "forward")
        )
        # It has no microbatches, so its forward pass stands in for one.
        steps = [
            Step(start, end, microbatch_starts=[start, middle], backward_starts=[middle])
            for (start, end, _), (_, middle, _) in zip(marked, forward, strict=True)
        ]
        database.execute("DELETE FROM NVTX_EVENTS WHERE text GLOB 'step *'")
        database.executemany(
            "INSERT INTO NVTX_EVENTS (text, start, end, globalTid, eventType) VALUES (?,?,?,?,59)",
            [(*each, marked[0][2]) for each in relabelled(style, steps, random.Random(1))],
        )
    result = traceutil.attribute(copy, flops_per_step=23.15e12)
    assert result.mfu == pytest.approx(100 * 23.15 / (835.5 * step_ms / 1000), rel=0.01)


def test_a_capture_that_begins_and_ends_inside_a_step(analyse):
    loop = trained(5, 3)
    for marker in relabelled("microbatch", loop.steps, random.Random(0))[1:-1]:
        loop.process.range(*marker)
    del loop.process.calls[-1], loop.process.activities[-1]
    result = analyse(loop.timeline)
    assert result.step_ms == pytest.approx(loop.step_ms, rel=0.01)
    assert len(result.by("step")) == 3
    assert {"markers_merged", "partial_steps"} <= codes(result)


@pytest.mark.parametrize("microbatches", [1, 2])
def test_an_update_that_the_loss_scaler_skipped_merges_no_steps(analyse, microbatches):
    loop = Loop()
    for number in range(7):
        loop.train(microbatches, updates=number != 3)
    for marker in relabelled("microbatch", loop.steps, random.Random(0)):
        loop.process.range(*marker)
    assert list(analyse(loop.timeline).by("step").ms) == pytest.approx(
        [step.gpu_ns / MS for step in loop.steps]
    )


@pytest.mark.parametrize("markers", [4, 5])
def test_too_few_markers_for_a_whole_step_are_kept_with_a_warning(analyse, markers):
    loop = Loop()
    for number in range(markers):
        loop.train(updates=number == 1)
    loop.mark()
    result = analyse(loop.timeline)
    assert len(result.by("step")) == markers
    assert f"Only 1 of {markers} markers" in messages(result.to_dict(), "few_updates")[0]


def test_two_updates_in_a_marker_are_one_step_unless_the_user_says_otherwise(analyse):
    loop = trained(6)
    for number in range(3):
        loop.process.range(
            f"step {number}", loop.steps[2 * number].start_ns, loop.steps[2 * number + 1].end_ns
        )
    result = analyse(loop.timeline)
    assert result.step_ms == pytest.approx(2 * loop.step_ms)
    assert "--num-steps 6" in messages(result.to_dict(), "several_updates")[0]
    told = analyse(loop.timeline, num_steps=6)
    assert (told.step_ms, codes(told)) == (pytest.approx(loop.step_ms), set())


def gan(updates, numbers):
    """Marks runs of so many updates."""
    loop, first = trained(sum(updates)), 0
    for size, number in zip(updates, numbers, strict=True):
        steps = loop.steps[first : first + size]
        loop.process.range(f"ProfilerStep#{number}", steps[0].start_ns, steps[-1].end_ns)
        first += size
    return loop


def test_one_more_update_in_a_gans_marker_makes_no_step_of_each(analyse):
    result = analyse(gan([3, 2, 2, 2], [12, 14, 15, 16]).timeline)
    assert len(result.by("step")) == 4


@pytest.mark.parametrize(("updates", "said"), [([2, 2, 2], []), ([2, 3, 2], ["Others hold 2."])])
def test_the_recorders_steps_of_several_updates_need_no_count(updates, said, tmp_path):
    [path] = write_kineto(gan(updates, [1, 2, 3]).timeline, tmp_path)
    path.write_text(json.dumps({"traceutil": {"step_ms": [99]}} | json.loads(path.read_text())))
    warnings = messages(traceutil.attribute(path).to_dict(), "several_updates")
    assert [each.split("one step. ")[1] for each in warnings] == said


def test_the_users_word_is_obeyed_and_questioned(analyse):
    loop = trained(4, 2)
    assert (
        "4 updates"
        in messages(analyse(loop.timeline, num_steps=8).to_dict(), "num_steps_disagrees")[0]
    )
    for marker in relabelled("nested", loop.steps, random.Random(0)):
        loop.process.range(*marker)
    result = analyse(loop.timeline, step_pattern="^iter")
    assert result.step_ms == pytest.approx(loop.step_ms / 2)
    assert "few_updates" in codes(result)


@pytest.mark.parametrize("bare", [False, True])
@pytest.mark.parametrize("pattern", ["TTTEEE", "EETTT", "TTEEETT", "TETETETE"])
def test_markers_that_only_evaluate_are_set_aside(analyse, profiler, pattern, bare):
    loop, spans = Loop(), []
    for letter in pattern:
        step = loop.train() if letter == "T" else Step(*loop.evaluate())
        spans.append((step.start_ns, step.end_ns))
    if bare:
        without_ranges(loop)
    for number, span in enumerate(spans):
        loop.process.range(f"ProfilerStep#{number}", *span)
    result = analyse(loop.timeline, profiler)
    assert list(result.by("step").index) == [n for n, letter in enumerate(pattern) if letter == "T"]
    assert result.step_ms == pytest.approx(loop.step_ms)
    assert "evaluation_skipped" in codes(result)


@pytest.mark.parametrize(("batches", "code"), [(1, "partial_steps"), (3, "evaluation_skipped")])
def test_one_last_forward_pass_may_be_a_step_that_was_cut(analyse, batches, code):
    loop = trained(3)
    loop.mark("ProfilerStep#{}")
    loop.process.range("ProfilerStep#3", *loop.evaluate(batches))
    result = analyse(loop.timeline)
    assert (len(result.by("step")), codes(result)) == (3, {code})


@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize("name", ["validation", "eval_step 0", None])
def test_evaluation_between_steps_is_set_aside(analyse, profiler, name, marked):
    loop = trained(3)
    span = loop.evaluate(5)
    if name:
        loop.process.range(name, *span)
    for _ in range(3):
        loop.train()
    if marked:
        loop.mark()
    result = analyse(loop.timeline, profiler)
    assert result.step_ms == pytest.approx(loop.step_ms, rel=0.005)
    assert len(result.by("step")) == 6 - (not marked) - (not name)
    assert (name or "evaluation") in messages(result.to_dict(), "evaluation_skipped")[0]


def with_rollouts(every, name=None):
    loop = Loop()
    for number in range(6):
        start_ns, end_ns = loop.evaluate(4 * (number % every == 0))
        if name:
            loop.process.range(name, start_ns + 1, end_ns)
        loop.train().start_ns = start_ns
    loop.mark()
    return loop


def test_a_teacher_that_is_called_evaluation_stays(analyse):
    named, plain = (analyse(with_rollouts(1, name).timeline) for name in ("teacher_eval", None))
    assert named.step_ms == plain.step_ms
    assert "evaluation_skipped" not in codes(named)


def test_steps_with_a_rollout_are_also_counted_in(analyse):
    loop = with_rollouts(2)
    mean_ms = (loop.rank.drained_ns - loop.steps[0].start_ns) / 6 / MS
    [message] = messages(analyse(loop.timeline).to_dict(), "evaluation_skipped")
    assert f"a step takes {mean_ms:.1f} ms" in message
    kept = analyse(loop.timeline, step_pattern="^step")
    assert kept.step_ms == pytest.approx(mean_ms, rel=0.005)


def test_the_flag_that_is_said_to_keep_rollouts_keeps_them_and_the_steps(analyse):
    loop = Loop()
    for number in range(6):
        start_ns, _ = loop.evaluate(6 * (number % 3 == 1))
        loop.process.range(f"ProfilerStep#{number}", start_ns, loop.train().end_ns)
    [message] = messages(analyse(loop.timeline).to_dict(), "evaluation_skipped")
    assert message.endswith("--step-pattern ProfilerStep keeps it.")
    assert len(analyse(loop.timeline, step_pattern="ProfilerStep").by("step")) == 6


def in_turns(microbatches=2, first_wait_ns=0):
    """Unmarked updates. Every second has far more forward work, and one microbatch."""
    loop, ends_ns = Loop(), []
    for number in range(10):
        loop.evaluate(0 if number % 2 else 6)
        loop.train(microbatches if number % 2 else 1, wait_ns=first_wait_ns * (number == 1))
        ends_ns.append(loop.rank.drained_ns)
    return loop.timeline, ends_ns


@pytest.mark.parametrize(("wait_ms", "skipped"), [(0, 0), (2000, 1)])
def test_unmarked_updates_of_two_kinds_are_both_training(analyse, wait_ms, skipped):
    timeline, ends_ns = in_turns(first_wait_ns=wait_ms * MS)
    result = analyse(timeline)
    mean_ns = (ends_ns[-1] - ends_ns[skipped]) / (9 - skipped)
    assert result.step_ms == pytest.approx(mean_ns / MS, rel=0.01)
    assert codes(result) & {"steps_alternate", "evaluation_skipped"} == {"steps_alternate"}


def test_every_second_step_may_evaluate(analyse):
    result = analyse(in_turns(microbatches=1)[0])
    assert codes(result) & {"steps_alternate", "evaluation_skipped"} == {"evaluation_skipped"}


def test_markers_of_microbatches_are_not_offered_as_steps(analyse):
    loop, numbers = Loop(), count()
    for number in range(6):
        start_ns, _ = loop.evaluate(12 * (number % 3 == 1))
        step = loop.train(2)
        for edges in pairwise([start_ns, step.microbatch_starts[1], step.end_ns]):
            loop.process.range(f"ProfilerStep#{next(numbers)}", *edges)
    [message] = messages(analyse(loop.timeline).to_dict(), "evaluation_skipped")
    assert message.endswith("--window all keeps it.")


def test_a_range_of_evaluation_is_given_by_its_gpu_work_too(analyse):
    loop = trained(3)
    began_ns = loop.rank.drained_ns
    loop.process.range("evaluate", *loop.evaluate(4))
    work_ms = (loop.rank.drained_ns - began_ns) / MS
    for _ in range(3):
        loop.train()
    loop.mark()
    [message] = messages(analyse(loop.timeline).to_dict(), "evaluation_skipped")
    said_ms = float(re.search(r"([\d.]+) ms of GPU work", message)[1])
    assert said_ms == pytest.approx(work_ms, rel=0.05)


@pytest.mark.parametrize("saving_ms", [0, 300])
def test_a_checkpoint_that_goes_with_the_evaluation_before_it_is_said(analyse, saving_ms):
    loop = trained(3)
    loop.process.range("validation", *loop.evaluate(4))
    loop.rank.host_ns = loop.rank.drained_ns + saving_ms * MS
    for _ in range(3):
        loop.train()
    loop.mark()
    [message] = messages(analyse(loop.timeline).to_dict(), "evaluation_skipped")
    assert re.findall(r"Also left out: ([\d.]+) ms", message) == ["300.0"] * bool(saving_ms)


def test_a_wait_for_evaluation_that_is_left_out_is_no_work_of_the_host(analyse):
    loop = Loop()
    for number in range(6):
        rank, start_ns = loop.rank, loop.rank.host_ns
        # As the batch's copy does, which ends the step before on the GPU.
        end_ns = max(start_ns, rank.drained_ns) + 5000
        loop.process.call("cudaDeviceSynchronize", start_ns, end_ns)
        rank.host_ns = end_ns
        loop.train()
        loop.evaluate(8 * (number == 2))
        loop.process.range(f"step {number}", start_ns, rank.host_ns)
    result = analyse(loop.timeline).to_dict()
    assert result["window"]["steps"] == 5
    assert result["replay"]["error_percent"] < 1


@pytest.mark.parametrize("name", ["opt_model", "OPT decoder"])
def test_a_model_that_is_called_opt_is_no_optimizer(analyse, name):
    loop = trained(3)
    loop.mark()
    for step in loop.steps:
        loop.process.range(name, step.start_ns + 1, step.backward_starts[0])
    assert analyse(loop.timeline).mfu == pytest.approx(loop.mfu, rel=0.005)


def test_a_training_forward_pass_that_is_called_evaluation_stays(analyse):
    loop = trained(3)
    loop.mark()
    for step in loop.steps:
        loop.process.range("evaluate", step.start_ns + 1, step.backward_starts[0])
    assert analyse(loop.timeline).step_ms == pytest.approx(loop.step_ms)


@pytest.mark.parametrize("name", ["optimizer", "orthogonalise"])
def test_matmuls_after_backward_are_doubted_unless_a_range_calls_them_the_optimizers(analyse, name):
    loop = Loop()
    for _ in range(3):
        step = loop.train(updates=False)
        start_ns, step.end_ns = loop.evaluate()
        loop.process.range(name, start_ns, step.end_ns)
    loop.mark()
    assert ("matmuls_after_backward" in codes(analyse(loop.timeline))) == (name != "optimizer")


def test_an_optimizer_that_encloses_forward_and_backward(analyse, profiler):
    loop = trained(4)
    loop.mark()
    plain = analyse(loop.timeline, profiler)
    starts = iter(step.start_ns + 1 for step in loop.steps)
    loop.process.ranges = [
        replace(each, start_ns=next(starts)) if each.name.startswith("Optimizer.step") else each
        for each in loop.process.ranges
    ]
    result = analyse(loop.timeline, profiler)
    assert result.mfu == pytest.approx(loop.mfu, rel=1e-6)
    assert dict(result.by("phase").ms) == pytest.approx(dict(plain.by("phase").ms))


@pytest.mark.parametrize("bare", [False, True])
def test_warm_up_is_left_out_of_inferred_steps(analyse, profiler, bare):
    loop = trained(3, wait_ns=2 * MS)
    warm_ns = loop.rank.host_ns
    loop.rank.host_ns, loop.steps = loop.rank.drained_ns, []
    for _ in range(4):
        loop.train()
    if bare:
        without_ranges(loop)
    loop.process.range("warmup", loop.process.capture_start_ns, warm_ns)
    result = analyse(loop.timeline, profiler)
    assert result.step_ms == pytest.approx(loop.step_ms, rel=0.01)
    assert {"steps_inferred", "warmup_skipped"} <= codes(result)


@pytest.mark.parametrize("name", ["batch {}", "warmup"])
def test_a_background_threads_ranges_mark_no_steps(analyse, profiler, name):
    loop = trained(6)
    start, length = loop.steps[0].start_ns, (loop.steps[2].end_ns - loop.steps[0].start_ns) // 5
    for number in range(5):
        at = start + number * length
        loop.process.range(name.format(number), at, at + length, thread=5)
    result = analyse(loop.timeline, profiler)
    assert (len(result.to_dict()["by_step"]), result.step_ms) == (
        5,
        pytest.approx(loop.step_ms, rel=0.01),
    )


def test_the_main_threads_batches_are_steps_though_another_launches(analyse, profiler):
    timeline, process = one_gpu()
    for number in range(4):
        start = (1 + 20 * number) * MS
        process.range(f"Batch {number}", start, start + 20 * MS)
        prompt(process, GEMM, start + MS, start + 20 * MS, thread=3)
    assert analyse(timeline, profiler).step_ms == pytest.approx(20)


def test_warm_up_is_left_out_of_a_window_without_steps(analyse):
    loop = Loop()
    loop.process.range("warm-up", *loop.evaluate(3))
    warm_ns = loop.rank.host_ns = loop.rank.drained_ns + 50 * MS
    loop.evaluate()
    result = analyse(loop.timeline)
    assert result.gpus.window_ns[0] == pytest.approx(loop.rank.drained_ns - warm_ns, rel=0.01)
    assert "warmup_skipped" in codes(result)


@pytest.mark.parametrize(
    ("name", "phase"),
    [
        ("[pl][profile][Strategy]DDPStrategy.training_step", "forward"),
        ("[pl][profile][Strategy]DDPStrategy.backward", "backward"),
        ("DeepSpeedEngine.backward", "backward"),
        ("DeepSpeedZeroOptimizer_Stage3.step", "optimizer"),
        ("torch.autograd.backward", "backward"),
        ("torch.optim.AdamW.step", "optimizer"),
        ("PP:0F3", "forward"),
        ("PP:1W12", "backward"),
        ("PP:1SEND_F2", "other"),
        ("CustomFSDP.forward", "forward"),
        ("megatron.bridge.training.train.train_step.optimizer_step", "optimizer"),
        ("mlp(W)", "backward"),
    ],
)
def test_frameworks_name_their_phases(analyse, name, phase):
    loop = Loop(layers=1)
    span = loop.evaluate()
    without_ranges(loop).process.range(name, *span)
    assert analyse(loop.timeline).by("phase").ms.idxmax() == phase


def scaled(overflows, steps=5):
    """Training under GradScaler, which checks the gradients and then may skip the optimizer."""
    loop = Loop()
    for number in range(steps):
        step = loop.train(updates=False)
        loop.rank.kernel(UNSCALE, "memory_bound.optimizer", 20_000)
        if number not in overflows:
            optimizer_step(loop.rank, 10**6)
        step.end_ns = loop.rank.host_ns
    loop.mark("ProfilerStep#{}")
    return loop


@pytest.mark.parametrize(("steps", "counts"), [(None, ["2"]), ("2:", ["1"]), (":1", [])])
def test_skipped_updates_are_counted_in_the_window(analyse, steps, counts):
    said = messages(analyse(scaled({1, 3}).timeline, steps=steps).to_dict(), "updates_skipped")
    assert re.findall(r"in (\d+) step", "".join(said)) == counts


def test_a_capture_that_ends_at_the_check_shows_no_skipped_update(analyse):
    assert "updates_skipped" not in codes(analyse(scaled({4}).timeline))


def test_an_optimizer_whose_kernels_are_lost_was_not_skipped(traces):
    """Each step of this job has the range Optimizer.step, but three ranks' last has no kernels."""
    result = traceutil.attribute(traces / "torch/cnn_amd_ddp4_merged.json.gz")
    assert "updates_skipped" not in codes(result)
