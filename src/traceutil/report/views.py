"""Tables that go deeper than the ledger: by step, rank or phase, idle time and communication."""

from collections.abc import Iterator

from traceutil.report.code import SHORT_TITLES, code_page, points_under
from traceutil.report.hosts import hosts_page
from traceutil.report.ledger import families
from traceutil.report.slow_steps import usual_ms, what_grew
from traceutil.report.tables import Column, Page, Paragraph, Row, Table
from traceutil.results.document import (
    CODE_VIEWS,
    Collective,
    Document,
    IdleEvidence,
    SubLedger,
    Where,
)
from traceutil.results.wording import (
    blame_verb,
    figure,
    per_period,
    place_title,
    row_title,
    straggler_reason,
)

_MOST_ROWS = 64
_MOST_SITES = 12
_MOST_EVIDENCE = 10
_ABOVE_THE_LINK = 2  # reducing in the switch gives less than this


def view_page(document: Document, view: str) -> Page:
    if view == "idle":
        return [_idle(document)]
    if view == "collective":
        return [*_collectives(document), *_sites(document)]
    if view in CODE_VIEWS:
        return code_page(document, view)
    parts = document.parts(view)
    if not parts:
        return [Paragraph("The window has no steps of its own to show.")]
    hosts = hosts_page(document) if view == "rank" else ()
    return [_parts(document, view, parts), *_notes(document, view, parts), *hosts]


def _parts(document: Document, view: str, parts: list[SubLedger]) -> Table:
    tops = list(families(document.ledger))
    # A long list keeps its outliers and its slowest, in their order.
    notable = sorted(parts, key=lambda part: (part.excess_row is None, -part.ms))[:_MOST_ROWS]
    keys = {part.key for part in notable}
    rows = [
        Row(
            [
                f"{part.key}{' *' * (part.excess_row is not None)}",
                f"{part.ms:,.{1 if document.period_ms >= 10 else 3}f}",
                *(f"{points_under(part, top):z.1f}" for top in tops),
            ],
            "yellow" if part.excess_row else "",
        )
        for part in parts
        if part.key in keys
    ]
    headers = ["ms", *(SHORT_TITLES.get(top, top) for top in tops)]
    shown = f" (the slowest {len(rows)} of {len(parts)})" * (len(rows) < len(parts))
    return Table(
        [Column(view, shrinks=True), *(Column(header, right=True) for header in headers)],
        rows,
        f"Points of each {view}'s own time{shown}",
    )


def _notes(document: Document, view: str, parts: list[SubLedger]) -> Iterator[Paragraph]:
    usual = usual_ms(document.by_step)
    notes = [
        f"* Step {part.key}: {figure(part.excess_ms or 0)} ms over the median, "
        f"{what_grew(part, usual)}."
        for part in parts
        if part.excess_row
    ]
    if view == "rank":
        where = ", in collectives and the bubble" * bool(document.points("comm.bubble"))
        notes = [
            f"Rank {late.rank} {blame_verb(late)} {late.points:.1f} points of waiting{where}: "
            f"{straggler_reason(late, document)}."
            for late in document.stragglers[:8]
            if late.points >= 0.05
        ]
    return (Paragraph(note, tight=index > 0) for index, note in enumerate(notes[:_MOST_ROWS]))


def _idle(document: Document) -> Table:
    rows = []
    for leaf in families(document.ledger).get("idle", []):
        rows.append(Row([row_title(leaf.id), f"{leaf.points:.1f}", "", "", ""], "bold"))
        if leaf.id == "idle.other_gpu":
            continue  # what the host did then is in the rows of the GPU whose turn it was
        for each in [each for each in document.idle if each.id == leaf.id][:_MOST_EVIDENCE]:
            if each.points >= 0.05:
                step = "" if each.longest_step is None else f" step {each.longest_step}"
                rank = f" rank {each.longest_rank}" * (len(document.gpus) > 1)
                cells = [
                    each.host_activity or "(no range)",
                    f"{each.points:.1f}",
                    figure(each.longest_ms),
                    figure(each.longest_at_ms),
                    f"{step}{rank}".strip(),
                ]
                rows.append(Row(cells, indent=1, note=_main_place(each)))
    numbers = (Column(name, right=True) for name in ("points", "longest ms", "at ms"))
    columns = [Column("", shrinks=True), *numbers, Column("in")]
    return Table(columns, rows, "Idle time, by what the host was in")


def _main_place(idle: IdleEvidence) -> str:
    place = next(iter(idle.places), None)
    if not place or idle.host_activity in (place.source, place.range):
        return ""
    if place.points <= idle.points / 2:
        return ""
    return "mostly " * (place.points < 0.95 * idle.points) + f"in {place_title(place)}"


def _collectives(document: Document) -> Iterator[Paragraph | Table]:
    if not document.collectives:
        yield Paragraph("The window holds no communication on a GPU.")
        return
    rows, fits = [], []
    for each in document.collectives:
        group = [each.context, each.parallelism or each.group, each.group_size]
        name = " ".join(str(word) for word in [each.kind, *group] if word)
        least = "≥" * each.includes_waiting
        rates = (each.algorithm_gbs, each.bus_gbs)
        amounts = (each.exposed_ms, each.wait_ms, each.hidden_ms)
        cells = [
            name,
            f"{each.calls_per_step:.4g}",
            "" if each.bytes_per_step is None else figure(each.bytes_per_step / 1e6),
            *("?" if ms is None else figure(ms) for ms in amounts),
            *("" if rate is None else least + figure(rate) for rate in rates),
        ]
        rows.append(Row(cells))
        if each.bus_gbs and each.link_gbs:
            share = f"{least}{each.bus_gbs / each.link_gbs:.0%}"
            doubt = ", so it takes a faster path" * (each.bus_gbs > _ABOVE_THE_LINK * each.link_gbs)
            fits.append(f"{name} reaches {share} of a link of {figure(each.link_gbs)} GB/s{doubt}.")
        if each.latency_us is not None and each.fitted_gbs:
            fits.append(_fit(name, each))
    headers = ("calls", "MB", "exposed", "wait", "hidden", "alg", "bus")
    yield Table(
        [Column("collective, group", wraps=True), *(Column(h, right=True) for h in headers)],
        rows,
        f"Communication of a GPU {per_period(document)} (times in ms, bandwidths in GB/s)",
    )
    yield from (Paragraph(fit, tight=index > 0) for index, fit in enumerate(fits))


def _fit(name: str, collective: Collective) -> str:
    assert collective.latency_us is not None and collective.fitted_gbs
    line = f"{figure(collective.latency_us)} µs + size ÷ {figure(collective.fitted_gbs)} GB/s"
    share = f"so latency is {collective.latency_percent:.0f}% of its time"
    if not collective.includes_waiting:
        return f"{name} fits {line}, {share}."
    return (
        f"{name} fits {line} in its fastest calls, {share}. That may be waiting for other ranks, "
        "as may all that slower calls add."
    )


def _sites(document: Document) -> Iterator[Table]:
    rows = []
    for site in document.collective_sites[:_MOST_SITES]:
        where = Where(site.module, site.source, site.range)
        cells = [
            site.kind,
            _size(site.bytes),
            site.dtype or "",
            site.phase,
            f"{site.calls_per_step:.4g}",
            *(
                "?" if ms is None else figure(ms)
                for ms in (site.exposed_ms, site.wait_ms, site.hidden_ms)
            ),
        ]
        rows.append(Row(cells, note=f"in {place_title(where)}" if where != Where() else ""))
    numbers = (Column(header, right=True) for header in ("calls", "exposed", "wait", "hidden"))
    columns = [
        Column("collective"),
        Column("size", right=True),
        Column("type"),
        Column("phase"),
        *numbers,
    ]
    if rows:
        yield Table(columns, rows, "The most exposed, by call site, size and type")


def _size(size: int | None) -> str:
    if size is None:
        return ""
    return f"{figure(size / 1e6)} MB" if size >= 1e5 else f"{size:,} B"
