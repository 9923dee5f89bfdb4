from dataclasses import replace

import pytest

from tests.analysis.helpers import ADD, GEMM, MS, US, codes, marked_steps, ms, one_gpu, prompt
from traceutil import InputError


def step_times(result):
    return dict(result.by("step").ms)


@pytest.mark.parametrize(
    "name", ["ProfilerStep#{}", "step {}", "step_{}", "iteration {}", "Batch {}", "train_step"]
)
def test_marker_names(analyse, name):
    assert step_times(analyse(marked_steps([10, 12], name)[0])) == {0: 10, 1: 12}


@pytest.mark.parametrize("name", ["optimizer_step {}", "microbatch {}", "data copy in {}", "step"])
def test_parts_of_a_step_are_not_markers(analyse, name):
    assert analyse(marked_steps([10, 12], name)[0]).step_ms is None


def test_a_pattern_names_the_markers(analyse):
    timeline, _ = marked_steps([10, 12], "it's #{}")
    assert analyse(timeline, step_pattern=r"^it's #\d").step_ms == 11
    assert "pattern_unmatched" in codes(analyse(timeline, step_pattern="nothing"))


def test_time_between_markers_counts_and_the_last_marker_only_closes(analyse, profiler):
    timeline, process = one_gpu()
    for number in range(4):
        start = (1 + 10 * number) * MS
        process.range(f"step {number}", start, start + 6 * MS)
        prompt(process, GEMM, start + MS, start + 6 * MS)
    result = analyse(timeline, profiler)
    assert step_times(result) == {0: 10, 1: 10, 2: 10}
    assert result.points("idle") == pytest.approx(50)


def test_steps_follow_the_gpu_when_it_runs_behind_the_host(analyse):
    timeline, process = one_gpu()
    process.kernel(GEMM, MS, 20 * MS)  # launched before the capture
    for number in range(3):
        start = (2 + number) * MS
        process.range(f"step {number}", start, start + MS)
        on_gpu = (20 + 7 * number) * MS
        process.kernel(GEMM, on_gpu, on_gpu + 7 * MS, launch=(start + US, start + 9 * US))
    result = analyse(timeline)
    assert step_times(result) == {0: 7, 1: 7, 2: 7}
    assert result.points("idle") == 0


def test_a_loaders_kernels_do_not_move_a_boundary(analyse):
    timeline, process = marked_steps([10, 10])
    process.kernel(ADD, 10 * MS, 15 * MS, launch=(9 * MS, 9 * MS + US), thread=5, stream=20)
    assert step_times(analyse(timeline)) == {0: 10, 1: 10}


def test_a_kernel_without_a_launch_goes_with_the_one_before_it(analyse):
    timeline, process = marked_steps([10, 10])
    process.kernel(ADD, 11 * MS, 11 * MS + 500 * US)
    assert step_times(analyse(timeline)) == {0: 10.5, 1: 9.5}


@pytest.mark.parametrize(("later_ms", "recurs"), [(60, True), (30, False)])
def test_a_slow_first_step_may_be_a_periodic_stall(analyse, later_ms, recurs):
    warnings = analyse(marked_steps([60, 10, 10, later_ms, 10, 10])[0]).warnings
    [message] = warnings.query("code == 'slow_start_skipped'").message
    assert ("A later step is as slow" in message) == recurs


def test_slow_leading_steps_are_left_out_but_later_ones_stay(analyse):
    result = analyse(marked_steps([90, 50, 10, 10, 10, 60, 10, 10, 10])[0])
    assert list(step_times(result)) == [2, 3, 4, 5, 6, 7, 8]
    assert "slow_start_skipped" in codes(result)
    assert [s["key"] for s in result.to_dict()["by_step"] if s["excess_row"]] == [5]


def test_warm_up_and_empty_steps_are_left_out(analyse):
    timeline, process = marked_steps([10] * 5)
    process.range("warmup", MS, 11 * MS)
    del process.activities[2], process.calls[2]
    result = analyse(timeline)
    assert list(step_times(result)) == [1, 3, 4]
    assert {"warmup_skipped", "empty_steps"} <= codes(result)


@pytest.mark.parametrize(
    ("selection", "kept"),
    [("101:103", [101, 102]), ("1:3", [101, 102]), (":102", [100, 101]), ("103", [103])],
)
def test_steps_are_selected_by_number_or_position(analyse, selection, kept):
    timeline, _ = marked_steps([10, 11, 12, 13], first=100)
    assert list(step_times(analyse(timeline, steps=selection))) == kept


@pytest.mark.parametrize("settings", [{}, {"num_steps": 4}])
def test_a_selection_without_steps_is_said_to_be_unused(analyse, settings):
    timeline, process = one_gpu()
    prompt(process, GEMM, MS, 9 * MS)
    assert "steps_ignored" in codes(analyse(timeline, steps="1:", **settings))


@pytest.mark.parametrize(("window", "is_ignored"), [("steps", False), ("all", True)])
def test_the_whole_window_overrides_a_selection(analyse, window, is_ignored):
    result = analyse(marked_steps([10, 10, 10])[0], steps="1:", window=window)
    assert ("steps_ignored" in codes(result)) == is_ignored


def test_a_selection_of_nothing_is_refused(analyse):
    with pytest.raises(InputError, match="--steps selects no"):
        analyse(marked_steps([10, 10])[0], steps="7:9")


def test_the_whole_window_needs_a_count_of_steps_for_flops(analyse):
    timeline, _ = marked_steps([10, 11])
    with pytest.raises(InputError, match="--num-steps"):
        analyse(timeline, window="all", flops_per_step=1e12)
    result = analyse(timeline, window="all", flops_per_step=989.4e9, num_steps=4)
    assert (result.step_ms, result.mfu) == pytest.approx((5, 20))


@pytest.mark.parametrize("offset_ms", [-300, 300])
def test_an_offset_gpu_clock_is_corrected(analyse, profiler, offset_ms):
    timeline, process = one_gpu()
    for number in range(4):
        start = (1000 + 10 * number) * MS
        process.range(f"step {number}", start, start + 10 * MS)
        prompt(process, GEMM, start + 2 * MS, start + 9 * MS)
        process.call("cudaDeviceSynchronize", start + 3 * MS, start + 9 * MS + 5 * US)
    shift = offset_ms * MS
    process.activities = [
        replace(a, start_ns=a.start_ns + shift, end_ns=a.end_ns + shift) for a in process.activities
    ]
    result = analyse(timeline, profiler)
    assert "clock_offset" in codes(result)
    assert step_times(result) == {0: 10, 1: 10, 2: 10, 3: 10}
    assert ms(result, "matmul") == pytest.approx(7)


@pytest.mark.parametrize("launches_survive", [True, False])
def test_records_that_stop_early_are_not_idle_time(analyse, profiler, launches_survive):
    timeline, process = one_gpu()
    for number in range(5):
        process.range(f"step {number}", (1 + 10 * number) * MS, (11 + 10 * number) * MS)
    for start in range(MS + 10 * US, 51 * MS, MS):
        prompt(process, GEMM, start, start + 900 * US)
    del process.activities[25:]
    if not launches_survive:
        del process.calls[25:]
    result = analyse(timeline, profiler)
    assert step_times(result) == {0: 10, 1: 10}
    assert result.points("idle") == pytest.approx(10)
    assert "gpu_records_stop" in codes(result)


def test_the_empty_marker_that_ends_a_profile_costs_no_step(analyse):
    timeline, process = marked_steps([10, 10, 10], "ProfilerStep#{}")
    process.range("ProfilerStep#3", 31 * MS, 31 * MS + 40 * US)
    assert list(step_times(analyse(timeline))) == [0, 1, 2]


def test_a_marker_that_never_ends_swallows_no_later_step(analyse):
    timeline, process = marked_steps([10, 10, 10, 10])
    process.ranges[1] = replace(process.ranges[1], end_ns=41 * MS)
    assert step_times(analyse(timeline)) == {0: 10, 1: 10, 2: 10, 3: 10}


def test_phases_can_be_any_named_ranges(analyse):
    timeline, process = marked_steps([10, 10])
    process.range("encoder", MS, 3 * MS)
    process.range("decoder", 11 * MS, 13 * MS)
    phases = analyse(timeline, phase_pattern="coder$").by("phase")
    assert dict(phases.ms) == {"encoder": 5, "decoder": 5}


def test_one_pause_between_three_markers_does_not_cost_the_last_step(analyse):
    timeline, process = one_gpu()
    for number, start in enumerate((MS, 11 * MS, 25 * MS)):
        process.range(f"step {number}", start, start + 10 * MS)
        prompt(process, GEMM, start + MS, start + 10 * MS)
    assert list(analyse(timeline).gpus.steps) == [3]
