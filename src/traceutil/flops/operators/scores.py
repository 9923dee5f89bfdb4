"""The cost of fused attention, given its sizes and its mask."""

from typing import NamedTuple

from traceutil.flops.operators.arguments import Tensor, require
from traceutil.flops.operators.cost import Cost, precision_of, total_bytes, total_elements
from traceutil.results.document import MASK_TENSOR


class Mask(NamedTuple):
    """The band of scores that a kernel computes."""

    causal: bool = False
    left: int | None = None  # keys seen before a query's own; None for all
    right: int | None = None  # and after it
    from_end: bool = True  # the last query lines up with the last key, not the first with the first
    caveat: str | None = None
    has_tensor: bool = False  # a further mask or bias, which skips nothing

    def scores(self, queries: int, keys: int) -> float:
        """The band's area, so that a causal mask leaves exactly half of a square."""

        def ramp(end: int) -> float:
            return min(max(end, 0), keys) ** 2 / 2 + keys * max(end - keys, 0)

        def left_of(diagonal: int) -> float:
            return ramp(queries + diagonal) - ramp(diagonal)

        own = keys - queries if self.from_end else 0
        right = 0 if self.causal else self.right
        upper = queries * keys if right is None else left_of(own + min(right, queries + keys))
        return upper - (0 if self.left is None else left_of(own - self.left))


class Scores(NamedTuple):
    """The scores of one head and one row of the batch, where the mask alone does not give them."""

    area: float
    label: str
    caveat: str | None


def unrecorded_mask(causal: bool | None) -> Mask:
    caveat = "upper bound: the causal flag is not recorded" if causal is None else None
    return Mask(bool(causal), caveat=caveat)


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Mask,
    backward: bool,
    scores: Scores | None = None,
) -> Cost:
    """The tensors are (batch, heads, sequence, head size); key and value may have fewer heads."""
    batch, heads, queries, key_size = query.dims
    _, key_heads, keys, _ = key.dims
    value_size = value.dims[3]
    require(key.dims[3] == key_size and value.dims[2] == keys and heads % key_heads == 0)
    scores = scores or Scores(mask.scores(queries, keys), "", mask.caveat)
    per_width = 2.0 * batch * heads * scores.area
    result = Tensor((batch, heads, queries, value_size), query.dtype)
    # Backward also touches the gradient of each.
    tensors = [query, key, value, result] * (2 if backward else 1)
    words = [
        f"b{batch} h{_pair(heads, key_heads)} s{_pair(queries, keys)}",
        f"d{_pair(key_size, value_size)}",
        scores.label,
        "causal" if mask.causal else "",
        MASK_TENSOR if mask.has_tensor and not mask.causal else "",
        "" if mask.left is None else f"window {mask.left}",
        "bwd" if backward else "",
    ]
    return Cost(
        family="attention",
        description=" ".join(filter(None, words)),
        flops=per_width * (3 * key_size + 2 * value_size if backward else key_size + value_size),
        rescored_flops=per_width * key_size if backward else 0.0,
        bytes=total_bytes(tensors),
        elements=total_elements(tensors),
        precision=precision_of(query),
        m=queries,
        n=keys,
        k=key_size,
        batch=batch * heads,
        caveat=scores.caveat,
        forward_only=not backward,
    )


def heads_first(tensor: Tensor) -> Tensor:
    batch, sequence, heads, size = tensor.dims
    return Tensor((batch, heads, sequence, size), tensor.dtype)


def _pair(first: int, second: int) -> str:
    return str(first) if first == second else f"{first}/{second}"
