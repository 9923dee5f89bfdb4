"""The first screen: what MFU is, and where most of the rest goes."""

from dataclasses import dataclass

from traceutil.report import advice, summary
from traceutil.report.html.rows import family_of, row_label
from traceutil.report.ledger import families
from traceutil.results.document import Document, Finding, LedgerRow
from traceutil.results.wording import figure, per_period, percent, row_title

_MAY_BE_USEFUL = ("matmul.unsplit", "other_compute.")


@dataclass(frozen=True)
class Loss:
    heading: str
    title: str
    points: float
    text: str


def _graph_points(document: Document) -> float:
    return sum(kernel.points for kernel in document.kernels if kernel.kind == "graph")


def _hides_kernels(document: Document) -> bool:
    return document.mfu is None and _graph_points(document) >= 50


def mfu_value(document: Document) -> str:
    return "unknown" if _hides_kernels(document) else summary.mfu_text(document).partition(" ")[2]


def mfu_meaning(document: Document) -> str:
    meaning = "MFU is the share of the GPU’s peak arithmetic that goes into the model"
    if _hides_kernels(document):
        return f"{meaning}. Here CUDA graphs hide the kernels."
    if document.mfu is not None and document.flops.is_upper_bound:
        return f"{meaning}. For some of its FLOPs, the shapes give only an upper bound."
    if document.mfu is not None:
        most = f", and it is {text}" if (text := summary.ceiling_text(document)) else ""
        partial = f" The count may lack some of its FLOPs{most}."
        return f"{meaning}.{partial * document.flops.is_lower_bound}"
    lacks = "the GPU’s peak" if document.flops.model else "the model’s FLOPs"
    ceiling = ", so this is a ceiling, not a measurement" * bool(summary.ceiling_text(document))
    return f"{meaning}. The trace does not give {lacks}{ceiling}."


def time_text(document: Document) -> str:
    graphs = _graph_points(document)
    kinds = "matmuls or CUDA graphs" if graphs >= 0.5 else "matmuls"
    return (
        f"The GPU is busy {summary.busy_text(document)} of the time, and in {kinds} "
        f"{document.matmul_percent + graphs:.0f}%."
    )


def gain(finding: Finding, document: Document) -> tuple[str, str]:
    """The change in time, to set in bold, and the rest of its sentence."""
    change, _, rest = advice.gain(finding, document).partition(", ")
    return change[:1].upper() + change[1:], f"{rest}."


def start_of_gains(document: Document) -> str:
    """Where that is not the traced run, whose MFU heads the page."""
    if not (document.gains_are_unprofiled and (start := document.replay)):
        return ""
    mfu = f", whose MFU is {percent(start.mfu)}" if start.mfu else ""
    return f"That is from the run without the profiler{mfu}."


def largest_loss(document: Document) -> Loss | None:
    """Among the rows that are surely lost, and that a change can reach."""
    may_be_useful: tuple[str, ...] = _MAY_BE_USEFUL if document.exact_mfu is None else ()
    may_be_useful += ("idle.dependency",) * bool(document.unseen_work_points)
    rows = [row for row in document.ledger if row.id != "useful"]
    unsure = [row for row in rows if row.id.startswith(may_be_useful)]
    sure = [row for row in rows if row not in unsure and row.id != "matmul.sustained"]
    worst = max(sure, key=lambda row: row.points, default=None)
    if worst is None or worst.points < 0.05:
        return None
    heading, text = "Largest loss", _size(worst, document)
    if (unknown := sum(row.points for row in unsure)) > worst.points:
        heading = "Largest known loss"
        text += f" Another {unknown:.1f} points hold useful work and losses, in unknown parts."
    elif (fixed := document.points("matmul.sustained")) > worst.points:
        heading = "Largest loss within reach"
        best = max(kernel.tflops or 0 for kernel in document.kernels)
        is_passed = best > (document.hardware.sustained_tflops or 0)
        limit = "the sustained rate" if is_passed else "any kernel on this GPU"
        text += f" Another {fixed:.1f} are beyond {limit}."
    elif larger := _larger_family(worst, sure):
        heading = "Largest single loss"
        text += f" {larger}"
    if document.paused_share:
        text += " Another process’s turns on the GPU lengthen every kernel’s row."
    if document.logged and document.logged.profiler_ms >= 0.01 * document.period_ms:
        heading += ", as traced"
        logged = figure(document.logged.step_ms)
        text += f" Without the profiler a step takes {logged} ms, and its losses may differ."
    return Loss(heading, row_label(worst), worst.points, text)


def _larger_family(worst: LedgerRow, rows: list[LedgerRow]) -> str | None:
    totals = {top: sum(row.points for row in leaves) for top, leaves in families(rows).items()}
    top = max(totals, key=totals.__getitem__)
    if top == family_of(worst.id) or totals[top] <= worst.points:
        return None
    return f"Rows under “{row_title(top)}” add up to {totals[top]:.1f}."


def _size(row: LedgerRow, document: Document) -> str:
    credit = -sum(min(each.points, 0) for each in document.ledger)
    if family_of(row.id) == "matmul" and credit >= 1:
        return f"Other matmul rows give {credit:.1f} points back, so this is not time on the clock."
    whole = figure(document.period_ms)
    return f"That is {figure(row.ms_per_step)} of {whole} ms {per_period(document)}."
