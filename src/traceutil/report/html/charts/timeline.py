"""One step of each GPU and of its host, as lanes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from msgspec import Struct

from traceutil.report.html.names import clipped
from traceutil.report.html.rows import colour_of, leaf_label
from traceutil.report.tables import Column, Row, Table
from traceutil.results.timeline import Timeline
from traceutil.results.wording import figure

_MOST_LANES = 16
_MOST_SAMPLES = 4000
_MOST_CAUSES = 26


class State(Struct, frozen=True):
    title: str
    colour: str
    label: str = ""  # written on a stretch that is long enough


_OWNERS = {
    "0": State("Tensor cores", "matmul"),
    "1": State("Other matmuls", "other_matmul"),
    "2": State("Memory-bound", "memory_bound"),
    "3": State("Other kernels", "other_compute"),
    "4": State("Communication", "comm"),
    "5": State("Copies", "copy"),
    ".": State("Idle", "idle"),
}
_HOST = {
    "f": State("In the forward pass", "host_forward", "forward"),
    "b": State("In the backward pass", "host_backward", "backward"),
    "o": State("In the optimizer", "host_optimizer", "optimizer"),
    "h": State("In code that no range gives a phase", "host"),
    "d": State("Loading data", "host_data", "loading data"),
    "s": State("Waiting for the GPU", "host_waits", "waiting for the GPU"),
    "q": State("Waiting for room in the launch queue", "host_waits", "queue full"),
    "c": State("Compiling or loading kernels", "host_stalls", "compiling"),
    "k": State("Saving a checkpoint", "host_stalls", "checkpoint"),
    "g": State("Collecting garbage", "host_stalls", "garbage collection"),
    "a": State("Allocating memory", "host_stalls", "allocating"),
    "l": State("In one long CUDA call", "host_stalls", "long CUDA call"),
    "p": State("In the profiler's own work", "host_stalls", "profiler"),
}
_HIDDEN = {"1": State("Communication runs under compute", "comm_hidden")}
_LEGEND = {
    **{_OWNERS[digit].colour: _OWNERS[digit].title for digit in "01235.4"},
    "comm_wait": "Waiting for the last rank",
    "comm_bubble": "Pipeline bubble",
    "comm_unsplit": "Transfer or waiting",
    "comm_hidden": "Hidden communication",
    "host_forward": "Host: forward",
    "host_backward": "Host: backward",
    "host_optimizer": "Host: optimizer",
    "host": "Host: no marked phase",
    "host_data": "Host: loading data",
    "host_stalls": "Host: held up",
    "host_waits": "Host: waiting for the GPU",
}


class TimelineTrack(Struct):
    kind: str  # "host", "gpu" or "hidden"
    samples: str
    states: dict[str, State]  # by character; any other is not drawn


class Lane(Struct):
    label: str
    blame: str
    start_ms: float
    ms: float
    tracks: list[TimelineTrack]


class Lanes(Struct, tag="timeline"):
    lanes: list[Lane]
    legend: dict[str, str]  # by colour, for those that are drawn


@dataclass(frozen=True)
class Labelled:
    timeline: Timeline
    label: str
    blame: str = ""


def lanes(labelled: Sequence[Labelled]) -> Lanes | None:
    drawn = [_lane(each) for each in labelled[:_MOST_LANES]]
    states = {state for lane in drawn for track in lane.tracks for state in track.states.values()}
    colours = {state.colour for state in states}
    legend = {colour: title for colour, title in _LEGEND.items() if colour in colours}
    # Results that were saved without causes do not tell transfer from waiting.
    if "comm" in legend and _OWNERS["4"] not in states:
        legend["comm"] = "Transfer"
    return Lanes(drawn, legend) if drawn else None


def _lane(labelled: Labelled) -> Lane:
    step = labelled.timeline
    owners = step.owners[:_MOST_SAMPLES]
    causes = {
        chr(ord("a") + place): State(leaf_label(row), colour_of(row), _short_label(row))
        for place, row in enumerate(step.cause_rows[:_MOST_CAUSES])
    }
    explained = zip(owners, (step.causes or "").ljust(len(owners), "."), strict=False)
    under = zip(owners, step.comm, strict=False)
    tracks = [
        _track("host", (step.host or "")[:_MOST_SAMPLES], _HOST),
        _track("gpu", (c if c in causes else owner for owner, c in explained), _OWNERS | causes),
        _track("hidden", (comm if owner in "0123" else "." for owner, comm in under), _HIDDEN),
    ]
    used = [track for track in tracks if track.states]
    return Lane(clipped(labelled.label), labelled.blame, step.start_ms or 0, step.ms, used)


def _short_label(row_id: str) -> str:
    return leaf_label(row_id).partition(": ")[2]


def _track(kind: str, samples: Iterable[str], states: dict[str, State]) -> TimelineTrack:
    text = "".join(sample if sample in states else "." for sample in samples)
    return TimelineTrack(kind, text, {key: state for key, state in states.items() if key in text})


def timeline_tables(chart: Lanes) -> list[Table]:
    """The time that each lane spends in each colour."""
    tables = {
        "Each GPU's time, in ms, from the samples": ("gpu", "hidden"),
        "Each host's time meanwhile, in ms, from the samples": ("host",),
    }
    made = (_table(chart, title, kinds) for title, kinds in tables.items())
    return [table for table in made if table.rows]


def _table(chart: Lanes, title: str, kinds: Sequence[str]) -> Table:
    counted = [(lane, ms) for lane in chart.lanes if (ms := _ms_by_colour(lane, kinds))]
    colours = [colour for colour in chart.legend if any(colour in ms for _, ms in counted)]
    rows = [
        Row(
            [lane.label, *map(figure, [lane.start_ms, lane.ms, *(ms.get(c, 0) for c in colours)])],
            note=lane.blame,
        )
        for lane, ms in counted
    ]
    headers = ["Starts at", "Lasts", *(chart.legend[colour] for colour in colours)]
    return Table([Column(""), *(Column(header, right=True) for header in headers)], rows, title)


def _ms_by_colour(lane: Lane, kinds: Sequence[str]) -> dict[str, float]:
    return {
        colour: lane.ms * count / len(track.samples)
        for track in lane.tracks
        if track.kind in kinds
        for colour, count in Counter(
            track.states[sample].colour for sample in track.samples if sample in track.states
        ).items()
    }
