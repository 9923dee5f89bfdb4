import os
import signal
from importlib import import_module
from itertools import count
from pathlib import Path

import pytest

from tests.analysis.conftest import WRITERS

SHARED = Path(__file__).resolve().parents[2] / "shared"


def unavailable(reason):
    """Skips visibly on a developer's machine, and fails in CI, which must have everything."""
    if os.environ.get("CI"):
        pytest.fail(f"CI needs this: {reason}")
    pytest.skip(reason)


def installed(package, extra):
    try:
        return import_module(package)
    except ImportError:
        unavailable(f"{package} is not installed (the {extra} extra)")


@pytest.fixture
def write(tmp_path):
    numbers = count()

    def written(timeline, form="torch"):
        folder = tmp_path / str(next(numbers))
        folder.mkdir()
        return WRITERS[form](timeline, folder)

    return written


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "traces").is_dir():
        unavailable("the real traces in ../shared are absent")
    return SHARED


@pytest.fixture(scope="session")
def traces(shared):
    return shared / "traces"


@pytest.fixture(scope="module")
def torch():
    return installed("torch", "oracle")


@pytest.fixture(scope="session")
def nsys():
    from traceutil import InputError
    from traceutil.readers.nsys.program import find_nsys

    try:
        return find_nsys(None)
    except InputError:
        unavailable("nsys is not installed")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell's background job starts with Ctrl-C ignored, and so would all that tests start."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
