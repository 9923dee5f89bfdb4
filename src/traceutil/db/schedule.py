"""Runs each task after those that it needs, and several at once where there are cores for it.

DuckDB plans a statement on one core, and runs one over a small table on one core too.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from graphlib import TopologicalSorter

from traceutil.db import sql
from traceutil.db.resources import lanes

_INTERRUPT_SECONDS = 0.02


class Schedule:
    def __init__(
        self,
        con: sql.Connection,
        needs: Mapping[str, Sequence[str]],
        done: Iterable[str],
        run: Callable[[sql.Connection, str], None],
        can_run_ahead: Callable[[str], bool],
    ) -> None:
        self._con = con
        self._needs = needs
        self._run = run
        self._can_run_ahead = can_run_ahead
        self._done = set(done)
        self._waiting = self._in_order(needs)
        self._wanted: set[str] = set()
        self._failures: dict[str, BaseException] = {}
        self._has_lanes = False
        self._change = threading.Condition()

    @contextmanager
    def changing(self) -> Iterator[None]:
        """For changing what the tasks share, which may let more of them run."""
        with self._change:
            yield
            self._change.notify_all()

    def complete(self, names: Iterable[str]) -> None:
        """A task that failed raises only here, once it is asked for."""
        with self.changing():
            wanted = self._in_order(names)
            self._wanted = set(wanted)
        if not self._has_lanes:
            for name in wanted:
                self._run(self._con, name)
                self._done.add(name)
            return
        with self._change:
            while not self._wanted <= self._done:
                for name in self._wanted & self._failures.keys():
                    raise self._failures[name]
                self._change.wait()

    @contextmanager
    def working_ahead(self) -> Iterator[None]:
        count = lanes(self._con)
        with ExitStack() as stack:
            self._has_lanes = count > 1
            for _ in range(count if self._has_lanes else 0):
                con = stack.enter_context(sql.another_connection(self._con))
                lane = threading.Thread(target=self._work, args=(con,), daemon=True)
                stack.callback(self._stop, lane, con)
                lane.start()
            yield

    def _stop(self, lane: threading.Thread, con: sql.Connection) -> None:
        with self.changing():
            self._has_lanes = False
        while lane.is_alive():
            con.interrupt()
            lane.join(_INTERRUPT_SECONDS)

    def _work(self, con: sql.Connection) -> None:
        while name := self._next():
            try:
                self._run(con, name)
            except BaseException as error:
                with self.changing():
                    self._failures[name] = error
            else:
                with self.changing():
                    self._done.add(name)

    def _next(self) -> str | None:
        with self._change:
            while self._has_lanes:
                ready = [name for name in self._waiting if self._is_ready(name)]
                if ready:
                    name = min(ready, key=lambda each: each not in self._wanted)
                    self._waiting.remove(name)
                    return name
                self._change.wait()
        return None

    def _is_ready(self, name: str) -> bool:
        if name in self._done or not self._done.issuperset(self._needs[name]):
            return False
        return name in self._wanted or self._can_run_ahead(name)

    def _in_order(self, names: Iterable[str]) -> list[str]:
        sorter: TopologicalSorter[str] = TopologicalSorter()
        waiting, seen = list(names), set(self._done)
        while waiting:
            if (name := waiting.pop()) not in seen:
                seen.add(name)
                sorter.add(name, *self._needs[name])
                waiting += self._needs[name]
        return [name for name in sorter.static_order() if name not in self._done]
