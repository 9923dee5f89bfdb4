import pytest

from tests.ingest.builders import Store
from traceutil import sql


@pytest.fixture
def store(tmp_path):
    with sql.database() as con:
        yield Store(con, tmp_path)
