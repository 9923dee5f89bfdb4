import gzip
import json

import pytest
import zstandard

from tests.readers.builders import kernel, launch, span, trace_text
from traceutil.errors import InputError

SHAPES = {"Input Dims": [[4, 8], [8, 2]], "Input type": ["float"] * 2, "Concrete Inputs": ["", ""]}
EVENTS = [
    span("user_annotation", "ProfilerStep#1", 10, 100),
    span("cpu_op", "aten::mm", 11.5, 4, **SHAPES, **{"Sequence number": 9, "Ev Idx": 2}),
    launch(12.001, name="cudaLaunchKernel_v7000"),
    kernel(20.25, grid=[2, 3, 4], **{"est. achieved occupancy %": 50}),
    span("gpu_memcpy", "Memcpy HtoD (Pinned -> Device)", 30, 2, 0, 7, bytes=64),
    span("gpu_memset", "Memset (Device)", 33, 0, 0, "stream 8"),
    span("gpu_user_annotation", "ProfilerStep#1", 20, 50, 0, 7),
    span("cuda_sync", "Stream Sync", 20, 50, 0, 7),
    span("python_function", "Python GC", 40),
    span("overhead", "Buffer Flush", 50, pid=-1, tid=0),
    {"ph": "i", "name": "Record Window End", "pid": "", "tid": "", "ts": 1e30},
]
H100 = {"id": 0, "name": "NVIDIA H100", "computeMajor": 9, "computeMinor": 0, "numSms": 132}
TEXT = trace_text(EVENTS, deviceProperties=[H100])


def test_every_field_of_a_plain_trace(store):
    group = {"pg_name": "0", "pg_desc": "default_pg", "pg_size": 2, "ranks": "[0, 1]"}
    store.load_events(
        EVENTS,
        deviceProperties=[H100 | {"totalGlobalMem": 80}, H100 | {"id": 1}],
        distributedInfo={"rank": 1, "world_size": 2, "pg_config": [group]},
        baseTimeNanoseconds=1751410836000000001,
        synthetic=True,
    )
    assert store.rows(
        "SELECT * EXCLUDE (path, read_version, logged_step_ms, logged_host_ms, model_arguments) "
        "FROM process"
    ) == [(0, "torch", None, 100, 1, 2, 1751410836000000001, False, True)]
    assert store.rows("FROM device") == [
        (0, 0, "NVIDIA H100", "nvidia", "9.0", 132, 80, None, None)
    ]
    assert store.rows("FROM process_group") == [(0, "0", "default_pg", 2, [0, 1])]
    assert store.named("activity", "kind, stream, start_ns, end_ns, bytes, blocks, occupancy") == [
        ("gemm", "kernel", 7, 20250, 25250, None, 24, 50),
        ("Memcpy HtoD (Pinned -> Device)", "h2d", 7, 30000, 32000, 64, None, None),
        ("Memset (Device)", "memset", 8, 33000, 33000, None, None, None),
    ]
    assert store.named("host_call", "thread, start_ns, correlation") == [
        ("cudaLaunchKernel", 100, 12001, 1)
    ]
    assert store.named("host_range", "kind, ordinal, sequence") == [
        ("ProfilerStep#1", "annotation", None, None),
        ("aten::mm", "operator", 2, 9),
        ("Python GC", "python", None, None),
        ("Buffer Flush", "overhead", None, None),
    ]
    assert store.rows(
        "SELECT dims, types, scalars FROM shape JOIN host_range USING (shape_id)"
    ) == [("[[4,8],[8,2]]", '["float","float"]', '["",""]')]
    assert store.warnings == []


@pytest.mark.parametrize(
    "whole", [1, 4398046511104, 7889237999999, 8796093022209, 1711111111111111]
)
def test_times_are_exact_to_the_nanosecond(store, whole):
    event = b'{"ph":"X","cat":"kernel","name":"k","ts":%d.%03d,"dur":0.%03d}'
    store.load_text(b"[%s]" % b",".join(event % (whole, ns, ns) for ns in range(1000)))
    assert store.rows("SELECT start_ns, end_ns FROM activity ORDER BY 1") == [
        (whole * 1000 + ns, whole * 1000 + 2 * ns) for ns in range(1000)
    ]
    assert store.column("SELECT epoch_ns FROM process") == [0 if whole > 1e15 else None]


def as_strings(event):
    return {
        key: as_strings(value) if key == "args" else value if type(value) is list else str(value)
        for key, value in event.items()
    }


FORMS = {
    "gzip": gzip.compress(TEXT),
    "gzip members": gzip.compress(TEXT[:1]) + gzip.compress(TEXT[1:99]) + gzip.compress(TEXT[99:]),
    "zstd": zstandard.compress(TEXT),
    "zstd frames": zstandard.compress(TEXT[:99]) + zstandard.compress(TEXT[99:]),
    "byte order mark": gzip.compress(b"\xef\xbb\xbf\r\n" + TEXT),
    "utf-16": TEXT.decode().encode("utf-16"),
    "numbers as strings": trace_text(
        [as_strings(event) for event in EVENTS], deviceProperties=[as_strings(H100)]
    ),
    "sizes rewritten": TEXT.replace(b"[4, 8]", b'["4", 8.0]'),
    "reversed, metadata last": json.dumps(
        {"traceEvents": EVENTS[::-1], "deviceProperties": [H100]}, indent=4
    ).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_wrapping_and_layout_change_nothing(store, form):
    store.load_text(TEXT)
    store.load_text(FORMS[form], strict=True)
    assert store.events(1) == store.events(0)
    for table, key in ("label", "name_id"), ("shape", "shape_id"):
        assert store.rows(f"SELECT {key} FROM {table} GROUP BY 1 HAVING count(*) > 1") == []


def test_a_repaired_file_gives_the_clean_answer_unless_strict(store):
    damaged = TEXT.replace(b'"bytes": 64', b'"bytes": 64, "memory bandwidth (GB/s)": N/A,')
    store.load_text(TEXT)
    before = store.dump()
    with pytest.raises(InputError, match=r"JSON is invalid.*--strict"):
        store.load_text(damaged, strict=True)
    assert store.dump() == before
    store.load_text(damaged)
    assert store.events(1) == store.events(0)
    assert store.warnings == ["repaired"]


@pytest.mark.parametrize("wrap", [bytes, gzip.compress, zstandard.compress])
def test_a_cut_file_is_marked_and_keeps_its_first_events(store, wrap):
    whole = wrap(trace_text([kernel(10 * n, n) for n in range(1, 20_001)]))
    with pytest.raises(InputError, match="cut short"):
        store.load_text(whole[: len(whole) // 2], strict=True)
    store.load_text(whole[: len(whole) // 2])
    kept = store.column("SELECT correlation FROM activity ORDER BY 1")
    assert 5000 < len(kept) < 15_000
    assert kept == list(range(1, len(kept) + 1))
    assert store.column("SELECT truncated FROM process") == [True]
    assert store.warnings == ["truncated"]


def test_a_trace_of_many_batches_loses_and_repeats_nothing(store):
    padding = "x" * 10_000
    events = [kernel(n, n, name=f"k{n % 7}", note=padding) for n in range(1, 6001)]
    store.load_events(events)
    assert store.named("activity", "correlation") == [(f"k{n % 7}", n) for n in range(1, 6001)]


def test_values_of_the_wrong_type_do_not_stop_the_reader(store):
    odd = [None, "x", [], {"a": 1}, True, -1e300, 10**30, [2**31 - 1] * 3]
    keys = ["device", "stream", "correlation", "grid", "Input Dims", "Collective name", "bytes"]
    keys += ["In msg nelems", "Process Group Ranks", "Group size", "est. achieved occupancy %"]
    events = [kernel(5, 77, name="sound")]
    for value in odd:
        events += [
            kernel(9, 1) | {key: value} for key in ("name", "pid", "tid", "ts", "dur", "args")
        ]
        events += [kernel(9) | {"args": dict.fromkeys(keys, value)}, value]
    store.load_events(events, deviceProperties=odd, distributedInfo={"rank": "x", "pg_config": odd})
    assert ("sound", 77) in store.named("activity", "correlation")


@pytest.mark.parametrize("category", ["Operator", "cpu_op"])
def test_old_traces_keep_annotations_among_operators(store, category):
    kinds = {
        "ProfilerStep#3": "annotation",
        "Optimizer.step#SGD.step": "annotation",
        "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__": "annotation",
        "forward": "annotation",
        "aten::mm": "operator",
        "AddmmBackward": "operator",
        "torch::autograd::AccumulateGrad": "operator",
    }
    events = [span(category, name, 1, **{"Input dims": [[3]]}) for name in kinds]
    store.load_events([*events, span(category, "Custom", 1, **{"Sequence number": 4}), kernel(9)])
    assert dict(store.named("host_range", "kind")) == kinds | {"Custom": "operator"}
    assert store.column("SELECT dims FROM shape") == ["[[3]]"]


def test_new_traces_are_taken_at_their_word(store):
    store.load_events([*EVENTS, span("cpu_op", "CompiledFunction", 60)])
    assert store.named("host_range", "kind")[-1] == ("CompiledFunction", "operator")


def test_calls_under_another_thread_number_join_their_operators(store):
    linked = {"External id": 5}
    operator = span("cpu_op", "aten::mm", 1, 10, tid="main", **linked)
    store.load_events([operator, launch(2, tid=-553, **linked), launch(20, 2, tid=-553), kernel(9)])
    (thread,) = store.column("SELECT thread FROM host_range")
    assert store.column("SELECT thread FROM host_call") == [thread, thread]


def test_ranges_written_as_begin_and_end(store):
    begin = {"ph": "B", "cat": "user_annotation", "pid": 1, "tid": 1}
    end = {"ph": "E", "pid": 1, "tid": 1}
    store.load_events(
        [begin | {"name": name, "ts": ts} for name, ts in [("outer", 1), ("inner", 2), ("open", 7)]]
        + [end | {"ts": 3}, end | {"ts": 6}, kernel(9)]
    )
    assert store.named("host_range", "end_ns") == [
        ("outer", 6000),
        ("inner", 3000),
        ("open", 14000),
    ]


def test_a_collective_kernel_takes_the_message_of_its_operator(store):
    message = {
        "Collective name": "_allgather_base",
        "In msg nelems": 10,
        "Out msg nelems": 640,
        "dtype": "BFloat16",
        "Group size": 64,
        "Process Group Name": "3",
        "Process Group Ranks": "[0, 1, ..., 63]",
    }
    pair = message | {"Group size": 2, "Process Group Ranks": "[4, 5]", "Seq": 8, "Dst Rank": 1}
    name = "ncclDevKernel_AllGather"
    store.load_events(
        [
            span("cpu_op", "record_param_comms", 1, 5, **message),
            *(launch(2, 1), kernel(10, 1, name)),
            *(launch(8, 2), kernel(20, 2, name)),
            *(launch(9, 3), kernel(30, 3, name, **pair)),
        ]
    )
    assert store.rows(
        "SELECT correlation, in_bytes, out_bytes, group_name, group_ranks, sequence, peer "
        "FROM activity JOIN message USING (message_id) ORDER BY 1"
    ) == [(1, 20, 1280, "3", None, None, None), (3, 20, 1280, "3", [4, 5], 8, 1)]


def test_merged_ranks_become_processes(store):
    store.position = 2
    store.load_events(
        [e for r in (5, 3) for e in (launch(r, pid=100 + r, rank=r), kernel(10 * r, rank=r))]
    )
    assert store.rows(
        "SELECT process_id, rank, pid, host_call.start_ns, activity.start_ns FROM process "
        "JOIN host_call USING (process_id) JOIN activity USING (process_id) ORDER BY 1"
    ) == [(2**21, 3, 103, 3000, 30000), (2**21 + 1, 5, 105, 5000, 50000)]


def test_merged_processes_without_ranks_are_told_apart_or_refused(store):
    def merged(other):
        return [
            launch(1, 1, pid=50),
            kernel(5, 1),
            launch(2, other, pid=60),
            kernel(7, other, pid=1),
        ]

    with pytest.raises(InputError, match="merges several processes"):
        store.load_events(merged(1))
    store.load_events(merged(2))
    assert store.rows(
        "SELECT pid, start_ns FROM process JOIN activity USING (process_id) ORDER BY 1"
    ) == [
        (50, 5000),
        (60, 7000),
    ]


@pytest.mark.parametrize(("second", "name"), [("MI300X", "MI300X"), ("MI250", None)])
def test_an_unlisted_rocm_device_takes_the_properties_that_all_share(store, second, name):
    listed = [{"id": 0, "name": "MI300X"}, {"id": 1, "name": second}]
    store.load_events(
        [launch(1, name="hipLaunchKernel"), kernel(5, device=2)], deviceProperties=listed
    )
    assert store.rows("SELECT device, name, vendor FROM device") == [(2, name, "amd")]


def test_the_profilers_word_on_full_buffers_is_passed_on(store):
    store.load_events(EVENTS, WARNING=["Dropped 0 activity records"])
    assert store.warnings == []
    store.load_events(EVENTS, WARNING=["Exceeded max GPU buffer count (33 >= 33)"])
    assert store.warnings == ["records_dropped"]
