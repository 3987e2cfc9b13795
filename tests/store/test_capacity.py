"""Quotas, page sizes, and deletion that needs little space and blocks no writer."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import func, select

from raid_store import deletion, pagination, schema
from raid_store.datasets import get_or_add_dataset, list_datasets
from raid_store.errors import NotFound, QuotaExceeded
from raid_store.pagination import Pagination
from raid_store.results import SerializedOutcome
from raid_store.runs import RunFilter, get_run, list_runs
from raid_store.transitions import claim_next_run, complete_run

OUTCOME = SerializedOutcome(b"{}", bytes(10**6), {})


def test_quota_counts_each_owners_data_until_it_is_deleted(database, enqueue, table):
    enqueue(), enqueue()
    complete_run(database, claim_next_run(database, 600), OUTCOME, quota=1_500_000)
    with pytest.raises(QuotaExceeded, match="1,500,000"):
        complete_run(database, claim_next_run(database, 600), OUTCOME, quota=1_500_000)
    limits = {"max_storage_bytes": 10**6}
    with pytest.raises(QuotaExceeded):
        enqueue(limits=limits)
    with pytest.raises(QuotaExceeded):
        get_or_add_dataset(database, "lab", "second", table, quota=10**6)
    assert enqueue(owner="other", limits=limits)

    deletion.prune_draws(database, days=0)
    assert enqueue(limits=limits)
    assert get_or_add_dataset(database, "lab", "second", table, quota=10**6)


@pytest.mark.parametrize("resource", ["datasets", "runs"])
def test_page_ends_early_by_size(database, enqueue, table, monkeypatch, resource):
    if resource == "runs":
        ids, list_items, options = [enqueue() for _ in range(5)], list_runs, RunFilter
    else:
        ids = [get_or_add_dataset(database, "lab", name, table) for name in "abcde"]
        list_items, options = list_datasets, Pagination
    with database.connect() as connection:
        size = connection.scalar(select(getattr(schema, resource).c.json_size))
    monkeypatch.setattr(pagination, "MAX_PAGE_BYTES", 2 * size)
    pages = [list_items(database, "lab", options())]
    while pages[-1].next:
        pages.append(list_items(database, "lab", options(cursor=pages[-1].next)))
    assert [len(page.items) for page in pages] == [2, 2, 1]
    assert [item.id for page in pages for item in page.items] == ids[::-1]


def test_interrupted_deletion_is_invisible_and_is_completed_later(database, enqueue, monkeypatch):
    id = enqueue()
    claim = claim_next_run(database, 600)
    complete_run(database, claim, OUTCOME)
    with monkeypatch.context() as patch:
        patch.setattr(deletion, "purge_hidden_rows", lambda _: None)
        deletion.delete_dataset(database, "lab", claim.dataset_id, cascade=True)
    with pytest.raises(NotFound):
        get_run(database, "lab", id)
    assert list_datasets(database, "lab", Pagination()).items == []

    deletion.purge_hidden_rows(database)
    with database.connect() as connection:
        for table in schema.datasets, schema.dataset_blocks, schema.runs, schema.draw_blocks:
            assert connection.scalar(select(func.count()).select_from(table)) == 0


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_deletion_during_a_backup_does_not_wait_for_it(database, enqueue, tmp_path):
    id = enqueue(tags=["confidential"])
    with ThreadPoolExecutor(1) as pool, closing(sqlite3.connect(tmp_path / "raid.db")) as backup:
        backup.execute("BEGIN")
        backup.execute("SELECT * FROM runs").fetchall()
        pool.submit(deletion.delete_run, database, "lab", id).result(timeout=20)
        assert pool.submit(enqueue).result(timeout=20)
        assert database.is_checkpoint_pending
    database.checkpoint(timeout_ms=0)
    assert not database.is_checkpoint_pending
    assert not any(b"confidential" in path.read_bytes() for path in tmp_path.iterdir())
