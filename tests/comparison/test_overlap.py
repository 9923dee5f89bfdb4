"""Work that owns more time may run no longer, and only have lost what hid it."""

import pytest

import traceutil
from fixtures.kineto import write_kineto
from tests.analysis.helpers import ADD, GEMM, MS, US, one_gpu, prompt


def beside_a_gemm(folder, kind, start_ms, end_ms):
    """The GEMM runs for the first 10 ms."""
    timeline, process = one_gpu()
    prompt(process, GEMM, MS, 11 * MS)
    start, end = (1 + start_ms) * MS, (1 + end_ms) * MS
    if kind == "copy.h2d":
        process.copy("h2d", start, end, launch=(start - 5 * US, start), stream=21)
    else:
        prompt(process, ADD, start, end, stream=21)
    return traceutil.attribute(write_kineto(timeline, folder), num_steps=1)


@pytest.mark.parametrize("kind", ["copy.h2d", "memory_bound"])
def test_a_later_start_is_told_from_a_longer_run(tmp_path, kind):
    spans = {"early": (7, 11), "late": (9, 13), "long": (7, 13)}
    runs = {name: beside_a_gemm(tmp_path / name, kind, *span) for name, span in spans.items()}

    def said(before, after):
        return traceutil.diff(runs[before], runs[after]).causes.set_index("id").explanation[kind]

    assert said("early", "late") == (
        "From 1.00 to 3.00 ms a step: they ran for 4.00 ms in all and now run for 4.00, "
        "but less of that is hidden under other work."
    )
    assert "more of that is hidden" in said("late", "early")
    assert said("early", "long").startswith("From 1.00 to 3.00 ms a step")
    assert "hidden" not in said("early", "long")
