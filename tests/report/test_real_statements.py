"""What the kernel list and the page say of real captures, against their raw events."""

import traceutil
from tests.helpers import traceutil as cli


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
