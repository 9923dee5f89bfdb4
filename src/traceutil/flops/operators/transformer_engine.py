"""Transformer Engine's linear layers, whose kernels run straight under its autograd functions.

The profiler drops such a function's strings and objects, so operands are found by their sizes.
Recorded dtypes are those before any cast to FP8, and are ignored.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from traceutil.flops.operators.arguments import Arguments, Call, Tensor, require
from traceutil.flops.operators.cost import Cost, LayerTensors, OperatorRule
from traceutil.flops.operators.gemm import gemm

# A module's input, and the (out, in) weights that it passes through.
_Operands = Callable[[Arguments], tuple[Tensor, list[Tensor]]]


def _weight_first(arguments: Arguments) -> tuple[Tensor, list[Tensor]]:
    weight = arguments.tensor(0, 2)
    fitting = [t for t in arguments.of_rank(2, 3, 4)[1:] if t.dims[-1] == weight.dims[1]]
    require(fitting)
    # Some versions pass a quantised copy of the weight before the input.
    return next((t for t in fitting if t.dims != weight.dims), fitting[0]), [weight]


def _input_first(arguments: Arguments) -> tuple[Tensor, list[Tensor]]:
    data = arguments.tensor(0, 2, 3, 4)
    fitting = [t for t in _later_matrices(arguments) if t.dims[1] == data.dims[-1]]
    require(fitting)
    return data, fitting[:1]


def _grouped(arguments: Arguments) -> tuple[Tensor, list[Tensor]]:
    """Optional buffers for the output and the input's gradient come before the weights."""
    data = arguments.tensor(0, 2, 3, 4)
    fitting = [t for t in _later_matrices(arguments) if t.dims[1] == data.dims[-1]]
    require(fitting)
    return data, fitting[-1:]


def _mlp(arguments: Arguments) -> tuple[Tensor, list[Tensor]]:
    data, (up,) = _input_first(arguments)
    hidden, width = up.dims
    plain_or_gated = ((width, hidden), (width, hidden // 2))
    fitting = [t for t in _later_matrices(arguments)[1:] if t.dims in plain_or_gated]
    require(fitting)
    return data, [up, fitting[-1]]


def _later_matrices(arguments: Arguments) -> list[Tensor]:
    return [t for position, t in arguments.tensors.items() if position and len(t.dims) == 2]


def _layer(backward: Arguments, forward: Arguments, operands: _Operands) -> LayerTensors:
    data, weights = operands(forward)
    gradient = backward.tensor(0)
    require(gradient.dims[-1] == weights[-1].dims[0])
    return LayerTensors(data, weights[0], gradient)


def _products(rows: int, weights: list[Tensor], passes: int) -> Cost:
    costs = [
        gemm(rows, k, n, [Tensor((rows, k)), Tensor((n, k)), Tensor((rows, n))])
        for n, k in (weight.dims for weight in weights)
    ]
    return replace(
        costs[0],
        description=" + ".join(cost.description for cost in costs) + (" bwd" if passes > 1 else ""),
        flops=passes * sum(cost.flops for cost in costs),
        elements=passes * sum(cost.elements or 0 for cost in costs),
    )


def _forward(call: Call, operands: _Operands) -> Cost:
    data, weights = operands(call.arguments)
    # Sequence parallelism gathers the input or scatters the result: the larger is what ran.
    result = call.result_dims(data, weights[0])
    cost = _products(max(data.rows, Tensor(result or ()).rows), weights, passes=1)
    if result is None or len(weights) > 1:
        return replace(cost, caveat="lower bound: a sequence-parallel gather is not recorded")
    return cost


def _backward(call: Call, operands: _Operands) -> Cost:
    data, _, gradient = _layer(call.arguments, call.partner, operands)
    cost = _products(max(data.rows, gradient.rows), operands(call.partner)[1], passes=2)
    return replace(cost, caveat="assumes that both the input's and the weight's gradient ran")


def _gemm_operator(call: Call) -> Cost:
    """Version 1 has an operator of its own, with the result as an argument."""
    a, b, result = (call.arguments.tensor(position) for position in (0, 5, 10))
    m, n = result.rows, result.dims[-1]
    k = a.elements // n
    require(a.elements == k * n and b.elements == m * k)
    return gemm(m, k, n, [Tensor(tensor.dims) for tensor in (a, b, result)])


def _module_rules(name: str, operands: _Operands) -> dict[str, OperatorRule]:
    layer = partial(_layer, operands=operands)
    return {
        name: OperatorRule(partial(_forward, operands=operands)),
        f"{name}Backward": OperatorRule(partial(_backward, operands=operands), name, layer),
    }


RULES = {
    **_module_rules("_Linear", _weight_first),
    **_module_rules("_LayerNormLinear", _input_first),
    **_module_rules("_GroupedLinear", _grouped),
    **_module_rules("_LayerNormMLP", _mlp),
    "tex_ts::te_gemm_ts": OperatorRule(_gemm_operator),
}
