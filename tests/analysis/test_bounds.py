"""A bound stays a bound, an unknown stays unknown, and counts are checked against each other."""

import pytest

import traceutil
from fixtures.kineto import write_kineto
from fixtures.timeline import Tensor
from fixtures.training import training_run
from tests import helpers
from tests.analysis import helpers as h
from tests.analysis.helpers import MS, US, codes

MS_AT_PEAK = 989.4e9  # FLOPs


def partly_counted(uncounted_ms=4, kernel=h.GEMM):
    """Steps of 10 ms: a GEMM of 2 ms that needs 1 ms at the peak, and one without shapes."""
    timeline, process = h.one_gpu()
    for number in range(3):
        start = (1 + 10 * number) * MS
        process.range(f"step {number}", start, start + 10 * MS)
        shapes = (Tensor((4947, 10_000)), Tensor((10_000, 10_000)))
        process.operator("aten::mm", start + US, start + MS, args=shapes)
        h.prompt(process, h.GEMM, start + MS, start + 3 * MS)
        h.prompt(process, kernel, start + 3 * MS, start + (3 + uncounted_ms) * MS)
    return timeline


@pytest.mark.parametrize(("wanted", "status"), [(9, 0), (11, 2), (59, 2), (61, 1)])
def test_the_gate_decides_only_outside_the_bounds(tmp_path, wanted, status):
    paths = write_kineto(partly_counted(), tmp_path)
    assert traceutil.attribute(paths).mfu_bounds == pytest.approx((10, 60))
    assert helpers.traceutil("attribute", *paths, "--fail-under-mfu", wanted).returncode == status


@pytest.mark.parametrize(("unknown_ms", "bounds"), [(4, (10, 60)), (0.05, (10, 10))])
def test_a_kernel_that_no_rule_knows_may_be_a_matmul(tmp_path, unknown_ms, bounds):
    paths = write_kineto(partly_counted(unknown_ms, "my_mixer"), tmp_path)
    assert traceutil.attribute(paths).mfu_bounds == pytest.approx(bounds)


def test_with_no_count_the_ceiling_can_still_fail_the_gate(tmp_path):
    paths = write_kineto(h.marked_steps([2, 2])[0], tmp_path)
    runs = [helpers.traceutil("attribute", *paths, "--fail-under-mfu", each) for each in (49, 51)]
    assert [run.returncode for run in runs] == [2, 1]
    assert "at most 50.00%" in runs[1].stderr


def test_a_diff_subtracts_no_bounds(analyse):
    change = traceutil.diff(analyse(partly_counted(4)), analyse(partly_counted(2)))
    assert change.to_dict()["mfu"] == pytest.approx(
        {"before": 10, "after": 10, "delta": None, "before_at_most": 60, "after_at_most": 40}
    )
    assert change.rows.delta_mfu.isna().all()
    assert "useful" not in set(change.rows.id)
    assert "≥10.0% → ≥10.0% (bounds give no difference" in change.render()


def test_a_change_within_noise_is_inconclusive_and_shows_medians(analyse):
    sides = ([20, 20, 20, 20, 20], [16, 16, 30, 16, 16])
    page = traceutil.diff(*(analyse(h.marked_steps(each)[0]) for each in sides)).render()
    assert "Inconclusive" in page
    assert "Medians: 20.0 → 16.0 ms (-20.0%)" in page
    assert "AFTER: Step 2 takes 14.0 ms longer than the median" in page


def test_an_fp8_run_also_gets_its_mfu_against_that_peak(analyse):
    result = analyse(partly_counted(kernel=h.FP8_GEMM), flops_per_step=5 * MS_AT_PEAK)
    assert (result.mfu, result.to_dict()["mfu_of_fp8"]) == pytest.approx((50, 25), rel=1e-3)
    assert "25.0% of the FP8 peak" in result.render("markdown")
    assert analyse(partly_counted(), flops_per_step=MS_AT_PEAK).to_dict()["mfu_of_fp8"] is None


def test_waiting_is_unknown_on_a_lone_rank(analyse):
    run = training_run(ranks=2, first_step={1: 4})
    assert [each["wait_ms"] for each in analyse(run.timeline).to_dict()["collectives"]] == [None]


@pytest.mark.parametrize(
    ("factor", "cause"),
    [
        (1 / 4, "one GPU's"),
        (1 / 3, "only the forward pass"),
        (1 / 8, "8 microbatches"),
        (3 / 4, "reference model"),
        (3 / 2, "frozen weights"),
        (0.9, None),
    ],
)
def test_a_count_that_the_shapes_contradict(analyse, factor, cause):
    run = training_run(ranks=4, steps=2)
    result = analyse(run.timeline, flops_per_step=factor * run.truth.flops_per_step)
    assert ("flops_disagree" in codes(result)) == bool(cause)
    assert not cause or cause in helpers.messages(result.to_dict(), "flops_disagree")[0]


@pytest.mark.filterwarnings("error")
def test_a_row_that_cannot_exist_warns(analyse):
    result = analyse(partly_counted())
    for row in "idle.gc", "comm", "memory_bound.norm", "matmul.efficiency", "comm.transfer":
        result.points(row)
    with pytest.warns(UserWarning, match="idle.dataloading"):
        assert result.points("idle.dataloading") == 0


@pytest.mark.filterwarnings("error")
def test_a_row_whose_time_was_not_told_apart_warns(traces):
    trace = traces / "nsys/cs336_rtx4090_warmup.sqlite"
    result = traceutil.attribute(trace)
    for row in "useful", "matmul.efficiency":
        with pytest.warns(UserWarning, match="is in 'matmul.unsplit'"):
            result.points(row)
    assert result.points("matmul") > result.points("comm.wait") == 0
    with pytest.raises(traceutil.InputError, match="Give paths"):
        traceutil.whatif(result, {"matmul": 2})
