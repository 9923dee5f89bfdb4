"""Advice that needs a newer PyTorch than the run's."""

import re

from traceutil.results.document import Document

_NEEDS_2 = re.compile(r"torch\.compile|[Cc]ompile (its|the optimizer's) step")
# A kernel and operators that PyTorch dropped before 1.13, the first to fuse an optimizer.
_BEFORE_2 = re.compile(r"native::AddFunctor<|aten::cudnn_convolution_backward_(input|weight)$")


def has_old_pytorch(document: Document) -> bool:
    names = (name for each in document.kernels for name in (each.name, each.operator or ""))
    return any(map(_BEFORE_2.search, names))


def with_upgrade(fix: str, document: Document) -> str:
    if not (_NEEDS_2.search(fix) and has_old_pytorch(document)):
        return fix
    if "fused=True" in fix:
        return f"{fix} Both need a newer PyTorch than this run's."
    return f"{fix} Compiling needs PyTorch 2, and this run's is older."
