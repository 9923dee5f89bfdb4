"""Findings for memory-bound kernels."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from traceutil.findings.evidence import duration, points_in
from traceutil.findings.proposal import Proposal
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
    "Use one fused kernel for each (torch.compile, or a permute kernel for experts' tokens).",
)
_SELECT_ROWS = replace(
    _FUSE_INDEXING,
    fix=f"{_FUSE_INDEXING.fix} index_select and index_copy_ move whole rows faster than x[index] "
    "does.",
)
_BATCH_TABLES = Remedy(
    "memory_bound.embedding",
    "Embedding bags take passes of their own",
    "Look several tables up in one kernel, as FBGEMM and TorchRec do. For a large table, "
    "sparse=True avoids its dense gradient, but Adam does not take that.",
)
_FUSE_CASTS = Remedy(
    "memory_bound.quantisation",
    "Casts to a low precision take passes of their own",
    "Fuse each cast into the kernel that makes its input (the norm or the activation), and cast "
    "weights once a step, not once a microbatch.",
)
_NCHW_NORM = re.compile(r"batch_norm_(?!\w*channels_last)\w+_kernel<|bn_[fb]w_\w*1C11")
_FUSED_CAST = re.compile("(?i)swiglu|geglu|gelu|silu|(rms|layer)_?norm")
_EAGER_INDEXING = re.compile("at::native|at::cuda::kernel|at_cuda_detail")
_BY_SUBSCRIPT = re.compile("at::native::index_elementwise_kernel(?!.*(flip|index_fill|index_copy))")
_FUSIBLE = ("elementwise", "norm", "softmax", "reduction", "layout", "quantisation")


@dataclass(frozen=True)
class _InUse:
    """What the run already does, which its advice must allow for."""

    fusing: Remedy
    fp8: bool
    convolutions: bool


def proposals(document: Document) -> Iterator[Proposal]:
    kinds = {kernel.kind for kernel in document.kernels}
    in_use = _InUse(
        fusing=_fusing(document),
        fp8=any(kernel.precision == "fp8" for kernel in document.kernels),
        convolutions="conv" in kinds,
    )
    for remedy, kernels in by_remedy(document.kernels, partial(_remedy, in_use=in_use)).items():
        if remedy is _COMPILE_MORE:
            adding = sum(each.points for each in kernels if each.operator == "aten::add_")
            fix = remedy.fix + _MAY_ACCUMULATE * (adding > points_in(kernels, "memory_bound") / 2)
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
    if kernel.kind == "indexing" and _BY_SUBSCRIPT.search(kernel.name):
        return _SELECT_ROWS
    # Only PyTorch's eager kernels are known to be unfused.
    if kernel.kind == "indexing":
        return _FUSE_INDEXING if _EAGER_INDEXING.search(kernel.name) else None
    if not re.search("at::native|softmax_warp|cudnn::bn_|MIOpenBatchNorm", kernel.name):
        return None
    return in_use.fusing if kernel.kind in _FUSIBLE else None


def _fusing(document: Document) -> Remedy:
    if any(kernel.context == "double_backward" for kernel in document.kernels):
        return _FUSE_BY_HAND
    is_compiled = any(INDUCTOR_KERNEL.match(kernel.name) for kernel in document.kernels)
    return _COMPILE_MORE if is_compiled else _FUSE


def _with_other_norms(document: Document) -> str:
    points = sum(each.points for each in document.kernels if _NCHW_NORM.search(each.name))
    if points < 1:
        return ""
    return (
        f"{_CHANNELS_LAST.assumption}. Batch norms, which take {duration(points, document)}, then "
        "run other kernels, and may gain too"
    )
