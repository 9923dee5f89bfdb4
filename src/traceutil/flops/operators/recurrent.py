"""LSTMs, GRUs and plain RNNs, of which one library call runs every layer and time step."""

from functools import partial

from traceutil.flops.operators.arguments import Call, require
from traceutil.flops.operators.cost import Cost, OperatorRule, precision_of

# Names and gates, by the number that both cuDNN and MIOpen give each cell.
_CELLS = {0: ("rnn", 1), 1: ("rnn", 1), 2: ("lstm", 4), 3: ("gru", 3)}


def _cost(call: Call, *, mode_at: int, projects: bool, mask_at: int | None = None) -> Cost:
    """The mode, hidden size, any projection's size and the layers are consecutive arguments."""
    arguments = call.arguments
    layers_at = mode_at + 2 + projects
    integers = arguments.integers()
    sizes = [integers.get(position, -1) for position in range(mode_at, layers_at + 1)]
    mode, hidden, layers = sizes[0], sizes[1], sizes[-1]
    projection = sizes[2] if projects else 0
    is_bidirectional = arguments.flags().get(layers_at + 4)
    require(mode in _CELLS and min(hidden, layers) > 0 and projection >= 0)
    require(is_bidirectional is not None)

    cell, gates = _CELLS[mode]
    data = arguments.tensor(0, 2, 3)  # packed sequences have no dimension for the batch
    directions, state = 2 if is_bidirectional else 1, projection or hidden
    inputs = data.dims[-1] + (layers - 1) * directions * state
    weights = directions * hidden * (gates * (inputs + layers * state) + layers * projection)
    passes, label = 1, "fwd"
    if mask_at is not None:
        mask = arguments.sequence(mask_at) or ()
        require(len(mask) == 4)
        # The library finds the inputs' gradient whether or not it is wanted.
        passes, label = (2, "dgrad+wgrad") if mask[3] else (1, "dgrad")
    return Cost(
        family="gemm",
        description=f"{'bi' * (directions - 1)}{cell} t{data.rows} l{layers} "
        f"{data.dims[-1]}→{hidden} {label}",
        flops=2.0 * passes * data.rows * weights,
        # Each time step reads the weights again, from the memory or from a cache.
        bytes=None,
        elements=None,
        precision=precision_of(data),
        m=None,
        n=None,
        k=state,
        batch=1,
        forward_only=mask_at is None,
    )


RULES = {
    "aten::_cudnn_rnn": OperatorRule(partial(_cost, mode_at=6, projects=True)),
    "aten::_cudnn_rnn_backward": OperatorRule(
        partial(_cost, mode_at=10, projects=True, mask_at=21)
    ),
    "aten::miopen_rnn": OperatorRule(partial(_cost, mode_at=5, projects=False)),
    "aten::miopen_rnn_backward": OperatorRule(
        partial(_cost, mode_at=10, projects=False, mask_at=20)
    ),
}
