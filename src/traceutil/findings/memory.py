"""Findings for memory-bound kernels."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from traceutil.findings.evidence import duration, points_in
from traceutil.findings.proposal import Proposal, with_fewer_launches
from traceutil.findings.remedy import Remedy, by_remedy
from traceutil.kernels.names import INDUCTOR_KERNEL
from traceutil.results.document import ON_SCORES, Document, Kernel

_FUSE = Remedy(
    "memory_bound.unfused",
    "Unfused kernels pass over memory again and again",
    "Fuse them with torch.compile.",
)
_COMPILE_MORE = Remedy(
    _FUSE.id,
    "Some memory-bound kernels are outside the compiled code",
    "Compile the rest too; TORCH_LOGS=graph_breaks shows where compiling stops.",
)
_FUSE_BY_HAND = replace(
    _FUSE,
    fix="This run differentiates its backward pass (create_graph=True), which torch.compile "
    "cannot do: compile only the parts outside that, and fuse the rest by hand.",
)
_MAY_ACCUMULATE = " If aten::add_ accumulates gradients, use fewer, larger microbatches."
_FUSE_OPTIMIZER = Remedy(
    "memory_bound.optimizer",
    "The optimizer is not fused",
    "Pass fused=True to the optimizer, or compile its step.",
)
_FUSE_LOSS = Remedy(
    "memory_bound.loss",
    "The loss makes several passes over the logits",
    "Fuse the output projection with the cross-entropy, in chunks (Liger, Cut Cross-Entropy).",
)
_FUSE_FP8_LOSS = replace(
    _FUSE_LOSS,
    fix="Fuse the output projection with the cross-entropy, in chunks. If it is one of this run's "
    "FP8 GEMMs, keep it so: in 16 bits it can cost more than fusing gains.",
)
_CHANNELS_LAST = Remedy(
    "memory_bound.layout",
    "Convolutions convert their tensors' layout",
    "Keep the model and its inputs in a channels-last memory format.",
    0.9,
)
_FUSE_INDEXING = Remedy(
    "memory_bound.indexing",
    "Gathering and scattering take passes of their own",
    "Use one fused kernel for each (torch.compile, or a permute kernel for experts' tokens). "
    "index_select and index_copy_ move whole rows faster than x[index] does.",
)
_BATCH_TABLES = Remedy(
    "memory_bound.embedding",
    "Embedding bags take passes of their own",
    "Look several tables up in one kernel, as FBGEMM and TorchRec do. For a large table, "
    "sparse=True avoids its dense gradient.",
)
_FUSE_CASTS = Remedy(
    "memory_bound.quantisation",
    "Casts to a low precision take passes of their own",
    "Fuse each cast into the kernel that makes its input (the norm or the activation), and cast "
    "weights once a step, not once a microbatch.",
)
_FUSED_OPTIMIZER = re.compile(r"(?i)(adam|lamb|sgd|adagrad|lion)\w*functor|fused_?(adam|sgd)")
_TAKE_FUSED = {"Adam", "AdamW", "SGD", "Adagrad"}  # all of torch.optim's that do
_NCHW_NORM = re.compile(r"batch_norm_(?!\w*channels_last)\w+_kernel<|bn_[fb]w_\w*1C11")
_FUSED_CAST = re.compile("(?i)swiglu|geglu|gelu|silu|(rms|layer)_?norm")
_EAGER_INDEXING = re.compile("at::native|at::cuda::kernel|at_cuda_detail")
_FUSIBLE = ("elementwise", "norm", "softmax", "reduction", "layout", "quantisation")


@dataclass(frozen=True)
class _InUse:
    """What the run already does, which its advice must allow for."""

    fusing: Remedy
    fp8: bool
    fused_optimizers: list[Kernel]
    convolutions: bool


def proposals(document: Document) -> Iterator[Proposal]:
    kinds = {kernel.kind for kernel in document.kernels}
    in_use = _InUse(
        fusing=_fusing(document),
        fp8=any(kernel.precision == "fp8" for kernel in document.kernels),
        fused_optimizers=[each for each in document.kernels if _FUSED_OPTIMIZER.search(each.name)],
        convolutions="conv" in kinds,
    )
    for remedy, kernels in by_remedy(document.kernels, partial(_remedy, in_use=in_use)).items():
        points = points_in(kernels, "memory_bound")
        if remedy is _FUSE_OPTIMIZER:
            # With less time than the fused one, it may be only a wrapper around that.
            if points > points_in(in_use.fused_optimizers, "memory_bound"):
                proposal = replace(remedy, fix=_optimizer_fix(kernels)).proposal(kernels, document)
                yield with_fewer_launches(proposal, kernels, 1 - remedy.saves)
        elif remedy is _COMPILE_MORE:
            adding = sum(each.points for each in kernels if each.operator == "aten::add_")
            fix = remedy.fix + _MAY_ACCUMULATE * (adding > points / 2)
            yield replace(remedy, fix=fix).proposal(kernels, document)
        else:
            assumption = _with_other_norms(document) if remedy is _CHANNELS_LAST else ""
            yield remedy.proposal(kernels, document, assumption)


def _remedy(kernel: Kernel, in_use: _InUse) -> Remedy | None:
    if kernel.owner != "memory_bound" or kernel.context in (ON_SCORES, "fsdp"):
        return None
    if in_use.convolutions and re.search(
        "(?i)nchwToNhwc|nhwcToNchw|batched_transpose", kernel.name
    ):
        return _CHANNELS_LAST
    if re.search("(?i)log_?softmax", kernel.name):
        return _FUSE_FP8_LOSS if in_use.fp8 else _FUSE_LOSS
    if kernel.kind == "quantisation" and "at::native" not in kernel.name:
        is_fused = INDUCTOR_KERNEL.match(kernel.name) or _FUSED_CAST.search(kernel.name)
        return None if is_fused else _FUSE_CASTS
    if (kernel.operator or "").startswith("aten::_embedding_bag"):
        return _BATCH_TABLES
    # Only PyTorch's eager kernels are known to be unfused.
    if kernel.kind == "indexing":
        return _FUSE_INDEXING if _EAGER_INDEXING.search(kernel.name) else None
    if not re.search("at::native|softmax_warp|cudnn::bn_|MIOpenBatchNorm", kernel.name):
        return None
    if kernel.kind == "optimizer":
        return None if _serves_fused_optimizer(kernel, in_use.fused_optimizers) else _FUSE_OPTIMIZER
    return in_use.fusing if kernel.kind in _FUSIBLE else None


def _fusing(document: Document) -> Remedy:
    if any(kernel.context == "double_backward" for kernel in document.kernels):
        return _FUSE_BY_HAND
    is_compiled = any(INDUCTOR_KERNEL.match(kernel.name) for kernel in document.kernels)
    return _COMPILE_MORE if is_compiled else _FUSE


def _optimizer_fix(kernels: list[Kernel]) -> str:
    classes = _optimizer_classes(kernels)
    operators = " ".join(kernel.operator or "" for kernel in kernels)
    # Every Adam of torch.optim's runs this operator, so one without it is the user's own.
    if (
        (adams := classes & {"Adam", "AdamW"})
        and "aten::" in operators
        and "addcdiv" not in operators
    ):
        return f"Use torch.optim.{min(adams)}(fused=True) in its place, or compile its step."
    if not classes or classes & _TAKE_FUSED:
        return _FUSE_OPTIMIZER.fix
    return f"Compile the optimizer's step, or look for a fused {min(classes)}."


def _optimizer_classes(kernels: list[Kernel]) -> set[str]:
    ranges = " ".join(place.range or "" for kernel in kernels for place in kernel.places)
    return set(re.findall(r"Optimizer\.step#(\w+)", ranges))


def _serves_fused_optimizer(kernel: Kernel, fused: list[Kernel]) -> bool:
    """As clipping and casts do. A second optimizer beside a fused one has a range of its own."""
    own, known = _optimizer_classes([kernel]), _optimizer_classes(fused)
    return bool(fused) and not (own and known and own.isdisjoint(known))


def _with_other_norms(document: Document) -> str:
    points = sum(each.points for each in document.kernels if _NCHW_NORM.search(each.name))
    if points < 1:
        return ""
    return (
        f"{_CHANNELS_LAST.assumption}. Batch norms, which take {duration(points, document)}, then "
        "run other kernels, and may gain too"
    )
