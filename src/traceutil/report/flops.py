"""Draws a model's FLOP count, and its MFU under each convention."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from traceutil.flops.model.count import ModelFlops
from traceutil.flops.model.dimensions import given_dimensions
from traceutil.flops.model.terms import Component
from traceutil.flops.model.utilization import Utilization
from traceutil.report.formats import Report
from traceutil.report.tables import Column, Page, Paragraph, Row, Table, to_csv
from traceutil.settings.declared import Settings

_LABELS = {
    Component.INPUT: "Input projection",
    Component.PROJECTIONS: "Attention projections",
    Component.SCORES: "Attention scores",
    Component.RECURRENCE: "Recurrent states",
    Component.INDEX_PROJECTIONS: "Indexer projections",
    Component.INDEX_SCORES: "Indexer scores",
    Component.RESIDUAL: "Residual projections",
    Component.MLP: "Dense MLPs",
    Component.EXPERTS: "Routed experts",
    Component.SHARED_EXPERTS: "Shared experts",
    Component.ADAPTERS: "LoRA adapters",
    Component.MTP: "Multi-token projections",
    Component.HEAD: "Output head",
    Component.PARAMETERS: "Parameters given",
    Component.OTHER_PARAMETERS: "Embeddings, routers and norms",
}
_SCORES_COUNTED = {"exact": "as masked", "palm": "all", "megatron": "half", "6n": "none"}
_UNITS = ("FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP", "PFLOP", "EFLOP")


@dataclass(frozen=True)
class CountedModel:
    settings: Settings
    counts: Sequence[ModelFlops]  # the chosen convention first
    run: Utilization | None
    warnings: Sequence[str]

    @property
    def stage_shares(self) -> list[float] | None:
        pp = self.settings.pp or 1
        return self.counts[0].stage_shares(pp) if pp > 1 else None

    @property
    def notes(self) -> list[str]:
        notes = [note for count in self.counts for note in count.notes]
        if (self.settings.pp or 1) > 1 and self.stage_shares is None:
            notes.append("The stages' shares are unknown without an even split of the layers.")
        return list(dict.fromkeys(notes))


def flops_report(counted: CountedModel) -> Report:
    return Report(
        page=lambda _: flops_page(counted),
        json=lambda: [flops_json(counted)],
        csv=lambda: [flops_csv(counted)],
        warnings=counted.warnings,
        remarks=counted.notes,
    )


def flops_json(report: CountedModel) -> str:
    chosen, run = report.counts[0], report.run
    document = {
        "schema_version": 1,
        "model": chosen.name,
        "seq_len": report.settings.seq_len,
        "global_batch": report.settings.global_batch,
        "gpus": report.settings.gpus,
        "tokens_per_second": run and run.tokens_per_second,
        "hardware": run
        and {
            "gpu": run.hardware.gpu,
            "precision": run.hardware.precision,
            "peak_tflops": run.hardware.peak_tflops,
        },
        **_figures(chosen, run),
        "components": chosen.components,
        "conventions": [
            {**_figures(count, run), "components": count.components} for count in report.counts
        ],
        "stage_shares": report.stage_shares,
        "notes": [*report.notes, *report.warnings],
    }
    return json.dumps(document, indent=2) + "\n"


def flops_csv(report: CountedModel) -> str:
    """One row a convention, with a column for every component."""
    parts = [part.value for part in Component]
    rows = [
        [*_figures(count, report.run).values(), *(count.components.get(part, 0) for part in parts)]
        for count in report.counts
    ]
    return to_csv([*_figures(report.counts[0], report.run), *parts], rows)


def flops_page(report: CountedModel) -> Page:
    page: list[Paragraph | Table] = [Paragraph(_headline(report), "bold")]
    if report.run:
        page.append(Paragraph(_speed(report.run), tight=True))
    page += [_components(report.counts[0]), _conventions(report)]
    if shares := report.stage_shares:
        listed = ", ".join(f"{share:.1%}" for share in shares)
        page.append(Paragraph(f"Shares of the pipeline stages: {listed}"))
    return page + [Paragraph(note, bullet="-", tight=i > 0) for i, note in enumerate(report.notes)]


def _figures(count: ModelFlops, run: Utilization | None) -> dict[str, object]:
    return {
        "convention": count.convention,
        "flops_per_token": count.per_token,
        "hardware_flops_per_token": count.hardware_per_token,
        "flops_per_step": count.per_step,
        "tflops_per_gpu": run and run.tflops_per_gpu(count.per_token),
        "mfu": run and run.percent(count.per_token),
        "hfu": run and run.percent(count.hardware_per_token),
    }


def _headline(report: CountedModel) -> str:
    settings = report.settings
    changes = ", ".join(f"{name} {value}" for name, value in given_dimensions(settings).items())
    facts = [
        report.counts[0].name + f" with {changes}" * bool(settings.model and changes),
        settings.seq_len and f"{settings.seq_len:,} tokens a sequence",
        settings.global_batch and f"batch {settings.global_batch:,}",
        settings.forward_only and "forward only",
        settings.frozen and "frozen weights",
        settings.lora_rank and f"LoRA rank {settings.lora_rank}",
        settings.recompute in ("selective", "full") and f"{settings.recompute} recomputation",
    ]
    return " · ".join(str(fact) for fact in facts if fact)


def _speed(run: Utilization) -> str:
    hardware = run.hardware
    facts = [f"{run.tokens_per_second:,.0f} tokens/s", f"{run.gpus:,} × {hardware.gpu or 'GPU'}"]
    if hardware.peak_tflops:
        facts.append(f"{hardware.precision} dense peak {hardware.peak_tflops:,g} TFLOP/s")
    return " · ".join(facts)


def _components(count: ModelFlops) -> Table:
    unit, scale = _unit(count.per_token)

    def cells(label: str, flops: float) -> list[str]:
        return [label, f"{flops / scale:,.3f}", f"{flops / count.per_token:.1%}"]

    rows = [Row(cells(_LABELS[Component(part)], flops)) for part, flops in count.components.items()]
    rows.append(Row(cells(f"Model FLOPs ({count.convention})", count.per_token), "bold"))
    if recomputed := count.hardware_per_token - count.per_token:
        rows.append(Row(cells("Recomputed besides", recomputed), "dim"))
    return Table(
        [Column(""), Column(f"{unit}/token", right=True), Column("share", right=True)], rows
    )


def _conventions(report: CountedModel) -> Table:
    counts, run = report.counts, report.run
    unit, scale = _unit(counts[0].per_token)
    figures = {f"{unit}/token": [f"{count.per_token / scale:,.3f}" for count in counts]}
    if tokens := counts[0].tokens_per_step:
        unit, scale = _unit(counts[0].per_token * tokens)
        figures[f"{unit}/step"] = [f"{count.per_token * tokens / scale:,.3f}" for count in counts]
    if run:
        figures["TFLOP/s/GPU"] = [f"{run.tflops_per_gpu(each.per_token):,.1f}" for each in counts]
    if run and run.hardware.peak_tflops:
        figures["MFU"] = [f"{run.percent(count.per_token):.1f}%" for count in counts]
        figures["HFU"] = [f"{run.percent(count.hardware_per_token):.1f}%" for count in counts]
    rows = [
        Row([count.convention, _SCORES_COUNTED[count.convention], *cells], "" if i else "bold")
        for i, (count, *cells) in enumerate(zip(counts, *figures.values(), strict=True))
    ]
    columns = [Column(header, right=True) for header in figures]
    return Table([Column("Convention"), Column("scores"), *columns], rows)


def _unit(flops: float) -> tuple[str, int]:
    power = min((len(f"{flops:.0f}") - 1) // 3, len(_UNITS) - 1)
    return _UNITS[power], 1000**power
