"""Summarises batches on this machine, in worker processes.

loky stands in for multiprocessing, which would import the caller's main script again in every
worker, and whose pools cannot stop a busy one.
"""

import os
import shutil
import signal
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import as_completed
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker
from pathlib import Path

import loky

from traceutil.db.resources import ResourceLimits
from traceutil.errors import InputError
from traceutil.readers.nsys.process import end_nsys_for_good, run_nsys_in
from traceutil.run.batch import Batch, Summary, summarise
from traceutil.run.inputs import weight_of
from traceutil.system import progress
from traceutil.system.files import scratch_folder
from traceutil.system.interrupts import holding_signals
from traceutil.system.process_group import mortal_group

_WATCH_SECONDS = 0.5


def summarise_locally(
    batches: Sequence[Batch], limits: ResourceLimits, jobs: int | None
) -> Generator[tuple[int, Summary], None, None]:
    """Each batch's index and summary, as they finish."""
    most = jobs if jobs and not limits.memory_limit else limits.most_workers()
    count = min(jobs or limits.threads, most, len(batches))
    if count == 1:
        for index, batch in enumerate(batches):
            yield index, summarise(batch, limits)
        return
    left = dict(enumerate(batches))
    # A worker that dies takes the pool with it. Its neighbours may have been the cause, so the work
    # goes on unless two pools in a row finish nothing.
    fruitless = 0
    while left and fruitless < 2:
        fruitless += 1
        try:
            for index, summary in _in_a_pool(dict(left), count, limits.shared_by(count)):
                progress.report(advance=2 * weight_of(left.pop(index).sources))
                fruitless = 0
                yield index, summary
        except loky.BrokenProcessPool:
            continue
    if left:
        raise InputError(
            f"The worker for {left[min(left)].sources[0].shown} was killed twice, perhaps for want "
            "of memory. Lower --jobs, or give --memory-limit."
        )


def _in_a_pool(
    batches: dict[int, Batch], count: int, limits: ResourceLimits
) -> Iterator[tuple[int, Summary]]:
    # Whatever a killed worker leaves behind goes with the folder.
    with scratch_folder() as folder, mortal_group() as group:
        pool = loky.ProcessPoolExecutor(
            count,
            env={"TMPDIR": str(folder)},
            initializer=_end_with_parent,
            initargs=(os.getpid(), folder, group),
        )
        try:
            with holding_signals(), _deaf_children():
                waiting = {pool.submit(summarise, batches[key], limits): key for key in batches}
            for done in as_completed(waiting):
                yield waiting.pop(done), done.result()
        finally:
            pool.shutdown(kill_workers=True)


def _end_with_parent(parent: int, folder: Path, group: int | None) -> None:
    """A parent that is killed outright can neither stop its workers nor clear up after them."""
    import psutil

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            # It is a zombie until its own parent notices, so its status is the sign.
            watched = psutil.Process(parent)
            while watched.is_running() and watched.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_WATCH_SECONDS)
        end_nsys_for_good()
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)

    run_nsys_in(group)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _deaf_children() -> Iterator[None]:
    """A terminal sends Ctrl-C to the workers too, which would each print a traceback."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    # loky would start it with the first worker, and Python 3.11 then unblocks the signal.
    resource_tracker.ensure_running()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
