"""The H100 captures of tests/captures, against what their loop planted and timed."""

import json
import re
from functools import cache
from statistics import median

import msgspec
import pytest
import zstandard

import traceutil
from fixtures.capture.cases import Case, Truth, cases
from fixtures.capture.check import Report, Run, checks
from tests.analysis.helpers import codes
from tests.helpers import messages, text_of
from tests.helpers import traceutil as cli
from validation.planted import CAPTURES, FIXES, unprofiled_ms

NAMES = list(cases(Case()))


@cache
def result(name):
    flops = Truth.read(CAPTURES, name).flops.model
    return traceutil.attribute(CAPTURES / name, causal=True, flops_per_step=flops)


def raw(name):
    return zstandard.decompress((CAPTURES / name / "rank0.json.zst").read_bytes()).decode()


def findings(name):
    return {each["id"]: each for each in result(name).to_dict()["findings"]}


def text(name):
    return text_of(result(name))


def test_every_planted_loss_is_in_its_row():
    runs = {
        name: Run(Truth.read(CAPTURES, name), msgspec.convert(result(name).to_dict(), Report))
        for name in NAMES
    }
    assert [check for check in checks(runs) if check.verdict != "ok"] == []


@pytest.mark.parametrize("name", [name for name in FIXES if name != "empty_cache"])
def test_the_planted_loss_is_the_first_finding(name):
    assert next(iter(findings(name))) == FIXES[name].finding


# What remains of fp32 is attention's, and offload's gain is for hiding it rather than ending it.
@pytest.mark.parametrize("name", sorted(FIXES.keys() - {"fp32", "activation_offload"}))
def test_the_step_after_the_fix_is_within_a_tenth_of_the_real_one(name):
    fix = FIXES[name]
    after_ms = findings(name)[fix.finding]["step_ms_after"]
    assert after_ms == pytest.approx(unprofiled_ms(fix.fixed), rel=0.1)


@pytest.mark.parametrize("name", ["checkpointing", "unfused_attention"])
def test_a_saving_includes_all_the_kernels_that_go(name):
    saved_ms = unprofiled_ms(name) - findings(name)[FIXES[name].finding]["step_ms_after"]
    assert saved_ms == pytest.approx(unprofiled_ms(name) - unprofiled_ms("baseline"), rel=0.1)


def test_the_gemms_of_unfused_attention_get_no_advice_of_their_own():
    assert "matmul.bandwidth" not in findings("unfused_attention")
    kernels = result("unfused_attention").kernels
    assert set(kernels.context[(kernels.operator == "aten::bmm") & (kernels.kind == "gemm")]) == {
        "attention_product"
    }


def test_a_repeated_block_runs_each_of_its_kernels_twice():
    kernels = result("checkpointing").kernels
    assert list(kernels.repeated_percent[kernels.operator == "aten::gelu"]) == [
        pytest.approx(50, abs=3)
    ]
    assert result("baseline").kernels.repeated_percent.isna().all()


def test_offload_is_one_finding_in_both_directions():
    assert findings("activation_offload")["copy.offload"]["rows"] == ["copy.d2h", "copy.h2d"]
    assert "copy.exposed" not in findings("activation_offload")


def test_only_host_code_that_follows_a_wait_is_advised_to_drop_it():
    assert ".item()" in findings("item")["idle.host_code"]["fix"]


def test_a_shared_gpu_is_said_before_the_findings():
    assert not [name for name in findings("shared_gpu") if name.startswith("efficiency")]
    assert text("shared_gpu").index("share the GPU") < text("shared_gpu").index("Fix:")
    assert "share the GPU" not in text("baseline")


@pytest.mark.parametrize("name", ["shared_gpu", "baseline"])
@pytest.mark.parametrize("steps", ["13:14", "15:16"])
def test_one_step_shows_whether_the_gpu_is_shared(name, steps):
    found = set(traceutil.attribute(CAPTURES / name, steps=steps).findings.id)
    assert ("gpu.shared" in found) == (name == "shared_gpu")


def test_graphs_are_not_advised_to_record_the_shapes_that_they_cannot_have():
    assert "recorded shapes" not in traceutil.attribute(CAPTURES / "cuda_graphs").render()


@pytest.mark.parametrize("name", NAMES)
def test_no_capture_names_its_machine(name):
    trace = raw(name)
    assert not [sign for sign in ('"/', "host_name", "PATH") if sign in trace]


def test_a_host_that_waits_in_cuda_free_is_not_working():
    events = json.loads(raw("empty_cache"))["traceEvents"]
    freeing_ms = sum(each["dur"] for each in events if each.get("name") == "cudaFree") / 1e3
    [gpu] = result("empty_cache").to_dict()["gpus"]
    assert 0.8 * freeing_ms < gpu["host_blocked_ms"] * gpu["steps"] < freeing_ms


def test_a_graphs_matmuls_are_not_told_to_record_shapes_either():
    fixes = " ".join(each["fix"] for each in findings("cuda_graphs").values())
    assert "without graphs" in fixes and "Record shapes" not in fixes


def test_a_somewhat_longer_logged_step_is_more_of_the_stall_that_fills_it():
    run = traceutil.attribute(CAPTURES / "garbage", logged_step_ms=1.1 * result("garbage").step_ms)
    assert run.findings.step_ms_after[0] == pytest.approx(unprofiled_ms("baseline"), rel=0.1)
    assert "outside the traced steps" not in text_of(run)


# The step's FLOPs take 15.5 ms at the peak, its matmuls 21.6, and all its kernels 29.
# So with all kernels faster alike, the matmuls pass the peak in a step of under 20.8 ms.
@pytest.mark.parametrize(
    ("logged_ms", "doubts"),
    [(15, {"logged_ignored"}), (20, {"logged_ignored"}), (22, {"logged_time_short"}), (28, set())],
)
def test_a_logged_time_under_the_gpus_own_is_doubted(logged_ms, doubts):
    run = traceutil.attribute(CAPTURES / "baseline", logged_step_ms=logged_ms)
    assert {code for code in codes(run) if code.startswith("logged")} == doubts


def test_a_logged_time_must_have_room_for_recomputed_flops_too():
    # The model's own FLOPs would fit.
    run = traceutil.attribute(CAPTURES / "checkpointing", logged_step_ms=22)
    assert "logged_ignored" in codes(run)


@pytest.mark.parametrize("flag", [{"run_length": "100k"}, {"logged_step_ms": 29}])
def test_a_whole_window_is_not_said_to_lack_steps(flag):
    with pytest.raises(traceutil.InputError, match="--window all has no steps"):
        traceutil.attribute(CAPTURES / "baseline", window="all", **flag)


def test_the_rate_of_slow_attention_is_that_of_its_whole_calls():
    # A backward call's three kernels take 249 + 47.5 + 39.4 µs for 85.9 GFLOP.
    evidence = findings("empty_cache")["efficiency.attention"]["evidence"]
    rate = float(re.search(r"reach ([\d.]+)% of peak", evidence)[1])
    assert rate == pytest.approx(100 * 85.9e9 / 335.9e-6 / 989.4e12, abs=1)


def test_idle_time_is_not_put_in_a_range_that_holds_little_of_it():
    # The optimizer's range lasts 1.7 ms a step, and blocking launches cost 10.9.
    out = cli("attribute", CAPTURES / "blocking_launches", "--by", "idle", "--format", "markdown")
    [row] = [line for line in out.stdout.splitlines() if re.match(r"\|\W*(&\w+;)*cudaLaunch", line)]
    assert "Optimizer" not in row


def test_the_masked_scores_of_unfused_attention_are_no_other_model():
    change = traceutil.diff(CAPTURES / "baseline", CAPTURES / "unfused_attention")
    [message] = messages(change.to_dict(), "different_work")
    assert "compare step time rather than MFU" in message


def test_a_fused_kernel_that_works_in_place_gets_no_upper_bound():
    # Each writes its gradient over an input, which is recorded once.
    kernels = result("compiled").kernels
    gelu, loss = (
        kernels[kernels.name.str.contains(part)].iloc[0]
        for part in ("gelu_backward", "log_softmax_backward")
    )
    assert gelu.caveat.startswith("lower bound")
    assert loss.caveat.startswith("estimate")


def test_kernels_that_pass_the_sustained_rate_are_not_denied():
    assert result("slow_loader").kernels.tflops.max() > 794  # the catalogue's
    assert "seldom reach" in text("slow_loader")
    assert "beyond any kernel" not in result("baseline").render("html")


def test_copies_that_are_gone_are_no_part_of_the_limit():
    assert (
        "its copies" not in traceutil.whatif(CAPTURES / "activation_offload", "copy=inf").render()
    )


def test_a_diff_with_graphs_leaves_the_profilers_cost_out():
    before, after = unprofiled_ms("tiny_batch"), unprofiled_ms("cuda_graphs")
    found = traceutil.diff(CAPTURES / "tiny_batch", CAPTURES / "cuda_graphs").to_dict()
    assert found["unprofiled_ms"]["percent"] == pytest.approx(100 * (after / before - 1), abs=2)


def test_a_diff_says_why_it_sets_the_logged_steps_aside():
    found = traceutil.diff(CAPTURES / "baseline", CAPTURES / "slow_loader").to_dict()
    said = {each["code"]: each["message"] for each in found["warnings"]}
    assert found["unprofiled_ms"] is None
    assert "those of AFTER beat the traced ones" in said["logged_not_compared"]


def test_all_of_the_gap_to_the_logged_step_is_placed():
    text = text_of(result("slow_loader"))
    figures = re.search(r"logged ([\d.]+) ms, about ([\d.]+) ms .*? hide ([\d.]+) ms", text)
    traced_ms = result("slow_loader").to_dict()["window"]["step_ms"]
    assert sum(map(float, figures.groups())) == pytest.approx(traced_ms, abs=0.1)


def poorer(name, folder, edit):
    """`edit` gives the events that are left of all."""
    trace = json.loads(raw(name), strict=False)
    del trace["traceutil"]
    trace["traceEvents"] = edit(trace["traceEvents"])
    (path := folder / "poorer.json").write_text(json.dumps(trace))
    return path


def without_shapes(events):
    for event in events:
        for key in [key for key in event.get("args", {}) if key.startswith(("Input", "Concrete"))]:
            del event["args"][key]
    return events


@pytest.mark.parametrize("is_counted", [False, True])
def test_checkpointing_is_found_without_shapes(tmp_path, is_counted):
    flops = Truth.read(CAPTURES, "checkpointing").flops.model if is_counted else None
    found = traceutil.attribute(
        poorer("checkpointing", tmp_path, without_shapes), flops_per_step=flops
    )
    first = found.findings.iloc[0]
    assert first.id == "matmul.recompute"
    assert first.step_ms_after == pytest.approx(unprofiled_ms("baseline"), rel=0.03)
    if is_counted:
        by_shapes = result("checkpointing").points("matmul.recompute")
        assert found.points("matmul.recompute") == pytest.approx(by_shapes, rel=0.1)


def test_diff_names_checkpointing_without_shapes(tmp_path):
    names = ("baseline", "checkpointing")
    sides = [traceutil.attribute(poorer(name, tmp_path, without_shapes)) for name in names]
    assert traceutil.diff(*sides).causes.title[0] == "GEMMs (recomputation)"


@pytest.mark.parametrize(("last", "pick"), [("MmBackward0", median), ("Optimizer.step#", max)])
def test_a_second_step_that_is_cut_before_its_update_is_left_out(tmp_path, last, pick):
    def cut(events):
        steps = [e for e in events if e.get("cat") == "user_annotation" and "Step#" in e["name"]]
        second = sorted(steps, key=lambda event: event["ts"])[1]
        nodes = [
            e["ts"] - 1 for e in events if e["name"].startswith(last) and "gpu" not in e["cat"]
        ]
        end = pick(ts for ts in nodes if 0 <= ts - second["ts"] < second["dur"])
        second["dur"] = end - second["ts"]
        late = {
            e["args"]["correlation"]
            for e in events
            if "cuda_" in e.get("cat", "") and e["ts"] > end
        }
        return [
            event
            for event in events
            if (
                event["args"]["correlation"] not in late
                if "stream" in event.get("args", {})
                else event.get("ts", 0) <= end or event["ph"] == "M"
            )
        ]

    found = traceutil.attribute(poorer("baseline", tmp_path, cut))
    assert found.to_dict()["window"]["steps"] == 1
    assert found.step_ms == pytest.approx(unprofiled_ms("baseline"), rel=0.05)


def test_a_round_trip_is_not_called_reading_back(tmp_path):
    def only_cuda(events):
        return [e for e in events if e.get("cat") not in ("cpu_op", "user_annotation", "fwdbwd")]

    fix = traceutil.attribute(poorer("activation_offload", tmp_path, only_cuda)).findings.fix[0]
    assert fix.startswith("Copy ahead on a side stream")


def test_a_shared_gpu_of_amds_is_looked_at_with_amds_tool(tmp_path):
    trace = json.loads(raw("shared_gpu"))
    for device in trace["deviceProperties"]:
        device["name"] = "AMD Instinct MI300X"
    (tmp_path / "rank0.json").write_text(json.dumps(trace))
    document = traceutil.attribute(tmp_path).to_dict()
    assert messages(document, "kernels_interrupted")
    assert "See with amd-smi" in str(document["findings"])
    assert "nvidia-smi" not in str(document)


@pytest.mark.parametrize(("steps", "is_used"), [("4:5", False), ("0:4", True)])
def test_the_recorded_time_is_not_that_of_a_slow_step_picked_alone(steps, is_used):
    # The last step takes 234 ms, of which 195 are copies, and the loop's own mean is 204.
    run = traceutil.attribute(CAPTURES / "activation_offload", steps=steps)
    assert (run.to_dict()["logged"] is not None) == is_used
    assert ("logged_time_unlike" in codes(run)) != is_used


def test_an_efficiency_row_beyond_its_kernels_time_is_explained():
    # Its attention runs on tf32 cores, for 15 ms of a step of 318.
    assert "They take only 4.7 in all" in text_of(
        traceutil.attribute(CAPTURES / "fp32", precision="fp32")
    )
    assert "They take only" not in text("fp32")
