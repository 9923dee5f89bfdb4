"""Names the causes of a change, and says what the traces show about each."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from traceutil.comparison.kernels import calls, family, grouped, owned_ms
from traceutil.comparison.traffic import traffic_change
from traceutil.kernels.names import INDUCTOR_KERNEL
from traceutil.results.difference import Cause, RowChange
from traceutil.results.document import Document, Kernel, is_under
from traceutil.results.wording import figure, row_title, straggler_reason

_TITLES = {
    "matmul.gemm": "GEMMs",
    "matmul.attention": "Attention",
    "matmul.conv": "Convolutions",
    "compute": "Compute kernels",
    "idle": "Idle time",
    "idle.data_loading": "Data loading",
}
# A leaf with this much of its parent's change is the cause, rather than the parent.
_MOST = 0.7
# If the leaf's change is this many times its parent's, time was relabelled more than changed.
_RELABELLED = 3
_NOTICEABLE = 0.05
_HALF = {"bf16", "fp16"}  # equally fast, so a move between them explains nothing


class _Why(NamedTuple):
    sentence: str
    label: str = ""  # for the title


def find_causes(before: Document, after: Document, rows: Sequence[RowChange]) -> list[Cause]:
    """They sum to the whole change. Those that go its way come first, largest first."""
    causes = [*_of_kernels(before, after)]
    for parent in ("idle", "comm", "copy"):
        causes += _of_rows(parent, [row for row in rows if is_under(row.id, parent)], before, after)
    is_slower = after.period_ms > before.period_ms
    return sorted(causes, key=lambda c: ((c.delta_ms > 0) != is_slower, -abs(c.delta_ms), c.id))


def hides_kernels(document: Document) -> bool:
    return sum(kernel.points for kernel in document.kernels if kernel.kind == "graph") >= 1


def _of_kernels(before: Document, after: Document) -> Iterator[Cause]:
    # Kernels that moved into a graph have not gone away.
    as_one = hides_kernels(before) != hides_kernels(after)

    def group(kernel: Kernel) -> str:
        top = family(kernel.owner)
        if top in ("comm", "copy"):
            return ""
        return "compute" if as_one else f"matmul.{kernel.kind}" if top == "matmul" else top

    first, second = grouped(before.kernels, group), grouped(after.kernels, group)
    for name in {*first, *second} - {""}:
        old, new = first.get(name, []), second.get(name, [])
        if as_one:
            why = _Why("one side runs them inside CUDA graphs, whose kernels were not recorded")
        else:
            why = _what_happened(old, new, before, after)
        explanation = f"{_times(owned_ms(old), owned_ms(new))}: {why.sentence}."
        title = (_TITLES.get(name) or row_title(name)) + f" ({why.label})" * bool(why.label)
        yield Cause(name, title, owned_ms(new) - owned_ms(old), explanation)


def _times(old_ms: float, new_ms: float) -> str:
    return f"From {figure(old_ms)} to {figure(new_ms)} ms a step"


def _what_happened(old: list[Kernel], new: list[Kernel], before: Document, after: Document) -> _Why:
    if not owned_ms(old):
        return _Why(f"they are new, and the largest is {_largest(new)}", "new")
    if not owned_ms(new):
        return _Why(f"they are gone, and the largest was {_largest(old)}", "gone")
    was, now = _precision(old, before), _precision(new, after)
    if was != now and {was, now} != _HALF and (all((was, now)) or "fp32" in (was, now)):
        label = f"precision {was or 'lower'} → {now or 'lower'}"
        return _Why(f"the largest kernel was {_largest(old)}, and is now {_largest(new)}", label)
    counts = f"{calls(old):,.0f} calls became {calls(new):,.0f}"
    compiled = _compiled_share(old), _compiled_share(new)
    if abs(compiled[1] - compiled[0]) >= 0.4:
        shares = f"compiled kernels went from {compiled[0]:.0%} to {compiled[1]:.0%} of that time"
        label = f"{'no longer ' * (compiled[1] < compiled[0])}fused by compilation"
        return _Why(f"{shares}, and {counts}", label)
    gone, added = _only_in(old, new), _only_in(new, old)
    delta = owned_ms(new) - owned_ms(old)
    if delta and (owned_ms(added) - owned_ms(gone)) / delta >= 0.5:
        return _Why(_turnover(gone, added))
    if delta and (calls(new) / (calls(old) or 1) - 1) * owned_ms(old) / delta >= 0.5:
        return _Why(counts)
    if overlap := _only_overlap(old, new):
        return _Why(overlap, "overlap")
    pace = "longer" if delta > 0 else "less time"
    size = _on_shapes(old, new) or _on_grids(old, new)
    return _Why(f"mostly the same kernels, which take {pace}{size}")


def _only_overlap(old: list[Kernel], new: list[Kernel]) -> str | None:
    """A sentence, if the time that they own changed mostly by what runs beside them."""
    was_ms, now_ms = (sum(kernel.duration_ms_per_step for kernel in side) for side in (old, new))
    delta = owned_ms(new) - owned_ms(old)
    is_noticeable = was_ms and now_ms and abs(delta) >= _NOTICEABLE * was_ms
    if not is_noticeable or (now_ms - was_ms) / delta >= 0.5:
        return None
    return (
        f"they ran for {figure(was_ms)} ms in all and now run for {figure(now_ms)}, but "
        f"{'less' if delta > 0 else 'more'} of that is hidden under other work"
    )


def _largest(kernels: list[Kernel]) -> str:
    groups = grouped(kernels, lambda kernel: kernel.short_name)
    return max(groups, key=lambda name: owned_ms(groups[name]), default="")


def _precision(kernels: list[Kernel], document: Document) -> str | None:
    """The precision of most of these matmuls' time."""
    if family(kernels[0].owner) != "matmul":
        return None
    precision = _commonest_precision(kernels)
    if kernels[0].kind == "attention" and precision == "tf32":
        return "fp32"  # what the user chose: such kernels use TF32 whether or not it is allowed
    if precision is None and kernels[0].kind == "attention":
        # Fused attention may not name its type, but takes its inputs from the GEMMs.
        gemms = _commonest_precision([k for k in document.kernels if k.kind == "gemm"])
        return gemms if gemms in _HALF else None
    return precision


def _commonest_precision(kernels: list[Kernel]) -> str | None:
    groups = grouped(kernels, lambda kernel: kernel.precision or "")
    return max(groups, key=lambda name: owned_ms(groups[name]), default=None) or None


def _compiled_share(kernels: list[Kernel]) -> float:
    return owned_ms(k for k in kernels if INDUCTOR_KERNEL.match(k.short_name)) / owned_ms(kernels)


def _only_in(kernels: list[Kernel], others: list[Kernel]) -> list[Kernel]:
    names = {kernel.short_name for kernel in others}
    return [kernel for kernel in kernels if kernel.short_name not in names]


def _turnover(gone: list[Kernel], added: list[Kernel]) -> str:
    if owned_ms(gone) < _NOTICEABLE * owned_ms(added):
        return f"new kernels run, above all {_largest(added)}"
    if owned_ms(added) < _NOTICEABLE * owned_ms(gone):
        return f"kernels are gone, above all {_largest(gone)}"
    return f"other kernels run, with {_largest(gone)} gone and {_largest(added)} new"


def _on_shapes(old: list[Kernel], new: list[Kernel]) -> str:
    was, now = ({kernel.shape for kernel in side if kernel.shape} for side in (old, new))
    if not (was and now):
        return ""
    return ", on the same shapes" if was == now else ", on other shapes"


def _on_grids(old: list[Kernel], new: list[Kernel]) -> str:
    """Equal grids show nothing, since many kernels loop over their data."""
    first, second = (
        grouped((k for k in side if k.blocks_per_call), lambda k: k.short_name)
        for side in (old, new)
    )
    expected_ms = sum(
        owned_ms(first[name]) * (_mean_blocks(second[name]) / _mean_blocks(first[name]) - 1)
        for name in first.keys() & second.keys()
    )
    delta = owned_ms(new) - owned_ms(old)
    if not delta or expected_ms / delta < 0.5:
        return ""
    return f", on {'larger' if delta > 0 else 'smaller'} grids"


def _mean_blocks(kernels: list[Kernel]) -> float:
    return sum((k.blocks_per_call or 0) * k.calls_per_step for k in kernels) / calls(kernels)


def _of_rows(
    parent: str, rows: list[RowChange], before: Document, after: Document
) -> Iterator[Cause]:
    """`rows` are the parent's leaves, largest change first."""
    if not rows:
        return
    delta = sum(row.delta_ms for row in rows)
    title = _TITLES.get(parent) or row_title(parent)
    lead, *rest = rows
    if _MOST <= (lead.delta_ms / delta if delta else 0) <= _RELABELLED:
        own_title = _TITLES.get(lead.id) or f"{title} ({row_title(lead.id)})"
        if lead.id == "comm.wait":
            own_title = _waiting_title(after if lead.delta_ms > 0 else before) or own_title
        explanation = _times(lead.before_ms, lead.after_ms) + _evidence(lead, before, after)
        yield Cause(lead.id, own_title, lead.delta_ms, f"{explanation}.")
        rows, title = rest, f"Other {title.lower()}"
    if rows:
        times = _times(sum(row.before_ms for row in rows), sum(row.after_ms for row in rows))
        leaves = ", ".join(f"{row_title(row.id)} {signed(row.delta_ms)}" for row in rows[:3])
        yield Cause(parent, title, sum(row.delta_ms for row in rows), f"{times}: {leaves}.")


def _waiting_title(document: Document) -> str | None:
    """Waiting only echoes a delay, so the title names the rank and what it had more of."""
    if not document.stragglers or (late := document.stragglers[0]).percent_of_waiting < 50:
        return None
    title = f"Waiting for rank {late.rank}"
    if late.reason is None or not late.excess_ms:
        return title
    return f"{title} ({row_title(max(late.excess_ms, key=late.excess_ms.__getitem__))})"


def _evidence(row: RowChange, before: Document, after: Document) -> str:
    """What the side with more of this row shows."""
    label, worse = ("AFTER", after) if row.delta_ms > 0 else ("BEFORE", before)
    if row.id == "comm.wait" and worse.stragglers:
        late = worse.stragglers[0]
        return f": in {label}, rank {late.rank} is waited for most; {straggler_reason(late, worse)}"
    if is_under(row.id, "comm"):
        return f": {traffic_change(row, before, after)}"
    if is_under(row.id, "copy"):
        kind = row.id.removeprefix("copy.")
        old, new = ([k for k in side.kernels if k.kind == kind] for side in (before, after))
        return f": {overlap}" if (overlap := _only_overlap(old, new)) else ""
    text = " with the GPU waiting for data" * (row.id == "idle.data_loading")
    if any(leaf.id == row.id and leaf.basis == "inferred" for leaf in worse.ledger):
        text += " (inferred)"
    evidence = next((each for each in worse.idle if each.id == row.id), None)
    if evidence and evidence.host_activity and evidence.ms_per_step >= abs(row.delta_ms) / 2:
        text += f": in {label}, the host is mostly in {evidence.host_activity}"
    return text


def signed(value: float) -> str:
    text = figure(abs(value))
    return "0" if not text.strip("0.") else f"{'+' if value > 0 else '-'}{text}"
