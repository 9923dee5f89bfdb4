"""Decides which FLOP count applies, shares it among GPUs, and refuses one that cannot fit."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec import Struct

from traceutil.analysis.gpus import JobGpus
from traceutil.analysis.warnings import UNKNOWN_POINTS
from traceutil.db.build import Build
from traceutil.errors import InputError
from traceutil.flops.model.count import ModelFlops
from traceutil.results.document import FULL_COVERAGE, Flops, Notice
from traceutil.settings.declared import Settings

# Shapes that cover this much of the matmul time are taken to show how the work is divided.
_REPRESENTATIVE = 0.8
# A GeForce boosts past its rated peak, which exact shapes can then prove.
_FEWEST_FLOPS = 1e5
_SAME_COUNT = 0.05
_BOOST = 1.2
# Counts differ by less than this for their conventions alone.
_AGREEING = 1.25
_MOST_BOUNDED = 0.05  # of a count that still reads as exact


class _Shapes(Struct, frozen=True):
    coverage: float
    unclassified: float  # a share of its own and the matmuls' time
    unclassified_points: float
    estimated: float
    at_most: float  # the share of the model's FLOPs that is an upper bound
    executed: float | None
    model: float | None
    caveats: list[str]
    overestimated_kinds: list[str]
    unexplained_backward: float | None
    hides_recompute: bool
    splits_model: bool
    bounded: float | None = None  # the most model FLOPs in attention that has only a loose bound


class _Totals(Struct, frozen=True):
    """`wanted` and `ceiling` are in points."""

    flops: float | None
    wanted: float | None
    ceiling: float


@dataclass(frozen=True)
class FlopCount:
    flops: Flops
    per_step: float | None  # for the whole job, as the user gave it
    ceiling: float
    palm_ratio: float | None
    knows_executed: bool
    warnings: list[Notice]


def place_flops(
    build: Build, settings: Settings, job: JobGpus, model: ModelFlops | None
) -> FlopCount:
    [shapes] = build.fetch("job/shape_totals", _Shapes)
    per_step = _flops_per_step(settings, job, model)
    counted = model if settings.flops_per_step is None else None
    is_unequal = shapes.splits_model or (settings.pp or 1) > 1 or (settings.ep or 1) > 1
    stage_shares = _stage_shares(settings, job, model)
    share_by = _share_by(per_step, shapes, is_unequal, stage_shares, job)
    is_rough = is_unequal and share_by == "mean"

    recompute_factor = model.hardware_per_token / model.per_token if model else 1.0
    build.bind(
        share_by=share_by,
        use_shapes=not is_rough,
        flops_per_step=per_step,
        stage_shares=stage_shares or [1.0],
        shapes_only=share_by == "own_shapes",
        attention_share=model.attention_share or None if model else None,
        recompute_factor=recompute_factor,
    )
    [totals] = build.fetch("job/share_totals", _Totals)
    is_comparable = share_by != "own_shapes" and not (is_rough and job.is_subset)
    disagreement = list(
        _disagreement(shapes, totals.flops if is_comparable else None, job, settings)
    )
    if not (is_rough and job.is_subset):
        _check_fit(totals, share_by, job, settings, disagreement)
    executed = shapes.executed
    if executed is None and recompute_factor > 1 and totals.flops:
        executed = totals.flops * recompute_factor
    source = "model" if counted else "given" if per_step else "shapes" if share_by else None
    may_hide = shapes.unclassified > _MOST_BOUNDED and shapes.unclassified_points >= UNKNOWN_POINTS
    is_partial = share_by == "own_shapes" and (shapes.coverage < FULL_COVERAGE or may_hide)
    is_bounded = share_by == "own_shapes" and shapes.at_most > _MOST_BOUNDED
    return FlopCount(
        flops=Flops(
            source=source,
            model=totals.flops and float(round(totals.flops)),
            executed=executed,
            shape_coverage=shapes.coverage,
            model_from_shapes=shapes.model,
            is_lower_bound=is_partial,
            is_upper_bound=is_bounded and not is_partial,
            model_name=counted.name if counted else None,
            convention=counted.convention if counted else None,
        ),
        per_step=per_step,
        ceiling=totals.ceiling,
        palm_ratio=_palm_ratio(counted),
        knows_executed=executed is not None and not is_rough,
        warnings=[
            *_shape_warnings(shapes),
            *_capped(totals, share_by),
            *disagreement,
            *_overruled(settings.flops_per_step, model),
            *_share_warnings(share_by, is_rough, job, per_step),
            *(Notice("model_count", note) for note in (counted.notes if counted else ())),
        ],
    )


def _flops_per_step(settings: Settings, job: JobGpus, model: ModelFlops | None) -> float | None:
    if (given := settings.flops_per_step) and given < _FEWEST_FLOPS:
        raise InputError(
            f"--flops-per-step {given:g} is too few for a step. For TFLOP, write {given:g}T."
        )
    per_step = given or (model.per_step if model else None)
    if model and per_step is None:
        missing = "--global-batch" if settings.global_batch is None else "--seq-len"
        why = "".join(f" {note}" for note in model.notes if missing in note)
        raise InputError(f"Counting the model's FLOPs in a step needs {missing}.{why}")
    if per_step and job.gpus[0].steps is None:
        raise InputError(
            f"{settings.why_no_steps}, so a FLOP count for a step needs --num-steps N."
        )
    return per_step


def _overruled(given: float | None, model: ModelFlops | None) -> Iterator[Notice]:
    if given and model and model.per_step and abs(model.per_step / given - 1) > _SAME_COUNT:
        yield Notice(
            "model_count",
            f"The model counts {model.per_step / 1e12:.4g} TFLOP a step, but flops-per-step comes "
            f"first, and gives {given / 1e12:.4g}.",
        )


def _stage_shares(settings: Settings, job: JobGpus, model: ModelFlops | None) -> list[float] | None:
    stages = settings.pp or 1
    is_placed = all(gpu.is_rank_stated and gpu.rank < job.size for gpu in job.gpus)
    return model.stage_shares(stages) if model and stages > 1 and is_placed else None


def _share_by(
    per_step: float | None,
    shapes: _Shapes,
    is_unequal: bool,
    stage_shares: list[float] | None,
    job: JobGpus,
) -> str | None:
    if per_step is None:
        return "own_shapes" if shapes.model else None
    if shapes.model and shapes.coverage >= _REPRESENTATIVE:
        # Shapes can divide a total only among all who share it, or among equals.
        if not (is_unequal and job.is_subset):
            return "shapes"
        if shapes.coverage >= FULL_COVERAGE or not stage_shares:
            return "own_shapes"
    return "stage" if stage_shares else "mean"


def _check_fit(
    totals: _Totals,
    share_by: str | None,
    job: JobGpus,
    settings: Settings,
    disagreement: list[Notice],
) -> None:
    allowance = _BOOST if share_by == "own_shapes" else 1 + 1e-9
    if totals.wanted is None or totals.wanted <= totals.ceiling * allowance:
        return
    wanted, ceiling = totals.wanted, totals.ceiling
    peak = f"a peak of {job.peak.peak_tflops:g} TFLOP/s (--gpu, --peak-tflops)"
    if share_by == "own_shapes":
        causes = [f"the wrong GPU: this assumes {peak}"]
    else:
        steps = "--num-steps" if settings.num_steps else "--step-pattern, --num-steps"
        causes = [
            f"the job has more than {job.size} GPU{'s' * (job.size > 1)} (--gpus), "
            "as the batch and FLOPs are the whole job's",
            f"the window holds fewer steps than {job.gpus[0].steps} ({steps})"
            if (job.gpus[0].steps or 0) > 1
            else "the window holds only part of a step",
            f"the GPU is faster than {peak}",
            "the count includes masked scores or a backward pass that never ran"
            + " (--convention, --forward-only)" * (settings.flops_per_step is None),
        ]
        if job.peak.fp8_tflops:
            causes.append("matmuls run in FP8 though their names do not say so (--kernel-rules)")
        if any(gpu.launches_graphs for gpu in job.gpus):
            causes.append("an old profiler did not record all the kernels of the run's graphs")
    raise InputError(
        f"That FLOP count cannot fit: it means an MFU of {wanted:.1f}%, and the time in matmuls "
        f"allows {ceiling:.1f}% at most. Likely causes: {'; '.join(causes)}."
        + "".join(f" {each.message}" for each in disagreement)
    )


def _capped(totals: _Totals, share_by: str | None) -> Iterator[Notice]:
    if share_by == "own_shapes" and totals.wanted and totals.wanted > totals.ceiling + 0.05:
        yield Notice(
            "mfu_capped",
            f"The shapes mean an MFU of {totals.wanted:.1f}%, but the ledger stops at the "
            f"{totals.ceiling:.1f}% that the time in matmuls allows. So the GPU is faster than the "
            "peak that is used: see --gpu and --peak-tflops.",
        )


def _palm_ratio(model: ModelFlops | None) -> float | None:
    if model and model.palm_per_token:
        return model.palm_per_token / model.per_token
    return None


def _shape_warnings(shapes: _Shapes) -> Iterator[Notice]:
    if shapes.caveats:
        yield Notice(
            "flops_estimated",
            f"FLOPs from shapes are estimates for {shapes.estimated:.0%} of the matmul time "
            f"({'; '.join(shapes.caveats)}).",
        )
    if shapes.bounded:
        most = f"{shapes.bounded / 1e12:.3g} TFLOP in the window"
        if shapes.model:
            most = f"{math.ceil(1000 * shapes.bounded / shapes.model) / 10:g}% to their count"
        yield Notice(
            "attention_bounded",
            "Shapes do not show packed sequences' lengths or a flex mask, so they leave that "
            f"attention out. It adds at most {most}. To count it, give --doc-lengths, and "
            "--causal where the trace lacks that.",
        )
    if shapes.hides_recompute:
        yield Notice(
            "recompute_hidden",
            "Attention is recomputed, but no GEMM is seen to be. Inside a compiled backward graph "
            "repeated GEMMs look like useful work, so an MFU from shapes may be too high.",
        )
    if share := shapes.unexplained_backward:
        yield Notice(
            "recompute_inferred",
            f"Gradients do not explain {share:.0%} of the compiled backward pass's GEMM FLOPs. "
            "Those are counted as recomputation.",
        )
    if kinds := shapes.overestimated_kinds:
        yield Notice(
            "estimate_dropped",
            "Some FLOP estimates would put kernels above their peak, and were not counted."
            + " If attention is causal, add --causal." * ("attention" in kinds),
        )


def _disagreement(
    shapes: _Shapes, given: float | None, job: JobGpus, settings: Settings
) -> Iterator[Notice]:
    """Partial shapes can show only that the given count is too low."""
    if not (given and shapes.model):
        return
    ratio = shapes.model / given
    known = shapes.coverage * (1 - shapes.unclassified)
    if ratio > _AGREEING or (ratio < known / _AGREEING and known >= _REPRESENTATIVE):
        yield Notice(
            "flops_disagree",
            f"The trace's shapes give {ratio:.3g} times the FLOPs that MFU is based on. "
            f"Likely cause: {_likely_cause(ratio, job.size, settings)}.",
        )


def _likely_cause(ratio: float, gpus: int, settings: Settings) -> str:
    def near(factor: float) -> bool:
        return factor > 1 and math.isclose(max(ratio, 1 / ratio), factor, rel_tol=0.1)

    if ratio < 1:
        if near(3):
            remedy = "give a third of it" if settings.flops_per_step else "--forward-only"
            return f"the count includes a backward pass that did not run ({remedy})"
        frozen = "frozen weights, which get no gradient (--frozen, --lora-rank); or " * near(3 / 2)
        return frozen + (
            "more GPUs (--gpus), steps that are microbatches, or a smaller batch than given"
        )
    causes = [
        f"the batch or the FLOPs are one GPU's, and not those of all {gpus}" * near(gpus),
        "a multiply-add was counted as one FLOP" * near(2),
        "only the forward pass was counted" * near(3),
        f"a step holds {round(ratio)} microbatches, and the count is for one" * near(round(ratio)),
    ]
    return "; or ".join(filter(None, causes)) or (
        "the batch or the sequence is larger than given, padding and masked scores are computed, "
        "or a teacher or reference model runs too"
    )


def _share_warnings(
    share_by: str | None, is_rough: bool, job: JobGpus, per_step: float | None
) -> Iterator[Notice]:
    if is_rough:
        yield Notice(
            "mean_share",
            "Pipeline stages or experts may do unequal work, and each GPU is given the mean share "
            "of the FLOPs. Record shapes, or give --model and --pp, for each rank's own.",
        )
    if share_by == "stage":
        yield Notice(
            "stage_share",
            "FLOPs are shared by stage, assuming even layers and consecutive ranks in a stage.",
        )
    if per_step and not job.is_size_known and any(gpu.communicates for gpu in job.gpus):
        yield Notice(
            "job_size_assumed",
            f"The trace does not say how large the job is, so its FLOPs are divided by "
            f"{job.size}. These GPUs communicate: if there are others, add --gpus N.",
        )
