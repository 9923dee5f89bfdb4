"""Runs the manual's commands on real traces, and compares the output that it shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import traceutil
from tests.project import references

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# The manual's made-up names, and the real traces that stand in for them.
STAND_INS = {
    "run.nsys-rep": "nsys/unet3d_a100_ddp4.nsys-rep",
    "good.nsys-rep": "nsys/cs336_small_a10.nsys-rep",
    "new.nsys-rep": "nsys/cs336_small_a10.nsys-rep",
    "reports/rank0.nsys-rep": "nsys/cs336_small_a10.nsys-rep",
    "before/rank0.json.gz": "torch/nanogpt_h100_overlap_before.json.gz",
    "after/rank0.json.gz": "torch/nanogpt_h100_overlap_after.json.gz",
    "traces/rank0.json.gz": "torch/nanogpt_h100_overlap_after.json.gz",
}


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S)
    return [text for language, text in found if language in languages]


def commands(page):
    """Each traceutil command, with the output shown under it. Dask has tests of its own."""
    found = []
    for block in blocks(page, "sh", "console"):
        block = block.replace("\\\n", "")
        if block.startswith("$ "):
            found += [entry.partition("\n")[::2] for entry in re.split(r"(?m)^\$ ", block)[1:]]
        else:
            found += [(line, "") for line in block.splitlines()]
    return [each for each in found if re.match("traceutil (?!.*--scheduler)", each[0])]


def shows(output, excerpt):
    """Whether the excerpt's parts, which a line of dots divides, appear in that order."""
    parts = [re.escape(part) for part in re.split(r"(?m)^\.\.\.\n", excerpt)]
    return bool(re.search(".*".join(parts), output, re.S))


@pytest.fixture
def folder(tmp_path, traces, nsys, monkeypatch):
    for name, real in STAND_INS.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).symlink_to(traces / real)
    for trace in *traces.glob("nsys/vit_*"), *traces.glob("torch/qwen*"):
        (tmp_path / trace.name).symlink_to(trace)
    (tmp_path / "run.toml").write_text('flops-per-step = "0.7T"\n')
    (tmp_path / "bin").mkdir()
    program = tmp_path / "bin" / "traceutil"
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m traceutil "$@"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.name)
def test_commands_work_and_print_what_is_shown(page, folder):
    for command, excerpt in commands(page):
        run = subprocess.run(["sh", "-c", command], capture_output=True, text=True, check=False)
        assert run.returncode == 0, f"{command}\n{run.stderr}"
        assert shows(run.stdout, excerpt), f"{command}\n{run.stdout}"


def test_an_outdated_excerpt_is_noticed():
    assert shows("a\nb\nc\n", "a\n...\nc\n")
    assert not shows("a\nb\nc\n", "a\nc\n")
    assert not shows("a\nb\nc\n", "c\n...\na\n")


def test_the_python_examples_work(folder):
    (folder / "baseline.json").write_text(traceutil.attribute("good.nsys-rep").render("json"))
    names = {}
    for page in "python.md", "diff.md":
        for example in blocks(ROOT / "docs" / page, "python"):
            exec(example, names)
    assert names["result"].ledger.points.sum() == pytest.approx(100)
    assert names["change"].verdict == "no_change"


def test_every_json_key_is_described(traces):
    def keys(value):
        if isinstance(value, list):
            return {key for item in value for key in keys(item)}
        if not isinstance(value, dict):
            return set()
        # These are keyed by ledger row or by metric.
        maps = "rows", "points", "excess_ms", "late_steps"
        nested = [inner for key, inner in value.items() if key not in maps]
        return set(value) | keys(nested)

    result = traceutil.attribute(traces / "torch/nanogpt_h100_8rank", logged_step_ms=59).to_dict()
    described = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "json.md").read_text()))
    assert keys(result) - described == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", references.REFERENCES)
def test_the_generated_references_are_current(page):
    assert (ROOT / "docs" / page).read_text() == references.current(page), "run `make docs`"


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text())
    assert set(listed) == {page.name for page in PAGES[1:]}
