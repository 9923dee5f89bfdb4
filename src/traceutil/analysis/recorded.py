"""Completes the user's settings with what the traces recorded of their job."""

from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import Struct

from traceutil.db.build import Build
from traceutil.errors import InputError
from traceutil.flops.model.count import ModelFlops, model_flops
from traceutil.flops.model.megatron import MegatronLog
from traceutil.results.document import Notice
from traceutil.settings.declared import Settings
from traceutil.settings.value_types import flag

_SOURCE = "Megatron's command line"
_LISTING = Path("recorded arguments.log")  # not on disk: Settings.texts holds it
_SHOWN = ("global_batch", "seq_len", "gpus", "tp", "pp", "cp", "ep")


class _Recorded(Struct):
    logged_step_ms: float | None
    logged_host_ms: float | None
    model_arguments: str | None
    has_steps: bool
    chosen_ratio: float | None
    gpus: int
    job_gpus: int | None


@dataclass(frozen=True)
class Completed:
    settings: Settings
    model: ModelFlops | None
    notes: list[Notice]
    host_ms: float | None = None  # of a step without the profiler
    chosen_ratio: float | None = None  # if --steps leaves some out, a step's time over theirs


def completed(build: Build, settings: Settings, model: ModelFlops | None) -> Completed:
    """A flag always wins over the trace."""
    [recorded] = build.fetch("job/recorded", _Recorded)
    if settings.step_pattern or settings.num_steps:
        return _with_command_line(recorded, settings, model)
    settings = replace(settings, logged_step_ms=settings.logged_step_ms or recorded.logged_step_ms)
    known = _with_command_line(recorded, settings, model)
    return replace(known, host_ms=recorded.logged_host_ms, chosen_ratio=recorded.chosen_ratio)


def _with_command_line(
    recorded: _Recorded, settings: Settings, model: ModelFlops | None
) -> Completed:
    if recorded.model_arguments is None:
        return Completed(settings, model, [])
    try:
        return _from_megatron(recorded.model_arguments, recorded, settings, model)
    except InputError as error:
        is_counted = model or settings.flops_per_step
        note = Notice("command_line_unused", f"{_SOURCE} in the report was not used. {error}")
        return Completed(settings, model, [] if is_counted else [note])


def _from_megatron(
    listing: str, recorded: _Recorded, given: Settings, model: ModelFlops | None
) -> Completed:
    log = MegatronLog.parse(listing, "It")
    if name := log.arguments.get("unsettled_by"):
        raise InputError(
            f"With its {flag(name)} the work of a step is unknown. Give the job's log as --model, "
            "or give --flops-per-step."
        )
    run = _run(log, recorded, given)
    taken = " ".join(
        f"{flag(name)} {getattr(run, name)}"
        for name in _SHOWN
        if getattr(run, name) != getattr(given, name)
    )
    what, lack = taken, ""
    if model:
        model = model_flops(run)
    elif given.flops_per_step is None:
        try:
            model = _own_model(listing, log, run, recorded)
            what = ", and ".join(filter(None, ["the model", taken]))
        except InputError as error:
            lack = f" The model was not. {error}"
    note = Notice("command_line_used", f"Taken from {_SOURCE} in the report: {what}.{lack}")
    return Completed(run, model, [note] if what else [])


def _run(log: MegatronLog, recorded: _Recorded, given: Settings) -> Settings:
    run = log.fill(given)
    gpus = run.gpus or recorded.job_gpus
    if gpus is None:
        raise InputError("It does not say how many GPUs the job has. Add --gpus N.")
    replicas, left_over = divmod(gpus, (run.tp or 1) * (run.pp or 1) * (run.cp or 1))
    if left_over or gpus < recorded.gpus:
        raise InputError(f"It does not fit the trace with a job of {gpus} GPUs. Add --gpus N.")
    # Without a global batch, each replica runs one microbatch.
    batch = run.global_batch or replicas * int(log.arguments.get("micro_batch_size", 0)) or None
    return log.fill(replace(given, gpus=gpus, global_batch=batch))


def _own_model(listing: str, log: MegatronLog, run: Settings, recorded: _Recorded) -> ModelFlops:
    advice = "Give the job's log as --model."
    if not log.arguments.keys() & {"vocab_size", "padded_vocab_size"}:
        raise InputError(f"Only its tokenizer knows the size of the vocabulary. {advice}")
    if not recorded.has_steps:
        raise InputError("A count for a step needs steps: add --num-steps N.")
    try:
        model = model_flops(replace(run, model=str(_LISTING), texts={_LISTING: listing}))
    except InputError as error:
        raise InputError(str(error).replace(str(_LISTING), "It")) from None
    if model is None or model.per_step is None:
        raise InputError(f"It lacks the batch. {advice}")
    # The script's name has settled that the model is a causal decoder.
    notes = tuple(note for note in model.notes if "--no-causal" not in note)
    return replace(model, name=_SOURCE, notes=notes)
