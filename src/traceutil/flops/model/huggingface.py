"""A model from a Hugging Face config.json."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from traceutil.errors import InputError
from traceutil.flops.model.architecture import Architecture, layer_numbers
from traceutil.flops.model.config import Config
from traceutil.flops.model.experts import with_usual_experts
from traceutil.flops.model.families import FAMILIES, Family, Windows
from traceutil.flops.model.stacks.local import window_reach

_HEADLESS_TASKS = (
    *("Classification", "QuestionAnswering", "MultipleChoice", "RewardModel"),
    "NextSentencePrediction",
)
# Other types' configs name these too.
_BARE_WRAPPERS = ("LlavaModel", "Mistral3Model", "Kimi_K25Model")
_NAMED_AS_BARE = "Blip2Model"  # it holds a whole language model
_TASKS_WITH_HEAD = re.compile("CausalLM|ConditionalGeneration|LMHead|^$")
_OTHER_INPUTS = {"vision_config": "images", "audio_config": "audio"}
_OF_THE_WHOLE = ("architectures", "is_encoder_decoder")
_ATTENTION_TYPES = ("full_attention", "sliding_attention")


def from_config(values: Mapping[str, object], name: str) -> Architecture:
    nested = values.get("text_config")
    notes = list(_beyond_the_family(values))
    is_quantised = _is_bitsandbytes(values.get("quantization_config"))
    # A wrapper with code of its own may keep a head in a class that is named as a bare one.
    types = [] if nested and values.get("auto_map") else [values.get("model_type")]
    if isinstance(nested, dict):
        tied = {key: values[key] for key in ["tie_word_embeddings"] if key in values}
        # The head is the whole model's, whatever class its text model had. Either may tie it.
        outer = {key: values[key] for key in [*_OF_THE_WHOLE, *tied] if values.get(key)}
        values = {"model_type": f"{values.get('model_type')}_text", **tied, **nested, **outer}
        types.append(values["model_type"])
    family = _family(values.get("model_type"), name)
    config = Config(name, values, {**family.defaults, **(family.nested_defaults if nested else {})})

    config.refuse("add_cross_attention", "draft_vocab_size", "is_encoder_decoder")
    if not family.sizes_by_layer:
        config.refuse("per_layer_config")
    model = _outline(config, family)
    if family.expert_width_key:
        model = with_usual_experts(model, config, family.expert_width_key)
    if family.latent:
        model = _with_latent_attention(model, config)
    model = family.stack(model, config) if family.stack else _with_windows(model, config, family)
    if family.image:
        model = _with_patches(model, config)
    else:
        model = _with_head(model, config, family, types)
    if nested and family.causal and not model.causal:
        notes.append("The scores count no mask, and are too high if only the prompt has none.")

    if config.defaulted:
        used = ", ".join(f"{key} = {value}" for key, value in config.defaulted.items())
        notes.append(f"Keys that the config leaves out take the class's defaults: {used}.")
    sign = "The weights are quantised, and cannot be trained" * is_quantised
    return replace(model, notes=(*model.notes, *notes), sign_of_adapters=sign)


def _beyond_the_family(values: Mapping[str, object]) -> Iterator[str]:
    others = [name for key, name in _OTHER_INPUTS.items() if values.get(key) is not None]
    if others or values.get("text_config"):
        inputs = " or ".join(others) or "images, audio or the like"
        yield f"Only the language model is counted: with {inputs}, this is a lower bound."
    if values.get("auto_map"):
        yield (
            "The config names code of its own (auto_map), which is taken to compute what other "
            "models of its type do."
        )


def _is_bitsandbytes(quantisation: object) -> bool:
    keys = ("load_in_4bit", "load_in_8bit")
    return isinstance(quantisation, dict) and any(map(quantisation.get, keys))


def _family(model_type: object, name: str) -> Family:
    if model_type is None:
        raise InputError(f"{name} has no model_type, so it is not a Hugging Face config.json.")
    if not isinstance(model_type, str) or model_type not in FAMILIES:
        raise InputError(
            f"{name} has the unknown model_type {model_type!r}. Give the dimensions as flags, "
            f"--params, or with a trace --flops-per-step. Known: {', '.join(FAMILIES)}."
        )
    return FAMILIES[model_type]


def _outline(config: Config, family: Family) -> Architecture:
    hidden = config.size("hidden_size")
    ffn_ratio = 0
    if config.get("model_type") == "gpt2" and not config.optional("intermediate_size"):
        ffn_ratio = 4
        ffn = ffn_ratio * hidden
    else:
        ffn = config.size(family.ffn_key) if family.ffn_key else 0
    # Gemma 4 may unmask only its images.
    is_unmasked = config.get("use_bidirectional_attention") not in (None, False, "vision")
    causal = family.causal and not is_unmasked and config.get("is_causal") is not False
    # SantaCoder and Jina's encoders have GPT-2's and BERT's types, and these keys.
    is_multi_query = config.get("attention_head_type") == "multiquery"
    is_gated = str(config.get("feed_forward_type")).endswith("glu")
    return Architecture(
        name=config.name,
        layers=len(layer_numbers(_layer_count(config))),
        hidden=hidden,
        heads=config.size("num_attention_heads"),
        kv_heads=1 if is_multi_query else config.optional("num_key_value_heads") or None,
        head_dim=config.optional("head_dim") or None,
        ffn=ffn,
        ffn_ratio=ffn_ratio,
        gated=family.gated or is_gated,
        causal=causal or bool(config.get("is_decoder")),
        optional_mtp_layers=config.optional("num_nextn_predict_layers"),
    )


def _layer_count(config: Config) -> int:
    if config.get("model_type") == "nemotron_h":
        # Its class goes by the list alone.
        pattern = config.get("hybrid_override_pattern")
        if listed := config.items("layer_types") or (pattern if isinstance(pattern, str) else ""):
            return len(listed)
    return config.size("num_hidden_layers")


def _with_windows(model: Architecture, config: Config, family: Family) -> Architecture:
    listed = _listed_windows(model, config)
    is_off = family.window_is_opt_in and not config.get("use_sliding_window")
    if is_off or family.windows is Windows.NONE or not config.optional("sliding_window"):
        return model
    by_rule = (i for i in range(model.layers) if _has_window(i, config, family.windows))
    reach = window_reach(model, config)
    return replace(
        model, sliding_window=reach, windowed=frozenset(by_rule if listed is None else listed)
    )


def _listed_windows(model: Architecture, config: Config) -> list[int] | None:
    kinds = config.by_layer("layer_types", model.layers, _ATTENTION_TYPES)
    return [i for i, kind in enumerate(kinds) if kind == "sliding_attention"] if kinds else None


def _has_window(layer: int, config: Config, rule: Windows) -> bool:
    match rule:
        case Windows.EVEN:
            return layer % 2 == 0
        case Windows.ALL_BUT_PERIODIC:
            return (layer + 1) % config.size("sliding_window_pattern") != 0
        case Windows.FROM_LIMIT:
            return layer >= config.size_or_zero("max_window_layers")
        case Windows.EVEN_BELOW_LIMIT:
            return layer % 2 == 0 and layer < config.size_or_zero("max_window_layers")
    return rule is Windows.ALL


def _with_latent_attention(model: Architecture, config: Config) -> Architecture:
    rope_dim = config.size("qk_rope_head_dim")
    is_null = config.values.get("q_lora_rank", "missing") is None
    return replace(
        model,
        head_dim=config.size("qk_nope_head_dim") + rope_dim,  # the file's own is the rotary part
        v_head_dim=config.size("v_head_dim"),
        rope_dim=rope_dim,
        q_latent=0 if is_null else config.size_or_zero("q_lora_rank"),
        kv_latent=config.size("kv_lora_rank"),
    )


def _with_patches(model: Architecture, config: Config) -> Architecture:
    image, patch = config.sides("image_size"), config.sides("patch_size")
    patches = math.prod(whole // part for whole, part in zip(image, patch, strict=True))
    return replace(
        model,
        input_dim=config.size("num_channels") * math.prod(patch),
        output_dim=0,
        fixed_seq_len=patches + 1,
        class_tokens=1,
        learned_positions=patches + 1,
    )


def _is_bare(task: str, model_type: object) -> bool:
    """As Qwen2Model. Others' own classes, such as LlavaLlamaModel, may have a head."""
    name, own = (re.sub("[-_]", "", str(each).lower()) for each in (task, model_type))
    is_named = name in (f"{own}model", f"{own.removesuffix('text')}model")
    return task in _BARE_WRAPPERS or (is_named and task != _NAMED_AS_BARE)


def _with_head(
    model: Architecture, config: Config, family: Family, types: list[object]
) -> Architecture:
    task = next(map(str, config.items("architectures")), "")
    is_bare_encoder = not family.causal and task.endswith("Model") and "LMHead" not in task
    is_bare = is_bare_encoder or any(_is_bare(task, each) for each in types)
    is_headless = is_bare or task.endswith(_HEADLESS_TASKS)
    notes = []
    if is_headless:
        notes.append(f"{task} has no head over the vocabulary; --output-dim counts one.")
    elif not family.causal:
        notes.append("The masked-LM head counts on every token; --output-dim 0 leaves it out.")
    elif not _TASKS_WITH_HEAD.search(task):
        notes.append(f"{task} is taken to have a head; --output-dim 0 leaves it out.")
    tied = config.get("tie_word_embeddings")
    return replace(
        model,
        vocab=config.size("vocab_size"),
        tied=family.tied if tied is None else bool(tied),
        learned_positions=family.learned_positions * config.optional("max_position_embeddings"),
        output_dim=0 if is_headless else None,
        head_transform=not family.causal,
        notes=(*model.notes, *notes),
    )
