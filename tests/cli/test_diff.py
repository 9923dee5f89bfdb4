"""The diff command: saved results, formats and gates."""

import csv
import io
import json
from pathlib import Path

import pytest

from fixtures.make_demo import DEMO, demo_run

# Saved by the first release. Never regenerate it: every later release must open it as it is.
SAVED = Path(__file__).parents[1] / "results" / "demo_v1.json"


@pytest.fixture
def saved():
    return json.loads(SAVED.read_text())


@pytest.fixture
def write(tmp_path):
    def call(values, encoding="utf-8"):
        path = tmp_path / "result.txt"
        path.write_text(json.dumps(values), encoding=encoding)
        return path

    return call


@pytest.fixture
def slower(saved, write):
    """The saved result with one kernel so much slower that a step takes a tenth longer."""
    extra = saved["window"]["step_ms"] / 10
    kernel = next(each for each in saved["kernels"] if each["kind"] == "elementwise")
    kernel["short_name"] = "=SUM(A1) <b>\x1b[31m|"
    kernel["ms_per_step"] += extra
    row = next(each for each in saved["ledger"] if each["id"] == "memory_bound.elementwise")
    row["ms_per_step"] += extra
    saved["window"]["step_ms"] += extra
    saved["mfu"] /= 1.1
    return write(saved)


def test_a_result_of_the_first_release_opens(diff):
    code, out, _ = diff(SAVED, DEMO, "--format", "json")
    result = json.loads(out)
    truth = demo_run().truth.step_ns / 1e6
    assert code == 0
    assert result["schema_version"] == 1
    assert result["step_ms"]["before"] == pytest.approx(truth)
    assert result["step_ms"]["after"] == pytest.approx(truth)
    assert sum(row["delta_ms"] for row in result["rows"]) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_result_is_told_by_its_content(diff, saved, write, encoding):
    code, out, _ = diff(SAVED, write(saved | {"added_later": 1}, encoding))
    assert code == 0
    assert "No change" in out
    assert "SYNTHETIC" in out


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda saved: saved | {"schema_version": 2}, "a newer traceutil"),
        (lambda saved: {"hidden_size": 8}, "neither a trace nor a saved result"),
        (lambda saved: [1, 2], "neither a trace nor a saved result"),
        (lambda saved: {"schema_version": 1, "rows": []}, "neither a trace nor a saved result"),
        (lambda saved: saved | {"window": None}, "damaged"),
        (lambda saved: saved | {"ledger": saved["ledger"][1:]}, "do not add up"),
        (lambda saved: saved | {"gpus": []}, "damaged"),
    ],
)
def test_other_json_is_refused(diff, saved, write, change, message):
    path = write(change(saved))
    code, out, err = diff(SAVED, path)
    assert (code, out) == (2, "")
    assert message in err
    assert str(path) in err


def test_a_cut_result_is_refused(diff, tmp_path):
    cut = tmp_path / "cut.json"
    cut.write_bytes(SAVED.read_bytes()[:900])
    code, _, err = diff(cut, SAVED)
    assert code == 2
    assert "whole JSON" in err


def test_settings_are_said_not_to_reach_a_saved_result(diff):
    assert "keeps its settings" in diff(SAVED, SAVED, "--peak-tflops", "500")[2]
    assert "keeps its settings" not in diff(SAVED, SAVED)[2]


@pytest.mark.parametrize(("allowed", "code"), [("5", 1), ("9.9%", 1), ("10.1%", 0)])
def test_fail_if_slower(diff, slower, allowed, code):
    exit_code, out, err = diff(SAVED, slower, "--fail-if-slower", allowed)
    assert exit_code == code
    assert "10.0% longer" in out
    assert ("10.00% slower" in err) == bool(code)


def test_faster_and_equal_pass_the_strictest_gate(diff, slower):
    assert diff(slower, SAVED, "--fail-if-slower", "0")[0] == 0
    assert diff(SAVED, SAVED, "--fail-if-slower", "0")[0] == 0


@pytest.mark.parametrize("text", ["fast", "nan", "-1", "inf", "%"])
def test_a_bad_percentage_is_refused(diff, text):
    code, out, err = diff(SAVED, SAVED, "--fail-if-slower", text)
    assert (code, out) == (2, "")
    assert "Give a percentage" in err


def test_fail_under_mfu_looks_at_after(diff, slower):
    between = json.loads(SAVED.read_text())["mfu"] / 1.05
    code, out, _ = diff(SAVED, slower, "--fail-under-mfu", between)
    assert code == 1
    assert "By ledger row" in out
    assert diff(slower, SAVED, "--fail-under-mfu", between)[0] == 0


def test_csv_has_the_rows_and_says_synthetic(diff, slower):
    _, out, err = diff(SAVED, slower, "--format", "csv")
    first = next(csv.DictReader(io.StringIO(out)))
    assert first["id"] == "memory_bound.elementwise"
    assert float(first["delta_ms"]) == pytest.approx(demo_run().truth.step_ns / 1e7)
    assert "synthetic" in err


@pytest.mark.parametrize("form", ["table", "markdown", "html"])
def test_names_stay_text(diff, slower, form):
    out = diff(SAVED, slower, "--format", form)[1]
    assert "=SUM(A1)" in out
    assert "\x1b" not in out
    assert ("=SUM(A1) <b>" in out) == (form == "table")


def test_an_input_is_never_overwritten(diff, slower):
    content = slower.read_bytes()
    code, _, err = diff(SAVED, slower, "-o", slower)
    assert code == 2
    assert "is an input" in err
    assert slower.read_bytes() == content
