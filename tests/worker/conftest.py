import pytest

from tests.support.stack import Redis, Stack


@pytest.fixture(params=["embedded", "production"])
def stack(request, tmp_path):
    """An unstarted stack with one slot."""
    if request.param == "embedded":
        yield Stack(tmp_path, concurrency=1)
    else:
        with Redis(tmp_path) as broker:
            yield Stack(tmp_path, 1, request.getfixturevalue("postgres"), broker, concurrency=1)
