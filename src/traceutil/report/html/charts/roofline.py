"""Each matmul's rate against the most that its shape and precision allow."""

from msgspec import Struct

from traceutil.report.html.names import clipped
from traceutil.report.tables import Column, Row, Table
from traceutil.results.document import Document, Kernel
from traceutil.results.wording import figure, kernel_title, rate_hedge

_MOST_SHAPES = 150


class Shape(Struct):
    label: str
    kernel: str
    kind: str
    precision: str
    flops_per_byte: float
    tflops: float
    hedge: str
    points: float
    peak_tflops: float | None  # of its own precision
    percent_of_roof: float | None


class Roofline(Struct, tag="roofline"):
    peak_tflops: float
    memory_gbs: float
    precision: str
    shapes: list[Shape]
    total: int
    unrated_percent: float  # of the time in matmuls


def roofline(document: Document) -> Roofline | None:
    peak = document.hardware
    if not (peak.peak_tflops and peak.memory_gbs):
        return None
    shapes = [
        _shape(kernel, kernel.tflops, kernel.flops_per_byte, peak.memory_gbs)
        for kernel in sorted(document.kernels, key=lambda kernel: -kernel.points)
        if kernel.tflops and kernel.flops_per_byte
    ]
    if not shapes:
        return None
    # Tiny shapes would stretch both axes over many more decades.
    shown = [shape for shape in shapes[:_MOST_SHAPES] if shape.points >= shapes[0].points / 50]
    matmuls = sum(kernel.points for kernel in document.kernels if kernel.is_matmul)
    unrated = 100 * (1 - sum(shape.points for shape in shapes) / matmuls) if matmuls else 0
    precision = clipped(peak.precision)
    return Roofline(peak.peak_tflops, peak.memory_gbs, precision, shown, len(shapes), unrated)


def _shape(kernel: Kernel, tflops: float, flops_per_byte: float, memory_gbs: float) -> Shape:
    peak = 100 * tflops / kernel.percent_of_peak if kernel.percent_of_peak else None
    return Shape(
        label=clipped(kernel_title(kernel)),
        kernel=clipped(kernel.short_name),
        kind=clipped(kernel.kind),
        precision=clipped(kernel.precision or ""),
        flops_per_byte=flops_per_byte,
        tflops=tflops,
        hedge=rate_hedge(kernel),
        points=kernel.points,
        peak_tflops=peak and round(peak, 1),
        percent_of_roof=peak and 100 * tflops / min(peak, flops_per_byte * memory_gbs / 1000),
    )


def roofline_table(chart: Roofline) -> Table:
    rows = [
        Row(
            [
                shape.label,
                f"{shape.points:.2f}",
                figure(shape.flops_per_byte),
                shape.hedge + figure(shape.tflops),
                "" if shape.percent_of_roof is None else f"{shape.percent_of_roof:.0f}%",
            ],
            note=", ".join(filter(None, [shape.precision, shape.kernel])),
        )
        for shape in chart.shapes
    ]
    headers = ("% of time", "FLOP/B", "TFLOP/s", "of its roof")
    return Table([Column("shape"), *(Column(header, right=True) for header in headers)], rows)
