from itertools import count

import pytest

import traceutil
from fixtures.kineto import write_kineto
from fixtures.nsys import write_nsys

WRITERS = {"torch": write_kineto, "nsys": write_nsys}


@pytest.fixture
def analyse(tmp_path):
    """Writes a timeline to files and attributes them."""
    numbers = count()

    def run(timeline, profiler="torch", **settings):
        folder = tmp_path / str(next(numbers))
        folder.mkdir()
        return traceutil.attribute(WRITERS[profiler](timeline, folder), **settings)

    return run


@pytest.fixture(params=WRITERS)
def profiler(request):
    return request.param
