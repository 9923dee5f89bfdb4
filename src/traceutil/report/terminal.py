"""Draws a page for a terminal."""

import io
import textwrap

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from traceutil.report.tables import Page, Paragraph, Row, Table
from traceutil.report.text import printable

_GAP = 2
_NARROWEST = 12
_WIDEST_PROSE = 100


def to_terminal(page: Page, width: int = 80, colour: bool = False) -> str:
    lines: list[Text] = []
    for block in page:
        if lines and not (isinstance(block, Paragraph) and block.tight):
            lines.append(Text())
        lines += _table(block, width) if isinstance(block, Table) else _paragraph(block, width)
    buffer = io.StringIO()
    console = Console(
        file=buffer, force_terminal=colour, color_system="standard" if colour else None
    )
    for line in lines:
        line.rstrip()
        console.print(line, soft_wrap=True)
    return buffer.getvalue()


def _paragraph(paragraph: Paragraph, width: int) -> list[Text]:
    margin = "  " * paragraph.indent
    bullet = f"{paragraph.bullet} " if paragraph.bullet else ""
    lines = textwrap.wrap(
        printable(paragraph.text),
        max(min(width, _WIDEST_PROSE), 20),
        initial_indent=margin + bullet,
        subsequent_indent=margin + " " * len(bullet),
        break_on_hyphens=False,  # flags must survive a copy and paste
    )
    return [Text(line, style=paragraph.style) for line in lines]


def _table(table: Table, width: int) -> list[Text]:
    header = [Row([column.header for column in table.columns], "dim")]
    rows = [*header, *table.rows] if any(header[0].cells) else table.rows
    cells = [
        [printable("  " * row.indent + row.cells[0]), *map(printable, row.cells[1:])]
        for row in rows
    ]
    widths = _widths(table, cells, width)
    lines = [Text(printable(table.title), style="bold")] if table.title else []
    for row, texts in zip(rows, cells, strict=True):
        folded = [
            textwrap.wrap(text, room) if column.wraps and text else [text]
            for column, text, room in zip(table.columns, texts, widths, strict=True)
        ]
        for depth in range(max(map(len, folded))):
            parts = [
                _cell("".join(fold[depth : depth + 1]), room, column.right)
                for column, fold, room in zip(table.columns, folded, widths, strict=True)
            ]
            lines.append(Text(" " * _GAP, style=row.style).join(parts))
        lines += _paragraph(Paragraph(row.note, "dim", indent=row.indent + 1), width)
    return lines


def _widths(table: Table, cells: list[list[str]], width: int) -> list[int]:
    """Narrows the widest flexible column until the table fits. Numbers are never cut."""
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    flexible = [i for i, column in enumerate(table.columns) if column.shrinks or column.wraps]
    while flexible and sum(widths) + _GAP * (len(widths) - 1) > width:
        widest = max(flexible, key=widths.__getitem__)
        if widths[widest] <= _NARROWEST:
            break
        widths[widest] -= 1
    return widths


def _cell(text: str, room: int, right: bool) -> Text:
    cell = Text(text)
    cell.truncate(room, overflow="ellipsis")
    cell.align("right" if right else "left", room)
    return cell
