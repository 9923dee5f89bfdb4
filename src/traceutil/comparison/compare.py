"""From two results to their difference."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from traceutil.comparison import kernels, unprofiled
from traceutil.comparison.causes import find_causes
from traceutil.comparison.code import code_changes
from traceutil.comparison.kernel_causes import hides_kernels, matmul_precisions_differ
from traceutil.comparison.mfu import MfuShares
from traceutil.comparison.noise import noise_ms
from traceutil.comparison.rows import counts_alike, needed_merges, row_changes
from traceutil.findings.evidence import points_in
from traceutil.results import difference as records
from traceutil.results.document import OF_SCORES, Document, Notice
from traceutil.results.wording import figure

_ROUNDING_MS = 1e-6
_SAME_WORK = 0.02
_SUPERLINEAR_PERCENT = 110
_RECLASSED = 0.01  # of the step


@dataclass(frozen=True)
class Compared:
    difference: records.Difference
    before: Document
    after: Document


def compare(before: Document, after: Document, notes: Sequence[Notice] = ()) -> Compared:
    """Both results must have steps."""
    return Compared(_difference(*kernels.named_alike(before, after), notes), before, after)


def _difference(before: Document, after: Document, notes: Sequence[Notice]) -> records.Difference:
    merges = needed_merges(before, after)
    rows = row_changes(before, after, merges)
    delta = after.period_ms - before.period_ms
    noise = noise_ms(*([step.ms for step in side.by_step] for side in (before, after)))
    verdict = _verdict(delta, noise, rows)
    scaling = _scaling(before, after)
    return records.Difference(
        verdict=verdict,
        step_ms=records.StepChange(
            before.period_ms,
            after.period_ms,
            delta,
            100 * delta / before.period_ms,
            before.window.median_step_ms,
            after.window.median_step_ms,
        ),
        noise_ms=noise,
        unprofiled_ms=unprofiled.change(before, after, noise),
        mfu=records.MfuChange(
            before.mfu,
            after.mfu,
            MfuShares(before, after).whole,
            before.mfu_bounds[1],
            after.mfu_bounds[1],
        ),
        causes=[] if verdict == "no_change" else find_causes(before, after, rows),
        scaling=scaling,
        rows=rows,
        kinds=kernels.by_kind(before, after),
        kernels=kernels.by_name(before, after),
        by_module=code_changes(before, after, "module"),
        by_source=code_changes(before, after, "source"),
        by_range=code_changes(before, after, "range"),
        by_operator=code_changes(before, after, "operator"),
        warnings=[
            *notes,
            *_mismatches(before, after, scaling),
            *(merge.notice for merge in merges),
        ],
        before=_side(before),
        after=_side(after),
    )


def _verdict(delta: float, noise: float | None, rows: list[records.RowChange]) -> records.Verdict:
    if all(abs(change) < _ROUNDING_MS for change in (delta, *(row.delta_ms for row in rows))):
        return "no_change"
    if abs(delta) <= max(noise or 0, _ROUNDING_MS):
        return "within_noise"
    return "slower" if delta > 0 else "faster"


def _side(document: Document) -> records.Side:
    return records.Side(*(getattr(document, name) for name in records.Side.__struct_fields__))


def _job_flops(document: Document) -> float | None:
    """Model FLOPs of a step, taking the GPUs that were not captured to do like work."""
    if not document.flops.model or document.flops.is_lower_bound:
        return None
    return document.flops.model / sum(gpu.steps or 1 for gpu in document.gpus) * document.job.gpus


def _work_ratio(before: Document, after: Document) -> float | None:
    old, new = _job_flops(before), _job_flops(after)
    return new / old if old and new and counts_alike(before.flops, after.flops) else None


def _doubted_share(side: Document) -> float:
    """Of a count from shapes, what may be none of the model's work."""
    if side.flops.source != "shapes":
        return 0
    doubted = (k for k in side.kernels if k.caveat or k.has_mask_tensor or k.context == OF_SCORES)
    return points_in(doubted, "useful") / (side.points("useful") or 1)


def _scaling(before: Document, after: Document) -> records.Scaling | None:
    is_unknown = before.has_unknown_partners or after.has_unknown_partners
    if before.job.gpus == after.job.gpus or is_unknown:
        return None
    growth = after.job.gpus / before.job.gpus
    weak = 100 * before.period_ms / after.period_ms
    work = _work_ratio(before, after)
    return records.Scaling(
        before_gpus=before.job.gpus,
        after_gpus=after.job.gpus,
        kind=None if work is None else _scaling_kind(work, growth),
        efficiency_percent=None if work is None else weak * work / growth,
        weak_percent=weak,
        strong_percent=weak / growth,
    )


def _scaling_kind(work: float, growth: float) -> Literal["weak", "strong", "mixed"]:
    if math.isclose(work, 1, rel_tol=_SAME_WORK):
        return "strong"
    return "weak" if math.isclose(work, growth, rel_tol=_SAME_WORK) else "mixed"


def _other_work(before: Document, after: Document) -> str | None:
    if not (work := _work_ratio(before, after)):
        return _other_partial_work(before, after)
    if abs(work - 1) <= _SAME_WORK:
        return None
    by_time = "with the same model and batch, compare step time rather than MFU"
    advice = ", so compare MFU rather than step time"
    if _ranks(before) != _ranks(after):
        advice = f". That may be only because the ranks' shares differ: {by_time}"
    elif 1 - min(work, 1 / work) <= _doubted_share(after if work > 1 else before):
        advice = f". That may be only in the counting: {by_time}"
    ratio = f"{work:.2f}" if work >= 0.1 else f"{work:.2g}"
    return f"A step of AFTER counts {ratio}× the FLOPs of one of BEFORE{advice}."


def _other_partial_work(before: Document, after: Document) -> str | None:
    """Where shapes count only a part, one side may still do more than the other's time allows."""
    if _ranks(before) != _ranks(after) or {before.flops.source, after.flops.source} != {"shapes"}:
        return None
    for label, more, less in (("AFTER", after, before), ("BEFORE", before, after)):
        least = _step_tflops(more, more.mfu_bounds[0] * (1 - _doubted_share(more)))
        most = _step_tflops(less, less.mfu_bounds[1] or 0)
        if 0 < most < least / (1 + _SAME_WORK):
            return (
                f"A GPU of {label} does at least {figure(least)} TFLOP a step, and one of the "
                f"other run at most {figure(most)}, so the step times are of different work."
            )
    return None


def _step_tflops(side: Document, mfu: float) -> float:
    return mfu / 100 * (side.hardware.peak_tflops or 0) * side.period_ms / 1e3


def _mismatches(
    before: Document, after: Document, scaling: records.Scaling | None
) -> Iterator[Notice]:
    old, new = before.hardware, after.hardware
    if (old.gpu, old.peak_tflops) != (new.gpu, new.peak_tflops):
        what = "peaks" if old.gpu == new.gpu else "GPUs"
        yield Notice(
            "different_gpus",
            f"The {what} differ: {_gpu(before)}, then {_gpu(after)}. Useful time moves with the "
            "peak, so a shorter step can have a lower MFU.",
        )
    if before.job.gpus == after.job.gpus and (message := _other_work(before, after)):
        yield Notice("different_work", message)
    for label, side, other in (("BEFORE", before, after), ("AFTER", after, before)):
        may_differ = other.job.is_size_known or other.job.gpus != side.job.gpus
        if may_differ and not side.job.is_size_known and side.collectives:
            yield Notice(
                "job_size_unknown",
                f"{label} communicates, and does not say how large its job is. If it is over "
                f"{side.job.gpus}, set gpus in --{label.lower()}-config for scaling efficiency.",
            )
    if (before.window.source == "extent") != (after.window.source == "extent"):
        label = "BEFORE" if before.window.source == "extent" else "AFTER"
        yield Notice(
            "different_windows",
            f"{label}'s steps are one stretch of time, divided by --num-steps. They may hold more "
            "or less than the other side's with no change in the run.",
        )
    if scaling is None and _ranks(before) != _ranks(after):
        yield Notice(
            "different_ranks",
            "The sides hold different ranks. A rank that works longer waits less, so time may move "
            "between communication and other rows with no change in the run.",
        )
    if scaling:
        yield from _more_than_scaling(before, after, scaling)
    yield from unprofiled.warnings(before, after)
    yield from _slow_memory(before, after)
    if hides_kernels(before) != hides_kernels(after):
        yield Notice(
            "graph_on_one_side",
            "One side's kernels are hidden in CUDA graphs, so their time moves between rows.",
        )
    moved = kernels.reclassed_ms(before, after)
    if (moved_ms := sum(moved.values())) >= _RECLASSED * min(before.period_ms, after.period_ms):
        was, now = max(moved, key=moved.__getitem__)
        yield Notice(
            "classed_differently",
            f"The same kernels count as different kinds for {figure(moved_ms)} ms a step, "
            f"above all as {was} in BEFORE and {now} in AFTER. That may be no change in the run, "
            "as when only one trace records its operators.",
        )


def _more_than_scaling(
    before: Document, after: Document, scaling: records.Scaling
) -> Iterator[Notice]:
    least = scaling.efficiency_percent or min(scaling.weak_percent, scaling.strong_percent)
    if matmul_precisions_differ(before, after):
        sign = "Most matmuls run in another precision"
    elif scaling.after_gpus > scaling.before_gpus and least > _SUPERLINEAR_PERCENT:
        sign = "More GPUs seldom make each one so much faster"
    else:
        return
    message = f"{sign}, so the scaling efficiency is probably not that of the GPU count alone."
    yield Notice("not_only_scaling", message)


def _slow_memory(before: Document, after: Document) -> Iterator[Notice]:
    """It slows every kernel, so no one row or kernel shows it as the cause."""
    found = [
        (label, finding)
        for label, side in (("BEFORE", before), ("AFTER", after))
        for finding in side.findings
        if finding.id == "memory.slow"
    ]
    if len(found) == 1:
        [(label, finding)] = found
        message = f"Only in {label} is the GPU's memory far too slow, which can slow any kernel."
        yield Notice("slow_memory_on_one_side", f"{message} {finding.evidence}")


def _ranks(document: Document) -> set[int]:
    return {gpu.rank for gpu in document.gpus}


def _gpu(document: Document) -> str:
    peak = document.hardware
    rate = f"{peak.peak_tflops:g} TFLOP/s" if peak.peak_tflops else "peak unknown"
    return f"{peak.gpu or 'an unnamed GPU'} ({rate})"
