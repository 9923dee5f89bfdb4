"""What the kernel list and the page say of real captures, against their raw events."""

import re

import pytest

import traceutil
from tests.helpers import text_of
from tests.helpers import traceutil as cli
from tests.report.helpers import chart_data, document_of


def test_a_gemm_that_splits_k_has_no_empty_waves(traces):
    kernels = traceutil.attribute(traces / "torch/recsys_a100_rank_of_8.json.gz").kernels
    rated = kernels.dropna(subset=["wave_percent", "percent_of_peak"])
    assert len(rated) > 10
    assert (rated.percent_of_peak <= rated.wave_percent).all()


def test_a_winograd_convolution_says_why_it_passes_the_peak(traces):
    path = traces / "torch/resnet50_v100_workers0_2021.json.gz"
    lines = cli("kernels", path, "--top", "100", "--format", "markdown").stdout.splitlines()
    [row] = [
        line for line in lines if "c128→128 28×28→28×28 k3×3 dgrad" in line and "sgemm" in line
    ]
    assert "Winograd" in row


def test_a_share_of_a_given_count_is_called_an_estimate(traces):
    done = cli("kernels", traces / "nsys/vit_h100_3_bf16.sqlite", "--flops-per-step", "23.15T")
    assert "an estimate for a matmul with no rate" in " ".join(done.stdout.split())


def test_the_page_calls_no_harmless_row_count_misaligned(traces):
    # Where only the 141 rows are odd, its kernels are the aligned ones, named align8.
    page = traceutil.attribute(traces / "torch/bert_small_h100_forward.json.gz").render("html")
    assert "misaligned m=141," not in page


def test_a_cost_for_the_fewest_gpus_that_fit_says_so(traces):
    # Its files are of ranks 0 and 4, and state no world size.
    result = traceutil.attribute(traces / "nsys/allgather_a100_2node", run_length="100h")
    assert "for the whole run on at least 5 GPUs" in result.render("html")


def test_an_odd_row_count_is_not_blamed_for_a_fallback_that_another_size_explains(traces):
    # Its other GEMMs of 141 rows run in aligned kernels.
    done = cli("kernels", traces / "torch/bert_small_h100_forward.json.gz", "--format", "markdown")
    assert "misaligned n=30522" in done.stdout
    assert "m=141" not in done.stdout


def test_a_diff_names_memory_that_is_slow_on_one_side(traces):
    fast, slow = (traces / f"nsys/cs336_rtx4090_{n}.sqlite" for n in ("warmup", "slow_memory"))
    assert "Only in BEFORE is the GPU's memory far too slow" in cli("diff", slow, fast).stderr
    assert "far too slow" not in cli("diff", slow, slow).stderr


def test_a_layout_does_not_make_the_embeddings_group_data_parallel(traces):
    # It joins ranks 0 and 6, and so has as many members as a data-parallel group.
    found = traceutil.attribute(traces / "pipelines/heavy_last_stage", pp=4).to_dict()
    axes = {each["group"]: each["parallelism"] for each in found["collectives"]}
    assert axes["EMBEDDING_GROUP"] is None
    assert "data" in axes.values()


def test_unrecorded_graphs_cannot_raise_an_mfu_from_a_given_count(traces):
    path = traces / "torch/pipelined_a100_rank_of_16.json.gz"
    for flops, ending in (None, "and the MFU."), ("16T", "busy time."):
        warnings = traceutil.attribute(path, flops_per_step=flops).warnings.set_index("code")
        assert warnings.message["graphs_unrecorded"].endswith(ending)


def test_the_loaders_floor_in_a_logged_step_is_stated(traces):
    path = traces / "nsys/unet3d_a100_dali_amp.sqlite"
    found = traceutil.attribute(path, logged_step_ms=137).findings.set_index("id")
    stated = re.search(r"share of the logged step, (\d+) ms", found.evidence["idle.data_loading"])
    assert found.step_ms_after.drop("idle.data_loading").min() == pytest.approx(
        float(stated[1]), abs=1
    )


def test_a_plan_for_the_slowest_host_says_that_its_bounds_can_be_beaten(traces):
    path = traces / "torch/resnet50_v100_workers4_2021.json.gz"
    text = " ".join(traceutil.attribute(path, logged_step_ms=105).render().split())
    assert "the slowest that fits, so a faster one can beat its “at best”." in text


def test_a_count_that_shapes_only_bound_is_hedged_in_the_headline(traces):
    # Its grouped GEMMs' offsets are not recorded, so some rows may be padding.
    path = traces / "torch/moe_ep_b200_bf16.json.gz"
    result = traceutil.attribute(path)
    assert "MFU 9.6% or less" in result.render()
    assert "the shapes give only an upper bound" in result.render("html")
    assert "MFU ≤9.6% → ≤" in traceutil.whatif(path, "matmul=2").render()
    assert "≤9.6% → ≤9.6%" in traceutil.diff(result, result).render()
    assert "or less" not in traceutil.attribute(path, flops_per_step="14.44T").render()


@pytest.mark.parametrize(("count", "is_bound"), [((), True), (("--flops-per-step=14.44T",), False)])
def test_what_rests_on_an_upper_bound_of_mfu_says_so(traces, count, is_bound):
    path = traces / "torch/moe_ep_b200_bf16.json.gz"
    done = cli("diff", path, path, "--fail-under-mfu", 5, *count)
    assert done.returncode == 0
    assert ("if the bounds are tight" in done.stdout) == is_bound
    assert ("passes on an upper bound" in done.stderr) == is_bound


def test_a_count_that_misses_the_main_gemms_is_not_shown_as_all_there_is(traces):
    before, after = (
        traceutil.attribute(traces / f"torch/moe_ep_b200_{each}.json.gz")
        for each in ("bf16", "mxfp8")
    )
    # Its only GEMM with shapes takes 0.27 ms, beside 1.82 and 0.93 ms in fp8.
    assert re.search(r"Kernels with 91% of the time in matmuls are missing", after.render("html"))
    assert "are missing, as" not in before.render("html")
    # The traces' README gives 7.22 TFLOP in 28.5 ms, which is 11.3%.
    most = re.search(r"AFTER may reach ([\d.]+)%", text_of(traceutil.diff(before, after)))
    assert float(most[1]) > 11.3


def test_the_waterfall_calls_no_time_idle_that_may_be_a_graphs_work(traces):
    page = traceutil.attribute(traces / "torch/pipelined_a100_rank_of_16.json.gz").render("html")
    largest = max(chart_data(page)["waterfall-chart"]["bars"], key=lambda b: b["start"] - b["end"])
    assert "unrecorded work" in largest["label"]


def test_a_launch_that_another_threads_copy_holds_up_is_not_the_optimizers_work(traces):
    # In step 14, launches wait for 22.2 and 2.6 ms beside two of DALI's cudaMemcpyAsync.
    [lane] = document_of(traces / "nsys/unet3d_a100_dali_amp.sqlite").timelines
    ms = {letter: lane.ms * lane.host.count(letter) / len(lane.host) for letter in "do"}
    assert ms["d"] >= 24.5
    assert ms["o"] < 5


def test_a_drawn_step_that_is_not_typical_says_so(traces):
    # Its steps take 1,057, 1,160 and 1,068 ms.
    page = traceutil.attribute(traces / "torch/dlrm_v100_4rank_stall").render("html")
    assert "It takes 1,160 ms, and the mean step 1,095." in page


def test_the_kernel_list_has_communication_and_names_recomputation(traces):
    path = traces / "torch/resnet_mi300_checkpointing.json.gz"
    text = cli("kernels", path, "--top", "2", "--format", "markdown").stdout
    assert "ncclDevKernel" in text.partition("Communication, with its waiting")[2]
    # A checkpointed layer's forward runs twice.
    assert re.search(r"k3×3 fwd.*bf16, (49|50|51)% of it recomputation", text)


def test_attention_has_the_precision_that_its_finding_names(traces):
    done = cli("kernels", traces / "nsys/vit_h100_2_dali_tf32.sqlite", "--format", "markdown")
    assert re.search(r"cutlassB.*fp32 on tf32 cores", done.stdout)


def test_a_pipelines_waiting_says_which_rows_it_is_in(traces):
    result = traceutil.attribute(traces / "pipelines/slow_gpu")
    evidence = result.findings.set_index("id").evidence["comm.bubble"]
    whole, part = (float(n.replace(",", "")) for n in re.findall(r"([\d,]+) ms", evidence)[:2])
    bubble = result.ledger.set_index("id").ms_per_step["comm.bubble"]
    assert whole - part == pytest.approx(bubble, abs=1)
    assert "points of waiting, in collectives and the bubble" in result.render("html")


@pytest.mark.parametrize(
    ("name", "is_old"), [("resnet50_v100_workers0_2021", True), ("moe_ep_b200_bf16", False)]
)
def test_recording_stacks_is_not_promised_to_an_old_pytorch(traces, name, is_old):
    done = cli("attribute", traces / f"torch/{name}.json.gz", "--by", "source")
    text = " ".join(done.stdout.split())
    assert "The trace names no source" in text
    assert ("may need a newer PyTorch" in text) == is_old
