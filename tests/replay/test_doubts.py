"""What `whatif` says of its own answer: what it matched, what it leaves out, and its limit."""

import pytest

import traceutil
from fixtures.timeline import Timeline
from tests.analysis import helpers as h
from tests.analysis.helpers import MS, US
from tests.helpers import messages, text_of
from tests.replay.helpers import loop
from tests.replay.test_background_loader import NO_WORKERS, WORKERS, beside_a_loader, waiting_in

REDUCE = (
    "void at::native::reduce_kernel<128, 4, at::native::ReduceOp<float, "
    "at::native::func_wrapper_t<float, at::native::sum_functor<float, float, float> > > >(int)"
)


def warnings_of(prediction):
    return {each["code"]: each["message"] for each in prediction.to_dict()["warnings"]}


def test_one_rank_cannot_tell_a_link_from_its_wait_for_a_stalled_rank(traces):
    folder = traces / "torch/dlrm_v100_4rank_stall"
    alone, whole = (traceutil.whatif(each, "comm=inf") for each in (folder / "w0.json.gz", folder))
    assert whole.step_ms > 1010  # rank 2's stall
    assert (alone.basis, whole.basis) == ("at_best", "replay")
    assert "may be waiting for another rank" in text_of(alone)
    assert "loader" not in text_of(alone)


def test_a_send_to_an_untraced_stage_is_no_sure_transfer(traces):
    path = traces / "pipelines/heavy_last_stage/rank0.json.gz"
    assert traceutil.whatif(path, "comm=2").basis == "at_best"


def test_a_kernel_is_chosen_by_the_name_that_reports_show(write):
    paths = write(loop(kernels=5, kernel_us=2000, host_us=5, name=REDUCE))
    [shown] = traceutil.attribute(paths).kernels.short_name
    assert shown not in REDUCE
    prediction = traceutil.whatif(paths, {f"kernel:{shown}": 2})
    assert prediction.step_ms == pytest.approx(5, rel=0.01)
    assert "matches 1 kernel, with 10.0 ms a step." in text_of(prediction)


def test_a_kernel_is_chosen_by_a_whole_name_that_is_no_pattern(write):
    name = "void scale_rows<float>(float**, int)"
    paths = write(loop(kernels=5, kernel_us=2000, host_us=5, name=name))
    assert traceutil.whatif(paths, {f"kernel:{name}": 2}).step_ms == pytest.approx(5, rel=0.01)


def test_a_modules_class_is_said_to_leave_out_those_that_it_calls(write):
    timeline, process = h.one_gpu()
    process.range("nn.Module: Block_0", 0, MS, kind="python")
    process.range("nn.Module: Linear_0", 100 * US, 200 * US, kind="python")
    process.kernel(h.GEMM, MS, 4 * MS, launch=(110 * US, 115 * US))
    process.kernel(REDUCE, 4 * MS, 5 * MS, launch=(300 * US, 305 * US))
    text = text_of(traceutil.whatif(write(timeline), "module:Block=2"))
    assert "matches 1 kernel, with 1.00 ms in the window. Any module that it calls counts" in text


@pytest.mark.parametrize(
    ("logged_ms", "said"),
    [(6, "the replay stops at 10.0"), (5.5, "the same step"), (25, "15.0 are lost"), (10, None)],
)
def test_a_logged_time_that_the_replay_cannot_reach_is_said(write, logged_ms, said):
    paths = write(loop(kernels=50, kernel_us=200, host_us=80))
    warnings = warnings_of(traceutil.whatif(paths, "compute=2", logged_step_ms=logged_ms))
    assert said in warnings["logged_not_replayed"] if said else not warnings


def test_the_unit_of_a_short_typed_time_is_doubted_once(write):
    paths = write(loop(kernels=50, kernel_us=200, host_us=80))
    warnings = warnings_of(traceutil.whatif(paths, "compute=2", logged_step_ms=5.5))
    assert " ".join(warnings.values()).count("in milliseconds") == 1


def test_a_slower_loader_in_a_short_window_is_no_sure_nothing(write):
    prediction = traceutil.whatif(write(beside_a_loader(7)), "loader=0.1", steps="2:6")
    assert prediction.basis == "at_best"
    assert "The loader would work 70.0 ms a step" in text_of(prediction)


@pytest.mark.parametrize(
    ("name", "factor", "said"),
    [
        (WORKERS, 2, "may not keep that pace"),
        (WORKERS, 0.5, "by more"),
        (NO_WORKERS, 2, "time in the loader"),
    ],
)
def test_a_loaders_caveat_fits_the_loader_and_the_change(write, name, factor, said):
    [caveat] = traceutil.whatif(write(waiting_in(name)), {"loader": factor}).to_dict()["caveats"]
    assert said in caveat


def test_no_limit_is_named_where_only_waiting_is_left(traces):
    assert traceutil.whatif(traces / "nsys/allgather_a100_2node", "comm=inf").limit is None


def test_the_gpu_is_no_limit_once_its_work_is_gone(traces):
    path = traces / "torch/vllm_mi300_graph_replay.json.gz"
    assert traceutil.whatif(path, {"compute": "inf", "copy": "inf"}).limit == "host"


def test_kernels_inside_unrecorded_graphs_are_said_to_be_out_of_reach(traces):
    path = traces / "nsys/cuda_graph_a100_forward.sqlite"
    assert "7,811 ms" in warnings_of(traceutil.whatif(path, "memory_bound=2"))["graphs_not_split"]
    assert "graphs_not_split" not in warnings_of(traceutil.whatif(path, "compute=2"))
    with pytest.raises(traceutil.InputError, match="cuda-graph-trace=node"):
        traceutil.whatif(path, "matmul=2")


@pytest.fixture
def unreplayable(write):
    """Forward and backward each idle 4.5 ms for the host. Then queued work waits for 10."""
    timeline = Timeline()
    process = timeline.process()
    for first, name in (0, "forward"), (10, "backward"):
        process.range(
            name, (first * 500 + 1) * US, (first + 10) * 500 * US + 100 * US * (first > 0)
        )
        for index in range(first, first + 10):
            start = (index * 500 + 10) * US
            process.kernel(h.GEMM, start, start + 50 * US, launch=(start - 5 * US, start))
    process.kernel(h.GEMM, 20 * MS, 20 * MS + 50 * US, launch=(9520 * US, 9525 * US))
    paths = write(timeline)
    assert "replay_declined" in warnings_of(traceutil.whatif(paths))
    return paths


def test_a_bound_for_one_phase_takes_only_that_phases_idle_time(unreplayable):
    whole, backward = (
        traceutil.whatif(unreplayable, {at: "inf"}) for at in ("host", "host@backward")
    )
    assert (whole.step_ms, backward.step_ms) == pytest.approx((20 - 8.55, 20 - 4.5), rel=0.01)


def test_a_slower_host_takes_all_its_time_without_a_replay(unreplayable):
    # It works for 9.5 ms. Scaling the idle time alone would give 866.
    assert traceutil.whatif(unreplayable, "host=0.01").step_ms == pytest.approx(950, rel=0.01)


def test_only_the_communication_that_is_sped_up_may_be_waiting(traces):
    # Its forward pass holds two broadcasts of microseconds, and backward 11.7 ms of all-reduces.
    path = traces / "torch/resnet_mi300_checkpointing.json.gz"
    assert not traceutil.whatif(path, "comm@forward=2").to_dict()["caveats"]
    assert "Up to 11.7 ms" in text_of(traceutil.whatif(path, "comm@backward=2"))


def test_a_kernel_of_another_rank_matches_nothing(write):
    timeline = Timeline()
    for name in h.GEMM, REDUCE:
        h.prompt(timeline.process(), name, MS, 2 * MS)
    with pytest.raises(traceutil.InputError, match="largest kernels on rank 0 are nvjet"):
        traceutil.whatif(write(timeline), "kernel:reduce@rank0=2")


def test_one_faster_rank_of_a_subset_is_a_bound(traces):
    path = traces / "pipelines/heavy_last_stage/rank6.json.gz"
    one, every = (traceutil.whatif(path, f"compute{rank}=2") for rank in ("@rank6", ""))
    assert (one.basis, every.basis) == ("at_best", "replay")
    assert "untraced ranks keep their pace" in text_of(one)


@pytest.mark.parametrize("change", [{"speedup": "compute@rank0=2.36"}, {"balance": True}])
def test_an_uneven_change_to_one_stage_is_called_no_bound(traces, change):
    # The study's rerun with a sound rank 0 took 23,446 ms, which these ranks' replay cannot reach.
    stage = [traces / f"pipelines/slow_gpu/rank{rank}.json.gz" for rank in range(4)]
    text = text_of(traceutil.whatif(stage, **change))
    assert "at best" not in text
    assert "if the stages wait as traced" in text
    assert "no bound either way" in text


def test_a_subsets_limit_may_be_a_rank_that_it_lacks(traces):
    # These two wait for rank 1's host.
    pair = [traces / f"torch/nanogpt_h100_8rank/rank{rank}.json.gz" for rank in (4, 5)]
    text = text_of(traceutil.whatif(pair, "host=2"))
    assert "The limit is then the GPU's own work, or an untraced rank." in text


@pytest.mark.parametrize(("kernel", "waits"), [("SendRecv", True), ("gemm", False)])
def test_a_matched_kernels_waiting_is_said_to_stay(traces, kernel, waits):
    prediction = traceutil.whatif(traces / "pipelines/heavy_last_stage", f"kernel:{kernel}=2")
    assert ("waiting_not_scaled" in warnings_of(prediction)) == waits


@pytest.mark.parametrize(("name", "basis"), [("gloo:all_reduce", "at_best"), ("log", "replay")])
def test_a_faster_host_need_not_shorten_a_collective_on_the_cpu(write, name, basis):
    timeline, process = h.one_gpu()
    for step in range(4):
        start = (1 + 20 * step) * MS
        process.range(f"ProfilerStep#{step}", start, start + 20 * MS)
        process.range(name, start + US, start + 10 * MS)
        h.prompt(process, h.GEMM, start + 10 * MS + 20 * US, start + 20 * MS - 20 * US)
        process.call("cudaStreamSynchronize", start + 11 * MS, start + 20 * MS - 10 * US)
    assert traceutil.whatif(write(timeline, "torch"), "host=2").basis == basis


def test_hidden_traffic_that_becomes_the_limit_may_be_waiting_too(traces):
    # DeepEP's kernels run for 88% of the step, and 3% is exposed.
    path = traces / "torch/deepseek_v3_moe_h800_fp8.json.gz"
    answer = traceutil.whatif(path, "compute=inf").to_dict()
    [message] = messages(answer, "waiting_not_predicted")
    waiting_ms = float(message.split()[2])
    assert waiting_ms == pytest.approx(0.88 * answer["step_ms"]["before"], rel=0.02)


def test_no_step_is_shorter_than_one_slowed_host(traces):
    folder = traces / "torch/megatron_tp2_v100"
    result = traceutil.attribute(folder)
    loading_ms = result.points("idle.data_loading") / 100 * result.step_ms
    work_ms = result.gpus.host_work_ms[0] - 2 * loading_ms  # if all of the mean's were its own
    assert traceutil.whatif(folder, "host@rank0=0.5").step_ms > 2 * work_ms


def test_a_host_that_shares_the_limit_is_named(traces):
    answer = traceutil.whatif(traces / "torch/resnet50_v100_workers0_2021.json.gz", "loader=inf")
    assert "the GPU's own work, and partly the host" in " ".join(answer.render().split())


@pytest.mark.parametrize(
    ("speedup", "is_said"),
    [("matmul=2", True), ("host=1", True), ("loader=10", False), ("matmul=0.1", False)],
)
def test_a_wait_for_data_that_stays_is_a_part_of_the_limit(traces, speedup, is_said):
    # The GPU waits 372 ms of each 1,283 for the loader, and matmuls take about 840.
    prediction = traceutil.whatif(traces / "nsys/vit_h100_1_loader_bound.sqlite", speedup)
    assert prediction.limit == "gpu"
    assert ("and partly the data loader" in text_of(prediction)) == is_said


def test_faster_communication_is_said_to_leave_the_kernels_beside_it_alone(traces):
    overlapped = traces / "torch/deepseek_v3_moe_h800_fp8.json.gz"
    assert "contention_not_replayed" in warnings_of(traceutil.whatif(overlapped, "comm=inf"))
    assert "contention_not_replayed" not in warnings_of(traceutil.whatif(overlapped, "matmul=2"))
    alone = traces / "nsys/allgather_a100_2node"
    assert "contention_not_replayed" not in warnings_of(traceutil.whatif(alone, "comm=inf"))
