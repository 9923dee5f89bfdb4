"""Advice that needs a newer PyTorch than the run's."""

import re

from traceutil.results.document import Document

_NEEDS_2 = re.compile(r"torch\.compile|[Cc]ompile (its|the optimizer's) step")
# A kernel and operators that PyTorch dropped before version 2.
_BEFORE_2 = re.compile(r"native::AddFunctor<|aten::cudnn_convolution_backward_(input|weight)$")


def with_upgrade(fix: str, document: Document) -> str:
    names = (name for each in document.kernels for name in (each.name, each.operator or ""))
    if _NEEDS_2.search(fix) and any(map(_BEFORE_2.search, names)):
        return f"{fix} Compiling needs PyTorch 2, and this run's is older."
    return fix
