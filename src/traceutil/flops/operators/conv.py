"""Convolutions. Each of the forward pass and the two gradients is one pass of equal cost."""

from dataclasses import replace
from functools import partial
from math import prod
from typing import NamedTuple

from traceutil.flops.operators.arguments import Arguments, Call, Dims, Tensor, require
from traceutil.flops.operators.cost import (
    Cost,
    LayerTensors,
    OperatorRule,
    precision_of,
    total_bytes,
    total_elements,
)
from traceutil.results.document import DEPTHWISE

_RANKS = (3, 4, 5)


class _Positions(NamedTuple):
    """Where a forward operator takes its scalars."""

    stride: int
    padding: int
    dilation: int
    groups: int
    output_padding: int | None = None  # only in operators that can be transposed
    transposed: int | None = None  # only in operators that can be either


def _forward(call: Call, positions: _Positions) -> Cost:
    arguments = call.arguments
    data = arguments.tensor(0, *_RANKS)
    weight = arguments.tensor(1, len(data.dims))
    transposed: bool | None = positions.output_padding is not None
    if positions.transposed is not None:
        transposed = arguments.flags().get(positions.transposed)
    if arguments.sequence(positions.stride):
        result = _result_dims(arguments, positions, bool(transposed))
    else:
        result = call.result_dims(data, weight) or ()
    return _passes(LayerTensors(data, weight, Tensor(result, data.dtype)), transposed, ["fwd"])


def _result_dims(arguments: Arguments, positions: _Positions, transposed: bool) -> Dims:
    batch, _, *sizes = arguments.tensor(0).dims
    weight = arguments.tensor(1).dims

    def per_axis(position: int | None) -> Dims:
        values = (0,) if position is None else arguments.sequence(position) or ()
        require(len(values) in (1, len(sizes)))
        return values * (len(sizes) // len(values))

    result = [batch, weight[0]]
    if transposed:
        result[1] = weight[1] * arguments.integers().get(positions.groups, 0)
    for size, kernel, stride, padding, dilation, extra in zip(
        sizes,
        weight[2:],
        per_axis(positions.stride),
        per_axis(positions.padding),
        per_axis(positions.dilation),
        per_axis(positions.output_padding if transposed else None),
        strict=True,
    ):
        require(stride)
        reach = dilation * (kernel - 1) + 1 - 2 * padding
        result.append(
            (size - 1) * stride + reach + extra if transposed else (size - reach) // stride + 1
        )
    return tuple(result)


def _passes(layer: LayerTensors, transposed: bool | None, passes: list[str]) -> Cost:
    data, weight, result = layer
    require(passes and len(data.dims) == len(weight.dims) == len(result.dims))
    require(min(result.dims) > 0 and result.elements < 2**62)
    caveat = None
    if transposed is None:
        transposed, caveat = _infer_transposed(layer)
    # The kernel is applied once at each position of the output, or of a transposed one's input.
    applied = data if transposed else result
    require(applied.dims[1] == weight.dims[0])
    positions = applied.dims[0] * prod(applied.dims[2:])
    words = [
        f"b{data.dims[0]} c{data.dims[1]}→{result.dims[1]}",
        f"{_by(data.dims[2:])}→{_by(result.dims[2:])} k{_by(weight.dims[2:])}",
        *(["transposed"] if transposed else []),
        *([DEPTHWISE] if weight.dims[1] == 1 < data.dims[1] and not transposed else []),
        "+".join(passes),
    ]
    # Every pass reads two of the three tensors and writes the third, or its gradient.
    tensors = list(layer) * len(passes)
    return Cost(
        family="conv",
        description=" ".join(words),
        flops=2.0 * positions * weight.elements * len(passes),
        bytes=total_bytes(tensors),
        elements=total_elements(tensors),
        precision=precision_of(data),
        m=positions,
        n=result.dims[1],
        k=data.dims[1] if transposed else weight.dims[1],  # of one group
        batch=1,
        caveat=caveat,
    )


def _infer_transposed(layer: LayerTensors) -> tuple[bool, str | None]:
    """A weight leads with the output's channels, or with the input's if transposed."""
    data, weight, result = layer
    if data.dims[1] != result.dims[1]:
        return weight.dims[0] == data.dims[1], None
    if result.elements > data.elements:
        return True, "taken as transposed, since the output is larger than the input"
    return False, None


def _by(sizes: Dims) -> str:
    return "×".join(map(str, sizes))


def _layer(arguments: Arguments, _partner: Arguments, data: int, gradient: int) -> LayerTensors:
    return LayerTensors(*(arguments.tensor(position, *_RANKS) for position in (data, 2, gradient)))


_current_layer = partial(_layer, data=1, gradient=0)
_legacy_layer = partial(_layer, data=0, gradient=1)


def _unmasked(layer: LayerTensors, transposed: bool | None) -> Cost:
    cost = _passes(layer, transposed, ["dgrad", "wgrad"])
    return replace(cost, caveat="upper bound: which gradients were computed is not recorded")


def _backward(call: Call) -> Cost:
    layer = _current_layer(call.arguments, call.partner)
    transposed = call.arguments.flags().get(7)
    mask = call.arguments.sequence(10)
    if mask is None:
        return _unmasked(layer, transposed)
    wanted = zip(("dgrad", "wgrad"), mask, strict=False)
    return _passes(layer, transposed, [name for name, computed in wanted if computed])


def _legacy_backward(call: Call, transposed: bool) -> Cost:
    return _unmasked(_legacy_layer(call.arguments, call.partner), transposed)


def _legacy_gradient(call: Call, transposed: bool, name: str) -> Cost:
    return _passes(_legacy_layer(call.partner, call.arguments), transposed, [name])


def _legacy_rules(backend: str) -> dict[str, OperatorRule]:
    """Before PyTorch 1.11 each back end had a backward operator, with a child per gradient."""
    parent, transposed = f"aten::{backend}_backward", "transpose" in backend
    gradient = partial(_legacy_gradient, transposed=transposed)
    return {
        parent: OperatorRule(partial(_legacy_backward, transposed=transposed), layer=_legacy_layer),
        f"{parent}_input": OperatorRule(partial(gradient, name="dgrad"), partner=parent),
        f"{parent}_weight": OperatorRule(partial(gradient, name="wgrad"), partner=parent),
    }


_BACKENDS = {
    "cudnn_convolution": _Positions(3, 2, 4, 5),
    "cudnn_convolution_transpose": _Positions(4, 2, 5, 6, output_padding=3),
    "miopen_convolution": _Positions(4, 3, 5, 6),
    "miopen_convolution_transpose": _Positions(5, 3, 6, 7, output_padding=4),
    "miopen_depthwise_convolution": _Positions(4, 3, 5, 6),
}
_FORWARD = {
    "convolution": _Positions(3, 4, 5, 8, output_padding=7, transposed=6),
    "_convolution": _Positions(3, 4, 5, 8, output_padding=7, transposed=6),
    "cudnn_convolution_relu": _Positions(3, 4, 5, 6),
    "miopen_convolution_relu": _Positions(3, 4, 5, 6),
    "cudnn_convolution_add_relu": _Positions(5, 6, 7, 8),
    "miopen_convolution_add_relu": _Positions(5, 6, 7, 8),
    **_BACKENDS,
}

RULES = {
    "aten::convolution_backward": OperatorRule(_backward, layer=_current_layer),
    **{
        f"aten::{name}": OperatorRule(partial(_forward, positions=at))
        for name, at in _FORWARD.items()
    },
    **{name: rule for backend in _BACKENDS for name, rule in _legacy_rules(backend).items()},
}
