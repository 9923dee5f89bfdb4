"""A model from dimension flags, alone or laid over one from another source."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from traceutil.errors import InputError
from traceutil.flops.model.architecture import Architecture, layer_numbers
from traceutil.settings.declared import DECLARED, Settings
from traceutil.settings.value_types import Group, flag

_DIMENSIONS = [name for name, setting in DECLARED.items() if setting.group is Group.DIMENSIONS]
_COPIED = [name for name in _DIMENSIONS if name not in ("mlp", "sliding_layers", "dense_layers")]
# A model that lists its layers has their attention built from its own values of these.
_BUILT_IN = (
    *("hidden", "heads", "kv_heads", "head_dim", "v_head_dim", "sliding_window", "sliding_layers"),
    *("q_latent", "kv_latent", "rope_dim", "causal"),
)


def has_dimensions(settings: Settings) -> bool:
    return bool(given_dimensions(settings))


def given_dimensions(settings: Settings) -> dict[str, object]:
    """By flag."""
    values = {flag(name): getattr(settings, name) for name in _DIMENSIONS}
    return {name: value for name, value in values.items() if value is not None}


def from_dimensions(settings: Settings) -> Architecture:
    missing = [flag(name) for name in _required(settings) if getattr(settings, name) is None]
    if missing:
        raise InputError(f"The model's dimensions lack {', '.join(missing)}. Or give --model.")
    assert settings.layers and settings.hidden and settings.heads
    causal = settings.input_dim is None
    notes = []
    if settings.causal is None:
        assumed, opposite = ("causal", "--no-causal") if causal else ("unmasked", "--causal")
        notes.append(f"Attention is taken to be {assumed}; otherwise give {opposite}.")
    if settings.kv_heads is None and settings.kv_latent is None:
        notes.append("Every head is taken to have its own keys and values (see --kv-heads).")
    outline = Architecture(
        name=f"{settings.layers}-layer transformer",
        layers=settings.layers,
        hidden=settings.hidden,
        heads=settings.heads,
        gated=settings.mlp == "gated",
        causal=causal,
        notes=tuple(notes),
    )
    return with_dimensions(outline, settings)


def with_dimensions(base: Architecture, settings: Settings) -> Architecture:
    if base.stack:
        _check_stack_is_kept(base, settings)
    given: dict[str, Any] = {
        name: value
        for name in [*_COPIED, "causal"]
        if (value := getattr(settings, name)) is not None
    }
    if settings.mlp:
        given["gated"] = settings.mlp == "gated"
    if base.ffn_ratio and settings.hidden:
        given.setdefault("ffn", base.ffn_ratio * settings.hidden)
    model = replace(base, **given)
    model = replace(
        model,
        stack=base.stack[: model.layers],
        windowed=_windowed_layers(base, settings, model.layers),
        dense=_dense_layers(base, settings, model.layers),
    )
    notes = [each for each in base.notes if "output_dim" not in given or "--output-dim" not in each]
    return replace(model, notes=(*notes, *_override_notes(base, model, given)))


def _override_notes(
    base: Architecture, model: Architecture, given: Collection[str]
) -> Iterator[str]:
    """Where a flag does less, or more, than its name may suggest."""
    if (base.hidden, base.heads) != (model.hidden, model.heads):
        mlps = ["ffn"] * model.has_dense_layer + ["expert_ffn"]
        sizes = mlps * (base.hidden != model.hidden) + ["kv_heads", "head_dim"]
        kept = [name for name in sizes if name not in given and getattr(base, name)]
        if kept:
            values = ", ".join(f"{flag(name)} {getattr(base, name)}" for name in kept)
            yield f"These do not follow --hidden or --heads, and stay as they were: {values}."
    if "ffn" in given and base.ffn != model.ffn and not model.has_dense_layer:
        beside = ", and that of the MLP beside them --shared-ffn" * bool(model.shared_ffn)
        yield (
            f"--ffn changes nothing, as every MLP has experts. Their width is --expert-ffn{beside}."
        )
    if "kv_heads" in given and model.kv_latent:
        yield "--kv-heads changes nothing, as latent attention gives every head its own keys."
    if model.dense and not model.top_k:
        yield "--dense-layers changes nothing, as no layer has experts."
    if "vocab" in given and base.output_dim == model.output_dim == 0:
        yield "--vocab adds no head to this model, but --output-dim does."
    if model.class_tokens and model.output_dim:
        yield "--output-dim counts on every token. Leave it out for a classifier's head."


def _check_stack_is_kept(base: Architecture, settings: Settings) -> None:
    changed = [
        "--no-causal" if name == "causal" and base.causal else flag(name)
        for name in _BUILT_IN
        if getattr(settings, name) not in (None, getattr(base, name, None))
    ]
    if (settings.layers or 0) > base.layers:
        changed.append("--layers")
    if changed:
        raise InputError(
            f"{base.name} describes its layers one by one, so {', '.join(changed)} cannot change "
            "them. Edit a copy of the config instead."
        )


def _required(settings: Settings) -> list[str]:
    names = ["layers", "hidden", "heads", "mlp"]
    if settings.top_k is None:
        names.append("ffn")
    if settings.output_dim is None:
        names.append("output_dim" if settings.input_dim and not settings.vocab else "vocab")
    return names


def _windowed_layers(base: Architecture, settings: Settings, layers: int) -> frozenset[int]:
    count = settings.sliding_layers
    if count is None and settings.sliding_window and not base.windowed:
        count = layers
    if count is None:
        return _resized(base.windowed, base.layers, layers, "--sliding-layers")
    _check_fits(count, layers, "--sliding-layers")
    return frozenset(i * layers // count for i in layer_numbers(count))


def _dense_layers(base: Architecture, settings: Settings, layers: int) -> frozenset[int]:
    if settings.dense_layers is None:
        is_interleaved = max(base.dense, default=-1) >= len(base.dense)
        if is_interleaved and layers > base.layers:
            raise InputError(
                "Dense layers lie between those with experts. With --layers, give --dense-layers."
            )
        return frozenset(layer for layer in layer_numbers(layers) if layer in base.dense)
    _check_fits(settings.dense_layers, layers, "--dense-layers")
    return frozenset(layer_numbers(settings.dense_layers))


def _resized(chosen: frozenset[int], before: int, after: int, name: str) -> frozenset[int]:
    if len(chosen) == before:
        return frozenset(layer_numbers(after))
    if chosen and after > before:
        raise InputError(
            f"Only some of the model's layers have a window. With --layers, give {name}."
        )
    return frozenset(layer for layer in chosen if layer < after)


def _check_fits(count: int, layers: int, name: str) -> None:
    if count > layers:
        raise InputError(f"{name} {count} exceeds the model's {layers} layers.")
