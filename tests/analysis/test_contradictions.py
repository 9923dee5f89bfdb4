"""Settings that the trace contradicts are obeyed with a warning, or set aside with one."""

import re

import pytest

import traceutil
from fixtures.make_demo import DEMO
from fixtures.pipeline import pipeline_run
from tests.analysis import helpers as h
from tests.analysis.helpers import MS, US
from tests.helpers import messages

TINY_MODEL = {
    "layers": 2,
    "hidden": 256,
    "heads": 4,
    "mlp": "plain",
    "ffn": 1024,
    "vocab": 1000,
    "seq_len": 64,
    "global_batch": 2,
}


def warnings_of(paths, **settings):
    warnings = traceutil.attribute(paths, **settings).to_dict()["warnings"]
    return {each["code"]: each["message"] for each in warnings}


@pytest.mark.parametrize(
    ("settings", "code", "said"),
    [
        ({"gpus": 4}, "gpus_disagree", "the trace says 2"),
        ({"pp": 2}, "pp_disagrees", "nothing sent between stages"),
        ({"peak_tflops": 1979}, "gpu_assumed", "2.0 times the H100 SXM's dense bf16 peak"),
        ({"precision": "fp32"}, "mfu_above_peak", "--precision"),
        ({"precision": "fp32", "flops_per_step": "10T"}, "slow_reference", "pass 100 points"),
        ({"flops_per_step": "100T", "forward_only": True}, "forward_only_ignored", "not one from"),
        ({**TINY_MODEL, "forward_only": True}, "forward_only_disagrees", "holds a backward pass"),
        ({"flops_per_step": "100T", "recompute": "full"}, "recompute_ignored", "add --model"),
        ({"peak_tflops": 650}, "gpu_assumed", "66% of the H100 SXM's"),
        ({"phase_pattern": "no such range"}, "no_phases", "--phase-pattern"),
        ({"run_length": "100k", "logged_step_ms": 360}, "priced_as_traced", "the logged 360"),
    ],
)
def test_each_is_named(settings, code, said):
    assert said in warnings_of(DEMO, **settings)[code]


def test_settings_that_agree_with_the_trace_add_no_warning():
    right = {"gpus": 2, "pp": 1, "peak_tflops": 989, "run_length": "100k", "logged_step_ms": 178}
    assert warnings_of(DEMO, **right, phase_pattern="backward|forward") == warnings_of(DEMO)


@pytest.mark.parametrize(("given", "warns"), [(2, True), (4, False)])
def test_fewer_stages_than_the_trace_shows(write, given, warns):
    paths = write(pipeline_run("1f1b", stages=4, microbatches=4).timeline)
    assert ("pp_disagrees" in warnings_of(paths, pp=given)) == warns


def test_a_logged_time_in_seconds_is_set_aside():
    typed, plain = (traceutil.attribute(DEMO, logged_step_ms=ms).to_dict() for ms in (0.179, None))
    assert "logged_ignored" in {each["code"] for each in typed["warnings"]}
    assert (typed["logged"], typed["plan"]) == (None, plain["plan"])


def test_one_rank_at_the_logged_pace_gains_no_more_than_its_gpu_leaves(traces):
    path = traces / "torch/nanogpt_h100_8rank/rank0.json.gz"
    answer = traceutil.whatif(path, {"comm": "inf", "host": "inf"}, logged_step_ms=33.5)
    [gpu] = traceutil.attribute(path).to_dict()["gpus"]
    assert answer.step_ms > 0.97 * gpu["gpu_work_ms"]


def test_a_count_of_all_markers_changes_nothing_though_the_last_only_closes_a_step(analyse):
    timeline, process = h.one_gpu()
    for step in range(4):
        start = (10 * step + 1) * MS
        process.range(f"step {step}", start, start + 6 * MS)
        h.prompt(process, h.GEMM, start + 20 * US, start + 5 * MS)
    window = analyse(timeline, num_steps=4).to_dict()["window"]
    assert (window["steps"], window["step_ms"]) == (3, 10)


def test_a_given_count_for_a_backward_that_never_ran_is_told_to_shrink(traces):
    # Three times the 5,761 GFLOP of its forward pass.
    with pytest.raises(traceutil.InputError, match="give a third of it") as refusal:
        traceutil.attribute(traces / "torch/qwen05b_h100_forward.json.gz", flops_per_step="17.28T")
    assert "--forward-only" not in str(refusal.value)
    assert "fewer steps than 1" not in str(refusal.value)


def test_fp32_attention_is_not_sent_to_flash_kernels_whatever_the_reference(traces):
    path = traces / "nsys/vit_h100_2_dali_tf32.sqlite"
    first = traceutil.attribute(path, flops_per_step="23.15T", precision="fp32").findings.iloc[0]
    assert first.fix.startswith("Run attention in bf16")


def test_the_schedules_bubble_has_one_size(traces):
    paths = [traces / f"pipelines/heavy_last_stage/rank{rank}.json.gz" for rank in (6, 7)]
    findings = traceutil.attribute(paths, pp=4, microbatches=4).findings.set_index("id")
    assert "would cost 951 ms" in findings.evidence["comm.bubble"]  # 3/7 of 2,219


def test_tf32_against_the_fp32_peak_names_its_own_peak_and_no_casts(traces):
    trace = traces / "nsys/vit_h100_2_dali_tf32.sqlite"
    result = traceutil.attribute(trace, precision="fp32", flops_per_step="23.15T")
    assert "of their own precision's peak" in result.findings.evidence[0]
    text = result.render("markdown")
    assert "faster precision than fp32" in text
    assert "casts" not in text


@pytest.mark.parametrize("forward_only", [False, True])
def test_a_count_for_training_is_doubted_where_nothing_trains(write, forward_only):
    paths = write(h.marked_steps([10, 12])[0])
    found = warnings_of(paths, **TINY_MODEL, forward_only=forward_only)
    assert ("no_backward" in found) == (not forward_only)
    assert "no_backward" not in warnings_of(DEMO, **TINY_MODEL)


def test_an_mfu_that_a_low_peak_caps_says_so():
    # The demo's 42.0% of 989.4 TFLOP/s is 75.6% of 550, and it is in matmuls for 68%.
    result = traceutil.attribute(DEMO, peak_tflops=550)
    [message] = messages(result.to_dict(), "mfu_capped")
    assert re.search(r"MFU of 75\.\d%, but the ledger stops at the 6[78]\.\d%", message)
    assert result.hfu > result.mfu
