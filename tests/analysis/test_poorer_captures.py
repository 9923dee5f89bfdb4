"""A capture that records less may say less, but nothing that the fuller one contradicts."""

import gzip
import json
from dataclasses import replace

import pytest

import traceutil
from fixtures import names
from fixtures.timeline import Timeline
from fixtures.training import training_run
from tests.analysis.helpers import FP8_GEMM, GEMM, MS, codes, one_gpu, prompt
from tests.analysis.test_markers import trained
from tests.helpers import messages, text_of


@pytest.mark.parametrize("lacks_later", [False, True])
def test_a_given_number_of_steps_may_not_count_the_step_before(analyse, lacks_later):
    timeline, process = one_gpu()
    process.kernel(GEMM, MS, 6 * MS)
    prompt(process, GEMM, 7 * MS, 16 * MS)
    process.kernel(GEMM, 17 * MS, 26 * MS, launch=None if lacks_later else (8 * MS, 8 * MS + 5000))
    result = analyse(timeline, num_steps=2)
    assert result.step_ms == pytest.approx(12.5)
    said = messages(result.to_dict(), "backlog")
    assert ["a step takes 10.0 ms" in each for each in said] == ([] if lacks_later else [True])


def test_fp8_on_an_unnamed_gpu_is_not_held_to_the_bf16_peak(analyse):
    timeline = Timeline()
    prompt(timeline.process(gpu=None), FP8_GEMM, MS, 11 * MS)
    result = analyse(timeline, num_steps=1, peak_tflops=1000, flops_per_step=15e12)
    assert result.mfu == pytest.approx(150)
    assert analyse(timeline).to_dict()["mfu_ceiling"] == pytest.approx(200)


def test_markers_without_launches_do_not_hide_the_steps(analyse, profiler):
    loop = trained(6)
    loop.mark()
    loop.process.calls.clear()
    assert analyse(loop.timeline, profiler).step_ms == pytest.approx(loop.step_ms, rel=0.01)
    counted = analyse(loop.timeline, profiler, num_steps=6)
    assert "num_steps_disagrees" not in codes(counted)
    assert ["not used" in each for each in messages(counted.to_dict(), "empty_steps")] == [True]


def test_a_side_without_launches_has_not_lost_its_wait_for_data(write):
    loop = trained(6, wait_ns=200 * MS)
    loop.mark()
    full = write(loop.timeline)
    loop.process.calls.clear()
    change = traceutil.diff(full, write(loop.timeline), num_steps=6)
    assert [row for row in change.rows.id if row.startswith("idle")] == ["idle.unknown"]
    assert {"rows_merged", "different_windows"} <= codes(change)


def test_idle_time_of_unknown_cause_is_not_put_on_a_host(analyse):
    timeline = training_run(ranks=2, steps=4).timeline
    early, late = timeline.processes
    for process in timeline.processes:
        process.calls.clear()
    # Rank 1 does as much, but each of its kernels is over in half the time, and then it idles.
    late.activities = [
        each if each.message else replace(each, end_ns=(each.start_ns + each.end_ns) // 2)
        for each in late.activities
    ]
    early.activities = [
        replace(each, start_ns=each.start_ns - MS) if each.message else each
        for each in early.activities
    ]
    worst = analyse(timeline).to_dict()["stragglers"][0]
    assert worst["excess_ms"]["idle.unknown"] > 0
    assert (worst["rank"], worst["reason"]) == (1, None)


def test_one_ranks_bounds_are_said_to_leave_out_the_others(traces):
    folder = traces / "torch" / "nanogpt_h100_8rank"
    assert "untraced ranks" in text_of(traceutil.attribute(min(folder.iterdir())))


def test_two_healthy_stages_of_a_pipeline_are_not_blamed(traces):
    paths = [traces / "pipelines" / "slow_gpu" / f"rank{rank}.json.gz" for rank in (1, 10)]
    assert "computes for longest" not in text_of(traceutil.attribute(paths))


def test_a_kernel_that_lost_its_operator_is_neither_new_nor_gone(traces, tmp_path):
    whole = traces / "torch/resnet50_v100_workers4_2021.json.gz"
    trace = json.loads(gzip.decompress(whole.read_bytes()))
    trace["traceEvents"] = [each for each in trace["traceEvents"] if each.get("cat") != "Operator"]
    bare = tmp_path / "bare.json"
    bare.write_text(json.dumps(trace))
    causes = traceutil.diff(whole, bare).causes
    [gemms] = causes.query("id == 'matmul.gemm'").explanation
    assert "run on both sides" in gemms
    assert not causes.explanation.str.contains(r"\bnew\b|\bgone\b").any()


@pytest.mark.parametrize("steps", [1, 2])
def test_unrecorded_work_from_before_the_capture_is_no_part_of_a_step(analyse, profiler, steps):
    """The host is 40 ms ahead, and each step's one kernel takes 50."""
    timeline, process = one_gpu()
    for step in range(steps):
        host = (1 + 50 * step) * MS
        process.range(f"ProfilerStep#{step}", host, host + 50 * MS)
        process.kernel(GEMM, host + 40 * MS, host + 90 * MS, launch=(host + MS, host + 2 * MS))
    result = analyse(timeline, profiler)
    assert result.to_dict()["window"]["step_ms"] == pytest.approx(50)
    assert ["38.0 ms" in each for each in messages(result.to_dict(), "unrecorded_backlog")] == [
        True
    ]


@pytest.mark.parametrize("copy_ms", [0.01, 20])
def test_a_copy_that_waited_as_well_does_not_explain_a_backlog(analyse, copy_ms):
    timeline, process = one_gpu()
    process.range("ProfilerStep#0", MS, 11 * MS)
    copied = 41 * MS + int(copy_ms * MS)
    process.copy("h2d", 41 * MS, copied, launch=(2 * MS, 3 * MS))
    process.kernel(GEMM, copied, copied + 50 * MS, launch=(3 * MS, 4 * MS))
    result = analyse(timeline)
    assert result.step_ms == pytest.approx(50 + copy_ms)
    assert "unrecorded_backlog" in codes(result)


def test_a_first_kernel_that_waits_for_a_recorded_copy_has_no_backlog(analyse):
    timeline, process = one_gpu()
    process.range("ProfilerStep#0", MS, 81 * MS)
    process.copy("h2d", MS, 31 * MS, launch=(MS - 5000, MS), stream=9, thread=9)
    process.kernel(GEMM, 31 * MS, 81 * MS, launch=(2 * MS, 3 * MS))
    result = analyse(timeline)
    assert result.step_ms == pytest.approx(80)
    assert "unrecorded_backlog" not in codes(result)


def one_step_of(path, destination, is_marked):
    """As if the profiler had run for the second step alone, and seen no earlier launch's kernel."""
    trace = json.loads(gzip.decompress(path.read_bytes()))
    events = [event for event in trace["traceEvents"] if event.get("cat") != "gpu_user_annotation"]
    markers = [event for event in events if event["name"].startswith("ProfilerStep#")]
    step = sorted(markers, key=lambda event: event["ts"])[1]
    on_gpu = [event for event in events if "device" in event.get("args", {})]
    on_host = [
        event
        for event in events
        if "device" not in event.get("args", {}) and 0 <= event["ts"] - step["ts"] < step["dur"]
    ]
    launched = {event.get("args", {}).get("correlation") for event in on_host}
    kept = on_host + [event for event in on_gpu if event["args"].get("correlation") in launched]
    trace["traceEvents"] = [event for event in kept if is_marked or event is not step]
    destination.write_text(json.dumps(trace))
    return destination


def test_the_layers_of_one_unmarked_step_are_not_steps(traces, tmp_path):
    whole = traces / "torch/nanogpt_h100_overlap_before.json.gz"
    result = traceutil.attribute(one_step_of(whole, tmp_path / "one.json", is_marked=False))
    assert "no_steps" in codes(result)


def test_launches_that_unrecorded_work_holds_up_are_not_the_hosts_work(traces, tmp_path):
    whole = traces / "torch/nanogpt_h100_overlap_after.json.gz"
    one = one_step_of(whole, tmp_path / "one.json", is_marked=True)
    fuller, poorer = (traceutil.whatif(each, "matmul=2").step_ms for each in (whole, one))
    assert poorer == pytest.approx(fuller, rel=0.05)


def test_a_copy_that_did_not_wait_ends_no_backlog(analyse):
    timeline, process = one_gpu()
    process.range("ProfilerStep#0", MS, 11 * MS)
    process.kernel(GEMM, 101 * MS, 151 * MS, launch=(3 * MS, 4 * MS))
    process.copy("h2d", 60 * MS, 61 * MS, launch=(60 * MS - 5000, 60 * MS), stream=9, thread=9)
    assert "unrecorded_backlog" not in codes(analyse(timeline))


def test_loading_code_during_a_backlog_is_no_wait_for_the_queue(analyse):
    timeline, process = one_gpu()
    process.range("ProfilerStep#0", MS, 120 * MS)
    process.kernel(GEMM, 14 * MS, 24 * MS, launch=(2 * MS, 2 * MS + 5000))
    for start in range(2 * MS + 10_000, 2 * MS + 200_000, 20_000):
        process.call("cuModuleLoadData", start, start + 10_000)
    process.call("cuModuleLoadData", 3 * MS, 100 * MS)
    prompt(process, GEMM, 101 * MS, 120 * MS)
    result = analyse(timeline)
    assert "unrecorded_backlog" in codes(result)
    assert result.gpus.host_queue_full_ms[0] == 0


def test_microbatches_after_a_set_up_of_many_kernels_still_recur(analyse):
    timeline, process = one_gpu()
    microbatch = [(GEMM, 1000)] * 20 + [("nll_loss_forward_kernel", 100)] + [(GEMM, 1000)] * 40
    start = MS
    for name, us in [(names.FILL, 20)] * 900 + microbatch * 4 + [(names.ADAM, 3000)]:
        prompt(process, name, start, start + us * 1000)
        start += us * 1000
    assert analyse(timeline).step_ms == pytest.approx(60.1)
