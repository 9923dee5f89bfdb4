"""What to say of a step that is unusually slow, and of a change of pace."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

from traceutil.results.document import OUTSIDE_KERNELS, Document, SubLedger
from traceutil.results.vendors import SHOW_CLOCKS, for_vendor
from traceutil.results.wording import figure, row_title

Rows = dict[str, float]  # milliseconds by ledger row

_LEAST_RUN = 4  # steps at one pace
_LEAST_CHANGE = 1.1
_KERNELS = "compute kernels"


def uneven_steps(document: Document, more: str = "--by step") -> Iterator[str]:
    slow = [part for part in document.by_step if part.excess_row]
    if runs := _two_paces(document.by_step):
        yield for_vendor(_change_of_pace(*runs), document)
        slower_ms = max(map(_pace_ms, runs))
        slow = [part for part in slow if part.ms > _LEAST_CHANGE * slower_ms]
    if not (delays := _delays(slow, document)):
        return
    first, *echo = worst = max(delays, key=_excess_ms)
    ms, place = figure(_excess_ms(worst)), what_grew(first, usual_ms(document.by_step))
    others = f" It is the worst of {len(delays)}: see {more}." * (len(delays) > 1)
    if echo:
        waiting = f"The other ranks wait for it in step {echo[0].key}"
        yield f"Step {first.key} loses {ms} ms, {place}. {waiting}.{others}"
    else:
        yield f"Step {first.key} takes {ms} ms longer than the median, {place}.{others}"


def _delays(slow: list[SubLedger], document: Document) -> list[list[SubLedger]]:
    """A stall late in one rank's step holds the others up in their next, and is one delay."""
    before = {step.key: earlier for earlier, step in pairwise(document.by_step)}
    delays: list[list[SubLedger]] = []
    for step in slow:
        stalled = before.get(step.key)
        if stalled and delays[-1:] == [[stalled]] and _is_echo(step, stalled, len(document.gpus)):
            delays[-1].append(step)
        else:
            delays.append([step])
    return delays


def _is_echo(step: SubLedger, stalled: SubLedger, gpus: int) -> bool:
    is_waiting = step.excess_rank is None and step.excess_row in ("comm.wait", "comm.bubble")
    # The mean step holds only one GPU's part of the stall.
    most_ms = _LEAST_CHANGE * (gpus - 1) * _excess_ms([stalled])
    return is_waiting and stalled.excess_rank is not None and _excess_ms([step]) <= most_ms


def _excess_ms(steps: Sequence[SubLedger]) -> float:
    return sum(step.excess_ms or 0 for step in steps)


def what_grew(step: SubLedger, usual: Rows) -> str:
    if step.excess_rank is not None:
        return f"mostly in {_title(step.excess_row or '')} on rank {step.excess_rank}"
    place = _main_place(usual, usual_ms([step]), step.excess_ms or step.ms)
    return f"mostly in {place}" if place else "spread over several rows"


def _main_place(usual: Rows, changed: Rows, change_ms: float) -> str | None:
    """What holds half of the change or more."""
    rows = sorted(usual | changed)
    shares = {row: (changed.get(row, 0) - usual.get(row, 0)) / change_ms for row in rows}
    if sum(share for row, share in shares.items() if not row.startswith(OUTSIDE_KERNELS)) >= 0.5:
        return _KERNELS
    row = max(shares, key=shares.__getitem__)
    return _title(row) if shares[row] >= 0.5 else None


def _title(row: str) -> str:
    return f"“{row_title(row)}”" if row.startswith(OUTSIDE_KERNELS) else _KERNELS


def usual_ms(steps: Sequence[SubLedger]) -> Rows:
    rows = {row for each in steps for row in each.points}
    return {row: median(each.ms_in(row) for each in steps) for row in rows}


def _pace_ms(steps: Sequence[SubLedger]) -> float:
    return median(each.ms for each in steps)


def _two_paces(steps: list[SubLedger]) -> tuple[list[SubLedger], list[SubLedger]] | None:
    """The steps before and after a lasting change, which no median can show."""
    if len(steps) < 2 * _LEAST_RUN:
        return None
    first_ms, last_ms = _pace_ms(steps[:_LEAST_RUN]), _pace_ms(steps[-_LEAST_RUN:])
    is_as_first = [abs(each.ms - first_ms) < abs(each.ms - last_ms) for each in steps]
    cut = sum(is_as_first)
    if not _LEAST_RUN <= cut <= len(steps) - _LEAST_RUN or sum(is_as_first[cut:]) > len(steps) / 20:
        return None
    runs = steps[:cut], steps[cut:]
    paces = [_pace_ms(run) for run in runs]
    spread = max(
        median(abs(each.ms - pace) for each in run) for run, pace in zip(runs, paces, strict=True)
    )
    is_clear = max(paces) >= max(_LEAST_CHANGE * min(paces), min(paces) + 3 * spread)
    return runs if is_clear else None


def _change_of_pace(earlier: list[SubLedger], later: list[SubLedger]) -> str:
    change_ms = _pace_ms(later) - _pace_ms(earlier)
    text = (
        f"Steps take {figure(_pace_ms(earlier))} ms at first, and {figure(_pace_ms(later))} from "
        f"step {later[0].key}. The ledger mixes both, and --steps picks one."
    )
    if not (place := _main_place(usual_ms(earlier), usual_ms(later), change_ms)):
        return text
    clocks = f": unless the work grew, check the clocks ({SHOW_CLOCKS})"
    return (
        f"{text} The change is mostly in {place}{clocks * (place == _KERNELS and change_ms > 0)}."
    )
