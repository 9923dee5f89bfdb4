"""The colours and short labels of ledger rows."""

from traceutil.report.html.names import clipped
from traceutil.report.ledger import basis_mark
from traceutil.results.document import LedgerRow
from traceutil.results.wording import row_title

MIXED = "mixed"  # the colour of what belongs to no one family
FAMILIES = {
    "useful": "MFU",
    "matmul": "Matmuls",
    "memory_bound": "Memory-bound",
    "other_compute": "Other kernels",
    "comm": "Communication",
    "copy": "Copies",
    "idle": "Idle",
}
_OWN_COLOURS = ("comm.wait", "comm.bubble", "comm.unsplit")


def family_of(row_id: str) -> str:
    top = row_id.partition(".")[0]
    return top if top in FAMILIES else MIXED


def colour_of(row_id: str) -> str:
    """The name of a colour in theme.css."""
    own = ".".join(row_id.split(".")[:2])
    return own.replace(".", "_") if own in _OWN_COLOURS else family_of(row_id)


def leaf_label(row_id: str, points: float = 0) -> str:
    top, _, leaf = row_id.partition(".")
    title = row_title(row_id, points)
    return clipped(f"{FAMILIES.get(top, top)}: {title}" if leaf else title)


def row_label(row: LedgerRow) -> str:
    return leaf_label(row.id, row.points) + basis_mark(row)
