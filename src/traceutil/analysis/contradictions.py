"""Settings that the trace contradicts, or that have no effect. They are the user's word."""

from collections.abc import Iterator
from datetime import timedelta

from traceutil.analysis.gpus import JobGpus, stated_size
from traceutil.flops.model.dimensions import has_dimensions
from traceutil.replay.unprofiled import USUAL_ERROR
from traceutil.results.document import Document, Notice
from traceutil.results.wording import figure
from traceutil.settings.declared import Settings


def contradictions(document: Document, settings: Settings, job: JobGpus) -> Iterator[Notice]:
    yield from _layout(document, settings, job)
    if settings.forward_only and document.flops.source == "given":
        message = "--forward-only changes a model's count, and not one from --flops-per-step."
        yield Notice("forward_only_ignored", message)
    elif settings.forward_only and document.flops.source == "model" and _runs_backward(document):
        message = "--forward-only is obeyed, but the trace holds a backward pass: MFU is too low."
        yield Notice("forward_only_disagrees", message)
    elif not settings.forward_only and _may_only_run_forward(document, job):
        yield Notice(
            "no_backward",
            "The model's count includes a backward pass, and the trace shows neither one nor an "
            "update. If the run does not train, MFU is 3 times too high: give --forward-only.",
        )
    has_model = settings.model or settings.params or has_dimensions(settings)
    if settings.recompute in ("selective", "full") and settings.flops_per_step and not has_model:
        message = "--recompute needs a model to count by: add --model to --flops-per-step."
        yield Notice("recompute_ignored", message)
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


def _may_only_run_forward(document: Document, job: JobGpus) -> bool:
    """Shapes check the count themselves, and a graph may hide anything."""
    is_seen = any(gpu.trains or gpu.has_shapes or gpu.launches_graphs for gpu in job.gpus)
    return document.flops.source == "model" and not is_seen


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
