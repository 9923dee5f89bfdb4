"""Matrix products: PyTorch's own, and Inductor's Triton templates."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from traceutil.flops.operators.arguments import Call, Dtype, Tensor, require
from traceutil.flops.operators.cost import (
    Cost,
    OperatorRule,
    precision_of,
    total_bytes,
    total_elements,
)

TEMPLATE_PREFIX = "triton_tem_"
# c10::ScalarType's numbers for half, float and bfloat16.
_RESULT_DTYPES = {5: Dtype(2), 6: Dtype(4), 15: Dtype(2)}


def gemm(m: int, k: int, n: int, tensors: Sequence[Tensor], batch: int = 1) -> Cost:
    """`batch` products of m×k and k×n that touch `tensors`, of which the first is an operand."""
    return Cost(
        family="gemm",
        description=f"{m}×{k}×{n}" if batch == 1 else f"b{batch} {m}×{k}×{n}",
        flops=2.0 * batch * m * k * n,
        bytes=total_bytes(tensors),
        elements=total_elements(tensors),
        precision=precision_of(tensors[0]),
        m=m,
        n=n,
        k=k,
        batch=batch,
    )


def _product(a: Tensor, b: Tensor, result: Dtype | None, *added: Tensor) -> Cost:
    """Only one operand of a grouped product has groups; the other is cut among them."""
    (m, k), (inner, n) = a.dims[-2:], b.dims[-2:]
    batched = len(a.dims) == len(b.dims) == 3
    require(k == inner and (not batched or a.dims[0] == b.dims[0]))
    batch = a.dims[0] if batched else 1
    values_per_element = 2 if precision_of(a) == "fp4" else 1
    tensors = [a, b, *added, Tensor((batch, m, n), result)]
    return gemm(m, k * values_per_element, n, tensors, batch)


def _plain(call: Call, rank: int, first: int = 0) -> Cost:
    """mm and bmm; with `first` = 1, the forms that add their first argument."""
    arguments = call.arguments
    a, b = arguments.tensor(first, rank), arguments.tensor(first + 1, rank)
    added = [tensor for position, tensor in arguments.tensors.items() if position < first]
    return _product(a, b, a.dtype, *added)


def _summed_batch(call: Call) -> Cost:
    a, b = call.arguments.tensor(1, 3), call.arguments.tensor(2, 3)
    (batch, m, k), n = a.dims, b.dims[2]
    require(b.dims[:2] == (batch, k))
    return gemm(m, k, n, [a, b, Tensor((m, n), a.dtype)], batch)


def _matrix_vector(call: Call, first: int = 0) -> Cost:
    matrix, vector = call.arguments.tensor(first, 2), call.arguments.tensor(first + 1, 1)
    return _product(matrix, Tensor((*vector.dims, 1), vector.dtype), matrix.dtype)


def _integer(call: Call) -> Cost:
    return _product(call.arguments.tensor(0, 2), call.arguments.tensor(1, 2), Dtype(4))


def _scaled(call: Call) -> Cost:
    a, b = call.arguments.tensor(0, 2, 3), call.arguments.tensor(1, 2, 3)
    # The result's dtype has moved between versions, but it is always the first integer.
    result = _RESULT_DTYPES.get(next(iter(call.arguments.integers().values()), -1), a.dtype)
    return _product(a, b, result)


def _grouped(call: Call) -> Cost:
    cost = _scaled(call)
    if len(call.arguments.tensor(0).dims) == len(call.arguments.tensor(1).dims) == 3:
        return cost
    caveat = "upper bound: the groups' offsets are not recorded"
    return replace(cost, description=f"{cost.description} grouped", caveat=caveat)


def _template(call: Call, rank: int) -> Cost:
    """Two operands and a result, in which an operand has its buffer's shape, and not its view's."""
    tensors = call.arguments.of_rank(2, 3, 4, 5)
    require(len(tensors) == 3 and len(tensors[2].dims) == rank)
    a, b, result = tensors
    batch, m, n = (1, *result.dims)[-3:]
    k = a.elements // (batch * m)
    require((a.elements, b.elements) == (batch * m * k, batch * k * n))
    return gemm(m, k, n, tensors, batch)


def template_rule(name: str) -> OperatorRule | None:
    """Inductor names a template's kernel after the operators that it fused."""
    words = set(name.split("_"))
    if re.search("conv|attention|flex|grouped|plus", name):
        return None
    if words & {"bmm", "baddbmm"}:
        return OperatorRule(partial(_template, rank=3))
    return OperatorRule(partial(_template, rank=2)) if words & {"mm", "addmm"} else None


RULES = {
    f"aten::{name}": OperatorRule(cost)
    for names, cost in (
        ("mm", partial(_plain, rank=2)),
        ("addmm addmm_ _addmm_activation", partial(_plain, rank=2, first=1)),
        ("bmm", partial(_plain, rank=3)),
        ("baddbmm baddbmm_", partial(_plain, rank=3, first=1)),
        ("addbmm addbmm_", _summed_batch),
        ("mv", _matrix_vector),
        ("addmv addmv_", partial(_matrix_vector, first=1)),
        ("_int_mm", _integer),
        ("_scaled_mm _scaled_mm_v2", _scaled),
        ("_grouped_mm _scaled_grouped_mm _scaled_grouped_mm_v2", _grouped),
    )
    for name in names.split()
}
