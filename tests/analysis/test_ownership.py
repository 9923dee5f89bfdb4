import random
from collections import Counter

import pytest

from fixtures.timeline import Gpu, Timeline
from tests.analysis import helpers as h

# In the order in which they claim an instant.
OWNERS = {
    "tensor_core": [h.GEMM, h.GEMM.replace("NNN", "TNN")],
    "other_matmul": [h.FP32_GEMM],
    "memory_bound": [h.ADD, "triton_poi_fused_mul_1"],
    "other_compute": [h.UNKNOWN],
    "comm_exposed": [h.ALL_REDUCE, h.ALL_GATHER],
    "copy_exposed": ["copy"],
}
ORIGIN = 10 * h.MS


def naive_sweep(work, start, end):
    """Looks at every nanosecond."""
    by_owner, by_name, overlapped = Counter(), Counter(), 0
    for instant in range(start, end):
        running = [(owner, name) for owner, name, a, b, *_ in work if a <= instant < b]
        present = {owner for owner, _ in running}
        winner = next((owner for owner in OWNERS if owner in present), "idle")
        by_owner[winner] += 1
        sharers = [name for owner, name in running if owner == winner]
        for name in sharers:
            by_name[name] += 1 / len(sharers)
        overlapped += "comm_exposed" in present and winner != "comm_exposed"
    return by_owner, by_name, overlapped


def random_work(rng, process, in_steps):
    work = []
    for _ in range(rng.randint(2, 45)):
        owner = rng.choice(list(OWNERS))
        name = rng.choice(OWNERS[owner])
        grain = rng.choice([1, 50])  # the coarse one makes edges coincide
        start = ORIGIN + rng.randrange(0, 1500, grain)
        end = start + rng.randrange(0 if work else grain, rng.choice([60, 400]), grain)
        work.append((owner, name, start, end))
    for stream, (_, name, start, end) in enumerate(work, 100):
        # Work with no launch would count as launched before the first step, and delay its start.
        early = (ORIGIN - 90, ORIGIN - 80) if in_steps else None
        launch = rng.choice([early, (start - 10, start)])
        keywords = {"launch": launch, "stream": stream}
        if name == "copy":
            process.copy("d2d", start, end, **keywords)
        else:
            process.kernel(name, start, end, **keywords)
    process.kernel(h.GEMM, ORIGIN - 300, ORIGIN + 200)
    return [*work, ("tensor_core", h.GEMM, ORIGIN - 300, ORIGIN + 200)]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("in_steps", [False, True])
@pytest.mark.parametrize("in_parts", [False, True])
def test_the_sweep_agrees_with_a_naive_one(analyse, monkeypatch, seed, in_steps, in_parts):
    if in_parts:
        monkeypatch.setattr("traceutil.analysis.rank._SORT_SIZE", 1)
        monkeypatch.setattr("traceutil.analysis.rank._RUN_SIZE", 7)
    rng, timeline = random.Random(seed), Timeline()
    works = [random_work(rng, timeline.process(), in_steps) for _ in range(8)]
    if in_steps:
        for process in timeline.processes:
            for number, start in enumerate(range(ORIGIN - 100, ORIGIN + 2400, 500)):
                process.range(f"step {number}", start, start + 500)
                process.kernel(h.ADD, start + 20, start + 20, launch=(start + 5, start + 15))
    result = analyse(
        timeline,
        ["torch", "nsys"][seed % 2],
        **({"steps": "0:"} if in_steps else {"window": "all"}),
    )

    names = Counter()
    for work, gpu in zip(works, result.to_dict()["gpus"], strict=True):
        assert sum(gpu["time_ns"].values()) == gpu["window_ns"]
        start, end = min(w[2] for w in work), max(w[3] for w in work)
        if in_steps:
            # The first step starts on the GPU once the kernel launched before it is done.
            start, end = ORIGIN + 200, ORIGIN + 2400
        by_owner, by_name, overlapped = naive_sweep(work, start, end)
        assert gpu["window_ns"] == end - start
        assert +Counter(gpu["time_ns"]) == by_owner
        assert gpu["comm_overlapped_ns"] == overlapped
        names.update(by_name)

    window_ns = result.gpus.window_ns.sum()
    owned = result.kernels.groupby("name").points.sum() / 100 * window_ns
    for name in names.keys() - {"copy"}:
        assert owned[name] == pytest.approx(names[name], abs=1e-3)
    assert result.ledger.points.sum() == pytest.approx(100)


def test_a_call_that_the_window_cuts_counts_in_part(analyse):
    # A dependent launch starts before the kernel ahead of it ends, which is where the step starts.
    timeline, process = h.one_gpu()
    h.prompt(process, h.ADD, h.MS, 3 * h.MS)
    process.range("step 1", 1500 * h.US, 10 * h.MS)
    h.prompt(process, h.GEMM, 2 * h.MS, 6 * h.MS, blocks=128)
    h.prompt(process, h.GEMM, 6 * h.MS, 10 * h.MS, blocks=128)
    gemm = analyse(timeline, steps="1:").kernels.set_index("kind").loc["gemm"]
    assert (gemm.duration_ms_per_step, gemm.calls_per_step, gemm.blocks_per_call) == (7, 1.75, 128)


def test_gpus_weigh_by_their_peaks(analyse):
    timeline = Timeline()
    h.prompt(timeline.process(), h.GEMM, h.MS, 2 * h.MS)
    a100 = Gpu("NVIDIA A100-SXM4-80GB", (8, 0), 108, 85_000_000_000)
    h.prompt(timeline.process(a100), h.ADD, h.MS, 2 * h.MS)
    result = analyse(timeline)
    assert result.points("matmul") == pytest.approx(100 * 989.4 / (989.4 + 312))
    assert "mixed_gpus" in h.codes(result)
