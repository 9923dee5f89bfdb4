"""The words and number formats that findings and every report share."""

import re
from collections.abc import Iterable, Sequence

from traceutil.results.document import (
    Collective,
    Document,
    Kernel,
    Pipeline,
    Place,
    Straggler,
    Where,
)
from traceutil.results.hosts import is_host_bound, one_host_stands_out

_TITLES = {
    "useful": "Useful model FLOPs (MFU)",
    "matmul": "Matmuls below peak",
    "matmul.precision": "precision below the peak's",
    "matmul.recompute": "recomputation",
    "matmul.extra_flops": "FLOPs beyond the model's",
    "matmul.sustained": "beyond the sustained rate",
    "matmul.bandwidth": "shapes bound by memory",
    "matmul.efficiency.gemm": "GEMM efficiency",
    "matmul.efficiency.attention": "attention efficiency",
    "matmul.efficiency.conv": "convolution efficiency",
    "matmul.unsplit": "not split, so partly useful",
    "memory_bound": "Memory-bound kernels",
    "other_compute": "Other kernels",
    "other_compute.graph": "CUDA graphs, kernels unrecorded",
    "comm": "Exposed communication",
    "comm.wait": "waiting for the last rank",
    "comm.transfer": "transfer",
    "comm.unsplit": "transfer or waiting",
    "comm.bubble": "pipeline bubble",
    "copy": "Copies",
    "copy.h2d": "host to device",
    "copy.d2h": "device to host",
    "copy.d2d": "within the device",
    "copy.peer": "between devices",
    "copy.memset": "memset",
    "idle": "Idle",
    "idle.other_gpu": "another GPU has the turn",
    "idle.data_loading": "waiting for data",
    "idle.checkpoint": "saving a checkpoint",
    "idle.compile": "compiling or loading kernels",
    "idle.gc": "garbage collection",
    "idle.allocator": "allocating memory",
    "idle.profiler": "the profiler's own work",
    "idle.host_optimizer": "the optimizer runs on the CPU",
    "idle.host_code": "long host code",
    "idle.host_sync": "after a host synchronisation",
    "idle.launch_bound": "host launches too slowly",
    "idle.kernel_gaps": "gaps between queued kernels",
    "idle.dependency": "queued, but waiting",
    "idle.unknown": "cause not recorded",
}
TITLED_ROWS = tuple(_TITLES)
_NEGATIVE_TITLES = {
    "matmul.precision": "precision above the peak's",
    "matmul.extra_flops": "FLOPs counted but never run",
}
_NOT_THE_HOSTS = ("idle.dependency", "idle.kernel_gaps", "idle.unknown")
_REASON_ROWS = {"late_host": "idle.", "late_starts": "idle.dependency", "more_copying": "copy."}


def row_title(row_id: str, points: float = 0) -> str:
    titles = _TITLES | _NEGATIVE_TITLES if points < 0 else _TITLES
    return titles.get(row_id, row_id.rpartition(".")[2].replace("_", " "))


def figure(value: float) -> str:
    """About three significant digits, never in scientific notation."""
    size = abs(value)
    digits = 0 if size >= 100 or not size else 1 if size >= 10 else 2 if size >= 0.1 else 3
    return f"{value:,.{digits}f}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def lower_first(text: str) -> str:
    return text[:1].lower() + text[1:]


def per_period(document: Document) -> str:
    return "a step" if document.window.steps else "in the window"


def job_size(document: Document) -> str:
    return f"{'' if document.job.is_size_known else 'at least '}{document.job.gpus}"


def kernel_title(kernel: Kernel) -> str:
    return f"{kernel.operator} {kernel.shape}" if kernel.shape else kernel.short_name


def rate_hedge(kernel: Kernel) -> str:
    """What goes before a kernel's rate."""
    if not kernel.caveat:
        return ""
    if kernel.is_upper_bound:
        return "at most "
    return "at least " if kernel.is_lower_bound else "about "


def blame(straggler: Straggler, document: Document) -> str:
    """The rest of a sentence about that rank."""
    share = f"{straggler.percent_of_waiting:.0f}% of the waiting"
    among = " among the traced ranks" * document.is_subset
    return f"{blame_verb(straggler)} {share}{among}: {straggler_reason(straggler, document)}"


def blame_verb(straggler: Straggler) -> str:
    """Arriving last does not show that the delay began there."""
    return "causes" if straggler.reason else "arrives last for"


def reason_for(excess: str) -> str:
    """The reason under which that key of a straggler's `excess_ms` falls."""
    fitting = [reason for reason, prefix in _REASON_ROWS.items() if excess.startswith(prefix)]
    return max(fitting, key=lambda reason: len(_REASON_ROWS[reason]), default=excess)


def straggler_reason(straggler: Straggler, document: Document) -> str:
    """What the late rank did instead, against the ranks that waited for it."""
    prefix = _REASON_ROWS.get(straggler.reason or "")
    if straggler.reason is None and straggler.rank in document.slow_ranks:
        return "its transfers in another group take longer than other ranks'"
    if straggler.reason is None:
        passed_on = ", so it may be passing on an untraced rank's delay" * document.is_subset
        return f"nothing known of its own time explains why{passed_on}"
    excess = {
        name: ms
        for name, ms in straggler.excess_ms.items()
        if name.startswith(prefix or straggler.reason)
    }
    more = _more(sum(excess.values()), straggler.late_steps.get(straggler.reason), document)
    if straggler.reason == "late_host":
        # It may idle less for other causes, so these add up to no difference in idle time.
        largest = max(excess, key=lambda row: (row not in _NOT_THE_HOSTS, excess[row]))
        if largest == "idle.launch_bound" and all(map(is_host_bound, document.gpus)):
            if max(document.gpus, key=lambda gpu: gpu.host_work_ms or 0).rank != straggler.rank:
                return "its host is slow, as all are"
            if not one_host_stands_out(document):
                return "its host is the slowest, but all are slow, so fixing it promotes the next"
        more = _more(excess[largest], straggler.late_steps.get(largest), document)
        return f"its host is late, and loses {more} to “{row_title(largest)}”"
    if straggler.reason == "late_starts":
        return f"its kernels are launched in time but wait on an idle GPU, {more}"
    if straggler.reason == "heavy_stage":
        return f"its whole stage ({straggler.stage}) has more work than the others, {more}"
    if straggler.reason == "uneven_data":
        return "the ranks' compute time swings between steps, as with uneven data"
    if straggler.reason == "more_work":
        experts = straggler.all_to_all_percent >= 50
        return f"it has more work, {more}{', which suggests expert imbalance' * experts}"
    if straggler.reason == "slower_kernels":
        is_sized = any(each.blocks_per_call or each.shape for each in document.kernels)
        if straggler.stage is None and document.may_be_piped and not is_sized:
            return f"its kernels take {more}, for work whose size the trace does not show"
        return f"its kernels are slower for the same work, {more}"
    return f"it copies for {more}"


def _more(mean_ms: float, late_steps: int | None, document: Document) -> str:
    if late_steps and (steps := document.window.steps):
        each_ms, each = figure(mean_ms * steps / late_steps), " a step" * (late_steps > 1)
        return f"about {each_ms} ms more{each} in {late_steps} of {steps} steps"
    return f"{figure(mean_ms)} ms more {per_period(document)}"


def listed_ranks(ranks: Sequence[int], most: int = 4) -> str:
    return ", ".join(map(str, ranks[:most])) + ", …" * bool(ranks[most:])


def named_ranks(ranks: Iterable[int]) -> str:
    ordered = sorted(ranks)
    return f"rank{'s' * bool(ordered[1:])} {listed_ranks(ordered)}"


def slow_group(collective: Collective) -> str:
    """A clause on the groups whose transfers stand out."""
    ratios = dict.fromkeys(f"{end(collective.slow_ratios):.1f}" for end in (min, max))
    return (
        f"among ranks {listed_ranks(collective.slow_ranks or [], 16)} transfers take "
        f"{' to '.join(ratios)} times as long as in the other groups"
        + ", though their size is unknown"
        * (not collective.bytes_per_step)
    )


def replay_subset(replayed: int, document: Document) -> str | None:
    if replayed == len(document.gpus):
        return None
    return f"Replayed {replayed} of the {len(document.gpus):,} GPUs, with the slowest among them."


def source_line(frame: str) -> str:
    """'a/model.py(218): forward' as 'model.py:218', which editors and terminals can open."""
    return re.sub(r"^(?:.*[/\\])?(.+)\((\d+)\): .*", r"\1:\2", frame)


def place_title(place: Where) -> str:
    """The module with its line, or else the line, or else the range."""
    line = place.source and source_line(place.source)
    if place.module:
        return f"{place.module} ({line})" if line else place.module
    return line or f"“{place.range}”"


def places_text(places: Sequence[Place], document: Document) -> str:
    return "; ".join(
        f"{place_title(place)}, {figure(place.points / 100 * document.period_ms)} ms"
        + ", mostly in the backward pass" * _seems_forward(place)
        for place in places
    )


def _seems_forward(place: Place) -> bool:
    """A range reads as a stretch of time, but also has the backward pass of what it ran."""
    name = "" if place.module or place.source else (place.range or "").lower()
    is_forward = "forward" in name or "fwd" in name
    return is_forward and (place.backward_points or 0) > place.points / 2


def percent(value: float) -> str:
    return f"{value:.2f}%" if 0 < value < 1 else f"{value:.1f}%"


def ideal_pipeline(pipeline: Pipeline) -> str:
    """What leaves only the schedule's own bubble."""
    if (pipeline.transfer_points or 0) < 0.05:
        return "even stages and no stalls"
    return "even stages, no stalls and free transfers"
