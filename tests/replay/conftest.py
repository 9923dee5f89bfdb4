import pytest

from tests.analysis.conftest import profiler  # noqa: F401
from traceutil.analysis import conclusions
from traceutil.replay.predictor import Predictor
from traceutil.run import pipeline
from traceutil.settings.request import Request


@pytest.fixture
def replayed(monkeypatch):
    """A document and its predictor, so that many questions cost one analysis."""

    def run(paths, **flags):
        made = []
        monkeypatch.setattr(
            conclusions, "Predictor", lambda *given: made.append(Predictor(*given)) or made[-1]
        )
        document = pipeline.analyse(paths, Request.parse(**flags))
        return document, made[-1]

    return run
