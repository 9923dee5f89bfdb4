"""Presets, config files and Megatron logs, as people have them."""

import json

import pytest

from traceutil import InputError
from traceutil.flops.model.count import model_flops, with_model_defaults
from traceutil.flops.model.presets import preset_configs
from traceutil.settings.declared import Settings

LLAMA_3_8B = {
    "model_type": "llama",
    "num_hidden_layers": 32,
    "hidden_size": 4096,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "intermediate_size": 14336,
    "vocab_size": 128256,
}
LLAMA_3_8B_AT_8K = 51_470_401_536
LLAMA_3_8B_ARGUMENTS = {
    "context_parallel_size": 1,
    "ffn_hidden_size": 14336,
    "global_batch_size": 128,
    "group_query_attention": True,
    "hidden_size": 4096,
    "kv_channels": 128,
    "kv_lora_rank": 32,
    "make_vocab_size_divisible_by": 128,
    "micro_batch_size": 2,
    "moe_router_topk": 2,
    "multi_latent_attention": False,
    "num_attention_heads": 32,
    "num_experts": None,
    "num_layers": 32,
    "num_query_groups": 8,
    "pipeline_model_parallel_size": 4,
    "seq_length": 8192,
    "swiglu": True,
    "tensor_model_parallel_size": 2,
    "vocab_size": 128_100,
    "world_size": 16,
}
# Billions of parameters that a token uses, as the models' makers give them.
PUBLISHED_SIZES = {
    "gpt2": 0.124,
    "gpt2-medium": 0.355,
    "gpt2-large": 0.774,
    "gpt2-xl": 1.558,
    "gpt3-175b": 175,
    "palm-540b": 540,
    "llama2-7b": 6.74,
    "llama2-13b": 13.0,
    "llama2-70b": 69.0,
    "llama3-8b": 8.03,
    "llama3-70b": 70.6,
    "llama3.1-405b": 406,
    "llama3.2-1b": 1.24,
    "llama3.2-3b": 3.21,
    "mistral-7b-v0.1": 7.24,
    "mistral-7b-v0.3": 7.25,
    "mixtral-8x7b": 12.9,
    "mixtral-8x22b": 39,
    "qwen2.5-0.5b": 0.494,
    "qwen2.5-1.5b": 1.54,
    "qwen2.5-7b": 7.62,
    "qwen2.5-14b": 14.8,
    "qwen2.5-32b": 32.8,
    "qwen2.5-72b": 72.7,
    "qwen3-0.6b": 0.596,
    "qwen3-4b": 4.02,
    "qwen3-8b": 8.19,
    "qwen3-32b": 32.8,
    "qwen3-30b-a3b": 3.3,
    "qwen3-235b-a22b": 22,
    "deepseek-v3": 37,
    "gpt-oss-20b": 3.61 + 0.58,  # published without the input embedding
    "gpt-oss-120b": 5.13 + 0.58,
    "gemma2-9b": 9.24,
    "bert-base": 0.110,
    "bert-large": 0.335,
    "vit-b16": 0.086,
    "vit-l16": 0.304,
}


def count(model, seq_len=8192, **raw):
    return model_flops(Settings.parse(model=model, seq_len=seq_len, **raw))


@pytest.fixture
def config(tmp_path):
    def write(values, encoding="utf-8"):
        path = tmp_path / "config.json"
        path.write_text(json.dumps(values, indent=2), encoding=encoding, newline="\r\n")
        return path

    return write


@pytest.fixture
def log(tmp_path):
    def write(prefix="", after="", **changes):
        arguments = sorted({**LLAMA_3_8B_ARGUMENTS, **changes}.items())
        lines = [
            "------------------------ arguments ------------------------",
            *(f"  {key} {'.' * (48 - len(key))} {value}" for key, value in arguments),
            "-------------------- end of arguments ---------------------",
            after,
        ]
        path = tmp_path / "train.log"
        path.write_text("".join(f"{prefix}{line}\n" for line in lines))
        return path

    return write


@pytest.mark.parametrize("name", preset_configs())
def test_presets_have_their_published_size(name):
    published = PUBLISHED_SIZES[name]
    has_two_digits = name in ("qwen3-30b-a3b", "qwen3-235b-a22b", "deepseek-v3")
    parameters = count(name, None, convention="6n").per_token / 6
    assert parameters / 1e9 == pytest.approx(published, rel=0.02 if has_two_digits else 0.006)


@pytest.mark.parametrize(
    "typed", ["Llama3-8B", "llama_3_8b", "LLAMA 3.1 8B", "meta-llama/Meta-Llama-3-8B-Instruct"]
)
def test_names_as_typed(typed):
    assert count(typed).per_token == LLAMA_3_8B_AT_8K


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("lama3-8b", "Did you mean llama3-8b"),
        ("qwen2-57b", "neither a file nor a preset"),
        ("runs/gpt2", "neither a file nor a preset"),
        ("x" * 5000, "The presets are gpt2, "),
        ("absent/config.json", "Cannot read absent/config.json"),
    ],
    ids=lambda text: text[:20],
)
def test_unknown_names(typed, message):
    with pytest.raises(InputError, match=message):
        count(typed)


def test_flags_override_a_presets_dimensions():
    padded = count("llama3-8b", vocab=128256 + 1000)
    assert padded.per_token == LLAMA_3_8B_AT_8K + 6 * 4096 * 1000


def test_gpt2s_mlp_follows_its_width():
    widened = count("gpt2", layers=48, hidden=1600, heads=25)
    assert widened.per_token == count("gpt2-xl").per_token
    assert not widened.notes


@pytest.mark.parametrize(
    ("name", "flags", "note"),
    [
        ("llama3-8b", {"hidden": 8192, "heads": 64}, "--ffn 14336, --kv-heads 8."),
        ("mixtral-8x7b", {"ffn": 3584}, "--ffn changes nothing"),
        ("deepseek-v3", {"kv_heads": 8}, "--kv-heads changes nothing"),
        ("llama3-8b", {"dense_layers": 4}, "--dense-layers changes nothing"),
        ("vit-b16", {"vocab": 1000}, "--vocab adds no head"),
        ("vit-b16", {"output_dim": 1000}, "counts on every token"),
        ("mixtral-8x7b", {"params": "46.7B", "convention": "6n"}, "3.6 times the 12.9B"),
    ],
)
def test_a_flag_that_may_not_do_what_was_meant_gets_a_note(name, flags, note):
    assert note in " ".join(count(name, **flags).notes)


@pytest.mark.parametrize(
    ("outer", "inner", "has_head"),
    [
        ("LlavaForSequenceClassification", "LlamaForCausalLM", False),
        ("LlavaForConditionalGeneration", "LlamaModel", True),
        ("LlavaLlamaModel", "LlamaModel", True),
        ("LlavaModel", "LlamaForCausalLM", False),
        ("Mistral3Model", "LlamaForCausalLM", False),
        ("LlavaForRewardModel", "LlamaForCausalLM", False),
    ],
)
def test_the_outer_class_decides_the_head(config, outer, inner, has_head):
    text = {**LLAMA_3_8B, "architectures": [inner]}
    flops = count(config({"model_type": "llava", "architectures": [outer], "text_config": text}))
    assert flops.per_token == LLAMA_3_8B_AT_8K - 6 * 4096 * 128256 * (not has_head)


@pytest.mark.parametrize(
    ("model_type", "task"),
    [
        ("paligemma", "PaliGemmaModel"),
        ("llava_next", "LlavaNextModel"),
        ("kimi_k25", "Kimi_K25Model"),
    ],
)
def test_any_bare_wrapper_has_no_head(config, model_type, task):
    values = {"model_type": model_type, "architectures": [task], "text_config": LLAMA_3_8B}
    assert count(config(values)).per_token == LLAMA_3_8B_AT_8K - 6 * 4096 * 128256


def test_blip_2s_bare_class_holds_a_whole_language_model(config):
    values = {"model_type": "blip-2", "architectures": ["Blip2Model"], "text_config": LLAMA_3_8B}
    assert count(config(values)).per_token == LLAMA_3_8B_AT_8K


def test_a_head_given_to_a_bare_model_stays_tied(config):
    tied = {**LLAMA_3_8B, "tie_word_embeddings": True}
    whole = count(config(tied), convention="6n")
    bare = config({**tied, "architectures": ["LlamaModel"]})
    given = count(bare, convention="6n", output_dim=128256)
    assert given.per_token == whole.per_token
    assert "has no head" not in " ".join(given.notes)


def test_an_encoder_decoder_around_a_known_text_model_is_refused(config):
    values = {"model_type": "grounding-dino", "is_encoder_decoder": True, "text_config": LLAMA_3_8B}
    with pytest.raises(InputError, match="is_encoder_decoder"):
        count(config(values))


def test_a_decoder_that_is_made_bidirectional_scores_every_pair(config):
    flops = count(config({**LLAMA_3_8B, "is_causal": False}))
    assert flops.per_token == LLAMA_3_8B_AT_8K + 6 * 32 * 4096 * 8192


def test_a_tie_that_only_the_outer_config_states(config):
    text = {**LLAMA_3_8B, "tie_word_embeddings": False}
    untied, tied = (
        count(
            config({"model_type": "llava", "tie_word_embeddings": tie, "text_config": text}),
            convention="6n",
        )
        for tie in (False, True)
    )
    assert untied.per_token - tied.per_token == 6 * 4096 * 128256


def test_cross_attention_is_refused(config):
    with pytest.raises(InputError, match="add_cross_attention"):
        count(config({**LLAMA_3_8B, "add_cross_attention": True}))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_or_its_folder(config, encoding):
    path = config(LLAMA_3_8B, encoding)
    assert count(path).per_token == count(path.parent).per_token == LLAMA_3_8B_AT_8K


def test_a_nested_config_takes_the_class_defaults_and_says_so(config):
    text = {"model_type": "llama", "num_key_value_heads": 8, "intermediate_size": 14336}
    flops = count(config({"model_type": "llava", "text_config": {**text, "vocab_size": 128256}}))
    assert flops.per_token == LLAMA_3_8B_AT_8K
    assert "lower bound" in flops.notes[0]
    assert "hidden_size = 4096" in flops.notes[1]


def test_mistrals_window_is_on_when_missing_and_off_when_null(config):
    mistral = {**LLAMA_3_8B, "model_type": "mistral"}
    assert count(config({**mistral, "sliding_window": None})).per_token == LLAMA_3_8B_AT_8K
    assert count(config(mistral)).per_token == LLAMA_3_8B_AT_8K - 12 * 32 * 4096 * 1024


@pytest.mark.parametrize("key", sorted(set(LLAMA_3_8B) - {"num_key_value_heads"}))
def test_a_missing_dimension_is_named(config, key):
    with pytest.raises(InputError, match=key):
        count(config({name: value for name, value in LLAMA_3_8B.items() if name != key}))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "mamba2"}, "unknown model_type 'mamba2'"),
        ({"model_type": ["llama"]}, "unknown model_type"),
        ({"model_type": "mixtral"}, "lacks num_experts"),
        ({"hidden_size": -1}, "hidden_size in .* above zero"),
        ({"num_hidden_layers": 10**15}, "limit"),
        ({"layer_types": ["linear_attention"] * 32}, "'linear_attention'"),
        ({"layer_types": 3}, "layer_types"),
    ],
)
def test_bad_configs(config, changes, message):
    with pytest.raises(InputError, match=message):
        count(config({**LLAMA_3_8B, **changes}))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", b'{"model_type": ', "not valid JSON"),
        ("config.json", b"[" * 100_000, "not valid JSON"),
        ("config.json", b"[]", "not a Hugging Face config"),
        ("model.bin", bytes(range(256)), "neither a Hugging Face config.json nor a Megatron log"),
        ("train.log", b"  hidden_size ........ 4096\n", "cut short"),
    ],
    ids=["cut", "deep", "array", "binary", "cut log"],
)
def test_other_files(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        count(tmp_path / name)


@pytest.mark.parametrize("prefix", ["", " 0: ", "[default0]:"])
def test_a_log_gives_the_model_and_the_batch(log, prefix):
    assert count(log(prefix), None).per_step == LLAMA_3_8B_AT_8K * 128 * 8192


def test_a_log_gives_the_layout_where_flags_do_not(log):
    run = with_model_defaults(Settings.parse(model=log(recompute_granularity="full"), gpus=32))
    assert (run.gpus, run.tp, run.pp, run.cp, run.microbatches) == (32, 2, 4, 1, 16)
    assert run.recompute == "full"
    assert with_model_defaults(run) == run


def test_the_vocabulary_can_come_after_the_listing(log):
    padding = " > padded vocab (size: 128100) with 156 dummy tokens (new size: 128256)"
    assert count(log(after=padding, vocab_size=None)).per_token == LLAMA_3_8B_AT_8K
    assert count(log(vocab_size=None), vocab=128256).per_token == LLAMA_3_8B_AT_8K


def test_a_later_run_in_the_log_lends_nothing_and_is_named(log):
    padding = " > padded vocab (size: 32000) with 0 dummy tokens (new size: 32000)"
    flops = count(log(after=log(after=padding, world_size=32, vocab_size=32000).read_text()))
    assert flops.per_token == LLAMA_3_8B_AT_8K
    assert "a later one has world_size 32 in place of 16." in " ".join(flops.notes)
    assert "later" not in " ".join(count(log(after=log().read_text())).notes)


def test_a_restart_gives_the_padding_that_its_first_run_never_printed(log):
    padding = " > padded vocab (size: 128100) with 156 dummy tokens (new size: 128256)"
    restart = log(after=padding, vocab_size=None).read_text()
    assert count(log(after=restart, vocab_size=None)).per_token == LLAMA_3_8B_AT_8K


def test_query_groups_apply_only_when_switched_on(log):
    flops = count(log(group_query_attention=False))
    assert flops.per_token == LLAMA_3_8B_AT_8K + 6 * 32 * 2 * 4096 * 128 * (32 - 8)


def test_a_deepseek_v3_log(log):
    path = log(
        num_layers=61,
        hidden_size=7168,
        num_attention_heads=128,
        ffn_hidden_size=18432,
        padded_vocab_size=129280,
        multi_latent_attention=True,
        q_lora_rank=1536,
        kv_lora_rank=512,
        qk_head_dim=128,
        qk_pos_emb_head_dim=64,
        v_head_dim=128,
        num_experts=256,
        moe_router_topk=8,
        moe_ffn_hidden_size=2048,
        moe_shared_expert_intermediate_size=2048,
        moe_layer_freq=[0] * 3 + [1] * 58,
        mtp_num_layers=1,
    )
    assert count(path, 4096).per_token == 259_992_059_904


def test_a_switch_stays_off_whatever_follows_on_its_line(log):
    clean = count(log(swiglu=False)).per_token
    assert count(log(swiglu="False [repeated 7x across cluster]")).per_token == clean
    assert clean == LLAMA_3_8B_AT_8K - 6 * 32 * 4096 * 14336


def test_a_logs_window(log):
    flops = count(log(window_size=(4095, 0), window_attn_skip_freq=4))
    assert flops.per_token == LLAMA_3_8B_AT_8K - 12 * 24 * 4096 * 1024


@pytest.mark.parametrize(
    ("changes", "extra"),
    [
        ({"hybrid_attention_ratio": 0.0, "hybrid_mlp_ratio": 0.0, "decoder_seq_length": None}, 0),
        ({"swiglu": False, "glu_activation": "swiglu"}, 0),
        ({"attention_head_type": "multiquery"}, -6 * 32 * 2 * 4096 * 7 * 128),
    ],
)
def test_keys_of_other_versions(log, changes, extra):
    assert count(log(**changes)).per_token == count(log()).per_token + extra


@pytest.mark.parametrize(
    ("changes", "note"),
    [({"moe_layer_recompute": True}, "lower bound"), ({"train_type": "lora"}, "--lora-rank")],
)
def test_what_a_log_sets_and_the_count_leaves_out_is_noted(log, changes, note):
    assert note in " ".join(count(log(**changes)).notes)


def test_uneven_stages_have_no_shares(log):
    assert count(log()).stage_shares(4) is not None
    assert count(log(decoder_last_pipeline_num_layers=5)).stage_shares(4) is None


def test_partial_recomputation_is_not_taken_for_full(log):
    flops = count(
        log(recompute_granularity="full", recompute_method="block", recompute_num_layers=2)
    )
    assert flops.hardware_per_token == flops.per_token
    assert any("lower bound" in note for note in flops.notes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"hybrid_override_pattern": "M-M*-"}, "hybrid_override_pattern"),
        ({"hybrid_attention_ratio": 0.08}, "hybrid_attention_ratio"),
        ({"spec": ["megatron.core.models.mamba.mamba_layer_specs"]}, "sets spec"),
        ({"decoder_seq_length": 2048, "seq_length": 576}, "decoder_seq_length"),
        ({"num_experts": [8]}, "num_experts as a list"),
        ({"num_layers": None}, "lacks num_layers"),
        ({"vocab_size": None}, "--vocab"),
        ({"num_experts": 8, "moe_layer_freq": [0, 1]}, "lists 2 layers"),
    ],
)
def test_bad_logs(log, changes, message):
    with pytest.raises(InputError, match=message):
        count(log(**changes))


def test_under_a_batch_schedule_the_listed_batch_is_not_taken(log):
    def batch(schedule):
        path = log(step_batch_size_schedule=schedule)
        return with_model_defaults(Settings.parse(model=path)).global_batch

    assert (batch("0:768 250B:1536"), batch("0:768")) == (None, 768)


def test_custom_code_under_a_known_type_is_counted_by_its_own_keys(config):
    sizes = {"num_hidden_layers": 2, "hidden_size": 64, "num_attention_heads": 4, "vocab_size": 99}
    sizes |= {"intermediate_size": 256, "max_position_embeddings": 8192}

    def added(model_type, **own):
        plain = {**sizes, "model_type": model_type}
        return count(config(plain | own)).per_token - count(config(plain)).per_token

    assert added("bert", feed_forward_type="geglu") == 6 * 2 * 64 * 256
    assert added("bert", feed_forward_type="original") == 0
    assert added("gpt2", attention_head_type="multiquery") == -6 * 2 * 2 * 64 * (64 - 16)
    with pytest.raises(InputError, match="draft_vocab_size"):
        added("llama", draft_vocab_size=32)


@pytest.mark.parametrize(
    ("values", "note"),
    [
        ({**LLAMA_3_8B, "auto_map": {"AutoModel": "own.Model"}}, "code of its own"),
        ({"model_type": "voxtral", "text_config": LLAMA_3_8B, "audio_config": {}}, "with audio,"),
        ({"model_type": "llava", "text_config": LLAMA_3_8B}, "with images,"),
        ({**LLAMA_3_8B, "quantization_config": {"load_in_4bit": True}}, "--lora-rank"),
    ],
)
def test_what_a_config_sets_and_the_count_leaves_out_is_noted(config, values, note):
    assert note in " ".join(count(config(values)).notes)


def test_a_folder_with_adapters_asks_for_their_rank(config, tmp_path):
    (tmp_path / "adapter_config.json").write_text('{"peft_type": "LORA", "r": 16}')
    with pytest.raises(InputError, match="their base model"):
        count(tmp_path)
    config(LLAMA_3_8B)
    assert "Without --lora-rank" in " ".join(count(tmp_path).notes)
    assert "Without --lora-rank" not in " ".join(count(tmp_path, lora_rank=16).notes)


def test_more_layers_do_not_all_get_experts_where_only_some_have_them(log):
    path = log(num_experts=8, moe_layer_freq=2)
    with pytest.raises(InputError, match="--dense-layers"):
        count(path, layers=64)
    deeper = count(path, layers=64, dense_layers=32).per_token
    assert deeper == count(log(num_experts=8, moe_layer_freq=2, num_layers=64)).per_token


def test_a_log_may_begin_with_json(log):
    path = log()
    path.write_text('{"event": "start"}\n' + path.read_text())
    assert count(path).per_token == count(log()).per_token
