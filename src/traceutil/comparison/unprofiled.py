"""The change in the steps that were timed without the profiler."""

import math
from collections.abc import Iterator

from traceutil.results.difference import UnprofiledChange
from traceutil.results.document import Document, Notice, pageable_points
from traceutil.results.wording import figure

_LIKE_CHANGES = 0.15  # a few steps at the host's pace can differ by a tenth between runs
_PROFILERS_ROWS = (
    "idle.launch_bound",
    "idle.kernel_gaps",
    "idle.host_sync",
    "idle.profiler",
    "comm.wait",
    "comm.unsplit",
)
_UNEXPLAINED = 0.05  # of a traced step


def change(before: Document, after: Document, noise: float | None) -> UnprofiledChange | None:
    if not (times := _logged_ms(before, after)) or _doubt(before) or _doubt(after):
        return None
    old, new = min(times[0], before.period_ms), min(times[1], after.period_ms)
    gap = abs(math.log(new / old * before.period_ms / after.period_ms))
    differs = gap > max(_LIKE_CHANGES, (noise or 0) / max(before.period_ms, after.period_ms))
    return UnprofiledChange(old, new, 100 * (new / old - 1), differs)


def warnings(before: Document, after: Document) -> Iterator[Notice]:
    """Says why times that both sides hold go unused."""
    if not (times := _logged_ms(before, after)):
        return
    old, new = map(figure, times)
    for label, side in (("BEFORE", before), ("AFTER", after)):
        if why := _doubt(side):
            yield Notice(
                "logged_not_compared",
                f"The steps timed without the profiler, {old} and {new} ms, are not compared, as "
                f"those of {label} {why}.",
            )
            return


def _logged_ms(before: Document, after: Document) -> tuple[float, float] | None:
    if not (before.logged and after.logged):
        return None
    # One figure for two runs was typed, as in a settings file that both share.
    if before.logged.step_ms == after.logged.step_ms and before.period_ms != after.period_ms:
        return None
    return before.logged.step_ms, after.logged.step_ms


def _doubt(side: Document) -> str | None:
    """Why the logged steps may be unlike the traced ones, which may hold a stall of their own."""
    if any(warning.code == "uneven_timing" for warning in side.warnings):
        return "were uneven"
    slowed = sum(map(side.points, _PROFILERS_ROWS)) + pageable_points(side)
    # A slowed host makes some gaps long, but long gaps alone are a stall.
    slowed += min(slowed, side.points("idle.host_code"))
    if side.logged and side.logged.step_ms < (1 - slowed / 100 - _UNEXPLAINED) * side.period_ms:
        return "beat the traced ones by more than a profiler explains"
    return None
