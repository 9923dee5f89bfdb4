"""The comparison itself: on simulated runs, whose truth is known, and on the real ViT series."""

import gzip
import json
import math
from functools import cache

import pytest

import traceutil
from fixtures.kineto import write_kineto
from fixtures.nsys import write_nsys
from fixtures.pipeline import pipeline_run
from fixtures.stalls import Stall
from fixtures.training import training_run
from fixtures.transformer import Model
from tests.helpers import messages
from traceutil import InputError
from traceutil.comparison.noise import noise_ms

RUNS = {
    "base": {},
    "again": {"seed": 1},
    "loader": {"stalls": [Stall("data_loading", 9_000_000)]},
    "blind": {"shapes": False},
    "one_step": {"steps": 1},
    "weak": {"ranks": 2, "link_gbs": 20},
    "strong": {"ranks": 2, "model": Model(batch=4)},
    "four": {"ranks": 4},
    "late": {"ranks": 4, "stalls": [Stall("gc", 9_000_000, ranks=[1])]},
}
VIT = ["1_loader_bound", "2_dali_tf32", "3_bf16", "4_bf16_compile"]


@cache
def run(name):
    return training_run(**RUNS[name])


def step_ms(name):
    return run(name).truth.step_ns / 1e6


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return cache(
        lambda name, write=write_kineto: write(run(name).timeline, tmp_path_factory.mktemp(name))
    )


@pytest.fixture(scope="module")
def result(files):
    return cache(lambda name, **settings: traceutil.attribute(files(name), **settings))


def assert_sums(comparison):
    whole = comparison.to_dict()
    before, after = comparison.before, comparison.after
    for name in ("rows", "kinds", "kernels", "causes"):
        deltas = [line["delta_ms"] for line in whole[name]]
        assert sum(deltas) == pytest.approx(after.step_ms - before.step_ms, abs=1e-6), name
    for name in ("rows", "kinds", "kernels"):
        if before.mfu is not None and after.mfu is not None:
            shares = [line["delta_mfu"] for line in whole[name]]
            assert sum(shares) == pytest.approx(after.mfu - before.mfu, abs=1e-6), name
    # The sums must not owe anything to the remainder.
    assert whole["kernels"][-1]["name"] == "(rest)"
    assert whole["kernels"][-1]["delta_ms"] == pytest.approx(0, abs=1e-6)
    sizes = [abs(row["delta_ms"]) for row in whole["rows"]]
    assert sizes == sorted(sizes, reverse=True)


def codes(comparison):
    return set(comparison.warnings.code)


def test_a_planted_stall_is_the_cause(result):
    comparison = traceutil.diff(result("base"), result("loader"))
    planted = run("loader").truth.time_ns("idle.data_loading") / 4e6
    assert comparison.verdict == "slower"
    assert comparison.delta_ms() == pytest.approx(step_ms("loader") - step_ms("base"))
    assert comparison.causes.id[0] == comparison.rows.id[0] == "idle.data_loading"
    assert comparison.delta_ms("idle.data_loading") == pytest.approx(planted, rel=0.02)
    assert "mainly in data loading" in comparison.render()
    assert_sums(comparison)


def test_only_what_changed_is_charged_with_mfu(result):
    # Every other row's points shrink too, but only because the step grew.
    comparison = traceutil.diff(result("base"), result("loader"))
    rows = comparison.rows.set_index("id")
    lost = result("loader").mfu - result("base").mfu
    assert rows.delta_mfu["idle.data_loading"] == pytest.approx(lost, rel=0.03)
    assert rows.delta_mfu["useful"] == pytest.approx(0, abs=1e-6)


def test_a_trace_against_itself(files):
    comparison = traceutil.diff(files("base"), files("base"))
    assert comparison.verdict == "no_change"
    assert comparison.causes.empty
    assert "No change" in comparison.render()
    assert "No change" in comparison._repr_html_()


def test_a_baseline_from_before_a_kernels_short_name_changed(result, tmp_path):
    saved = result("base").to_dict()
    saved["kernels"][0]["short_name"] = "its_wrapper"
    (tmp_path / "baseline.json").write_text(json.dumps(saved))
    comparison = traceutil.diff(tmp_path / "baseline.json", result("base"))
    assert comparison.kernels.delta_ms.abs().max() == pytest.approx(0, abs=1e-6)
    assert comparison.before.to_dict() == saved


def test_kernels_that_only_one_trace_can_tell_apart(traces, result, tmp_path):
    # cuDNN runs some of these convolutions as plain GEMMs, which only their operators show.
    whole = traces / "torch/resnet50_v100_workers0_2021.json.gz"
    trace = json.loads(gzip.decompress(whole.read_bytes()))
    trace["traceEvents"] = [e for e in trace["traceEvents"] if e.get("cat") != "Operator"]
    (tmp_path / "bare.json").write_text(json.dumps(trace))
    [message] = messages(
        traceutil.diff(whole, tmp_path / "bare.json").to_dict(), "classed_differently"
    )
    assert "as conv in BEFORE and gemm in AFTER" in message
    assert "classed_differently" not in codes(traceutil.diff(result("base"), result("strong")))


def test_other_noise_is_within_noise(result):
    comparison = traceutil.diff(result("base"), result("again"))
    assert comparison.delta_ms() != 0
    assert comparison.verdict == "within_noise"
    assert "Inconclusive" in comparison.render()
    assert "mainly" not in comparison.render()


def test_noise_is_welchs_interval():
    # Variances of 2.5 and 10 over five steps each: a standard error of √2.5, and 5.9 degrees.
    assert noise_ms([1, 2, 3, 4, 5], [2, 4, 6, 8, 10]) == pytest.approx(2.57 * math.sqrt(2.5))
    assert noise_ms([3, 3], [4, 4]) == 0


def test_one_step_has_no_noise(result):
    comparison = traceutil.diff(result("one_step"), result("loader"))
    assert comparison.noise_ms is None
    assert "noise is unknown" in comparison.render()


def test_formats_agree_kernel_by_kernel(files, result):
    comparison = traceutil.diff(result("base"), files("base", write_nsys), causal=True)
    kernels = comparison.kernels
    assert len(kernels) > 5
    assert kernels.delta_ms.abs().max() < 1e-6
    assert list(kernels.before_calls) == list(kernels.after_calls)


@pytest.mark.parametrize("given", [False, True])
def test_relabelled_matmul_rows_are_no_change(result, given):
    settings = {"flops_per_step": run("base").truth.flops_per_step} if given else {}
    comparison = traceutil.diff(result("blind", **settings), result("base", **settings))
    assert set(comparison.before.ledger.id) != set(comparison.after.ledger.id)
    assert comparison.verdict == "no_change"
    assert "rows_merged" in codes(comparison)


def test_a_lone_rank_against_all_merges_waiting_and_transfer(files, result):
    comparison = traceutil.diff(files("late")[0], result("late"))
    assert {row for row in comparison.rows.id if row.startswith("comm")} == {"comm.unsplit"}
    assert any(message.startswith("BEFORE: ") for message in comparison.warnings.message)
    assert "different_ranks" in codes(comparison)
    assert "different_ranks" not in codes(traceutil.diff(result("weak"), result("four")))
    assert_sums(comparison)


def test_a_bubble_that_only_one_side_knows_for_one_is_no_change(tmp_path):
    timeline = pipeline_run("1f1b", stages=2, microbatches=2, described=False).timeline
    first_stage = write_kineto(timeline, tmp_path)[0]
    comparison = traceutil.diff(
        traceutil.attribute(first_stage), traceutil.attribute(first_stage, pp=2)
    )
    with pytest.warns(UserWarning, match="unknown here"):
        assert comparison.before.points("comm.bubble") == 0 < comparison.after.points("comm.bubble")
    assert comparison.verdict == "no_change"


def test_a_late_rank_is_named(result):
    # Three ranks wait for the one that stalls, so waiting is the larger row.
    causes = traceutil.diff(result("four"), result("late")).causes
    assert list(causes.id[:2]) == ["comm.wait", "idle.gc"]
    assert causes.title[0] == "Waiting for rank 1 (garbage collection)"


def test_another_peak_moves_useful_time(result):
    comparison = traceutil.diff(result("base"), result("base", peak_tflops=2000))
    useful = comparison.rows.set_index("id").loc["useful"]
    assert useful.after_ms == pytest.approx(run("base").truth.flops_per_step / 2000e9, rel=0.01)
    assert comparison.delta_ms() == 0
    assert "different_gpus" in codes(comparison)
    assert_sums(comparison)


@pytest.mark.parametrize(("kind", "work_a_gpu"), [("weak", 1), ("strong", 0.5)])
def test_scaling_follows_throughput(result, kind, work_a_gpu):
    scaling = traceutil.diff(result("base"), result(kind)).to_dict()["scaling"]
    expected = 100 * work_a_gpu * step_ms("base") / step_ms(kind)
    assert scaling["kind"] == kind
    assert scaling["efficiency_percent"] == pytest.approx(expected)
    assert scaling[f"{kind}_percent"] == pytest.approx(expected)


def test_scaling_without_flops_states_both_assumptions(result):
    comparison = traceutil.diff(result("blind"), result("weak"))
    assert comparison.to_dict()["scaling"]["efficiency_percent"] is None
    assert "(weak)" in comparison.render()
    assert "(strong)" in comparison.render()


def test_a_side_without_steps_is_refused(files, result):
    with pytest.raises(InputError, match=r"AFTER has no steps.*out --window all.*--num-steps"):
        traceutil.diff(result("base"), files("base"), window="all")


def test_a_sides_own_file_overrides_shared_settings(files, tmp_path):
    config = tmp_path / "after.toml"
    config.write_text("peak-tflops = 1500")
    sides = traceutil.diff(files("base"), files("base"), peak_tflops=1200, after_config=config)
    peaks = [sides.to_dict()[side]["hardware"]["peak_tflops"] for side in ("before", "after")]
    assert peaks == [1200, 1500]


@pytest.fixture(scope="module", params=[None, 23.15e12])
def vit(request, traces):
    paths = [traces / "nsys" / f"vit_h100_{name}.sqlite" for name in VIT]
    return [traceutil.attribute(path, flops_per_step=request.param) for path in paths]


@pytest.mark.parametrize(
    ("stage", "change_ms", "cause", "words"),
    [
        (0, 920 - 1283, "idle.data_loading", "data loading"),
        (1, 155 - 920, "matmul.attention", "attention (precision fp32 → bf16)"),
        (2, 124 - 155, "memory_bound", "memory-bound kernels (fused by compilation)"),
    ],
)
def test_the_vit_series_tells_its_story(vit, stage, change_ms, cause, words):
    comparison = traceutil.diff(vit[stage], vit[stage + 1])
    assert comparison.delta_ms() == pytest.approx(change_ms, abs=1)
    assert comparison.causes.id[0] == cause
    assert f"mainly in {words}" in " ".join(comparison.render().split())
    assert_sums(comparison)
    assert traceutil.diff(vit[stage + 1], vit[stage]).causes.id[0] == cause


def test_useful_time_inside_graphs_is_no_change(traces):
    path = traces / "nsys" / "cuda_graph_a100_forward.sqlite"
    counted = traceutil.attribute(path, num_steps=10, flops_per_step=1e13)
    assert counted.mfu > 1
    assert traceutil.diff(path, counted, num_steps=10).verdict == "no_change"
