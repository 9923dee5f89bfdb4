"""The thresholds that make a command exit with 1."""

import math
from typing import TYPE_CHECKING

import typer

from traceutil.cli.output import warn
from traceutil.errors import InputError

if TYPE_CHECKING:
    from traceutil.results.difference import Difference
    from traceutil.results.document import Document


def percentage(text: str | None, flag: str) -> float | None:
    if text is None:
        return None
    try:
        value = float(text.strip().removesuffix("%"))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise InputError(f"{flag} is {text!r}. Give a percentage, such as 5 or 2.5%.")
    return value


def check_mfu(document: "Document", wanted: float) -> None:
    """Passes or fails only where the trace settles it."""
    least, most = document.mfu_bounds
    if document.mfu is not None and least >= wanted:
        if 0 < least / 100 < wanted < 1:
            warn(f"--fail-under-mfu is in percent, and {wanted:g} means {wanted:g}%.")
        if document.flops.is_upper_bound:
            warn(
                f"--fail-under-mfu passes on an upper bound: MFU is {least:.2f}% or less. "
                "Give --model or --flops-per-step."
            )
        return
    if most is not None and not most >= wanted:
        shown = f"{most:.2f}" if round(most, 2) < wanted else f"{most:g}"
        text = f"MFU is {'at most ' * (most > least)}{shown}%, below {wanted:g}%."
        if document.logged and (unprofiled := document.logged.mfu or 0) >= wanted:
            text += f" That is as traced: without the profiler it is {unprofiled:.2f}%."
        typer.echo(text, err=True)
        raise typer.Exit(1)
    if document.mfu is None or most is None:
        raise InputError("--fail-under-mfu needs an MFU. Give a FLOP count and a known GPU.")
    raise InputError(
        f"--fail-under-mfu {wanted:g} cannot be decided: the shapes may count only part of the "
        f"work, so MFU lies between {least:.1f}% and {most:.1f}%. Give --model or "
        "--flops-per-step."
    )


def report_slowdown(difference: "Difference", allowed: float) -> bool:
    """Says so, and returns True, if the step grew by more than `allowed` percent."""
    # The logged steps' noise is unknown, so they can only excuse.
    if (own := difference.despite_profiler) and own.percent < difference.step_ms.percent:
        growth, remark = own.percent, " That is without the profiler."
    else:
        growth = 0 if difference.verdict == "no_change" else difference.step_ms.percent
        is_noise = difference.verdict == "within_noise"
        remark = " That is within noise: capture more steps." * is_noise
    if growth <= allowed:
        return False
    typer.echo(
        f"The step is {growth:.2f}% slower, over the {allowed:g}% allowed.{remark}", err=True
    )
    return True
