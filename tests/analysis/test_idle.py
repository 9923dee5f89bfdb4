import pytest

from tests.analysis.helpers import ADD, GEMM, MS, US, codes, gap_of_8_ms, ms, one_gpu, prompt


@pytest.mark.parametrize(
    ("name", "kind", "row"),
    [
        ("Data loading", "annotation", "data_loading"),
        ("dataloading", "annotation", "data_loading"),
        ("## load_batch ##", "annotation", "data_loading"),
        ("torch/utils/data/dataloader.py(626): __next__", "python", "data_loading"),
        ("torch/serialization.py(850): save", "python", "checkpoint"),
        ("<built-in function collect>", "python", "gc"),
        ("Runtime Triggered Module Loading", "overhead", "compile"),
        ("Torch-Compiled Region: 0/0", "annotation", "host_code"),
        ("torch/utils/checkpoint.py(490): checkpoint", "python", "host_code"),
        ("activation_checkpoint", "annotation", "host_code"),
        ("DistributedDataParallel.forward", "annotation", "host_code"),
        ("Command Buffer Full", "overhead", "host_code"),
    ],
)
def test_what_a_range_says_about_a_gap(analyse, name, kind, row):
    timeline, process = gap_of_8_ms()
    process.range(name, 1500 * US, 10 * MS, kind=kind)
    assert ms(analyse(timeline), f"idle.{row}") == pytest.approx(8)


@pytest.mark.parametrize(
    ("name", "kind", "span_us", "data_ms"),
    [
        ("tokenize", "annotation", (2000, 9900), 8),
        ("log_grad_norm", "annotation", (2000, 9900), 0),
        ("logging", "annotation", (2000, 9900), 0),
        ("Optimizer.zero_grad#AdamW.zero_grad", "annotation", (2000, 9900), 0),
        ("[pl][profile][Callback]Timer.on_train_batch_end", "annotation", (2000, 9900), 0),
        ("wandb/sdk/wandb_run.py(1700): log", "python", (2000, 9900), 0),
        ("c10d::monitored_barrier_", "operator", (2000, 9900), 0),
        ("wandb/agents/pyagent.py(300): _run_job", "python", (0, 12000), 8),
        ("log mel spectrogram", "annotation", (2000, 9900), 8),
        ("data loading", "annotation", (9900, 10100), 8),  # around the copy alone
        # What follows the loader prepares its batch, and what precedes it does not.
        ("DataLoader.__next__", "annotation", (2000, 2100), 8),
        ("DataLoader.__next__", "annotation", (9800, 9900), 0.1),
    ],
)
def test_a_pause_before_a_batchs_copy_is_data_unless_it_is_known_not_to_be(
    analyse, name, kind, span_us, data_ms
):
    timeline, process = one_gpu()
    prompt(process, GEMM, MS, 2 * MS)
    process.copy("h2d", 10 * MS, 11 * MS, launch=(10 * MS - 5 * US, 10 * MS), size=2**20)
    process.range(name, *(us * US for us in span_us), kind=kind)
    process.range("progress bar callback", 9910 * US, 9950 * US)
    assert ms(analyse(timeline), "idle.data_loading") == pytest.approx(data_ms)


def test_pickling_a_tensor_is_no_checkpoint(analyse):
    timeline, process = gap_of_8_ms()
    process.range("torch/storage.py(1240): __reduce__", 2 * MS, 10 * MS, kind="python")
    process.range("torch/serialization.py(906): save", 3 * MS, 9 * MS, kind="python")
    assert ms(analyse(timeline), "idle.host_code") == pytest.approx(8)


def test_a_gap_is_shared_by_its_causes_even_if_they_cross(analyse, profiler):
    timeline, process = gap_of_8_ms()
    process.range("data loading", 3 * MS, 6 * MS)
    process.call("cudaMalloc", 4 * MS, 4500 * US)
    process.range("save_checkpoint", 5 * MS, 9 * MS)
    result = analyse(timeline, profiler)
    found = [ms(result, f"idle.{row}") for row in ("data_loading", "allocator", "checkpoint")]
    assert found == pytest.approx([1.5, 0.5, 4])
    assert ms(result, "idle.host_code") == pytest.approx(2)


@pytest.mark.parametrize(("end_us", "is_awaited"), [(9900, True), (10_050, True), (5000, False)])
def test_a_wait_for_gloos_thread_is_named(analyse, end_us, is_awaited):
    timeline, process = gap_of_8_ms()
    process.range("gloo:all_reduce", 1500 * US, end_us * US, thread=9)
    [finding] = analyse(timeline).findings.query("id == 'idle.host_code'").itertuples()
    assert ("gloo:all_reduce" in finding.evidence) == ("NCCL" in finding.fix) == is_awaited


@pytest.mark.parametrize(
    ("first", "row"),
    [("gloo:all_gather", "idle.host_code"), ("[DALI][Executor] RunCPU", "idle.data_loading")],
)
def test_a_short_collective_does_not_hide_the_wait_before_it(analyse, first, row):
    timeline, process = gap_of_8_ms()
    process.range(first, 1500 * US, 9500 * US, thread=8)
    process.range("gloo:all_reduce", 9600 * US, 9900 * US, thread=9)
    top = analyse(timeline).idle.iloc[0]
    assert (top.id, top.host_activity) == (row, first)


def test_a_busy_loader_thread_is_not_the_reason(analyse):
    timeline, process = gap_of_8_ms()
    process.range("data loading", MS, 11 * MS, thread=9)
    assert analyse(timeline).points("idle.data_loading") == 0


def test_the_evidence_names_the_host_code_and_the_time(analyse):
    timeline, process = gap_of_8_ms()
    process.range("train.py(9): main", 0, 12 * MS, kind="python")
    process.range("train.py(40): log_images", 3 * MS, 9 * MS, kind="python")
    top = analyse(timeline).idle.iloc[0]
    assert (top.host_activity, top.longest_ms, top.longest_at_ms) == (
        "train.py(40): log_images",
        8,
        1,
    )


@pytest.mark.parametrize("thread", [0, 1])
def test_launches_into_a_graph_are_no_lost_kernels(analyse, profiler, thread):
    timeline, process = gap_of_8_ms()
    process.call("cudaStreamBeginCapture", 2 * MS, 2 * MS + US)
    process.call("cudaLaunchKernel", 3 * MS, 3 * MS + 5 * US, thread=thread)
    process.call("cudaStreamEndCapture", 9 * MS - US, 9 * MS)
    result = analyse(timeline, profiler)
    assert ms(result, "idle.compile") == pytest.approx(7)
    assert "lost_kernels" not in codes(result)

    process.call("cudaLaunchKernel", 9500 * US, 9505 * US)
    assert "lost_kernels" in codes(analyse(timeline, profiler))


def test_a_gap_where_a_kernel_was_lost_is_unknown(analyse, profiler):
    timeline, process = gap_of_8_ms()
    process.call("cudaLaunchKernel", 1900 * US, 1905 * US)
    result = analyse(timeline, profiler)
    assert ms(result, "idle.unknown") == pytest.approx(8)
    assert "lost_kernels" in codes(result)


def test_a_gap_before_work_with_no_launch_is_unknown(analyse):
    timeline, process = gap_of_8_ms()
    process.kernel(ADD, 14 * MS, 15 * MS)
    assert ms(analyse(timeline), "idle.unknown") == pytest.approx(3)


def test_the_logged_step_gives_the_profilers_share(analyse):
    timeline, _ = gap_of_8_ms()
    result = analyse(timeline, num_steps=1, logged_step_ms=8, flops_per_step=989.4e9)
    logged = result.to_dict()["logged"]
    assert (logged["profiler_ms"], logged["mfu"]) == pytest.approx((2, 12.5))


def test_a_gap_that_ends_as_a_loaders_thread_does_is_the_loaders(analyse, profiler):
    timeline, process = gap_of_8_ms()
    process.range("[DALI][Executor] RunCPU", 0, 9900 * US, thread=9)
    assert ms(analyse(timeline, profiler), "idle.data_loading") == pytest.approx(8)


@pytest.mark.parametrize(
    ("name", "row"),
    [("aten::stack", "data_loading"), ("aten::_has_compatible_shallow_copy_type", "host_code")],
)
def test_preprocessing_is_data_but_uploading_weights_is_not(analyse, name, row):
    timeline, process = one_gpu()
    prompt(process, GEMM, MS, 2 * MS)
    process.operator(name, 3 * MS, 9 * MS)
    process.copy("h2d", 10 * MS, 11 * MS, launch=(10 * MS - US, 10 * MS), size=10**6)
    assert ms(analyse(timeline), f"idle.{row}") == pytest.approx(8)


@pytest.mark.parametrize(("name", "row"), [(ADD, "compile"), (GEMM, "host_code")])
def test_a_kernels_first_launch_loads_it(analyse, profiler, name, row):
    timeline, process = gap_of_8_ms()
    process.kernel(name, 61 * MS, 62 * MS, launch=(11 * MS, 61 * MS))
    assert ms(analyse(timeline, profiler), f"idle.{row}") == pytest.approx(50 + 8 * (name == GEMM))
