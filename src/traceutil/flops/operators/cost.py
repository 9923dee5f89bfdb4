"""What one call of a matmul operator costs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from traceutil.flops.operators.arguments import Arguments, Call, Tensor

# Starts the caveat of a count that may be several times the work.
LOOSE_BOUND = "loose upper bound"


@dataclass(frozen=True, kw_only=True)
class Cost:
    """The columns of operator_cost, which queries/rank/operators/costs.sql describes."""

    family: Literal["gemm", "attention", "conv"]
    description: str
    flops: float
    rescored_flops: float = 0.0
    bytes: float | None
    elements: float | None
    precision: str | None
    m: int | None
    n: int | None
    k: int
    batch: int
    caveat: str | None = None
    # Never part of a gradient, so that running it during backward is recomputation.
    forward_only: bool = False


class LayerTensors(NamedTuple):
    """The tensors that a backward call reveals."""

    data: Tensor
    weight: Tensor
    gradient: Tensor


class OperatorRule(NamedTuple):
    """How to count an operator."""

    cost: Callable[[Call], Cost]
    # The operator whose arguments become Call.partner: the one that encloses this call or, for a
    # backward node, the forward call with the same sequence number.
    partner: str | None = None
    # Reads a backward call and its partner, for the sake of Call.gradients.
    layer: Callable[[Arguments, Arguments], LayerTensors] | None = None


def total_elements(tensors: Sequence[Tensor]) -> int:
    return sum(tensor.elements for tensor in tensors)


def total_bytes(tensors: Sequence[Tensor]) -> int | None:
    sizes = [tensor.elements * tensor.dtype.bytes for tensor in tensors if tensor.dtype]
    return sum(sizes) if len(sizes) == len(tensors) else None


def precision_of(tensor: Tensor) -> str | None:
    return tensor.dtype.precision if tensor.dtype else None
