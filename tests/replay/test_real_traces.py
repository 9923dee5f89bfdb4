"""Predictions and findings on real captures, against their README and their event ids."""

import html
import re

import pytest

import traceutil
from tests.replay.helpers import after
from traceutil.report.advice import gain
from validation import replay


def test_a_host_bound_run_gains_little_from_faster_kernels(traces, replayed):
    document, predictor = replayed([traces / "nsys/cs336_context_sweep/default.sqlite"])
    assert after(document, predictor, "compute=7") == pytest.approx(54.1, rel=0.03)
    precision = next(each for each in document.findings if each.id == "precision.gemm")
    assert precision.points < 6
    assert precision.limit == "host"


def test_gaps_only_halve_where_no_kernel_ever_queued(traces, replayed):
    document, _ = replayed([traces / "torch/bert_small_h100_forward.json.gz"])
    left = 100 - document.points("idle") + document.points("idle.kernel_gaps") / 2
    assert document.findings[0].assumption.endswith("those gaps halve")
    assert document.findings[0].step_ms_after == pytest.approx(
        left / 100 * document.period_ms, rel=0.02
    )


def test_the_profilers_own_cost_is_not_a_finding(traces, replayed):
    folder = traces / "torch/nanogpt_h100_8rank"
    document, predictor = replayed([folder])
    assert after(document, predictor, "host=inf") == pytest.approx(33.5, rel=0.04)
    assert document.findings[0].title == "No host can keep its GPU fed"
    logged, _ = replayed([folder], logged_step_ms=33.5)
    assert not logged.findings[0].id.startswith(("idle", "straggler"))


def test_hidden_all_reduces_still_take_their_time(traces):
    result = traceutil.attribute(traces / "torch/resnet_mi300_checkpointing.json.gz")
    assert result.findings.set_index("id").step_ms_after["comm.all_reduce"] >= 15.65
    assert result.plan.step_ms.min() >= 15.65  # the README's 15.7, before rounding
    (rest,) = result.to_dict()["open_losses"]
    assert (rest["row"], rest["is_unknown"]) == ("comm.unsplit", True)
    assert "Overlap cannot remove these" in rest["message"]
    # All compute hides at most its own 6.41 ms of the README's 15.7, in a step of 18.84.
    assert rest["points"] == pytest.approx(100 * (15.7 - 6.41) / 18.84, abs=0.5)


def test_inferred_waits_agree_with_event_ids(shared, nsys):
    assert [check.verdict for check in replay.edge_checks(shared)] == ["pass", "pass"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("megatron_tp2_v100", {"idle.dependency"}),
        ("moe_ep_b200_bf16.json.gz", {"memory_bound.indexing"}),
        ("deepseek_v3_moe_h800_fp8.json.gz", {"memory_bound.quantisation", "comm.multiprocessors"}),
    ],
)
def test_every_large_loss_has_a_finding_or_a_reason(traces, name, expected):
    result = traceutil.attribute(traces / "torch" / name).to_dict()
    assert expected <= {finding["id"] for finding in result["findings"]}
    said = {row for finding in result["findings"] for row in finding["rows"]}
    said |= {loss["row"] for loss in result["open_losses"]}
    assert {row["id"] for row in result["ledger"] if row["points"] > 5} - said <= {"useful"}
    if name.startswith("deepseek"):
        assert not any("not hidden" in finding["title"] for finding in result["findings"])
        fixes = {finding["id"]: finding["fix"] for finding in result["findings"]}
        assert "fewer may expose more" in fixes["comm.multiprocessors"]  # 3% is exposed


@pytest.fixture(scope="module")
def stalled(traces):
    return traceutil.attribute(traces / "torch/dlrm_v100_4rank_stall")


def test_a_wait_whose_call_was_not_recorded_is_not_host_work(stalled):
    # Rank 2 spends 1,010 ms of each step of 1,095 in one range, and the others wait for it.
    assert stalled.findings.id[0] == "idle.host_code"
    assert stalled.findings.step_ms_after[0] < 250
    assert (stalled.gpus.host_work_ms > 250).tolist() == [False, False, True, False]


@pytest.mark.parametrize("form", ["markdown", "html"])
def test_a_place_is_not_repeated_after_the_evidence(stalled, form):
    text = re.sub(r"</?strong>|\\", "", html.unescape(stalled.render(form)))
    assert "mostly in # running sparse arch." in text
    assert "Where: “# running sparse arch user post process”" in text
    card = text.partition("mostly in # running sparse arch.")[2].partition("Fix:")[0]
    assert "Where:" not in card


def test_a_mean_over_the_gpus_is_not_given_as_one_ranks_time(traces, stalled):
    # Each of three ranks waits about 1,000 ms for the fourth, which is 750 for the mean GPU.
    waited = re.search(r"The mean GPU also waits (\d+) ms a step", stalled.findings.evidence[0])
    assert int(waited[1]) == pytest.approx(750, rel=0.02)
    assert "Mean of 4 GPUs" in stalled.render()
    assert "Times are the mean of 4 GPUs." in stalled.render("html")
    assert "Mean of" not in traceutil.attribute(traces / "torch/mlp_h100_stacks.json.gz").render()


def test_a_fix_that_gains_more_in_the_plan_says_so(traces):
    # The host is the limit only once the late starts are gone.
    result = traceutil.attribute(traces / "torch/megatron_tp2_v100")
    assert result.findings.evidence[0].startswith("The mean GPU idles for")
    gains = re.findall(r"Gain alone.*", result.render("markdown"))
    assert ["gains more in the plan" in each for each in gains[:3]] == [False, False, True]
    # Its replay is declined, and 50 ms of late starts and waiting would leave less than the
    # busier host's work, which holds both ranks.
    assert result.findings.step_ms_after[0] == pytest.approx(
        result.gpus.host_work_ms.max(), rel=0.01
    )
    assert ["host then limits the step." in each for each in gains[:2]] == [True, False]
    assert not any("exceeds its own idle time" in each for each in gains)
    footer = " ".join(result.render().split())
    assert "The replay was declined." in footer
    assert "Nothing was skipped" not in footer


def test_a_named_gpu_is_not_called_assumed(traces):
    result = traceutil.attribute(traces / "torch/llama_tp2_rtx4090_cold")
    assert "gpu_assumed" in set(result.warnings.code)
    assert "Warnings: uncertain peak, no steps." in " ".join(result.render().split())


def test_a_gpu_loaders_work_is_not_saved_twice(traces, replayed):
    # In the export's kernel table, the 29 steps' kernels cover 3,079 ms: 249 of them DALI's alone.
    document, predictor = replayed([traces / "nsys/unet3d_a100_dali_amp.sqlite"])
    fastest_ms = after(document, predictor, "loader=inf", "host=inf")
    assert fastest_ms == pytest.approx(3079 / 29, rel=0.01)
    # Its copies run on DALI's stream 13, inside the wait that the plan's first step removes.
    planned = [step.finding for step in document.plan]
    assert planned[0] == "idle.data_loading"
    assert "copy.exposed" not in planned
    found = {each.id: each for each in document.findings}
    assert found["copy.exposed"].fix.startswith("DALI already copies on a side stream")
    assert "and DALI's copies are hidden" in gain(found["idle.data_loading"], document)
    assert "exceeds its own idle time" in gain(found["idle.host_sync"], document)


def test_a_run_in_mixed_precision_is_not_told_to_start_using_it(traces):
    # Its large GEMMs are ampere_fp16_s1688gemm kernels, and the fp32 ones gemmk1 and gemv.
    result = traceutil.attribute(traces / "nsys/cs336_rtx4090_warmup.sqlite")
    finding = result.findings.set_index("id").loc["precision.gemm"]
    assert finding.fix.startswith("Other GEMMs already run in fp16")
    assert "bf16" not in finding.assumption


@pytest.mark.parametrize(
    ("name", "speedup", "lacking_ms"),
    [
        ("nsys/unet3d_a100_dali_amp.sqlite", "copy=2", 10),
        ("nsys/unet3d_a100_dali_amp.sqlite", "matmul=2", None),
        ("pipelines/heavy_last_stage", "comm=2", None),
    ],
)
def test_a_speedup_of_work_that_is_not_replayed_says_so(traces, name, speedup, lacking_ms):
    # In the export, DALI's copies to the GPU run with no kernel beside them for 20.1 ms a step.
    warnings = traceutil.whatif(traces / name, speedup).to_dict()["warnings"]
    said = [each["message"] for each in warnings if each["code"] == "work_not_replayed"]
    times = [float(re.search(r"([\d.]+) ms", each)[1]) for each in said]
    assert times == pytest.approx([lacking_ms] if lacking_ms else [], rel=0.05)


def test_a_gain_from_a_larger_batch_is_for_as_many_samples(traces):
    # Its GEMMs have 141 rows, and no step of that size can reach 60% of an H100's peak.
    findings = traceutil.attribute(traces / "torch/bert_small_h100_forward.json.gz").findings
    finding = findings.set_index("id").loc["efficiency.gemm"]
    assert "larger batch" in finding.fix
    assert finding.assumption.endswith("for as many samples as now")


def test_an_old_resnets_advice_claims_no_more_than_its_trace_shows(traces):
    result = traceutil.attribute(traces / "torch/resnet50_v100_workers4_2021.json.gz")
    fixes = result.findings.set_index("id").fix
    # Four workers take 59 ms a batch each, for steps of 141 ms.
    assert "may be only the receiving of batches" in fixes["idle.data_loading"]
    assert fixes["memory_bound.optimizer"].endswith("Both need a newer PyTorch than this run's.")


def test_a_collective_that_is_partly_bf16_is_not_said_to_halve(traces):
    # Of seven all-gathers a step, two are in fp32.
    result = traceutil.attribute(traces / "torch/nanogpt_h100_overlap_after.json.gz")
    fix = result.findings.set_index("id").fix["comm.all_gather"]
    assert "Messages in fp32 take" in fix
    assert "halve it" not in fix


def test_waiting_is_not_counted_as_bytes_that_bf16_would_halve(traces):
    # By each all-gather's shortest kernel, those in fp32 have 61% of the transfer.
    result = traceutil.attribute(traces / "torch/nanogpt_h100_8rank")
    fix = result.findings.set_index("id").fix["comm.all_gather"]
    assert int(re.search(r"fp32 take (\d+)%", fix)[1]) == pytest.approx(61, abs=5)


def test_a_bound_owns_to_the_gain_that_it_leaves_to_another_fix(traces):
    # A host that launches at no cost loads the next batch while the GPU still works.
    path = traces / "torch/resnet50_v100_workers0_2021.json.gz"
    launching = traceutil.attribute(path).findings.set_index("id").loc["idle.launch_bound"]
    hidden_ms = float(re.search(r"not counting ([\d.]+) ms", launching.assumption)[1])
    free_host_ms = traceutil.whatif(path, "host=inf").step_ms
    assert launching.step_ms_after - hidden_ms == pytest.approx(free_host_ms, rel=0.02)


def test_counting_the_steps_in_a_marker_only_divides_the_answers(traces):
    # Its one marker holds ten steps, and opens 3 ms before the first launch.
    path = traces / "torch/mlp_h100_stacks.json.gz"
    whole, counted = traceutil.attribute(path), traceutil.attribute(path, num_steps=10)
    assert counted.to_dict()["replay"]["declined"] is None
    assert list(10 * counted.plan.step_ms) == pytest.approx(list(whole.plan.step_ms), rel=0.01)
    assert 10 * counted.gpus.host_work_ms[0] == pytest.approx(whole.gpus.host_work_ms[0])


def test_a_forward_range_is_not_blamed_for_idling_that_lies_in_its_backward(traces):
    # The GPU idles under 0.5 ms a step while that range is open.
    text = traceutil.attribute(traces / "torch/recsys_a100_rank_of_8.json.gz").render()
    places = re.search(r"Where: (.*?)\. Fix", " ".join(text.split()))[1].split("; ")
    assert [("forward" in each, "in the backward pass" in each) for each in places] == [
        (True, True),
        (False, False),
    ]
