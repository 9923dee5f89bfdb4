"""What the views and the kernel list say, against what the traces show."""

import pytest

import traceutil
from fixtures.timeline import Group, Message, Tensor
from tests import helpers
from tests.analysis import helpers as h
from tests.analysis.helpers import MS, US


def printed(*arguments):
    return " ".join(helpers.traceutil(*arguments).stdout.split())


@pytest.mark.parametrize(
    ("last_range", "expected"), [("optimizer", {"forward": 1, "other": 1}), ("log", {"other": 2})]
)
def test_an_unmarked_forward_holds_its_collectives_but_not_the_gradients(
    write, last_range, expected
):
    timeline, process = h.one_gpu()
    process.range("backward", 25 * US, 35 * US)
    process.range(last_range, 70 * US, 80 * US)
    for index, name in enumerate((h.GEMM, h.ALL_REDUCE, h.GEMM, h.ADD, h.ALL_REDUCE), 1):
        process.kernel(
            name, index * MS, (index + 1) * MS, launch=(10 * index * US, (10 * index + 2) * US)
        )
    sites = traceutil.attribute(write(timeline)).to_dict()["collective_sites"]
    assert {site["phase"]: site["exposed_ms"] for site in sites} == expected


@pytest.mark.parametrize(("collective", "phase"), [("all_to_all", "forward"), ("send", "other")])
def test_an_unmarked_forward_holds_its_experts_traffic_but_no_send(write, collective, phase):
    timeline, process = h.one_gpu()
    process.range("backward", 25 * US, 35 * US)
    process.range("optimizer", 70 * US, 80 * US)
    process.kernel(h.GEMM, MS, 2 * MS, launch=(10 * US, 12 * US))
    message = Message(collective, Group(0, (0, 1)), 1024, 1024, peer=1)
    launch = (20 * US, 22 * US)
    process.kernel("ncclDevKernel_SendRecv", 2 * MS, 3 * MS, launch=launch, message=message)
    [site] = traceutil.attribute(write(timeline)).to_dict()["collective_sites"]
    assert site["phase"] == phase


def test_a_host_in_backward_is_not_said_to_be_in_the_forward_range(write):
    timeline, process = h.one_gpu()
    process.range("encoder", 0, 200 * US)
    process.operator("aten::mm", 10 * US, 100 * US, sequence=7)
    h.prompt(process, h.GEMM, 50 * US, MS)
    process.range("backward", 900 * US, 6 * MS)
    process.operator("MmBackward0", 950 * US, 5100 * US, sequence=7)
    h.prompt(process, h.GEMM, 5 * MS, 6 * MS)
    idle = traceutil.attribute(write(timeline)).to_dict()["idle"][0]
    assert (idle["host_activity"], idle["places"][0]["range"]) == ("backward", "encoder")


@pytest.mark.parametrize(
    ("placed", "said"), [(3, "in “embed” and elsewhere"), (10, "in “embed” Calls")]
)
def test_a_kernel_that_mostly_has_no_place_is_not_put_in_one(write, placed, said):
    timeline = h.partly_in_embed(placed)
    assert said in printed("kernels", *write(timeline))


def test_two_ranks_are_not_each_said_to_idle_more_than_the_other(traces):
    text = printed("attribute", traces / "nsys/sendrecv_h100_2gpu.sqlite", "--by", "rank")
    assert text.count("its host is late") == 3
    assert "GPU idles" not in text.partition("The plan")[0]


@pytest.mark.parametrize(("sizes", "latency_us"), [((1, 4), None), ((1, 2, 4), 500)])
def test_one_rank_needs_three_sizes_for_a_latency(write, sizes, latency_us):
    timeline, process = h.one_gpu()
    timeline.job_size, group = 2, Group(0, (0, 1))
    process.groups.append(group)
    for number, size in enumerate(sizes):
        start, message = (
            (number + 1) * MS,
            Message("all_reduce", group, *[size * 10**6] * 2, number),
        )
        end = start + (500 + 100 * size) * US
        process.kernel(h.ALL_REDUCE, start, end, launch=(start - 5 * US, start), message=message)
    paths = write(timeline)
    [collective] = traceutil.attribute(paths).to_dict()["collectives"]
    assert collective["latency_us"] == pytest.approx(latency_us)
    text = printed("attribute", *paths, "--by", "collective")
    assert ("That may be waiting for other ranks" in text) == bool(latency_us)


def test_latency_is_a_share_of_the_slow_calls_time_too(write):
    timeline, process = h.one_gpu()
    timeline.job_size, group = 2, Group(0, (0, 1))
    process.groups.append(group)
    for number, (size, waits_us) in enumerate([(1, 0), (2, 0), (4, 0), (4, 7000)]):
        start = (number + 1) * MS
        message = Message("all_reduce", group, *[size * 10**6] * 2, number)
        end = start + (500 + 100 * size + waits_us) * US
        process.kernel(h.ALL_REDUCE, start, end, launch=(start - 5 * US, start), message=message)
    [collective] = traceutil.attribute(write(timeline)).to_dict()["collectives"]
    assert collective["latency_percent"] == pytest.approx(100 * 4 * 500 / (600 + 700 + 900 + 7900))


@pytest.mark.parametrize(
    ("name", "is_flagged"),
    [(h.GEMM, False), ("cutlass_75_tensorop_bf16_s1688gemm_bf16_128x128_nt_align1", True)],
)
def test_an_odd_row_count_is_flagged_only_where_the_library_falls_back(write, name, is_flagged):
    timeline, process = h.one_gpu()
    process.operator("aten::mm", 0, 100 * US, args=(Tensor((8197, 2048)), Tensor((2048, 2048))))
    process.kernel(name, 20 * US, MS, launch=(10 * US, 20 * US))
    assert ("misaligned m=8197" in printed("kernels", *write(timeline))) == is_flagged


def test_a_host_is_not_set_against_a_gpu_whose_graphs_are_unrecorded_without_saying_so(traces):
    text = printed("attribute", traces / "torch/pipelined_a100_rank_of_16.json.gz")
    assert "The GPU may have more, in graphs whose kernels were not recorded." in text


def test_each_of_several_views_is_shown():
    text = printed("demo", "--by", "rank", "--by", "phase")
    assert text.index("each rank's own time") < text.index("each phase's own time")
