"""Findings for memory-bound kernels and copies."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from traceutil.findings.evidence import duration, points_in, time_in_calls
from traceutil.findings.places import in_kernels
from traceutil.findings.proposal import Proposal, shortening, with_fewer_launches
from traceutil.kernels.names import INDUCTOR_KERNEL
from traceutil.results.document import ON_SCORES, Document, Finding, Kernel, is_pageable
from traceutil.results.start_up import fix_unless_start_up
from traceutil.results.wording import figure


@dataclass(frozen=True)
class _Remedy:
    id: str
    title: str
    fix: str
    saves: float = 0.5  # of the kernels' time

    def saved(self, kernel: Kernel) -> float:
        return self.saves * kernel.points


_FUSE = _Remedy(
    "memory_bound.unfused",
    "Unfused kernels pass over memory again and again",
    "Fuse them with torch.compile.",
)
_COMPILE_MORE = _Remedy(
    _FUSE.id,
    "Some memory-bound kernels are outside the compiled code",
    "Compile the rest too; TORCH_LOGS=graph_breaks shows where compiling stops.",
)
_FUSE_OPTIMIZER = _Remedy(
    "memory_bound.optimizer",
    "The optimizer is not fused",
    "Pass fused=True to the optimizer, or compile its step.",
)
_FUSE_LOSS = _Remedy(
    "memory_bound.loss",
    "The loss makes several passes over the logits",
    "Fuse the output projection with the cross-entropy, in chunks (Liger, Cut Cross-Entropy).",
)
_CHANNELS_LAST = _Remedy(
    "memory_bound.layout",
    "Convolutions convert their tensors' layout",
    "Keep the model and its inputs in a channels-last memory format.",
    0.9,
)
_FUSE_INDEXING = _Remedy(
    "memory_bound.indexing",
    "Gathering and scattering take passes of their own",
    "Use one fused kernel for each (torch.compile, or a permute kernel for experts' tokens). "
    "index_select and index_copy_ move whole rows faster than x[index] does.",
)
_FUSE_CASTS = _Remedy(
    "memory_bound.quantisation",
    "Casts to a low precision take passes of their own",
    "Fuse each cast into the kernel that makes its input (the norm or the activation), and cast "
    "weights once a step, not once a microbatch.",
)
_OVERLAP_PEERS = _Remedy(
    "copy.peer",
    "Copies between GPUs are not overlapped",
    "Copy on a side stream while the GPU computes, and check with nvidia-smi topo -m that the "
    "two are linked directly. In place of nn.DataParallel, use DistributedDataParallel.",
    1,
)
_PIN = _Remedy(
    "copy.pageable",
    "Copies from pageable memory block the GPU",
    "Use pin_memory=True and non_blocking=True, and copy on a side stream.",
    1,
)
_PREFETCH = _Remedy(
    "copy.exposed",
    "Copies to and from the host are not overlapped",
    "Copy ahead on a side stream, or copy less by converting on the GPU.",
    1,
)
_PREFETCH_EARLIER = replace(
    _PREFETCH,
    title="Copies to and from the host are only partly overlapped",
    fix="Some already run beside other work. Start them earlier, or copy less by converting on "
    "the GPU.",
)
_PREFETCH_DALI = _Remedy(
    _PREFETCH.id,
    _PREFETCH.title,
    "DALI already copies on a side stream. Help it to stay ahead of the step, or copy less: "
    "smaller samples, or a narrower type.",
    1,
)
_READ_BACK_FIX = (
    "These are mostly reads from the GPU, as by .cpu() or torch.save. Read less, or less often. "
    "Otherwise copy into pinned memory on a side stream, as async_save can for a checkpoint."
)
_OFFLOAD_FIX = "Offload less if memory allows, or prefetch further ahead."
_BY_CONTEXT = {
    "fsdp": _Remedy("copy.offload", "FSDP's CPU offload is not hidden", _OFFLOAD_FIX, 1),
    "offload": _Remedy("copy.offload", "Offloading is not hidden", _OFFLOAD_FIX, 1),
    "optimizer_offload": _Remedy("copy.offload", "Optimizer offload is exposed", _OFFLOAD_FIX, 1),
    "activation_offload": _Remedy("copy.offload", "Activation offload is exposed", _OFFLOAD_FIX, 1),
}
_FSDP_COPIES = _Remedy(
    "copy.fsdp",
    "FSDP copies parameters in and out of its buffers",
    "Set reshard_after_forward=False if memory allows, so that each is gathered once a step.",
    0.3,
)
_FUSED_OPTIMIZER = re.compile(r"(?i)(adam|lamb|sgd|adagrad|lion)\w*functor|fused_?(adam|sgd)")
_TAKE_FUSED = {"Adam", "AdamW", "SGD", "Adagrad"}  # all of torch.optim's that do
_NCHW_NORM = re.compile(r"batch_norm_(?!\w*channels_last)\w+_kernel<|bn_[fb]w_\w*1C11")
_FUSED_CAST = re.compile("(?i)swiglu|geglu|gelu|silu|(rms|layer)_?norm")
_EAGER_INDEXING = re.compile("at::native|at::cuda::kernel|at_cuda_detail")
LINK_ROWS = ("copy.h2d", "copy.d2h")  # the copies in each take turns on one link
_LARGE_BYTES = 16e6
_PARTLY = 0.05
# Shares of the memory's peak. A copy both reads and writes, so it reaches half at most.
_FAR_TOO_SLOW = 0.05
_USUAL_RATE = 0.4
_FUSIBLE = ("elementwise", "norm", "softmax", "reduction", "layout", "quantisation")


@dataclass(frozen=True)
class _InUse:
    """What the run already does, which its advice must allow for."""

    compiler: bool
    fused_optimizer: bool
    convolutions: bool
    prefetch: _Remedy


def proposals(document: Document) -> Iterator[Proposal]:
    yield from _slow_memory(document)
    kinds = {kernel.kind for kernel in document.kernels}
    in_use = _InUse(
        compiler=any(INDUCTOR_KERNEL.match(kernel.name) for kernel in document.kernels),
        fused_optimizer=any(_FUSED_OPTIMIZER.search(kernel.name) for kernel in document.kernels),
        convolutions="conv" in kinds,
        prefetch=_prefetch(document),
    )
    groups: defaultdict[_Remedy, list[Kernel]] = defaultdict(list)
    for kernel in document.kernels:
        if remedy := _remedy(kernel, in_use):
            groups[remedy].append(kernel)
    for remedy, kernels in groups.items():
        points = sum(kernel.points for kernel in kernels)
        main = max(kernels, key=lambda kernel: kernel.points)
        rate = f", at {figure(main.gbs)} GB/s" if main.owner == "copy_exposed" and main.gbs else ""
        finding = Finding(
            id=remedy.id,
            title=remedy.title,
            rows=sorted({row for kernel in kernels for row in kernel.rows}),
            points=points * remedy.saves,
            evidence=f"That takes {time_in_calls(kernels, document)}{rate}.",
            fix=fix_unless_start_up(_fix(remedy, kernels), remedy.id, document),
            assumption=_assumption(remedy, points, document),
        )
        proposal = shortening(
            in_kernels(finding, kernels), kernels, remedy.saved, hides=remedy.saves == 1
        )
        if remedy is _FUSE_OPTIMIZER:
            proposal = with_fewer_launches(proposal, kernels, 1 - remedy.saves)
        yield proposal


def _fix(remedy: _Remedy, kernels: list[Kernel]) -> str:
    if remedy.id in (_PIN.id, _PREFETCH.id) and (
        points_in(kernels, "copy.d2h") > points_in(kernels, "copy.h2d")
    ):
        return _READ_BACK_FIX
    ranges = " ".join(place.range or "" for kernel in kernels for place in kernel.places)
    classes = set(re.findall(r"Optimizer\.step#(\w+)", ranges))
    if remedy is not _FUSE_OPTIMIZER or not classes or classes & _TAKE_FUSED:
        return remedy.fix
    return f"Compile the optimizer's step, or look for a fused {min(classes)}."


def _prefetch(document: Document) -> _Remedy:
    if are_dali_copies(document):
        return _PREFETCH_DALI
    copies = [k for k in document.kernels if k.kind in ("h2d", "d2h") and not _own_copy_remedy(k)]
    main = max(copies, key=lambda kernel: kernel.points, default=None)
    overlaps = main and main.ms_per_step < (1 - _PARTLY) * main.duration_ms_per_step
    return _PREFETCH_EARLIER if overlaps else _PREFETCH


def are_dali_copies(document: Document) -> bool:
    """Whether most of the exposed time on the host's link is DALI's."""
    places = (p for each in document.kernels if each.kind == "h2d" for p in each.places)
    points = sum(place.points for place in places if (place.range or "").startswith("[DALI]"))
    return 2 * points > sum(map(document.points, LINK_ROWS))


def link_points(document: Document, pageable_left: float = 1) -> float:
    """Hiding copies does not shorten them, so no fix takes the step below this."""
    pageable = [kernel for kernel in document.kernels if is_pageable(kernel.name)]
    return max(
        document.points(row) - (1 - pageable_left) * points_in(pageable, row) for row in LINK_ROWS
    )


def _assumption(remedy: _Remedy, points: float, document: Document) -> str:
    if remedy.saves < 1:
        more = _norms_changing(document) if remedy is _CHANNELS_LAST else ""
        return f"if {remedy.saves:.0%} of that goes{more}"
    if points <= 100 - link_points(document):
        return "if all of that is hidden"
    less = ". Offloading less can gain more" * (remedy.id == "copy.offload")
    return f"if the copies, at their present rate, overlap everything else{less}"


def _norms_changing(document: Document) -> str:
    points = sum(each.points for each in document.kernels if _NCHW_NORM.search(each.name))
    if points < 1:
        return ""
    return (
        f". Batch norms, which take {duration(points, document)}, then run other kernels, and "
        "may gain too"
    )


def _slow_memory(document: Document) -> Iterator[Proposal]:
    """Judged by large copies and kernels whose bytes are certain, and only if they all agree."""
    peak = document.hardware.memory_gbs
    large = [
        kernel
        for kernel in document.kernels
        if (kernel.kind == "d2d" or kernel.owner == "memory_bound")
        and (kernel.bytes_per_call or 0) >= _LARGE_BYTES
        and not kernel.caveat
    ]
    # Copies between GPUs can be recorded as copies within one.
    may_be_peers = len(document.gpus) > 1 and all(kernel.kind == "d2d" for kernel in large)
    best = max(large, key=lambda kernel: kernel.gbs or 0, default=None)
    if not (peak and best and best.gbs) or may_be_peers or best.gbs > _FAR_TOO_SLOW * peak:
        return
    bound = [k for k in document.kernels if k.owner == "memory_bound" or k.kind == "d2d"]
    what = "copies within the device" if best.kind == "d2d" else "memory-bound kernels"
    saves = 1 - best.gbs / (_USUAL_RATE * peak)
    finding = Finding(
        id="memory.slow",
        title="The GPU's memory is far too slow",
        rows=sorted({row for kernel in bound for row in kernel.rows}),
        points=sum(kernel.points for kernel in bound) * saves,
        evidence=f"Large {what} average at most {figure(best.gbs)} GB/s, and this GPU's memory "
        f"gives {figure(peak)}. Memory has probably spilled to the host, or the GPU is shared.",
        fix="Make the model and batch fit in the GPU's own memory. On Windows and WSL, turn off "
        "the driver's system memory fallback, so that running out is an error.",
        assumption=f"if memory-bound work alone speeds up, to {_USUAL_RATE:.0%} of that rate",
    )
    yield shortening(finding, bound, lambda kernel: saves * kernel.points)


def _own_copy_remedy(kernel: Kernel) -> _Remedy | None:
    return _BY_CONTEXT.get(kernel.context or "", _PIN if is_pageable(kernel.name) else None)


def _remedy(kernel: Kernel, in_use: _InUse) -> _Remedy | None:
    if kernel.kind in ("h2d", "d2h"):
        return _own_copy_remedy(kernel) or in_use.prefetch
    if kernel.kind == "peer":
        return _OVERLAP_PEERS
    if kernel.context == "fsdp" and kernel.owner in ("memory_bound", "copy_exposed"):
        return _FSDP_COPIES
    if kernel.owner != "memory_bound" or kernel.context == ON_SCORES:
        return None
    if in_use.convolutions and re.search(
        "(?i)nchwToNhwc|nhwcToNchw|batched_transpose", kernel.name
    ):
        return _CHANNELS_LAST
    if re.search("(?i)log_?softmax", kernel.name):
        return _FUSE_LOSS
    if kernel.kind == "quantisation" and "at::native" not in kernel.name:
        is_fused = INDUCTOR_KERNEL.match(kernel.name) or _FUSED_CAST.search(kernel.name)
        return None if is_fused else _FUSE_CASTS
    # Only PyTorch's eager kernels are known to be unfused.
    if kernel.kind == "indexing":
        return _FUSE_INDEXING if _EAGER_INDEXING.search(kernel.name) else None
    if not re.search("at::native|softmax_warp|cudnn::bn_|MIOpenBatchNorm", kernel.name):
        return None
    if kernel.kind == "optimizer":
        return None if in_use.fused_optimizer else _FUSE_OPTIMIZER
    if kernel.kind in _FUSIBLE:
        return _COMPILE_MORE if in_use.compiler else _FUSE
    return None
