"""The sentences at the top and the foot of every report of a result."""

from collections.abc import Iterator
from pathlib import PurePath

from traceutil.findings.evidence import points_in
from traceutil.findings.imbalance import UNEVEN_LAYERS
from traceutil.findings.matmuls import SLOW_PRECISIONS
from traceutil.findings.stragglers import may_be_last_by_design, steadily_late
from traceutil.report.hosts import host_verdict, memory_text
from traceutil.report.logged import logged_pace
from traceutil.report.slow_steps import uneven_steps
from traceutil.results.document import FULL_COVERAGE, Document, Straggler
from traceutil.results.wording import (
    blame,
    counted,
    figure,
    ideal_pipeline,
    job_size,
    per_period,
    percent,
)

_SUSTAINED_SOURCES = {
    "given": "that you gave as sustained",
    "clocks": "that the sampled clocks allow",
    "catalogue": "that the catalogue gives as sustained",
}
_METRICS = {
    "sm_active_percent": "SMs active {:.0f}%",
    "tensor_active_percent": "tensor cores active {:.1f}%",
    "dram_read_percent": "DRAM reads {:.1f}% of peak",
    "dram_write_percent": "DRAM writes {:.1f}% of peak",
    "clock_mhz": "clock {:.0f} MHz",
}
_JITTER_POINTS = 1  # of waiting, which any job has
_PAST_PEAK = 100.05  # prints as over 100%
# The code also covers a caveat on the peak of a GPU that the trace names.
_WARNING_LABELS = {"gpu_assumed": "uncertain peak"}


def trace_name(document: Document) -> str:
    first = PurePath(document.traces[0])
    name = first.name
    if len(document.traces) > 1:
        paths = [PurePath(trace) for trace in document.traces]
        shared = (up.name for up in first.parents if all(each.is_relative_to(up) for each in paths))
        name = f"{next(shared, '') or name} ({len(paths)} files)"
    return f"{name}{', SYNTHETIC' * document.synthetic}"


def subject(document: Document) -> str:
    """Which trace, which GPUs, and which stretch of time."""
    window, seen, job = document.window, len(document.gpus), document.job.gpus
    of_job = f" of {job_size(document)}" * (job > seen)
    gpus = f"{seen}{of_job} × {document.hardware.gpu or 'unnamed GPU'}"
    span = f"{figure(window.total_ms)} ms, first activity to last"
    if window.steps and window.step_ms:
        noun = "inferred step" if window.source == "period" else "step"
        span = f"{counted(window.steps, noun)} of {figure(window.step_ms)} ms"
    return f"{trace_name(document)} · {gpus} · {span}"


def mfu_text(document: Document) -> str:
    if document.mfu is None:
        return f"MFU {ceiling_text(document) or 'unknown'}"
    if document.flops.is_lower_bound:
        return f"MFU at least {percent(document.mfu)}"
    return f"MFU {percent(document.mfu)}{' or less' * document.flops.is_upper_bound}"


def ceiling_text(document: Document) -> str | None:
    """None where a faster precision lifts it past the peak, so that it says nothing."""
    return f"at most {percent(document.most_mfu)}" if document.most_mfu < _PAST_PEAK else None


def headline(document: Document) -> str:
    in_matmuls = f"in matmuls {document.matmul_percent:.0f}%"
    if (graphs := sum(k.points for k in document.kernels if k.kind == "graph")) >= 0.5:
        in_matmuls = f"in matmuls or graphs {document.matmul_percent + graphs:.0f}%"
    mfu = mfu_text(document)
    if document.mfu is not None and document.flops.is_lower_bound and ceiling_text(document):
        mfu += f", {ceiling_text(document)}"
    return f"GPU busy {busy_text(document)}  →  {in_matmuls}  →  {mfu}"


def busy_text(document: Document) -> str:
    return f"{document.busy_percent:.0f}%{' or more' * (document.unseen_work_points > 0)}"


def basis(document: Document) -> Iterator[str]:
    """The peak and the FLOP count behind the headline, or the flag that would supply them."""
    peak = document.hardware
    if peak.peak_tflops is None:
        yield "The GPU's peak is unknown: add --gpu NAME or --peak-tflops X."
    else:
        yield f"Peak: {peak.peak_tflops:g} TFLOP/s a GPU, dense {peak.precision}."
    yield _flops_source(document)
    if others := list(_other_utilisations(document)):
        yield f"{'; '.join(others)}."


def _flops_source(document: Document) -> str:
    flops, window = document.flops, document.window
    if flops.model is None:
        steps = "" if window.steps else ", with --num-steps"
        text = f"For the MFU itself, add --flops-per-step F or --model NAME{steps}."
        if document.hardware.peak_tflops and document.mfu_ceiling > _PAST_PEAK:
            text += " Matmuls in a faster precision lift its ceiling past 100%: see --precision."
        return text
    periods = sum(gpu.steps or 1 for gpu in document.gpus)
    amount = f"{_flop_amount(flops.model / periods)} a GPU {per_period(document)}"
    if flops.source == "shapes":
        coverage = f"{flops.shape_coverage:.0%} of matmul time"
        text = f"FLOPs: {amount}, {_executed(document, periods)}, from shapes covering {coverage}."
        if flops.is_lower_bound and flops.shape_coverage >= FULL_COVERAGE:
            text += " Unclassified kernels may do more."
        if flops.is_lower_bound and document.mfu is not None:
            text += " --model or --flops-per-step settles the MFU."
        return text
    source = f"for {flops.model_name} ({flops.convention})" if flops.model_name else "as given"
    text = f"FLOPs: {amount}, {source}."
    if flops.model_from_shapes:
        text += (
            f" Shapes covering {flops.shape_coverage:.0%} of matmul time give "
            f"{_flop_amount(flops.model_from_shapes / periods)} "
            f"({flops.model_from_shapes / flops.model - 1:+.1%})."
        )
    return text


def _executed(document: Document, periods: int) -> str:
    """A count from shapes leaves out recomputation, which is no part of the model's."""
    flops = document.flops
    if flops.model and flops.executed and flops.executed > flops.model * 1.001:
        return f"of {_flop_amount(flops.executed / periods)} executed"
    return "as executed"


def _flop_amount(flops: float) -> str:
    return f"{flops / 1e12:,.2f} TFLOP" if flops >= 1e12 else f"{flops / 1e9:,.1f} GFLOP"


def _other_utilisations(document: Document) -> Iterator[str]:
    mfu, peak = document.mfu, document.hardware
    # Another ratio of so partial a count would add nothing.
    if mfu is None or (document.flops.is_lower_bound and document.flops.shape_coverage < 0.5):
        return
    if document.hfu is not None and percent(document.hfu) != percent(mfu):
        flops = document.flops
        is_partial = flops.model_from_shapes is not None and flops.shape_coverage < FULL_COVERAGE
        is_partial |= flops.is_lower_bound
        yield f"HFU {'at least ' * is_partial}{percent(document.hfu)}"
    least = "at least " * document.flops.is_lower_bound
    if document.mfu_of_fp8 is not None and peak.precision != "fp8":
        rate = f"{peak.fp8_tflops:g} TFLOP/s"
        yield f"MFU {least}{percent(document.mfu_of_fp8)} of the FP8 peak of {rate}"
    if document.job.mfu is not None and abs(document.job.mfu - mfu) >= 0.1:
        yield f"MFU {percent(document.job.mfu)} for the whole job"
    if document.mfu_palm is not None and percent(document.mfu_palm) != percent(mfu):
        yield f"MFU {percent(document.mfu_palm)} by the palm convention"
    if document.mfu_of_sustained and document.points("matmul.sustained") >= 0.05:
        source = _SUSTAINED_SOURCES[peak.sustained_source or "given"]
        rate = f"{peak.sustained_tflops:.0f} TFLOP/s"
        yield f"MFU {least}{percent(document.mfu_of_sustained)} of the {rate} {source}"


def observations(document: Document) -> Iterator[str]:
    """What stands beside the ledger rather than in it."""
    yield from _overlap(document)
    worst = next(iter(document.stragglers), None)
    if worst and not _is_telling(worst, document):
        worst = None
    if worst and worst.reason == "heavy_stage":
        share = sum(
            each.percent_of_waiting for each in document.stragglers if each.stage == worst.stage
        )
        waiting = "the waiting" + " among the traced ranks" * document.is_subset
        yield f"Stage {worst.stage} computes for longest, and causes {share:.0f}% of {waiting}."
    elif worst:
        yield f"Rank {worst.rank} {blame(worst, document)}."
    pipeline = document.pipeline
    if pipeline and not pipeline.bubble_points and _has_unknown_sends(document):
        yield "The pipeline's bubble cannot be told from the other sends and receives."
    elif pipeline:
        text = f"Pipeline bubble: {pipeline.bubble_points:.1f} points in sends and receives"
        # Collectives also wait for a slow GPU's stage, and the line above has that.
        is_blamed = bool(worst and worst.rank in steadily_late(document))
        is_needed = not is_blamed or (pipeline.schedule_points or 0) > pipeline.bubble_points
        if pipeline.drain_points >= 0.05 and is_needed:
            text += f", {pipeline.drain_points:.1f} in collectives"
        text += f", and up to {pipeline.gap_points:.1f} in gaps" * (pipeline.gap_points >= 0.05)
        if pipeline.schedule_points is not None:
            cost = f"the schedule costs {pipeline.schedule_points:.1f}"
            yield f"{text}. With {ideal_pipeline(pipeline)}, {cost}."
        elif pipeline.textbook_points is None:
            yield f"{text}. The schedule's own part takes both --pp and --microbatches to tell."
        else:
            yield f"{text}; the schedule alone gives {pipeline.textbook_points:.1f}."
    yield from filter(None, [host_verdict(document), memory_text(document)])
    yield from _low_precision(document)
    yield from uneven_steps(document)
    yield from logged_pace(document)
    if metrics := document.gpu_metrics:
        shown = (text.format(metrics[name]) for name, text in _METRICS.items() if name in metrics)
        yield f"Sampled: {', '.join(shown)}."


def _has_unknown_sends(document: Document) -> bool:
    return any(each.kind == "send_recv" and not each.parallelism for each in document.collectives)


def _is_telling(worst: Straggler, document: Document) -> bool:
    """Its share is of the waiting that could be followed, which may be a small part."""
    followed, unsplit = document.points("comm.wait"), document.points("comm.unsplit")
    if worst.reason is None and worst.rank not in document.slow_ranks:
        is_uneven = any(each.id == UNEVEN_LAYERS for each in document.findings)
        if is_uneven or may_be_last_by_design(worst, document):
            return False
    if worst.reason is None and not document.is_subset:
        return followed >= max(0.1, unsplit + document.points("comm.bubble"))
    return followed + (worst.reason is not None) * worst.points >= max(_JITTER_POINTS, unsplit / 20)


def _overlap(document: Document) -> Iterator[str]:
    hidden = sum(gpu.comm_overlapped_ns for gpu in document.gpus)
    total = hidden + sum(gpu.time_ns.comm_exposed for gpu in document.gpus)
    if total and not hidden:
        yield "Compute hides none of the communication."
    elif total:
        periods = sum(gpu.steps or 1 for gpu in document.gpus)
        main = max(document.collectives, key=lambda each: each.hidden_ms).kind.replace("_", "-")
        mostly = f", mostly {main}" * (hidden > 0 and main != "unknown")
        yield (
            f"Compute hides {hidden / total:.0%} of communication: "
            f"{figure(hidden / periods / 1e6)} ms {per_period(document)}{mostly}."
            f"{_overlap_cost(document)}"
        )


def _overlap_cost(document: Document) -> str:
    if (overlap := document.overlap) is None:
        return ""
    costs = []
    if overlap.multiprocessors:
        costs.append(
            f"holds {overlap.multiprocessors} of {overlap.all_multiprocessors} multiprocessors "
            "on average"
        )
    if (overlap.slowdown_ms or 0) >= 0.001 * document.period_ms:
        least = "at least " * (overlap.compared_ms < 0.9 * overlap.beside_ms)
        costs.append(f"slows the kernels beside it by {least}{figure(overlap.slowdown_ms or 0)} ms")
    return f" That communication {', and '.join(costs)}." if costs else ""


def _low_precision(document: Document) -> Iterator[str]:
    faster = [kernel for kernel in document.kernels if kernel.rows.get("matmul.precision", 0) < 0]
    if (credit := -sum(kernel.rows["matmul.precision"] for kernel in faster)) >= 0.1:
        casts = document.points("memory_bound.quantisation")
        cost = f"cost {casts:.1f}" if casts >= 0.05 else "cannot be told from the other kernels"
        need_casts = any(kernel.precision not in SLOW_PRECISIONS for kernel in faster)
        text = (
            f"Matmuls in a faster precision than {document.hardware.precision} gain {credit:.1f} "
            f"points.{f' Their casts {cost}.' * need_casts}"
        )
        taken = sum(kernel.points for kernel in faster)
        if (inefficiency := points_in(faster, "matmul.efficiency")) > taken:
            text += (
                f" They take only {taken:.1f} in all: their {inefficiency:.1f} points in the "
                "efficiency rows are time at that slower peak, more than any fix can gain."
            )
        yield text


def omissions(document: Document) -> str:
    """One line on what is unclassified or was skipped."""
    unclassified = sum(k.points for k in document.kernels if k.kind == "unclassified")
    text = f"Unclassified kernels: {unclassified:.1f} points."
    if outside := document.window.activities_outside:
        text += f" Kernels and copies outside the window: {outside:,}."
    is_declined = bool(document.replay and document.replay.declined)
    text += " The replay was declined." * is_declined
    if codes := dict.fromkeys(warning.code for warning in document.warnings):
        labels = (_WARNING_LABELS.get(code, code.replace("_", " ")) for code in codes)
        return f"{text} Warnings: {', '.join(labels)}."
    return text + " Nothing was skipped." * (not outside and not is_declined)
