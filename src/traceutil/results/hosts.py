"""How a rank's host compares with its GPU, and with the other hosts."""

from statistics import median

from traceutil.results.document import Document, Gpu

HOST_STANDS_OUT = 1.25  # times the median host's work
STALLS = (
    *("idle.data_loading", "idle.host_code", "idle.host_optimizer", "idle.allocator"),
    *("idle.gc", "idle.checkpoint", "idle.compile"),
)


def timed_hosts(document: Document) -> list[Gpu]:
    return [gpu for gpu in document.gpus if gpu.host_work_ms is not None]


def is_host_bound(gpu: Gpu) -> bool:
    return (gpu.host_work_ms or 0) > (gpu.gpu_work_ms or 0)


def one_host_stands_out(document: Document) -> bool:
    *others, most = sorted(gpu.host_work_ms or 0 for gpu in timed_hosts(document))
    return bool(others) and most > HOST_STANDS_OUT * median(others)


def host_limits(step_ms: float, fast_host_ms: float | None) -> bool:
    """Whether a host twice as fast would shorten the step by over 5%."""
    return fast_host_ms is not None and fast_host_ms < 0.95 * step_ms
