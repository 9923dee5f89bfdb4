"""Folders that hold more than the ranks of one capture."""

import json
import re
from dataclasses import replace

import pytest

import traceutil
from fixtures.kineto import write_kineto
from fixtures.training import training_run
from tests.analysis import helpers as h
from tests.analysis.helpers import MS, codes
from tests.helpers import messages


def shifted(timeline, offsets_ms):
    """Keeps the ranks that have an offset."""
    processes = timeline.processes
    timeline.processes = [
        replace(processes[rank], clock_offset_ns=ms * MS) for rank, ms in offsets_ms.items()
    ]
    return timeline


def renumbered(timeline, by):
    for process in timeline.processes:
        process.ranges = [
            replace(each, name=re.sub(r"(?<=Step#)\d+", lambda n: str(int(n[0]) + by), each.name))
            for each in process.ranges
        ]
    return timeline


def without_rank(path, name):
    top = json.loads(path.read_text())
    top.pop("distributedInfo", None)
    path.unlink()
    path.with_name(name).write_text(json.dumps(top))


def test_the_latest_run_needs_no_steps_because_an_earlier_one_has_them(tmp_path):
    write_kineto(shifted(training_run(ranks=2, steps=3).timeline, {1: 0}), tmp_path / "earlier")
    timeline, process = h.one_gpu()
    h.prompt(process, h.GEMM, MS, 8 * MS)
    write_kineto(shifted(timeline, {0: 7_200_000}), tmp_path / "later")
    assert traceutil.attribute(tmp_path).to_dict()["window"]["total_ms"] == pytest.approx(7)


def test_a_later_capture_that_only_evaluates_does_not_replace_the_training(tmp_path):
    write_kineto(training_run(steps=3).timeline, tmp_path / "fit")
    timeline, process = h.one_gpu()
    for number in range(5):
        process.range(f"ProfilerStep#{number}", 2 * number * MS, 2 * (number + 1) * MS)
        h.prompt(process, h.GEMM, (2 * number + 1) * MS, 2 * (number + 1) * MS)
    write_kineto(shifted(timeline, {0: 5000}), tmp_path / "test")
    result = traceutil.attribute(tmp_path)
    assert list(result.gpus.steps) == [3]
    assert "untrained_capture" in codes(result)
    # Both files are named rank0.json.
    assert "test/rank0.json: no backward" in " ".join(result.warnings.message)
    assert "duplicate_rank" not in codes(result)


@pytest.mark.parametrize(("offset_ms", "steps"), [(3000, [3]), (0, [2, 3])])
def test_runs_one_after_the_other_are_no_ranks_of_one_job(tmp_path, offset_ms, steps):
    for rank, (count, offset) in enumerate([(2, 0), (3, offset_ms)]):
        timeline = training_run(steps=count).timeline
        timeline.processes = [
            replace(timeline.processes[0], rank=rank, clock_offset_ns=offset * MS)
        ]
        [path] = write_kineto(timeline, tmp_path)
        without_rank(path, f"run{rank}.json")
    result = traceutil.attribute(tmp_path)
    assert list(result.gpus.steps) == steps
    assert ("other_job" in codes(result)) == (len(steps) == 1)


@pytest.mark.parametrize(("later_by", "ranks"), [(10, [0]), (0, [0, 1])])
def test_a_rank_that_is_left_from_an_earlier_cycle(tmp_path, later_by, ranks):
    write_kineto(shifted(training_run(ranks=2).timeline, {1: 0}), tmp_path)
    later = renumbered(training_run(ranks=2).timeline, later_by)
    write_kineto(shifted(later, {0: 5000}), tmp_path)
    assert list(traceutil.attribute(tmp_path).gpus["rank"]) == ranks


def test_step_numbers_keep_a_cycle_together_where_clocks_are_a_cycle_apart(tmp_path):
    for cycle in range(2):
        timeline = renumbered(training_run(ranks=2, steps=2 + cycle).timeline, 10 * cycle)
        offsets = {0: 20_000 * (cycle + 1), 1: 20_000 * cycle}
        write_kineto(shifted(timeline, offsets), tmp_path / f"iteration_{cycle}")
    assert list(traceutil.attribute(tmp_path).gpus.steps) == [3, 3]


@pytest.mark.parametrize("second", ["rank8.json", "rank01.json"])
def test_ranks_that_no_trace_states_are_named_by_their_files(tmp_path, second):
    paths = write_kineto(training_run(ranks=2).timeline, tmp_path)
    for path, name in zip(paths, ["rank00.json", second], strict=True):
        without_rank(path, name)
    said = messages(traceutil.attribute(tmp_path).to_dict(), "ranks_assumed")
    assert ["rank 1 is rank8.json" in each for each in said] == [True] * (second == "rank8.json")


def two_unranked_files(write, edit):
    """Of four steps of 10 ms, numbered from 0. `edit` changes the second file's process."""
    timeline, first = h.marked_steps([10] * 4)
    timeline.processes.append(edit(replace(first, rank=1)))
    paths = write(timeline)
    for path, name in zip(paths, ("a.json", "b.json"), strict=True):
        without_rank(path, name)
    return paths[0].parent


def test_a_file_that_stops_before_the_chosen_steps_is_still_a_gpu_of_the_job(write):
    def stopping(process):
        return replace(
            process,
            ranges=process.ranges[:2],
            calls=process.calls[:2],
            activities=process.activities[:2],
        )

    result = traceutil.attribute(two_unranked_files(write, stopping), steps="2:4").to_dict()
    assert (len(result["gpus"]), result["job"]["gpus"]) == (1, 2)
    assert messages(result, "gpu_without_steps")


def test_a_later_capture_that_lacks_the_chosen_steps_is_no_gpu_of_the_job(write):
    def later(process):
        ranges = [replace(each, name=f"step {n}") for n, each in enumerate(process.ranges, 20)]
        return replace(process, ranges=ranges, clock_offset_ns=5000 * MS)

    result = traceutil.attribute(two_unranked_files(write, later), steps="20:22").to_dict()
    assert (len(result["gpus"]), result["job"]["gpus"]) == (1, 1)
    assert not messages(result, "gpu_without_steps")
