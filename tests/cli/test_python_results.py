"""What the Python functions return, at a prompt and in pandas."""

import pytest

import traceutil
from tests.helpers import messages
from tests.replay.helpers import loop


@pytest.fixture
def trace(write):
    """Steps of 10 ms."""
    return write(loop(kernels=10, kernel_us=1000, host_us=20))


def test_a_printed_prediction_shows_its_warnings(trace):
    shown = repr(traceutil.whatif(trace, {"matmul": 2}, logged_step_ms=0.01))
    assert "Warning: The logged 0.01" in shown


def test_a_table_with_no_rows_keeps_its_numbers(trace):
    assert traceutil.attribute(trace).stragglers.nlargest(1, "points").empty


@pytest.mark.parametrize(("given", "warns"), [("1.2T", False), ("2T", True)])
def test_a_model_that_a_given_count_overrules_is_warned_of(trace, given, warns):
    # 6 × 100M × 2,000 tokens.
    model = {"params": "100M", "global_batch": 2, "seq_len": 1000}
    result = traceutil.attribute(trace, flops_per_step=given, **model).to_dict()
    assert bool(messages(result, "model_count")) == warns


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda trace: traceutil.attribute(None), "by its path, not as NoneType"),
        (lambda trace: traceutil.attribute([[trace]]), "by its path, not as list"),
        (lambda trace: traceutil.attribute(b"run.json"), "by its path, not as bytes"),
        (lambda trace: traceutil.attribute(trace, config={"gpus": 1}), "settings file"),
        (lambda trace: traceutil.attribute(trace, no_cache=True), "Use cache=False"),
        (lambda trace: traceutil.whatif(trace, speedups={"matmul": 2}), "whatif's speedup"),
        (lambda trace: traceutil.whatif(trace, 2), "TARGET=FACTOR"),
        (lambda trace: traceutil.whatif(trace, "matmul=2").render("html"), "csv or markdown"),
    ],
)
def test_a_wrong_argument_is_an_input_error_that_names_the_right_one(trace, call, message):
    with pytest.raises(traceutil.InputError, match=message):
        call(trace)
