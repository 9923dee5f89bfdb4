import json
import sqlite3
from contextlib import closing

import pytest

from tests.readers.builders import (
    CALLS,
    KERNELS,
    call_row,
    global_id,
    kernel_row,
    nvtx_row,
    write_export,
)
from traceutil.errors import InputError

TWO_PROCESSES = {KERNELS: [kernel_row(), kernel_row(3000, pid=20, deviceId=1)]}
A100 = {"name": "A100", "smCount": 108, "computeMajor": 8, "computeMinor": 0, "totalMemory": 40}


def environment(*assignments, command="python"):
    rows = [{"name": "PROCESS_0:ENVIRONMENT_VARIABLE", "value": text} for text in assignments]
    return [*rows, {"name": "PROCESS_0:COMMAND", "value": command}]


def test_every_kind_of_event(store):
    store.load_export(
        strings=["Command Buffer Full", "registered"],
        CUPTI_ACTIVITY_KIND_KERNEL=[kernel_row(gridX=2, gridY=3, gridZ=4)],
        CUPTI_ACTIVITY_KIND_MEMCPY=[
            kernel_row(3000, bytes=64, copyKind=1, srcKind=0, dstKind=2),
            kernel_row(3500, bytes=32, copyKind=10),
        ],
        CUPTI_ACTIVITY_KIND_MEMSET=[kernel_row(4000, bytes=8, memKind=2)],
        CUPTI_ACTIVITY_KIND_GRAPH_TRACE=[kernel_row(5000)],
        CUPTI_ACTIVITY_KIND_SYNCHRONIZATION=[kernel_row(6000)],
        CUPTI_ACTIVITY_KIND_OVERHEAD=[call_row(1010, nameId=3)],
        NVTX_EVENTS=[
            nvtx_row(None, textId=4),
            nvtx_row("open", 200, None),
            nvtx_row("a mark", 300, None, eventType=34),
            nvtx_row("a loader's", pid=99),
        ],
        TARGET_INFO_SESSION_START_TIME=[{"utcEpochNs": 123}],
        TARGET_INFO_SYSTEM_ENV=[{"name": "Hostname", "value": "node1"}],
        META_DATA_EXPORT=[{"name": "SYNTHETIC", "value": "true"}],
        DIAGNOSTIC_EVENT=[{"text": "CUPTI dropped 5 records."}],
    )
    assert store.rows(
        "SELECT * EXCLUDE (path, read_version, logged_step_ms, logged_host_ms, model_arguments) "
        "FROM process"
    ) == [(0, "nsys", "node1", 10, None, None, 123, False, True)]
    assert store.named("activity", "kind, start_ns, bytes, blocks") == [
        ("gemm", "kernel", 2000, None, 24),
        ("Memcpy HtoD (Pageable -> Device)", "h2d", 3000, 64, None),
        ("Memcpy PtoP (Unknown -> Unknown)", "peer", 3500, 32, None),
        ("Memset (Device)", "memset", 4000, 8, None),
        ("CUDA graph", "graph", 5000, None, None),
    ]
    assert store.named("host_call", "thread, correlation") == [("cudaLaunchKernel", 11, 1)]
    assert store.named("host_range", "kind, thread, end_ns") == [
        ("registered", "annotation", 11, 900),
        ("open", "annotation", 11, 5500),
        ("Command Buffer Full", "overhead", 11, 1060),
    ]
    assert store.warnings == ["records_dropped", "repaired"]


def test_emit_nvtx_labels_are_taken_apart(store):
    expected = {
        "aten::mm, seq = 3, op_id = 7, sizes = [[4, 8], []], input_op_ids = [(1,0)]": (
            ("aten::mm", "operator", 3, 7, "[[4,8],[]]")
        ),
        "aten::empty": ("aten::empty", "operator", None, None, None),
        "te::gemm, op_id = 1": ("te::gemm", "operator", None, 1, None),
        "MyFunction, seq = 5": ("MyFunction", "operator", 5, None, None),
        "MmBackward0": ("MmBackward0", "operator", None, None, None),
        "FSDP::forward (a, b), op_id = 2": ("FSDP::forward (a, b)", "annotation", None, 2, None),
        "ProfilerStep#2, seq = 1": ("ProfilerStep#2", "annotation", 1, None, None),
        "train::step": ("train::step", "annotation", None, None, None),
        "Backward": ("Backward", "annotation", None, None, None),
    }
    store.load_export(NVTX_EVENTS=[nvtx_row(label, start) for start, label in enumerate(expected)])
    found = store.named(
        "host_range LEFT JOIN shape USING (shape_id)", "kind, sequence, ordinal, dims"
    )
    assert found == list(expected.values())


@pytest.mark.parametrize("size_key", ["Message size [bytes]", "Bytes"])
def test_nccl_payloads_give_ranks_and_messages(store, size_key):
    def nccl(name, start, pid=10, **payload):
        payload = {"NCCL communicator ID": 2**64 - 1} | payload
        return nvtx_row(name, start, start + 10, pid, jsonText=json.dumps(payload))

    store.load_export(
        strings=["ncclDevKernel_SendRecv"],
        CUPTI_ACTIVITY_KIND_KERNEL=[
            kernel_row(demangledName=3),
            kernel_row(4000, demangledName=3, correlationId=2),
            kernel_row(pid=20),
        ],
        CUPTI_ACTIVITY_KIND_RUNTIME=[call_row(), call_row(3000, correlationId=2)],
        NVTX_EVENTS=[
            nccl("ncclCommInitRankConfig", 1, 10, **{"No. of ranks": 8, "Rank": 5}),
            nccl("ncclCommInitRankConfig", 1, 20, **{"No. of ranks": 8, "Rank": 4}),
            nccl("ncclSend", 500, **{size_key: 64, "Peer rank": 1}),
            nccl("ncclSend", 2500),
            nccl("ncclRecv", 2600),
        ],
    )
    assert store.rows("SELECT pid, rank, world_size FROM process ORDER BY 1") == [
        (10, 5, 8),
        (20, 4, 8),
    ]
    assert store.rows(
        "SELECT correlation, collective, payload_bytes, peer, group_name, group_size FROM activity "
        "JOIN message USING (message_id)"
    ) == [(1, "ncclSend", 64, 1, str(2**64 - 1), 8)]


@pytest.mark.parametrize(
    ("capture", "tables", "ranks"),
    [
        (environment('SLURM_PROCID="0"', 'RANK="3"', 'WORLD_SIZE="8"'), {}, [(3, 8)]),
        (environment("PMI_RANK=2", 'LOCAL_RANK="1"'), {}, [(2, None)]),
        (environment('RANK="0"', 'WORLD_SIZE="2"', command="/bin/torchrun"), {}, [(None, None)]),
        (environment('RANK="0"', 'WORLD_SIZE="2"'), TWO_PROCESSES, [(None, None)] * 2),
    ],
)
def test_the_environment_gives_a_rank_only_to_its_own_process(store, capture, tables, ranks):
    store.load_export(META_DATA_CAPTURE=capture, **tables)
    assert store.rows("SELECT rank, world_size FROM process") == ranks


def test_a_child_that_only_copies_leaves_the_rank_to_the_trainer(store):
    store.load_export(
        META_DATA_CAPTURE=environment('RANK="1"', 'WORLD_SIZE="2"'),
        CUPTI_ACTIVITY_KIND_MEMCPY=[kernel_row(pid=20, copyKind=1, bytes=8)],
    )
    assert store.rows("SELECT pid, rank FROM process ORDER BY 1") == [(10, 1), (20, None)]


@pytest.mark.parametrize(
    ("second", "warnings"),
    [
        ({"gpuId": 0}, ["gpu_shared"]),
        ({"gpuId": 1}, []),
        ({"gpuId": 0, "numMultiprocessors": 42}, []),
    ],
)
def test_processes_that_share_a_gpu(store, second, warnings):
    mapping = [{"pid": 10, "cudaId": 0, "gpuId": 0}, {"pid": 20, "cudaId": 1} | second]
    store.load_export(
        **TWO_PROCESSES, TARGET_INFO_GPU=[{"id": 0} | A100], TARGET_INFO_CUDA_DEVICE=mapping
    )
    assert store.warnings == warnings


@pytest.mark.parametrize(("kind", "warnings"), [(11, ["unified_memory"]), (1, [])])
def test_migrating_pages(store, kind, warnings):
    copy = kernel_row(copyKind=kind, bytes=2**21, correlationId=2)
    store.load_export(CUPTI_ACTIVITY_KIND_MEMCPY=[copy])
    assert store.warnings == warnings


def test_no_other_environment_text_reaches_the_store(store):
    secret = "HF_TOKEN=hunter2"
    store.load_export(
        strings=[secret],
        META_DATA_CAPTURE=environment(secret, "RANK=hunter2"),
        TARGET_INFO_SYSTEM_ENV=[{"name": "DeviceEnvironment", "value": secret}],
        DIAGNOSTIC_EVENT=[{"text": f"CUPTI dropped 1 records. {secret}"}],
    )
    assert "gemm" in str(store.dump())
    assert "hunter2" not in str(store.dump())


def test_processes_keep_their_own_calls_although_ids_collide(store):
    store.load_export(**TWO_PROCESSES, **{CALLS: [call_row(), call_row(1500, pid=20)]})
    assert store.rows(
        "SELECT device, host_call.start_ns FROM activity "
        "JOIN host_call USING (process_id, correlation) ORDER BY 1"
    ) == [(0, 1000), (1, 1500)]
    assert store.warnings == []


@pytest.mark.parametrize(
    ("mapping", "expected"),
    [
        ([], ("A100", 108, 40)),
        ([{"pid": 10, "cudaId": 0, "gpuId": 2}], ("T4", 40, None)),
        ([{"pid": 10, "cudaId": 0, "gpuId": 1, "numMultiprocessors": 42}], ("A100", 42, None)),
    ],
    ids=["by ordinal", "by process", "MIG slice"],
)
def test_a_cuda_ordinal_finds_its_gpu(store, mapping, expected):
    gpus = [
        {"id": 0, "cuDevice": 0, "name": "Intel Iris", "smCount": 0},
        {"id": 1, "cuDevice": 0} | A100,
        {"id": 2, "cuDevice": 1, "name": "T4", "smCount": 40},
    ]
    store.load_export(TARGET_INFO_GPU=gpus, TARGET_INFO_CUDA_DEVICE=mapping)
    assert store.rows("SELECT name, sm_count, memory_bytes FROM device") == [expected]


def test_metrics_are_averaged_by_millisecond_for_the_gpu_in_use(store):
    names = {0: "SMs Active [Throughput %]", 1: "GPC Clock Frequency [MHz]", 2: "PCIe RX"}
    samples = [
        (100, 0, 10),
        (300, 0, 30),
        (10**6, 0, 70),
        (100, 1, 2_500_000_000 - 2**32),
        (1, 2, 9),
    ]
    store.load_export(
        TARGET_INFO_CUDA_DEVICE=[{"pid": 10, "cudaId": 0, "gpuId": 3}],
        TARGET_INFO_GPU_METRICS=[
            {"typeId": 256 + gpu, "metricId": id_, "metricName": name}
            for gpu in (0, 3)
            for id_, name in names.items()
        ],
        GPU_METRICS=[
            {"timestamp": time, "typeId": 256 + gpu, "metricId": id_, "value": value if gpu else 0}
            for gpu in (0, 3)
            for time, id_, value in samples
        ],
    )
    assert store.rows("SELECT metric, time_ns, value FROM gpu_metric ORDER BY ALL") == [
        ("sm_active", 200, 20),
        ("sm_active", 10**6, 70),
        ("clock", 100, 2500),
    ]


def test_an_export_with_few_columns_still_reads(store):
    store.load_export(
        **{KERNELS: [{"start": 2000, "end": 2500, "shortName": 1, "correlationId": 1}]},
        NVTX_EVENTS=[{"start": 1, "end": 9, "text": "step 1", "globalTid": global_id(10, 11)}],
    )
    assert store.named("activity", "device, end_ns") == [("gemm", 0, 2500)]
    assert store.named("host_call", "thread") == [("cudaLaunchKernel", 11)]
    assert store.named("host_range", "thread") == [("step 1", 11)]


def test_values_of_any_type_do_not_stop_the_reader(store):
    odd = [None, "x", b"\xff", 1e300, -(2**63), 2**63 - 1]

    def mangled(row):
        return [row | {column: value} for column in row for value in odd]

    store.load_export(
        strings=[b"bad \xff", *odd],
        **{
            KERNELS: [
                kernel_row(1, demangledName=3),
                *mangled(kernel_row(gridX=2**62, gridY=4, gridZ=1)),
            ]
        },
        **{CALLS: mangled(call_row())},
        NVTX_EVENTS=mangled(nvtx_row("ncclSend", jsonText="{}")),
        TARGET_INFO_GPU=mangled({"id": 0} | A100),
        TARGET_INFO_CUDA_DEVICE=mangled(
            {"pid": 10, "cudaId": 0, "gpuId": 0, "numMultiprocessors": 1}
        ),
        META_DATA_CAPTURE=mangled(environment("RANK=1")[0]),
    )
    assert ("bad ?", 1) in store.named("activity", "start_ns")


@pytest.mark.parametrize(
    "definition",
    [
        "CREATE VIEW NVTX_EVENTS AS "
        "WITH RECURSIVE n(start) AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT * FROM n",
        "CREATE VIRTUAL TABLE NVTX_EVENTS USING fts5(start, text)",
        "CREATE TABLE nvtx_events (start, text AS (zeroblob(1e9)))",
    ],
)
def test_sql_that_the_file_holds_is_never_run(store, tmp_path, definition):
    path = write_export(tmp_path / "stranger.sqlite")
    with closing(sqlite3.connect(path)) as database:
        database.execute(definition)
    with pytest.raises(InputError, match="computed by SQL"):
        store.load(path)
    assert not any(store.dump().values())


@pytest.mark.parametrize("table", [KERNELS, CALLS])
@pytest.mark.parametrize("damage", ["cut", "overwritten"])
def test_a_corrupt_database_is_refused_and_not_half_read(store, tmp_path, table, damage):
    row = kernel_row if table == KERNELS else call_row
    rows = [row(n, correlationId=n) for n in range(1, 50_000)]
    path = write_export(tmp_path / "export.sqlite", **{table: rows})
    data = path.read_bytes()
    at = len(data) * 9 // 10 // 4096 * 4096
    path.write_bytes(data[:at] + (b"" if damage == "cut" else b"\xaa" * 4096 + data[at + 4096 :]))
    with pytest.raises(InputError, match="corrupt"):
        store.load(path)
    assert not any(store.dump().values())
