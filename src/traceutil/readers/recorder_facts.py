"""What `traceutil record` measured with the profiler off, and left in the trace."""

from dataclasses import replace
from statistics import fmean, median
from typing import Annotated

import msgspec

from traceutil.store.records import Device, Reading

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]
_Bytes = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_Ms = Annotated[float, msgspec.Meta(gt=0, lt=1e12)]
_SLOW = 2  # times the median


class _Peak(msgspec.Struct):
    device: int
    allocated_bytes: _Bytes
    reserved_bytes: _Bytes


class RecorderFacts(msgspec.Struct):
    step_ms: list[_Ms] = []
    host_ms: list[_Ms] = []
    memory: list[_Peak] = []
    rank: _Count | None = None
    world_size: _Count | None = None

    def mean_step_ms(self, reading: Reading) -> float | None:
        """Like the window, it leaves out leading steps that are still warming up."""
        times = self.step_ms
        while times[1:] and times[0] > _SLOW * median(times[1:]):
            times = times[1:]
        if times and max(times) > _SLOW * median(times):
            reading.uneven_timing(min(times), max(times))
        return fmean(times) if times else None

    def usual_host_ms(self) -> float | None:
        """These steps are of the warm-up, so one of them may still stall."""
        return median(self.host_ms) if self.host_ms else None

    def with_peaks(self, device: Device) -> Device:
        for peak in self.memory:
            if peak.device == device.device:
                return replace(
                    device,
                    peak_allocated_bytes=peak.allocated_bytes,
                    peak_reserved_bytes=peak.reserved_bytes,
                )
        return device


def parse_facts(text: bytes | str | None) -> RecorderFacts:
    """Malformed ones count as absent."""
    try:
        return msgspec.json.decode(text or b"", type=RecorderFacts)
    except (msgspec.DecodeError, RecursionError):
        return RecorderFacts()
