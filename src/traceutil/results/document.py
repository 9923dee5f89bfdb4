"""A finished result, field for field as in the JSON output. docs/json.md explains each one.

Saved results must open in every later release: add fields with defaults, and remove none.
"""

import re

from msgspec import Struct

from traceutil.errors import InputError
from traceutil.results.timeline import Timeline

SCHEMA_VERSION = 1
CODE_VIEWS = ("module", "source", "range", "operator")
OUTSIDE_KERNELS = ("idle", "comm", "copy")  # the rows in which no kernel computes
_LEAST_UNSEEN_POINTS = 2
FULL_COVERAGE = 0.995  # shapes that cover this much of the matmul time are taken to cover it all
TAIL_KEY = "(smaller ones)"
CPU_COLLECTIVE = "gloo:"  # how its range begins
ON_SCORES = "attention"  # the context of kernels that pass over unfused attention's scores
OF_SCORES = "attention_product"  # and of its GEMMs
# Words in a kernel's shape.
DEPTHWISE = "depthwise"
MASK_TENSOR = "masked"


class Record(Struct, frozen=True):
    pass


class Window(Record, frozen=True):
    mode: str
    source: str
    steps: int | None
    step_ms: float | None
    median_step_ms: float | None
    step_stdev_ms: float | None
    total_ms: float
    first_marker: str | None
    last_marker: str | None
    activities_outside: int | None = None


class Peak(Record, frozen=True):
    gpu: str | None
    precision: str
    peak_tflops: float | None
    sustained_tflops: float | None
    sustained_source: str | None
    memory_gbs: float | None
    fp8_tflops: float | None = None


class Flops(Record, frozen=True):
    source: str | None
    model: float | None
    executed: float | None
    shape_coverage: float
    model_from_shapes: float | None
    is_lower_bound: bool
    model_name: str | None
    convention: str | None
    is_upper_bound: bool = False


class Job(Record, frozen=True):
    gpus: int
    mfu: float | None
    is_size_known: bool = True


class Logged(Record, frozen=True):
    step_ms: float
    profiler_ms: float
    mfu: float | None
    host_percent: float | None = None
    replayed_ms: float | None = None
    idle_ms: float | None = None
    wait_ms: float | None = None
    host_ms: float | None = None
    stalls_percent: float | None = None


class LedgerRow(Record, frozen=True):
    id: str
    points: float
    ms_per_step: float
    basis: str
    gpu_hours: float | None = None
    cost: float | None = None


class OwnerTime(Record, frozen=True):
    tensor_core: int
    other_matmul: int
    memory_bound: int
    other_compute: int
    comm_exposed: int
    copy_exposed: int
    idle: int


class Gpu(Record, frozen=True):
    rank: int
    device: int
    name: str | None
    host: str | None
    steps: int | None
    window_ns: int
    comm_overlapped_ns: int
    time_ns: OwnerTime
    launches_graphs: bool = False
    gpu_work_ms: float | None = None
    host_work_ms: float | None = None
    host_blocked_ms: float | None = None
    host_queue_full_ms: float | None = None
    host_lead_ms: float | None = None
    memory_bytes: int | None = None
    peak_allocated_bytes: int | None = None
    peak_reserved_bytes: int | None = None
    stage: int | None = None
    loader_work_ms: float | None = None
    paused_percent: float | None = None
    pause_ms: float | None = None
    vendor: str | None = None


class SubLedger(Record, frozen=True):
    """The ledger of one step, rank or phase, or of one part of the user's code."""

    key: int | str
    ms: float
    points: dict[str, float]
    excess_row: str | None = None
    excess_ms: float | None = None
    forward_ms: float | None = None
    backward_ms: float | None = None
    excess_rank: int | None = None

    def ms_in(self, row: str) -> float:
        return self.points.get(row, 0) / 100 * self.ms


class Where(Record, frozen=True):
    module: str | None = None
    source: str | None = None
    range: str | None = None


class Place(Where, frozen=True):
    points: float = 0
    backward_points: float | None = None  # of those, where the phase is known


class Kernel(Record, frozen=True):
    name: str
    short_name: str
    operator: str | None
    owner: str
    kind: str
    precision: str | None
    shape: str | None
    context: str | None
    calls_per_step: float
    ms_per_step: float
    duration_ms_per_step: float
    points: float
    lost_points: float
    rows: dict[str, float]
    tflops: float | None
    percent_of_peak: float | None
    flops_per_byte: float | None
    bound: str | None
    misaligned: list[str]
    wave_percent: float | None
    slowdown_under_comm: float | None
    occupancy: float | None
    gbs: float | None
    percent_of_bandwidth: float | None
    caveat: str | None
    bytes_per_call: float | None = None
    kernel_file: str | None = None
    places: list[Place] = []
    blocks_per_call: float | None = None
    repeated_percent: float | None = None

    @property
    def is_matmul(self) -> bool:
        return self.owner in ("tensor_core", "other_matmul")

    @property
    def is_upper_bound(self) -> bool:
        return "upper bound" in (self.caveat or "")

    @property
    def is_lower_bound(self) -> bool:
        return "lower bound" in (self.caveat or "")

    @property
    def is_depthwise(self) -> bool:
        return DEPTHWISE in (self.shape or "")

    @property
    def has_mask_tensor(self) -> bool:
        return MASK_TENSOR in (self.shape or "")

    @property
    def head_size(self) -> int | None:
        found = re.search(r" d(\d+)", self.shape or "")
        return int(found[1]) if found else None

    @property
    def is_unaligned_fallback(self) -> bool:
        return bool(re.search(r"align[12]\b", self.name))

    @property
    def harmful_sizes(self) -> list[str]:
        """A row count matters only if transposed, as a fallback with no other cause shows."""
        others = [size for size in self.misaligned if not size.startswith("m=")]
        return others or (self.misaligned if self.is_unaligned_fallback else [])


class IdleEvidence(Record, frozen=True):
    id: str
    host_activity: str | None
    points: float
    ms_per_step: float
    long_gap_points: float
    gaps_per_step: float
    longest_ms: float
    longest_rank: int
    longest_step: int | None
    longest_at_ms: float
    places: list[Place] = []
    sync_points: dict[str, float] = {}

    @property
    def awaits_cpu_collective(self) -> bool:
        return (self.host_activity or "").startswith(CPU_COLLECTIVE)


class Collective(Record, frozen=True):
    kind: str
    group: str | None
    group_size: int | None
    parallelism: str | None
    context: str | None
    calls_per_step: float
    bytes_per_step: float | None
    exposed_ms: float
    hidden_ms: float
    wait_ms: float | None
    exposed_points: float
    rows: dict[str, float]
    includes_waiting: bool
    algorithm_gbs: float | None
    bus_gbs: float | None
    link_gbs: float | None
    latency_us: float | None
    fitted_gbs: float | None
    latency_percent: float | None
    slow_ranks: list[int] | None = None
    slow_ratios: list[float] = []
    spans_machines: bool = False
    gpus: int | None = None


class CollectiveSite(Record, frozen=True):
    kind: str
    group: str | None
    bytes: int | None
    dtype: str | None
    phase: str
    module: str | None
    source: str | None
    range: str | None
    calls_per_step: float
    exposed_ms: float
    hidden_ms: float
    wait_ms: float | None

    @property
    def exposed_transfer_ms(self) -> float:
        return self.exposed_ms - (self.wait_ms or 0)


class Straggler(Record, frozen=True):
    rank: int
    device: int
    wait_caused_ns: int
    points: float
    percent_of_waiting: float
    all_to_all_percent: float
    reason: str | None
    excess_ms: dict[str, float]
    stage: int | None = None
    late_steps: dict[str, int] = {}


class Pipeline(Record, frozen=True):
    bubble_points: float
    gap_points: float
    textbook_points: float | None
    schedule_points: float | None = None
    imbalance_points: float | None = None
    transfer_points: float | None = None
    drain_points: float = 0


class Overlap(Record, frozen=True):
    """What hidden communication takes from the kernels beside it."""

    multiprocessors: int | None
    all_multiprocessors: int | None
    beside_ms: float
    compared_ms: float
    slowdown_ms: float | None


class Finding(Record, frozen=True):
    id: str
    title: str
    rows: list[str]
    points: float
    evidence: str
    fix: str
    assumption: str
    step_ms_after: float | None = None
    mfu_after: float | None = None
    where: Where = Where()
    places: list[Place] = []
    basis: str = "at_best"
    step_ms_after_fast_host: float | None = None
    limit: str | None = None
    is_mostly_elsewhere: bool = False


class PlanStep(Record, frozen=True):
    """The run after a finding's fix, and those before it."""

    finding: str
    step_ms: float
    mfu: float | None
    basis: str


class OpenLoss(Record, frozen=True):
    """A large loss that has no finding, and why."""

    row: str
    points: float
    is_unknown: bool
    message: str


class Replay(Record, frozen=True):
    """What the predictions rest on."""

    step_ms: float
    mfu: float | None
    declined: str | None
    error_percent: float | None
    gpus: int
    steps: int
    limit: str | None = None
    step_ms_fast_host: float | None = None
    host_may_be_faster: bool = False


class Notice(Record, frozen=True):
    code: str
    message: str


class Document(Record, frozen=True, kw_only=True):
    schema_version: int = SCHEMA_VERSION
    traces: list[str]
    synthetic: bool
    window: Window
    hardware: Peak
    flops: Flops
    mfu: float | None
    hfu: float | None
    mfu_ceiling: float
    mfu_palm: float | None
    mfu_of_sustained: float | None
    mfu_of_fp8: float | None = None
    busy_percent: float
    matmul_percent: float
    job: Job
    logged: Logged | None = None
    ledger: list[LedgerRow]
    gpus: list[Gpu]
    stragglers: list[Straggler] = []
    findings: list[Finding] = []
    plan: list[PlanStep] = []
    open_losses: list[OpenLoss] = []
    replay: Replay | None = None
    warnings: list[Notice]
    capture_hints: list[Notice] = []
    by_step: list[SubLedger] = []
    by_rank: list[SubLedger] = []
    by_phase: list[SubLedger] = []
    by_module: list[SubLedger] = []
    by_source: list[SubLedger] = []
    by_range: list[SubLedger] = []
    by_operator: list[SubLedger] = []
    idle: list[IdleEvidence] = []
    collectives: list[Collective] = []
    collective_sites: list[CollectiveSite] = []
    overlap: Overlap | None = None
    pipeline: Pipeline | None = None
    gpu_metrics: dict[str, float] = {}
    kernels: list[Kernel]
    timelines: list[Timeline] = []

    def points(self, prefix: str) -> float:
        return sum(row.points for row in self.ledger if is_under(row.id, prefix))

    def parts(self, view: str) -> list[SubLedger]:
        if view not in (views := ("step", "rank", "phase", *CODE_VIEWS)):
            raise InputError(f"Unknown view {view!r}. Use one of {', '.join(views)}.")
        parts: list[SubLedger] = getattr(self, f"by_{view}")
        return parts

    def knows(self, view: str) -> bool:
        """Whether the trace names any code in one of CODE_VIEWS."""
        return any(part.key != f"(no {view})" for part in self.parts(view))

    @property
    def takes_turns(self) -> bool:
        """Whether a process computes on one of its GPUs at a time."""
        return self.points("idle.other_gpu") > 0

    @property
    def launches_block(self) -> bool:
        """Whether launches return only once their kernels have ended."""
        return any("launch" in each.sync_points for each in self.idle)

    @property
    def slow_ranks(self) -> set[int]:
        """The members of groups whose transfers stand out."""
        return {rank for each in self.collectives for rank in each.slow_ranks or []}

    @property
    def is_subset(self) -> bool:
        """Whether the job has GPUs that are not among `gpus`."""
        return len(self.gpus) < self.job.gpus

    @property
    def passed_on_points(self) -> float:
        """The part of comm.wait that is for ranks which may themselves await an untraced one."""
        unexplained = sum(late.points for late in self.stragglers if late.reason is None)
        return min(unexplained, self.points("comm.wait")) * self.is_subset

    @property
    def has_unknown_partners(self) -> bool:
        """Whether it communicates with GPUs that were not traced, and whose number is unknown."""
        lacks_some = self.is_subset or len(self.gpus) == 1
        communicates = any(kernel.owner == "comm_exposed" for kernel in self.kernels)
        return lacks_some and not self.job.is_size_known and communicates

    @property
    def may_be_piped(self) -> bool:
        return any(
            each.kind == "send_recv" and each.parallelism in ("pipeline", None)
            for each in self.collectives
        )

    @property
    def exact_mfu(self) -> float | None:
        """None where `mfu` is only a bound."""
        return None if self.flops.is_lower_bound else self.mfu

    @property
    def unseen_work_points(self) -> float:
        """Idle time that may be the work of graphs, whose kernels old profilers do not record."""
        waiting = self.points("idle.dependency")
        launches_graphs = any(gpu.launches_graphs for gpu in self.gpus)
        return waiting if launches_graphs and waiting >= _LEAST_UNSEEN_POINTS else 0

    @property
    def gains_are_unprofiled(self) -> bool:
        """Whether they start from the run without the profiler, and not from the traced one."""
        return self.replay is not None and self.replay.step_ms != self.period_ms

    @property
    def paused_share(self) -> float:
        """What kernels lose to another process, if every GPU has one. Else those are stragglers."""
        percents = [gpu.paused_percent or 0 for gpu in self.gpus]
        return sum(percents) / len(percents) / 100 if percents and all(percents) else 0

    @property
    def most_mfu(self) -> float:
        """The ceiling, if all unseen work were matmuls."""
        return self.mfu_ceiling + self.unseen_work_points

    @property
    def mfu_bounds(self) -> tuple[float, float | None]:
        """The least and the most that MFU can be. Without a peak there is no most."""
        if self.exact_mfu is not None:
            return self.exact_mfu, self.exact_mfu
        least = self.mfu or 0.0
        return least, max(least, self.most_mfu) if self.hardware.peak_tflops else None

    @property
    def period_ms(self) -> float:
        """What 100 points stand for: a step, or the whole window if the steps are unknown."""
        return self.window.step_ms or self.window.total_ms


def is_pageable(name: str) -> bool:
    """Whether it names a copy to or from host memory that is not pinned."""
    return "Pageable" in name


def pageable_points(document: Document) -> float:
    return sum(kernel.points for kernel in document.kernels if is_pageable(kernel.name))


def is_under(row_id: str, prefix: str) -> bool:
    return row_id == prefix or row_id.startswith(prefix + ".")
