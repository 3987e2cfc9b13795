"""Real databases and real processes, shared by all the tests."""

import secrets
from contextlib import ExitStack

import pytest

from raid_store.keys import create_key
from raid_worker.warm_up import compile_kernels
from tests.support.stack import Postgres, Redis, Stack, list_missing_programs


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail tests that lack a program")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        reason = str(report.longrepr)
        if "shared/data" not in reason and "mount namespace" not in reason:
            report.outcome, report.longrepr = "failed", f"skipped under --no-skips: {reason}"
    return report


@pytest.fixture(scope="session")
def postgres():
    if missing := list_missing_programs():
        pytest.skip(f"the production stack needs {' and '.join(missing)}")
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def compiled_kernels():
    """Fill numba's cache, so that no service's timeout has to cover the compiler."""
    compile_kernels()


@pytest.fixture(scope="session")
def running_stacks(tmp_path_factory, compiled_kernels):
    """Return a function that starts each kind of stack once per pytest process."""
    stacks = {}

    def get_stack(postgres):
        if postgres not in stacks:
            directory = tmp_path_factory.mktemp("stack")
            broker = postgres and cleanup.enter_context(Redis(directory))
            stack = Stack(directory, 1 if postgres else 0, postgres, broker, concurrency=2)
            stacks[postgres] = cleanup.enter_context(stack)
            create_key(stack.database, "enables authentication")
        return stacks[postgres]

    with ExitStack() as cleanup:
        yield get_stack


@pytest.fixture
def embedded(running_stacks):
    """`raid serve` on SQLite, with keys, so that each test can use its own owner."""
    return running_stacks(None)


@pytest.fixture
def production(postgres, running_stacks):
    """`raid serve` on Postgres and Redis, with one worker."""
    return running_stacks(postgres)


@pytest.fixture(params=["embedded", "production"])
def service(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def owner():
    return f"lab-{secrets.token_hex(4)}"


@pytest.fixture
def key(service, owner):
    return create_key(service.database, "test", owner)


@pytest.fixture
def http(service, key):
    """A client of a new owner, whose runs end with the test."""
    with service.create_client(key) as client:
        yield client
        for dataset in client.get("/v1/datasets?limit=500").json()["items"]:
            client.delete(f"/v1/datasets/{dataset['id']}?cascade=true")
