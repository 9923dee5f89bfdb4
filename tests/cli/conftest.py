import sys

import pytest

from traceutil.cli.main import run


@pytest.fixture
def diff(monkeypatch, capsys):
    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["traceutil", "diff", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            run()
        return stop.value.code, *capsys.readouterr()

    return call
