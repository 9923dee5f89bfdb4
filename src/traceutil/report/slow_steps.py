"""What to say of a step that is unusually slow."""

from statistics import median

from traceutil.results.document import Document, SubLedger, is_under
from traceutil.results.wording import figure, row_title

_WAIT = "comm.wait"


def slowest_step_text(document: Document, more: str = "--by step") -> str | None:
    if not (slow := [part for part in document.by_step if part.excess_row]):
        return None
    worst = max(slow, key=lambda part: part.ms)
    others = f" It is the worst of {len(slow)}: see {more}." * (len(slow) > 1)
    return (
        f"Step {worst.key} takes {figure(worst.excess_ms or 0)} ms longer than the median, "
        f"{what_grew(worst, document)}.{others}"
    )


def what_grew(step: SubLedger, document: Document) -> str:
    row = step.excess_row or ""
    own, waited = _share(row, step, document), _share(_WAIT, step, document)
    if own >= 0.5:
        return f"mostly in “{row_title(row)}”"
    # A delay on one GPU is that much waiting on each of the others.
    follows = 0 if is_under(row, "comm") else min(waited, own * (len(document.gpus) - 1))
    if own + follows >= 0.5:
        return f"mostly in “{row_title(row)}” and the other ranks' wait for that"
    if waited >= 0.5:
        return f"mostly in “{row_title(_WAIT)}”"
    return "spread over several rows"


def _share(row: str, step: SubLedger, document: Document) -> float:
    usual_ms = median(each.ms_in(row) for each in document.by_step)
    return (step.ms_in(row) - usual_ms) / (step.excess_ms or step.ms)
