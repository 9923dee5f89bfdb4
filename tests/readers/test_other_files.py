"""Files as people really keep them, and other profilers' files."""

import bz2
import gzip
import lzma
import re
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

import traceutil
from fixtures.kineto import write_kineto
from fixtures.nsys import write_nsys
from tests import helpers
from tests.analysis.helpers import MS, UNKNOWN, codes, edited, marked_steps, prompt


@pytest.fixture
def trace(tmp_path):
    timeline, process = marked_steps([10, 12])
    prompt(process, UNKNOWN, MS + 500_000, 2 * MS)
    return write_kineto(timeline, tmp_path / "run")[0]


@pytest.mark.parametrize("packer", [lzma, bz2])
def test_xz_and_bzip2(trace, packer):
    packed = packer.compress(trace.read_bytes())
    trace.write_bytes(packed)
    assert traceutil.attribute(trace.parent).step_ms == 11
    trace.write_bytes(packed[:40] + bytes(40) + packed[80:])
    with pytest.raises(traceutil.InputError, match="data is corrupt"):
        traceutil.attribute(trace)


def test_linked_folders_are_followed_once(trace, tmp_path):
    folder = tmp_path / "links"
    folder.mkdir()
    for name, target in {"run": trace.parent, "loop": folder, "up": tmp_path}.items():
        (folder / name).symlink_to(target)
    result = traceutil.attribute(folder)
    assert (result.step_ms, codes(result)) == (11, {"unclassified"})


@pytest.mark.parametrize("packed_is_newer", [False, True])
def test_of_two_captures_with_one_name_the_later_is_used(tmp_path, packed_is_newer):
    for is_newer, step_ms in (True, 10), (False, 30):
        timeline, process = marked_steps([step_ms] * 2)
        process.clock_offset_ns = 500 * MS * is_newer
        write_kineto(timeline, tmp_path, compress=is_newer == packed_is_newer)
    result = traceutil.attribute(tmp_path)
    assert (result.step_ms, codes(result)) == (10, {"duplicate_rank"})


def test_a_cut_copy_is_not_preferred(trace):
    packed = gzip.compress(trace.read_bytes())
    trace.with_suffix(".json.gz").write_bytes(packed[:-100])
    assert codes(traceutil.attribute(trace.parent)) == {"files_skipped", "unclassified"}


def test_a_pending_journal_gets_a_warning(tmp_path):
    [path] = write_nsys(marked_steps([10, 12])[0], tmp_path)
    with closing(sqlite3.connect(path)) as writer:
        writer.executescript("PRAGMA journal_mode = WAL; DELETE FROM NVTX_EVENTS")
        assert "pending_journal" in codes(traceutil.attribute(path))
    assert "pending_journal" not in codes(traceutil.attribute(path))


def rocpd():
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE `rocpd_metadata_0a` (id)")
        return database.serialize()


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        ("host.xplane.pb", b"\n\x10\x12\x09/host:CPU", "XProf"),
        (
            "a.trace.json",
            b'{"displayTimeUnit":"ns","metadata":{"highres-ticks":true},"traceEvents":[]}',
            "XProf",
        ),
        ("1_results.json", b'{"rocprofiler-sdk-tool":[{}]}', "rocprof"),
        ("results.json", b'{"traceEvents":[{"args":{"name":"CPU HIP API"},"ph":"M"}]}', "rocprof"),
        ("1_kernel_trace.csv", b'"Kind","Agent_Id","Queue_Id"\n', "rocprof"),
        ("1_results.db", rocpd(), "rocprof"),
        ("CUPTI_ACTIVITY_KIND_KERNEL.parquet", b"PAR1\x15\x04", "Parquet"),
        ("run.json", b'{"data":["[Unknown]","[kernel.kallsyms]"]}\n{}', "what `nsys export"),
        ("run.sqlite.gz", gzip.compress(b"SQLite format 3\0", mtime=0), "compressed SQLite"),
        ("run.tar.xz", lzma.compress(tarfile.TarInfo("rank0.json").tobuf()), "archive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_profilers_files_are_refused_by_name(tmp_path, name, content, named):
    (tmp_path / name).write_bytes(content)
    for given in tmp_path, tmp_path / name:
        with pytest.raises(traceutil.InputError, match=f"it is (an? )?{named}"):
            traceutil.attribute(given)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_result_is_not_called_a_damaged_trace(tmp_path, encoding):
    saved = (Path(__file__).parents[1] / "results" / "demo_v1.json").read_text()
    (tmp_path / "baseline.json").write_text(saved, encoding=encoding)
    for given in tmp_path, tmp_path / "baseline.json":
        with pytest.raises(traceutil.InputError, match="a result that traceutil saved"):
            traceutil.attribute(given)


@pytest.mark.parametrize(
    "text",
    [
        "sep=;\r\nname;owner;kind\r\nzq_;memory_bound;norm\r\n",
        "Our rules, v2\n\nname,owner,kind\nzq_,memory_bound,norm\n",
        "name,owner,kind\n# a, b, c, d\n#a|zq_,memory_bound,layout\nzq_,memory_bound,norm\n",
        "note,name,owner,kind\n#1 by time,zq_,memory_bound,norm\n",
        'Added by,name,owner,kind,Ticket\n"A, B",zq_,memory_bound,norm,7\n',
    ],
)
def test_rules_saved_from_a_spreadsheet(trace, tmp_path, text):
    (tmp_path / "rules.csv").write_text(text)
    result = traceutil.attribute(trace, kernel_rules=tmp_path / "rules.csv")
    assert result.points("memory_bound.norm") == pytest.approx(100 * 0.5 / 22)


def test_a_rule_may_be_a_whole_name_as_it_was_copied(tmp_path):
    name = "void zq::(anonymous namespace)::mix<float>(int, float const*)"
    timeline, process = marked_steps([10, 12])
    prompt(process, name, MS + 500_000, 2 * MS)
    rules = tmp_path / "rules.csv"
    rules.write_text(f'name,owner,kind\n"{name}",memory_bound,norm\n')
    result = traceutil.attribute(write_kineto(timeline, tmp_path / "run"), kernel_rules=rules)
    assert result.points("memory_bound.norm") == pytest.approx(100 * 0.5 / 22)


@pytest.mark.parametrize(
    ("patterns", "lines"), [(["zq_"], []), (["qz_"], ["2"]), (["qz_", "zq_", "zq"], ["2, 4"])]
)
def test_rules_that_do_nothing_are_named(trace, tmp_path, patterns, lines):
    rules = tmp_path / "rules.csv"
    rules.write_text("name,owner,kind\n" + "".join(f"{p},memory_bound,norm\n" for p in patterns))
    said = helpers.messages(
        traceutil.attribute(trace, kernel_rules=rules).to_dict(), "rules_unused"
    )
    assert re.findall(r"lines? (.+?) of", "".join(said)) == lines


def test_kernels_that_are_tied_to_no_launch_are_not_said_to_stop(tmp_path):
    def without_correlations(trace, on_gpu):
        for event in on_gpu:
            del event["args"]["correlation"]

    [path] = write_kineto(marked_steps([10] * 6)[0], tmp_path)
    edited(path, without_correlations)
    found = codes(traceutil.attribute(path))
    assert "empty_steps" in found
    assert not found & {"incomplete_steps", "gpu_records_stop"}


def test_launches_of_another_runtime_are_not_said_to_be_unrecorded(tmp_path):
    def on_intel(trace, _):
        for event in trace["traceEvents"]:
            if event.get("cat") in ("cuda_runtime", "cuda_driver"):
                event["cat"] = "xpu_runtime"

    [path] = write_kineto(marked_steps([10] * 6)[0], tmp_path)
    edited(path, on_intel)
    [said] = helpers.messages(traceutil.attribute(path).to_dict(), "empty_steps")
    assert "CUDA or HIP" in said


def test_an_export_without_its_names_says_so(tmp_path):
    [path] = write_nsys(marked_steps([10, 12])[0], tmp_path)
    with closing(sqlite3.connect(path)) as writer:
        writer.executescript("DROP TABLE StringIds")
    assert "names_missing" in codes(traceutil.attribute(path))


@pytest.mark.parametrize("copies", [0, 12])
def test_an_export_without_its_copies_says_so_if_any_were_made(tmp_path, copies):
    timeline, process = marked_steps([10, 12])
    for start in range(1_100_000, 1_100_000 + 20_000 * copies, 20_000):
        process.copy("h2d", start, start + 5_000, launch=(start - 5_000, start))
    [path] = write_nsys(timeline, tmp_path)
    with closing(sqlite3.connect(path)) as writer:
        writer.executescript("DROP TABLE IF EXISTS CUPTI_ACTIVITY_KIND_MEMCPY")
    assert ("copies_missing" in codes(traceutil.attribute(path))) == bool(copies)


def test_a_file_that_is_cut_after_its_events_keeps_every_step(trace):
    trace.write_text(trace.read_text().rstrip().removesuffix("}") + ', "last": 12\n')
    result = traceutil.attribute(trace)
    assert (result.step_ms, codes(result)) == (11, {"truncated", "unclassified"})


def test_a_misspelt_column_of_rules_is_refused_by_its_place(trace, tmp_path):
    (tmp_path / "rules.csv").write_text("Rules\nname,opertor,owner,kind\n.,x,memory_bound,norm\n")
    with pytest.raises(traceutil.InputError, match=r"line 2, column 2: .*'operator'"):
        traceutil.attribute(trace, kernel_rules=tmp_path / "rules.csv")


@pytest.mark.parametrize(
    ("flags", "text"),
    [
        ("--config", "flops-per-step = 1e12"),
        ("--flops-per-step 1T --kernel-rules", "name,owner,kind\nzq_,memory_bound,norm"),
        (
            "--global-batch 1 --seq-len 1k --model",
            '{"model_type": "gpt2", "n_layer": 12, "n_embd": 768, "n_head": 12, "vocab_size": 9}',
        ),
    ],
)
def test_a_piped_file_is_read_once(trace, tmp_path, flags, text):
    (tmp_path / "file").write_text(text)
    piped, saved = (
        helpers.traceutil("diff", trace, trace, "--format", "csv", *flags.split(), file, input=text)
        for file in ("/dev/stdin", tmp_path / "file")
    )
    assert (piped.returncode, piped.stdout) == (0, saved.stdout)
    assert "useful" in piped.stdout
