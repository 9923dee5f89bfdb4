"""A comparison in words and tables: the verdict, its causes, and the splits that sum to it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from traceutil.comparison.causes import signed
from traceutil.comparison.compare import Compared
from traceutil.comparison.rows import MERGED
from traceutil.report import summary
from traceutil.report.code import how_to_capture
from traceutil.report.slow_steps import uneven_steps
from traceutil.report.tables import Column, Page, Paragraph, Row, Table
from traceutil.results.difference import (
    Cause,
    CodeChange,
    Difference,
    KernelChange,
    RowChange,
    Scaling,
)
from traceutil.results.document import CODE_VIEWS, OUTSIDE_KERNELS, Notice
from traceutil.results.wording import figure, lower_first, percent, row_title

Change = RowChange | KernelChange | CodeChange

_MOST_CAUSES = 4
_MOST_ASKED_FOR = 20
_NOISE_MARK = " ~"


def diff_page(compared: Compared, view: str | None = None, *, with_warnings: bool = False) -> Page:
    difference = compared.difference
    page: list[Paragraph | Table] = [
        Paragraph(f"Before: {summary.subject(compared.before)}"),
        Paragraph(f"After: {summary.subject(compared.after)}", tight=True),
        Paragraph(headline(difference), "bold"),
        *(Paragraph(line, tight=True) for line in _context(compared)),
    ]
    for number, cause in enumerate(main_causes(difference), 1):
        title = f"{number}. {cause.title}: {signed(cause.delta_ms)} ms"
        page += [
            Paragraph(title, "bold", tight=number > 1),
            Paragraph(cause.explanation, indent=1, tight=True),
        ]
    if difference.verdict != "no_change":
        page += [
            rows_table(difference),
            *code_page(difference, view),
            kinds_table(difference, 6),
            kernels_table(difference, 8),
            Paragraph(legend(difference), "dim"),
        ]
    if with_warnings:
        page += [Paragraph(f"Warning: {w.message}", bullet="-") for w in warnings_of(difference)]
    return page


def warnings_of(difference: Difference) -> list[Notice]:
    before, after = difference.before.warnings, difference.after.warnings
    sides = {
        "Both sides": [warning for warning in before if warning in after],
        "BEFORE": [warning for warning in before if warning not in after],
        "AFTER": [warning for warning in after if warning not in before],
    }
    own = (Notice(w.code, f"{label}: {w.message}") for label, side in sides.items() for w in side)
    return [*difference.warnings, *own]


def verdict_text(difference: Difference) -> str:
    step = difference.step_ms
    if difference.verdict == "no_change":
        return "No change"
    if difference.verdict == "within_noise":
        return "Inconclusive: noise could explain the change in step time"
    return f"Steps {_pace(step.before, step.after)}"


def _pace(before_ms: float, after_ms: float) -> str:
    ratio, is_slower = max(before_ms / after_ms, after_ms / before_ms), after_ms > before_ms
    if ratio >= 2:
        return f"are {ratio:.1f}× {'slower' if is_slower else 'faster'}"
    change = percent(100 * abs(after_ms / before_ms - 1))
    return f"take {change} {'longer' if is_slower else 'less time'}"


def headline(difference: Difference) -> str:
    traced = _traced_headline(difference)
    if not (own := difference.despite_profiler):
        return traced
    pace = _pace(own.before, own.after) if abs(own.percent) >= 1 else "take about as long"
    return f"Without the profiler, steps {pace}. As traced, {lower_first(traced)}"


def _traced_headline(difference: Difference) -> str:
    text = verdict_text(difference)
    if difference.verdict in ("faster", "slower") and (causes := main_causes(difference)):
        title = causes[0].title
        if not title[1:2].isupper():  # an acronym
            title = lower_first(title)
        is_most = causes[0].delta_ms / difference.step_ms.delta >= 0.5
        return f"{text}, {'mainly in' if is_most else 'led by'} {title}"
    return text


def main_causes(difference: Difference) -> list[Cause]:
    """Within noise, these are the large changes that cancel each other."""
    if difference.verdict == "within_noise":
        return _cancelling(difference)[:_MOST_CAUSES]
    step = difference.step_ms
    least = max(0.05 * abs(step.delta), 0.005 * min(step.before, step.after))
    large = [cause for cause in difference.causes if abs(cause.delta_ms) >= least]
    others = sorted(large, key=lambda cause: -abs(cause.delta_ms))
    return list(dict.fromkeys([*difference.causes[:1], *others]))[:_MOST_CAUSES]


def _cancelling(difference: Difference) -> list[Cause]:
    """The causes well beyond noise or nearly all on one side, then those that offset them."""
    if any(warning.code == "different_ranks" for warning in difference.warnings):
        return []
    large = [c for c in difference.causes if abs(c.delta_ms) >= 0.02 * difference.step_ms.before]
    # A stall in a few steps is itself the noise.
    sides = {row.id: sorted([abs(row.before_ms), abs(row.after_ms)]) for row in difference.rows}
    one_sided = {row for row, (less, more) in sides.items() if less <= more / 10}
    sure = [
        c for c in large if abs(c.delta_ms) >= 2 * _own_noise_ms(c, difference) or c.id in one_sided
    ]
    sure_ms = sum(cause.delta_ms for cause in sure)
    if abs(sure_ms) <= (difference.noise_ms or 0):
        return sure
    return [*sure, *(c for c in large if c not in sure and c.delta_ms * sure_ms < 0)]


def _own_noise_ms(cause: Cause, difference: Difference) -> float:
    """Kernels keep their time while a loader or another rank makes the steps uneven."""
    rows = [row for row in difference.rows if not row.id.startswith(OUTSIDE_KERNELS)]
    noises = [row.noise_ms for row in rows if row.noise_ms is not None]
    if cause.id.startswith(OUTSIDE_KERNELS) or len(noises) < len(rows):
        return difference.noise_ms or 0
    return min(sum(noises), difference.noise_ms or 0)


def _context(compared: Compared) -> Iterator[str]:
    difference, step = compared.difference, compared.difference.step_ms
    yield (
        f"Step: {figure(step.before)} → {figure(step.after)} ms ({signed(step.delta)} ms); "
        f"{noise_text(difference)}."
    )
    yield from other_step_times(compared)
    yield f"MFU: {mfu_change(difference)} ({mfu_note(difference)})."
    if difference.scaling:
        yield scaling_text(difference.scaling)


def other_step_times(compared: Compared) -> Iterator[str]:
    if own := compared.difference.unprofiled_ms:
        yield (
            f"Without the profiler: {figure(own.before)} → {figure(own.after)} ms "
            f"({own.percent:+z.1f}%)."
            + " The rest is as traced, so a change in idle time or waiting may be the profiler's."
            * own.differs
        )
    yield from _behind_the_noise(compared)


def _behind_the_noise(compared: Compared) -> Iterator[str]:
    """A few slow steps widen the noise, and may hide a change that the medians show."""
    step = compared.difference.step_ms
    before, after = step.before_median, step.after_median
    if compared.difference.verdict != "within_noise" or not (before and after):
        return
    yield f"Medians: {figure(before)} → {figure(after)} ms ({after / before - 1:+z.1%})."
    for label, side in ("BEFORE", compared.before), ("AFTER", compared.after):
        yield from (f"{label}: {text}" for text in uneven_steps(side, more="attribute --by step"))


def noise_text(difference: Difference) -> str:
    if difference.noise_ms is None:
        return "the noise is unknown, as it takes two timed steps a side"
    return f"step-to-step noise explains up to ±{figure(difference.noise_ms)} ms"


def mfu_change(difference: Difference) -> str:
    sides = ((difference.mfu.before, difference.before), (difference.mfu.after, difference.after))
    texts = [
        "unknown"
        if mfu is None
        else "≥" * side.flops.is_lower_bound + "≤" * side.flops.is_upper_bound + percent(mfu)
        for mfu, side in sides
    ]
    return "unknown" if set(texts) == {"unknown"} else " → ".join(texts)


def mfu_note(difference: Difference) -> str:
    if difference.mfu.delta is not None:
        is_bounded = difference.before.flops.is_upper_bound or difference.after.flops.is_upper_bound
        return f"{signed(difference.mfu.delta)} points{', if the bounds are tight' * is_bounded}"
    mfu = difference.mfu
    if mfu.before is not None and mfu.after is not None:
        sides = (
            ("BEFORE", difference.before, mfu.before_at_most),
            ("AFTER", difference.after, mfu.after_at_most),
        )
        ceilings = "".join(
            f"; {label} may reach {percent(most)}"
            for label, side, most in sides
            if side.flops.is_lower_bound and most is not None and most <= 100
        )
        return f"bounds give no difference{ceilings}; add --flops-per-step or --model"
    if difference.before.hardware.peak_tflops and difference.after.hardware.peak_tflops:
        return "each side needs --flops-per-step or --model"
    return "each side needs a FLOP count, and --gpu or --peak-tflops"


def scaling_text(scaling: Scaling) -> str:
    start = f"Scaling efficiency from {scaling.before_gpus} to {scaling.after_gpus} GPUs"
    weak = f"{scaling.weak_percent:.1f}% if each GPU does the same work as before (weak)"
    if scaling.efficiency_percent is None:
        strong = f"{scaling.strong_percent:.1f}% if the whole job does (strong)"
        return f"{start}: {weak}, or {strong}. Like FLOP counts on both sides would tell which."
    text = f"{start}: {scaling.efficiency_percent:.1f}%, by FLOP/s a GPU ({scaling.kind} scaling)."
    if scaling.kind == "strong":
        # One --flops-per-step for both sides says this, perhaps by accident.
        return f"{text} Both sides count the same FLOPs for the whole job; it is {weak}."
    return text


def legend(difference: Difference) -> str:
    text = "Times are ms a step on one GPU, and each table sums to the whole change."
    if difference.mfu.delta is not None:
        text += " “MFU” is a line's share of the change in MFU, in points."
    return text + " ~ marks a row within its own noise." * (difference.noise_ms is not None)


def rows_table(difference: Difference, least_share: float = 0.005) -> Table:
    """Leaves under their parents. One under `least_share` of all the movement is not named."""
    families = defaultdict(list)
    for row in difference.rows:
        families[row.id.partition(".")[0]].append(row)
    least = least_share * sum(abs(row.delta_ms) for row in difference.rows)
    lines = []
    for top, leaves in sorted(families.items(), key=lambda item: -abs(_delta(item[1]))):
        has_useful = top == "matmul" and "useful" not in families
        lines.append(_line("Matmuls" if has_useful else row_title(top), leaves, difference, "bold"))
        shown = [leaf for leaf in leaves if abs(leaf.delta_ms) > least and leaf.id != top]
        rest = [leaf for leaf in leaves if abs(leaf.delta_ms) <= least or leaf.id == top]
        lines += [_line(_leaf_title(leaf), [leaf], difference, indent=1) for leaf in shown]
        if shown and rest:
            title = _leaf_title(rest[0]) if len(rest) == 1 else "smaller changes"
            lines.append(_line(title, rest, difference, indent=1))
    return _table("By ledger row", lines, difference.rows, difference)


def _leaf_title(row: RowChange) -> str:
    is_noise = row.noise_ms is not None and abs(row.delta_ms) <= row.noise_ms
    title = row_title(row.id, row.before_points + row.after_points)
    return ("rows compared as one" if row.id == MERGED else title) + _NOISE_MARK * is_noise


def code_page(difference: Difference, view: str | None = None, top: int = 6) -> Page:
    """By default, the finest view of the user's own code that both sides have."""
    chosen = view or next((each for each in CODE_VIEWS[:3] if difference.of_code(each)), None)
    if chosen is None:
        return []
    if not (changes := difference.of_code(chosen)):
        return [Paragraph(f"Both sides must name a {chosen}. {how_to_capture(chosen)}")]
    top = _MOST_ASKED_FOR if view else _worth_naming(changes, top)
    lines = [_line(change.key, [change], difference) for change in changes[:top]]
    if rest := changes[top:]:
        lines.append(_line(f"the other {len(rest):,}", rest, difference))
    remainder = difference.kernels[-1]
    lines += _remainder(remainder, difference)
    table = _table(f"By {chosen}", lines, [*changes, remainder], difference)
    return [table, *_mover(changes[0], difference)]


def _mover(change: CodeChange, difference: Difference) -> Iterator[Paragraph]:
    if not change.key.startswith("(") and abs(change.delta_ms) > (difference.noise_ms or 0):
        parts = {"forward": change.delta_forward_ms, "backward": change.delta_backward_ms}
        phases = ", ".join(f"{name} {signed(ms)}" for name, ms in parts.items() if ms)
        time = f"{figure(abs(change.delta_ms))} ms"
        what = f"got {time} {'slower' if change.delta_ms > 0 else 'faster'}"
        # Outside the passes it may be a wait for the host, which more overlap shortens too.
        if not phases:
            what = f"takes {time} {'more' if change.delta_ms > 0 else 'less'} of the GPU's step"
        # Its time may have moved to another name.
        if not (change.before_ms and change.after_ms):
            what = f"has its {time} only in {'BEFORE' if change.before_ms else 'AFTER'}"
        yield Paragraph(f"{change.key} {what}{': ' * bool(phases)}{phases}.")


def kinds_table(difference: Difference, top: int) -> Table:
    return _largest("By kind of kernel", difference.kinds, top, difference, by_kind=True)


def kernels_table(difference: Difference, top: int) -> Table:
    return _largest("By kernel", difference.kernels, top, difference, by_kind=False)


def _largest(
    title: str, changes: list[KernelChange], top: int, difference: Difference, *, by_kind: bool
) -> Table:
    *named, remainder = changes
    top = _worth_naming(named, top)
    lines = [
        _line(_kind_title(change) if by_kind else _kernel_title(change), [change], difference)
        for change in named[:top]
    ]
    if rest := named[top:]:
        lines.append(_line(f"the other {len(rest):,}", rest, difference))
    return _table(title, [*lines, *_remainder(remainder, difference)], changes, difference)


def _remainder(change: KernelChange, difference: Difference) -> Iterator[Row]:
    if abs(change.delta_mfu or 0) >= 0.005 or abs(change.delta_ms) >= 0.001:
        yield _line("(change in FLOPs or peak)", [change], difference)


def _worth_naming(changes: Sequence[Change], most: int) -> int:
    least = 0.001 * sum(abs(change.delta_ms) for change in changes)
    count = min(most, sum(abs(change.delta_ms) > least for change in changes))
    return count + (len(changes) == count + 1)  # "the other 1" would save nothing


def _kind_title(change: KernelChange) -> str:
    if change.owner == "idle":
        return change.name
    is_copy = change.owner == "copy_exposed"
    return f"copies: {row_title(change.name)}" if is_copy else change.kind.replace("_", " ")


def _kernel_title(change: KernelChange) -> str:
    if bool(change.before_calls) == bool(change.after_calls):
        return change.name
    return f"{'new' if change.after_calls else 'gone'}: {change.name}"


def _delta(changes: Sequence[Change]) -> float:
    return sum(change.delta_ms for change in changes)


def _line(
    title: str, changes: Sequence[Change], difference: Difference, style: str = "", indent: int = 0
) -> Row:
    shortest = min(difference.step_ms.before, difference.step_ms.after)
    digits = 1 if shortest >= 100 else 2 if shortest >= 1 else 3
    cells = [
        title,
        f"{sum(change.before_ms for change in changes):z,.{digits}f}",
        f"{sum(change.after_ms for change in changes):z,.{digits}f}",
        f"{_delta(changes):+z,.{digits}f}",
    ]
    if difference.mfu.delta is not None:
        cells.append(f"{sum(change.delta_mfu or 0 for change in changes):+z.2f}")
    return Row(cells, style, indent)


def _table(title: str, lines: list[Row], whole: Sequence[Change], difference: Difference) -> Table:
    headers = ["before", "after", "change", *["MFU"] * (difference.mfu.delta is not None)]
    columns = [Column(title, shrinks=True), *(Column(header, right=True) for header in headers)]
    return Table(columns, [*lines, _line("Step", whole, difference, "dim")])
