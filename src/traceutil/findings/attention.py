"""The finding for attention that is written out as GEMMs and a softmax."""

from collections.abc import Iterator

from traceutil.findings.evidence import duration, time_in_calls
from traceutil.findings.matmuls import EXECUTED, REACHABLE, at_reachable_rate, attention_products
from traceutil.findings.places import in_kernels
from traceutil.findings.proposal import Proposal, shortening
from traceutil.results.document import ON_SCORES, Document, Finding, Kernel

_SAVES = 0.9  # of the passes, where no shapes say what the fused kernel would cost
_FIX = (
    "Use scaled_dot_product_attention, which keeps the scores out of memory. If you do, it has "
    "fallen back: under sdpa_kernel without SDPBackend.MATH, it says why."
)
_CAPPED_FIX = "A tanh caps the scores, so use flex_attention, or FlashAttention with softcap."


def proposals(document: Document) -> Iterator[Proposal]:
    if not (passes := [kernel for kernel in document.kernels if kernel.context == ON_SCORES]):
        return
    products = attention_products(document)

    def saved(kernel: Kernel) -> float:
        if kernel.context == ON_SCORES:
            return kernel.points * (1 if products else _SAVES)
        return kernel.points - at_reachable_rate(kernel, "attention")

    kernels = [*passes, *products]
    finding = Finding(
        id="memory_bound.attention",
        title="Attention is not fused",
        rows=sorted({row for kernel in kernels for row in kernel.rows if _is_lost(row)}),
        points=sum(map(saved, kernels)),
        evidence=_evidence(passes, products, document),
        fix=_CAPPED_FIX if any("tanh" in kernel.name for kernel in passes) else _FIX,
        assumption=f"with a fused kernel at {REACHABLE['attention']:.0%} of peak"
        if products
        else f"if {_SAVES:.0%} of that goes",
    )
    yield shortening(in_kernels(finding, kernels), kernels, saved)


def _is_lost(row: str) -> bool:
    return row not in (*EXECUTED, "matmul.sustained")


def _evidence(passes: list[Kernel], products: list[Kernel], document: Document) -> str:
    text = f"Passing over its scores takes {time_in_calls(passes, document)}."
    if products:
        return f"{text} Its GEMMs take {duration(sum(k.points for k in products), document)}."
    is_inferred = not max(passes, key=lambda kernel: kernel.points).operator
    return text + " Attention is inferred from softmaxes between GEMMs." * is_inferred
