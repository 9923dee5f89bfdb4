"""Shared by the tests of several packages."""

import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from fixtures.kineto import write_kineto
from fixtures.training import training_run
from traceutil.db import sql
from traceutil.store.tables import create_tables

TRACEUTIL = [sys.executable, "-m", "traceutil"]
STRAGGLER = 2


def write_job(folder, ranks=4):
    """A run with one slow rank, in files that are old enough to be cached."""
    run = training_run(ranks=ranks, steps=3, slowdown={STRAGGLER: 1.3})
    return [aged(path) for path in write_kineto(run.timeline, folder)]


def aged(path):
    os.utime(path, (1e9, 1e9))
    return path


def traceutil(*arguments, **options):
    return subprocess.run(
        [*TRACEUTIL, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )


def text_of(result):
    return " ".join(result.render().split())


def messages(result, code):
    return [each["message"] for each in result["warnings"] if each["code"] == code]


def assert_same(actual, expected, where="result"):
    """Exactly, but for the last digits of floats, which depend on the order of summing."""
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys(), where
        for key in expected:
            assert_same(actual[key], expected[key], f"{where}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), where
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_same(*pair, f"{where}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-9, abs=1e-9), where
    else:
        assert actual == expected, where


@contextmanager
def empty_store(**options):
    with sql.database(**options) as con:
        create_tables(con)
        yield con
