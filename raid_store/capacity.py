"""Storage limits: each owner's quota, and the space that SQLite needs in order to delete."""

import json
import shutil
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, case, func, select

from raid_store.errors import QuotaExceeded, StorageFull
from raid_store.schema import datasets, results, runs

DISK_RESERVE_BYTES = 64 * 2**20
"""Kept free for deletions and status changes; a quarter of the disk if that is less."""


def measure_json(*values: Any) -> int:
    """Return the size in bytes of these values of JSON columns."""
    return sum(len(json.dumps(value)) for value in values)


def check_capacity(connection: Connection, owner: str, size: int, quota: int | None) -> None:
    """Raise StorageFull or QuotaExceeded unless `owner` may store `size` more bytes."""
    if not has_disk_space(connection, size):
        raise StorageFull(size)
    if quota is not None and (usage := _measure_usage(connection, owner)) + size > quota:
        detail = (
            f"storing {size:,} more bytes would exceed your quota of {quota:,}, "
            f"of which {usage:,} are used; delete datasets or runs"
        )
        raise QuotaExceeded("quota_exceeded", detail)


def has_disk_space(connection: Connection, size: int) -> bool:
    """Return whether writing `size` bytes leaves the reserve free. Always true on Postgres.

    SQLite writes them twice: to its log, and at the next checkpoint to the main file.
    """
    if connection.dialect.name != "sqlite":
        return True
    path = Path(connection.engine.url.database or "")
    query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    pending_size = max(0, connection.exec_driver_sql(query).scalar_one() - path.stat().st_size)
    disk = shutil.disk_usage(path)
    return disk.free - pending_size - 2 * size >= min(DISK_RESERVE_BYTES, disk.total // 4)


def _measure_usage(connection: Connection, owner: str) -> int:
    """Return the bytes of the owner's datasets, runs, results and draws."""
    draws_size = case((results.c.draws_pruned_at.is_(None), results.c.draws_size))
    dataset_sizes = select(
        func.sum(datasets.c.size + datasets.c.json_size),
        func.sum(func.length(datasets.c.description)),
    )
    run_sizes = select(
        func.sum(runs.c.json_size), func.sum(func.length(results.c.body)), func.sum(draws_size)
    ).select_from(runs.outerjoin(results))
    queries = dataset_sizes.where(datasets.c.owner == owner), run_sizes.where(runs.c.owner == owner)
    return sum(int(size or 0) for query in queries for size in connection.execute(query).one())
