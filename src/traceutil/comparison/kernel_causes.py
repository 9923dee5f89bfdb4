"""Says why compute kernels take more or less time."""

from collections.abc import Iterator
from math import log
from statistics import median
from typing import NamedTuple

from traceutil.comparison.kernels import calls, family, grouped, owned_ms
from traceutil.findings.matmuls import SLOW_PRECISIONS
from traceutil.findings.recompute import repeating_points
from traceutil.kernels.names import INDUCTOR_KERNEL
from traceutil.results.difference import Cause
from traceutil.results.document import ON_SCORES, Document, Kernel
from traceutil.results.wording import figure, row_title

_ATTENTION = "matmul.attention"
_TITLES = {
    "matmul.gemm": "GEMMs",
    _ATTENTION: "Attention",
    "matmul.conv": "Convolutions",
    "compute": "Compute kernels",
}
# A part with this much of the whole change is its cause.
MOST = 0.7
_NOTICEABLE = 0.05
_HALF = {"bf16", "fp16"}  # equally fast, so a move between them explains nothing


class _Why(NamedTuple):
    sentence: str
    label: str = ""  # for the title


def hides_kernels(document: Document) -> bool:
    return sum(kernel.points for kernel in document.kernels if kernel.kind == "graph") >= 1


def matmul_precisions_differ(before: Document, after: Document) -> bool:
    old, new = ([k for k in s.kernels if k.is_matmul and k.precision] for s in (before, after))
    was, now = _commonest_precision(old), _commonest_precision(new)
    if not (was and now) or was == now or {was, now} == _HALF:
        return False
    # Near an even mix, noise decides which is the commonest.
    share_then, share_now = (
        owned_ms(k for k in side if k.precision == now) / (owned_ms(side) or 1)
        for side in (old, new)
    )
    return share_now > 2 * share_then


def kernel_causes(before: Document, after: Document) -> Iterator[Cause]:
    # Kernels that moved into a graph have not gone away.
    as_one = hides_kernels(before) != hides_kernels(after)
    swaps_attention = not as_one and _swaps_attention(before, after)

    def group(kernel: Kernel) -> str:
        top = family(kernel.owner)
        if top in ("comm", "copy"):
            return ""
        if swaps_attention and (kernel.context == ON_SCORES or kernel.kind == "gemm"):
            return _ATTENTION
        return "compute" if as_one else f"matmul.{kernel.kind}" if top == "matmul" else top

    first, second = grouped(before.kernels, group), grouped(after.kernels, group)
    for name in {*first, *second} - {""}:
        old, new = first.get(name, []), second.get(name, [])
        title = _TITLES.get(name) or row_title(name)
        if as_one:
            why = _Why("one side runs them inside CUDA graphs, whose kernels were not recorded")
        elif swaps_attention and name == _ATTENTION:
            why, title = _fusing(old, new), "Attention and GEMMs"
        else:
            why = _reclassed(old, new, before, after) or _what_happened(old, new, before, after)
        if name == "memory_bound" and not why.label:
            why = _of_leading_kind(old, new, before, after) or why
        explanation = f"{times(owned_ms(old), owned_ms(new))}: {why.sentence}."
        title += f" ({why.label})" * bool(why.label)
        yield Cause(name, title, owned_ms(new) - owned_ms(old), explanation)


def _swaps_attention(before: Document, after: Document) -> bool:
    """Its unfused matmuls are among the GEMMs, which join it unless they have their own cause."""
    was, now = (
        _commonest_precision([kernel for kernel in side.kernels if kernel.kind == "gemm"])
        for side in (before, after)
    )
    is_alike = was == now or {was, now} == _HALF
    return is_alike and {_attention(before), _attention(after)} == {"fused", "unfused"}


def _attention(document: Document) -> str | None:
    if any(kernel.kind == "attention" for kernel in document.kernels):
        return "fused"
    return "unfused" if any(kernel.context == ON_SCORES for kernel in document.kernels) else None


def _fusing(old: list[Kernel], new: list[Kernel]) -> _Why:
    fused = [kernel for kernel in (*old, *new) if kernel.kind == "attention"]
    scores_ms = owned_ms(kernel for kernel in (*old, *new) if kernel.context == ON_SCORES)
    is_now_fused = any(kernel.kind == "attention" for kernel in new)
    one, other = ("AFTER", "BEFORE") if is_now_fused else ("BEFORE", "AFTER")
    return _Why(
        f"{one} runs attention in {_largest(fused)}, and {other} as GEMMs with "
        f"{figure(scores_ms)} ms of passes over its scores",
        f"attention {'now' if is_now_fused else 'no longer'} fused",
    )


def _of_leading_kind(
    old: list[Kernel], new: list[Kernel], before: Document, after: Document
) -> _Why | None:
    """Among all kinds, the largest kernels to come and go may be two that cancel."""
    first, second = (grouped(side, lambda kernel: kernel.kind) for side in (old, new))
    deltas = {kind: owned_ms(second[kind]) - owned_ms(first[kind]) for kind in {*first, *second}}
    lead, *others = sorted(deltas, key=lambda kind: (-abs(deltas[kind]), kind))
    delta = sum(deltas.values())
    if not (others and delta and deltas[lead] / delta > MOST):
        return None
    if abs(deltas[lead]) < 2 * abs(deltas[others[0]]):
        return None
    was, now = first[lead], second[lead]
    why = _what_happened(was, now, before, after)
    part = f"{figure(owned_ms(was))} to {figure(owned_ms(now))} ms"
    return _Why(f"{lead} kernels went from {part}. Of those, {why.sentence}", f"mostly {lead}")


def times(old_ms: float, new_ms: float) -> str:
    return f"From {figure(old_ms)} to {figure(new_ms)} ms a step"


def _reclassed(
    old: list[Kernel], new: list[Kernel], before: Document, after: Document
) -> _Why | None:
    """Where kernels that run on both sides have moved between this kind and another."""
    was, now, all_before, all_after = (
        grouped(side, lambda kernel: kernel.short_name)
        for side in (old, new, before.kernels, after.kernels)
    )
    moved_ms = {}
    for name in sorted({*was, *now}):
        gained = calls(now[name]) - calls(was[name])
        if abs(calls(all_after[name]) - calls(all_before[name])) < abs(gained) / 2:
            moved_ms[name] = owned_ms(now[name]) - owned_ms(was[name])
    delta = owned_ms(new) - owned_ms(old)
    if not delta or sum(moved_ms.values()) / delta < MOST:
        return None
    largest = max(moved_ms, key=lambda name: moved_ms[name] / delta)
    sentence = f"kernels that run on both sides count as another kind on one, above all {largest}"
    return _Why(sentence, "classed differently")


def _what_happened(old: list[Kernel], new: list[Kernel], before: Document, after: Document) -> _Why:
    if not owned_ms(old):
        return _Why(f"they are new, and the largest is {_largest(new)}", "new")
    if not owned_ms(new):
        return _Why(f"they are gone, and the largest was {_largest(old)}", "gone")
    was, now = _precision(old, before), _precision(new, after)
    differ = was != now and {was, now} != _HALF and (all((was, now)) or "fp32" in (was, now))
    if differ and _changed_precision(old, new):
        label = f"precision {was or 'lower'} → {now or 'lower'}"
        return _Why(f"the largest kernel was {_largest(old)}, and is now {_largest(new)}", label)
    counts = f"{calls(old):,.0f} calls became {calls(new):,.0f}"
    compiled = _compiled_share(old), _compiled_share(new)
    # A matmul that a compiler writes replaces a library's, and fuses nothing.
    if abs(compiled[1] - compiled[0]) >= 0.4 and any(family(k.owner) != "matmul" for k in old):
        shares = f"compiled kernels went from {compiled[0]:.0%} to {compiled[1]:.0%} of that time"
        label = f"{'no longer ' * (compiled[1] < compiled[0])}fused by compilation"
        return _Why(f"{shares}, and {counts}", label)
    gone, added = _only_in(old, new), _only_in(new, old)
    delta = owned_ms(new) - owned_ms(old)
    if delta and _shows_recomputation(before) and _shows_recomputation(after):
        was_ms, now_ms = _repeated_ms(old, before), _repeated_ms(new, after)
        if (now_ms - was_ms) / delta >= 0.5:
            repeats = f"forward work that is run again took {figure(was_ms)} ms"
            return _Why(f"{repeats}, and now takes {figure(now_ms)}", "recomputation")
    if moved := _moved_precision(old, new):
        return moved
    if delta and (owned_ms(added) - owned_ms(gone)) / delta >= 0.5:
        # Other sizes make a library choose other kernels.
        resized = _on_shapes(old, new) * _shapes(old).isdisjoint(_shapes(new))
        return _Why(_pace_of_the_rest(old, new) + _turnover(gone, added) + resized)
    if (calls(new) - calls(old)) * delta > 0 and _by_counts_ms(old, new) / delta >= 0.5:
        return _Why(counts)
    if overlap := only_overlap(old, new):
        return _Why(overlap, "overlap")
    pace = "longer" if delta > 0 else "less time"
    size = _on_shapes(old, new) or _on_grids(old, new)
    return _Why(f"mostly the same kernels, which take {pace}{size}")


def _by_counts_ms(old: list[Kernel], new: list[Kernel]) -> float:
    """What the calls that came or went explain, of their own kernel's change and no more."""
    # A compiler may give the same work other names.
    first, second = (
        grouped(side, lambda k: "" if INDUCTOR_KERNEL.match(k.short_name) else k.short_name)
        for side in (old, new)
    )
    total_ms = 0.0
    for name in {*first, *second}:
        was, now = first[name], second[name]
        delta = owned_ms(now) - owned_ms(was)
        priced = (calls(now) / calls(was) - 1) * owned_ms(was) if calls(was) else delta
        total_ms += median([0, priced, delta])
    return total_ms


def only_overlap(old: list[Kernel], new: list[Kernel]) -> str | None:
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


def _changed_precision(old: list[Kernel], new: list[Kernel]) -> bool:
    """The commonest one also changes where a mixture merely shifts."""
    was, now = (_commonest_precision(side) or "" for side in (old, new))
    first, second = (grouped(side, lambda kernel: kernel.precision or "") for side in (old, new))
    is_replaced = calls(second[was]) < calls(first[was]) and calls(second[now]) > calls(first[now])
    return was == now or is_replaced


def _moved_precision(old: list[Kernel], new: list[Kernel]) -> _Why | None:
    """Where a large part changes, as when only the MLPs go to FP8, and the time follows."""
    is_slower = owned_ms(new) > owned_ms(old)
    sides = [grouped(side, lambda kernel: kernel.precision or "") for side in (old, new)]
    for (own, other), verb in zip((sides[::-1], sides), ("now", "no longer"), strict=True):
        for precision in sorted(own.keys() - other.keys() - _HALF - {""}):
            fits = ((precision in SLOW_PRECISIONS) == (verb == "now")) == is_slower
            ms = owned_ms(own[precision])
            if fits and ms >= sum(map(owned_ms, own.values())) / 4:
                sentence = f"some {verb} run in {precision}, where they take {figure(ms)} ms"
                return _Why(sentence, f"{verb} partly in {precision}")
    return None


def _shows_recomputation(document: Document) -> bool:
    """Operators mark it, but in a compiled backward pass only shapes tell."""
    operators = {kernel.operator for kernel in document.kernels if kernel.is_matmul} - {None}
    is_compiled = any(INDUCTOR_KERNEL.match(kernel.short_name) for kernel in document.kernels)
    return bool(document.flops.shape_coverage or (operators and not is_compiled))


def _repeated_ms(kernels: list[Kernel], document: Document) -> float:
    matmuls = (kernel for kernel in kernels if kernel.is_matmul)
    return sum(map(repeating_points, matmuls)) / 100 * document.period_ms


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


def _pace_of_the_rest(old: list[Kernel], new: list[Kernel]) -> str:
    """A clause, if the kernels that stayed have changed much as the whole has."""
    first, second = (grouped(side, lambda kernel: kernel.short_name) for side in (old, new))
    kept = {name: min(calls(first[name]), calls(second[name])) for name in first}
    was_ms, now_ms = (
        sum(
            owned_ms(side[name]) / calls(side[name]) * count
            for name, count in kept.items()
            if count
        )
        for side in (first, second)
    )
    if was_ms < owned_ms(old) / 4:
        return ""
    pace = now_ms / was_ms
    if not pace or log(pace) / log(owned_ms(new) / owned_ms(old)) < 0.5:
        return ""
    return f"those that run on both sides take {figure(pace)} times as long a call, and "


def _shapes(kernels: list[Kernel]) -> set[str]:
    return {kernel.shape for kernel in kernels if kernel.shape}


def _on_shapes(old: list[Kernel], new: list[Kernel]) -> str:
    was, now = _shapes(old), _shapes(new)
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
