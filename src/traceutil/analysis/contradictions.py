"""Settings that the trace contradicts, or that have no effect. They are the user's word."""

from collections.abc import Iterator
from datetime import timedelta
from statistics import fmean

from traceutil.analysis.gpus import JobGpus, stated_size
from traceutil.replay.unprofiled import USUAL_ERROR
from traceutil.results.document import Document, Notice
from traceutil.results.wording import figure
from traceutil.settings.declared import Settings

_MOST_KERNEL_SLOWDOWN = 2  # by a profiler, with a wide margin
_SAME = 1.1  # step times up to this ratio


def impossible_logged_time(document: Document, settings: Settings) -> Notice | None:
    logged_ms = settings.logged_step_ms
    work_ms = fmean(gpu.gpu_work_ms or 0 for gpu in document.gpus)
    if not (logged_ms and document.window.steps) or logged_ms * _MOST_KERNEL_SLOWDOWN >= work_ms:
        return None
    return Notice(
        "logged_ignored",
        f"The logged {logged_ms:g} ms is not used, as the GPU alone works {figure(work_ms)} ms a "
        "step. Is it in milliseconds, and of the same step?",
    )


def unlike_logged_time(document: Document, settings: Settings, is_given: bool) -> Notice | None:
    """Where a few slow steps, as with logging or evaluation, would pass for the profiler's cost."""
    logged_ms, mean_ms = settings.logged_step_ms, document.period_ms
    median_ms = document.window.median_step_ms
    if not (logged_ms and median_ms) or logged_ms > _SAME * median_ms:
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


def contradictions(document: Document, settings: Settings, job: JobGpus) -> Iterator[Notice]:
    yield from _layout(document, settings, job)
    if settings.forward_only and document.flops.source == "given":
        message = "--forward-only changes a model's count, and not one from --flops-per-step."
        yield Notice("forward_only_ignored", message)
    elif settings.forward_only and document.flops.source == "model" and _runs_backward(document):
        message = "--forward-only is obeyed, but the trace holds a backward pass: MFU is too low."
        yield Notice("forward_only_disagrees", message)
    if settings.phase_pattern and [part.key for part in document.by_phase] == ["other"]:
        yield Notice("no_phases", "No range that --phase-pattern matches launches any work.")
    logged_ms, traced_ms = settings.logged_step_ms, document.period_ms
    counts_steps = settings.run_length and not isinstance(settings.run_length, timedelta)
    if counts_steps and logged_ms and abs(logged_ms / traced_ms - 1) > USUAL_ERROR:
        yield Notice(
            "priced_as_traced",
            f"GPU-hours and costs are for the traced step of {figure(traced_ms)} ms, and not for "
            f"the logged {figure(logged_ms)}.",
        )


def _runs_backward(document: Document) -> bool:
    return any(part.key == "backward" for part in document.by_phase)


def _layout(document: Document, settings: Settings, job: JobGpus) -> Iterator[Notice]:
    stated = stated_size(job.gpus)
    if settings.gpus and stated and settings.gpus != stated:
        message = f"--gpus is {settings.gpus}, and is obeyed, but the trace says {stated}."
        yield Notice("gpus_disagree", message)
    if not settings.pp:
        return
    stages = 1 + max(gpu.stage or 0 for gpu in document.gpus)
    sends = any(kernel.kind in ("send_recv", "peer", "unknown") for kernel in document.kernels)
    if stages > settings.pp or (settings.pp > 1 and not sends):
        seen = f"{stages} stages" if stages > settings.pp else "nothing sent between stages"
        message = f"--pp is {settings.pp}, and is obeyed, but the trace shows {seen}."
        yield Notice("pp_disagrees", message)
