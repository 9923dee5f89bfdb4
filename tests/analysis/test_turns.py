"""One process that spreads its model over several GPUs, as device_map does."""

import pytest

import traceutil
from tests.analysis.helpers import ADD, ALL_REDUCE, GEMM, MS, US, codes, edited, ms, one_gpu

FIRST_STREAM = 7  # each GPU has one, in order


@pytest.fixture
def spread(write):
    """Forward goes through the GPUs in turn, and backward returns."""

    def made(
        gpus=2,
        launch_us=20,
        gemm_us=300,
        add_us=300,
        load_ms=0,
        run=50,
        reduce_ms=0,
        second_share=1,
        copy_ms=0,
        steps=4,
        is_marked=True,
        has_calls=True,
    ):
        timeline, process = one_gpu()
        host = free = MS
        for step in range(steps):
            began = host
            process.range("data loading", host, host + load_ms * MS + 1)
            host += load_ms * MS + US
            for gpu in [*range(gpus), *reversed(range(gpus))] * (50 // run):
                for name, length_us in [(ADD, add_us), (GEMM, gemm_us)] * run:
                    start = max(free + 2 * US, host + 10 * US)
                    free = start + int(length_us * US * (second_share if gpu else 1))
                    launch = host, host + 5 * US
                    process.kernel(name, start, free, launch=launch, stream=FIRST_STREAM + gpu)
                    host += launch_us * US
                if copy_ms:
                    span, launch = (free, free + copy_ms * MS), (host, host + US)
                    process.copy("peer", *span, launch=launch, stream=FIRST_STREAM + gpu)
                    host, free = host + 5 * US, span[1]
            for gpu in range(gpus if reduce_ms else 0):
                span, launch = (free, free + reduce_ms * MS), (host, host + US)
                process.kernel(ALL_REDUCE, *span, launch=launch, stream=FIRST_STREAM + gpu)
            free += reduce_ms * MS
            process.call("cudaStreamSynchronize", host, max(host, free) + 5 * US)
            host = max(host, free) + 50 * US
            if is_marked:
                process.range(f"ProfilerStep#{step}", began, host)
        if not has_calls:
            process.calls.clear()

        def place(trace, on_gpu):
            [first] = trace["deviceProperties"]
            trace["deviceProperties"] = [first | {"id": gpu} for gpu in range(gpus)]
            for event in on_gpu:
                event["args"]["device"] = event["args"]["stream"] - FIRST_STREAM

        return edited(write(timeline)[0], place)

    return made


def step_ms(path):
    return traceutil.attribute(path).to_dict()["window"]["step_ms"]


@pytest.mark.parametrize("gpus", [2, 4])
@pytest.mark.parametrize("pace", [{}, {"launch_us": 100, "gemm_us": 60, "add_us": 60}])
def test_all_but_one_gpu_wait_for_their_turn(spread, gpus, pace):
    result = traceutil.attribute(spread(gpus, **pace))
    assert result.points("idle.other_gpu") == pytest.approx(100 - 100 / gpus, abs=0.01)
    assert result.points("idle.host_code") == result.points("idle.dependency") == 0
    assert result.ledger.points.sum() == pytest.approx(100)
    assert result.findings.id[0] == "idle.other_gpu"


def test_a_stall_counts_once_and_its_fix_gains_for_all(spread):
    result = traceutil.attribute(spread(load_ms=30))
    assert ms(result, "idle.data_loading") == pytest.approx(30 / 2, rel=0.01)
    finding = result.findings.set_index("id").loc["idle.data_loading"]
    assert finding.step_ms_after == pytest.approx(step_ms(spread()), rel=0.01)


@pytest.mark.parametrize(("gpus", "launch_us"), [(2, 20), (4, 20), (2, 400)])
def test_faster_kernels_shorten_the_others_wait(spread, gpus, launch_us):
    answer = traceutil.whatif(spread(gpus, launch_us), speedup={"matmul": 2}).to_dict()
    truth = step_ms(spread(gpus, launch_us, gemm_us=150))
    assert answer["step_ms"]["after"] == pytest.approx(truth, rel=0.01)
    assert answer["basis"] == "at_best"


def test_a_collective_of_all_saves_only_its_own_time(spread):
    answer = traceutil.whatif(spread(reduce_ms=40), speedup={"comm": 2}).to_dict()
    assert answer["step_ms"]["after"] == pytest.approx(step_ms(spread(reduce_ms=20)), rel=0.01)


def test_moving_work_between_them_gains_nothing(spread):
    times = traceutil.whatif(spread(second_share=0.2), balance=True).to_dict()["step_ms"]
    assert times["after"] == times["before"]


def test_a_gpu_with_next_to_no_work_takes_no_turns(spread):
    result = traceutil.attribute(spread(second_share=0.02, load_ms=60))
    assert result.points("idle.other_gpu") == 0
    assert result.findings.id[0] == "idle.data_loading"


def test_replicas_that_one_slow_host_feeds_do_not_take_turns(spread):
    result = traceutil.attribute(spread(launch_us=100, gemm_us=60, add_us=60, run=1))
    assert result.points("idle.other_gpu") == 0
    assert result.findings.id[0] == "idle.launch_bound"


def test_a_longer_wait_for_a_turn_is_not_the_cause_of_a_change(spread):
    change = traceutil.diff(spread(4), spread(4, gemm_us=400))
    assert change.causes.title[0] == "GEMMs"
    assert change.causes.delta_ms.sum() == pytest.approx(400 * 0.1, rel=0.01)


def test_a_counted_step_holds_the_waits_at_its_edges(spread):
    result = traceutil.attribute(spread(gpus=4, steps=1, is_marked=False), num_steps=1)
    # Eight turns of 30 ms, two for each GPU.
    assert result.to_dict()["window"]["step_ms"] == pytest.approx(240, rel=0.01)
    assert result.points("idle.other_gpu") == pytest.approx(75, abs=0.5)
    assert not {"windows_apart", "unequal_windows"} & codes(result)


def test_windows_that_leave_out_those_waits_say_so(spread):
    result = traceutil.attribute(spread(gpus=4, steps=1, is_marked=False))
    # They last 8, 6, 4 and 2 of the eight turns.
    [message] = result.warnings.query("code == 'windows_apart'").message
    assert "62% of its time" in message or "63% of its time" in message
    assert "unequal_windows" not in codes(result)


def test_a_turn_lasts_until_its_result_is_copied(spread):
    result = traceutil.attribute(spread(copy_ms=10))
    assert result.points("idle.other_gpu") == pytest.approx(50, abs=0.5)
    assert result.points("idle.dependency") < 0.1


def test_a_wait_for_data_has_not_vanished_with_the_launches(spread):
    change = traceutil.diff(spread(load_ms=15), spread(load_ms=15, has_calls=False), num_steps=4)
    assert {row for row in change.rows.id if "idle" in row} == {"idle.other_gpu", "idle.unknown"}
