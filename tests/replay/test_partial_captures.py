"""Real jobs with ranks or metadata taken away, against what is known of the whole job."""

import gzip
import json
import re
from statistics import median

import pytest

import traceutil
from fixtures.pipeline import pipeline_run
from fixtures.stalls import Stall
from fixtures.training import training_run
from fixtures.transformer import Model
from tests.helpers import messages
from tests.replay.helpers import stop_capture
from traceutil.findings.stragglers import EVENING_OUT

ABOUT_GROUPS = re.compile("(?i)collective|nelems|group|seq|rank|split size|dtype")


def without_groups(folder, destination):
    """As from a profiler that does not describe collectives."""
    for path in folder.iterdir():
        trace = json.loads(gzip.decompress(path.read_bytes()))
        trace["distributedInfo"].pop("pg_config", None)
        for event in trace["traceEvents"]:
            event["args"] = {
                k: v for k, v in event.get("args", {}).items() if not ABOUT_GROUPS.search(k)
            }
        (destination / path.stem).write_text(json.dumps(trace))
    return destination


def without(folder, missing):
    return [path for path in sorted(folder.iterdir()) if path.name != f"rank{missing}.json.gz"]


def test_the_next_stage_is_not_blamed_for_a_slow_gpu_that_was_not_traced(traces):
    result = traceutil.attribute(without(traces / "pipelines/slow_gpu", 0))
    text = " ".join(result.render().split())
    assert "Rank 4 arrives last for 100% of the waiting among the traced ranks" in text
    assert "passing on an untraced rank's delay" in text
    assert "Rank 4 causes" not in text
    assert result.to_dict()["pipeline"]["drain_points"] == 0
    assert "To find stragglers" in text


def test_a_heavy_stage_leads_though_a_rank_is_missing(traces):
    first = traceutil.attribute(without(traces / "pipelines/heavy_last_stage", 3)).findings.iloc[0]
    assert (first.id, first.basis) == ("pipeline.heavy_stage", "at_best")
    assert first.step_ms_after == pytest.approx(1_843, rel=0.05)  # the study's, evenly spread


def test_a_slow_gpu_leads_though_its_next_stage_is_missing(traces):
    first = traceutil.attribute(without(traces / "pipelines/slow_gpu", 4)).findings.iloc[0]
    assert (first.title, first.basis) == ("The other ranks wait for rank 0", "at_best")
    assert 0.8 * 23_446 < first.step_ms_after < 1.05 * 23_446


@pytest.mark.parametrize(("stages", "warns"), [(1, True), (2, False)])
def test_whatif_says_that_it_keeps_the_waiting_for_an_untraced_stage(write, stages, warns):
    paths = write(pipeline_run("1f1b", stages=2, microbatches=2).timeline)[:stages]
    answer = traceutil.whatif(paths, "compute=2").to_dict()
    assert answer["basis"] == "replay"
    assert bool(messages(answer, "waiting_not_predicted")) == warns


def test_a_slow_gpu_and_one_peer_bound_the_gain(traces):
    paths = [traces / f"pipelines/slow_gpu/rank{rank}.json.gz" for rank in (0, 1)]
    first = traceutil.attribute(paths).findings.iloc[0]
    assert (first.id, first.basis) == ("straggler.slower_kernels", "at_best")
    assert 0.8 * 23_446 < first.step_ms_after < 1.05 * 23_446


@pytest.mark.parametrize(
    ("layout", "finding", "evidence"),
    [
        ({}, "straggler.uneven_work", "Ranks 6, 7 compute"),
        ({"pp": 4}, "pipeline.heavy_stage", "Its GPUs (ranks 6, 7) all compute"),
        ({"pp": 4, "cp": 2}, "pipeline.heavy_stage", "Its GPUs (ranks 6, 7) all compute"),
        ({"pp": 4, "ep": 2}, "pipeline.heavy_stage", "Its GPUs (ranks 6, 7) all compute"),
    ],
)
def test_a_heavy_stage_shows_without_its_groups(traces, tmp_path, layout, finding, evidence):
    folder = without_groups(traces / "pipelines/heavy_last_stage", tmp_path)
    findings = traceutil.attribute(folder, **layout).findings
    assert (findings.id[0], findings.basis[0]) == (finding, "at_best")
    assert findings.evidence[0].startswith(evidence)
    stalls = findings.set_index("id").step_ms_after["idle.host_code"]
    assert 2_219 - stalls == pytest.approx(42, rel=0.25)  # the study's launch delays
    assert findings.step_ms_after[0] == pytest.approx(1_843, rel=0.05)
    assert "straggler.unexplained" not in set(findings.id)


@pytest.mark.parametrize("layout", [{}, {"pp": 4, "microbatches": 32}])
def test_an_untraced_slow_gpu_is_not_taken_for_the_schedule(traces, layout):
    # These ranks are the stage after rank 0, which was slowed on purpose.
    stage = [traces / f"pipelines/slow_gpu/rank{rank}.json.gz" for rank in range(4, 8)]
    bubble = traceutil.attribute(stage, **layout).findings.set_index("id").loc["comm.bubble"]
    is_known = bool(layout)
    assert ("schedule" in bubble.title) == is_known
    assert ("a slow GPU or a heavy stage" in bubble.evidence) != is_known
    assert bubble.fix.startswith("Trace every rank first") != is_known


def test_two_unnamed_stages_are_not_said_to_do_the_same_work(traces, tmp_path):
    # The last stage has 1.6 times the work, and these kernels have neither grids nor shapes.
    folder = without_groups(traces / "pipelines/heavy_last_stage", tmp_path)
    findings = traceutil.attribute([folder / "rank4.json", folder / "rank6.json"]).findings
    assert "whose size the trace does not show" in findings.evidence[0]
    assert findings.set_index("id").fix["comm.send_recv"].endswith("bubble instead: give --pp.")


def test_a_slow_gpu_leads_without_its_groups(traces, tmp_path):
    result = traceutil.attribute(without_groups(traces / "pipelines/slow_gpu", tmp_path))
    first = result.findings.iloc[0]
    assert first.title == "The other ranks wait for rank 0"
    assert first.step_ms_after == pytest.approx(23_446, rel=0.05)
    assert "A fix for a late rank can gain more, even than" in " ".join(result.render().split())
    # No GPU idles for as much as a second of its 47.
    assert not [step for step in result.to_dict()["plan"] if step["finding"].startswith("idle.")]


def test_a_bound_without_a_replay_leaves_room_for_the_true_gain(traces, tmp_path):
    folder = without_groups(traces / "pipelines/slow_gpu", tmp_path)
    first = traceutil.attribute(folder, pp=4).findings.iloc[0]
    assert first.basis == "at_best"
    assert 0.8 * 23_446 < first.step_ms_after < 23_446  # the study's, without the slowing


def test_whatif_calls_no_subtraction_best_where_a_late_rank_beats_it(traces, tmp_path):
    folder = without_groups(traces / "pipelines/slow_gpu", tmp_path)
    text = traceutil.whatif(folder, "compute@rank0=2.36").render()
    assert "by subtraction" in text
    assert "at best" not in text


def test_without_groups_the_next_stage_points_to_a_slow_gpu_that_was_not_traced(traces, tmp_path):
    folder = without_groups(traces / "pipelines/slow_gpu", tmp_path)
    (folder / "rank0.json").unlink()
    assert traceutil.attribute(folder).findings.title[0] == "Something makes rank 4 arrive last"


def test_a_small_excess_is_not_taken_for_the_source_of_a_long_wait(traces, tmp_path):
    folder = without_groups(traces / "pipelines/slow_gpu", tmp_path)
    result = traceutil.attribute([folder / f"rank{rank}.json" for rank in range(8, 16)])
    assert result.findings.title[0] == "Something makes rank 8 arrive last"
    assert "The other ranks wait for rank 12" not in set(result.findings.title)


@pytest.mark.parametrize("ranks", [range(0, 16, 2), range(8)])
def test_a_layout_names_no_healthy_rank_beside_the_slow_one(traces, tmp_path, ranks):
    folder = without_groups(traces / "pipelines/slow_gpu", tmp_path)
    paths = [folder / f"rank{rank}.json" for rank in ranks]
    text = " ".join(traceutil.attribute(paths, pp=4).render().split())
    assert "The other ranks wait for rank 0" in text
    assert "arrives last" not in text
    assert "see --pp" not in text


def test_a_small_stall_does_not_lead_a_large_wait_that_it_cannot_explain(traces, tmp_path):
    folder = without_groups(traces / "pipelines/heavy_last_stage", tmp_path)
    result = traceutil.attribute([folder / "rank6.json", folder / "rank7.json"], ep=2)
    assert result.findings.id[0].startswith("comm.")
    assert "consecutive ranks" not in messages(result.to_dict(), "matched_by_timing")[0]


def test_waiting_for_a_slow_gpu_is_not_told_again_as_a_bubble(traces):
    text = " ".join(traceutil.attribute(traces / "pipelines/slow_gpu").render().split())
    assert "Rank 0 causes 100% of the waiting" in text
    assert "points in sends and receives. With even stages" in text


def test_a_few_unnamed_collectives_that_timing_cannot_match_go_by_their_order(traces, tmp_path):
    result = traceutil.attribute(
        without_groups(traces / "torch/nanogpt_h100_8rank", tmp_path)
    ).to_dict()
    assert result["replay"]["declined"] is None
    assert result["plan"][0]["step_ms"] == pytest.approx(33.5, rel=0.05)  # logged, with no profiler


def test_a_longer_capture_is_not_taken_for_more_work(write):
    timeline = training_run(ranks=3, steps=6, link_gbs=5, first_step={1: 3}).timeline
    findings = traceutil.attribute(write(timeline)[:2], window="all").findings
    assert "straggler.uneven_work" not in set(findings.id)


def blames(result):
    return [each["id"] for each in result["findings"] if each["id"] in EVENING_OUT]


@pytest.mark.parametrize("window", [{"window": "all"}, {"window": "all", "num_steps": 4}])
def test_a_longer_capture_is_not_taken_for_a_heavy_stage(write, window):
    timeline = pipeline_run("1f1b", model=Model(layers=2), stages=2, microbatches=4).timeline
    stop_capture(timeline.processes[0], 2)
    result = traceutil.attribute(write(timeline), **window).to_dict()
    assert blames(result) == []
    assert messages(result, "unequal_windows")


def test_captures_of_healthy_ranks_that_barely_overlap(write):
    timeline = training_run(ranks=2, steps=10, first_step={1: 7}).timeline
    stop_capture(timeline.processes[0], 8)
    result = traceutil.attribute(write(timeline), window="all").to_dict()
    assert blames(result) == []
    assert not messages(result, "step_numbers_differ")


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"slowdown": {2: 2}}, "slower_kernels"),
        ({"stalls": [Stall("gc", 20_000_000, [2])]}, "late_host"),
    ],
)
def test_a_true_cause_shows_beside_a_shorter_capture(write, fault, reason):
    timeline = training_run(ranks=3, steps=6, **fault).timeline
    stop_capture(timeline.processes[0], 2)
    worst = traceutil.attribute(write(timeline), window="all").to_dict()["stragglers"][0]
    assert (worst["rank"], worst["reason"]) == (2, reason)


def test_a_real_heavy_stage_shows_beside_a_shorter_capture(traces, tmp_path):
    first, *others = sorted((traces / "pipelines/heavy_last_stage").iterdir())
    trace = json.loads(gzip.decompress(first.read_bytes()))
    middle = median(e["ts"] for e in trace["traceEvents"] if e.get("cat") == "kernel")
    trace["traceEvents"] = [e for e in trace["traceEvents"] if e.get("ts", 0) < middle]
    (tmp_path / first.stem).write_text(json.dumps(trace))
    findings = traceutil.attribute([tmp_path / first.stem, *others], window="all").findings
    [heavy] = findings[findings.id == "pipeline.heavy_stage"].itertuples()
    assert "(ranks 6, 7)" in heavy.evidence
    assert "1.6 times" in heavy.evidence  # the study's figures, as is the gain
    assert heavy.points == pytest.approx(100 * (1 - 1_843 / 2_219), abs=1.5)


def of_slow_gpu(traces, *ranks):
    return [traces / f"pipelines/slow_gpu/rank{rank}.json.gz" for rank in ranks]


def test_waiting_that_an_untraced_culprit_causes_is_not_taken_for_transfer(traces):
    answer = traceutil.whatif(of_slow_gpu(traces, *range(1, 16)), "comm=inf").to_dict()
    [doubted] = re.findall(r"Up to ([\d,]+) ms", " ".join(answer["caveats"]))
    # The whole job spends under a second of each step in transfers.
    gain_ms = answer["step_ms"]["before"] - answer["step_ms"]["after"]
    assert gain_ms - float(doubted.replace(",", "")) < 1000


def test_slowing_a_rank_that_waits_for_an_untraced_one_is_the_worst_case(traces):
    # Twice rank 13's 20 s of compute is still less than rank 0's 45.
    answer = traceutil.whatif(of_slow_gpu(traces, 1, 5, 9, 13), "compute@rank13=0.5")
    assert "%), at worst" in answer.render()
    with_all = ["compute@rank13=0.9", "compute=0.5"]
    assert "at worst" not in traceutil.whatif(of_slow_gpu(traces, 1, 5, 9, 13), with_all).render()


def test_waiting_for_a_named_straggler_is_not_said_to_have_no_fix(traces):
    losses = traceutil.attribute(of_slow_gpu(traces, 0, 1, 2, 3)).to_dict()["open_losses"]
    [loss] = [each for each in losses if each["row"] == "comm.unsplit"]
    assert loss["message"].startswith("It may be waiting that another fix ends")


def test_a_collective_of_one_stage_says_that_its_time_is_a_mean(traces):
    findings = traceutil.attribute(of_slow_gpu(traces, *range(8, 16))).findings
    assert findings.evidence.str.contains("a mean of 8 GPUs, of which it runs on 2").any()


def test_evening_out_a_subset_is_only_a_bound(traces):
    first = traceutil.attribute(of_slow_gpu(traces, 0, 4, 8, 12)).findings.iloc[0]
    assert (first.id, first.basis) == ("pipeline.heavy_stage", "at_best")


def test_a_stall_in_a_ranks_only_step_is_not_called_rare(traces, tmp_path):
    # Rank 2 stalls in every step, and its file ends after the first.
    for path in (traces / "torch/dlrm_v100_4rank_stall").iterdir():
        data = path.read_bytes()
        kept = len(data) * 7 // 10 if path.name == "w2.json.gz" else None
        (tmp_path / path.name).write_bytes(data[:kept])
    evidence = traceutil.attribute(tmp_path).findings.evidence[0]
    assert "of rank 2" in evidence
    assert "the gain needs one" not in evidence


def test_ranks_that_lack_the_chosen_step_are_still_of_the_job(traces):
    # The records of three of its four GPUs stop in step 11.
    result = traceutil.attribute(traces / "torch/cnn_amd_ddp4_merged.json.gz", steps="11:12")
    assert "1 of at least 4 ×" in result.render()
    [message] = messages(result.to_dict(), "gpu_without_steps")
    assert message.startswith("Left out 3 of the GPUs")
