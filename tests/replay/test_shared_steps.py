"""Ranks whose captures hold different steps, against the simulator run again with the fix."""

from dataclasses import replace

import pytest

import traceutil
from fixtures.pipeline import pipeline_run
from fixtures.training import Stall, training_run
from fixtures.transformer import Model
from tests.analysis.helpers import MS
from tests.helpers import messages
from tests.replay.helpers import after, stop_capture


def without_markers(timeline):
    for process in timeline.processes:
        process.ranges = [each for each in process.ranges if "ProfilerStep" not in each.name]
    return timeline


@pytest.mark.parametrize("stopped", [0, 2])
def test_a_capture_that_stops_early_leaves_the_gain_as_it_is(write, replayed, profiler, stopped):
    timeline = training_run(ranks=3, slowdown={2: 2}).timeline
    stop_capture(timeline.processes[stopped], 3)
    document, predictor = replayed(write(timeline, profiler))
    assert predictor.declined is None
    assert document.plan[0].step_ms == pytest.approx(
        training_run(ranks=3).truth.step_ns / MS, rel=0.03
    )


@pytest.mark.parametrize("lost", [6, -3])
def test_a_step_that_one_rank_leaves_out_is_replayed_on_none(write, replayed, lost):
    timeline = training_run(ranks=3, slowdown={2: 2}).timeline
    activities = timeline.processes[1].activities
    activities.remove([each for each in activities if each.message][lost])
    document, predictor = replayed(write(timeline))
    assert ([gpu.steps for gpu in document.gpus], predictor.declined) == ([4, 3, 4], None)
    assert after(document, predictor, "compute@rank2=2") == pytest.approx(
        training_run(ranks=3).truth.step_ns / MS, rel=0.03
    )


def test_inferred_steps_are_shared_by_time_and_not_by_number(write, replayed):
    run = training_run(
        ranks=2, steps=6, slowdown={1: 2}, first_step={1: 1}, clock_offset_ns={1: 5_000 * MS}
    )
    stop_capture(run.timeline.processes[0], 5)
    document, predictor = replayed(write(without_markers(run.timeline)))
    assert (document.window.source, predictor.declined) == ("period", None)
    assert after(document, predictor, "compute@rank1=2") == pytest.approx(
        training_run(ranks=2).truth.step_ns / MS, rel=0.03
    )


def test_a_pipeline_with_a_stage_that_stops_early(write, replayed, profiler):
    shape = {"stages": 2, "microbatches": 4, "steps": 4}
    timeline = pipeline_run("1f1b", model=replace(Model(), layers=2), **shape).timeline
    stop_capture(timeline.processes[1], 3)
    document, predictor = replayed(write(timeline, profiler))
    halved = pipeline_run("1f1b", model=Model(layers=1), **shape)
    assert predictor.declined is None
    assert after(document, predictor, "compute=2") == pytest.approx(
        halved.truth.step_ns / MS, rel=0.03
    )


def test_windows_with_no_step_in_common_are_not_replayed(write, replayed):
    timeline = training_run(ranks=2).timeline
    stop_capture(timeline.processes[1], 3)
    _, predictor = replayed(write(timeline), steps="-2:-1")
    assert "different steps" in predictor.declined


def test_a_real_job_whose_records_stop_early_on_three_ranks(traces, replayed):
    # In the file, compute and copies take 16 ms of a 46 ms step, and little else is not launching.
    document, _ = replayed([traces / "torch/cnn_amd_ddp4_merged.json.gz"])
    assert document.plan[0].finding == "idle.launch_bound"
    assert 16 < document.plan[0].step_ms < 46 / 2


def lose_a_kernel(process, position):
    step = [each for each in process.ranges if "ProfilerStep" in each.name][position]
    launched = {c.correlation for c in process.calls if step.start_ns <= c.start_ns < step.end_ns}
    own = [a for a in process.activities if a.correlation in launched and not a.message]
    process.activities.remove(own[len(own) // 2])


@pytest.mark.parametrize("position", [0, 1, 3])
def test_a_stage_is_not_blamed_for_a_step_that_it_leaves_out(write, position):
    timeline = pipeline_run("1f1b", steps=4, slowdown={3: 2}).timeline
    lose_a_kernel(timeline.processes[1], position)
    result = traceutil.attribute(write(timeline, "torch")).to_dict()
    assert [gpu["steps"] for gpu in result["gpus"]] == [4, 3, 4, 4]
    assert [each["rank"] for each in result["stragglers"] if each["points"] > 1] == [3]
    assert "Left out 1 step" in messages(result, "lost_kernels")[0]


def test_a_rank_that_is_late_in_a_step_that_it_leaves_out_is_still_blamed(write):
    timeline = training_run(ranks=3, stalls=[Stall("gc", 300 * MS, [2], steps=[2])]).timeline
    lose_a_kernel(timeline.processes[2], 2)
    result = traceutil.attribute(write(timeline, "torch")).to_dict()
    assert [gpu["steps"] for gpu in result["gpus"]] == [4, 4, 3]
    assert result["stragglers"][0]["rank"] == 2
