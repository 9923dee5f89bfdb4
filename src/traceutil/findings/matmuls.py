"""Findings for time lost inside matmuls."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from traceutil.findings.evidence import duration, kernels_in_one_step, largest, points_in
from traceutil.findings.gpu_work import lagging_share
from traceutil.findings.places import in_kernels
from traceutil.findings.proposal import Proposal, shortening
from traceutil.results.document import OF_SCORES, Document, Finding, Kernel
from traceutil.results.vendors import SHOW_CLOCKS
from traceutil.results.wording import figure, kernel_title

_NOUNS = {"gemm": "GEMMs", "attention": "attention kernels", "conv": "convolutions"}
# Shares of the peak that well-shaped kernels commonly reach. Gains stop there.
REACHABLE = {"gemm": 0.6, "attention": 0.35, "conv": 0.4}
_REACHABLE_BANDWIDTH = 0.7  # likewise, of the memory's
_NEARLY_ALL = 0.95
_PADS_CHEAPLY = 256  # from here, a multiple of 64 adds a quarter at most
_LONG_CALL_MS = 0.1  # beside it, starting and draining the SMs cost little
_MORE_SAMPLES = "a larger batch on each GPU"
_WIDEN = (
    "Make their smallest size larger: with a larger batch if that size is the batch's, or else by "
    "merging those that share an input."
)
SLOW_PRECISIONS = ("fp64", "fp32", "tf32")
_AUTOCAST_PRECISIONS = ("bf16", "fp16")
_TF32_SWITCHES = {
    "gemm": "torch.set_float32_matmul_precision('high')",
    "conv": "torch.backends.cudnn.allow_tf32 = True",
}
_BYTES = {"fp64": 8, "fp32": 4, "tf32": 4, "bf16": 2, "fp16": 2, "fp8": 1, "int8": 1, "fp4": 0.5}
EXECUTED = ("useful", "matmul.recompute", "matmul.extra_flops")
_UNAVOIDABLE = (*EXECUTED, "matmul.sustained", "matmul.bandwidth")


def proposals(document: Document) -> Iterator[Proposal]:
    # Where only the matmuls' total FLOPs are known, no one kind can be blamed.
    by_time = {row.id for row in document.ledger if row.basis == "inferred"}
    inefficient: defaultdict[str | None, list[Kernel]] = defaultdict(list)
    imprecise: defaultdict[str, list[Kernel]] = defaultdict(list)
    lag = lagging_share(document)
    covered = _covered_tails(document.kernels)
    replaced = set(map(id, attention_products(document)))
    kept = [kernel for kernel in document.kernels if id(kernel) not in replaced]
    for kernel in kept:
        if kernel.kind not in _NOUNS:
            continue
        if _is_imprecise(kernel):
            imprecise[kernel.kind].append(kernel)
        elif id(kernel) in covered or has_few_channels(kernel):
            continue
        elif _excess(sound := _on_sound_gpus(kernel, lag)) > 0:
            is_pooled = f"matmul.efficiency.{kernel.kind}" in by_time
            inefficient[None if is_pooled else kernel.kind].append(sound)
    for kind, kernels in imprecise.items():
        finding = in_kernels(_precision(kind, kernels, document), kernels)
        ordinary = sum(kernel.points for kernel in kernels if kernel.owner == "other_matmul")
        # Tensor cores seldom keep the efficiency that ordinary cores reach.
        is_bound = kind != "attention" and ordinary > (1 - _NEARLY_ALL) * finding.points
        saved = partial(_imprecision, document=document)
        yield replace(shortening(finding, kernels, saved), is_bound=is_bound)
    for pooled, kernels in () if document.paused_share else inefficient.items():
        finding = in_kernels(_efficiency(pooled, kernels, document), kernels)
        yield shortening(finding, kernels, _inefficiency)
    yield from _bandwidth(kept, document)


def _on_sound_gpus(kernel: Kernel, lag: float) -> Kernel:
    """A slow GPU's lag has a finding of its own, and is no fault of the kernel's."""
    row = f"matmul.efficiency.{kernel.kind}"
    if (lost := min(lag * kernel.points, kernel.rows.get(row, 0))) <= 0:
        return kernel
    rows = kernel.rows | {row: kernel.rows[row] - lost}
    return replace(kernel, points=kernel.points - lost, rows=rows)


def attention_products(document: Document) -> list[Kernel]:
    """The GEMMs that fusing attention replaces. It takes half precision to do so."""
    products = [k for k in document.kernels if k.context == OF_SCORES and k.tflops]
    slow = sum(kernel.points for kernel in products if kernel.precision in SLOW_PRECISIONS)
    return products if not slow or _half_precision_in_use("gemm", slow, document) else []


def at_reachable_rate(kernel: Kernel, kind: str) -> float:
    """The points that its FLOPs would take in a good kernel of that kind."""
    return points_in([kernel], *EXECUTED) / REACHABLE[kind]


def _is_imprecise(kernel: Kernel) -> bool:
    return kernel.precision in SLOW_PRECISIONS and kernel.rows.get("matmul.precision", 0) > 0


def excess_behind_precision(kernels: list[Kernel], row: str) -> float:
    """The part of an efficiency row that gets no finding, since the precision comes first."""
    return sum(_excess(each) for each in kernels if row in each.rows and _is_imprecise(each))


def _excess(kernel: Kernel) -> float:
    """The part of a kernel's efficiency row that a good kernel would not have."""
    return max(0, points_in([kernel], "matmul.efficiency") - _allowance(kernel))


def has_few_channels(kernel: Kernel) -> bool:
    """As on an image, or in each group of a depthwise one. Padding adds as much as it gains."""
    if kernel.kind != "conv":
        return False
    return kernel.is_depthwise or any(_size(each) < 8 for each in kernel.misaligned)


def _size(named: str) -> int:
    return int(named.partition("=")[2])


def _allowance(kernel: Kernel) -> float:
    unavoidable = points_in([kernel], *_UNAVOIDABLE)
    moving = unavoidable / _REACHABLE_BANDWIDTH if _is_thin(kernel) else 0
    return max(0, max(at_reachable_rate(kernel, kernel.kind), moving) - unavoidable)


def _is_thin(kernel: Kernel) -> bool:
    return kernel.rows.get("matmul.bandwidth", 0) > 0


def _covered_tails(kernels: list[Kernel]) -> set[int]:
    """Helpers without FLOPs, such as a split-K reduction, whose call is fast even with them."""
    calls: defaultdict[object, list[Kernel]] = defaultdict(list)
    for kernel in kernels:
        if kernel.kind in _NOUNS and kernel.shape:
            calls[kernel.operator, kernel.shape].append(kernel)
    return {
        id(kernel)
        for call in calls.values()
        if points_in(call, "matmul.efficiency") <= sum(map(_allowance, call))
        for kernel in call
        if kernel.tflops is None
    }


def _real_share(kernel: Kernel) -> float:
    """Its rows are times in the peak's precision. This turns them into times in its own."""
    in_reference = kernel.points - kernel.rows.get("matmul.precision", 0)
    return kernel.points / in_reference if in_reference > 0 else 1


def _inefficiency(kernel: Kernel) -> float:
    return _excess(kernel) * _real_share(kernel)


def _imprecision(kernel: Kernel, document: Document) -> float:
    if kernel.kind == "attention":
        # In half precision, another kernel runs altogether.
        return kernel.rows["matmul.precision"] + _excess(kernel)
    return max(0, min(kernel.rows["matmul.precision"], kernel.points - _narrowed(kernel, document)))


def _narrowed(kernel: Kernel, document: Document) -> float:
    """The points that moving its operands takes in the peak's precision."""
    hardware = document.hardware
    if not (kernel.tflops and kernel.flops_per_byte and hardware.memory_gbs):
        return 0
    gbs = 1e3 * kernel.tflops / kernel.flops_per_byte
    narrower = _BYTES[hardware.precision] / _BYTES[kernel.precision or "fp32"]
    return kernel.points * narrower * gbs / hardware.memory_gbs


def _precision(kind: str, kernels: list[Kernel], document: Document) -> Finding:
    reference, rows = document.hardware.precision, ["matmul.precision"]
    total = sum(kernel.points for kernel in kernels)
    ordinary = sum(kernel.points for kernel in kernels if kernel.owner == "other_matmul")
    autocasts = reference in _AUTOCAST_PRECISIONS
    fix = f"Run them {'under torch.autocast ' * autocasts}in {reference}."
    assumption = f"at the same efficiency in {reference}"
    if kind == "attention":
        how = " (torch.autocast)" * autocasts
        fix = f"Run attention in {reference}{how}: the flash kernels take no fp32."
        if any(map(_excess, kernels)):
            rows.append("matmul.efficiency.attention")
            assumption = f"at {REACHABLE[kind]:.0%} of peak"
        elif points_in(kernels, "matmul.unsplit"):
            assumption += ", though flash kernels may do far better: a FLOP count tells"
    elif autocasts and (half := _half_precision_in_use(kind, total, document)):
        fix = (
            f"Other {_NOUNS[kind]} already run in {half}, so these may be kept wider on purpose, "
            "as for a norm, a router or the loss. Where accuracy allows, bring them under "
            f"torch.autocast, or cast their inputs to {half}."
        )
        assumption = f"at the same efficiency in {half}"
    elif reference == "tf32" and all(kernel.precision == "fp32" for kernel in kernels):
        fix = _tf32_fix(kind, kernels, document)
    if autocasts and all(kernel.precision == "fp64" for kernel in kernels):
        fix = f"Where accuracy allows, cast their inputs to {reference}: autocast skips fp64."
    elif reference == "fp16" and not any(kernel.precision == "fp16" for kernel in document.kernels):
        fix += " Training in fp16 needs a GradScaler."
    unaligned = (k.points for k in kernels if k.harmful_sizes or k.is_unaligned_fallback)
    if kind == "gemm" and sum(unaligned) > total / 2:
        fix += " Pad their sizes to multiples of 8 too, or that gains little."
    saved = sum(_imprecision(kernel, document) for kernel in kernels)
    if saved < _NEARLY_ALL * points_in(kernels, "matmul.precision"):
        assumption += ", or as fast as the memory allows"
    cores = ""
    if ordinary >= _NEARLY_ALL * total:
        cores = ", without tensor cores"
    elif ordinary >= (1 - _NEARLY_ALL) * total:
        cores = f", {ordinary / total:.0%} of it without tensor cores"
    by_precision = {
        each: sum(k.points for k in kernels if k.precision == each) for each in SLOW_PRECISIONS
    }
    used = [each for each, share in by_precision.items() if share >= (1 - _NEARLY_ALL) * total]
    precision = (
        "fp32"
        if kind == "attention"
        else " and ".join(sorted(used, key=lambda each: -by_precision[each]))
    )
    return Finding(
        id=f"precision.{kind}",
        title=f"{_NOUNS[kind][0].upper()}{_NOUNS[kind][1:]} run in {precision}",
        rows=rows,
        points=saved,
        evidence=f"They take {duration(total, document)}{cores}. "
        f"The largest is {largest(kernels, 'matmul')}.",
        fix=fix,
        assumption=assumption,
    )


def _tf32_fix(kind: str, kernels: list[Kernel], document: Document) -> str:
    main = max(kernels, key=lambda kernel: kernel.points)
    if "conv_depthwise" in main.name:
        return "PyTorch's own depthwise kernels have no tf32: try a channels-last memory format."
    # cuDNN has a switch of its own, which its RNNs' GEMMs obey too.
    alike = (k for k in document.kernels if k.kind == kind and "_rnn" not in (k.operator or ""))
    if any(kernel.precision == "tf32" for kernel in alike):
        return (
            f"Other {_NOUNS[kind]} run in tf32. If {_TF32_SWITCHES[kind]} holds for these too, "
            "the library has no such kernel for their sizes."
        )
    return f"Allow tf32: {_TF32_SWITCHES[kind]}."


def _half_precision_in_use(kind: str, slow_points: float, document: Document) -> str | None:
    points = {
        each: sum(k.points for k in document.kernels if (k.kind, k.precision) == (kind, each))
        for each in _AUTOCAST_PRECISIONS
    }
    half = max(points, key=points.__getitem__)
    return half if points[half] >= (1 - _NEARLY_ALL) * (points[half] + slow_points) else None


def _in_whole_calls(kernels: list[Kernel], document: Document) -> list[Kernel]:
    """A helper's FLOPs are with its call's main kernel, which may be fast enough by itself."""
    helped = {(k.operator, k.shape) for k in kernels if k.shape and k.tflops is None}
    helped -= {(k.operator, k.shape) for k in kernels if k.tflops}
    return [
        *kernels,
        *(k for k in document.kernels if k.tflops and (k.operator, k.shape) in helped),
    ]


def _efficiency(kind: str | None, kernels: list[Kernel], document: Document) -> Finding:
    worst = max(kernels, key=_inefficiency if kind else lambda kernel: kernel.points)
    calls = _in_whole_calls(kernels, document)
    in_reference = points_in(calls, "useful", "matmul") - points_in(calls, "matmul.precision")
    rate = figure(100 * points_in(calls, *EXECUTED) / in_reference)
    kinds = sorted({kernel.kind for kernel in kernels})
    reachable = " to ".join(
        dict.fromkeys(f"{pick(REACHABLE[each] for each in kinds):.0%}" for pick in (min, max))
    )
    fix = _efficiency_fix(worst, document)
    points = sum(map(_inefficiency, kernels))
    thin = sum(map(_inefficiency, filter(_is_thin, kernels)))
    is_other_peak = abs(points_in(kernels, "matmul.precision")) > (1 - _NEARLY_ALL) * in_reference
    peak = "their own precision's peak" if is_other_peak else "peak"
    rows = [f"matmul.efficiency.{each}" for each in kinds]
    return Finding(
        id=f"efficiency.{kind or 'matmul'}",
        title=f"Some {_NOUNS[kind]} are far below peak" if kind else "Matmuls are far below peak",
        rows=rows,
        points=points,
        evidence=f"Together they reach {rate}% of {peak}. The largest is {kernel_title(worst)}."
        + kernels_in_one_step(kernels, rows, document),
        fix=fix,
        # A larger batch makes the step itself longer.
        assumption=f"at {reachable} of {peak}"
        + f", or {_REACHABLE_BANDWIDTH:.0%} of the memory's rate" * (thin > points / 4)
        + ", for as many samples as now" * (_MORE_SAMPLES in fix),
    )


def _efficiency_fix(worst: Kernel, document: Document) -> str:
    if sizes := worst.harmful_sizes:
        multiple = 64 if min(map(_size, sizes)) >= _PADS_CHEAPLY else 16
        return f"Pad {', '.join(sizes)} to a multiple of {multiple}."
    if (worst.slowdown_under_comm or 0) >= 1.2:
        return (
            f"It is {worst.slowdown_under_comm:.1f} times slower beside communication: "
            "give NCCL fewer SMs (NCCL_MAX_CTAS)."
        )
    if worst.rows.get("matmul.extra_flops") and not points_in(
        [worst], "useful", "matmul.recompute"
    ):
        return "Like an optimizer's, it is none of the model's FLOPs: stack more matrices a call."
    if (worst.wave_percent or 100) < 70:
        return f"Its tiles fill {worst.wave_percent:.0f}% of the SMs: use {_MORE_SAMPLES}."
    if worst.kind == "conv" and _is_thin(worst):
        return "If sizes are steady, set torch.backends.cudnn.benchmark=True."
    if worst.kind == "conv":
        return f"Use {_MORE_SAMPLES} and, if sizes are steady, torch.backends.cudnn.benchmark=True."
    if worst.kind == "attention" and worst.precision in SLOW_PRECISIONS:
        return "Run attention in bf16 or fp16: the flash kernels take no fp32."
    if worst.kind == "attention" and worst.has_mask_tensor:
        return (
            "Its mask is a tensor, so it skips no scores. If that mask is only causal, pass "
            "is_causal=True in its place; if it is padding, pack the sequences."
        )
    if worst.kind == "attention":
        is_hopper_or_later = (document.hardware.gpu or "").lstrip("G")[:1] in ("H", "B")
        # FlashAttention 4's names hold the path of its module, flash_attn.cute.
        is_older_flash = "flash_" in worst.name[:40] and "attncute" not in worst.name
        if is_hopper_or_later and (is_older_flash or "fmha_cutlass" in worst.name):
            return (
                "This kernel predates the GPU: try SDPA's cuDNN back end or FlashAttention 3 or 4."
            )
    if worst.shape is None and any(gpu.launches_graphs for gpu in document.gpus):
        return (
            "A graph's kernels have no shapes. Capture once without graphs, with shapes, and "
            "`traceutil kernels` shows which sizes are slow, and why."
        )
    if worst.shape is None:
        return "Record shapes, and `traceutil kernels` shows which sizes are slow, and why."
    if worst.kind == "attention":
        wider = " and heads of 128" * ((worst.head_size or 128) < 128)
        return (
            f"Try another attention kernel. All do better with long sequences{wider}, but that "
            "changes the model."
        )
    if _is_thin(worst):
        return _WIDEN
    if _is_large(worst, document):
        return (
            "Its sizes are large enough, so check the GPU's clocks and what throttles them "
            f"({SHOW_CLOCKS}), and then try a newer version of the library."
        )
    merging = ", or merged projections" * ("_rnn" not in (worst.operator or ""))
    return f"Give each GEMM more work: {_MORE_SAMPLES}{merging}."


def _is_large(kernel: Kernel, document: Document) -> bool:
    """Even at peak, a call would be long, and far from being bound by the memory."""
    memory_gbs = document.hardware.memory_gbs
    if not (kernel.tflops and kernel.percent_of_peak and kernel.flops_per_byte and memory_gbs):
        return False
    of_peak = kernel.percent_of_peak / 100
    call_ms = of_peak * kernel.duration_ms_per_step / kernel.calls_per_step
    gbs = 1e3 * kernel.tflops / of_peak / kernel.flops_per_byte
    return call_ms >= _LONG_CALL_MS and gbs <= memory_gbs / 2


def _moving(kernel: Kernel) -> float:
    """A slower precision adds arithmetic, which hides the moving and does not lengthen it."""
    return kernel.rows["matmul.bandwidth"] * min(1, _real_share(kernel))


def _bandwidth(among: list[Kernel], document: Document) -> Iterator[Proposal]:
    # A convolution's channels, like attention's sizes, are the model's, and no batch changes them.
    if not (kernels := [k for k in among if k.kind == "gemm" and _is_thin(k)]):
        return
    points = sum(map(_moving, kernels))
    finding = Finding(
        id="matmul.bandwidth",
        title="Some matmuls are too thin to be bound by compute",
        rows=["matmul.bandwidth"],
        points=points / 2,
        evidence=f"Moving their operands adds {duration(points, document)}, "
        f"led by {largest(kernels, 'matmul.bandwidth')}.",
        fix=_WIDEN,
        assumption="if that halves",
    )
    yield shortening(in_kernels(finding, kernels), kernels, lambda kernel: _moving(kernel) / 2)
