"""How many GPUs a job has, and what joins them."""

import pytest

import traceutil
from fixtures.timeline import H100, Gpu
from fixtures.training import training_run
from tests.analysis.helpers import GEMM, MS, edited, one_gpu, prompt
from tests.helpers import messages

MI300X = Gpu("AMD Instinct MI300X", (9, 4), 304, 192 * 2**30)
A100_PCIE = Gpu("NVIDIA A100 80GB PCIe", (8, 0), 108, 80 * 2**30)


@pytest.mark.parametrize(
    ("gpu", "rate", "link"),
    [(H100, 20, 450), (MI300X, 46, 64), (A100_PCIE, 20, 32), (A100_PCIE, 150, 300)],
)
def test_two_gpus_are_compared_with_the_link_that_they_have(analyse, gpu, rate, link):
    timeline = training_run(ranks=2, steps=2, link_gbs=rate).timeline
    for process in timeline.processes:
        process.gpu = gpu
    result = analyse(timeline, peak_tflops=989)  # the kernels are timed for an H100
    assert result.to_dict()["collectives"][0]["link_gbs"] == link


@pytest.mark.parametrize(("devices", "link"), [(4, 450), (2, None), (1, 450)])
def test_repeated_device_numbers_show_several_machines(write, devices, link):
    def renumber(trace, on_gpu):
        del trace["host_name"]
        for each in trace["deviceProperties"]:
            each["id"] %= devices
        for event in on_gpu:
            event["args"]["device"] %= devices

    paths = [edited(path, renumber) for path in write(training_run(ranks=4, steps=2).timeline)]
    assert traceutil.attribute(paths).to_dict()["collectives"][0]["link_gbs"] == link


@pytest.mark.parametrize(("second_start_ms", "take_turns"), [(5, True), (1, False)])
def test_a_process_with_two_gpus(write, second_start_ms, take_turns):
    timeline, process = one_gpu()
    timeline.job_size = 3
    process.range("step 0", MS // 2, 9 * MS)
    prompt(process, GEMM, MS, 5 * MS)
    prompt(process, GEMM, second_start_ms * MS + 50_000, (second_start_ms + 4) * MS)
    [path] = write(timeline)
    result = traceutil.attribute(
        edited(path, lambda _, on_gpu: on_gpu[-1]["args"].update(device=1))
    )
    [subset] = messages(result.to_dict(), "rank_subset")
    assert "2 of 6 GPUs" in subset
    assert "give --gpus 2" in subset
    assert (result.points("idle.other_gpu") > 0) == take_turns


def test_a_gpu_to_which_a_rank_only_copies_is_none_of_the_jobs(write):
    timeline, process = one_gpu()
    timeline.job_size = 4
    prompt(process, GEMM, MS, 9 * MS)
    process.copy("h2d", 2 * MS, 3 * MS, launch=(MS, MS + 5000), size=2**20, stream=9)
    [path] = write(timeline)
    result = traceutil.attribute(
        edited(path, lambda _, on_gpu: on_gpu[-1]["args"].update(device=1))
    )
    assert "1 of 4 GPUs" in messages(result.to_dict(), "rank_subset")[0]
