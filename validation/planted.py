"""Predicted savings against the H100 captures that differ by one planted loss."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from fixtures.capture.cases import Truth
from traceutil.results.document import is_under
from validation.checks import Check
from validation.runs import NEW_KERNELS_TOLERANCE, answered, predicted_saving, saving_case
from validation.subject import attribute

CAPTURES = Path(__file__).parents[1] / "tests" / "captures"


class Fix(NamedTuple):
    finding: str
    fixed: str = "baseline"  # the case that has it


FIXES = {
    "item": Fix("idle.host_code"),
    "garbage": Fix("idle.gc"),
    "empty_cache": Fix("idle.allocator"),
    "checkpointing": Fix("matmul.recompute"),
    "unfused_attention": Fix("memory_bound.attention"),
    "misaligned_vocabulary": Fix("efficiency.gemm"),
    "baseline": Fix("memory_bound.unfused", "compiled"),
    "slow_loader": Fix("idle.data_loading"),
    "tiny_batch": Fix("idle.launch_bound", "cuda_graphs"),
    "fp32": Fix("precision.gemm"),
    "blocking_launches": Fix("idle.host_sync"),
    "activation_offload": Fix("copy.offload"),
    "shared_gpu": Fix("gpu.shared"),
}


def unprofiled_ms(case: str) -> float:
    return fmean(Truth.read(CAPTURES, case).unprofiled_step_ms)


def checks(_shared: Path) -> Iterator[Check]:
    for name, fix in FIXES.items():
        run = attribute(CAPTURES / name)
        family = "precision" if is_under(fix.finding, "precision") else fix.finding
        predicted = predicted_saving(run, family, unprofiled_ms(name))
        case = saving_case(name, predicted, unprofiled_ms(name) - unprofiled_ms(fix.fixed))
        is_bound = any(each.basis == "at_best" for each in answered(run, family))
        title = f"Saving, H100 {name}→{fix.fixed}{' (at best)' * is_bound}"
        yield Check(title, "%", None if is_bound else NEW_KERNELS_TOLERANCE, [case])
