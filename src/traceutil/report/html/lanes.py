"""Orders and labels the timeline's lanes, and says whose fault the waiting is."""

from statistics import fmean

from traceutil.report.html.charts.timeline import Labelled
from traceutil.results.document import Document, Straggler
from traceutil.results.timeline import Timeline
from traceutil.results.wording import blame_verb, figure

_LEAST_POINTS = 1.0
_LEAST_PERCENT = 50
_TYPICAL = 0.05


def job_lanes(document: Document) -> list[Labelled]:
    stages = {(gpu.rank, gpu.device): gpu.stage for gpu in document.gpus}
    shown = document.timelines
    shares_ranks = len({each.rank for each in shown}) < len(shown)
    differ = len({each.step for each in shown}) > 1
    late = _at_fault(document)

    def lane(each: Timeline) -> Labelled:
        stage = stages.get((each.rank, each.device))
        label = [
            f"stage {stage}" * (stage is not None),
            f"rank {each.rank}",
            f"GPU {each.device}" * shares_ranks,
            f"step {each.step}" * (differ and each.step is not None),
            "own clock" * (each.clock is None and len(shown) > 1),
        ]
        return Labelled(each, ", ".join(filter(None, label)), _blame(each, stage, late))

    ordered = sorted(shown, key=lambda each: (stages.get((each.rank, each.device)) or 0, each.rank))
    return [lane(each) for each in ordered]


def _at_fault(document: Document) -> Straggler | None:
    """Nobody, where the waiting is slight or many ranks share the blame."""
    worst = next(iter(document.stragglers), None)
    if worst is None or worst.points < _LEAST_POINTS:
        return None
    is_clear = worst.reason == "heavy_stage" or worst.percent_of_waiting >= _LEAST_PERCENT
    return worst if is_clear else None


def _blame(lane: Timeline, stage: int | None, late: Straggler | None) -> str:
    if late is None:
        return ""
    if late.reason == "heavy_stage":
        return "the heavy stage" * (stage is not None and stage == late.stage)
    is_late = (lane.rank, lane.device) == (late.rank, late.device)
    return f"{blame_verb(late)} {late.percent_of_waiting:.0f}% of the waiting" * is_late


def atypical_text(document: Document) -> str:
    """The middle step is drawn, whatever it holds."""
    drawn = [each.ms for each in document.timelines if each.step is not None]
    if not drawn or abs(fmean(drawn) / document.period_ms - 1) < _TYPICAL:
        return ""
    return f"It takes {figure(fmean(drawn))} ms, and the mean step {figure(document.period_ms)}."


def clock_text(document: Document) -> str:
    clocks = {each.clock for each in document.timelines}
    if len(document.timelines) < 2:
        return ""
    if clocks == {"collectives"}:
        return "The lanes share one clock, set by the ends of the ranks’ collectives."
    text = "The lanes share one clock. It rests on the hosts’ own clocks, which may disagree."
    if None in clocks:
        return f"{text} A lane marked “own clock” could not be placed on it, and starts at zero."
    return text
