"""Real reports from the real nsys, with simulated kernels under their ranges."""

import json
import sqlite3
import subprocess
from contextlib import closing

import pytest

import traceutil
from fixtures import names
from fixtures.jobs import nvtx_on_cpu
from fixtures.simulated_gpu import add_kernels_to_export
from tests.record.helpers import (
    PYTHON,
    TORCHRUN,
    environment,
    kernels,
    matmuls,
    needs,
    record,
    warnings,
)

TWO_RANKS = """
import sys, time
from fixtures.jobs import nvtx_on_cpu, parallel
nvtx_on_cpu.install(sys.argv[1])
time.perf_counter = iter(range(10**6)).__next__
parallel.main("ddp")
"""
ONE_RANK = """
import torch
from fixtures.jobs.model import Net
net = Net()
optimizer = torch.optim.AdamW(net.parameters())
for batch in torch.utils.data.DataLoader(torch.ones(4, 16)):
    net(batch).sum().backward()
    optimizer.step()
"""


def exported(nsys, report):
    export = report.with_suffix(".sqlite")
    command = [nsys, "export", "--type=sqlite", f"--output={export}", report]
    subprocess.run(command, check=True, capture_output=True)
    return export


def test_a_recording_holds_each_ranks_steps_and_step_time(nsys, tmp_path):
    needs("torch")
    nvtx_on_cpu.build(nsys, tmp_path / "nvtx.so")
    (tmp_path / "train.py").write_text(TWO_RANKS)
    job = [*TORCHRUN, "train", tmp_path / "nvtx.so"]
    run = record(tmp_path / "100%p", job, "--profiler=nsys", cwd=tmp_path)
    assert (run.returncode, run.stdout, warnings(run)) == (0, "", []), run.stderr
    [report] = (tmp_path / "100%p").iterdir()
    export = exported(nsys, report)
    with closing(sqlite3.connect(export)) as con:
        query = "SELECT text FROM NVTX_EVENTS WHERE text GLOB 'traceutil {*' ORDER BY globalTid"
        facts = [json.loads(text.partition(" ")[2]) for (text,) in con.execute(query)]
    assert sorted(each["rank"] for each in facts) == [0, 1]

    add_kernels_to_export(export, {"ProfilerStep#*": names.GEMM})
    result = traceutil.attribute(export, steps="0:").to_dict()
    assert [gpu["rank"] for gpu in result["gpus"]] == [0, 1]
    assert [step["key"] for step in result["by_step"]] == [6, 7, 8]
    # The job's clock advances by a second each time that it is read.
    assert result["logged"]["step_ms"] == pytest.approx(1000)
    assert "traceutil" not in json.dumps(result["by_range"])


def test_functions_trace_gives_steps_phases_and_modules(nsys, tmp_path):
    needs("torch")
    report = tmp_path / "run.nsys-rep"
    options = ["--trace=nvtx", "--sample=none", "--cpuctxsw=none", "--pytorch=functions-trace"]
    command = [nsys, "profile", *options, f"--output={report}", *PYTHON, ONE_RANK]
    subprocess.run(command, check=True, capture_output=True, env=environment())
    export = exported(nsys, report)
    gemms = dict.fromkeys(["*.up", "*.down", "*.backward"], names.GEMM)
    add_kernels_to_export(export, gemms | {"*.AdamW.step": names.ADD})

    result = traceutil.attribute(export, steps="0:").to_dict()
    assert result["window"]["steps"] == 3  # between four updates
    assert matmuls(result, "phase") == {"forward": 4, "backward": 1}
    assert kernels(result, "phase", "memory_bound") == {"optimizer": 1}
    layers = {"Net.layers.N.up": 2, "Net.layers.N.down": 2}
    assert matmuls(result, "module") == layers | {"(no module)": 1}
    assert "idle.data_loading" in [row["id"] for row in result["ledger"]]
