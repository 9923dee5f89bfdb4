"""Fused attention operators: PyTorch's back ends, and FlashAttention's own.

Their signatures change between versions, so scalars are found from the first boolean argument.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from traceutil.flops.operators.arguments import Arguments, Call, Tensor, require
from traceutil.flops.operators.cost import Cost, OperatorRule
from traceutil.flops.operators.packed import (
    Packing,
    longest_lengths,
    packed_attention,
    whole_documents,
)
from traceutil.flops.operators.scores import Mask, attention, heads_first, unrecorded_mask

_MaskReader = Callable[[Arguments], Mask | None]


def _flag_mask(arguments: Arguments, nth: int = 0, from_end: bool = False) -> Mask | None:
    flags = list(arguments.flags().values())
    return Mask(flags[nth], from_end=from_end) if nth < len(flags) else None


def _window_mask(arguments: Arguments, offset: int = 1) -> Mask | None:
    """The causal flag, and `offset` places later a window's two sides, negative if unbounded."""
    for position, causal in arguments.flags().items():
        left, right = (arguments.integers().get(position + offset + side, -1) for side in (0, 1))
        return Mask(causal, left if left >= 0 else None, right if right >= 0 else None)
    return None


def _typed_mask(arguments: Arguments) -> Mask | None:
    """The memory-efficient kernel's mask: 0 none, 1 causal from the start, 2 from the end."""
    for position in arguments.flags():
        integers = arguments.integers()
        if (kind := integers.get(position - 1)) is not None:
            return Mask(kind > 0, integers.get(position + 3) or None, from_end=kind == 2)
    return None


def _with_tensor_at(position: int, read_mask: _MaskReader) -> _MaskReader:
    def read(arguments: Arguments) -> Mask | None:
        mask = read_mask(arguments)
        return mask and mask._replace(has_tensor=position in arguments.tensors)

    return read


def _sdpa(call: Call, backward: bool, read_mask: _MaskReader) -> Cost:
    query, key, value = (call.arguments.tensor(backward + i, 4) for i in range(3))
    mask = read_mask(call.arguments) or unrecorded_mask(call.causal)
    return attention(query, key, value, mask, backward)


def _kernel(
    call: Call, backward: bool, read_mask: _MaskReader, lengths: tuple[int, ...] = ()
) -> Cost:
    """Takes (batch, sequence, heads, size), unless packed or given tensors at `lengths`."""
    arguments = call.arguments
    operands = [arguments.tensor(backward + i, 3, 4) for i in range(3)]
    mask = read_mask(arguments) or unrecorded_mask(call.causal)
    if any(len(operand.dims) == 3 for operand in operands):
        return _packed(call, arguments, operands, mask, backward)
    require(arguments.tensors.keys().isdisjoint(lengths))
    query, key, value = map(heads_first, operands)
    return attention(query, key, value, mask, backward)


def _packed(
    call: Call,
    arguments: Arguments,
    operands: list[Tensor],
    mask: Mask,
    backward: bool,
    offsets_at: int | None = None,
) -> Cost:
    """The offsets, one for each sequence and one more, are the first vector unless placed."""
    offsets = arguments.of_rank(1) if offsets_at is None else [arguments.tensor(offsets_at, 1)]
    require(offsets)
    packing = Packing(offsets[0].elements - 1, longest_lengths(arguments))
    return packed_attention(operands, packing, mask, whole_documents(call), backward)


def _efficient(call: Call, backward: bool) -> Cost:
    """It takes packed sequences as a batch of one."""
    arguments, offsets_at = call.arguments, 6 if backward else 4
    if offsets_at not in arguments.tensors:
        read_mask = _with_tensor_at(4 if backward else 3, _typed_mask)
        return _kernel(call, backward, read_mask, () if backward else (12,))
    rows = [arguments.tensor(backward + i, 4) for i in range(3)]
    require(all(row.dims[0] == 1 for row in rows) and (backward or 12 not in arguments.tensors))
    operands = [Tensor(row.dims[1:], row.dtype) for row in rows]
    mask = _typed_mask(arguments) or unrecorded_mask(call.causal)
    return _packed(call, arguments, operands, mask, backward, offsets_at)


def _cudnn(call: Call, backward: bool) -> Cost:
    """Unlike the other kernels, it takes unpacked sequences with their heads first."""
    arguments, offsets_at = call.arguments, 9 if backward else 4
    read_mask = partial(_flag_mask, nth=0 if backward else 1)
    if offsets_at not in arguments.tensors:
        return _sdpa(call, backward, _with_tensor_at(8 if backward else 3, read_mask))
    operands = [arguments.tensor(backward + i, 3) for i in range(3)]
    mask = read_mask(arguments) or unrecorded_mask(call.causal)
    return _packed(call, arguments, operands, mask, backward, offsets_at)


def _function(call: Call, backward: bool) -> Cost:
    """FlashAttention's autograd functions, for versions that have no operators under them."""
    arguments = call.partner if backward else call.arguments
    mask = _flag_mask(arguments, from_end=True) or unrecorded_mask(call.causal)
    if len(arguments.tensor(0).dims) == 3:
        cost = _packed(call, arguments, [arguments.tensor(i) for i in range(3)], mask, backward)
    else:
        query, key, value = (heads_first(arguments.tensor(i, 4)) for i in range(3))
        cost = attention(query, key, value, mask, backward)
    return replace(cost, caveat=cost.caveat or "upper bound: a sliding window is not recorded")


def _function_rules(name: str) -> dict[str, OperatorRule]:
    return {
        name: OperatorRule(partial(_function, backward=False)),
        f"{name}Backward": OperatorRule(partial(_function, backward=True), partner=name),
    }


def _sdpa_rules(
    backend: str, forward_flag: int = 0, from_end: bool = False, bias_at: int | None = None
) -> dict[str, OperatorRule]:
    """`bias_at` is for backward. Forward takes any bias after the values."""
    name = f"aten::_scaled_dot_product_{backend}"
    mask: _MaskReader = partial(_flag_mask, from_end=from_end)
    forward_mask: _MaskReader = partial(_flag_mask, from_end=from_end, nth=forward_flag)
    if bias_at:
        mask, forward_mask = _with_tensor_at(bias_at, mask), _with_tensor_at(3, forward_mask)
    return {
        name: OperatorRule(partial(_sdpa, backward=False, read_mask=forward_mask)),
        f"{name}_backward": OperatorRule(partial(_sdpa, backward=True, read_mask=mask)),
    }


def _forward(read_mask: _MaskReader = _window_mask, lengths: tuple[int, ...] = ()) -> OperatorRule:
    return OperatorRule(partial(_kernel, backward=False, read_mask=read_mask, lengths=lengths))


def _backward(read_mask: _MaskReader = _window_mask, lengths: tuple[int, ...] = ()) -> OperatorRule:
    return OperatorRule(partial(_kernel, backward=True, read_mask=read_mask, lengths=lengths))


# New keys, offsets, used lengths and a page table: the key tensor is then a whole cache.
_FLASH_3_LENGTHS = (3, 7, 8, 10, 11, 14)

RULES = {
    **_sdpa_rules("flash_attention", from_end=True),
    **_sdpa_rules("flash_attention_for_cpu"),
    **_sdpa_rules("efficient_attention", forward_flag=1, bias_at=4),
    **_sdpa_rules("cudnn_attention", forward_flag=1, bias_at=8),
    **_sdpa_rules("fused_attention_overrideable"),
    "aten::_flash_attention_forward": _forward(partial(_window_mask, offset=3), (3, 13)),
    "aten::_flash_attention_backward": _backward(partial(_window_mask, offset=4), (6,)),
    "aten::_efficient_attention_forward": OperatorRule(partial(_efficient, backward=False)),
    "aten::_efficient_attention_backward": OperatorRule(partial(_efficient, backward=True)),
    "aten::_cudnn_attention_forward": OperatorRule(partial(_cudnn, backward=False)),
    "aten::_cudnn_attention_backward": OperatorRule(partial(_cudnn, backward=True)),
    "flash_attn::_flash_attn_forward": _forward(),
    "flash_attn::_flash_attn_backward": _backward(),
    "flash_attn::_flash_attn_varlen_forward": _forward(),
    "flash_attn::_flash_attn_varlen_backward": _backward(),
    "flash_attn_3::_flash_attn_forward": _forward(lengths=_FLASH_3_LENGTHS),
    "flash_attn_3::fwd": _forward(lengths=_FLASH_3_LENGTHS),
    "flash_attn_3::_flash_attn_backward": _backward(lengths=(8, 9)),
    "flash_attn_3::bwd": _backward(lengths=(11, 12)),
    **_function_rules("FlashAttnFunc"),
    **_function_rules("FlashAttnVarlenFunc"),
}
