"""The finding for an optimizer that runs as many eager kernels."""

import re
from collections.abc import Iterator
from dataclasses import replace

from traceutil.findings.evidence import points_in
from traceutil.findings.proposal import Proposal, with_fewer_launches
from traceutil.findings.remedy import Remedy
from traceutil.results.document import Document, Kernel

_FUSE = Remedy(
    "memory_bound.optimizer",
    "The optimizer is not fused",
    "Pass fused=True to the optimizer, or compile its step.",
)
_FUSED = re.compile(
    r"(?i)(adam|lamb|sgd|adagrad|lion)\w*functor|fused_?(adam|sgd)|kOptimizer(Static8|32)bit"
)
_COMPILED = "triton_for_fused"
_TAKE_FUSED = {"Adam", "AdamW", "SGD"}  # on a GPU, Adagrad does only in the newest releases


def proposals(document: Document) -> Iterator[Proposal]:
    fused = [kernel for kernel in document.kernels if _FUSED.search(kernel.name)]
    eager = list(filter(_is_eager, document.kernels))
    if fused:
        known = _classes(fused)
        eager = [kernel for kernel in eager if _is_of_another(kernel, known)]
    elif any(kernel.name.startswith(_COMPILED) for kernel in document.kernels):
        # Beside a compiled step, what has no optimizer's range may be only clipping.
        eager = [kernel for kernel in eager if _classes([kernel])]
    # With less time than the fused one, it may be only a wrapper around that.
    if points_in(eager, "memory_bound") > points_in(fused, "memory_bound"):
        proposal = replace(_FUSE, fix=_fix(eager)).proposal(eager, document)
        yield with_fewer_launches(proposal, eager, 1 - _FUSE.saves)


def _is_eager(kernel: Kernel) -> bool:
    return kernel.kind == "optimizer" and kernel.context != "fsdp" and "at::native" in kernel.name


def _fix(kernels: list[Kernel]) -> str:
    classes = _classes(kernels)
    operators = " ".join(kernel.operator or "" for kernel in kernels)
    # Every Adam of torch.optim's follows its root with addcdiv, so one without is the user's own.
    is_own = "aten::sqrt" in operators and "addcdiv" not in operators
    if is_own and (adams := classes & {"Adam", "AdamW"}):
        return f"Use torch.optim.{min(adams)}(fused=True) in its place, or compile its step."
    if not classes or classes & _TAKE_FUSED:
        return _FUSE.fix
    return f"Compile the optimizer's step, or look for a fused {min(classes)}."


def _classes(kernels: list[Kernel]) -> set[str]:
    ranges = " ".join(place.range or "" for kernel in kernels for place in kernel.places)
    return set(re.findall(r"Optimizer\.step#(\w+)", ranges))


def _is_of_another(kernel: Kernel, classes: set[str]) -> bool:
    """Clipping and casts serve a fused optimizer. A second optimizer has a range of its own."""
    own = _classes([kernel])
    return bool(own and classes) and own.isdisjoint(classes)
