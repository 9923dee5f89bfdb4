"""Splits a change over kernels: by name, and by kind for those that replace each other."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from traceutil.comparison.mfu import MfuShares
from traceutil.kernels.names import INDUCTOR_KERNEL, parse_kernel_name
from traceutil.results.difference import KernelChange
from traceutil.results.document import Document, Kernel, is_under

_FAMILIES = {
    "tensor_core": "matmul",
    "other_matmul": "matmul",
    "comm_exposed": "comm",
    "copy_exposed": "copy",
}


def family(owner: str) -> str:
    """The top-level ledger row that an owner's time goes to."""
    return _FAMILIES.get(owner, owner)


def owned_ms(kernels: Iterable[Kernel]) -> float:
    return sum(kernel.ms_per_step for kernel in kernels)


def calls(kernels: Iterable[Kernel]) -> float:
    return sum(kernel.calls_per_step for kernel in kernels)


def grouped(kernels: Iterable[Kernel], key: Callable[[Kernel], str]) -> dict[str, list[Kernel]]:
    groups = defaultdict(list)
    for kernel in kernels:
        groups[key(kernel)].append(kernel)
    return groups


def named_alike(before: Document, after: Document) -> tuple[Document, Document]:
    # Another release may have saved one, with other short names for the same kernels.
    short = {kernel.name: kernel.short_name for kernel in after.kernels}
    renumbered = _renumbered(before, after)
    return _renamed(before, short | renumbered), _renamed(after, renumbered)


def _renamed(side: Document, short: dict[str, str]) -> Document:
    kernels = [replace(k, short_name=short.get(k.name, k.short_name)) for k in side.kernels]
    return replace(side, kernels=kernels)


def _renumbered(before: Document, after: Document) -> dict[str, str]:
    """Inductor counts its kernels, so a change anywhere gives later ones other numbers."""
    first, second = (
        grouped(
            (kernel for kernel in side.kernels if INDUCTOR_KERNEL.match(kernel.name)),
            lambda kernel: re.sub(r"_\d+$", "_N", kernel.name),
        )
        for side in (before, after)
    )
    return {
        kernel.name: parse_kernel_name(stem).short
        for stem in first.keys() & second.keys()
        if {each.name for each in first[stem]} != {each.name for each in second[stem]}
        for kernel in (*first[stem], *second[stem])
    }


def by_name(before: Document, after: Document) -> list[KernelChange]:
    # Profilers spell a full name differently, but agree on the short one.
    return _changes(before, after, lambda kernel: kernel.short_name)


def reclassed_ms(before: Document, after: Document) -> dict[tuple[str, str], float]:
    """Time that the same kernels have as one kind before, and as another after."""
    first, second = (grouped(side.kernels, lambda k: k.short_name) for side in (before, after))
    moved: defaultdict[tuple[str, str], float] = defaultdict(float)
    for name in sorted(first.keys() & second.keys()):
        old, new = (grouped(side[name], lambda k: k.kind) for side in (first, second))
        if old.keys() != new.keys():
            deltas = {
                kind: owned_ms(new[kind]) - owned_ms(old[kind]) for kind in sorted({*old, *new})
            }
            lost, gained = min(deltas, key=deltas.__getitem__), max(deltas, key=deltas.__getitem__)
            moved[lost, gained] += max(0, min(-deltas[lost], deltas[gained]))
    return moved


def by_kind(before: Document, after: Document) -> list[KernelChange]:
    before, after = _with_all_to_all(before), _with_all_to_all(after)
    return _changes(before, after, lambda kernel: f"{family(kernel.owner)}.{kernel.kind}")


def _with_all_to_all(document: Document) -> Document:
    """NCCL runs it through the kernel that sends and receives."""
    kinds = {each.kind for each in document.collectives}
    if "send_recv" in kinds or "all_to_all" not in kinds:
        return document
    kernels = [
        replace(k, kind="all_to_all") if k.kind == "send_recv" else k for k in document.kernels
    ]
    return replace(document, kernels=kernels)


def _changes(before: Document, after: Document, key: Callable[[Kernel], str]) -> list[KernelChange]:
    shares = MfuShares(before, after)
    first, second = grouped(before.kernels, key), grouped(after.kernels, key)
    changes = [
        _change(name, first.get(name, []), second.get(name, []), shares)
        for name in {*first, *second}
    ]
    idle = [_idle_ms(side) for side in (before, after)]
    changes.append(_remainder("idle", idle, shares))
    changes.sort(key=lambda change: (-abs(change.delta_ms), change.name))
    rest = [side.period_ms - owned_ms(side.kernels) - _idle_ms(side) for side in (before, after)]
    return [*changes, _remainder("rest", rest, shares)]


def _change(name: str, old: list[Kernel], new: list[Kernel], shares: MfuShares) -> KernelChange:
    largest = max([*new, *old], key=lambda kernel: kernel.ms_per_step)
    delta = owned_ms(new) - owned_ms(old)
    return KernelChange(
        name=name,
        owner=largest.owner,
        kind=largest.kind,
        before_ms=owned_ms(old),
        after_ms=owned_ms(new),
        delta_ms=delta,
        delta_mfu=shares.of(delta),
        before_calls=calls(old),
        after_calls=calls(new),
    )


def _remainder(owner: str, ms: Sequence[float], shares: MfuShares) -> KernelChange:
    old, new = ms
    delta_mfu = shares.of(new - old, with_work=owner == "rest")
    return KernelChange(f"({owner})", owner, owner, old, new, new - old, delta_mfu, 0, 0)


def _idle_ms(document: Document) -> float:
    return sum(row.ms_per_step for row in document.ledger if is_under(row.id, "idle"))
