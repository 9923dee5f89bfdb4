"""The change that turns the traced run into the one that was timed without the profiler."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from traceutil.replay.changes import Change, Scale, ScaleHost, scaled_traffic
from traceutil.replay.graph import HOST_CAUSES, ORDINARY
from traceutil.results.document import Document, is_pageable

USUAL_ERROR = 0.03  # of a prediction; see docs/validation.md
SLOWED_BY_PROFILER = (ORDINARY, "host_code", "host_optimizer")
_NO_FURTHER_HELP = 0.005  # of the step
_STALLS_VARY = 0.25
_BISECTIONS = 8

_Predict = Callable[[Change], float]


@dataclass(frozen=True)
class Unprofiled:
    change: Change
    host_left: float
    step_ms: float  # as replayed, so above the logged time if no host is fast enough
    stalls_left: float = 1
    host_may_be_faster: bool = False


def without_profiler(document: Document, predict: _Predict, traced_host_ms: float) -> Unprofiled:
    """`traced_host_ms` is the part of the host's work that a profiler slows."""
    assert document.logged
    logged_ms, traced_ms = document.logged.step_ms, document.period_ms
    if logged_ms > traced_ms and (found := _longer_stalls(logged_ms, traced_ms, predict)):
        return found
    fastest_ms = predict(_host_at(0))
    # So near to the fastest, the rest is as likely the replay's own error as the host.
    if min(logged_ms, traced_ms) > fastest_ms * (1 + USUAL_ERROR):
        if logged_ms >= traced_ms:
            return Unprofiled((), 1, traced_ms)
        left = _share_that_reaches(logged_ms, _host_at, predict)
        return Unprofiled(_host_at(left), left, predict(_host_at(left)))
    left = 1.0
    if logged_ms < traced_ms:
        left = _share_that_reaches(fastest_ms * (1 + _NO_FURTHER_HELP), _host_at, predict)
    if fastest_ms > logged_ms * (1 + USUAL_ERROR) and (
        found := _beyond(left, document, predict, traced_host_ms)
    ):
        return found
    # The GPU sets the pace, so the step's time says only that the host is no slower than this.
    timed_ms = document.logged.host_ms or traced_host_ms
    if is_timed := timed_ms < left * traced_host_ms:
        left = timed_ms / traced_host_ms
    change = _host_at(left) if is_timed or logged_ms < traced_ms else ()
    return Unprofiled(change, left, predict(change), host_may_be_faster=not is_timed)


def _longer_stalls(logged_ms: float, traced_ms: float, predict: _Predict) -> Unprofiled | None:
    """Stalls that fill most of the step vary by more than a little of it between runs."""
    stalls_ms = traced_ms - predict(_only_stalls_at(0))
    if stalls_ms < traced_ms / 2 or logged_ms - traced_ms > _STALLS_VARY * stalls_ms:
        return None
    left = 1 + (logged_ms - traced_ms) / stalls_ms
    return Unprofiled(_only_stalls_at(left), 1, predict(_only_stalls_at(left)), stalls_left=left)


def _beyond(
    host_left: float, document: Document, predict: _Predict, traced_host_ms: float
) -> Unprofiled | None:
    """Where no host is fast enough, other waits are shortened with it. Kernels never are."""
    assert document.logged
    logged_ms = document.logged.step_ms

    def traffic_at(left: float) -> Change:
        return *_host_at(host_left * left), scaled_traffic(left)

    # Untraced ranks' hosts are slowed too, and the wait for them looks like transfer.
    if document.is_subset and predict(traffic_at(0)) < logged_ms:
        left = _share_that_reaches(logged_ms, traffic_at, predict)
        return Unprofiled(traffic_at(left), host_left * left, predict(traffic_at(left)))
    steady_ms = predict(_stalls_at(0))
    if logged_ms > steady_ms * (1 + USUAL_ERROR):
        left = _share_that_reaches(logged_ms, _stalls_at, predict)
        return Unprofiled(_stalls_at(left), left, predict(_stalls_at(left)), stalls_left=left)
    if predict(_host_at(0)) <= steady_ms * (1 + USUAL_ERROR):
        return None
    # The GPU's own work fills the logged step, so that has no room for them.
    gone = _only_stalls_at(0)
    rest = without_profiler(document, lambda change: predict(gone + change), traced_host_ms)
    return replace(rest, change=gone + rest.change, stalls_left=0)


def _host_at(left: float) -> Change:
    return ScaleHost(left, SLOWED_BY_PROFILER), ScaleHost(0, ["profiler"])


def _stalls_at(left: float) -> Change:
    return _host_at(left) + _only_stalls_at(left)


def _only_stalls_at(left: float) -> Change:
    """The host sets the pace of a pageable copy too."""
    copies = Scale(lambda work: left if is_pageable(work.name) else 1)
    return ScaleHost(left, set(HOST_CAUSES) - set(SLOWED_BY_PROFILER)), copies


def _share_that_reaches(
    wanted_ms: float, keeping: Callable[[float], Change], predict: _Predict
) -> float:
    if predict(keeping(1)) <= wanted_ms:
        return 1
    low, high = 0.0, 1.0
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if predict(keeping(middle)) <= wanted_ms else (low, middle)
    return (low + high) / 2
