"""The analysis across ranks: from their summary tables to the ledger and what explains it."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from msgspec import Struct
from msgspec.structs import replace

from traceutil.analysis import logged_time
from traceutil.analysis.contradictions import contradictions
from traceutil.analysis.flops import FlopCount, place_flops
from traceutil.analysis.gpus import JobGpus, find_gpus
from traceutil.analysis.graph import GRAPH_FILES, load_graph, make_graph
from traceutil.analysis.hints import capture_hints
from traceutil.analysis.predictions import logged_of, pipeline_of
from traceutil.analysis.rank import WindowCorrection, plan
from traceutil.analysis.recorded import completed
from traceutil.analysis.warnings import job_warnings
from traceutil.analysis.whatif import Question
from traceutil.db import sql
from traceutil.db.build import Build
from traceutil.errors import InputError
from traceutil.flops.model.count import ModelFlops
from traceutil.replay.graph import Graph
from traceutil.results import document as doc
from traceutil.results.hosts import STALLS
from traceutil.results.timeline import Timeline
from traceutil.settings.declared import Settings

_MOST_KEYS = 100  # in each view of the user's code
_FP8_SHARE = 0.1  # of the matmul time


class _CodePart(Struct):
    view: str
    part: doc.SubLedger


class _Drain(Struct):
    points: float


class _Metric(Struct):
    name: str
    value: float


_ESSENTIALS = (
    *("job/recorded", "job/seen", "job/window_corrections", "job/shape_totals", "job/share_totals"),
    *("result/window", "result/ledger", "result/gpus", "result/kernels", "result/warnings"),
)
_DETAILS = (
    *("result/by_step", "result/by_rank", "result/by_phase", "result/by_code"),
    *("result/collectives", "result/collective_sites", "result/drain"),
    *("result/overlap", "result/metrics", "result/timelines"),
)
_REPLAY = ("result/idle", "result/stragglers", *GRAPH_FILES)


@dataclass(frozen=True)
class Wanted:
    """What a command needs. The rest of the document is left empty."""

    details: bool = True  # all that explains the ledger, down to the findings
    files: Sequence[str] = ()  # further query files, whose tables stay in the database
    question: Question | None = None

    @property
    def replays(self) -> bool:
        return self.details or self.question is not None


@dataclass(frozen=True)
class Measured:
    """All that the database gives."""

    document: doc.Document  # as yet without predictions
    graph: Graph | None  # if there is to be a replay
    settings: Settings  # with what the traces say of them


class WindowCorrectionError(Exception):
    """Some ranks must be analysed again, over fewer steps."""

    def __init__(self, found: list[WindowCorrection]) -> None:
        self.found = found


def analyse_job(
    con: sql.Connection,
    settings: Settings,
    model: ModelFlops | None,
    notes: Sequence[doc.Notice],
    wanted: Wanted,
    corrections: Sequence[WindowCorrection],
) -> Measured:
    """Starts from the summary tables if they are there. `notes` are about the inputs as a whole."""
    goals = [*_ESSENTIALS, *_DETAILS * wanted.details, *_REPLAY * wanted.replays, *wanted.files]
    build = plan(con, settings, goals, corrections)
    build.bind(stalls=list(STALLS))
    is_logged_given = bool(settings.logged_step_ms)
    with build.working_ahead():
        known = completed(build, settings, model)
        settings, model, notes = known.settings, known.model, [*notes, *known.notes]
        job = find_gpus(build, settings)
        _bind_layout(build, settings, job)
        found = build.fetch("job/window_corrections", WindowCorrection)
        if found and not corrections and settings.window == "steps":
            raise WindowCorrectionError(found)
        try:
            count = place_flops(build, settings, job, model)
        except InputError as error:
            # A count that the user never gave needs its source named.
            said = [*(note.message for note in known.notes), str(error)]
            raise InputError(" ".join(said)) from None
        if wanted.replays:
            # Before the kernels are fetched, as Python's copy of them cannot spill to make room.
            make_graph(build, wanted.question.ranks if wanted.question else ())
        document = _essentials(build, job, count)
        if wanted.replays:
            document = replace(
                document,
                idle=build.fetch("result/idle", doc.IdleEvidence),
                stragglers=build.fetch("result/stragglers", doc.Straggler),
            )
        document = replace(document, pipeline=pipeline_of(document, settings))
        if wanted.details:
            document = _with_details(document, build, settings, job)
        graph = load_graph(build) if wanted.replays else None
        for name in wanted.files:
            build.make(name)
    is_used, doubt = logged_time.judged(document, settings, is_logged_given, known.chosen_ratio)
    notes = [*notes, doubt] if doubt else notes
    if not is_used:
        settings = dataclasses.replace(settings, logged_step_ms=None)
    warnings = [*notes, *document.warnings, *job_warnings(document, settings, job)]
    warnings += contradictions(document, settings, job)
    document = replace(
        document,
        ledger=_priced(document, settings),
        logged=logged_of(document, settings, known.host_ms),
        warnings=sorted(warnings, key=lambda warning: warning.code != "truncated"),
    )
    return Measured(document, graph, settings)


def _bind_layout(build: Build, settings: Settings, job: JobGpus) -> None:
    given = (settings.tp, settings.pp, settings.cp, settings.ep)
    tp, pp, cp, ep = (size or 1 for size in given)
    if job.size % (tp * pp * cp):
        raise InputError(
            f"--tp × --pp × --cp is {tp * pp * cp}, which does not divide the job's "
            f"{job.size} GPUs. Check them, and --gpus."
        )
    dp = job.size // (tp * pp * cp)
    build.bind(tp=tp, pp=pp, cp=cp, ep=ep, dp=dp, layout_given=any(given), job_gpus=job.size)
    build.bind(is_size_known=job.is_size_known)
    build.bind(several_groups=sum(size > 1 for size in (tp, pp, cp, dp)) > 1 or 1 < ep < dp)


def _essentials(build: Build, job: JobGpus, count: FlopCount) -> doc.Document:
    [window] = build.fetch("result/window", doc.Window)
    ledger = build.fetch("result/ledger", doc.LedgerRow)
    gpus = build.fetch("result/gpus", doc.Gpu)
    traces = list(dict.fromkeys(gpu.path for gpu in job.gpus))

    build.bind(several_files=len(traces) > 1)
    points = {row.id: row.points for row in ledger}
    peak = job.peak
    mfu = points.get("useful", 0.0) if count.flops.model and peak.peak_tflops else None
    beyond_model = points.get("matmul.recompute", 0) + points.get("matmul.extra_flops", 0)
    if count.flops.source == "shapes" and points.get("matmul.extra_flops", 0) < 0:
        # All that shapes count has run: that row is negative only as the peak is too low.
        beyond_model = (mfu or 0) * ((count.flops.executed or 0) / (count.flops.model or 1) - 1)
    window_ns = sum(gpu.window_ns for gpu in gpus)
    matmul_ns = sum(gpu.time_ns.tensor_core + gpu.time_ns.other_matmul for gpu in gpus)
    kernels = build.fetch("result/kernels", doc.Kernel)
    return doc.Document(
        traces=traces,
        synthetic=any(gpu.synthetic for gpu in job.gpus),
        window=window,
        hardware=peak,
        flops=count.flops,
        mfu=mfu,
        hfu=mfu + beyond_model if mfu is not None and count.knows_executed else None,
        mfu_ceiling=count.ceiling,
        mfu_palm=mfu and count.palm_ratio and mfu * count.palm_ratio,
        mfu_of_sustained=mfu
        and peak.peak_tflops
        and peak.sustained_tflops
        and mfu * peak.peak_tflops / peak.sustained_tflops,
        mfu_of_fp8=_against_fp8(mfu, peak, kernels),
        busy_percent=100 - 100 * sum(gpu.time_ns.idle for gpu in gpus) / window_ns,
        matmul_percent=100 * matmul_ns / window_ns,
        job=doc.Job(job.size, _job_mfu(count, job, window, mfu), job.is_size_known),
        ledger=ledger,
        gpus=gpus,
        warnings=[
            *build.fetch("result/warnings", doc.Notice),
            *job.warnings,
            *count.warnings,
        ],
        kernels=kernels,
    )


def _against_fp8(mfu: float | None, peak: doc.Peak, kernels: list[doc.Kernel]) -> float | None:
    matmuls = [each for each in kernels if each.is_matmul]
    in_fp8 = sum(each.points for each in matmuls if each.precision == "fp8")
    is_fp8_run = in_fp8 > _FP8_SHARE * sum(each.points for each in matmuls)
    if mfu is None or not (is_fp8_run and peak.peak_tflops and peak.fp8_tflops):
        return None
    return mfu * peak.peak_tflops / peak.fp8_tflops


def _with_details(
    document: doc.Document, build: Build, settings: Settings, job: JobGpus
) -> doc.Document:
    build.bind(
        link_gbs=settings.link_gbs,
        machine_link_gbs=job.link_gbs,
        link_peers=job.link_peers,
        unbridged_gbs=job.unbridged_gbs,
    )
    build.bind(stragglers=[each.rank for each in document.stragglers[:3]])
    build.bind(most_keys=_MOST_KEYS, tail_key=doc.TAIL_KEY)
    code = build.fetch("result/by_code", _CodePart)
    detailed = replace(
        document,
        **{f"by_{view}": [row.part for row in code if row.view == view] for view in doc.CODE_VIEWS},
        collective_sites=build.fetch("result/collective_sites", doc.CollectiveSite),
        by_step=build.fetch("result/by_step", doc.SubLedger),
        by_rank=build.fetch("result/by_rank", doc.SubLedger),
        by_phase=build.fetch("result/by_phase", doc.SubLedger),
        collectives=build.fetch("result/collectives", doc.Collective),
        overlap=next(iter(build.fetch("result/overlap", doc.Overlap)), None),
        gpu_metrics={row.name: row.value for row in build.fetch("result/metrics", _Metric)},
        timelines=build.fetch("result/timelines", Timeline),
    )
    # In a subset, another stage may only pass on the delay of a rank that was not traced.
    if document.pipeline and not document.is_subset:
        [drain] = build.fetch("result/drain", _Drain)
        detailed = replace(detailed, pipeline=replace(document.pipeline, drain_points=drain.points))
    return replace(detailed, capture_hints=capture_hints(detailed, job))


def _job_mfu(count: FlopCount, job: JobGpus, window: doc.Window, mfu: float | None) -> float | None:
    if count.per_step and window.step_ms and job.peak.peak_tflops:
        possible = job.size * job.peak.peak_tflops * 1e9 * window.step_ms
        return 100 * count.per_step / possible
    return None if job.is_subset else mfu


def _priced(document: doc.Document, settings: Settings) -> list[doc.LedgerRow]:
    length, price = settings.run_length, settings.gpu_hour_cost
    if length is None:
        if price is not None:
            raise InputError("--gpu-hour-cost needs --run-length, such as 36h or 100k steps.")
        return document.ledger
    if not isinstance(length, timedelta):
        if document.window.step_ms is None:
            raise InputError(
                f"{settings.why_no_steps}, so give --run-length as a time, such as 36h."
            )
        length = timedelta(milliseconds=document.window.step_ms) * length
    hours_a_point = length / timedelta(hours=1) * document.job.gpus / 100
    return [
        replace(row, gpu_hours=(hours := row.points * hours_a_point), cost=price and hours * price)
        for row in document.ledger
    ]
