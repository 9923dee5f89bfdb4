"""What a reader finds besides events. The rows mirror the store's tables of the same names."""

from dataclasses import dataclass, field
from pathlib import Path

from traceutil.errors import InputError
from traceutil.store.tables import FORMAT_VERSION
from traceutil.system.text import shown_path

PROCESSES_PER_FILE = 2**20
FILES_PER_STORE = 2**16  # positions set aside for the traces inside a store


@dataclass(frozen=True)
class Process:
    process_id: int
    path: str
    format: str
    host: str | None
    pid: int | None
    rank: int | None
    world_size: int | None
    epoch_ns: int | None
    truncated: bool
    synthetic: bool
    read_version: int = FORMAT_VERSION
    logged_step_ms: float | None = None
    model_arguments: str | None = None
    logged_host_ms: float | None = None


@dataclass(frozen=True)
class Device:
    process_id: int
    device: int
    name: str | None = None
    vendor: str | None = None
    compute_capability: str | None = None
    sm_count: int | None = None
    memory_bytes: int | None = None
    peak_allocated_bytes: int | None = None
    peak_reserved_bytes: int | None = None


@dataclass(frozen=True)
class ProcessGroup:
    process_id: int
    name: str | None
    description: str | None
    size: int | None
    ranks: list[int] | None


@dataclass(frozen=True)
class Capture:
    processes: list[Process]
    devices: list[Device]
    groups: list[ProcessGroup]


@dataclass(frozen=True)
class ReadWarning:
    path: str
    code: str
    message: str


@dataclass
class Reading:
    """One file that is being read, and the warnings about it."""

    path: Path
    first_id: int  # of its processes
    strict: bool
    nsys: Path | None  # the program, where it is not to be searched for
    warnings: list[ReadWarning] = field(default_factory=list)

    def damage(self, code: str, fault: str, remedy: str) -> None:
        """Records a fault that was worked around, or refuses it when strict."""
        if self.strict:
            raise InputError(f"{fault}. Leave out --strict to read it anyway.")
        self._add(code, f"{fault}; {remedy}.")

    def records_dropped(self) -> None:
        self._add(
            "records_dropped",
            "the profiler reports that it dropped records (its buffers filled, or work was still "
            "running when it stopped), so some GPU work may be missing.",
        )

    def names_missing(self) -> None:
        self._add(
            "names_missing",
            "it lacks the table StringIds, so no kernel or call has a name to be classified by. "
            "Export the report again, without --tables.",
        )

    def copies_missing(self, calls: int) -> None:
        self._add(
            "copies_missing",
            f"it has {calls:,} calls that copy and no table of copies, so their time counts as "
            "idle, under wrong causes. Export the report again, without --tables.",
        )

    def gpu_shared(self, processes: int) -> None:
        self._add(
            "gpu_shared",
            f"{processes} processes compute on the same GPU, and each is analysed as if it had one "
            "to itself. While they run together, they delay each other and their MFUs add up.",
        )

    def pages_migrate(self) -> None:
        self._add(
            "unified_memory",
            "pages of unified memory migrate. Unless they are prefetched, kernels stall for them, "
            "which shows as slow kernels and not as copies.",
        )

    def uneven_timing(self, least_ms: float, most_ms: float) -> None:
        self._add(
            "uneven_timing",
            f"the steps that were timed without the profiler took from {least_ms:,.1f} to "
            f"{most_ms:,.1f} ms, so their mean is a rough guide to what profiling cost.",
        )

    def _add(self, code: str, text: str) -> None:
        message = f"{shown_path(Path(self.path.name))}: {text}"
        self.warnings.append(ReadWarning(shown_path(self.path), code, message))
