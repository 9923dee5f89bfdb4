"""Decides which GPU ran a trace, and the peak that its MFU is measured against."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import TypeVar

from traceutil.errors import InputError
from traceutil.gpus.catalogue import (
    PRECISIONS,
    GpuModel,
    called,
    catalogue,
    narrowed,
    resembling,
    with_device_name,
    words,
)

T = TypeVar("T")

_PLACEHOLDER_WORDS = {"nvidia", "amd", "radeon", "tm", "graphics", "device", "gpu", "unknown"}
_MIG_PROFILE = re.compile(r"\s+MIG\b.*", re.IGNORECASE)
_FAR_FROM_LISTED = 1.5
_MEMORY_SLICES = 8


@dataclass(frozen=True)
class TracedGpu:
    """What a trace says about a GPU."""

    name: str | None = None
    vendor: str | None = None
    compute_capability: str | None = None
    sm_count: int | None = None
    memory_bytes: int | None = None


@dataclass(frozen=True)
class Hardware:
    """A GPU's rates: dense TFLOP/s, and GB/s in one direction. None means unknown."""

    gpu: str | None
    precision: str  # the reference precision
    peak_tflops: float | None = None  # in the reference precision
    peaks: Mapping[str, float] = field(default_factory=dict)  # the fastest unit for each precision
    fp32_vector_tflops: float | None = None  # on ordinary cores
    best_measured_tflops: float | None = None  # of a matmul in the reference precision
    memory_gbs: float | None = None
    link_gbs: float | None = None  # NVLink or xGMI; 0 where there is only PCIe
    link_peers: int | None = None  # among whom the link is divided
    unbridged_gbs: float | None = None  # PCIe's, where the link is an optional bridge
    sm_count: int | None = None
    peak_clock_mhz: float | None = None  # the clock that the peak assumes
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Match:
    parts: list[GpuModel]  # all with the same peak; empty if the GPU is unknown
    notes: tuple[str, ...] = ()
    may_be_slice: bool = False  # fewer SMs than the part has mean a partition of it


def choose_hardware(
    device: TracedGpu | None, *, gpu: str | None, precision: str | None, peak_tflops: float | None
) -> Hardware:
    """The trace's GPU, unless `gpu` names another; the catalogue's peak, unless one is given."""
    device = device or TracedGpu()
    precision = precision.lower() if precision else None
    if precision and precision not in PRECISIONS:
        raise InputError(f"Unknown precision {precision!r}. Use one of {', '.join(PRECISIONS)}.")
    if peak_tflops is not None and not 0 < peak_tflops < math.inf:
        raise InputError(f"--peak-tflops must be a positive number, not {peak_tflops:g}.")

    match = _chosen(gpu, device, peak_tflops is not None) if gpu else _identified(device)
    if match.parts:
        hardware = _from_parts(match, precision)
        if match.may_be_slice:
            hardware = _sliced(hardware, match.parts[0], device)
    else:
        hardware = Hardware(
            gpu=gpu or device.name or None,
            precision=precision or _likely_precision(device),
            sm_count=device.sm_count,
            notes=match.notes,
        )
    if peak_tflops is not None:
        return _with_peak(hardware, peak_tflops)
    if hardware.peaks and hardware.peak_tflops is None:
        raise InputError(
            f"The {hardware.gpu} has no {precision} peak. Use --precision with one of "
            f"{', '.join(hardware.peaks)}, or give --peak-tflops."
        )
    return hardware


def _identified(device: TracedGpu) -> _Match:
    name = _MIG_PROFILE.sub("", device.name or "")
    if words(name) <= _PLACEHOLDER_WORDS:
        return _by_properties(device)
    if parts := with_device_name(name):
        return _unambiguous(_best_fits(parts, device), may_be_slice=True)
    parts = resembling(name)
    if device.sm_count and not _is_mig(device):
        parts = [part for part in parts if part.sm_count == device.sm_count]
    parts = _best_fits(parts, device)
    if not any(part.has_memory(device.memory_bytes or 0) for part in parts):
        # Another size of memory has another speed.
        parts = [replace(part, memory_gbs=None) for part in parts]
    note = (
        f"The catalogue does not list {name!r}, so it was taken for the {_title(parts)}. "
        "Give --peak-tflops if its peak differs."
    )
    return _unambiguous(parts, note, may_be_slice=True)


def _by_properties(device: TracedGpu) -> _Match:
    parts = [
        part
        for part in catalogue()
        if part.sm_count == device.sm_count
        and device.memory_bytes
        and part.has_memory(device.memory_bytes)
        and device.vendor in (None, part.vendor)
        and device.compute_capability in (None, part.compute_capability)
    ]
    note = f"The trace does not name the GPU. Its SM count and memory fit the {_title(parts)}."
    return _unambiguous(parts, note)


def _unambiguous(parts: list[GpuModel], *notes: str, may_be_slice: bool = False) -> _Match:
    if not parts:
        return _Match([])
    if not _share_peak(parts):
        return _Match([], (f"The GPU may be the {_alternatives(parts)}, whose peaks differ.",))
    return _Match(parts, notes, may_be_slice)


def _chosen(gpu: str, device: TracedGpu, has_peak: bool) -> _Match:
    parts = called(gpu)
    if not parts and has_peak:
        return _Match([], (f"The catalogue does not list {gpu!r}, so only its peak is known.",))
    if not parts:
        raise InputError(f"Unknown GPU {gpu!r}. {_suggestion(gpu)}, or give --peak-tflops.")
    traced = _identified(device).parts
    traced_names = {part.name for part in traced}
    parts = _best_fits(narrowed(parts, lambda part: part.name in traced_names), device)
    notes = []
    if not _share_peak(parts):
        sxm = [part for part in parts if "sxm" in part.vocabulary]
        if not _share_peak(sxm):
            raise InputError(f"--gpu {gpu} may be the {_alternatives(parts)}. Name one of them.")
        others = [part for part in parts if part not in sxm]
        notes.append(
            f"--gpu {gpu} was taken for the {_title(sxm)}; "
            f"the {_alternatives(others)} has another peak."
        )
        parts = sxm
    is_traced = any(part.name in traced_names for part in parts)
    if traced and not is_traced:
        notes.append(f"--gpu says {_title(parts)}, but the trace says {_title(traced)}.")
    may_be_slice = is_traced or _is_mig(device)
    sm_counts = {part.sm_count for part in parts}
    if not (traced or may_be_slice) and device.sm_count and device.sm_count not in sm_counts:
        notes.append(
            f"The traced GPU has {device.sm_count} SMs, and the {_title(parts)} {max(sm_counts)}, "
            "whose whole peak is used. Give --peak-tflops if its peak differs."
        )
    return _Match(parts, tuple(notes), may_be_slice)


def _suggestion(gpu: str) -> str:
    names = {name.lower(): name for part in catalogue() for name in (part.model, part.name)}
    text = re.sub(r"nvidia|amd|tesla|geforce|instinct", "", gpu.lower()).replace("-", " ").strip()
    # A name that holds a model is of that model, whatever else it resembles.
    held = [name for name in names if name.split()[0] in text.split()]
    if close := get_close_matches(text, held or names) or held[:1]:
        return f"Try {' or '.join(repr(names[name]) for name in close)}"
    return f"Use one of {', '.join(dict.fromkeys(part.model for part in catalogue()))}"


def _best_fits(parts: list[GpuModel], device: TracedGpu) -> list[GpuModel]:
    return narrowed(
        parts,
        lambda part: part.sm_count == device.sm_count,
        lambda part: part.has_memory(device.memory_bytes or 0),
    )


def _share_peak(parts: list[GpuModel]) -> bool:
    return len({part.peaks["fp16"] for part in parts}) == 1


def _is_mig(device: TracedGpu) -> bool:
    return bool(_MIG_PROFILE.search(device.name or ""))


def _alternatives(parts: list[GpuModel]) -> str:
    return " or ".join(part.name for part in parts)


def _title(parts: list[GpuModel]) -> str:
    model = _agreed(part.model for part in parts)
    return model if model and len(parts) > 1 else _alternatives(parts)


def _agreed(values: Iterable[T]) -> T | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


def _from_parts(match: _Match, precision: str | None) -> Hardware:
    """The figures on which all the candidate parts agree."""
    parts = match.parts
    rates = {key: _agreed(part.peaks.get(key) for part in parts) for key in PRECISIONS}
    peaks = {key: rate for key, rate in rates.items() if rate}
    precision = precision or ("bf16" if "bf16" in peaks else "fp16")
    return Hardware(
        gpu=_title(parts),
        precision=precision,
        peak_tflops=peaks.get(precision),
        peaks=peaks,
        fp32_vector_tflops=_agreed(part.fp32_vector for part in parts),
        best_measured_tflops=_agreed(part.best_measured.get(precision) for part in parts),
        memory_gbs=_agreed(part.memory_gbs for part in parts),
        link_gbs=_agreed(part.link_gbs for part in parts),
        link_peers=_agreed(part.link_peers for part in parts),
        unbridged_gbs=_agreed(part.unbridged_gbs for part in parts),
        sm_count=_agreed(part.sm_count for part in parts),
        peak_clock_mhz=_agreed(part.peak_clock_mhz for part in parts),
        notes=(*match.notes, *dict.fromkeys(part.caveat for part in parts if part.caveat)),
    )


def _likely_precision(device: TracedGpu) -> str:
    """For an unlisted GPU: NVIDIA's tensor cores came with capability 7, and bf16 with 8."""
    major = (device.compute_capability or "").partition(".")[0]
    if device.vendor == "amd" or not major.isdecimal() or int(major) >= 8:
        return "bf16"
    return "fp16" if int(major) == 7 else "fp32"


def _sliced(whole: Hardware, part: GpuModel, device: TracedGpu) -> Hardware:
    """Scales the rates down to the share of the GPU that the process sees."""
    if not device.sm_count and _is_mig(device):
        note = "The GPU is a MIG slice, and the trace does not say how many SMs it has."
        return Hardware(device.name, whole.precision, notes=(note,))
    if not device.sm_count or device.sm_count >= part.sm_count:
        return whole
    memory_gbs = None
    if whole.memory_gbs and device.memory_bytes:
        # Memory and its bandwidth are handed out together, in eighths.
        slices = round(_MEMORY_SLICES * device.memory_bytes / (part.memory_gb[0] * 2**30))
        memory_gbs = whole.memory_gbs * min(max(slices, 1) / _MEMORY_SLICES, 1)
    note = (
        f"The process sees {device.sm_count} of the {whole.gpu}'s {part.sm_count} SMs "
        "(MIG or another partition), so the peak is scaled to that share."
    )
    return replace(
        _scaled(whole, device.sm_count / part.sm_count),
        memory_gbs=memory_gbs,
        link_gbs=None,
        sm_count=device.sm_count,
        notes=(*whole.notes, note),
    )


def _with_peak(hardware: Hardware, peak_tflops: float) -> Hardware:
    factor = peak_tflops / hardware.peak_tflops if hardware.peak_tflops else 1.0
    scaled = _scaled(hardware, factor)
    peaks = {**scaled.peaks, scaled.precision: peak_tflops} if scaled.peaks else {}
    notes = hardware.notes
    if factor > _FAR_FROM_LISTED:
        notes += (
            f"--peak-tflops is {factor:.1f} times the {hardware.gpu}'s dense {hardware.precision} "
            "peak. Datasheets often give the sparse rate, and --precision chooses another type's.",
        )
    elif factor < 1 / _FAR_FROM_LISTED:
        notes += (
            f"--peak-tflops is {factor:.0%} of the {hardware.gpu}'s dense {hardware.precision} "
            "peak, and is used in its place. If it is another type's, give --precision instead.",
        )
    return replace(scaled, peak_tflops=peak_tflops, peaks=peaks, peak_clock_mhz=None, notes=notes)


def _scaled(hardware: Hardware, factor: float) -> Hardware:
    peaks = {key: rate * factor for key, rate in hardware.peaks.items()}
    return replace(
        hardware,
        peak_tflops=peaks.get(hardware.precision),
        peaks=peaks,
        fp32_vector_tflops=hardware.fp32_vector_tflops and hardware.fp32_vector_tflops * factor,
        best_measured_tflops=None,
    )
