"""Comparing GPUs whose windows no steps bound, and so may differ in length."""

from traceutil.results.document import Document


def may_be_longer_capture(excess_ms: float, ranks: list[int], document: Document) -> bool:
    """Whether these ranks' longer windows could hold half of their excess over the others."""
    if document.window.source != "extent":
        return False
    longest_ns = max(gpu.window_ns for gpu in document.gpus if gpu.rank in ranks)
    surplus_ms = (longest_ns - min(gpu.window_ns for gpu in document.gpus)) / 1e6
    return 0 < excess_ms <= 2 * surplus_ms / (document.window.steps or 1)
