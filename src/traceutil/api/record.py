"""Recording a job."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from signal import Signals

from traceutil.errors import InputError
from traceutil.readers.nsys.program import find_nsys
from traceutil.record.folder import job_environment, recorder_in, trace_folder
from traceutil.record.job.mailbox import Mailbox, RecordingPlan
from traceutil.record.launch import check_command, relaying_signals, run_job
from traceutil.record.nsys import run_under_nsys
from traceutil.record.outcome import shortfalls


@dataclass(frozen=True)
class Recording:
    status: int  # the job's, as a shell would give it
    folder: Path
    traces: list[Path]  # of this job alone
    warnings: list[str]


def record_job(
    command: Sequence[str], output: Path | None, plan: RecordingPlan, nsys: Path | None
) -> Recording:
    """Raises InputError only before the job starts."""
    check_command(command)
    if plan.profiler == "nsys" and plan.stacks:
        raise InputError("--stacks needs --profiler torch.")
    program = find_nsys(nsys, "--profiler nsys") if plan.profiler == "nsys" else None
    folder = trace_folder(output)
    with relaying_signals() as relay, recorder_in(folder, plan) as mailbox:
        environment = job_environment(mailbox)
        if program is None:
            status = run_job(command, environment, relay)
            names, warnings = _outcome(mailbox, status)
        else:
            run = run_under_nsys(program, command, environment, mailbox, relay)
            status, names = run.status, [run.report.name] if run.report else []
            _, warnings = _outcome(mailbox, status)
            if not run.has_started:
                warnings = [f"nsys did not start ({run.last_words}), so the job ran without it."]
            elif not (run.report or warnings) and any(s.recorded for s in mailbox.statuses()):
                warnings = [f"nsys wrote no report ({run.last_words})."]
        if relay.waiting:
            warnings = [f"The job was not started, as {Signals(relay.waiting).name} came first."]
    if output is None:
        with suppress(OSError):
            folder.rmdir()  # if it is empty
    status = status if status >= 0 else 128 - status
    return Recording(status, folder, [folder / name for name in names], warnings)


def _outcome(mailbox: Mailbox, status: int) -> tuple[list[str], list[str]]:
    try:
        names = sorted(each.trace for each in mailbox.statuses() if each.trace)
        return names, list(shortfalls(mailbox, status > 0))
    except (OSError, ValueError):
        return [], [f"The job removed or changed the recorder's files in {mailbox.traces}."]
