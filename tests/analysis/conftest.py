import pytest

import traceutil
from fixtures.kineto import write_kineto
from fixtures.nsys import write_nsys

WRITERS = {"torch": write_kineto, "nsys": write_nsys}


@pytest.fixture
def analyse(write):
    """Writes a timeline to files and attributes them."""

    def run(timeline, profiler="torch", **settings):
        return traceutil.attribute(write(timeline, profiler), **settings)

    return run


@pytest.fixture(params=WRITERS)
def profiler(request):
    return request.param
