"""A host that waits for the GPU without a synchronising call is not working."""

import shutil
import sqlite3
from contextlib import closing

import pytest

import traceutil
from tests.analysis import helpers as h
from tests.analysis.helpers import MS, US
from tests.replay.helpers import after


def steps(pause, name=h.GEMM, count=4):
    """Each step launches 45 ms of work in 1 ms. `pause` says when the host goes on."""
    timeline, process = h.one_gpu()
    host = MS
    for step in range(count):
        launched = host + MS
        process.kernel(h.GEMM, launched, launched + 5 * MS, launch=(host, launched - 20 * US))
        done = launched + 45 * MS
        process.kernel(name, launched + 5 * MS, done, launch=(launched - 10 * US, launched))
        resumed = pause(process, launched, done, step)
        process.range(f"step {step}", host, resumed)
        host = resumed
    return timeline


def polling(every_us):
    def pause(process, now, done, step):
        while True:
            process.call("cudaEventQuery", now, now + 2 * US)
            if now >= done:
                return now + 20 * US
            now += every_us * US

    return pause


def host_work_ms(document):
    return document.gpus[0].host_work_ms


@pytest.mark.parametrize(("every_us", "overslept_ms"), [(50, 0), (1100, 0.1), (10_000, 5)])
def test_a_loop_of_polls_waits(write, replayed, profiler, every_us, overslept_ms):
    run = replayed(write(steps(polling(every_us)), profiler))
    assert host_work_ms(run[0]) == pytest.approx(1 + overslept_ms, abs=0.1)
    assert after(*run, "matmul=3") == pytest.approx(16 + overslept_ms, abs=0.2)


def test_sleeping_between_polls_is_named(write):
    result = traceutil.attribute(write(steps(polling(10_000), h.ALL_REDUCE)))
    [finding] = result.findings.query("id == 'idle.host_code'").itertuples()
    assert "cudaEventQuery" in finding.evidence
    assert "TORCH_NCCL_BLOCKING_WAIT" in finding.fix


def test_polls_that_go_on_after_the_gpu_has_finished_wait_for_something_else(write, replayed):
    def pause(process, now, done, step):
        return polling(1000)(process, now, done + 20 * MS, step)

    assert host_work_ms(replayed(write(steps(pause)))[0]) == pytest.approx(66, abs=0.1)


def test_the_allocators_polls_around_host_code_are_no_wait(write, replayed):
    def pause(process, now, done, step):
        for at in (now, now + 5 * US, now + 700 * US, done + 5 * MS):
            process.call("cudaEventQuery", at, at + 2 * US)
        return done + 5 * MS + 20 * US

    assert host_work_ms(replayed(write(steps(pause)))[0]) == pytest.approx(51, abs=0.1)


def test_a_host_that_goes_on_as_the_gpu_finishes_has_waited(write, replayed, profiler):
    run = replayed(write(steps(lambda process, now, done, step: done + 500 * US), profiler))
    assert host_work_ms(run[0]) == pytest.approx(1.5, abs=0.1)
    assert after(*run, "matmul=3") == pytest.approx(16.5, abs=0.2)


@pytest.mark.parametrize(("late_us", "work_ms"), [(700, 1.7), (3000, 49)])
def test_one_silence_suffices_for_a_collective(write, replayed, late_us, work_ms):
    timeline = steps(lambda process, now, done, step: done + late_us * US, h.ALL_REDUCE, count=1)
    assert host_work_ms(replayed(write(timeline))[0]) == pytest.approx(work_ms, abs=0.1)


def test_a_few_such_steps_of_many_are_chance(write, replayed):
    timeline = steps(lambda _, now, done, step: done + (5 * MS if step % 4 else 50 * US), count=8)
    assert host_work_ms(replayed(write(timeline))[0]) == pytest.approx(46 + 3.76, abs=0.1)


@pytest.mark.parametrize(
    ("name", "kind"), [("data loading", "annotation"), ("aten::eig", "operator")]
)
def test_known_work_that_takes_as_long_as_the_gpus_is_work(write, replayed, name, kind):
    def pause(process, now, done, step):
        process.range(name, now + US, done + 500 * US, kind=kind)
        return done + 510 * US

    assert host_work_ms(replayed(write(steps(pause)))[0]) == pytest.approx(46.5, abs=0.1)


def test_a_short_collective_does_not_hide_the_wait_for_a_long_one(write, replayed):
    def pause(process, now, done, step):
        process.kernel(h.ALL_REDUCE, done, done + 30 * US, launch=(now, now + 5 * US))
        return done + 60 * US

    timeline = steps(pause, h.ALL_REDUCE, count=1)
    assert host_work_ms(replayed(write(timeline))[0]) == pytest.approx(1.06, abs=0.1)


def test_a_host_that_runs_operators_meanwhile_has_not_waited(write, replayed):
    def pause(process, now, done, step):
        for at in range(now, done, 5 * MS):
            process.range("aten::mul", at, at + 4 * MS, kind="operator")
        return done + 50 * US

    assert host_work_ms(replayed(write(steps(pause)))[0]) == pytest.approx(46, abs=0.1)


@pytest.mark.parametrize("name", ["vit_h100_1_loader_bound", "vit_h100_3_bf16"])
def test_a_real_run_gains_the_same_without_its_synchronising_calls(traces, tmp_path, name):
    whole = traces / f"nsys/{name}.sqlite"
    bare = shutil.copyfile(whole, tmp_path / whole.name)
    with closing(sqlite3.connect(bare)) as con, con:
        con.execute(
            "DELETE FROM CUPTI_ACTIVITY_KIND_RUNTIME "
            "WHERE nameId IN (SELECT id FROM StringIds WHERE value LIKE '%Synchronize%')"
        )
    expected, found = (traceutil.whatif(each, "compute=2").to_dict() for each in (whole, bare))
    assert found["step_ms"]["after"] == pytest.approx(expected["step_ms"]["after"], rel=0.03)
