"""Stalls and advice for what PyTorch 2.11 and cuDNN do, under the names that they record."""

import pytest

import traceutil
from fixtures.timeline import Tensor
from tests.analysis import helpers as h
from tests.analysis.helpers import MS, US
from tests.replay.helpers import loop
from tests.replay.test_advice_fits import findings_of


def stalled_in(operator):
    timeline, process = h.gap_of_8_ms()
    process.operator(operator, 2 * MS, 10 * MS - 10 * US)
    return timeline


@pytest.mark.parametrize(
    ("operator", "row", "advice"),
    [
        ("_compile.compile_inner (dynamo_timed)", "idle.compile", "TORCH_LOGS=recompiles"),
        ("Python GC", "idle.gc", "gc.freeze()"),
        ("aten::_cudnn_attention_backward", "idle.host_code", "enable_cudnn_sdp(False)"),
        ("aten::convolution_backward", "idle.host_code", "benchmark off"),
        ("aten::cudnn_convolution", "idle.host_code", "benchmark off"),
    ],
)
def test_a_stall_is_known_by_its_operator(write, operator, row, advice):
    assert advice in findings_of(write(stalled_in(operator), "torch"))[row]["fix"]


def test_xla_compiling_is_no_wait_for_data(write):
    timeline, process = h.gap_of_8_ms()
    process.range("XlaCompile:#module=jit_step#", 2 * MS, 10 * MS - 10 * US)
    assert next(iter(findings_of(write(timeline)))) == "idle.compile"


@pytest.mark.parametrize(
    ("function", "steps"), [("step", 3), ("train_step", 3), ("constraint", None)]
)
def test_a_jax_function_marks_steps_by_its_name(write, function, steps):
    name = f"XlaModule:#hlo_module=jit_{function},program_id=15254#"
    timeline, _ = h.marked_steps([10, 10, 10], name)
    assert traceutil.attribute(write(timeline)).to_dict()["window"]["steps"] == steps


def test_the_users_range_comes_before_a_jax_function(write):
    timeline, process = h.marked_steps([10, 10, 10], "batch {}")
    for start in range(MS + US, 31 * MS, 5 * MS):
        process.range("XlaModule:#hlo_module=jit_train_step,program_id=1#", start, start + 4 * MS)
    assert traceutil.attribute(write(timeline)).step_ms == pytest.approx(10)


def test_host_code_after_no_wait_is_not_advised_to_drop_one(write):
    assert ".item()" not in findings_of(write(stalled_in("aten::add")))["idle.host_code"]["fix"]


@pytest.mark.parametrize(("operator", "is_said"), [("aten::nonzero", True), ("aten::add", False)])
def test_graphs_are_not_advised_without_what_keeps_them_out(write, operator, is_said):
    timeline = loop(kernels=50, kernel_us=10, host_us=100, name=h.ADD)
    timeline.processes[0].operator(operator, MS + 90 * US, MS + 101 * US)
    fix = findings_of(write(timeline, "torch"))["idle.launch_bound"]["fix"]
    assert ("No graph can hold" in fix) == is_said


@pytest.mark.parametrize(("channels", "fix"), [(3, None), (36, "Pad k=36 to a multiple of 16.")])
def test_an_images_channels_are_not_to_be_padded(write, channels, fix):
    timeline, process = h.one_gpu()
    tensors = Tensor((8, channels, 64, 64)), Tensor((64, channels, 3, 3))
    settings = "[0, 0]", "[1, 1]", "[1, 1]", "1", "False", "False", "True"
    process.operator("aten::cudnn_convolution", MS - 10 * US, MS + US, args=(*tensors, *settings))
    h.prompt(process, "sm90_xmma_fprop_implicit_gemm_bf16bf16_bf16f32", MS, 9 * MS)
    trace = write(timeline, "torch")
    assert findings_of(trace).get("efficiency.conv", {}).get("fix") == fix
    assert "good ones" not in traceutil.attribute(trace).render("markdown")


def steps_that_wait(process, steps):
    """The starts of steps of 4 ms. With no wait on record, the replay would assume them all."""
    for step in range(steps):
        start = MS + step * 4 * MS
        process.range(f"step {step}", start, start + 4 * MS)
        process.call("cudaStreamWaitEvent", start + US, start + 2 * US)
        yield start


@pytest.mark.parametrize(("streams", "is_said"), [(4, True), (1, False)])
def test_a_gain_that_needs_streams_to_overlap_says_so(write, streams, is_said):
    timeline, process = h.one_gpu()
    for start in steps_that_wait(process, 4):
        for index in range(40):
            begins = start + index * 100 * US + 40 * US
            h.prompt(process, h.GEMM, begins, begins + 50 * US, stream=7 + index % streams)
    result = traceutil.attribute(write(timeline))
    assert ("plan_needs_overlap" in h.codes(result)) == is_said
    assumption = result.findings.set_index("id").assumption["idle.launch_bound"]
    assert assumption.endswith("the kernels alone take 2.00 ms") == is_said


def test_an_operators_streams_overlap_only_each_other(write):
    timeline, process = h.one_gpu()
    for start in steps_that_wait(process, 6):
        for half in range(2):
            opens = start + half * 2 * MS + 10 * US
            process.operator("aten::_cudnn_rnn", opens, opens + 1980 * US)
            for index in range(20):
                begins = opens + index * 100 * US + 30 * US
                h.prompt(process, h.GEMM, begins, begins + 50 * US, stream=7 + 2 * half + index % 2)
    finding = findings_of(write(timeline, "torch"))["idle.launch_bound"]
    # Two operators in turn, each with ten kernels of 50 µs on either of its streams.
    assert finding["step_ms_after"] == pytest.approx(1, rel=0.02)


def stretched(extras_ms, beside=False):
    """Three sorts of kernel take 0.1 ms, and each in turn is longer by one of these."""
    timeline, process = h.one_gpu()
    start = MS
    for index, extra_ms in enumerate([0, 0, 0, *extras_ms, 0]):
        end = start + 100 * US + int(extra_ms * MS)
        h.prompt(process, h.ADD.replace("add", ("add", "mul", "div")[index % 3]), start, end)
        if beside and extra_ms:
            h.prompt(process, h.GEMM, start + 10 * US, end, stream=9)
        start = end + 10 * US
    return timeline


@pytest.mark.parametrize(
    ("timeline", "is_said"),
    [
        (stretched([2.5] * 6), True),
        (stretched([2.5] * 6, beside=True), False),
        (stretched([1.5, 2, 3, 4, 6, 9]), False),
        (stretched([2.5] * 2), False),
    ],
)
def test_only_pauses_of_one_length_with_no_work_beside_are_anothers_turns(write, timeline, is_said):
    assert ("kernels_interrupted" in h.codes(traceutil.attribute(write(timeline)))) == is_said


def test_an_optimizer_on_the_cpu_at_the_end_is_no_loss_of_records(write):
    timeline, process = h.one_gpu()
    for step in range(4):
        start = MS + step * 20 * MS
        process.range(f"ProfilerStep#{step}", start, start + 20 * MS)
        for index in range(106):
            begins = start + index * 100 * US + 20 * US
            if index < 100:
                process.operator("aten::copy_", begins - 10 * US, begins + US)
                h.prompt(process, h.ADD, begins, begins + 90 * US)
            else:
                process.operator("aten::copy_", begins + 8 * MS, begins + 8 * MS + 50 * US)
    result = traceutil.attribute(write(timeline, "torch"))
    assert "gpu_records_stop" not in h.codes(result)
    assert result.to_dict()["window"]["steps"] == 4


@pytest.mark.parametrize(("kind", "advice"), [("d2h", "reads from the GPU"), ("h2d", "pin_memory")])
def test_pageable_copies_are_advised_by_their_direction(write, kind, advice):
    timeline, process = h.one_gpu()
    h.prompt(process, h.GEMM, MS, 2 * MS)
    process.copy(kind, 2 * MS, 9 * MS, launch=(2 * MS - 5 * US, 9 * MS))
    [path] = write(timeline, "torch")
    path.write_text(path.read_text().replace("Pinned", "Pageable"))
    assert advice in findings_of(path)["copy.pageable"]["fix"]


@pytest.mark.parametrize(
    ("norm", "is_said"),
    [
        ("void at::native::batch_norm_backward_kernel<c10::BFloat16, float, float, int>()", True),
        ("void at::native::batch_norm_backward_elemt_channels_last_kernel<4, float>()", False),
    ],
)
def test_channels_last_says_that_batch_norms_change_too(write, norm, is_said):
    timeline, process = h.one_gpu()
    convolution = "sm90_xmma_fprop_implicit_gemm_bf16bf16_bf16f32"
    conversion = "void cudnn::engines_precompiled::nchwToNhwcKernel<float>()"
    for index, name in enumerate([conversion, convolution, norm], 1):
        process.kernel(name, index * 2 * MS, (index + 1) * 2 * MS, launch=(MS, MS + index * US))
    assumption = findings_of(write(timeline))["memory_bound.layout"]["assumption"]
    assert ("Batch norms, which take 2.00 ms" in assumption) == is_said


@pytest.mark.parametrize(
    ("capturing", "kept"), [([1, 2], [0, 3, 4]), ([1, 3], range(5)), ([0, 1, 2], range(5))]
)
def test_steps_that_capture_graphs_are_left_out_unless_that_recurs(write, capturing, kept):
    timeline, process = h.marked_steps([10] * 5)
    for step in capturing:
        start = MS + step * 10 * MS
        for index, call in enumerate(["StreamBeginCapture", "LaunchKernel", "StreamEndCapture"], 1):
            process.call(f"cuda{call}", start + index * 100 * US, start + index * 101 * US)
    result = traceutil.attribute(write(timeline))
    assert list(result.by("step").index) == list(kept)
    assert h.codes(result) == ({"setup_skipped"} if len(kept) < 5 else set())


@pytest.mark.parametrize(("gap_ms", "is_a_turn"), [(2.5, True), (40, False)])
def test_only_a_short_wait_in_the_queue_is_another_process_s_turn(write, gap_ms, is_a_turn):
    timeline = stretched([2.5] * 6)
    [process] = timeline.processes
    free = max(each.end_ns for each in process.activities)
    start = free + int(gap_ms * MS)
    process.kernel(h.GEMM, start, start + MS, launch=(free - 20 * US, free - 15 * US))
    findings = findings_of(write(timeline))
    assert ("idle.dependency" in findings["gpu.shared"]["rows"]) == is_a_turn
    assert ("idle.dependency" in findings) != is_a_turn
