"""Step times against the authors' logs, and predicted gains against the runs that followed."""

from collections.abc import Iterator
from pathlib import Path

from traceutil.results.document import Document, Finding, is_under
from validation.checks import CannotRunError, Case, Check, percent_off
from validation.subject import attribute

_VIT = {
    1: "vit_h100_1_loader_bound",
    2: "vit_h100_2_dali_tf32",
    3: "vit_h100_3_bf16",
    4: "vit_h100_4_bf16_compile",
}
_VIT_FLOPS = "23.15e12"
_VIT_BATCH = 16
_LOGGED_SAMPLES_A_SECOND = {3: (101, 103), 4: (125, 126)}
_NANOGPT_LOGGED_MS = (59.3, 59.5)

# A log averages a whole run without the profiler; a trace holds a few of its steps, with it.
_LOG_TOLERANCE = 3
# Removing a wait leaves kernels that the trace already shows, so only noise remains.
_WAIT_TOLERANCE = 3
# Other fixes bring kernels that the trace does not show. The estimate must still rank the fixes.
NEW_KERNELS_TOLERANCE = 25


def step_checks(shared: Path) -> Iterator[Check]:
    for stage, rates in _LOGGED_SAMPLES_A_SECOND.items():
        slowest, fastest = (1000 * _VIT_BATCH / rate for rate in rates)
        yield _logged(f"ViT {stage}", _vit(shared, stage), fastest, slowest)
    yield _logged("nanoGPT", _nanogpt(shared, "after"), *_NANOGPT_LOGGED_MS)


def _logged(name: str, run: Document, low_ms: float, high_ms: float) -> Check:
    ours = _step_ms(run)
    difference = percent_off(ours, min(max(ours, low_ms), high_ms))
    case = Case(name, difference, f"{ours:.1f} ms, logged {low_ms:.1f}–{high_ms:.1f}")
    return Check(f"Step time, {name}: the authors' log", "%", _LOG_TOLERANCE, [case])


def gain_checks(shared: Path) -> Iterator[Check]:
    vit = {stage: _vit(shared, stage) for stage in _VIT}
    predicted = _step_ms(vit[1]) - predicted_saving(vit[1], "idle.data_loading")
    measured = _step_ms(vit[2])
    case = Case("ViT 1→2", percent_off(predicted, measured), _versus(predicted, measured))
    yield Check("Step after the loader's fix, ViT 1→2", "%", _WAIT_TOLERANCE, [case])

    case = _saving(vit[2], vit[3], "precision")
    yield Check("Saving from bf16, ViT 2→3", "%", NEW_KERNELS_TOLERANCE, [case])
    case = _saving(vit[3], vit[4], "memory_bound.unfused")
    yield Check("Saving from torch.compile, ViT 3→4", "%", NEW_KERNELS_TOLERANCE, [case])
    # These gains are marked "at best", so they can be neither met nor missed.
    case = _saving(_nanogpt(shared, "before"), _nanogpt(shared, "after"), "comm")
    yield Check("Saving from overlap, nanoGPT (at best)", "%", None, [case])
    folder = shared / "traces" / "torch"
    before, after = (attribute(folder / f"resnet50_v100_workers{n}_2021.json.gz") for n in (0, 4))
    case = _saving(before, after, "idle.data_loading")
    yield Check("Saving from loader workers, ResNet-50 (at best)", "%", None, [case])


def _saving(before: Document, after: Document, fix: str) -> Case:
    return saving_case(fix, predicted_saving(before, fix), _step_ms(before) - _step_ms(after))


def saving_case(name: str, predicted: float, measured: float) -> Case:
    return Case(name, percent_off(predicted, measured), _versus(predicted, measured))


def answered(run: Document, fix: str) -> list[Finding]:
    """One change can answer several findings. Those of a family cover different kernels."""
    return [finding for finding in run.findings if is_under(finding.id, fix)]


def predicted_saving(run: Document, fix: str, step_ms: float | None = None) -> float:
    return sum(each.points for each in answered(run, fix)) / 100 * (step_ms or _step_ms(run))


def _versus(predicted: float, measured: float) -> str:
    return f"{predicted:.1f} ms, measured {measured:.1f}"


def _step_ms(run: Document) -> float:
    if run.window.step_ms is None:
        raise CannotRunError(f"no steps were found in {run.traces[0]}")
    return run.window.step_ms


def _vit(shared: Path, stage: int) -> Document:
    trace = shared / "traces" / "nsys" / f"{_VIT[stage]}.sqlite"
    return attribute(trace, "--flops-per-step", _VIT_FLOPS)


def _nanogpt(shared: Path, when: str) -> Document:
    return attribute(shared / "traces" / "torch" / f"nanogpt_h100_overlap_{when}.json.gz")
