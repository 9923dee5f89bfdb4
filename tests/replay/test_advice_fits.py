"""No advice that the run already follows, or that cannot apply to it."""

from dataclasses import replace

import pytest

import traceutil
from fixtures.stalls import Stall
from fixtures.timeline import Group, Message, Tensor
from fixtures.training import training_run
from tests.analysis import helpers as h
from tests.analysis.helpers import MS, US
from tests.replay.helpers import loop
from validation.planted import CAPTURES

SPLIT_K = "void cublasLt::splitKreduce_kernel<32, 16, int, float, __nv_bfloat16>(int)"


def findings_of(paths, **settings):
    return {
        each["id"]: each for each in traceutil.attribute(paths, **settings).to_dict()["findings"]
    }


def syncing_after(copy, call="cudaStreamSynchronize"):
    """Each millisecond, a call in `check` drains the queue, and 0.4 ms pass in `next`."""
    timeline, process = h.one_gpu()
    for start in range(MS, 11 * MS, MS):
        process.kernel(h.GEMM, start, start + 600 * US, launch=(start - 5 * US, start))
        process.range("check", start + 100 * US, start + 612 * US)
        if copy:
            launch = (start + 110 * US, start + 115 * US)
            process.copy(copy, start + 600 * US, start + 602 * US, launch=launch, size=8)
        process.call(call, start + 117 * US, start + 610 * US)
        process.range("next", start + 615 * US, start + 990 * US)
    return timeline


@pytest.mark.parametrize(
    ("copy", "advice"),
    [("d2h", "Keep values there"), ("h2d", "non_blocking=True"), (None, "your own synchronize()")],
)
def test_a_sync_is_advised_on_by_its_purpose_and_placed_at_its_call(write, profiler, copy, advice):
    finding = findings_of(write(syncing_after(copy), profiler))["idle.host_sync"]
    assert advice in finding["fix"]
    assert [place["range"] for place in finding["places"]] == ["check"]


@pytest.mark.parametrize(
    ("name", "row", "advice"),
    [
        ("cudaHostAlloc", "idle.allocator", "pinned host memory"),
        ("cudaMalloc", "idle.allocator", "expandable_segments"),
        ("checkpoint async save", "idle.checkpoint", "is asynchronous"),
        ("checkpoint save", "idle.checkpoint", "Save with"),
        ("aten::copy_", "idle.host_code", "out of the loop"),  # nothing goes to the GPU
    ],
)
def test_a_stalls_advice_fits_the_call(write, name, row, advice):
    timeline, process = h.gap_of_8_ms()
    (process.call if name.startswith("cuda") else process.range)(name, 2 * MS, 9 * MS)
    assert advice in findings_of(write(timeline))[row]["fix"]


def test_waiting_for_the_device_is_not_blamed_on_the_upload_before_it(write):
    finding = findings_of(write(syncing_after("h2d", "cudaDeviceSynchronize")))["idle.host_sync"]
    assert "your own synchronize()" in finding["fix"]


def test_a_run_that_reads_nothing_is_not_told_to_read_less(traces):
    # It has no copy from the GPU at all.
    fix = findings_of(traces / "nsys/sendrecv_h100_2gpu.sqlite")["idle.host_sync"]["fix"]
    assert fix.startswith("Copies to the GPU block")


def test_a_benchmarks_own_synchronize_is_found_in_its_stack(traces):
    finding = findings_of(traces / "torch/qwen05b_h100_forward.json.gz")["idle.host_sync"]
    assert finding["where"]["source"].endswith("profile.py(34): run_torch_profiler")


@pytest.mark.parametrize(("name", "saved_ms"), [(h.ADD, 5), ("triton_poi_fused_add_0", 0)])
def test_fusing_an_optimizer_saves_only_the_launches_of_its_unfused_kernels(write, name, saved_ms):
    timeline, process = h.one_gpu()
    h.prompt(process, h.GEMM, 50 * US, 60 * US)
    process.range("Optimizer.step#Adam.step", 61 * US, 11 * MS)
    for index in range(1, 101):
        start = (50 + 100 * index) * US
        h.prompt(process, h.ADD if index == 50 else name, start, start + 10 * US)
    finding = findings_of(write(timeline)).get("memory_bound.optimizer", {"points": 0})
    assert finding["points"] / 10 == pytest.approx(saved_ms, abs=0.1)


@pytest.mark.parametrize(("tail_us", "is_blamed"), [(100, False), (1000, True)])
def test_a_split_k_reduction_is_judged_with_its_gemm(write, tail_us, is_blamed):
    # 0.687 TFLOP in 0.9 ms is 77% of an H100's peak. With the tail, it is 69% or 37%.
    timeline, process = h.one_gpu()
    process.operator("aten::mm", 0, 100 * US, args=(Tensor((4096, 20480)), Tensor((20480, 4096))))
    process.kernel(h.GEMM, 20 * US, 920 * US, launch=(10 * US, 20 * US))
    process.kernel(SPLIT_K, 920 * US, (920 + tail_us) * US, launch=(30 * US, 40 * US))
    assert ("efficiency.gemm" in findings_of(write(timeline))) == is_blamed


def test_an_optimizers_gemm_is_not_sent_to_a_larger_batch(write):
    timeline, process = h.one_gpu()
    process.operator("aten::mm", 0, 100 * US, args=(Tensor((4096, 20480)), Tensor((20480, 4096))))
    process.kernel(h.GEMM, 20 * US, MS, launch=(10 * US, 20 * US))
    process.range("Optimizer.step#Muon.step", 200 * US, 400 * US)
    process.operator("aten::mm", 210 * US, 300 * US, args=(Tensor((2048, 2048)),) * 2)
    process.kernel(h.GEMM, MS, 2 * MS, launch=(220 * US, 230 * US))
    assert "stack more matrices" in findings_of(write(timeline))["efficiency.gemm"]["fix"]


@pytest.mark.parametrize(("placed", "is_said"), [(2, True), (8, False)])
def test_a_place_that_holds_the_lesser_part_is_said_to(write, placed, is_said):
    timeline = h.partly_in_embed(placed)
    text = " ".join(traceutil.attribute(write(timeline)).render().split())
    assert f"Where: “embed”, {placed}.00 ms" in text
    assert ("most is elsewhere" in text) == is_said


def test_collectives_that_are_asynchronous_are_not_told_to_become_so(traces):
    # Every all-gather and reduce-scatter in it has async_op=True among its recorded arguments.
    findings = findings_of(traces / "torch/nanogpt_h100_overlap_after.json.gz")
    assert (
        "asynchron"
        not in findings["comm.all_gather"]["fix"] + findings["comm.reduce_scatter"]["fix"]
    )


def test_ddps_last_bucket_gets_ddps_own_settings(traces):
    findings = findings_of(traces / "torch/resnet_mi300_checkpointing.json.gz")
    assert "bucket_cap_mb" in findings["comm.all_reduce"]["fix"]


@pytest.mark.parametrize(("start_ms", "advice"), [(4, "Start them earlier"), (5, "a side stream")])
def test_copies_that_partly_overlap_are_not_sent_to_a_side_stream(write, start_ms, advice):
    timeline, process = h.one_gpu()
    h.prompt(process, h.GEMM, MS, 5 * MS)
    launch = (start_ms * MS - 5 * US, start_ms * MS)
    process.copy("h2d", start_ms * MS, 8 * MS, launch=launch, stream=20, size=10**8)
    assert advice in findings_of(write(timeline))["copy.exposed"]["fix"]


@pytest.mark.parametrize(("size", "count"), [(10**8, 1), (10**7, 2)])
def test_a_copy_queued_before_the_capture_is_taken_for_its_like(write, size, count):
    timeline, process = h.one_gpu()
    process.copy("h2d", MS, 3 * MS, size=size)
    process.range("FSDP::all_gather", 2 * MS, 3 * MS)
    process.operator("aten::copy_", 2090 * US, 2110 * US)
    process.copy("h2d", 3 * MS, 5 * MS, launch=(2100 * US, 2105 * US), size=10**8)
    process.kernel(h.GEMM, 5 * MS, 20 * MS, launch=(3100 * US, 3105 * US))
    copies = [name for name in findings_of(write(timeline)) if name.startswith("copy")]
    assert "copy.offload" in copies
    assert len(copies) == count


@pytest.mark.parametrize(("stalled", "is_said"), [({2}, True), (range(6), False)])
def test_one_stall_among_many_steps_is_said_to_be_one(write, stalled, is_said):
    timeline, process = h.one_gpu()
    start = MS
    for step in range(6):
        resumed = start + 2 * MS + 5 * MS * (step in stalled)
        h.prompt(process, h.GEMM, start + 20 * US, start + 2 * MS)
        h.prompt(process, h.GEMM, resumed + 20 * US, resumed + MS)
        process.range(f"ProfilerStep#{step}", start, resumed + MS)
        start = resumed + MS
    evidence = findings_of(write(timeline))["idle.host_code"]["evidence"]
    assert ("the gain needs one every 6 steps" in evidence) == is_said


def test_many_stalls_in_one_step_are_said_to_be_in_one(write):
    timeline, process = h.one_gpu()
    now = MS
    for step in range(6):
        start = now
        for _ in range(4):
            now += 5 * MS * (step == 2)
            h.prompt(process, h.GEMM, now + 20 * US, now + 2 * MS)
            now += 2 * MS
        process.range(f"ProfilerStep#{step}", start, now)
    assert "Step 2 has most of it" in findings_of(write(timeline))["idle.host_code"]["evidence"]


def test_a_stall_in_every_step_is_no_one_off_where_its_rank_numbers_them_differently(write):
    timeline = training_run(ranks=4, steps=4, stalls=[Stall("gc", 30 * MS, [0])]).timeline
    ranges = timeline.processes[0].ranges
    ranges[:] = [replace(each, name=each.name.replace("Step#", "Step#10")) for each in ranges]
    assert "most of it" not in findings_of(write(timeline))["idle.gc"]["evidence"]


@pytest.mark.parametrize(("name", "is_hedged"), [("end_of_step", True), ("collate", False)])
def test_a_range_that_is_no_loaders_does_not_confirm_a_wait_for_data(write, name, is_hedged):
    timeline, process = h.one_gpu()
    h.prompt(process, h.GEMM, MS, 2 * MS)
    process.range(name, 2 * MS, 9900 * US)
    process.copy("h2d", 10 * MS, 11 * MS, launch=(10 * MS - 5 * US, 10 * MS), size=2**20)
    fix = findings_of(write(timeline))["idle.data_loading"]["fix"]
    assert ("rule out logging" in fix) == is_hedged


@pytest.mark.parametrize(("name", "compiles"), [(h.ADD, False), ("triton_poi_fused_add_0", True)])
def test_recompiling_is_suspected_only_where_there_is_a_compiler(write, name, compiles):
    timeline, process = h.one_gpu()
    h.prompt(process, h.GEMM, MS, 2 * MS)
    process.call("cuModuleLoadData", 2 * MS, 9 * MS)
    h.prompt(process, name, 9100 * US, 10 * MS)
    assert ("TORCH_LOGS" in findings_of(write(timeline))["idle.compile"]["fix"]) == compiles


def test_building_a_graph_in_every_step_is_no_warm_up(write):
    timeline, process = h.one_gpu()
    for step in range(6):
        start = (10 * step + 1) * MS
        process.range(f"ProfilerStep#{step}", start, start + 10 * MS)
        h.prompt(process, h.GEMM, start + 20 * US, start + 2 * MS)
        process.call("cudaGraphInstantiate", start + 2 * MS, start + 7 * MS)
        h.prompt(process, h.GEMM, start + 7100 * US, start + 10 * MS)
    assert findings_of(write(timeline))["idle.compile"]["fix"].startswith("It recurs, in 6 of 6")


def test_fusing_an_optimizer_saves_nothing_of_the_hosts_time_before_it(write):
    timeline, process = h.one_gpu()
    h.prompt(process, h.GEMM, 50 * US, 60 * US)
    process.range("Optimizer.step#Adam.step", 940 * US, 1060 * US)
    for start in range(950 * US, 1050 * US, 25 * US):
        h.prompt(process, h.ADD, start, start + 20 * US)
    # The optimizer is a tenth of the window, and half of it goes.
    assert 2 < findings_of(write(timeline))["memory_bound.optimizer"]["points"] < 5


@pytest.mark.parametrize(("elements", "is_bucket"), [(512, False), (10**7, True)])
def test_batch_norms_statistics_are_no_buckets_of_ddp(write, elements, is_bucket):
    timeline, process = h.one_gpu()
    timeline.job_size, group = 2, Group(0, (0, 1))
    process.groups.append(group)
    process.range("DistributedDataParallel.forward", 0, 30 * US)
    h.prompt(process, h.GEMM, 20 * US, MS)
    process.range("backward", 40 * US, 100 * US)
    process.kernel(h.GEMM, MS, 3 * MS, launch=(50 * US, 55 * US))
    message = Message("all_reduce", group, elements, elements, 0)
    process.kernel(h.ALL_REDUCE, 3 * MS, 4 * MS, launch=(70 * US, 75 * US), message=message)
    assert ("bucket" in findings_of(write(timeline))["comm.all_reduce"]["fix"]) == is_bucket


def test_an_offloads_overlap_says_nothing_of_the_batchs_copy(write):
    timeline, process = h.one_gpu()
    h.prompt(process, h.GEMM, MS, 5 * MS)
    process.range("offload", 3900 * US, 4100 * US)
    process.copy("d2h", 4 * MS, 9 * MS, launch=(3995 * US, 4 * MS), stream=20, size=10**8)
    process.copy("h2d", 9 * MS, 12 * MS, launch=(8995 * US, 9 * MS), size=10**8)
    assert "on a side stream" in findings_of(write(timeline))["copy.exposed"]["fix"]


def test_a_line_that_holds_all_of_it_under_many_ranges_is_not_said_to_be_the_lesser_part(write):
    timeline, process = h.one_gpu()
    process.range("model.py(10): forward", 0, 200 * US, kind="python")
    for index, name in enumerate("abcdefghijkl"):
        process.range(name, (10 * index + 1) * US, (10 * index + 9) * US)
        launch = ((10 * index + 2) * US, (10 * index + 7) * US)
        process.kernel(h.ADD, (index + 1) * MS, (index + 2) * MS, launch=launch)
    assert not findings_of(write(timeline))["memory_bound.unfused"]["is_mostly_elsewhere"]


@pytest.mark.parametrize(("optimizer", "takes_fused"), [("AdamW", True), ("RMSprop", False)])
def test_fused_is_offered_only_to_optimizers_that_take_it(write, optimizer, takes_fused):
    name = "void at::native::multi_tensor_apply_kernel<BinaryOpScalarFunctor<float>>"
    timeline = loop(kernels=10, kernel_us=1000, host_us=20, name=name)
    [process] = timeline.processes
    for step in list(process.ranges):
        process.range(f"Optimizer.step#{optimizer}.step", step.start_ns + 1, step.end_ns)
    [fix] = (
        traceutil.attribute(write(timeline)).findings.query("id == 'memory_bound.optimizer'").fix
    )
    assert ("fused=True" in fix) == takes_fused


def test_a_host_with_time_to_spare_is_told_to_run_ahead(traces):
    # Its hosts spend over half of the window in blocking copies.
    finding = findings_of(traces / "nsys/sendrecv_h100_2gpu.sqlite")["idle.launch_bound"]
    assert finding["title"] == "The host is late with some launches"
    assert "synchronise less" in finding["fix"]


def test_a_host_with_no_time_to_spare_cannot_keep_the_gpu_fed(write):
    timeline = loop(kernels=50, kernel_us=20, host_us=50, sync="cudaDeviceSynchronize", tail_us=50)
    finding = findings_of(write(timeline))["idle.launch_bound"]
    assert finding["title"] == "The host cannot keep the GPU fed"
    assert "synchronise less" not in finding["fix"]


def test_late_starts_beside_frees_point_to_those_first():
    findings = findings_of(CAPTURES / "empty_cache")
    assert "allocations, so fix those first" in findings["idle.dependency"]["fix"]


@pytest.mark.parametrize(
    ("name", "subscripts"),
    [
        ("index_elementwise_kernel", True),
        ("index_elementwise_kernel<128, at::native::index_fill_kernel_impl>", False),
        ("indexSelectLargeIndex", False),
    ],
)
def test_index_select_is_offered_only_in_place_of_a_subscript(write, name, subscripts):
    timeline = loop(kernels=5, kernel_us=500, host_us=5, name=f"void at::native::{name}<4>(int)")
    fix = findings_of(write(timeline))["memory_bound.indexing"]["fix"]
    assert ("index_select" in fix) == subscripts
