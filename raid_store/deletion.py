"""Deletion in two steps: one transaction hides the rows, and small ones then purge them.

SQLite logs every page that a transaction erases, so deleting in one transaction would need more
free space than the data occupies. Any later purge completes one that was interrupted.
"""

from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    Table,
    delete,
    func,
    select,
    tuple_,
    update,
)

from raid_store.blobs import BLOCK_BYTES
from raid_store.database import Database, DatabaseTime
from raid_store.datasets import select_dataset_ids
from raid_store.errors import Conflict
from raid_store.pagination import get_row
from raid_store.runs import UNFINISHED_STATUSES, select_runs
from raid_store.schema import dataset_blocks, datasets, draw_blocks, results, runs

_NO_OWNER = ""
"""The owner of hidden rows, which no key can have."""
_HIDDEN_VALUES = {"owner": _NO_OWNER, "idempotency_key": None}


def delete_dataset(database: Database, owner: str, id: str, cascade: bool) -> None:
    """Delete the dataset. A worker that uses it stops at its next heartbeat and stores nothing."""
    is_dependent_run = (
        (runs.c.dataset_id == id) & (runs.c.owner == owner) & runs.c.parent_id.is_(None)
    )
    with database.transaction() as connection:
        get_row(connection, "dataset", select_dataset_ids(owner).with_for_update(), id)
        run_count = connection.scalar(select(func.count()).where(is_dependent_run))
        if run_count and not cascade:
            detail = f"the dataset has {run_count} run(s); add ?cascade=true to delete them with it"
            raise Conflict("dataset_has_runs", detail)
        _hide_runs(connection, is_dependent_run)
        connection.execute(update(datasets).where(datasets.c.id == id).values(_HIDDEN_VALUES))
    purge_hidden_rows(database)


def delete_run(database: Database, owner: str, id: str) -> None:
    """Delete the run with its children, result and draws, which stops any worker on it."""
    with database.transaction() as connection:
        get_row(connection, "run", select_runs(owner), id)
        _hide_runs(connection, runs.c.id == id)
    purge_hidden_rows(database)


def prune_draws(database: Database, days: float, dry_run: bool = False) -> list[int]:
    """Delete the draws of runs that ended over `days` ago, and return their sizes in bytes."""
    expired_query = (
        select(results.c.id, results.c.draws_size)
        .join(runs)
        .where(
            runs.c.finished_at <= DatabaseTime(-days * 86400),
            results.c.draws_size.is_not(None),
            results.c.draws_pruned_at.is_(None),
        )
    )
    with database.connect() as connection:
        rows = connection.execute(expired_query).all()
    if not dry_run:
        mark_pruned = update(results).values(draws_pruned_at=DatabaseTime())
        with database.connect() as connection:
            for id, _ in rows:
                connection.execute(mark_pruned.where(results.c.id == id))
        pruned_ids = select(results.c.id).where(results.c.draws_pruned_at.is_not(None))
        _delete_blobs(database, draw_blocks, pruned_ids)
        purge_hidden_rows(database)
    return [size for _, size in rows]


def purge_hidden_rows(database: Database) -> None:
    run_ids = select(runs.c.id).where(runs.c.owner == _NO_OWNER)
    dataset_ids = select_dataset_ids(_NO_OWNER)
    _delete_blobs(database, draw_blocks, run_ids)
    _delete_blobs(database, dataset_blocks, dataset_ids)
    run_size = runs.c.json_size + func.coalesce(func.length(results.c.body), 0)
    _delete_in_batches(database, runs, run_ids.add_columns(run_size).outerjoin(results))
    dataset_size = datasets.c.json_size + func.coalesce(func.length(datasets.c.description), 0)
    _delete_in_batches(database, datasets, dataset_ids.add_columns(dataset_size))
    database.checkpoint()


def _hide_runs(connection: Connection, condition: ColumnElement[bool]) -> None:
    """Hide top-level runs. Unfinished ones have no draws, and are deleted with their children."""
    connection.execute(delete(runs).where(condition, runs.c.status.in_(UNFINISHED_STATUSES)))
    connection.execute(update(runs).where(condition).values(_HIDDEN_VALUES))


def _delete_blobs(database: Database, table: Table, ids: Select[*tuple[Any, ...]]) -> None:
    sizes = select(table.c.id, table.c.position, func.length(table.c.data))
    _delete_in_batches(database, table, sizes.where(table.c.id.in_(ids)))


def _delete_in_batches(database: Database, table: Table, query: Select[*tuple[Any, ...]]) -> None:
    """Delete about `BLOCK_BYTES` per transaction. `query` selects (*primary key, size) rows."""
    with database.connect() as connection:
        rows = list(connection.execute(query))
    while rows:
        keys, batch_size = list[tuple[Any, ...]](), 0
        while rows and batch_size < BLOCK_BYTES and len(keys) < 200:
            *key, size = rows.pop()
            keys.append(tuple(key))
            batch_size += size
        # The first condition lets SQLite use the index, which it does not for row values.
        is_in_batch = table.c.id.in_({key[0] for key in keys}), tuple_(*table.primary_key).in_(keys)
        with database.transaction(lock="purge") as connection:
            connection.execute(delete(table).where(*is_in_batch))
