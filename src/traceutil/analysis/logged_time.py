"""Whether a step time from without the profiler can be of the steps that were traced."""

from statistics import fmean
from typing import NamedTuple

from traceutil.results.document import Document, Notice, pageable_points
from traceutil.results.wording import figure
from traceutil.settings.declared import Settings

# By a profiler, with a wide margin.
_USUAL_KERNEL_SLOWDOWN = 1.25
_MOST_KERNEL_SLOWDOWN = 2
_SAME = 1.1  # step times up to this ratio
_OTHER_WORK = "The steps that `record` timed may have done less than those that it traced."


class Judgement(NamedTuple):
    is_used: bool = True
    doubt: Notice | None = None


def judged(
    document: Document, settings: Settings, is_given: bool, chosen_ratio: float | None
) -> Judgement:
    """`is_given` if typed, not stored by the recorder. `chosen_ratio` is that of `Completed`."""
    if not (logged_ms := settings.logged_step_ms):
        return Judgement()
    too_short = _against_the_gpu(logged_ms, document, is_given)
    unlike = _unlike_the_mean(logged_ms, document, is_given)
    if is_given:
        return Judgement(True, unlike) if unlike and too_short.is_used else too_short
    # The recorder's time is in the right unit, so slow steps explain it better.
    if unlike := unlike or _of_other_steps(logged_ms, document, chosen_ratio):
        return Judgement(False, unlike)
    return too_short


def _against_the_gpu(logged_ms: float, document: Document, is_given: bool) -> Judgement:
    work_ms = fmean(gpu.gpu_work_ms or 0 for gpu in document.gpus)
    if not document.window.steps or logged_ms * _USUAL_KERNEL_SLOWDOWN >= work_ms:
        return Judgement()
    doubt = "Is it in milliseconds, and of the same step?" if is_given else _OTHER_WORK
    fact = f"the GPU alone works {figure(work_ms)} ms a step. {doubt}"
    # The host sets a pageable copy's pace, so the profiler may slow that by any amount.
    steady_ms = work_ms - pageable_points(document) / 100 * document.period_ms
    beats_kernels = logged_ms * _USUAL_KERNEL_SLOWDOWN < steady_ms
    least_ms = max(work_ms / _MOST_KERNEL_SLOWDOWN, _at_peak_ms(steady_ms, document))
    if logged_ms < least_ms or (beats_kernels and not is_given):
        message = f"The logged {logged_ms:g} ms is not used, as {fact}"
        return Judgement(False, Notice("logged_ignored", message))
    message = f"The logged {logged_ms:g} ms is used, but {fact}"
    message += " Gains and their MFU take the kernels to be that much faster too." * beats_kernels
    return Judgement(True, Notice("logged_time_short", message))


def _at_peak_ms(work_ms: float, document: Document) -> float:
    """That work, once all kernels are so much faster that the matmuls reach the peak."""
    executed = document.hfu or document.points("useful")
    at_peak = executed + min(0, document.points("matmul.precision"))
    if at_peak <= 0:
        return 0
    # Unclassified kernels may be matmuls.
    taken = max(at_peak, document.matmul_percent + document.points("other_compute"))
    return work_ms * at_peak / taken


def _unlike_the_mean(logged_ms: float, document: Document, is_given: bool) -> Notice | None:
    """Where a few slow steps, as with logging or evaluation, would pass for the profiler's cost."""
    mean_ms, median_ms = document.period_ms, document.window.median_step_ms
    if not median_ms or logged_ms > min(_SAME * median_ms, (median_ms + mean_ms) / 2):
        return None
    if mean_ms <= _SAME * median_ms or mean_ms - median_ms <= median_ms - logged_ms:
        return None
    outcome = "It is obeyed, so they count as the profiler's" if is_given else "It is not used"
    return Notice(
        "logged_time_unlike",
        f"Slow steps lift the traced mean from a median of {figure(median_ms)} ms to "
        f"{figure(mean_ms)}, and the {figure(logged_ms)} ms without the profiler may cover none "
        f"like them. {outcome}. --steps can leave them out.",
    )


def _of_other_steps(
    logged_ms: float, document: Document, chosen_ratio: float | None
) -> Notice | None:
    is_uneven = any(warning.code == "uneven_timing" for warning in document.warnings)
    is_shorter = document.period_ms > _SAME * logged_ms
    if is_uneven and chosen_ratio and is_shorter:
        why = "uneven steps, and --steps may pick the slow ones"
    elif is_uneven and logged_ms > _SAME * document.period_ms:
        why = (
            "uneven steps, and longer than the traced ones, as when it holds an evaluation or a "
            "checkpoint"
        )
    elif is_shorter and (chosen_ratio or 1) > _SAME:
        why = "several steps, and --steps picks slow ones"
    else:
        return None
    return Notice(
        "logged_time_unlike",
        f"The {figure(logged_ms)} ms without the profiler is a mean of {why}. It is not used.",
    )
