"""traceutil recipe, with the real nsys and with a fake one that fails on demand."""

import importlib.util
import json
import shutil
import sqlite3
import sys

import duckdb
import pytest
from typer.testing import CliRunner

from fixtures.kineto import write_kineto
from fixtures.nsys import write_nsys
from fixtures.training import training_run
from tests.conftest import unavailable
from tests.explore.test_sql import messages_of, traceutil
from traceutil import InputError
from traceutil.cli.app import app
from traceutil.readers import nsys_recipe as recipe


@pytest.fixture
def real(nsys, traces, tmp_path):
    """Copies a shared report into a folder of its own."""
    if not importlib.util.find_spec("psutil"):
        unavailable("the recipe extra is not installed")
    (tmp_path / "in").mkdir()
    return lambda name, to: shutil.copyfile(
        traces / "nsys" / f"{name}.nsys-rep", tmp_path / "in" / to
    )


@pytest.fixture
def report(tmp_path):
    path = tmp_path / "run.nsys-rep"
    path.write_bytes(b"NVIDIA Tegra Profiler Report")
    return path


@pytest.fixture
def fake(tmp_path, monkeypatch):
    """Installs an nsys that runs the given Python; `publish(name)` writes a table."""
    table = tmp_path / "table.parquet"
    duckdb.sql("SELECT '=1+1' AS Name, 7 AS Count").write_parquet(str(table))
    monkeypatch.setattr(recipe, "_NEEDED", ("json",))

    def install(body):
        script = tmp_path / "nsys"
        script.write_text(
            f"#!{sys.executable}\nimport json, os, shutil, sys\n"
            "os.makedirs(out := sys.argv[sys.argv.index('--output') + 1])\n"
            f"publish = lambda name: shutil.copy({str(table)!r}, f'{{out}}/{{name}}.parquet')\n"
            f"{body}\n"
        )
        script.chmod(0o755)
        monkeypatch.setenv("TRACEUTIL_NSYS", str(script))

    return install


def test_a_real_recipe_counts_the_kernels_of_the_authors_export(real, traces):
    report = real("cs336_small_a100_shapes", "-a b;$(x) %h:2.nsys-rep")
    tables = json.loads(traceutil("recipe", "cuda_gpu_kern_sum", report.parent, "--format", "json"))
    export = traces / "nsys" / "cs336_small_a100_shapes.sqlite"
    con = sqlite3.connect(f"{export.as_uri()}?immutable=1", uri=True)
    [(kernels,)] = con.execute("SELECT count(*) FROM CUPTI_ACTIVITY_KIND_KERNEL")
    con.close()
    assert sum(row["Count"] for row in tables["all_stats"]) == kernels
    assert list(report.parent.iterdir()) == [report]


def test_real_no_data(real):
    report = real("llmc_t4_no_kernels", "empty.nsys-rep")
    result = CliRunner().invoke(app, ["recipe", "cuda_gpu_kern_sum", str(report), "--format=json"])
    assert (result.exit_code, json.loads(result.stdout)) == (0, {})
    assert "No data" in result.stderr


def test_a_cut_report_is_a_failure_although_nsys_exits_with_0(real):
    report = real("cs336_small_a100_shapes", "cut.nsys-rep")
    report.write_bytes(report.read_bytes()[:100_000])
    with pytest.raises(InputError, match=r"failed \(cut.nsys-rep: Failed to export"):
        traceutil("recipe", "cuda_gpu_kern_sum", report)


@pytest.mark.parametrize(
    ("name", "message"), [("nope", "has no recipe nope"), ("nvtx_pace", "required: --name")]
)
def test_real_usage_errors(real, name, message):
    with pytest.raises(InputError, match=message):
        traceutil("recipe", name, real("llmc_t4_no_kernels", "a.nsys-rep"))


def test_arguments_and_python_reach_nsys(fake, report, tmp_path, monkeypatch):
    seen = tmp_path / "seen.json"
    fake(f"json.dump([sys.argv[1:], shutil.which('python3')], open({str(seen)!r}, 'w'))")
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "b").mkdir()
    twin = shutil.copy(report, tmp_path / "b")
    traceutil("recipe", "r", report, twin, report, "--", "--name", "a; b", "--format")
    arguments, python = json.loads(seen.read_text())
    assert arguments[:5] == ["recipe", "r", "--name", "a; b", "--format"]
    assert arguments[5:8] == ["--input", "reports/0_run.nsys-rep", "reports/1_run.nsys-rep"]
    assert python.startswith(sys.prefix)


def test_formats(fake, report):
    fake("publish('one'); publish('Two b')")
    assert (
        traceutil("recipe", "r", report, "--format=csv", "--table=two_b") == "Name,Count\n'=1+1,7\n"
    )
    assert "### one\n\n| Name | Count |" in traceutil("recipe", "r", report, "--format=markdown")
    with pytest.raises(InputError, match="--table from two_b, one"):
        traceutil("recipe", "r", report, "--format=csv")
    with pytest.raises(InputError, match="has no table three"):
        traceutil("recipe", "r", report, "--table=three")


def test_tables_in_a_store_can_be_queried_and_exported(fake, report, tmp_path):
    fake("publish('one')")
    store = tmp_path / "run.duckdb"
    traceutil("ingest", *write_kineto(training_run(steps=1).timeline, tmp_path), "-o", store)
    assert traceutil("recipe", "r", report, "--store", store) == "recipe_r_one\n"
    rows = traceutil("sql", store, "FROM recipe_r_one", "--format=json")
    assert json.loads(rows) == [{"Name": "=1+1", "Count": 7}]
    traceutil("export", store, "-o", tmp_path / "views")
    assert (tmp_path / "views" / "recipe_r_one.parquet").is_file()


@pytest.mark.parametrize(("name", "is_other"), [("run.sqlite", False), ("old.sqlite", True)])
def test_tables_of_another_run_and_dropped_tables_are_told(fake, report, tmp_path, name, is_other):
    fake("publish('one')")
    [export] = write_nsys(training_run(steps=1).timeline, tmp_path)
    ingest = "ingest", export.rename(tmp_path / name), "-o", (store := tmp_path / "run.duckdb")
    store.write_text("no store")
    assert messages_of(*ingest) == ""
    said = messages_of("recipe", "r", report, "--store", store)
    assert ("like run.nsys-rep" in said) == is_other
    assert "also held recipe_r_one." in messages_of(*ingest)
    assert messages_of(*ingest) == ""


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("publish('one'); sys.exit(3)", "exit status 3"),
        ("publish('one'); print('ERROR: rank 2 broke')", "rank 2 broke"),
        ("import absent", "No module named 'absent'"),
        ("open(out + '/one.parquet', 'w').write('junk')", "cannot be read"),
        ("open(out + '/page.html', 'w')", "writes no tables"),
    ],
)
def test_failures(fake, report, body, message):
    fake(body)
    with pytest.raises(InputError, match=message):
        traceutil("recipe", "r", report)


def test_refusals(fake, report, tmp_path, monkeypatch):
    fake("sys.exit('must not run')")
    (tmp_path / "t.json").write_text("{}")
    for arguments, message in [
        (["../r", report], "not a recipe's name"),
        (["r", report, "--", "--out=x"], "--out cannot be passed on"),
        (["r", tmp_path / "absent"], "no .nsys-rep report"),
        (["r", tmp_path / "t.json"], "only Nsight Systems reports"),
        (["r", report, "-o", report], "is an input"),
        (["r", report, "--store", tmp_path / "absent"], "no store"),
    ]:
        with pytest.raises(InputError, match=message):
            traceutil("recipe", *arguments)
    monkeypatch.setattr(recipe, "_NEEDED", ("absent_package",))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=r"absent_package.*pip install"):
        traceutil("recipe", "r", report)


def test_folders_are_searched_to_any_depth(report, tmp_path):
    (tmp_path / "node1").mkdir()
    deeper = shutil.copyfile(report, tmp_path / "node1" / "run.nsys-rep")
    shutil.copytree(deeper.parent, tmp_path / ".trash")
    assert recipe.find_reports([str(tmp_path)]) == [deeper, report]
