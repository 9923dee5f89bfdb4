"""Joins and sorts that are done a run at a time give what one pass gives."""

from dataclasses import replace

import pytest

import traceutil
from fixtures.timeline import Timeline
from tests.analysis import helpers as h

RUN_SIZE = "traceutil.analysis.rank._RUN_SIZE"


@pytest.mark.parametrize(
    "name",
    [
        "torch/dlrm_v100_4rank_stall",  # ranks that reuse one another's correlation ids
        "torch/vllm_mi300_graph_replay.json.gz",  # many kernels to an id
        "nsys/vit_h100_ddp2_fp16.sqlite",  # streams that overlap, and work that crosses steps
    ],
)
def test_real_traces_give_the_same_result_in_runs(traces, monkeypatch, name):
    whole = traceutil.attribute(traces / name, cache=False).to_dict()
    monkeypatch.setattr(RUN_SIZE, 199)
    assert traceutil.attribute(traces / name, cache=False).to_dict() == whole


def test_work_without_a_correlation_id_is_in_one_run(analyse, monkeypatch):
    monkeypatch.setattr(RUN_SIZE, 1)
    timeline = Timeline()
    process = timeline.process()
    for start in range(10 * h.MS, 30 * h.MS, 2 * h.MS):
        process.kernel(h.GEMM, start, start + h.MS, launch=(start - 20_000, start - 10_000))
    process.activities[::3] = [replace(each, correlation=None) for each in process.activities[::3]]
    [kernel] = analyse(timeline, window="all").to_dict()["kernels"]
    assert kernel["calls_per_step"] == 10
