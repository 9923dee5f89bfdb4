"""The plan as steps from today's run to the one that the fixes reach."""

from dataclasses import dataclass

from traceutil.report.advice import in_plan_order
from traceutil.results.document import Document
from traceutil.results.wording import figure, percent


@dataclass(frozen=True)
class Stage:
    title: str
    step_ms: float
    mfu: float | None
    is_bound: bool
    # Percent of the bar's length: before this fix and after it.
    before: float
    after: float


@dataclass(frozen=True)
class Plan:
    heading: str
    bars: str  # what their length means
    stages: list[Stage]


def plan(document: Document) -> Plan | None:
    if not (document.plan and (start := document.replay)):
        return None
    unprofiled = ", without the profiler" * document.gains_are_unprofiled
    runs = [
        (f"Today{unprofiled}", start.step_ms, start.mfu, False),
        *(
            (f"{number}. {finding.title}", step.step_ms, step.mfu, step.basis == "at_best")
            for number, (step, finding) in enumerate(
                zip(document.plan, in_plan_order(document), strict=False), 1
            )
        ),
    ]
    end = document.plan[-1]
    at_best = ", at best" * (end.basis == "at_best")
    period = "step" if document.window.steps else "window"
    if start.mfu and end.mfu:
        change = f"from MFU {percent(start.mfu)} to {percent(end.mfu)}"
        bars = "Bars are MFU" + ", out of 100%" * (end.mfu <= 100)
        lengths = [100 * (mfu or 0) / max(100, end.mfu) for _, _, mfu, _ in runs]
    else:
        change = f"a {period} from {figure(start.step_ms)} to {figure(end.step_ms)} ms"
        bars = f"Bars are the {period}’s time"
        lengths = [100 * ms / start.step_ms for _, ms, _, _ in runs]
    stages = [
        Stage(*run, before, after)
        for run, before, after in zip(runs, [lengths[0], *lengths], lengths, strict=False)
    ]
    return Plan(f"The plan{unprofiled}: {change}{at_best}", bars, stages)
