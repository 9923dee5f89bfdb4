"""Warnings that take the finished ledger, or the user's settings, to tell."""

from collections.abc import Iterator

from traceutil.analysis.gpus import JobGpus
from traceutil.results import document as doc
from traceutil.results.wording import figure, job_size
from traceutil.settings.declared import Settings

_WIDELY = 1.5  # times the median step
UNKNOWN_POINTS = 2  # of unclassified kernels, from which they matter


def job_warnings(document: doc.Document, settings: Settings, job: JobGpus) -> Iterator[doc.Notice]:
    if settings.num_steps and settings.steps and document.window.source == "markers":
        message = "--steps selects among the step markers, so --num-steps is not used."
        yield doc.Notice("num_steps_ignored", message)
    if settings.steps and document.window.source == "extent":
        message = "--steps is not used, as the window is not cut into steps."
        yield doc.Notice("steps_ignored", message)
    if document.window.steps is None and settings.window == "steps":
        yield doc.Notice(
            "no_steps",
            "No steps were found, so the window runs from the first GPU activity to the last, "
            "with any unmarked start-up in it. --step-pattern names markers, and --num-steps "
            "gives a count.",
        )
    yield from _uneven_steps(document)
    if (document.mfu or 0) > 100 and document.points("matmul.precision") < 0:
        yield doc.Notice(
            "mfu_above_peak",
            f"MFU is over 100% as it is taken against the {document.hardware.precision} peak, and "
            "matmuls run in a faster precision. --precision chooses the peak.",
        )
    elif document.points("matmul.precision") < -100:
        yield doc.Notice(
            "slow_reference",
            f"Matmuls run on far faster units than the {document.hardware.precision} peak's, so "
            "rows pass 100 points, and fixes may pass 100% MFU. --precision chooses the peak.",
        )
    if job.is_subset:
        # A batch script has Slurm's number of tasks even where it starts only one.
        is_silent = not (settings.gpus or any(gpu.communicates for gpu in job.gpus))
        yield doc.Notice(
            "rank_subset",
            f"This is a subset of the job: {len(job.gpus)} of {job_size(document)} GPUs. Waiting "
            "for the others cannot be told from transfer, nor a straggler among them be seen."
            + f" Nothing here communicates: if there are no others, give --gpus {len(job.gpus)}."
            * is_silent,
        )
    if waiting := document.unseen_work_points:
        # A count that does not come from the trace holds their work already.
        mfu = " and the MFU" * (document.flops.source in (None, "shapes"))
        yield doc.Notice(
            "graphs_unrecorded",
            "The run launches graphs, whose kernels old profilers do not record. "
            f"The {waiting:.1f} points of idle.dependency may be their work, "
            f"which would raise the busy time{mfu}.",
        )
    if (unclassified := document.points("other_compute.unclassified")) >= UNKNOWN_POINTS:
        yield doc.Notice(
            "unclassified",
            f"No rule knows the kernels behind {unclassified:.1f} points. "
            "`traceutil kernels` lists them, and --kernel-rules adds rules.",
        )


def _uneven_steps(document: doc.Document) -> Iterator[doc.Notice]:
    times, median = [step.ms for step in document.by_step], document.window.median_step_ms
    if median and times and (max(times) > _WIDELY * median or min(times) < median / _WIDELY):
        yield doc.Notice(
            "uneven_steps",
            f"Steps differ widely, from {figure(min(times))} to {figure(max(times))} ms. The "
            f"median is {figure(median)}; all figures use the mean, {figure(document.period_ms)}.",
        )
