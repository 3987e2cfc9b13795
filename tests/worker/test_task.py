from unittest.mock import Mock

import pandas as pd
import pytest

from raid_api.examples import RECORDS
from raid_engine import Table
from raid_store.datasets import get_or_add_dataset
from raid_store.deletion import delete_run, prune_draws
from raid_store.migration import open_database
from raid_store.results import load_result
from raid_store.runs import get_run
from raid_store.schema import dataset_blocks
from raid_store.settings import Settings
from raid_store.submission import Submission, enqueue_run
from raid_worker import analysis
from raid_worker.task import Task
from tests.support.calls import LONG_RUNNING_SPEC, QUICK_SPEC


class WorkerHarness:
    """A database with one dataset, and the task that a worker would run on it."""

    def __init__(self, directory):
        self.settings = Settings(data_dir=directory, database_url=None, broker_url=None, threads=1)
        self.database = open_database(self.settings)
        table = Table.from_frame(pd.DataFrame(RECORDS))
        self.dataset = get_or_add_dataset(self.database, "lab", "trial", table)

    def enqueue(self, spec=QUICK_SPEC):
        request = Submission(dataset_id=self.dataset, spec=spec)
        return enqueue_run(self.database, self.settings, "lab", request)

    def drain_queue(self, is_stopping=False):
        Task(self.database, self.settings, lambda: is_stopping).drain_queue()

    def get_run(self, id):
        return get_run(self.database, "lab", id)


@pytest.fixture
def harness(tmp_path, monkeypatch):
    monkeypatch.setattr("raid_worker.lease.STOP_GRACE_SECONDS", None)  # never exit pytest
    return WorkerHarness(tmp_path)


def test_one_message_drains_the_queue_unless_the_worker_is_stopping(harness):
    ids = [harness.enqueue() for _ in range(3)]
    harness.drain_queue(is_stopping=True)
    assert {harness.get_run(id).attempt for id in ids} == {0}
    harness.drain_queue()
    assert {harness.get_run(id).status for id in ids} == {"succeeded"}


@pytest.mark.parametrize("code", ["draws_pruned", "run_not_found"])
def test_source_deleted_while_prediction_is_queued_is_a_user_error(harness, code):
    source = harness.enqueue()
    harness.drain_queue()
    id = harness.enqueue({"method": "predict", "from_run": source, "rows": [{"sex": "male"}]})
    if code == "draws_pruned":
        prune_draws(harness.database, days=0)
    else:
        delete_run(harness.database, "lab", source)
    harness.drain_queue()
    error = harness.get_run(id).error
    assert (error.code, error.fault) == (code, "user")
    assert source in error.detail


def test_exception_is_a_service_error_and_is_not_retried(harness):
    id = harness.enqueue()
    with harness.database.connect() as connection:
        connection.execute(dataset_blocks.update().values(data=b"damaged" * 10_000))
    harness.drain_queue()
    run = harness.get_run(id)
    assert (run.attempt, run.error.code, run.error.fault) == (1, "internal_error", "service")


def test_run_that_exceeds_the_memory_limit_fails_without_a_retry(harness, monkeypatch):
    monkeypatch.setattr("raid_worker.lease._BASELINE_BYTES", -harness.settings.max_memory_bytes)
    id = harness.enqueue(LONG_RUNNING_SPEC)
    harness.drain_queue()
    run = harness.get_run(id)
    assert (run.attempt, run.error.code) == (1, "out_of_memory")


def test_children_of_a_run_load_the_table_and_build_the_study_once(harness, monkeypatch):
    spies = {name: Mock(wraps=getattr(analysis, name)) for name in ("load_table", "prepare_study")}
    for name, spy in spies.items():
        monkeypatch.setattr(analysis, name, spy)
    id = harness.enqueue(QUICK_SPEC | {"method": "sensitivity", "grid": {"M": [1, 2, 3]}})
    harness.drain_queue()
    result = load_result(harness.database, "lab", id)
    assert [run.prior.M for run in result.priors] == [1, 2, 3]
    assert result.timings["priors"] > 0
    assert [spy.call_count for spy in spies.values()] == [1, 1]
