"""The page of `traceutil kernels`."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from traceutil.report.ledger import heading
from traceutil.report.tables import Column, Page, Paragraph, Row, Table
from traceutil.results.document import ON_SCORES, Document, Kernel
from traceutil.results.wording import figure, kernel_title, place_title

_AT_THE_LIMIT = 70  # percent of the memory's peak
_SLOW = 40
_NEARLY_ALL = 0.95
_FILLS_THE_GPU_BYTES = 4e6
_WORD = re.compile(r"\w+\b(?!::)")  # but no namespace
_MENTIONED_PERCENT = 5


def kernels_page(document: Document, top: int) -> Page:
    def of(*owners: str) -> list[Kernel]:
        return [kernel for kernel in document.kernels if kernel.owner in owners]

    tables = [
        _matmuls([kernel for kernel in document.kernels if kernel.is_matmul], top),
        _others("Memory-bound kernels and copies", of("memory_bound", "copy_exposed"), top),
        _others("Unclassified kernels and graphs", of("other_compute"), top),
        _communication(of("comm_exposed"), top),
    ]
    return [
        *heading(document),
        *(table for table in tables if table.rows),
        Paragraph(f"{legend(document)} --format json or csv has every name whole.", "dim"),
    ]


def legend(document: Document) -> str:
    period = "a step" if document.window.steps else "the window"
    unknown = "includes the useful work of a kernel whose FLOPs are unknown"
    if document.mfu is not None and document.flops.source != "shapes":
        unknown = "an estimate for a matmul with no rate, whose share of the FLOPs goes by its time"
    return (
        f"Calls and ms are for {period} on one GPU. “lost” is points of MFU, and {unknown}. "
        "“peak” is of the kernel's own precision."
    )


def _table(title: str, headers: Sequence[str], rows: list[Row], total: int, top: int) -> Table:
    columns = [Column("", wraps=True), *(Column(header, right=True) for header in headers)]
    return Table(columns, rows, title + f" (the top {top} of {total})" * (total > top))


def _common(kernel: Kernel) -> list[str]:
    return [
        kernel_title(kernel),
        f"{kernel.lost_points:z.1f}",
        f"{kernel.calls_per_step:,.0f}" if kernel.calls_per_step > 0.5 else "<1",
        figure(kernel.duration_ms_per_step),
    ]


def _optional(value: float | None, unit: str = "") -> str:
    return "" if value is None else f"{value:,.0f}{unit}"


def _matmuls(kernels: list[Kernel], top: int) -> Table:
    rows = []
    for kernel in kernels[:top]:
        about = "~" * (kernel.caveat is not None and kernel.tflops is not None)
        rates = [
            "" if kernel.tflops is None else about + figure(kernel.tflops),
            _optional(kernel.percent_of_peak, "%"),
            _optional(kernel.flops_per_byte),
        ]
        rows.append(
            Row(
                [*_common(kernel), *rates],
                note=", ".join([*_remarks(kernel), *_identity(kernel, kernels[:top])]),
            )
        )
    headers = ("lost", "calls", "ms", "TFLOP/s", "peak", "FLOP/B")
    return _table("Matmuls", headers, rows, len(kernels), top)


def _remarks(kernel: Kernel) -> Iterator[str]:
    if (kernel.kind, kernel.precision) == ("attention", "tf32"):
        yield "fp32 on tf32 cores"
    elif kernel.precision:
        yield kernel.precision
    if (kernel.repeated_percent or 0) >= _MENTIONED_PERCENT:
        yield f"{kernel.repeated_percent:.0f}% of it recomputation"
    if kernel.bound:
        yield f"{kernel.bound}-bound shape"
    if kernel.kind == "conv" and (kernel.percent_of_peak or 0) > 100:
        yield "above the peak, as Winograd and FFT do fewer multiplications than are counted"
    if sizes := kernel.harmful_sizes:
        yield f"misaligned {' '.join(sizes)}"
    if kernel.wave_percent is not None and kernel.wave_percent < 90:
        yield f"waves {kernel.wave_percent:.0f}% full"
    if (kernel.slowdown_under_comm or 0) >= 1.05:
        yield f"{kernel.slowdown_under_comm:.2f}× as long under communication"
    if kernel.occupancy is not None:
        yield f"occupancy {kernel.occupancy:.0f}%"
    if kernel.caveat:
        yield kernel.caveat if "bound: " in kernel.caveat else f"estimate: {kernel.caveat}"
    if kernel.shape:
        yield kernel.short_name


def _others(title: str, kernels: list[Kernel], top: int) -> Table:
    rows = []
    for kernel in kernels[:top]:
        sign = ("≤" * kernel.is_upper_bound + "≥" * kernel.is_lower_bound) * bool(kernel.gbs)
        rates = [sign + _optional(kernel.gbs), _optional(kernel.percent_of_bandwidth, "%")]
        remarks = [*_identity(kernel, kernels[:top]), _bandwidth_verdict(kernel)]
        rows.append(Row([*_common(kernel), *rates], note="; ".join(filter(None, remarks))))
    return _table(title, ("lost", "calls", "ms", "GB/s", "peak"), rows, len(kernels), top)


def _communication(kernels: list[Kernel], top: int) -> Table:
    rows = [
        Row(_common(each), note="; ".join(_identity(each, kernels[:top]))) for each in kernels[:top]
    ]
    return _table(
        "Communication, with its waiting", ("lost", "calls", "ms"), rows, len(kernels), top
    )


def _identity(kernel: Kernel, listed: list[Kernel]) -> Iterator[str]:
    """Where it comes from, and what tells it from the rows of the same title."""
    if kernel.operator and not kernel.shape and not kernel.name.startswith(kernel.operator):
        yield kernel.operator
    twins = [
        other
        for other in listed
        if (kernel_title(other), other.short_name, other.operator)
        == (kernel_title(kernel), kernel.short_name, kernel.operator)
        and (other.context == ON_SCORES) == (kernel.context == ON_SCORES)
        and other is not kernel
    ]
    if kernel.context == ON_SCORES:
        yield "on attention's scores"
    if differences := [_difference(kernel, twin) for twin in twins]:
        yield " ".join(dict.fromkeys(differences))
    if kernel.places:
        main = kernel.places[0]
        is_spread = len(kernel.places) > 1 or main.points < _NEARLY_ALL * kernel.points
        yield f"in {place_title(main)}" + " and elsewhere" * is_spread
    if kernel.kernel_file:
        yield kernel.kernel_file


def _difference(kernel: Kernel, twin: Kernel) -> str:
    """The first part of its whole name that the twin's lacks: a word, if there is one."""
    own, other = (_WORD.findall(each.name) for each in (kernel, twin))
    words = [word for word in own if word not in other and not word[0].isdigit()]
    shared = next(
        (at for at, (a, b) in enumerate(zip_longest(kernel.name, twin.name)) if a != b), 0
    )
    part = words[0] if words else kernel.name[max(0, shared - 12) : shared + 12]
    return kernel.kind if kernel.name == twin.name else f"…{part}…"


def _bandwidth_verdict(kernel: Kernel) -> str | None:
    percent = kernel.percent_of_bandwidth
    if (percent or 0) >= _AT_THE_LIMIT and (kernel.is_lower_bound or not kernel.caveat):
        return "at the bandwidth limit: fuse it or shrink it"
    if kernel.caveat or percent is None or percent >= _SLOW:
        return kernel.caveat
    if (kernel.bytes_per_call or 0) < _FILLS_THE_GPU_BYTES:
        return "too small to fill the GPU"
    return "a slow kernel, or one that passes over its data several times"
