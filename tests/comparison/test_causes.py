"""What a change in communication or in compiled kernels is put down to."""

from itertools import count

import pytest

import traceutil
from fixtures.kineto import write_kineto
from fixtures.timeline import Group, Message
from tests.analysis.helpers import ADD, ALL_GATHER, ALL_REDUCE, GEMM, MS, one_gpu, prompt


@pytest.fixture
def after_a_gemm(tmp_path):
    """The GEMM runs for the first 10 ms. Each kernel is a name, two times and perhaps a message."""
    folders = count()

    def attribute(*kernels):
        timeline, process = one_gpu()
        prompt(process, GEMM, MS, 11 * MS)
        for name, start, end, *message in kernels:
            more = {"message": message[0]} if message else {}
            prompt(process, name, (1 + start) * MS, (1 + end) * MS, stream=21, **more)
        paths = write_kineto(timeline, tmp_path / str(next(folders)))
        return traceutil.attribute(paths, num_steps=1)

    return attribute


def all_reduce(start, end, elements=10**7, ranks=2):
    message = Message("all_reduce", Group(0, tuple(range(ranks))), elements, elements)
    return ALL_REDUCE, start, end, message


@pytest.mark.parametrize(
    ("kernels", "expected"),
    [
        ([all_reduce(9, 13)], "compute hid 75% of communication, and now hides 25%."),
        (
            [all_reduce(7, 15)],
            "all-reduce ran for 4.00 ms in all and now runs for 8.00, in as many calls, "
            "for the same bytes, with any waiting",
        ),
        ([all_reduce(7, 15, elements=2 * 10**7)], "in as many calls, for 2.00× the bytes"),
        ([all_reduce(7, 15, ranks=8)], "for the same bytes, among 8 ranks, not 2"),
        ([all_reduce(7, 11), all_reduce(11, 15)], "in 2 calls, not 1, for 2.00× the bytes"),
        ([all_reduce(7, 11), (ALL_GATHER, 11, 16)], "all-gather is new, at 5.00 ms."),
        ([], "only BEFORE communicates."),
    ],
)
def test_overlap_is_blamed_only_where_less_is_hidden(after_a_gemm, kernels, expected):
    causes = traceutil.diff(after_a_gemm(all_reduce(7, 11)), after_a_gemm(*kernels)).causes
    assert expected in causes.set_index("id").explanation["comm.unsplit"]


def test_the_experts_new_all_gather_is_named(traces):
    # Only the mxfp8 trace holds ncclDevKernel_AllGather; the other's all-to-all runs as SendRecv.
    pair = (traces / f"torch/moe_ep_b200_{each}.json.gz" for each in ("bf16", "mxfp8"))
    change = traceutil.diff(*pair)
    assert "all-gather is new" in change.causes.set_index("id").explanation["comm.unsplit"]
    assert {name for name in change.kinds.name if name.startswith("comm")} == {
        "comm.all_gather",
        "comm.all_to_all",
    }


def test_a_compiled_kernel_is_the_same_under_another_number(after_a_gemm):
    before = after_a_gemm(("triton_poi_fused_mul_1", 10, 11), ("triton_poi_fused_add_9", 11, 13))
    after = after_a_gemm(("triton_poi_fused_mul_1", 10, 11), ("triton_poi_fused_add_10", 11, 17))
    change = traceutil.diff(before, after)
    assert "mostly the same kernels, which take longer" in change.causes.explanation[0]
    deltas = change.kernels.set_index("name").delta_ms
    assert (deltas["triton_poi_fused_add_N"], deltas["triton_poi_fused_mul_1"]) == pytest.approx(
        (4, 0)
    )
    assert "triton_poi_fused_add_10" in set(change.after.kernels.short_name)


@pytest.mark.parametrize(
    ("blocks", "ms", "ending"),
    [
        (400, 4, "take longer, on larger grids."),
        (110, 4, "take longer."),
        (50, 0.5, "take less time, on smaller grids."),
    ],
)
def test_more_work_is_told_from_slower_kernels(tmp_path, blocks, ms, ending):
    def run(name, blocks, ms):
        timeline, process = one_gpu()
        prompt(process, ADD, MS, MS + int(ms * MS), blocks=blocks)
        return traceutil.attribute(write_kineto(timeline, tmp_path / name), num_steps=1)

    causes = traceutil.diff(run("before", 100, 1), run("after", blocks, ms)).causes
    assert causes.explanation[0].endswith(ending)


def test_a_few_unmatched_calls_do_not_hide_a_straggler(traces):
    # Both folders hold every rank, and slow_gpu's rank 0 was slowed on purpose.
    change = traceutil.diff(traces / "pipelines/heavy_last_stage", traces / "pipelines/slow_gpu")
    assert change.after.ledger.set_index("id").points["comm.unsplit"] > 0
    assert "rows_merged" not in set(change.warnings.code)
    assert change.causes.set_index("id").title["comm.wait"].startswith("Waiting for rank 0")
