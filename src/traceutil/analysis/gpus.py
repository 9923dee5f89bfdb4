"""The GPUs that were analysed, their peaks, and the size of the job that they belong to."""

from collections import Counter
from dataclasses import dataclass

import msgspec
from msgspec import Struct

from traceutil.db.build import Build
from traceutil.errors import InputError
from traceutil.gpus.hardware import Hardware, TracedGpu, choose_hardware
from traceutil.results.document import Notice, Peak
from traceutil.settings.declared import Settings

_FLOPS_PER_NS = 1e3  # in one TFLOP/s


class SeenGpu(Struct, frozen=True):
    gpu_id: int
    rank: int
    ordinal: int
    is_rank_stated: bool
    world_size: int | None
    host: str | None
    format: str
    source: str
    steps: int | None
    has_shapes: bool
    has_stacks: bool
    has_markers: bool
    synthetic: bool
    path: str
    read_version: int | None
    device: TracedGpu
    clock_mhz: float | None
    communicates: bool
    launches_graphs: bool
    trains: bool
    unselected: int  # the run's other GPUs, to which --steps leaves no step


@dataclass(frozen=True)
class JobGpus:
    gpus: list[SeenGpu]
    size: int  # of the whole job, captured or not
    is_size_known: bool
    peak: Peak
    link_gbs: float | None  # within one machine
    link_peers: int
    unbridged_gbs: float | None
    warnings: list[Notice]

    @property
    def is_subset(self) -> bool:
        return len(self.gpus) < self.size


def find_gpus(build: Build, settings: Settings) -> JobGpus:
    """Binds the rates for job/rates."""
    gpus = build.fetch("job/seen", SeenGpu)
    _check_window(gpus, settings)
    parts = {
        device: choose_hardware(
            device, gpu=settings.gpu, precision=settings.precision, peak_tflops=settings.peak_tflops
        )
        for device in dict.fromkeys(gpu.device for gpu in gpus)
    }
    all_known = all(part.peak_tflops for part in parts.values())
    sustained = [_sustained(parts[gpu.device], gpu, settings) for gpu in gpus]
    rates = (
        _rates(gpu, parts[gpu.device], tflops) if all_known else {"gpu_id": gpu.gpu_id, "weight": 1}
        for gpu, (tflops, _) in zip(gpus, sustained, strict=True)
    )
    build.bind(rates=msgspec.json.encode(list(rates)).decode())

    used = [parts[gpu.device] for gpu in gpus]
    peak = Peak(
        gpu=" + ".join(dict.fromkeys(part.gpu for part in used if part.gpu)) or None,
        precision=used[0].precision,
        peak_tflops=_mean([part.peak_tflops for part in used]),
        sustained_tflops=_mean([tflops for tflops, _ in sustained]),
        sustained_source=sustained[0][1],
        memory_gbs=_mean([part.memory_gbs for part in used]),
        fp8_tflops=_mean([part.peaks.get("fp8") for part in used]),
    )
    size = _job_size(gpus, settings)
    return JobGpus(
        gpus=gpus,
        size=size,
        is_size_known=bool(settings.gpus or any(gpu.world_size for gpu in gpus)),
        peak=peak,
        link_gbs=None if _spans_machines(gpus) else used[0].link_gbs or None,
        link_peers=used[0].link_peers or 1,
        unbridged_gbs=used[0].unbridged_gbs,
        warnings=_hardware_warnings(list(parts.values())),
    )


def _check_window(gpus: list[SeenGpu], settings: Settings) -> None:
    if gpus:
        return
    if settings.steps is not None:
        raise InputError(
            "--steps selects no usable step. It takes the markers' numbers, or positions from 0 if "
            "it starts below the first. Without it, `traceutil attribute --by step` lists the "
            "steps; --window all has none."
        )
    raise InputError("The GPU activity in the trace takes no time, so there is nothing to explain.")


def _spans_machines(gpus: list[SeenGpu]) -> bool:
    if hosts := {gpu.host for gpu in gpus if gpu.host}:
        return len(hosts) > 1
    # A rank that sees only its own GPU calls it 0, so one number for all says nothing.
    return 1 < len({gpu.ordinal for gpu in gpus}) < len(gpus)


def stated_size(gpus: list[SeenGpu]) -> int:
    """The job's GPUs by its world size, which counts processes. 0 if no trace states one."""
    each = min(Counter(gpu.rank for gpu in gpus).values())
    return each * max(gpu.world_size or 0 for gpu in gpus)


def _job_size(gpus: list[SeenGpu], settings: Settings) -> int:
    if settings.gpus is None:
        by_rank = [gpu.rank + 1 for gpu in gpus if gpu.is_rank_stated]
        layout = (settings.tp or 1) * (settings.pp or 1) * (settings.cp or 1)
        return max(len(gpus) + gpus[0].unselected, layout, *by_rank, stated_size(gpus))
    if settings.gpus < len(gpus):
        raise InputError(
            f"--gpus is {settings.gpus}, but the trace holds {len(gpus)} GPUs. "
            "Give the number in the whole job."
        )
    return settings.gpus


def _sustained(part: Hardware, gpu: SeenGpu, settings: Settings) -> tuple[float | None, str | None]:
    """The rate that no kernel beats on this GPU, and where the figure comes from."""
    if part.peak_tflops is None:
        return None, None
    if settings.sustained_tflops is not None:
        if settings.sustained_tflops > part.peak_tflops:
            raise InputError(
                f"--sustained-tflops is above the peak of {part.peak_tflops:g} TFLOP/s. "
                "Lower it, or raise the peak with --peak-tflops."
            )
        return settings.sustained_tflops, "given"
    if gpu.clock_mhz and part.peak_clock_mhz:
        return part.peak_tflops * min(1, gpu.clock_mhz / part.peak_clock_mhz), "clocks"
    if part.best_measured_tflops:
        return min(part.best_measured_tflops, part.peak_tflops), "catalogue"
    return None, None


def _rates(gpu: SeenGpu, part: Hardware, sustained_tflops: float | None) -> dict[str, object]:
    """A row of gpu_rate."""
    peaks = {**part.peaks, "vector": part.fp32_vector_tflops}
    return {
        "gpu_id": gpu.gpu_id,
        "weight": part.peak_tflops,
        "peak": part.peak_tflops and part.peak_tflops * _FLOPS_PER_NS,
        "peaks": {name: tflops * _FLOPS_PER_NS for name, tflops in peaks.items() if tflops},
        "sustained": sustained_tflops and sustained_tflops * _FLOPS_PER_NS,
        "reference_precision": part.precision,
        "memory": part.memory_gbs,
        "sm_count": part.sm_count,
    }


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    if len(known) < len(values):
        return None
    return known[0] if len(set(known)) == 1 else sum(known) / len(known)


def _hardware_warnings(parts: list[Hardware]) -> list[Notice]:
    notes = dict.fromkeys(note for part in parts for note in part.notes)
    warnings = [Notice("gpu_assumed", note) for note in notes]
    if unknown := next((part for part in parts if part.peak_tflops is None), None):
        what = f"{unknown.gpu} is not in the catalogue" if unknown.gpu else "The trace names no GPU"
        advice = "so its peak is unknown. Add --gpu NAME or --peak-tflops X."
        warnings.append(Notice("unknown_gpu", f"{what}, {advice}"))
    elif any(not part.peaks for part in parts):
        message = (
            "Only one peak is known. Every type is held to it, except that FP8 and FP4 are taken "
            "to reach twice and four times a 16-bit peak. Add --gpu NAME."
        )
        warnings.append(Notice("unknown_precision_peaks", message))
    if len({part.peak_tflops for part in parts} - {None}) > 1:
        message = "The GPUs differ. Each counts by its own peak, and the peak shown is the mean."
        warnings.append(Notice("mixed_gpus", message))
    return warnings
