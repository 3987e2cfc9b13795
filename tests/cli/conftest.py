"""The client behaves identically on both stacks, so these tests use only `raid serve`."""

import pytest

from raid_cli.client import Client


@pytest.fixture
def service(embedded):
    return embedded


@pytest.fixture
def client(service, key, http):
    """A client of the same owner as `http`, whose teardown deletes that owner's runs."""
    with Client(service.url, key) as client:
        yield client
