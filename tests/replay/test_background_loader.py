"""A loader that works beside the step sets a pace, which no other fix can beat."""

import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import replace

import traceutil
from fixtures.timeline import Group, Message, Timeline
from fixtures.training import training_run
from tests.analysis.helpers import ALL_REDUCE, FP32_GEMM, GEMM, MS, US, one_gpu
from tests.replay.helpers import after, loop
from traceutil.replay.changes import FREE_LOADER, ScaleHost
from traceutil.replay.graph import LOADER
from traceutil.replay.loader import loader_work_ms
from traceutil.report.advice import gain

DALI_OPERATOR = "[DALI][CPU op] decode"
DALI_STAGE = "[DALI][Executor] RunGPU"
WORKERS = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"
NO_WORKERS = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"


def steps_of_10_ms(**changes):
    sync = "cudaDeviceSynchronize"
    return loop(kernels=5, kernel_us=2000, host_us=5, sync=sync, steps=10, **changes)


def markers(process):
    return [each for each in process.ranges if each.name.startswith("step")]


def beside_a_loader(*work_ms, range_name=DALI_OPERATOR, **changes):
    """Each figure is the work of one thread in every step."""
    timeline = steps_of_10_ms(**changes)
    [process] = timeline.processes
    for step in markers(process):
        for thread, ms in enumerate(work_ms, 9):
            process.range(range_name, step.start_ns, step.start_ns + int(ms * MS), thread=thread)
    return timeline


def test_no_speedup_passes_the_busiest_loader_thread(write, replayed, profiler):
    document, predictor = replayed(write(beside_a_loader(7, 3), profiler))
    assert document.gpus[0].loader_work_ms == pytest.approx(7, rel=0.01)
    expected = {
        ("compute=1.25",): 8,
        ("compute=2",): 7,
        ("compute=2", "host=inf"): 7,
        ("compute=2", "loader=2"): 5,
        ("compute=10", "loader=2"): 3.5,
        ("loader=0.5",): 14,
        ("compute=2", "loader@other=inf"): 7,
    }
    found = {speedups: after(document, predictor, *speedups) for speedups in expected}
    assert found == pytest.approx(expected, rel=0.01)


def test_ranks_that_communicate_go_at_the_slowest_loaders_pace(write, replayed):
    document, _ = replayed(write(training_run(ranks=2).timeline))
    gpus = [replace(gpu, loader_work_ms=ms) for gpu, ms in zip(document.gpus, (1, 3), strict=True)]
    document = replace(document, gpus=gpus)
    changes = [(), (ScaleHost(0.5, [LOADER], [0]),), (ScaleHost(0.5, [LOADER], [1]),)]
    assert [loader_work_ms(document, each) for each in changes] == [3, 3, 1.5]


def test_whatif_names_the_loader_and_gives_a_bound(write):
    paths = write(beside_a_loader(7))
    held, free = (traceutil.whatif(paths, f"compute={each}").to_dict() for each in (2, 1.25))
    assert (held["limit"], held["basis"]) == ("loader", "at_best")
    assert (free["limit"], free["basis"]) == ("gpu", "replay")


def test_a_range_that_may_be_waiting_sets_no_pace(write, replayed):
    document, predictor = replayed(write(beside_a_loader(9, range_name="[DALI][Executor] RunCPU")))
    assert document.gpus[0].loader_work_ms is None
    assert after(document, predictor, "compute=2") == pytest.approx(5, rel=0.01)


@pytest.mark.parametrize(
    ("settings", "share"),
    [({"window": "all"}, 0.5), ({"steps": "2:4"}, 0.5), ({"window": "all", "num_steps": 10}, 0.7)],
)
def test_too_few_steps_give_a_bound_and_no_floor(write, settings, share):
    answer = traceutil.whatif(write(beside_a_loader(7)), "compute=2", **settings).to_dict()
    assert answer["step_ms"]["after"] / answer["step_ms"]["before"] == pytest.approx(
        share, abs=0.01
    )
    assert answer["basis"] == "at_best"


def test_the_loader_keeps_its_share_of_a_shorter_logged_step(write, replayed):
    document, predictor = replayed(write(beside_a_loader(7)), logged_step_ms=8)
    assert after(document, predictor, "compute=inf") == pytest.approx(5.6, rel=0.01)


@pytest.mark.parametrize(
    ("work_ms", "order"),
    [
        (7, ["precision.gemm", "idle.data_loading"]),
        (9.98, ["idle.data_loading", "precision.gemm"]),
        (0.1, ["precision.gemm"]),
    ],
)
def test_the_plan_turns_to_the_loader_when_it_would_limit(write, replayed, work_ms, order):
    document, _ = replayed(write(beside_a_loader(work_ms, name=FP32_GEMM)))
    planned = [step for step in document.plan if step.finding != "idle.launch_bound"]
    assert [step.finding for step in planned][:2] == order
    # An H100 has 66.9 TFLOP/s in fp32, and 989.4 in bf16.
    assert planned[len(order) - 1].step_ms == pytest.approx(10 * 66.9 / 989.4, abs=0.05)


def waiting_in(name, ms=5):
    timeline = steps_of_10_ms(tail_us=1000 * ms)
    [process] = timeline.processes
    for step in markers(process):
        process.range(name, step.end_ns - ms * MS, step.end_ns)
    return timeline


@pytest.mark.parametrize(
    ("name", "expected"),
    # Workers deliver a batch every 15 ms. Without them, one takes 5.
    [(WORKERS, [15 / 1.25, 10, 10]), (NO_WORKERS, [10 + 5 / 1.25, 10 + 5 / 2, 10])],
)
def test_faster_workers_deliver_sooner_by_a_share_of_the_whole_step(
    write, replayed, name, expected
):
    run = replayed(write(waiting_in(name)))
    found = [after(*run, f"loader={factor}") for factor in (1.25, 2, "inf")]
    assert found == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("target", ["loader", "loader@rank0"])
def test_ranks_that_do_not_wait_for_data_add_nothing_to_a_loaders_gain(write, replayed, target):
    # Rank 0 waits 5 ms for its workers, and three others wait for it.
    timeline, group = Timeline(), Group(0, (0, 1, 2, 3))
    for wait in 5 * MS, 0, 0, 0:
        process = timeline.process()
        process.groups.append(group)
        for step in range(4):
            start = MS + 16 * MS * step
            ready, end = start + wait + 10 * US, start + 16 * MS
            process.range(f"ProfilerStep#{step}", start, end)
            process.range(WORKERS, start + US, ready - 5 * US)
            process.kernel(GEMM, ready + US, ready + 10 * MS, launch=(ready, ready + US))
            message = Message("all_reduce", group, 1000, 1000, step)
            launch = (ready + 10 * US, ready + 15 * US)
            process.kernel(
                ALL_REDUCE, ready + 10 * MS, end - 9 * US, launch=launch, message=message
            )
            process.call("cudaDeviceSynchronize", ready + 20 * US, end - 5 * US)
    assert after(*replayed(write(timeline)), f"{target}=1.1") == pytest.approx(16 / 1.1, rel=0.01)


@pytest.mark.parametrize("name", [WORKERS, NO_WORKERS])
def test_slower_workers_may_do_worse_than_double_the_wait(write, name):
    text = traceutil.whatif(write(waiting_in(name)), "loader=0.5").render()
    assert "→ 20.0 ms" in text
    assert (", at best" in text) == (name == WORKERS)


@pytest.mark.parametrize(("name", "basis"), [(WORKERS, "at_best"), (NO_WORKERS, "replay")])
def test_waiting_for_workers_makes_every_other_gain_a_bound(write, name, basis):
    paths = write(waiting_in(name))
    faster, slower = (traceutil.whatif(paths, f"compute={each}") for each in (2, 0.5))
    assert (faster.to_dict()["basis"], slower.to_dict()["basis"]) == (basis, "replay")
    assert ("may not keep that pace" in faster.render()) == (basis == "at_best")


def test_the_hosts_work_is_said_to_include_its_wait_for_data(write):
    text = " ".join(traceutil.attribute(write(waiting_in(WORKERS, 15))).render().split())
    assert "Waiting for data counts as host work." in text
    assert "its lead" not in text


def batch_ms(path):
    """The mean time in the training pipeline's CPU operators, from the export alone."""
    with closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as export:
        return export.execute(
            """
            SELECT sum((end - start) * (name LIKE '[DALI][CPU op]%')) / 1e6
                / sum(name = '[DALI][Executor] RunCPU')
            FROM (
                SELECT *, coalesce(text, value) AS name
                FROM NVTX_EVENTS LEFT JOIN StringIds ON id = textId
            )
            GROUP BY globalTid ORDER BY sum(name = '[DALI][Executor] RunCPU') DESC
            """
        ).fetchone()[0]


def test_the_unets_next_limit_is_foreseen(traces, replayed):
    # With autocast its authors measured 151 ms, and DALI's CPU stage had become the limit.
    path = traces / "nsys/unet3d_a100_dali_tf32.sqlite"
    document, _ = replayed([path])
    assert [step.finding for step in document.plan[:2]] == ["precision.conv", "idle.data_loading"]
    assert document.plan[0].step_ms == pytest.approx(batch_ms(path), rel=0.02)
    assert gain(document.findings[0], document).endswith("The loader then limits the step")


def test_no_other_fix_passes_the_loader_that_the_unet_waits_for(traces, replayed):
    path = traces / "nsys/unet3d_a100_dali_amp.sqlite"
    document, _ = replayed([path])
    assert document.replay.limit == "loader"
    others = [each for each in document.findings if each.id != "idle.data_loading"]
    assert {each.basis for each in others} == {"at_best"}
    assert min(each.step_ms_after for each in others) == pytest.approx(batch_ms(path), rel=0.02)


def test_a_run_that_waits_for_its_workers_gets_only_a_bound_elsewhere(traces, nsys):
    path = traces / "nsys/mnist_a100_gpu_metrics.nsys-rep"
    answer = traceutil.whatif(path, "host=2").to_dict()
    assert (answer["basis"], answer["limit"]) == ("at_best", "loader")
    assert "a host twice as fast" not in " ".join(
        traceutil.whatif(path, "loader=2").render().split()
    )


def test_a_faster_dali_gains_no_more_than_a_run_that_is_faster_throughout(traces, replayed):
    document, predictor = replayed([traces / "nsys/unet3d_a100_dali_amp.sqlite"])
    assert after(document, predictor, "loader=1.1") == pytest.approx(151 / 1.1, rel=0.02)


@pytest.mark.parametrize(("name", "is_bound"), [(WORKERS, True), (NO_WORKERS, False)])
def test_added_work_may_fit_inside_a_wait_for_workers(write, name, is_bound):
    timeline = steps_of_10_ms(tail_us=10_000)
    [process] = timeline.processes
    for step in markers(process):
        process.range(name, step.end_ns - 10 * MS + US, step.end_ns - US)
    headline = traceutil.whatif(write(timeline, "torch"), {"compute": 0.5}).render()
    assert (", at worst" in headline) == is_bound


def held_up(late_us, around):
    """Steps of 10 ms of work, whose launch stalls for 4 ms beside another thread's call."""
    timeline, process = one_gpu()
    for step in range(4):
        start = MS + 14_100 * US * step
        ready = start + 4 * MS
        process.range(f"step {step}", start, start + 14_100 * US)
        process.range(around, start, ready + 90 * US, thread=9)
        # That thread's upload keeps the GPU busy, so no idle time shows the wait.
        process.copy("h2d", start + 2 * US, ready, launch=(start, start + US), stream=13, thread=9)
        process.call("cudaMemcpyAsync", start + 3 * US, ready - late_us * US, thread=9)
        launch = (start + 5 * US, ready + 5 * US)
        process.kernel(GEMM, ready + 5 * US, ready + 10 * MS, launch=launch)
        process.call("cudaDeviceSynchronize", ready + 10 * US, ready + 10 * MS + 5 * US)
    return timeline


@pytest.mark.parametrize(
    ("late_us", "around", "expected_ms"),
    [(10, DALI_STAGE, 10.1), (1500, DALI_STAGE, 14.1), (10, "monitor", 14.1)],
)
def test_a_launch_held_by_the_loader_is_its_doing(write, replayed, late_us, around, expected_ms):
    _, predictor = replayed(write(held_up(late_us, around), "nsys"))
    assert predictor.after_ms(FREE_LOADER, 0) == pytest.approx(expected_ms, abs=0.1)


def test_host_code_beside_a_busy_loader_stays_the_hosts(write):
    timeline = steps_of_10_ms(tail_us=5000)
    [process] = timeline.processes
    for start in range(MS, 160 * MS, 50 * US):
        process.range("load data", start, start + 45 * US, thread=9)
    first = traceutil.attribute(write(timeline)).plan.iloc[0]
    assert (first.finding, first.step_ms) == ("idle.host_code", pytest.approx(10, abs=0.1))


def test_a_free_loader_leaves_the_real_u_net_its_kernels_alone(traces):
    result = traceutil.attribute(traces / "nsys/unet3d_a100_dali_amp.sqlite")
    kernels_ms = result.step_ms * (1 - (result.points("idle") + result.points("copy.h2d")) / 100)
    first = result.plan.iloc[0]
    assert first.finding == "idle.data_loading"
    assert first.step_ms == pytest.approx(kernels_ms, rel=0.02)


@pytest.mark.parametrize(("around", "letter"), [(DALI_STAGE, "d"), ("monitor", "l")])
def test_the_timeline_draws_a_held_launch_by_its_cause(write, replayed, around, letter):
    document, _ = replayed(write(held_up(10, around), "nsys"))
    [lane] = document.timelines
    assert lane.ms * lane.host.count(letter) / len(lane.host) == pytest.approx(4, abs=0.1)
