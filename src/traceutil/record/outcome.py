"""Says why a recording is missing or short."""

from collections.abc import Iterator

from traceutil.record.job.mailbox import Mailbox, ProcessStatus, RecordingPlan
from traceutil.results.wording import counted


def shortfalls(mailbox: Mailbox, has_failed: bool) -> Iterator[str]:
    """Nothing about a process that gave up, since it said why at the time."""
    plan, statuses = mailbox.plan(), list(mailbox.statuses())
    needs = (
        f"The job must keep PYTHONPATH, see the folder {mailbox.traces}, and run Python without "
        "-I, -E or -S. The command must wait for it, which sbatch and & do not."
    )
    is_unexplained = not statuses and not mailbox.is_claimed("refusal")
    failed = " It failed, perhaps before that. If it got as far as training:" * has_failed
    if not mailbox.is_claimed("torch"):
        yield f"No Python process of the job was seen to import torch.{failed} {needs}"
    elif is_unexplained and not mailbox.is_claimed("optimizer"):
        lack = "The job was not seen to make a torch.optim.Optimizer, so it has no steps."
        yield f"{lack}{failed} {needs}"
    elif is_unexplained:
        yield (
            f"The job never stepped an optimizer, so it has no steps to record.{failed} Only a "
            "torch.optim.Optimizer is seen, and not from inside a CUDA graph or one compiled graph."
        )
    short = [each for each in statuses if not each.gave_up and each.recorded < plan.steps]
    if short:
        others = f" That is so for {len(short)} of its {len(statuses)} processes that train."
        worst = min(short, key=lambda each: each.recorded)
        yield _ended_early(worst, plan) + others * (len(short) < len(statuses))


def _ended_early(status: ProcessStatus, plan: RecordingPlan) -> str:
    needed = f"The recording takes {plan.last_recorded} steps; --skip and --steps shorten it."
    if status.steps is None:
        return f"The job ended abruptly, before its trace was written. {needed}"
    kept = f"only {counted(status.recorded, 'step')}" if status.recorded else "nothing"
    taken = counted(status.steps, "step")
    return f"The job ended early, after {taken}, with {kept} recorded. {needed}"
