"""One GPU's work against another's, where their captures may differ in length."""

from statistics import median

from traceutil.replay.changes import Scale
from traceutil.results.document import Document, Gpu

HEAVY = 1.05  # times the median stage's or GPU's work
_LONGER = 1.05  # times another GPU's window


def copy_ms(gpu: Gpu) -> float:
    return gpu.time_ns.copy_exposed / (gpu.steps or 1) / 1e6


def compute_ms(gpu: Gpu) -> float:
    return (gpu.gpu_work_ms or 0) - copy_ms(gpu)


def compute_ms_beside(gpu: Gpu, busiest: Gpu, document: Document) -> float:
    """As if it had been captured for as long. See stretch in lib/time.sql."""
    stretch = busiest.window_ns / gpu.window_ns
    if document.window.source != "extent" or stretch <= _LONGER:
        return compute_ms(gpu)
    return min(compute_ms(gpu) * stretch, compute_ms(busiest))


def excess_points(excess_ms: float, gpu: Gpu, document: Document) -> float:
    """Of that GPU's own window, where it is longer than the mean."""
    own_ms = gpu.window_ns / (gpu.steps or 1) / 1e6
    is_longer = document.window.source == "extent" and own_ms > _LONGER * document.period_ms
    return 100 * excess_ms / (own_ms if is_longer else document.period_ms)


def lagging_share(document: Document) -> float:
    """Of all the GPUs' matmul time, what steadily slow ones add."""
    slow = "slower_kernels"
    excess_ms = {
        (late.rank, late.device): late.excess_ms.get(slow, 0)
        for late in document.stragglers
        if late.reason == slow and slow not in late.late_steps
    }
    own_ms = {(gpu.rank, gpu.device): _matmul_ms(gpu) for gpu in document.gpus}
    sound_ms = [ms for gpu, ms in own_ms.items() if gpu not in excess_ms]
    if not (excess_ms and any(sound_ms)):
        return 0
    usual_ms = median(sound_ms)
    lag_ms = sum(max(0, min(ms, own_ms[gpu] - usual_ms)) for gpu, ms in excess_ms.items())
    return lag_ms / sum(own_ms.values())


def _matmul_ms(gpu: Gpu) -> float:
    return (gpu.time_ns.tensor_core + gpu.time_ns.other_matmul) / (gpu.steps or 1) / 1e6


def computing(left: float, ranks: list[int]) -> Scale:
    return Scale(lambda work: max(left, 0) if work.is_compute else 1, ranks)
