"""The multiply-adds that one token's forward pass takes, part by part."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum

from traceutil.flops.model.architecture import Architecture
from traceutil.flops.model.layer import Matrix, Reach, weights
from traceutil.settings.declared import Convention, Settings


class Component(Enum):
    INPUT = "input_projection"
    PROJECTIONS = "attention_projections"
    SCORES = "attention_scores"
    RECURRENCE = "recurrence"
    INDEX_PROJECTIONS = "indexer_projections"
    INDEX_SCORES = "indexer_scores"
    RESIDUAL = "residual_projections"
    MLP = "mlp"
    EXPERTS = "routed_experts"
    SHARED_EXPERTS = "shared_experts"
    ADAPTERS = "lora_adapters"
    MTP = "mtp_projections"
    HEAD = "output_head"
    PARAMETERS = "parameters"
    OTHER_PARAMETERS = "other_parameters"


@dataclass(frozen=True)
class Term:
    part: Component
    multiply_adds: float
    layer: int  # what precedes or follows the layers sits with the first or the last


def model_terms(
    model: Architecture, settings: Settings, convention: Convention, seq_len: int
) -> list[Term]:
    last = model.layers - 1
    mtp_layers = settings.mtp_layers or 0
    patch_share = 1 - model.class_tokens / seq_len
    terms = [Term(Component.INPUT, model.input_dim * model.hidden * patch_share, 0)]
    # A prediction layer is a copy of the last layer.
    for layer in [*range(model.layers), *[last] * mtp_layers]:
        parts = _layer_parts(model, layer, settings, convention, seq_len)
        terms += [Term(part, multiply_adds, layer) for part, multiply_adds in parts]
    terms.append(Term(Component.MTP, mtp_layers * 2 * model.hidden**2, last))
    terms.append(Term(Component.HEAD, (1 + mtp_layers) * model.head_weights(), last))
    return terms


def active_parameters(model: Architecture, settings: Settings) -> float:
    in_matmuls = sum(term.multiply_adds for term in model_terms(model, settings, "6n", 1))
    return in_matmuls + parameters_outside_matmuls(model)


def parameters_outside_matmuls(model: Architecture) -> int:
    """What "active parameters" holds beyond the weights in the terms. Biases are left out."""
    shares_embedding = model.tied and model.output_dim in (None, model.vocab)
    tables = model.learned_positions + (0 if shares_embedding else model.vocab)
    routers = model.experts * sum(map(model.has_experts, range(model.layers)))
    norms = 2 * model.layers + 1
    return model.hidden * (tables + routers + norms)


def _layer_parts(
    model: Architecture, number: int, settings: Settings, convention: Convention, seq_len: int
) -> Iterator[tuple[Component, float]]:
    def keys(reach: Reach) -> float:
        return _keys_per_query(reach, model.causal, settings.doc_lengths, convention, seq_len)

    layer = model.layer(number)
    yield Component.PROJECTIONS, weights(layer.projections)
    yield Component.SCORES, layer.score_width * keys(layer.reach)
    yield Component.RECURRENCE, 0 if convention == "6n" else layer.recurrence
    if indexer := layer.indexer:
        yield Component.INDEX_PROJECTIONS, weights(indexer.projections)
        yield Component.INDEX_SCORES, indexer.score_width * keys(indexer.reach)
    yield Component.RESIDUAL, layer.residual_weights
    for part, copies, matrices in _mlps(model, number):
        yield part, copies * weights(matrices)
    yield Component.ADAPTERS, _adapter_weights(model, number, settings)


def _mlps(model: Architecture, number: int) -> Iterator[tuple[Component, int, list[Matrix]]]:
    """Matrices, and how many such sets a token passes through."""
    layer = model.layer(number)
    if model.has_experts(number):
        latent = model.expert_latent
        yield Component.EXPERTS, model.top_k, model.mlp_matrices(model.expert_ffn, latent)
        if latent:
            yield Component.EXPERTS, 1, [Matrix(model.hidden, latent), Matrix(latent, model.hidden)]
        yield Component.SHARED_EXPERTS, 1, model.mlp_matrices(model.shared_ffn)
    elif layer.has_mlp:
        yield Component.MLP, 1, model.mlp_matrices(layer.ffn_factor * model.ffn)


def _adapter_weights(model: Architecture, number: int, settings: Settings) -> int:
    def adapters(matrices: Sequence[Matrix]) -> int:
        return (settings.lora_rank or 0) * sum(each.inputs + each.outputs for each in matrices)

    layer = model.layer(number)
    if settings.lora_targets == "qv":
        return adapters(layer.query_value)
    attention = adapters(layer.projections)
    if settings.lora_targets == "attention":
        return attention
    return attention + sum(copies * adapters(each) for _, copies, each in _mlps(model, number))


def _keys_per_query(
    reach: Reach,
    causal: bool,
    doc_lengths: Sequence[int] | None,
    convention: Convention,
    seq_len: int,
) -> float:
    if convention != "exact":
        return reach.unmasked_keys(seq_len) * {"palm": 1, "megatron": 0.5, "6n": 0}[convention]
    pairs = 0.0
    documents = doc_lengths or [seq_len]
    for length in documents:
        whole, rest = divmod(length, seq_len)  # a long document is cut into sequences
        pairs += whole * reach.causal_pairs(seq_len) + reach.causal_pairs(rest)
    return pairs * (1 if causal else 2) / sum(documents)
