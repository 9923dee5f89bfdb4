"""Makes Ctrl-C, SIGTERM and a hang-up unwind a program, so that it cleans up and says nothing."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

_CLEAN_UP_SECONDS = 3  # in which a further signal does not interrupt the unwinding


@contextmanager
def exiting_on_signals() -> Iterator[None]:
    """Exits with 128 plus the signal, whatever a library turned the interruption into."""
    received: list[tuple[int, float]] = []

    def interrupt(number: int, _frame: object) -> None:
        if not received or time.monotonic() - received[-1][1] > _CLEAN_UP_SECONDS:
            received.append((number, time.monotonic()))
            raise KeyboardInterrupt

    numbers = [getattr(signal, name, None) for name in ("SIGINT", "SIGTERM", "SIGHUP")]
    before = {
        number: signal.signal(number, interrupt)
        for number in numbers
        if number and signal.getsignal(number) != signal.SIG_IGN  # as under nohup
    }
    try:
        yield
    except BaseException:
        if not received:
            raise
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_IGN if received else handler)
    if received:
        sys.exit(128 + received[0][0])
