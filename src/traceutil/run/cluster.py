"""Summarises batches on a Dask cluster whose workers see the same files."""

import logging
import time
import warnings
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from traceutil.db.resources import ResourceLimits
from traceutil.errors import InputError
from traceutil.run import fingerprint
from traceutil.run.batch import Batch, Summary, summarise
from traceutil.run.inputs import weight_of
from traceutil.system import progress

CONNECT_SECONDS = 10
NO_WORKERS_SECONDS = 300  # long enough for a cluster that starts workers on demand
RESTART_SECONDS = 5  # in which Dask brings back a worker that has died

_POLL_SECONDS = 1
_SAME_INSTALL = "Install the same traceutil and duckdb here, on the scheduler and on every worker."


def summarise_on_cluster(
    batches: Sequence[Batch], address: str, memory_limit: int | None
) -> Generator[tuple[int, Summary], None, None]:
    """Each batch's index and summary, as they finish. Dask redoes a lost worker's batches."""
    with _client(address) as client:
        _check_workers(client)
        threads = client.nthreads()
        cores = list(threads.values()) or [1]
        finished: SimpleQueue[Any] = SimpleQueue()
        finishing = _as_finished(client, finished, had_workers=bool(threads))
        limits = ResourceLimits(max(1, min(*cores, sum(cores) // len(batches))), memory_limit)
        waiting = {}
        for index, batch in enumerate(batches):
            arguments = (fingerprint.of_code(), _contents(batch), _portable(batch), limits)
            future = client.submit(_summarise_if_same, *arguments, pure=False)
            future.add_done_callback(finished.put)
            waiting[future.key] = index, future
        while waiting:
            index, future = waiting.pop(next(finishing).key)
            progress.report("Analysing ranks", advance=2 * weight_of(batches[index].sources))
            yield index, _result(future, batches[index])
            future.release()


@contextmanager
def _client(address: str) -> Iterator[Any]:
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'dask[distributed]'.") from None
    connect: Any = distributed.Client
    try:
        with warnings.catch_warnings(action="ignore"):  # about other packages' versions
            client = connect(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Check the address."
        ) from None
    # Dask logs a lost scheduler with several tracebacks.
    log = logging.getLogger("distributed.client")
    was_disabled, log.disabled = log.disabled, True
    try:
        yield client
    except (CancelledError, ConnectionError, distributed.comm.core.CommClosedError):
        raise InputError(f"Lost the scheduler at {address}. Check it, and run again.") from None
    finally:
        client.close()
        log.disabled = was_disabled


def _check_workers(client: Any) -> None:
    """Fails early and by name. Each task checks too, since workers may join later."""
    for worker, found in client.run(fingerprint.of_code, on_error="return").items():
        is_lost = isinstance(found, OSError)
        if not is_lost and found != fingerprint.of_code():
            raise InputError(f"Worker {worker} has a different version. {_SAME_INSTALL}")


def _summarise_if_same(
    code: str, contents: list[str | None], batch: Batch, limits: ResourceLimits
) -> Summary:
    if code != fingerprint.of_code():
        raise InputError(f"A worker has a different version. {_SAME_INSTALL}")
    for source, wanted, found in zip(batch.sources, contents, _contents(batch), strict=True):
        if found != wanted:
            fault = "sees another file as" if found else "cannot read"
            raise InputError(f"A worker {fault} {source.path}. Use storage that all share.")
    return summarise(batch, limits)


def _contents(batch: Batch) -> list[str | None]:
    def content(path: Path) -> str | None:
        with suppress(OSError):
            return fingerprint.of_samples(path)
        return None

    return [content(source.path) for source in batch.sources]


def _portable(batch: Batch) -> Batch:
    """Workers have working folders of their own."""
    nsys = batch.options.nsys
    return Batch(
        [replace(source, path=source.path.absolute()) for source in batch.sources],
        batch.settings,
        replace(batch.options, nsys=nsys.absolute() if nsys and nsys.exists() else nsys),
        batch.corrections,
    )


def _as_finished(client: Any, finished: SimpleQueue[Any], had_workers: bool) -> Iterator[Any]:
    last_seen = time.monotonic()
    while True:
        try:
            yield finished.get(timeout=_POLL_SECONDS)
        except Empty:
            if client.status != "running":
                raise CancelledError from None
            if not client.nthreads():
                _check_patience(time.monotonic() - last_seen, had_workers)
                continue
        had_workers, last_seen = True, time.monotonic()


def _check_patience(seconds: float, had_workers: bool) -> None:
    if had_workers and seconds > RESTART_SECONDS:
        raise InputError("The cluster's last worker is gone. See its log, and start some again.")
    if seconds > NO_WORKERS_SECONDS:
        raise InputError("The cluster has no workers. Start some, and run again.")
    progress.report("Waiting for workers")


def _result(future: Any, batch: Batch) -> Summary:
    from distributed import KilledWorker

    try:
        summary: Summary = future.result()
    except KilledWorker:
        raise InputError(
            f"Every worker that tried {batch.sources[0].shown} died, perhaps for want of memory. "
            "Give --memory-limit, below a worker's memory divided by its threads."
        ) from None
    return summary
