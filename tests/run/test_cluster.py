"""A real Dask cluster, of worker processes on loopback."""

import json
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace

import pytest

from tests.conftest import installed
from tests.helpers import assert_same, messages, write_job
from traceutil import InputError, attribute
from traceutil.run import cluster
from traceutil.run import inputs as run_inputs


@pytest.fixture(scope="module")
def distributed():
    return installed("distributed", "cluster")


def local_cluster(distributed, workers, folder):
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=str(folder),
        env={"TMPDIR": str(folder)},
    )


@pytest.fixture(scope="module")
def client(distributed, tmp_path_factory):
    with (
        local_cluster(distributed, 2, tmp_path_factory.mktemp("dask")) as workers,
        distributed.Client(workers, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def address(client):
    return client.scheduler.address


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Relative paths, which mean nothing in the workers' folder, in a batch each."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(run_inputs, "BATCH_WEIGHT", 1)
    return [path.name for path in write_job(tmp_path, ranks=3)]


def test_a_cluster_gives_the_local_result(address, job, tmp_path):
    (tmp_path / "rank3.json").touch()
    (tmp_path / "rules.csv").write_text("name,owner,kind\n.*elementwise.*,memory_bound,norm\n")
    inputs = [*job, "rank3.json"]
    result = attribute(inputs, scheduler=address, kernel_rules="rules.csv").to_dict()
    assert result["traces"] == job
    assert messages(result, "unreadable_rank")
    assert_same(result, attribute(inputs, jobs=1, kernel_rules="rules.csv").to_dict())


def test_a_worker_killed_in_mid_batch_changes_nothing(client, address, job, tmp_path):
    def die_once(mark):
        from traceutil.run import batch

        analyse = batch.analyse_ranks

        def analyse_or_die(*arguments):
            try:
                mark.touch(exist_ok=False)
            except FileExistsError:
                analyse(*arguments)
            else:
                os.kill(os.getpid(), signal.SIGKILL)

        batch.analyse_ranks = analyse_or_die

    client.run(die_once, tmp_path / "killed")
    result = attribute(job, scheduler=address).to_dict()
    assert (tmp_path / "killed").exists()
    assert_same(result, attribute(job, jobs=1).to_dict())


@pytest.mark.parametrize(
    ("other", "fault"), [("rank1.json", "another file"), ("no", "cannot read")]
)
def test_a_worker_with_a_disk_of_its_own_is_refused(
    address, job, tmp_path, monkeypatch, other, fault
):
    def as_on_the_worker(batch):
        return replace(batch, sources=[replace(batch.sources[0], path=tmp_path / other)])

    monkeypatch.setattr(cluster, "_portable", as_on_the_worker)
    with pytest.raises(InputError, match=fault):
        attribute(job[0], scheduler=address)


def test_a_workers_refusal_reaches_the_user(address, job, tmp_path):
    (tmp_path / "empty.json").touch()
    with pytest.raises(InputError, match="the file is empty"):
        attribute(["empty.json"], scheduler=address, strict=True)


@pytest.mark.parametrize("joins_late", [False, True])
def test_workers_of_another_version_are_refused(address, job, monkeypatch, joins_late):
    if joins_late:
        monkeypatch.setattr(cluster, "_check_workers", lambda _: None)
    other = type(
        "Other",
        (),
        {"of_code": staticmethod(lambda: "another release"), "of_samples": staticmethod(str)},
    )
    monkeypatch.setattr(cluster, "fingerprint", other)
    with pytest.raises(InputError, match="different version"):
        attribute(job, scheduler=address)


def test_a_cluster_without_workers_is_refused(distributed, job, monkeypatch, tmp_path):
    monkeypatch.setattr(cluster, "NO_WORKERS_SECONDS", 0)
    with (
        local_cluster(distributed, 0, tmp_path) as empty,
        pytest.raises(InputError, match="no workers"),
    ):
        attribute(job, scheduler=empty.scheduler_address)


def test_losing_the_last_worker_is_said_without_the_long_wait(
    distributed, job, monkeypatch, tmp_path
):
    monkeypatch.setattr(cluster, "RESTART_SECONDS", 0)
    with local_cluster(distributed, 1, tmp_path) as lone:
        portable = cluster._portable

        def without_workers(batch):
            lone.scale(0)
            while lone.scheduler.workers:
                time.sleep(0.05)
            return portable(batch)

        monkeypatch.setattr(cluster, "_portable", without_workers)
        with pytest.raises(InputError, match="last worker is gone"):
            attribute(job, scheduler=lone.scheduler_address)


def test_losing_the_scheduler_is_a_refusal(distributed, job, monkeypatch, tmp_path):
    with local_cluster(distributed, 0, tmp_path) as empty:

        def report(stage, advance=0):
            if stage == "Waiting for workers":
                empty.close()

        monkeypatch.setattr(cluster.progress, "report", report)
        with pytest.raises(InputError, match="Lost the scheduler"):
            attribute(job, scheduler=empty.scheduler_address)


@pytest.fixture
def killable_scheduler(distributed, tmp_path):
    """A scheduler in a process of its own, and its address."""
    contact = tmp_path / "scheduler"
    command = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--no-dashboard"]
    command += ["--host=127.0.0.1", "--port=0", "--dashboard-address=127.0.0.1:0"]
    with subprocess.Popen([*command, f"--scheduler-file={contact}"]) as process:
        try:
            while not (contact.exists() and contact.read_text().endswith("}")):
                assert process.poll() is None
                time.sleep(0.05)
            yield process, json.loads(contact.read_text())["address"]
        finally:
            process.kill()


def test_a_killed_scheduler_logs_no_traceback(killable_scheduler, job, monkeypatch, caplog):
    process, address = killable_scheduler

    def report(stage, advance=0):
        if stage == "Waiting for workers":
            process.kill()

    log = logging.getLogger("distributed.client")
    monkeypatch.setattr(log, "handlers", [caplog.handler])
    monkeypatch.setattr(cluster.progress, "report", report)
    with pytest.raises(InputError, match="Lost the scheduler"):
        attribute(job, scheduler=address)
    assert "Traceback" not in caplog.text
    assert not log.disabled


def test_an_unreachable_scheduler_is_refused(distributed, job, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="Cannot reach a Dask scheduler"):
            attribute(job, scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")


def test_a_missing_extra_is_named(job, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"dask\[distributed\]"):
        attribute(job, scheduler="never used")
