"""How the traced step compares with the one that was timed without the profiler."""

from collections.abc import Iterator

from traceutil.replay.unprofiled import USUAL_ERROR
from traceutil.results.document import Document, Logged, is_pageable
from traceutil.results.hosts import is_host_bound
from traceutil.results.wording import figure, percent

_NOT_THE_HOST = {"copies": "copy", "collectives": "comm"}
_GPU_PACED = 1.15  # a step's time over its GPU's work


def logged_pace(document: Document) -> Iterator[str]:
    if (logged := document.logged) is None:
        return
    step = f"the logged {figure(logged.step_ms)} ms"
    least = "at least " * document.flops.is_lower_bound
    mfu = "" if logged.mfu is None else f" At that pace MFU is {least}{percent(logged.mfu)}."
    if logged.profiler_ms <= 0:
        are_stalls = (logged.stalls_percent or 0) > 100
        place = "taken to be longer stalls" if are_stalls else "lost outside the traced steps"
        outside = f" The other {figure(-logged.profiler_ms)} ms are {place}."
        is_slower = -logged.profiler_ms >= 0.01 * logged.step_ms
        yield f"The traced step is no slower than {step}.{outside * is_slower}{mfu}"
    elif logged.replayed_ms is None:
        yield (
            f"The traced step is {figure(logged.profiler_ms)} ms longer than {step}. Without a "
            f"replay, the profiler's part cannot be placed, and gains are for the traced run.{mfu}"
        )
    else:
        text = _taken_off(logged, step, document)
        if logged.replayed_ms > (1 + USUAL_ERROR) * logged.step_ms:
            others = (name for name, row in _NOT_THE_HOST.items() if document.points(row) >= 1)
            rest = " or ".join(["kernels", *others])
            text += (
                f" No host is fast enough for {step}: the replay stops at "
                f"{figure(logged.replayed_ms)}, so the rest is in {rest}."
            )
        yield (text.strip() or f"The traced step is close to {step}.") + mfu
    gpu_ms = max((gpu.gpu_work_ms or 0 for gpu in filter(is_host_bound, document.gpus)), default=0)
    # The steps in which the host was timed may have lacked a stall.
    is_steady = logged.step_ms < _GPU_PACED * gpu_ms and logged.stalls_percent == 100
    if is_steady and logged.host_ms and logged.host_ms < gpu_ms:
        yield f"Without the profiler, the host needs at most {figure(logged.host_ms)} ms a step."


def _taken_off(logged: Logged, step: str, document: Document) -> str:
    """What the replay shortened to reach the logged time."""
    if logged.stalls_percent is not None and logged.stalls_percent < 100:
        copies = " and pageable copies" * any(is_pageable(k.name) for k in document.kernels)
        share = logged.stalls_percent
        how = f"last {share:.0f}% as long as traced" if share else "be absent from that run"
        return (
            f"Faster launches alone do not reach {step}, so the host's stalls{copies} are "
            f"taken to {how}."
        )
    parts = {"idle time": logged.idle_ms, "waiting": logged.wait_ms}
    own = " and ".join(f"{figure(ms)} ms of {name}" for name, ms in parts.items() if ms)
    text = f"Against {step}, about {own} are the profiler's." if own else ""
    saved_ms = document.period_ms - max(logged.step_ms, logged.replayed_ms or 0)
    other_ms = saved_ms - sum(ms or 0 for ms in parts.values())
    if other_ms >= USUAL_ERROR * logged.step_ms:
        text += f" A quicker host is taken to hide {figure(other_ms)} ms of other losses."
    return text
