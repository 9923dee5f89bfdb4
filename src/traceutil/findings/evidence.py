"""Helpers that several kinds of finding share."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from traceutil.results.document import Document, Kernel, is_under
from traceutil.results.wording import counted, figure, kernel_title, per_period

MOST = 0.6  # of two equal stalls, neither is most
_FILLS_ROWS = 0.8  # from here, a step with most of the rows has over half of the kernels' time


def points_in(kernels: Iterable[Kernel], *prefixes: str) -> float:
    return sum(
        points
        for kernel in kernels
        for row, points in kernel.rows.items()
        if _is_under_any(row, prefixes)
    )


@cache
def _is_under_any(row: str, prefixes: tuple[str, ...]) -> bool:
    return any(is_under(row, prefix) for prefix in prefixes)


def duration(points: float, document: Document) -> str:
    return f"{figure(points / 100 * document.period_ms)} ms {per_period(document)}"


def in_one_step(rows: Sequence[str], document: Document, steps: int | None = None) -> str:
    """A sentence, where the time in these rows is mostly one step's and so may not recur."""
    # Where ranks number their steps differently, each of these is the mean of only some.
    by_step = {each.key: sum(map(each.ms_in, rows)) for each in document.by_step}
    steps = steps or len(by_step)
    most_ms = MOST * sum(by_step.values())
    step = next((key for key, ms in by_step.items() if ms > most_ms), None)
    if step is None or steps <= 2:
        return ""
    return f" Step {step} has most of it, so the gain needs one such step in {steps}."


def kernels_in_one_step(kernels: Sequence[Kernel], rows: Sequence[str], document: Document) -> str:
    """Steps are split by row alone, so the kernels must fill those rows."""
    fills = points_in(kernels, *rows) > _FILLS_ROWS * sum(map(document.points, rows))
    return in_one_step(rows, document) * fills


def largest(kernels: Iterable[Kernel], *prefixes: str) -> str:
    """Names the kernel with most points in these rows."""
    return largest_by(kernels, lambda kernel: points_in([kernel], *prefixes))


def largest_by(kernels: Iterable[Kernel], points: Callable[[Kernel], float]) -> str:
    totals: defaultdict[str, float] = defaultdict(float)
    for kernel in kernels:
        totals[kernel_title(kernel)] += points(kernel)
    return max(totals, key=totals.__getitem__)


def time_in_calls(kernels: Sequence[Kernel], document: Document) -> str:
    """Of memory-bound kernels or copies, without a last full stop."""
    points = sum(kernel.points for kernel in kernels)
    calls = max(1, round(sum(kernel.calls_per_step for kernel in kernels)))
    return (
        f"{duration(points, document)}, in {counted(calls, 'call')}. "
        f"The largest is {largest(kernels, 'memory_bound', 'copy')}"
    )


def waiting_caused(document: Document, cause: str) -> dict[int, float]:
    """Points of comm.wait, by straggler, in proportion to this cause's part in its lateness."""
    caused: dict[int, float] = {}
    for straggler in document.stragglers:
        if own_ms := sum(ms for key, ms in straggler.excess_ms.items() if is_under(key, cause)):
            share = straggler.points * own_ms / sum(straggler.excess_ms.values())
            # A delay costs each other GPU no more than its own length.
            others = 1 - 1 / len(document.gpus)
            points = min(share, 100 * own_ms / document.period_ms * others)
            # A process may have several GPUs.
            caused[straggler.rank] = caused.get(straggler.rank, 0) + points
    return caused


def waiting_rows(document: Document) -> list[str]:
    return ["comm.wait", *["comm.bubble"] * bool(document.points("comm.bubble"))]
