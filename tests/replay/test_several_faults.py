"""Jobs with several late ranks, against the simulator run again without the faults."""

import random
from statistics import fmean

import pytest

import traceutil
from fixtures.pipeline import pipeline_run
from fixtures.stalls import Stall
from fixtures.timeline import Group, Tensor
from fixtures.training import training_run
from tests.analysis.helpers import MS, codes
from tests.helpers import text_of
from tests.replay.test_blame import EVERYONE, blocking_job


@pytest.fixture
def analysed(write):
    return lambda run: traceutil.attribute(write(run.timeline, "torch"))


def near(run):
    return pytest.approx(run.truth.step_ns / MS, rel=0.03)


def test_a_slow_gpu_behind_a_slower_one_is_fixed_with_it(analysed):
    first = analysed(training_run(ranks=6, slowdown={1: 1.4, 4: 1.5})).findings.iloc[0]
    assert first.title == "The other ranks wait for ranks 1, 4"
    assert first.step_ms_after == near(training_run(ranks=6))


def test_a_slow_gpu_behind_a_loader_is_next_in_the_plan(analysed):
    stalls = [Stall("data_loading", 13 * MS, [2])]
    result = analysed(training_run(ranks=4, slowdown={1: 1.5}, stalls=stalls))
    loader, slow, *_ = result.to_dict()["plan"]
    assert (loader["finding"], slow["finding"]) == ("idle.data_loading", "straggler.slower_kernels")
    assert slow["step_ms"] == near(training_run(ranks=4))
    assert "Rank 1 would hold the others up next" in text_of(result)


def test_every_slow_stage_is_named(analysed):
    first = analysed(pipeline_run("1f1b", slowdown={2: 1.5, 3: 1.5})).findings.iloc[0]
    assert first.title.endswith("ranks 2, 3")
    assert first.step_ms_after == near(pipeline_run("1f1b"))


@pytest.mark.parametrize(
    ("factor", "beside"),
    [
        (1.09, {"extra_batch": {0: -4}}),
        (1.2, {"stalls": [Stall("data_loading", 30 * MS, range(1, 8))]}),
    ],
)
def test_one_rank_that_waits_long_is_not_the_only_peer(analysed, factor, beside):
    late = analysed(training_run(ranks=8, slowdown={3: factor}, **beside)).stragglers.iloc[0]
    assert (late["rank"], late.reason) == (3, "slower_kernels")


def test_the_work_of_several_ranks_is_spread_and_does_not_vanish(analysed):
    uneven = analysed(training_run(ranks=4, extra_batch={1: 4, 2: 4})).findings.iloc[0]
    even = training_run(ranks=4, extra_batch=dict.fromkeys(range(4), 2))
    assert (uneven.id, uneven.step_ms_after) == ("straggler.more_work", near(even))


def test_slow_gpus_do_not_make_their_kernels_inefficient(analysed):
    slow = training_run(ranks=4, slowdown={0: 2, 1: 2})
    plans = [analysed(run).to_dict()["plan"] for run in (slow, training_run(ranks=4))]
    assert plans[0][-1]["step_ms"] == pytest.approx(plans[1][-1]["step_ms"], rel=0.03)


def test_gpus_that_are_all_slow_in_turn_have_no_culprit(write):
    shape = (Tensor((8192, 8192)),) * 2
    timeline = blocking_job(
        4, lambda rank, step: 10 + 4 * (rank == step % 4), EVERYONE, 8, shape=shape
    )
    first = (
        traceutil.attribute(write(timeline))
        .findings.set_index("id")
        .loc["straggler.slower_kernels"]
    )
    assert first.title == "The slowest GPU changes from step to step"
    assert first.step_ms_after == pytest.approx(11.1, rel=0.01)


def test_a_long_stall_at_the_end_of_one_ranks_steps_does_not_renumber_them(analysed):
    result = analysed(training_run(ranks=4, steps=6, stalls=[Stall("checkpoint", 50 * MS, [0])]))
    assert "step_numbers_differ" not in codes(result)
    assert "different steps" not in text_of(result)


def test_ending_a_stall_leaves_the_kernels_their_time(analysed):
    result = analysed(training_run(ranks=4, steps=6, stalls=[Stall("checkpoint", 15 * MS, [0])]))
    assert result.findings.iloc[0].step_ms_after == near(training_run(ranks=4))


def test_neither_of_two_equal_stalls_is_most_of_them(analysed):
    run = training_run(ranks=4, steps=8, stalls=[Stall("checkpoint", 200 * MS, [0], [3, 7])])
    assert "most of it" not in text_of(analysed(run))


def test_the_noise_of_one_step_has_no_straggler(write):
    paths = write(training_run(ranks=4).timeline, "torch")
    assert "of the waiting" not in text_of(traceutil.attribute(paths, steps="1:2"))


def test_waiting_that_is_passed_on_may_be_for_an_untraced_rank(traces):
    paths = [traces / f"pipelines/slow_gpu/rank{rank}.json.gz" for rank in range(4, 8)]
    most = text_of(traceutil.attribute(paths)).partition("Up to ")[2].split()[0]
    # Without the untraced rank 0's fault, the step is 23,446 ms, and not 46,833.
    assert 46_833 - 23_446 <= float(most.replace(",", "")) < 46_833


@pytest.mark.parametrize("seed", range(4))
def test_a_few_steps_of_random_work_seldom_have_a_culprit(write, seed):
    chance = random.Random(seed)
    work_ms = [[chance.uniform(4, 12) for _ in range(4)] for _ in range(8)]
    timeline = blocking_job(8, lambda rank, step: work_ms[rank][step], [[Group(0, (*range(8),))]])
    findings = traceutil.attribute(write(timeline)).findings.set_index("id")
    assert [name for name in findings.index if "straggler" in name] == ["straggler.uneven_data"]
    even_ms = fmean(map(fmean, work_ms))
    assert findings.step_ms_after["straggler.uneven_data"] == pytest.approx(even_ms, rel=0.03)


def test_more_than_a_machines_slow_gpus_are_fixed_together(write):
    everyone = [[Group(0, (*range(20),))]]
    timeline = blocking_job(20, lambda rank, _: 14 + rank / 100 if rank < 9 else 10, everyone, 3)
    first = traceutil.attribute(write(timeline)).findings.iloc[0]
    assert first.step_ms_after == pytest.approx(10.1, rel=0.02)


def test_a_slow_gpu_that_a_long_stall_dwarfs_still_holds_the_others_up(analysed):
    stalls = [Stall("checkpoint", 1500 * MS, [0], [2])]
    result = analysed(training_run(ranks=4, steps=6, slowdown={2: 1.3}, stalls=stalls))
    assert "The other ranks wait for rank 2" in set(result.findings.title)


@pytest.mark.parametrize("odd_ms", [2, 18])
def test_one_odd_step_of_a_peer_does_not_excuse_a_steadily_slow_gpu(write, odd_ms):
    def work_ms(rank, step):
        return 13 if rank == 3 else odd_ms if (rank, step) == (1, 1) else 10

    stragglers = traceutil.attribute(write(blocking_job(4, work_ms, EVERYONE))).stragglers
    assert stragglers.set_index("rank").reason[3] == "slower_kernels"


def test_steps_that_vary_alike_on_all_ranks_do_not_hide_a_second_slow_gpu(write):
    def work_ms(rank, step):
        return (6, 8, 10, 8)[step] * {1: 1.35, 3: 1.6}.get(rank, 1)

    first = traceutil.attribute(write(blocking_job(4, work_ms, EVERYONE))).findings.iloc[0]
    assert first.title.endswith("ranks 1, 3")
    assert first.step_ms_after == pytest.approx(8.1, rel=0.02)
