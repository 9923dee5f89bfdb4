"""One rank evaluates, and the others wait for it in their next collective."""

import pytest

from fixtures import training, transformer
from tests.analysis.helpers import codes


def evaluating(monkeypatch, ranks_by_step, name):
    train = training._Job.run

    def run(job, step):
        train(job, step)
        for rank, model in list(job.ranks.items())[: ranks_by_step.get(step, 0)]:
            start_ns = rank.host_ns
            for _ in range(12):
                transformer.layer(rank, model)
            if name:
                rank.process.range(name, start_ns, rank.host_ns)

    monkeypatch.setattr(training._Job, "run", run)
    return training.training_run(ranks=2, steps=8).timeline


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("name", ["validation", None])
def test_the_wait_for_an_evaluation_is_left_out_with_it(analyse, monkeypatch, name, ranks):
    plain = analyse(training.training_run(ranks=2, steps=8).timeline)
    result = analyse(evaluating(monkeypatch, {3: ranks}, name))
    assert result.step_ms == pytest.approx(plain.step_ms, rel=0.01)
    assert result.points("comm.wait") == pytest.approx(plain.points("comm.wait"), abs=0.5)
    assert result.gpus.steps.nunique() == 1
    assert ("evaluation_awaited" in codes(result)) == (ranks == 1)


def test_a_selection_of_nothing_but_that_wait_says_so(analyse, monkeypatch):
    result = analyse(evaluating(monkeypatch, {3: 1}, "validation"), steps="4:5")
    assert "evaluation_awaited" in codes(result)


@pytest.mark.parametrize(
    ("ranks_by_step", "steps"),
    [({0: 1}, None), ({1: 2, 4: 1}, None), ({3: 1}, "1:"), ({3: 1}, "4:")],
)
def test_at_the_windows_edge_after_a_common_one_or_in_a_selection(
    analyse, monkeypatch, ranks_by_step, steps
):
    plain = analyse(training.training_run(ranks=2, steps=8).timeline)
    result = analyse(evaluating(monkeypatch, ranks_by_step, None), steps=steps)
    assert result.step_ms == pytest.approx(plain.step_ms, rel=0.01)
