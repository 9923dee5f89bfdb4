"""The report of `whatif`."""

from collections.abc import Iterator

from traceutil.replay.loader import background_wait_points
from traceutil.report.advice import UNKNOWN_HOST, ask_for_log, basis_text, change_text
from traceutil.report.formats import Report, to_json
from traceutil.report.summary import subject
from traceutil.report.tables import Page, Paragraph, to_csv
from traceutil.results.document import Document
from traceutil.results.hosts import host_limits
from traceutil.results.prediction import LOADER_SLACK_KEPT, OPEN_PIPELINE, SLACK_KEPT, Answer
from traceutil.results.wording import counted, figure, per_period, percent

_NOTABLE_COPIES = 10  # points
_NOTABLE_WAIT = 0.25  # of the new step
_LIMITS = {
    "gpu": "the GPU's own work",
    "host": "the host",
    "comm": "communication",
    "loader": "the data loader",
}


def prediction_report(answer: Answer, document: Document) -> Report:
    warnings = [each.message for each in answer.warnings if each.code != "replay_declined"]

    def page(is_passed_on: bool) -> Page:
        return [
            Paragraph(subject(document)),
            Paragraph(f"With {', '.join(answer.changes) or 'no change'}:", tight=True),
            Paragraph(_verdict(answer, document), "bold", tight=True),
            *(Paragraph(line, tight=True) for line in _notes(answer, document)),
            *(Paragraph(f"Warning: {text}", bullet="-") for text in warnings if is_passed_on),
        ]

    times, mfu = answer.step_ms, answer.mfu
    row = {
        "step_ms_before": times.before,
        "step_ms_after": times.after,
        "step_ms_after_fast_host": times.after_fast_host,
        "mfu_before": mfu.before,
        "mfu_after": mfu.after,
        "basis": answer.basis,
        "limit": answer.limit,
        "replay_error_percent": answer.replay_error_percent,
    }
    return Report(
        page,
        json=lambda: [to_json(answer)],
        csv=lambda: [to_csv(list(row), [list(row.values())])],
        warnings=warnings,
        remarks=[each.message for each in answer.warnings if each.code == "replay_declined"],
    )


def _verdict(answer: Answer, document: Document) -> str:
    times, mfu = answer.step_ms, answer.mfu
    text = f"{'Step' if answer.window.steps else 'Window'} {change_text(times.before, times.after)}"
    text += f" ({100 * (times.after / times.before - 1):+z.1f}%)"
    if mfu.before is not None and mfu.after is not None:
        most = "≤" * document.flops.is_upper_bound
        text += f", MFU {most}{percent(mfu.before)} → {most}{percent(mfu.after)}"
    if SLACK_KEPT in answer.caveats:
        return text + (", at worst" if answer.basis == "replay" else ", if ranks wait as traced")
    if LOADER_SLACK_KEPT in answer.caveats:
        return text + (
            ", at worst" if answer.basis == "replay" else ", if the waits stay as traced"
        )
    if answer.basis == "replay":
        return text
    if OPEN_PIPELINE in answer.caveats:
        return f"{text}, if the stages wait as traced"
    # A change that also moves the waiting between ranks can pass the subtraction.
    is_subtracted = answer.replay.declined and (
        times.after > times.before or _keeps_waiting(answer)
    )
    return text + (", by subtraction" if is_subtracted else ", at best")


def _keeps_waiting(answer: Answer) -> bool:
    return any(each.code == "waiting_not_predicted" for each in answer.warnings)


def _still_awaits_data(answer: Answer) -> bool:
    times = answer.step_ms
    saved_ms = times.after - (times.after_no_loader or times.after)
    return answer.limit != "loader" and saved_ms >= _NOTABLE_WAIT * times.after


def _notes(answer: Answer, document: Document) -> Iterator[str]:
    times = answer.step_ms
    for match in answer.matches:
        yield (
            f"{match.target} matches {counted(match.kernels, 'kernel')}, with "
            f"{figure(match.ms_per_step)} ms {per_period(document)}."
            + " Any module that it calls counts under its own name."
            * match.is_innermost
        )
    # A faster host would only wait longer for a loader that sets the pace.
    is_paced = answer.limit == "loader" and background_wait_points(document) > 0
    fast_ms = None if is_paced else times.after_fast_host
    if answer.limit:
        may_wait = document.is_subset and (answer.limit == "comm" or _keeps_waiting(answer))
        copies = answer.limit == "gpu" and document.points("copy") >= _NOTABLE_COPIES
        copies &= "copy=inf" not in answer.changes
        besides = ", counting its copies" * copies
        besides += ", and partly the host" * (
            answer.limit != "host" and host_limits(times.after, fast_ms)
        )
        besides += ", and partly the data loader" * _still_awaits_data(answer)
        besides += ", or an untraced rank" * may_wait
        yield f"The limit is then {_LIMITS[answer.limit]}{besides}."
    is_unknown = not document.logged or answer.replay.host_may_be_faster
    if is_unknown and fast_ms is not None and host_limits(times.after, fast_ms):
        why = UNKNOWN_HOST if document.logged else ask_for_log(document)
        yield f"With a host twice as fast, {figure(fast_ms)} ms. {why}"
    yield from answer.caveats
    if document.logged:
        yield (
            "This is the traced run: without a replay, the logged time cannot be used."
            if answer.replay.declined
            else "This is the run without the profiler, at the logged step time."
        )
    yield basis_text(answer.replay)
