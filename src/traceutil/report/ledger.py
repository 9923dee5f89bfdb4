"""A result as a page: the headline, the ledger, and what to fix."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from traceutil.report import summary
from traceutil.report.advice import advice_page
from traceutil.report.tables import Column, Page, Paragraph, Row, Table
from traceutil.results.document import Document, LedgerRow
from traceutil.results.wording import figure, kernel_title, row_title

_BAR_CELLS = 20
_EIGHTHS = " ▏▎▍▌▋▊▉"
_SMALL_POINTS = 0.25
# With a partial count, some useful work is still among the matmul rows.
_BOUNDS = {"useful": ", at least", "matmul": ", at most"}
_STYLES = {"useful": "bold green", "idle": "bold yellow", "comm": "bold magenta"}


def ledger_page(document: Document, extra: Page = (), *, with_warnings: bool = False) -> Page:
    """`extra` goes under the ledger. A page that will be passed on carries its own warnings."""
    in_extra = {block.text for block in extra if isinstance(block, Paragraph)}
    return [
        *heading(document),
        ledger_table(document),
        *_lines([line for line in summary.observations(document) if line not in in_extra]),
        *extra,
        *_top_kernels(document),
        *advice_page(document, is_whole=with_warnings),
        *_lines([summary.omissions(document), *(h.message for h in document.capture_hints)], "dim"),
        *(
            Paragraph(f"Warning: {w.message}", bullet="-")
            for w in document.warnings
            if with_warnings
        ),
    ]


def heading(document: Document) -> Page:
    return [
        Paragraph(summary.subject(document)),
        Paragraph(summary.headline(document), "bold", tight=True),
        *(Paragraph(line, "dim", tight=True) for line in summary.basis(document)),
    ]


def _lines(lines: Sequence[str], style: str = "") -> list[Paragraph]:
    return [Paragraph(line, style, tight=index > 0) for index, line in enumerate(lines)]


def bar(points: float, cells: int = _BAR_CELLS) -> str:
    whole, eighths = divmod(round(min(abs(points), 100) / 100 * cells * 8), 8)
    return "░" * max(whole, 1) if points <= -1 else "█" * whole + _EIGHTHS[eighths].strip()


def families(ledger: Sequence[LedgerRow]) -> dict[str, list[LedgerRow]]:
    """Leaves under their top-level row: useful first, then the largest losses."""
    grouped = defaultdict(list)
    for row in ledger:
        grouped[row.id.partition(".")[0]].append(row)
    order = sorted(grouped, key=lambda top: (top != "useful", -sum(r.points for r in grouped[top])))
    return {top: grouped[top] for top in order}


def family_title(top: str, document: Document) -> str:
    # Without a count, the matmul rows hold the useful work too.
    if top == "matmul" and document.mfu is None:
        return "Matmuls"
    bound = _BOUNDS.get(top, "") if document.flops.is_lower_bound else ""
    return row_title(top) + bound


def _whose_time(document: Document) -> str:
    """One rank's 1,000 ms stall is 250 ms in the ledger of four."""
    return f"Mean of {len(document.gpus):,} GPUs" * (len(document.gpus) > 1)


def ledger_table(document: Document) -> Table:
    first = document.ledger[0]
    amounts = {
        "points": lambda row: row.points,
        "ms/step" if document.window.steps else "ms": lambda row: row.ms_per_step,
        **({} if first.gpu_hours is None else {"GPU-hours": lambda row: row.gpu_hours}),
        **({} if first.cost is None else {"cost": lambda row: row.cost}),
    }
    is_narrow = len(amounts) > 2

    def line(title: str, leaves: Sequence[LedgerRow], style: str = "", indent: int = 0) -> Row:
        points, ms, *rest = (sum(map(amount, leaves)) for amount in amounts.values())
        drawn = bar(points, _BAR_CELLS // 2 if is_narrow else _BAR_CELLS) if title else ""
        cells = [title, f"{points:z.1f}", _ms(ms, document), *map(figure, rest), drawn]
        return Row(cells, style, indent)

    rows = []
    for top, leaves in families(document.ledger).items():
        rows.append(line(family_title(top, document), leaves, _STYLES.get(top, "bold")))
        shown = [leaf for leaf in leaves if abs(leaf.points) >= _SMALL_POINTS and leaf.id != top]
        for leaf in shown:
            rows.append(line(_leaf_title(leaf), [leaf], indent=1))
        rest = [leaf for leaf in leaves if leaf not in shown]
        if shown and abs(sum(leaf.points for leaf in rest)) >= 0.05:
            title = _leaf_title(rest[0]) if len(rest) == 1 else "smaller rows"
            rows.append(line(title, rest, indent=1))
    rows.append(line("", document.ledger, "dim"))
    columns = [
        Column(_whose_time(document), shrinks=True),
        *(Column(name, right=True) for name in amounts),
        Column(""),
    ]
    return Table(columns, rows)


def _leaf_title(leaf: LedgerRow) -> str:
    return row_title(leaf.id, leaf.points) + basis_mark(leaf)


def basis_mark(row: LedgerRow) -> str:
    return " (inferred)" * (row.basis == "inferred")


def _ms(ms: float, document: Document) -> str:
    """The same decimals down the column."""
    period = document.period_ms
    return f"{ms:z,.{1 if period >= 50 else 2 if period >= 1 else 3}f}"


def _top_kernels(document: Document) -> Iterator[Table]:
    totals: defaultdict[tuple[str, str], float] = defaultdict(float)
    for kernel in document.kernels:
        if kernel.owner != "comm_exposed":
            totals[kernel_title(kernel), kernel.kind] += kernel.lost_points
    ranked = sorted(totals.items(), key=lambda item: -item[1])[:3]
    rows = [
        Row([f"{points:.1f}", kind, title]) for (title, kind), points in ranked if points >= 0.5
    ]
    if rows:
        lose = "may lose" if document.flops.is_lower_bound else "lose"
        header = f"Kernels that {lose} most" if document.mfu else "Largest kernels"
        columns = [Column("points", right=True), Column("kind"), Column(header, shrinks=True)]
        yield Table(columns, rows)
