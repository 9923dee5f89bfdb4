"""A model, and the run's sizes, from the arguments that Megatron-LM lists in its log."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

from traceutil.errors import InputError
from traceutil.flops.model.architecture import Architecture, layer_numbers, not_countable
from traceutil.settings.declared import Recompute, Settings
from traceutil.settings.quantities import parse_count, parse_count_or_zero

LISTING_END = "end of arguments"
# A launcher may put a rank or a time before each line.
_ARGUMENT = re.compile(r"(?<!\S)([a-z]\w*) \.{3,} (.*)")
_SWITCH = re.compile("False|None|True")  # which another rank's output may follow on its line
_PADDED_VOCAB = re.compile(r"padded vocab \(size: \d+\) with \d+ dummy tokens \(new size: (\d+)\)")
_SCHEDULE = "step_batch_size_schedule"
_UNSET = ("None", "False", "0", "0.0", "[]", "")
_NOT_COUNTABLE = (
    "attention_output_gate",
    "decoder_num_layers",
    "experimental_attention_variant",
    "freeze_LM",
    "heterogeneous_layers_config_path",
    "hybrid_attention_ratio",
    "hybrid_layer_pattern",
    "hybrid_mlp_ratio",
    "hybrid_override_pattern",
    "is_hybrid_model",
    "linear_attention_freq",
    "moe_latent_size",
)
# What a run may change when it restarts, or another run that writes to the same log.
_OF_A_RUN = (
    *("world_size", "global_batch_size", "seq_length", "recompute_granularity"),
    *(f"{kind}_parallel_size" for kind in ("tensor_model", "pipeline_model", "context")),
    *("num_layers", "hidden_size", "ffn_hidden_size", "num_experts"),
)
_OF_A_VOCAB = (
    *("vocab_size", "tokenizer_type", "tokenizer_model", "tensor_model_parallel_size"),
    *("num_layers", "hidden_size"),
)
_UNEVEN_STAGES = (
    "account_for_embedding_in_pipeline_split",
    "account_for_loss_in_pipeline_split",
    "decoder_first_pipeline_num_layers",
    "decoder_last_pipeline_num_layers",
    "pipeline_model_parallel_layout",
    "standalone_embedding_stage",
)


@dataclass(frozen=True)
class MegatronLog:
    name: str
    arguments: Mapping[str, str]
    later_runs: Sequence[Mapping[str, str]] = ()

    @classmethod
    def parse(cls, text: str, name: str) -> Self:
        """Reads the first listing: a log that spans restarts repeats it."""
        listing, *later = text.split(LISTING_END)
        arguments = _listed(listing)
        if not arguments:
            raise InputError(
                f"{name} is neither a Hugging Face config.json nor a Megatron log that lists its "
                "arguments. Only the log of rank 0 lists them."
            )
        # In a sorted listing that is cut short, switches such as swiglu would read as off.
        if not later and "world_size" not in arguments:
            raise InputError(f"{name} is cut short. Give it up to the line '{LISTING_END}'.")
        runs = [_listed(each) for each in later[:-1]]
        # A run may die before it prints the padding, which its restart then does.
        alike = [all(run.get(key) == arguments.get(key) for key in _OF_A_VOCAB) for run in runs]
        if padded := _PADDED_VOCAB.search("".join([listing, *compress(later, [True, *alike])])):
            arguments["padded_vocab_size"] = padded[1]
        return cls(name, arguments, runs)

    def architecture(self) -> Architecture:
        for key in self._not_countable():
            raise not_countable(self.name, key)
        is_grouped = self._is_set("group_query_attention")
        groups = self._optional("num_query_groups" if is_grouped else "num_key_value_heads")
        if self.arguments.get("attention_head_type") == "multiquery":
            groups = 1
        positions = self.arguments.get("position_embedding_type") == "learned_absolute"
        model = Architecture(
            name=self.name,
            layers=len(layer_numbers(self._size("num_layers"))),
            hidden=self._size("hidden_size"),
            heads=self._size("num_attention_heads"),
            kv_heads=groups,
            head_dim=self._optional("kv_channels"),
            ffn=self._optional("ffn_hidden_size") or 0,
            gated=any(map(self._is_set, ("swiglu", "quick_geglu", "glu_activation"))),
            vocab=self._padded_vocab(),
            tied=not self._is_set("untie_embeddings_and_output_weights"),
            learned_positions=positions * (self._optional("max_position_embeddings") or 0),
            even_stages=not any(map(self._is_set, _UNEVEN_STAGES)),
            sign_of_adapters="The run trains adapters"
            * (self.arguments.get("train_type") == "lora"),
            notes=self._notes(),
        )
        return self._with_window(self._with_experts(self._with_latent_attention(model)))

    def fill(self, given: Settings) -> Settings:
        """The settings, with the log's values for those that were not given."""
        mtp_layers = self._optional("mtp_num_layers")
        virtual_stages = self._optional("virtual_pipeline_model_parallel_size")
        run = replace(
            given,
            global_batch=given.global_batch or self._global_batch(),
            seq_len=given.seq_len or self._optional("seq_length"),
            gpus=given.gpus or self._optional("world_size"),
            tp=given.tp or self._optional("tensor_model_parallel_size"),
            pp=given.pp or self._optional("pipeline_model_parallel_size"),
            cp=given.cp or self._optional("context_parallel_size"),
            ep=given.ep or self._optional("expert_model_parallel_size"),
            virtual_stages=given.virtual_stages or virtual_stages,
            mtp_layers=mtp_layers if given.mtp_layers is None else given.mtp_layers,
            recompute=given.recompute or (None if given.forward_only else self._recompute()),
        )
        return replace(run, microbatches=run.microbatches or self._microbatches(run))

    def _not_countable(self) -> Iterator[str]:
        yield from filter(self._is_set, _NOT_COUNTABLE)
        if "mamba" in self.arguments.get("spec", ""):
            yield "spec"
        # Megatron-DeepSpeed lists its experts, and places and routes them by keys of its own.
        if re.fullmatch(r"\[(?!1\]).+\]", self.arguments.get("num_experts", "")):
            yield "num_experts as a list"
        # With images, seq_length is that of the vision encoder.
        if self._optional("decoder_seq_length") not in (None, self._optional("seq_length")):
            yield "decoder_seq_length"

    def _global_batch(self) -> int | None:
        """Under a schedule the listed batch is only a placeholder, and the one in use may vary."""
        if not self._is_set(_SCHEDULE):
            return self._optional("global_batch_size")
        sizes = set(re.findall(r":\s*(\d{1,9})\b", self.arguments[_SCHEDULE]))
        return int(sizes.pop()) if len(sizes) == 1 else None

    def _microbatches(self, run: Settings) -> int | None:
        micro_batch = self._optional("micro_batch_size")
        if not (micro_batch and run.global_batch and run.gpus):
            return None
        gpus_a_replica = (run.tp or 1) * (run.pp or 1) * (run.cp or 1)
        count, left_over = divmod(run.global_batch * gpus_a_replica, micro_batch * run.gpus)
        return None if left_over else count

    def _recompute(self) -> Recompute | None:
        granularity = self.arguments.get("recompute_granularity")
        if granularity == "selective":
            modules = self.arguments.get("recompute_modules", "None")
            return "selective" if modules == "None" or "core_attn" in modules else None
        is_full = granularity == "full" or self._is_set("checkpoint_activations")
        return "full" if is_full and not self._recomputes_some_layers() else None

    def _recomputes_some_layers(self) -> bool:
        if self.arguments.get("recompute_method") != "block":
            return False
        chunks = math.prod(
            self._optional(prefix + "pipeline_model_parallel_size") or 1
            for prefix in ("", "virtual_")
        )
        return (self._optional("recompute_num_layers") or 0) * chunks < self._size("num_layers")

    def _notes(self) -> tuple[str, ...]:
        notes = ["The log is taken to be of a causal decoder, unless --no-causal is given."]
        modules = re.findall(r"'(\w+)'", self.arguments.get("recompute_modules", ""))
        is_selective = self.arguments.get("recompute_granularity") == "selective"
        others = self._is_set("moe_layer_recompute") or (
            is_selective and set(modules) - {"core_attn"}
        )
        if others or self._recomputes_some_layers():
            notes.append("The run recomputes parts that are not counted: HFU is a lower bound.")
        if self._is_set("rampup_batch_size"):
            notes.append("The batch ramps up. For an early step, give --global-batch.")
        if self._is_set(_SCHEDULE) and self._global_batch() is None:
            notes.append(
                f"The batch follows the schedule {self.arguments[_SCHEDULE]}, so only "
                "--global-batch can say which one these steps have."
            )
        if any(map(self._is_set, ("reset_attention_mask", "dataloader_inter_document_masking"))):
            notes.append("The run masks between documents, which only --doc-lengths accounts for.")
        changes = {
            key: f"{key} {run[key]} in place of {self.arguments.get(key)}"
            for run in self.later_runs
            for key in _OF_A_RUN
            if key in run and run[key] != self.arguments.get(key)
        }
        if changes:
            notes.append(
                f"The log's first run is used, and a later one has {', '.join(changes.values())}. "
                "For that one, give only its part of the log."
            )
        return tuple(notes)

    def _padded_vocab(self) -> int:
        if padded := self._optional("padded_vocab_size"):
            return padded
        multiple = self._optional("make_vocab_size_divisible_by") or 1
        multiple *= self._optional("tensor_model_parallel_size") or 1
        return math.ceil((self._optional("vocab_size") or 0) / multiple) * multiple

    def _with_latent_attention(self, model: Architecture) -> Architecture:
        if not self._is_set("multi_latent_attention"):
            return model
        return replace(
            model,
            head_dim=self._size("qk_head_dim") + self._size("qk_pos_emb_head_dim"),
            v_head_dim=self._size("v_head_dim"),
            rope_dim=self._size("qk_pos_emb_head_dim"),
            q_latent=self._optional("q_lora_rank") or 0,
            kv_latent=self._size("kv_lora_rank"),
        )

    def _with_experts(self, model: Architecture) -> Architecture:
        # Megatron-DeepSpeed lists one expert for a dense model.
        if not self._is_set("num_experts") or self.arguments["num_experts"] == "[1]":
            return model
        sparse = self._listed_layers("moe_layer_freq", model.layers)
        if sparse is None:
            sparse = frozenset(range(0, model.layers, self._optional("moe_layer_freq") or 1))
        return replace(
            model,
            experts=self._size("num_experts"),
            top_k=self._size("moe_router_topk"),
            expert_ffn=self._optional("moe_ffn_hidden_size") or model.ffn,
            shared_ffn=self._optional("moe_shared_expert_intermediate_size") or 0,
            dense=frozenset(range(model.layers)) - sparse,
        )

    def _with_window(self, model: Architecture) -> Architecture:
        earlier_keys = re.match(r"[(\[](\d{1,18}),", self.arguments.get("window_size", ""))
        if not earlier_keys:
            return model
        windowed = self._listed_layers("window_attn_skip_freq", model.layers)
        if windowed is None:
            period = self._optional("window_attn_skip_freq")
            windowed = frozenset(i for i in range(model.layers) if not period or (i + 1) % period)
        return replace(model, sliding_window=int(earlier_keys[1]) + 1, windowed=windowed)

    def _listed_layers(self, key: str, layers: int) -> frozenset[int] | None:
        """The layers marked 1, if the argument is a list."""
        text = self.arguments.get(key, "")
        if not text.startswith("["):
            return None
        where = f"{key} in {self.name}"
        marks = [parse_count_or_zero(mark, where) for mark in text.strip("[]").split(",")]
        if len(marks) != layers:
            raise InputError(f"{where} lists {len(marks)} layers, but the model has {layers}.")
        return frozenset(layer for layer, mark in enumerate(marks) if mark)

    def _is_set(self, key: str) -> bool:
        return self.arguments.get(key, "") not in _UNSET

    def _optional(self, key: str) -> int | None:
        return self._size(key) if self._is_set(key) else None

    def _size(self, key: str) -> int:
        if not self._is_set(key):
            raise InputError(f"{self.name} lacks {key}. Give a log with the whole argument list.")
        return parse_count(self.arguments[key], f"{key} in {self.name}")


def _listed(listing: str) -> dict[str, str]:
    return {
        key: switch[0] if (switch := _SWITCH.match(value)) else value.strip()
        for key, value in _ARGUMENT.findall(listing)
    }
