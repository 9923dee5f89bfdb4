"""Reads an Nsight Systems report, or its SQLite export."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from traceutil.db import sql
from traceutil.errors import InputError
from traceutil.readers.nsys.export import (
    ACTIVITY_TABLES,
    CALLS,
    COPIES,
    GRAPHS,
    KERNELS,
    MEMSETS,
    Export,
)
from traceutil.readers.nsys.info import (
    Gpus,
    Rank,
    command_line,
    rank_from_environment,
    read_session,
)
from traceutil.readers.nsys.megatron import model_arguments
from traceutil.readers.nsys.parquet_export import ParquetExport
from traceutil.readers.nsys.program import exported, find_nsys
from traceutil.readers.nsys.sqlite_export import open_export, pending_journal
from traceutil.readers.recorder_facts import RecorderFacts, parse_facts
from traceutil.store.publish import publishing
from traceutil.store.records import Capture, Process, ProcessGroup, Reading
from traceutil.system.text import shown_path

_NVTX_RANGE_TYPES = "(59, 60, 70, 71)"  # push/pop and start/end, recorded or imported
_FEWEST_COPY_CALLS = 10  # a few may be empty, or still queued as the capture ends
_METRICS = {
    "sm_active": ("SMs Active", "SM Active"),
    "tensor_active": ("Tensor Active",),
    "dram_read": ("DRAM Read",),
    "dram_write": ("DRAM Write",),
    "clock": ("GPC Clock Frequency",),
}


@dataclass(frozen=True)
class _UsedGpu:
    process_id: int
    pid: int
    device: int
    computes: bool  # more than a loader's or a stray context's share
    migrates: bool  # pages of unified memory


@dataclass(frozen=True)
class _Communicator:
    process_id: int
    name: str | None
    size: int
    rank: int


@dataclass(frozen=True)
class _RecorderRange:
    process_id: int
    text: str
    is_facts: bool


def read_export(con: sql.Connection, reading: Reading) -> None:
    if journal := pending_journal(reading.path):
        fault = f"it has a pending journal, {shown_path(Path(journal.name))}, so it is unfinished"
        reading.damage("pending_journal", fault, "events may be missing until it is exported again")
    _read_sqlite(con, reading.path, reading)


def read_report(con: sql.Connection, reading: Reading) -> None:
    with exported(reading.path, find_nsys(reading.nsys)) as export:
        if export.is_dir():
            _read(con, ParquetExport(con, export), reading)
        else:
            _read_sqlite(con, export, reading)


def _read_sqlite(con: sql.Connection, file: Path, reading: Reading) -> None:
    """`file` is the export; `reading.path` is what the user gave, which may be its report."""
    with open_export(file) as export:
        if not export.is_from_nsys:
            raise InputError(
                "it is a SQLite file, but not an Nsight Systems export. Make one with "
                "`nsys export --type sqlite REPORT`."
            )
        _read(con, export, reading)


def _read(con: sql.Connection, export: Export, reading: Reading) -> None:
    _check(export)
    if not export.has("StringIds"):
        reading.names_missing()
    try:
        sql.run(con, "readers/nsys/stage")
        _copy_events(con, export)
        used = sql.fetch(con, "readers/nsys/processes", _UsedGpu, first_id=reading.first_id)
        gpus = Gpus(export)
        with publishing(con, _describe(con, export, used, gpus, reading), reading):
            sql.run(con, "readers/nsys/publish")
            _publish_metrics(con, export, used, gpus)
            if not export.has(COPIES):
                _check_copies(con, reading)
    finally:
        sql.run(con, "readers/nsys/unstage")


def _check_copies(con: sql.Connection, reading: Reading) -> None:
    """nsys also leaves the table out where nothing was copied."""
    [(calls,)] = sql.run(con, "readers/nsys/copy_calls", first_id=reading.first_id).fetchall()
    if calls >= _FEWEST_COPY_CALLS:
        reading.copies_missing(calls)


def _check(export: Export) -> None:
    if not export.has_kernels:
        raise InputError(
            "it holds no GPU activity: no kernel was recorded. Capture with `nsys profile "
            "--trace=cuda,nvtx`, and check that the capture range covers the training steps."
        )
    for table in (*ACTIVITY_TABLES, CALLS):
        if export.has(table) and not export.has(table, "start", "end"):
            raise InputError(f"its table {table} has no times. Export the report again.")


def _copy_events(con: sql.Connection, export: Export) -> None:
    names = ("start", "end", "globalTid", "correlationId", "nameId")
    calls = [export.integer(CALLS, name) for name in names]
    # SQLite scans on one core, and the calls are about half of all rows.
    with sql.another_connection(con) as second, ThreadPoolExecutor(1) as pool:
        copying = pool.submit(export.copy, second, "staged_call", CALLS, calls)
        try:
            _copy_activities(con, export)
            _copy_ranges(con, export)
            _copy_allocations(con, export)
            _copy_synchronisation(con, export)
            strings = [export.integer("StringIds", "id"), export.blob("StringIds", "value")]
            export.copy(con, "staged_bytes", "StringIds", strings)
            copying.result()
        except BaseException:
            second.interrupt()
            raise


def _copy_activities(con: sql.Connection, export: Export) -> None:
    grid = " * ".join(export.integer(KERNELS, f"grid{axis}") for axis in "XYZ")
    name = export.integer(KERNELS, "demangledName", "shortName", "mangledName")
    details = {
        KERNELS: ("staged_kernel", [name, f"CAST({grid} AS BIGINT)"]),
        GRAPHS: ("staged_graph", []),
        COPIES: (
            "staged_copy",
            [export.integer(COPIES, name) for name in ("bytes", "copyKind", "srcKind", "dstKind")],
        ),
        MEMSETS: (
            "staged_memset",
            [export.integer(MEMSETS, name) for name in ("bytes", "memKind")],
        ),
    }
    shared = ("start", "end", "globalPid", "deviceId", "streamId", "correlationId")
    for table, (target, columns) in details.items():
        export.copy(con, target, table, [*(export.integer(table, n) for n in shared), *columns])


def _copy_allocations(con: sql.Connection, export: Export) -> None:
    table = "CUDA_GPU_MEMORY_USAGE_EVENTS"
    names = ("start", "globalPid", "deviceId", "address", "bytes", "memoryOperationType")
    on_device = f"{export.integer(table, 'memKind')} = 2"
    export.copy(
        con, "staged_allocation", table, [export.integer(table, n) for n in names], on_device
    )


def _copy_synchronisation(con: sql.Connection, export: Export) -> None:
    names = ("globalPid", "correlationId", "streamId", "eventId")
    for target, kind in (("staged_sync", "SYNCHRONIZATION"), ("staged_cuda_event", "CUDA_EVENT")):
        table = f"CUPTI_ACTIVITY_KIND_{kind}"
        export.copy(con, target, table, [export.integer(table, name) for name in names])


def _copy_ranges(con: sql.Connection, export: Export) -> None:
    for table in ("PROFILER_OVERHEAD", "CUPTI_ACTIVITY_KIND_OVERHEAD"):
        columns = [export.integer(table, n) for n in ("start", "end", "globalTid", "nameId")]
        export.copy(con, "staged_overhead", table, columns)
    table = "NVTX_EVENTS"
    columns = [
        *(export.integer(table, n) for n in ("start", "end", "globalTid", "textId", "jsonTextId")),
        *(export.blob(table, name) for name in ("text", "jsonText")),
    ]
    is_range = (
        f"coalesce({export.integer(table, 'eventType')} IN {_NVTX_RANGE_TYPES}, {columns[1]} != 0)"
    )
    export.copy(con, "staged_nvtx", table, columns, is_range)


def _describe(
    con: sql.Connection, export: Export, used: list[_UsedGpu], gpus: Gpus, reading: Reading
) -> Capture:
    session = read_session(export)
    if session.dropped_records:
        reading.records_dropped()
    _note_use(used, gpus, reading)
    pids = {gpu.process_id: gpu.pid for gpu in used}
    communicators = sql.fetch(con, "readers/nsys/ranges", _Communicator)
    facts = dict.fromkeys(pids, RecorderFacts()) | {
        each.process_id: parse_facts(each.text)
        for each in sql.fetch(con, "readers/nsys/recorder_facts", _RecorderRange)
        if each.is_facts
    }
    ranks = _ranks(export, used, communicators) | {
        process_id: Rank(each.rank, each.world_size or None)
        for process_id, each in facts.items()
        if each.rank is not None
    }
    arguments = model_arguments(command_line(export))
    processes = [
        Process(
            process_id=process_id,
            path=shown_path(reading.path),
            format="nsys",
            host=session.host,
            pid=pid,
            rank=ranks.get(process_id, Rank()).rank,
            world_size=ranks.get(process_id, Rank()).world_size,
            epoch_ns=session.epoch_ns,
            truncated=False,
            synthetic=session.synthetic,
            logged_step_ms=facts[process_id].mean_step_ms(reading),
            logged_host_ms=facts[process_id].usual_host_ms(),
            model_arguments=arguments,
        )
        for process_id, pid in pids.items()
    ]
    return Capture(
        processes,
        [
            facts[gpu.process_id].with_peaks(gpus.device(gpu.process_id, gpu.pid, gpu.device))
            for gpu in used
        ],
        [ProcessGroup(c.process_id, c.name, None, c.size, None) for c in communicators if c.name],
    )


def _note_use(used: list[_UsedGpu], gpus: Gpus, reading: Reading) -> None:
    working = [gpu for gpu in used if gpu.computes]
    users = Counter(gpus.whole_gpu(gpu.pid, gpu.device) for gpu in working)
    if (most := max((n for gpu, n in users.items() if gpu is not None), default=0)) > 1:
        reading.gpu_shared(most)
    if any(gpu.migrates for gpu in working):
        reading.pages_migrate()


def _ranks(
    export: Export, used: list[_UsedGpu], communicators: list[_Communicator]
) -> dict[int, Rank]:
    # With several GPU processes, the recorded environment is that of their launcher.
    process_ids = list({gpu.process_id for gpu in used if gpu.computes})
    if len(process_ids) == 1 and (stated := rank_from_environment(export)).rank is not None:
        return {process_ids[0]: stated}
    world_size = max((communicator.size for communicator in communicators), default=0)
    members = {(c.process_id, c.rank) for c in communicators if c.size == world_size > 1}
    # Two numbers for a process, or one for two, show that these are subgroups and not the world.
    if not len(members) == len(dict(members)) == len({rank for _, rank in members}):
        return {}
    return {process_id: Rank(rank, world_size) for process_id, rank in members}


def _publish_metrics(con: sql.Connection, export: Export, used: list[_UsedGpu], gpus: Gpus) -> None:
    table = "TARGET_INFO_GPU_METRICS"
    columns = [export.integer(table, "typeId"), export.integer(table, "metricId")]
    listed = export.rows(table, [*columns, export.text(table, "metricName")])
    series = {
        (gpu.process_id, gpu.device, metric): (type_id, metric_id)
        for type_id, metric_id, name in reversed(listed)
        if None not in (type_id, metric_id, name)
        for metric, prefixes in _METRICS.items()
        if name.startswith(prefixes)
        for gpu in used
        if gpus.gpu_id(gpu.pid, gpu.device) == type_id & 0xFF
    }
    if not series:
        return
    table = "GPU_METRICS"
    columns = [export.integer(table, n) for n in ("timestamp", "typeId", "metricId", "value")]
    wanted = ", ".join({f"{metric_id:d}" for _, metric_id in series.values()})
    export.copy(con, "staged_sample", table, columns, f"{columns[2]} IN ({wanted})")
    fields = ("process_id", "device", "metric", "type_id", "metric_id")
    rows = [dict(zip(fields, (*key, *ids), strict=True)) for key, ids in series.items()]
    sql.run(con, "readers/nsys/metrics", series=rows)
