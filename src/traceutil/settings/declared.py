"""Everything that a user can say about a run.

Each field is declared once, and gives a flag, a key of the settings file and a Python keyword.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from traceutil.errors import InputError
from traceutil.settings.toml_file import beside, read_settings_file
from traceutil.settings.value_types import (
    AMOUNT,
    COUNT,
    COUNT_OR_ZERO,
    FILE,
    FLOPS,
    LENGTH,
    LENGTHS,
    NAME,
    NAME_OR_FILE,
    NUMBER,
    RANGE,
    REGEX,
    RUN_LENGTH,
    SWITCH,
    TFLOPS,
    Group,
    Setting,
    declared_in,
    flag,
    one_of,
    suggestion,
)
from traceutil.system.paths import as_path, as_typed
from traceutil.system.text import read_text

Window = Literal["steps", "all"]
Convention = Literal["exact", "palm", "megatron", "6n"]
Recompute = Literal["none", "selective", "full"]
LoraTargets = Literal["all", "attention", "qv"]
Mlp = Literal["plain", "gated"]
StepRange = tuple[int | None, int | None]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A run as the user described it. None means not given."""

    config: Path | None = field(default=None, compare=False)  # the file that these came from
    # Shared by every copy of these settings: see `read`.
    texts: dict[Path, str] = field(default_factory=dict, compare=False, repr=False)

    window: Annotated[
        Window,
        Setting(one_of(Window), Group.WINDOW, "steps (default), or all: first activity to last."),
    ] = "steps"
    steps: Annotated[
        StepRange | None,
        Setting(RANGE, Group.WINDOW, "Keep the steps from A up to, not including, B."),
    ] = None
    step_pattern: Annotated[
        str | None, Setting(REGEX, Group.WINDOW, "The name of the ranges that mark steps.")
    ] = None
    num_steps: Annotated[
        int | None, Setting(COUNT, Group.WINDOW, "Steps in a trace that has no markers.")
    ] = None
    phase_pattern: Annotated[
        str | None, Setting(REGEX, Group.WINDOW, "Ranges to take as the phases of --by phase.")
    ] = None
    logged_step_ms: Annotated[
        float | None, Setting(NUMBER, Group.WINDOW, "The step time without the profiler.")
    ] = None

    flops_per_step: Annotated[
        float | None, Setting(FLOPS, Group.MODEL, "For the whole job, such as 23.15T.")
    ] = None
    model: Annotated[
        str | None, Setting(NAME_OR_FILE, Group.MODEL, "A preset, a config.json or a Megatron log.")
    ] = None
    params: Annotated[
        float | None, Setting(AMOUNT, Group.MODEL, "Parameters that a token uses, such as 7B.")
    ] = None
    global_batch: Annotated[
        int | None, Setting(LENGTH, Group.MODEL, "Sequences a step, over all GPUs.")
    ] = None
    seq_len: Annotated[
        int | None, Setting(LENGTH, Group.MODEL, "Tokens a sequence; 8k is 8192.")
    ] = None
    gpus: Annotated[int | None, Setting(COUNT, Group.MODEL, "GPUs in the whole job.")] = None
    convention: Annotated[
        Convention | None,
        Setting(one_of(Convention), Group.MODEL, "exact (default), palm, megatron or 6n."),
    ] = None
    causal: Annotated[bool | None, Setting(SWITCH, Group.MODEL, "Whether attention is causal.")] = (
        None
    )

    gpu: Annotated[str | None, Setting(NAME, Group.HARDWARE, "The GPU, such as 'H100 SXM'.")] = None
    peak_tflops: Annotated[
        float | None, Setting(TFLOPS, Group.HARDWARE, "One GPU's dense peak, which divides MFU.")
    ] = None
    precision: Annotated[
        str | None, Setting(NAME, Group.HARDWARE, "Take the peak of this precision, not of bf16.")
    ] = None
    sustained_tflops: Annotated[
        float | None, Setting(TFLOPS, Group.HARDWARE, "The best rate that one GPU reaches.")
    ] = None

    tp: Annotated[int | None, Setting(COUNT, Group.LAYOUT, "Tensor-parallel size.")] = None
    pp: Annotated[int | None, Setting(COUNT, Group.LAYOUT, "Pipeline-parallel size.")] = None
    cp: Annotated[int | None, Setting(COUNT, Group.LAYOUT, "Context-parallel size.")] = None
    ep: Annotated[int | None, Setting(COUNT, Group.LAYOUT, "Expert-parallel size.")] = None
    microbatches: Annotated[
        int | None, Setting(COUNT, Group.LAYOUT, "Microbatches a step in one pipeline.")
    ] = None
    virtual_stages: Annotated[
        int | None, Setting(COUNT, Group.LAYOUT, "Interleaved pipeline chunks on one GPU.")
    ] = None
    link_gbs: Annotated[
        float | None, Setting(NUMBER, Group.LAYOUT, "One GPU's link bandwidth, in GB/s one way.")
    ] = None

    gpu_hour_cost: Annotated[
        float | None, Setting(NUMBER, Group.ANALYSIS, "The price of one GPU for an hour.")
    ] = None
    run_length: Annotated[
        timedelta | int | None,
        Setting(RUN_LENGTH, Group.ANALYSIS, "The whole run: 36h, 10d or 100k steps."),
    ] = None
    kernel_rules: Annotated[
        Path | None, Setting(FILE, Group.ANALYSIS, "Your own rules for classifying kernels.")
    ] = None

    forward_only: Annotated[bool, Setting(SWITCH, Group.TRAINING, "No backward pass.")] = False
    frozen: Annotated[
        bool, Setting(SWITCH, Group.TRAINING, "The model's weights get no gradient.")
    ] = False
    lora_rank: Annotated[
        int | None, Setting(COUNT, Group.TRAINING, "Train adapters of this rank; implies --frozen.")
    ] = None
    lora_targets: Annotated[
        LoraTargets | None,
        Setting(one_of(LoraTargets), Group.TRAINING, "all (default), attention or qv."),
    ] = None
    recompute: Annotated[
        Recompute | None,
        Setting(one_of(Recompute), Group.TRAINING, "none, selective (the scores) or full."),
    ] = None
    doc_lengths: Annotated[
        tuple[int, ...] | None,
        Setting(LENGTHS, Group.TRAINING, "Lengths of packed documents: '512 1k 2560'."),
    ] = None
    mtp_layers: Annotated[
        int | None, Setting(COUNT_OR_ZERO, Group.TRAINING, "Multi-token-prediction layers trained.")
    ] = None

    layers: Annotated[int | None, Setting(COUNT, Group.DIMENSIONS, "Transformer layers.")] = None
    hidden: Annotated[int | None, Setting(LENGTH, Group.DIMENSIONS, "Hidden size.")] = None
    heads: Annotated[int | None, Setting(COUNT, Group.DIMENSIONS, "Query heads.")] = None
    kv_heads: Annotated[
        int | None, Setting(COUNT, Group.DIMENSIONS, "Key/value heads; default: --heads.")
    ] = None
    head_dim: Annotated[
        int | None, Setting(COUNT, Group.DIMENSIONS, "Query and key size; default: hidden / heads.")
    ] = None
    v_head_dim: Annotated[
        int | None, Setting(COUNT, Group.DIMENSIONS, "Value size; default: --head-dim.")
    ] = None
    ffn: Annotated[int | None, Setting(LENGTH, Group.DIMENSIONS, "Width of a dense MLP.")] = None
    mlp: Annotated[
        Mlp | None, Setting(one_of(Mlp), Group.DIMENSIONS, "plain (two matrices) or gated (three).")
    ] = None
    vocab: Annotated[
        int | None, Setting(COUNT, Group.DIMENSIONS, "Vocabulary size, with any padding.")
    ] = None
    input_dim: Annotated[
        int | None,
        Setting(COUNT, Group.DIMENSIONS, "Inputs a token, such as a ViT patch's values."),
    ] = None
    output_dim: Annotated[
        int | None,
        Setting(COUNT_OR_ZERO, Group.DIMENSIONS, "Outputs a token, if not --vocab; 0: no head."),
    ] = None
    sliding_window: Annotated[
        int | None, Setting(LENGTH, Group.DIMENSIONS, "Keys in an attention window.")
    ] = None
    sliding_layers: Annotated[
        int | None,
        Setting(COUNT_OR_ZERO, Group.DIMENSIONS, "Layers with that window; default: all."),
    ] = None
    experts: Annotated[
        int | None, Setting(COUNT, Group.DIMENSIONS, "Routed experts in a layer.")
    ] = None
    top_k: Annotated[
        int | None, Setting(COUNT, Group.DIMENSIONS, "Routed experts that a token uses.")
    ] = None
    expert_ffn: Annotated[
        int | None, Setting(LENGTH, Group.DIMENSIONS, "Width of a routed expert.")
    ] = None
    shared_ffn: Annotated[
        int | None, Setting(COUNT_OR_ZERO, Group.DIMENSIONS, "Total width of the shared experts.")
    ] = None
    dense_layers: Annotated[
        int | None, Setting(COUNT_OR_ZERO, Group.DIMENSIONS, "Leading layers without experts.")
    ] = None
    q_latent: Annotated[
        int | None, Setting(COUNT, Group.DIMENSIONS, "Latent attention: the queries' rank.")
    ] = None
    kv_latent: Annotated[
        int | None,
        Setting(COUNT, Group.DIMENSIONS, "Latent attention: the keys' and values' rank."),
    ] = None
    rope_dim: Annotated[
        int | None, Setting(COUNT, Group.DIMENSIONS, "Latent attention: rotary part of --head-dim.")
    ] = None

    @classmethod
    def parse(cls, config: str | Path | None = None, **raw: object) -> Self:
        """Builds settings from values as typed. Those that are not None override the TOML file."""
        path = as_typed(as_path(config, "A settings file")) if config else None
        values: dict[str, Any] = dict(_from_file(path)) if path else {}
        for name, value in raw.items():
            setting = _declared(name, "")
            if value is not None:
                values[name] = setting.kind.parse(value, flag(name))
        return cls(config=path, **values)

    def overridden_by(self, config: str | os.PathLike[str] | None) -> Self:
        if config is None:
            return self
        path = as_typed(as_path(config, "A settings file"))
        values: dict[str, Any] = dict(_from_file(path))
        return replace(self, config=path, **values)

    @property
    def why_no_steps(self) -> str:
        return "--window all has no steps" if self.window == "all" else "No steps were found"

    def read(self, path: Path) -> str:
        """A file that a setting names. It is read once, since it may be a pipe."""
        if path not in self.texts:
            self.texts[path] = read_text(path)
        return self.texts[path]

    def input_files(self) -> list[Path]:
        """Every file that these settings may read, and that no output may replace."""
        model = [Path(self.model), Path(self.model, "config.json")] if self.model else []
        return [path for path in (self.config, self.kernel_rules, *model) if path]


DECLARED = declared_in(Settings)
# The ranks' analysis is shown only these, so it can depend on nothing that its cache key lacks.
RANK_SETTINGS = (
    *("window", "steps", "step_pattern", "num_steps", "phase_pattern", "kernel_rules"),
    *("causal", "doc_lengths", "cp"),
)


_NO_KEYWORD = {
    "no_cache": "cache=False",
    "no_causal": "causal=False",
    "speedups": "whatif's speedup",
    "by": "the result's by()",
    "format": "the result's render()",
}


def _declared(name: str, where: str) -> Setting:
    if name in _NO_KEYWORD and not where:
        raise InputError(f"Unknown setting {name!r}. Use {_NO_KEYWORD[name]}.")
    if name not in DECLARED:
        # `flops --step-ms` is no setting, and looks most like one that means something else.
        meant = "logged_step_ms" if name == "step_ms" else name
        raise InputError(f"Unknown setting {name!r}{where}.{suggestion(meant, DECLARED)}")
    return DECLARED[name]


def _from_file(path: Path) -> Iterator[tuple[str, object]]:
    seen = set()
    for key, value in read_settings_file(path).items():
        if isinstance(value, dict):
            raise InputError(f"{path} has a table [{key}]. Put all settings at the top level.")
        name = key.lower().replace("-", "_")
        if name in seen:
            raise InputError(f"{path} sets {name} twice. Keep one.")
        seen.add(name)
        kind = _declared(name, f" in {path}").kind
        if kind in (FILE, NAME_OR_FILE) and isinstance(value, str):
            value = beside(path, value, may_be_name=kind is NAME_OR_FILE)
        yield name, kind.parse(value, f"{key} in {path}")
