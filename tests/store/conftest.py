import pandas as pd
import pytest

from raid_api.examples import RECORDS
from raid_engine import Table
from raid_store.database import Database
from raid_store.datasets import get_or_add_dataset
from raid_store.migration import migrate_schema
from raid_store.settings import Settings
from raid_store.submission import Submission, enqueue_run
from tests.support.calls import QUICK_SPEC


@pytest.fixture(params=["sqlite", "postgres"])
def settings(request, tmp_path):
    if request.param == "sqlite":
        return Settings(data_dir=tmp_path, database_url=None, broker_url=None)
    return Settings(database_url=request.getfixturevalue("postgres").create_database())


@pytest.fixture
def database(settings):
    database = Database(settings)
    migrate_schema(database)
    yield database
    database.engine.dispose()


@pytest.fixture(scope="session")
def table():
    return Table.from_frame(pd.DataFrame(RECORDS))


@pytest.fixture
def enqueue(database, settings, table):
    """Submits a run, on one dataset for each owner, and returns its id."""
    datasets = {}

    def enqueue(spec=QUICK_SPEC, owner="lab", key=None, limits=None, **fields):
        if owner not in datasets:
            datasets[owner] = get_or_add_dataset(database, owner, "trial", table)
        request = Submission(dataset_id=datasets[owner], spec=spec, **fields)
        return enqueue_run(database, settings.model_copy(update=limits), owner, request, key)

    return enqueue
