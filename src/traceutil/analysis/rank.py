"""The analysis that needs only a rank's own trace: the unit of parallel work."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from traceutil.analysis.classify import classifiers
from traceutil.analysis.operators import operator_counters
from traceutil.db import sql
from traceutil.db.build import Build
from traceutil.db.query_file import files_in, query_file
from traceutil.flops.operators.gemm import TEMPLATE_PREFIX
from traceutil.settings.declared import Settings

# All that the job's analysis reads.
SUMMARY_FILES = files_in("summary")
SUMMARY_TABLES = [table for name in SUMMARY_FILES for table in query_file(name).makes]
TIMELINE_SAMPLES = 1500
_SORT_SIZE = 256  # see rank/slices.sql; larger parts measure slower
_RUN_SIZE = 245_760  # see lib/runs.sql; two of DuckDB's row groups, as less measures slower


@dataclass(frozen=True)
class WindowCorrection:
    """When a GPU's partners began to record or held it up, which only the whole job shows."""

    gpu_id: int
    position: int  # of its input
    all_recording_ns: int | None  # if much of the window lies before that
    numbered_from_ns: int | None  # within the first step that all hold, if steps have no numbers
    held_up_ns: tuple[int, ...]  # the starts of steps in which some ranks wait for an evaluation


def plan(
    con: sql.Connection,
    settings: Settings,
    goals: Iterable[str],
    corrections: Sequence[WindowCorrection] = (),
) -> Build:
    """A build that can make the ranks' tables from a store's, where its goals need them."""
    first, stop = settings.steps or (None, None)
    use_steps = settings.window == "steps"
    parameters = {
        "use_steps": use_steps,
        "find_period": use_steps and settings.num_steps is None,
        "step_pattern": settings.step_pattern,
        "phase_pattern": settings.phase_pattern,
        "num_steps": settings.num_steps,
        "selects": settings.steps is not None,
        "first": first,
        "stop": stop,
        "late_gpus": [each.gpu_id for each in corrections],
        "late_until": [each.all_recording_ns for each in corrections],
        "numbered_from": [each.numbered_from_ns for each in corrections],
        "held_up": [list(each.held_up_ns) for each in corrections],
        "library_packages": [*sys.stdlib_module_names, "torch", "functorch", "triton"],
        "samples": TIMELINE_SAMPLES,
        "run_size": _RUN_SIZE,
        "sort_size": _SORT_SIZE,
        "template_prefix": TEMPLATE_PREFIX,
    }
    fillers = classifiers(settings) | operator_counters(settings)
    return Build(con, goals, parameters, fillers)


def analyse_ranks(
    con: sql.Connection, settings: Settings, corrections: Sequence[WindowCorrection] = ()
) -> None:
    """Turns the store's tables into SUMMARY_TABLES, for every process in it."""
    build = plan(con, settings, SUMMARY_FILES, corrections)
    with build.working_ahead():
        build.make()
