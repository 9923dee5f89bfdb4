"""Findings for copies: to and from the host, between GPUs, and in FSDP's buffers."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from traceutil.findings.evidence import points_in
from traceutil.findings.proposal import Proposal
from traceutil.findings.remedy import Remedy, by_remedy
from traceutil.results.document import Document, Kernel, is_pageable

_OVERLAP_PEERS = Remedy(
    "copy.peer",
    "Copies between GPUs are not overlapped",
    "Copy on a side stream while the GPU computes, and check with nvidia-smi topo -m that the "
    "two are linked directly. In place of nn.DataParallel, use DistributedDataParallel.",
    1,
)
_PIN = Remedy(
    "copy.pageable",
    "Copies from pageable memory block the GPU",
    "Use pin_memory=True and non_blocking=True, and copy on a side stream.",
    1,
)
_PREFETCH = Remedy(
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
_PREFETCH_DALI = Remedy(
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
    "fsdp": Remedy("copy.offload", "FSDP's CPU offload is not hidden", _OFFLOAD_FIX, 1),
    "offload": Remedy("copy.offload", "Offloading is not hidden", _OFFLOAD_FIX, 1),
    "optimizer_offload": Remedy("copy.offload", "Optimizer offload is exposed", _OFFLOAD_FIX, 1),
    "activation_offload": Remedy("copy.offload", "Activation offload is exposed", _OFFLOAD_FIX, 1),
}
KEEP_GATHERED = "set reshard_after_forward=False (FSDP1: SHARD_GRAD_OP)"
_FSDP_COPIES = Remedy(
    "copy.fsdp",
    "FSDP copies parameters in and out of its buffers",
    f"If memory allows, {KEEP_GATHERED}, so that the backward pass gathers none again.",
    0.3,
)
LINK_ROWS = ("copy.h2d", "copy.d2h")  # the copies in each take turns on one link
_PARTLY = 0.05


def proposals(document: Document) -> Iterator[Proposal]:
    remedy_for = partial(_remedy, prefetch=_prefetch(document))
    for remedy, kernels in by_remedy(document.kernels, remedy_for).items():
        reads = points_in(kernels, "copy.d2h") > 2 * points_in(kernels, "copy.h2d")
        fix = _READ_BACK_FIX if reads and remedy.id in (_PIN.id, _PREFETCH.id) else remedy.fix
        assumption = _hiding(remedy, kernels, document) if remedy.saves == 1 else ""
        yield replace(remedy, fix=fix).proposal(kernels, document, assumption)


def _remedy(kernel: Kernel, prefetch: Remedy) -> Remedy | None:
    if kernel.kind in ("h2d", "d2h"):
        return _own_copy_remedy(kernel) or prefetch
    if kernel.kind == "peer":
        return _OVERLAP_PEERS
    if kernel.context == "fsdp" and kernel.owner in ("memory_bound", "copy_exposed"):
        return _FSDP_COPIES
    return None


def _own_copy_remedy(kernel: Kernel) -> Remedy | None:
    return _BY_CONTEXT.get(kernel.context or "", _PIN if is_pageable(kernel.name) else None)


def _prefetch(document: Document) -> Remedy:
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


def _hiding(remedy: Remedy, kernels: list[Kernel], document: Document) -> str:
    if sum(kernel.points for kernel in kernels) <= 100 - link_points(document):
        return "if all of that is hidden"
    less = ". Offloading less can gain more" * (remedy.id == "copy.offload")
    return f"if the copies, at their present rate, overlap everything else{less}"
