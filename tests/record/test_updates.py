from types import SimpleNamespace

import pytest

from traceutil.record.job.updates import UpdateCounter


def ends(calls):
    """Each letter is a call that steps those weights. A dot follows each that ends a step."""
    counter, weights = UpdateCounter(), {letter: object() for letter in calls}
    # One object for all, as under ZeRO.
    optimizer = SimpleNamespace(param_groups=[{"params": []}, {}])
    marked = ""
    for progress, letter in enumerate(calls):
        optimizer.param_groups[1]["params"] = [weights[letter]]
        marked += letter + "." * counter.is_ended_by(optimizer, progress)
    return marked, counter.count


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ("aaa", ("a.a.a.", 3)),
        # How long the first update is cannot be known.
        ("abcabcabc", ("a.b.c.abc.abc.", 3)),
        ("aabaabaab", ("a.a.ba.ab.a.ab.", 6)),
        ("aaab" * 4, ("a.a.a.ba.aa.ba.a.a.ba.a.a.b", 12)),
        ("aaaaab" * 3, ("a.a.a.a.a.b" * 3, 15)),
        ("aaa" + "ab" * 7, ("a.a.a.a.ba.ba.ba.bab.ab.ab.", 10)),
        ("aabababab", ("a.a.ba.bab.ab.", 5)),
    ],
)
def test_a_step_ends_with_the_last_call_of_its_update(calls, expected):
    assert ends(calls) == expected


def ends_of_passes(passes):
    """The same for words, each of which is the calls that follow one backward pass."""
    counter, weights = UpdateCounter(), {letter: object() for letter in passes}
    marked = []
    for progress, calls in enumerate(passes.split()):
        optimizers = [SimpleNamespace(param_groups=[{"params": [weights[c]]}]) for c in calls]
        dots = ["." * counter.is_ended_by(optimizer, progress) for optimizer in optimizers]
        marked.append("".join(call + dot for call, dot in zip(calls, dots, strict=True)))
    return " ".join(marked), counter.count


@pytest.mark.parametrize(
    ("passes", "expected"),
    [
        ("abc abc abc", ("a.b.c. abc. abc.", 3)),
        ("ba a ba a ba a", ("b.a. a. ba. a. ba. a.", 6)),
        ("a ba a ba a ba", ("a. b.a. a. ba. a. ba.", 6)),
        ("a a a ba a a ba", ("a. a. a. ba. a. a. ba.", 7)),
        ("d g d g d g", ("d. g. d g. d g.", 3)),
    ],
)
def test_calls_in_a_row_are_one_update(passes, expected):
    assert ends_of_passes(passes) == expected


def test_a_group_that_is_added_makes_no_second_optimizer():
    counter, optimizer = UpdateCounter(), SimpleNamespace(param_groups=[{"params": [object()]}])
    for progress in range(8):
        if progress == 4:
            optimizer.param_groups.append({"params": [object()]})
        assert counter.is_ended_by(optimizer, progress)
    assert counter.count == 8


def test_a_call_that_led_at_first_and_then_comes_alone_loses_no_update():
    marked, count = ends_of_passes("ab" + " a" * 6)
    assert (marked.split()[-3:], count) == (["a."] * 3, 7)
