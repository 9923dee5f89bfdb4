"""What is said of steps that differ."""

import pytest

import traceutil
from fixtures.stalls import Stall
from fixtures.training import training_run
from tests.analysis import helpers as h
from tests.analysis.helpers import MS, US


def page(paths):
    return traceutil.attribute(paths, steps="0:").render("markdown")


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ((h.GEMM, h.ADD, h.UNKNOWN), "mostly in compute kernels"),
        ((h.GEMM, h.ALL_REDUCE, None), "spread over several rows"),
    ],
)
def test_a_slow_step_is_not_put_down_to_a_row_that_holds_a_third_of_it(write, names, words):
    timeline, process = h.one_gpu()
    now = MS
    for step in range(5):
        start = now
        for name in names:
            began, now = now + 10 * US, now + (4 if step == 3 else 2) * MS
            h.prompt(process, name or h.ADD, began if name else now - 10 * US, now)
        process.range(f"step {step}", start, now)
    assert f"6.00 ms longer than the median, {words}" in page(write(timeline))


@pytest.mark.parametrize("slow_steps", [4, 7])
def test_a_lasting_change_of_pace(write, slow_steps):
    text = page(write(h.marked_steps([20, 21] * 3 + [20] + [30] * slow_steps)[0]))
    assert "Steps take 20.0 ms at first, and 30.0 from step 7." in text
    assert "check the clocks" in text
    assert "longer than the median" not in text


@pytest.mark.parametrize("steps_ms", [[20, 30] * 6, [20] * 9 + [30] * 3, [20] * 6 + [21] * 6])
def test_other_unevenness_is_no_change_of_pace(write, steps_ms):
    assert "at first" not in page(write(h.marked_steps(steps_ms)[0]))


def test_a_stall_that_others_wait_for_in_their_next_step_is_one_delay(write):
    run = training_run(ranks=4, steps=8, stalls=[Stall("checkpoint", 200 * MS, [0], [5])])
    text = page(write(run.timeline, "torch"))
    assert "Step 5 loses 200 ms, mostly in “saving a checkpoint” on rank 0." in text
    assert "worst of" not in text
