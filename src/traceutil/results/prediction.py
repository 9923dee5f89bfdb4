"""The answer to a question about a change, field for field as in the JSON of `whatif`."""

from traceutil.results.document import SCHEMA_VERSION, Notice, Record, Replay, Window

OPEN_PIPELINE = (
    "Waiting for untraced stages is kept as traced, though they may pass this change back. So "
    "this figure is no bound either way: trace every rank."
)
SLACK_KEPT = (
    "Waiting for untraced ranks is kept as traced, though the added work may fit inside it. So "
    "the step may lose far less, or nothing."
)
LOADER_SLACK_KEPT = (
    "The wait for the loader is kept as traced, though its workers may use the added time, and "
    "the wait shrink by as much."
)
AT_WORST = frozenset({SLACK_KEPT, LOADER_SLACK_KEPT})


class StepTimes(Record, frozen=True):
    before: float
    after: float
    after_fast_host: float | None
    by_subtraction: float
    after_no_loader: float | None = None


class Mfus(Record, frozen=True):
    before: float | None
    after: float | None


class Match(Record, frozen=True):
    """What a kernel: or module: target chose."""

    target: str
    kernels: int
    ms_per_step: float
    is_innermost: bool  # the modules that it calls are left out


class Answer(Record, frozen=True, kw_only=True):
    schema_version: int = SCHEMA_VERSION
    changes: list[str]
    step_ms: StepTimes
    mfu: Mfus
    basis: str
    limit: str | None
    replay_error_percent: float | None
    replay: Replay
    window: Window
    warnings: list[Notice]
    caveats: list[str] = []
    matches: list[Match] = []
