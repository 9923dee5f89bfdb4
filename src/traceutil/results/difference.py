"""A finished comparison, field for field as in the JSON output. docs/diff.md explains each one."""

from typing import Literal

from traceutil.errors import InputError
from traceutil.results.document import (
    CODE_VIEWS,
    SCHEMA_VERSION,
    Flops,
    Job,
    Notice,
    Peak,
    Record,
    Window,
)

Verdict = Literal["no_change", "within_noise", "faster", "slower"]


class StepChange(Record, frozen=True):
    before: float
    after: float
    delta: float
    percent: float
    before_median: float | None
    after_median: float | None


class UnprofiledChange(Record, frozen=True):
    before: float
    after: float
    percent: float
    differs: bool


class MfuChange(Record, frozen=True):
    before: float | None
    after: float | None
    delta: float | None
    before_at_most: float | None
    after_at_most: float | None


class RowChange(Record, frozen=True):
    id: str
    before_ms: float
    after_ms: float
    delta_ms: float
    delta_mfu: float | None
    before_points: float
    after_points: float
    delta_points: float
    noise_ms: float | None


class KernelChange(Record, frozen=True):
    """The kernels of one name, or of one kind."""

    name: str
    owner: str
    kind: str
    before_ms: float
    after_ms: float
    delta_ms: float
    delta_mfu: float | None
    before_calls: float
    after_calls: float


class CodeChange(Record, frozen=True):
    """One module, source line, range or operator."""

    key: str
    before_ms: float
    after_ms: float
    delta_ms: float
    delta_mfu: float | None
    delta_forward_ms: float
    delta_backward_ms: float


class Cause(Record, frozen=True):
    id: str
    title: str
    delta_ms: float
    explanation: str


class Scaling(Record, frozen=True):
    before_gpus: int
    after_gpus: int
    kind: Literal["weak", "strong", "mixed"] | None
    efficiency_percent: float | None
    weak_percent: float
    strong_percent: float


class Side(Record, frozen=True):
    traces: list[str]
    synthetic: bool
    window: Window
    hardware: Peak
    flops: Flops
    job: Job
    warnings: list[Notice]


class Difference(Record, frozen=True, kw_only=True):
    schema_version: int = SCHEMA_VERSION
    verdict: Verdict
    step_ms: StepChange
    noise_ms: float | None
    unprofiled_ms: UnprofiledChange | None = None
    mfu: MfuChange
    causes: list[Cause]
    scaling: Scaling | None
    rows: list[RowChange]
    kinds: list[KernelChange]
    kernels: list[KernelChange]
    by_module: list[CodeChange]
    by_source: list[CodeChange]
    by_range: list[CodeChange]
    by_operator: list[CodeChange]
    warnings: list[Notice]
    before: Side
    after: Side

    @property
    def despite_profiler(self) -> UnprofiledChange | None:
        """The change without the profiler, where that is another than the traces show."""
        return self.unprofiled_ms if self.unprofiled_ms and self.unprofiled_ms.differs else None

    def of_code(self, view: str) -> list[CodeChange]:
        if view not in CODE_VIEWS:
            raise InputError(f"Unknown view {view!r}. Use one of {', '.join(CODE_VIEWS)}.")
        changes: list[CodeChange] = getattr(self, f"by_{view}")
        return changes
