"""What to fix, in what order, and what each fix gains."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import takewhile

from traceutil.report.tables import Column, Paragraph, Row, Table
from traceutil.results.document import OUTSIDE_KERNELS, Document, Finding, OpenLoss, Replay
from traceutil.results.hosts import host_limits
from traceutil.results.start_up import may_be_start_up
from traceutil.results.wording import (
    figure,
    per_period,
    percent,
    places_text,
    replay_subset,
    row_title,
)

_MOST_EXPLAINED = 3  # findings, in a terminal
_LARGE_GAIN = 0.03  # of the step
UNKNOWN_HOST = "The logged time does not show how fast the host launches work."


def change_text(before_ms: float, after_ms: float) -> str:
    return f"{figure(before_ms)} → {figure(after_ms)} ms"


def gain(finding: Finding, document: Document) -> str:
    """The run after this fix alone, with what that assumes."""
    before_ms = _start_ms(document)
    after_ms = before_ms * (1 - finding.points / 100)
    if _rests_on_unknown_host(finding, document):
        return _gain_range(finding, before_ms, after_ms)
    text = "at best " * (finding.basis == "at_best") + change_text(before_ms, after_ms)
    if has_no_gain := finding.points < 0.05 or figure(before_ms) == figure(after_ms):
        after = "the plan's other fixes" if is_planned(finding, document) else "other fixes"
        text = f"none. It pays only after {after}"
    elif finding.mfu_after is not None:
        text += f", MFU {percent(finding.mfu_after)}"
    text += f", {finding.assumption}"
    if _hides_other_waits(finding, before_ms - after_ms, document):
        text += ". The gain exceeds its own idle time: a host that runs ahead hides other waits too"
    if who := finding.limit:
        when = f"For now the {who} limits" if has_no_gain else f"The {who} then limits"
        text += f". {when} the {'step' if document.window.steps else 'window'}"
        if who == "host" and not document.logged and finding.step_ms_after_fast_host is not None:
            text += f": with one twice as fast, {figure(finding.step_ms_after_fast_host)} ms"
    elif not has_no_gain:
        planned_ms = _plan_gains_ms(document).get(finding.id, 0)
        if planned_ms - (before_ms - after_ms) >= _LARGE_GAIN * before_ms:
            text += ". It gains more in the plan, whose earlier fixes remove what masks it"
    return text


def _rests_on_unknown_host(finding: Finding, document: Document) -> bool:
    return finding.limit == "host" and bool(document.replay and document.replay.host_may_be_faster)


def _gain_range(finding: Finding, before_ms: float, slow_ms: float) -> str:
    fast = change_text(before_ms, finding.step_ms_after_fast_host or slow_ms)
    slow = "none" if figure(before_ms) == figure(slow_ms) else change_text(before_ms, slow_ms)
    return (
        f"{'at best ' * (finding.basis == 'at_best')}{fast}, {finding.assumption}, with a host "
        f"twice as fast as the slowest that fits the logged time. With the slowest, {slow}"
    )


def _hides_other_waits(finding: Finding, gain_ms: float, document: Document) -> bool:
    if finding.id not in ("idle.host_sync", "idle.launch_bound") or document.takes_turns:
        return False
    ledger_ms = sum(map(document.points, finding.rows)) / 100 * document.period_ms
    return gain_ms - ledger_ms > min(ledger_ms, _LARGE_GAIN * _start_ms(document))


def where(finding: Finding, document: Document) -> str | None:
    """None where it would only repeat the evidence."""
    if len(finding.places) == 1 and not (finding.places[0].module or finding.places[0].source):
        [place] = finding.places
        time = f" {figure(place.points / 100 * document.period_ms)} ms "
        if time in finding.evidence and f" in {place.range}." in finding.evidence:
            return None
    rest = "; most is elsewhere" * finding.is_mostly_elsewhere
    return places_text(finding.places, document) + rest or None


def _start_ms(document: Document) -> float:
    return document.replay.step_ms if document.replay else document.period_ms


def _plan_gains_ms(document: Document) -> dict[str, float]:
    """What each finding gains at its place in the plan, in the plan's order."""
    before = [_start_ms(document), *(step.step_ms for step in document.plan)]
    return {
        step.finding: ms - step.step_ms for step, ms in zip(document.plan, before, strict=False)
    }


def is_planned(finding: Finding, document: Document) -> bool:
    return any(step.finding == finding.id for step in document.plan)


def in_plan_order(document: Document) -> list[Finding]:
    """The plan's findings, and then the others."""
    place = {step.finding: index for index, step in enumerate(document.plan)}
    return sorted(document.findings, key=lambda finding: place.get(finding.id, len(place)))


def plan_table(document: Document) -> Table | None:
    if not (document.plan and document.replay):
        return None
    times = [document.replay.step_ms, *(step.step_ms for step in document.plan)]
    has_mfu = document.replay.mfu is not None
    rows = [
        Row(
            [
                f"{index + 1}. {finding.title}",
                change_text(times[index], step.step_ms),
                *([percent(step.mfu or 0)] * has_mfu),
                "at best" * (step.basis == "at_best"),
            ]
        )
        for index, (step, finding) in enumerate(
            zip(document.plan, in_plan_order(document), strict=False)
        )
    ]
    unprofiled = ", without the profiler" * document.gains_are_unprofiled
    columns = [
        Column(f"The plan{unprofiled}", shrinks=True),
        Column("step" if document.window.steps else "window", right=True),
        *[Column("MFU", right=True)] * has_mfu,
        Column(""),
    ]
    return Table(columns, rows)


def plan_notes(document: Document) -> Iterator[str]:
    """What the gains rest on."""
    if (replay := document.replay) is None:
        return
    is_shared = any(warning.code == "kernels_interrupted" for warning in document.warnings)
    if is_shared and all(finding.id != "gpu.shared" for finding in document.findings):
        yield "Another process seems to share a GPU, which slows every kernel: check that first."
    if not document.findings:
        if any(loss.is_unknown for loss in document.open_losses):
            yield "Among the losses whose cause is known, no fix gains 1% or more."
        else:
            stalls = any(loss.row.startswith(OUTSIDE_KERNELS) for loss in document.open_losses)
            yield f"No known fix gains 1% or more{'' if stalls else ': this run is well tuned'}."
        return
    # The replay's accuracy alone would read as that of the gains.
    yield "Gains hold if each fix does as assumed. " * (not replay.declined) + basis_text(replay)
    yield from _start_up_note(document)
    yield from _unfollowed_note(document, replay)
    if replay.declined:
        return
    if subset := replay_subset(replay.gpus, document):
        yield subset
    is_host_limited = host_limits(replay.step_ms, replay.step_ms_fast_host)
    explained = in_plan_order(document)[: _explained(document)]
    if not (is_host_limited or any(finding.limit == "host" for finding in explained)):
        return
    if not document.logged:
        yield ask_for_log(document)
    elif replay.host_may_be_faster:
        has_bound = any(step.basis == "at_best" for step in document.plan)
        beaten = ", so a faster one can beat its “at best”" * has_bound
        yield f"{UNKNOWN_HOST} The plan takes the slowest that fits{beaten}."


def _unfollowed_note(document: Document, replay: Replay) -> Iterator[str]:
    waiting = document.points("comm.unsplit") + document.points("comm.bubble")
    if document.is_subset:
        waiting += document.passed_on_points
        cause = "for untraced ranks. A fix that helps them too"
    elif replay.declined and len(document.gpus) > 1:
        cause = "that could not be followed. A fix for a late rank"
    else:
        return
    if waiting >= 100 * _LARGE_GAIN:
        yield (
            f"Up to {figure(waiting / 100 * document.period_ms)} ms {per_period(document)} may be "
            f"waiting {cause} can gain more, even than “at best”."
        )


def _start_up_note(document: Document) -> Iterator[str]:
    numbers = [
        str(number)
        for number, step in enumerate(document.plan, 1)
        if may_be_start_up(step.finding, document)
    ]
    if numbers:
        *others, last = numbers
        fixes = f"fixes {', '.join(others)} and {last}" if others else f"fix {last}"
        yield f"The window may hold start-up, so {fixes} may gain once, not in every step."


def basis_text(replay: Replay) -> str:
    if replay.declined:
        return f"No prediction, only a bound from the ledger, since {replay.declined}."
    return f"The replay is within {max(replay.error_percent or 0, 0.1):.1f}% of the trace."


def ask_for_log(document: Document) -> str:
    steps = "" if document.window.steps else " and --num-steps"
    return f"Tracing slows the host: give the real step time with --logged-step-ms{steps}."


def open_loss_texts(losses: Iterable[OpenLoss]) -> list[str]:
    """Rows with the same reason share a sentence."""
    alike = defaultdict(list)
    for loss in losses:
        alike[loss.row.partition(".")[0], loss.message].append(loss)
    texts = []
    for (top, message), rows in alike.items():
        family = "Matmuls" if top == "matmul" else row_title(top)
        leaves = ", ".join(row_title(each.row) for each in rows)
        points = sum(each.points for each in rows)
        texts.append(f"{family} ({leaves}), {points:.0f} points. {message}")
    return texts


def _explained(document: Document) -> int:
    """The first finding, and the next for as long as they take the plan much further."""
    large_ms = _LARGE_GAIN * _start_ms(document)
    gains = list(_plan_gains_ms(document).values())[1:_MOST_EXPLAINED]
    return 1 + len(list(takewhile(lambda ms: ms >= large_ms, gains)))


def advice_page(document: Document, is_whole: bool) -> Iterator[Paragraph | Table]:
    """In a terminal, only the first findings are explained. The largest unknown leads."""
    unknown = open_loss_texts(loss for loss in document.open_losses if loss.is_unknown)
    yield from (Paragraph(text, tight=index > 0) for index, text in enumerate(unknown))
    if table := plan_table(document):
        yield table
    for index, note in enumerate(plan_notes(document)):
        yield Paragraph(
            note, "dim" if document.findings else "bold", tight=index > 0 or bool(table)
        )
    findings = in_plan_order(document)
    shown = findings if is_whole else findings[: _explained(document)]
    for number, finding in enumerate(shown, 1):
        yield Paragraph(f"{number}. {finding.title}", "bold", tight=number > 1)
        yield Paragraph(finding.evidence, indent=1, tight=True)
        if places := where(finding, document):
            yield Paragraph(f"Where: {places}.", indent=1, tight=True)
        yield Paragraph(f"Fix: {finding.fix}", indent=1, tight=True)
        yield Paragraph(f"Gain alone: {gain(finding, document)}.", "green", indent=1, tight=True)
    if rest := findings[len(shown) :]:
        unnamed = "; ".join(each.title for each in rest if not is_planned(each, document))
        also = f"Also: {unnamed}. " * bool(unnamed)
        yield Paragraph(f"{also}--format markdown explains each.", tight=True)
    known = open_loss_texts(loss for loss in document.open_losses if not loss.is_unknown)
    yield from (Paragraph(text, tight=index > 0) for index, text in enumerate(known))
