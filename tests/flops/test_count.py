"""Conventions, masks, dimension flags and pipeline stages, against figures worked out by hand."""

import pytest

from traceutil import InputError
from traceutil.flops.model.count import model_flops
from traceutil.settings.declared import Settings

# Each layer has 12 × 64² = 49,152 weights, and the head has 64,000.
SMALL = {"layers": 4, "hidden": 64, "heads": 4, "ffn": 256, "mlp": "plain", "vocab": 1000}
LAYER, HEAD = 49_152, 64_000


def count(**raw):
    return model_flops(Settings.parse(**raw))


def small(**raw):
    return count(**{**SMALL, "seq_len": 128, **raw})


@pytest.mark.parametrize(
    ("convention", "at_8k", "at_128k"),
    [
        ("exact", 51.47, 148.11),
        ("megatron", 51.47, 148.11),
        ("palm", 57.91, 251.19),
        ("6n", 48.18, 48.18),
    ],
)
def test_llama_3_under_each_convention(convention, at_8k, at_128k):
    for seq_len, gflop in [("8k", at_8k), ("128k", at_128k)]:
        flops = count(model="llama3-8b", seq_len=seq_len, convention=convention)
        assert flops.per_token / 1e9 == pytest.approx(gflop, abs=0.005)


def test_figures_for_a_step():
    flops = small(global_batch=10)
    weights, scores = 6 * (4 * LAYER + HEAD), 12 * 4 * 64 * 128
    assert flops.per_step == 1280 * (weights + scores / 2)
    assert flops.palm_per_token == weights + scores
    assert flops.attention_share == pytest.approx(scores / 2 / (weights + scores / 2))
    assert small().per_step is None


def test_a_vit_from_its_dimensions():
    sizes = {"layers": 12, "hidden": 384, "heads": 8, "ffn": 1536, "mlp": "plain"}
    flops = count(**sizes, input_dim=1280, output_dim=1280, seq_len=4050, global_batch=16)
    assert flops.per_step == pytest.approx(23.15e12, abs=0.005e12)
    assert any("unmasked" in note for note in flops.notes)


@pytest.mark.parametrize(
    ("flags", "mean_keys"),
    [
        ({"causal": False}, 128),
        ({"sliding_window": 32}, 28),
        ({"sliding_window": 500}, 64),
        ({"sliding_window": 32, "sliding_layers": 1}, (28 + 3 * 64) / 4),
        ({"doc_lengths": "32 96"}, 40),
        ({"doc_lengths": "[32, 96]"}, 40),
        ({"doc_lengths": "32 96", "causal": False}, 80),
        ({"doc_lengths": "32 96", "sliding_window": 32}, (512 + 2560) / 128),
        ({"doc_lengths": "160"}, (8192 + 512) / 160),
        ({"doc_lengths": "32", "sliding_window": 8, "convention": "palm"}, 128),
        ({"doc_lengths": "32", "sliding_window": 8, "convention": "megatron"}, 64),
    ],
)
def test_masks(flags, mean_keys):
    assert small(**flags).components["attention_scores"] == pytest.approx(12 * 4 * 64 * mean_keys)


def test_frozen_weights_skip_one_of_three_products():
    assert small(frozen=True).per_token == 4 * (4 * LAYER + HEAD) + 12 * 4 * 64 * 64


def test_selective_recomputation_repeats_the_forward_scores():
    flops = small(recompute="selective")
    assert flops.hardware_per_token - flops.per_token == 4 * 4 * 64 * 64


def test_undeclared_multi_token_prediction_is_pointed_out():
    assert "--mtp-layers 1" in count(model="deepseek-v3", seq_len="4k").notes[0]
    assert not count(model="deepseek-v3", seq_len="4k", mtp_layers=0).notes


def test_parameters_alone():
    flops = count(params="7B", seq_len="2k", global_batch=4)
    assert (flops.convention, flops.per_step, flops.palm_per_token) == ("6n", 42e9 * 8192, None)
    assert "estimate" in flops.notes[0]
    assert flops.stage_shares(2) is None


def test_parameters_never_change_the_exact_count():
    assert small(params="1M").per_token == small().per_token


def test_no_model():
    assert count(seq_len=128, global_batch=4, causal=True) is None


def test_the_last_stage_holds_the_head():
    layer = 6 * LAYER + 12 * 64 * 64
    total = 4 * layer + 6 * HEAD
    assert small().stage_shares(2) == pytest.approx([2 * layer / total, 1 - 2 * layer / total])
    assert small().stage_shares(3) is None


def test_interleaving_spreads_the_dense_layers():
    moe = {"top_k": 1, "expert_ffn": 64, "dense_layers": 2, "output_dim": 0}
    first, last = small(**moe).stage_shares(2)
    assert first > last
    assert small(**moe, virtual_stages=2).stage_shares(2) == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"mlp": None, "vocab": None}, "lack --mlp, --vocab"),
        ({"seq_len": None}, "--seq-len"),
        ({"heads": 5}, "--head-dim"),
        ({"kv_heads": 3}, "3 key/value heads"),
        ({"experts": 8}, "--top-k"),
        ({"top_k": 2}, "--expert-ffn"),
        ({"experts": 2, "top_k": 4, "expert_ffn": 8}, "cannot use 4"),
        ({"dense_layers": 5}, "--dense-layers 5"),
        ({"sliding_layers": 2}, "--sliding-window"),
        ({"kv_latent": 16}, "--rope-dim"),
        ({"layers": 10**12}, "limit"),
        ({"forward_only": True, "recompute": "full"}, "backward pass"),
        ({"lora_targets": "qv"}, "--lora-rank"),
        ({"params": 7}, "write 7B"),
        ({**dict.fromkeys(SMALL), "params": "7B", "convention": "palm"}, "only 6n"),
    ],
)
def test_refusals(flags, message):
    with pytest.raises(InputError, match=message):
        small(**flags)
