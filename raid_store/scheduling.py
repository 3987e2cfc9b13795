"""Which queued run starts next: round-robin order, owners' caps and workers' memory budgets."""

from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, func, or_, select, true

from raid_store.database import Database, DatabaseTime
from raid_store.schema import runs

_running = runs.alias("running_runs")
_IS_EXECUTING = (_running.c.status == "running") & (_running.c.children == 0)


class ClaimPolicy(NamedTuple):
    worker_id: str | None = None
    """Shared by the processes of one worker."""
    max_memory_bytes: int | None = None
    """The limit on the sum of the memory estimates of that worker's runs."""
    max_running_runs: int | None = None
    """The limit on each owner's running runs, over all workers. A child run counts as one."""

    @property
    def lock_name(self) -> str:
        """Claims that count the same runs are serialized, so that they cannot exceed a limit."""
        return "claim" if self.max_running_runs else f"claim by {self.worker_id}"

    @property
    def fits_memory(self) -> ColumnElement[bool]:
        """An idle worker accepts any run. No run overtakes one that is waiting for memory."""
        if self.max_memory_bytes is None:
            return true()
        reserved_bytes = (
            select(func.sum(_running.c.memory_bytes))
            .where(_IS_EXECUTING, _running.c.worker_id == self.worker_id)
            .scalar_subquery()
        )
        return or_(
            reserved_bytes.is_(None), runs.c.memory_bytes + reserved_bytes <= self.max_memory_bytes
        )


def select_next_run(max_running_runs: int | None) -> Select[*tuple[Any, ...]]:
    query = select(runs.c.id).where(_build_claimable_condition(max_running_runs))
    return query.order_by(runs.c.turn, runs.c.id).limit(1).with_for_update(skip_locked=True)


def count_claimable_runs(database: Database, max_running_runs: int | None = None) -> int:
    query = select(func.count()).where(_build_claimable_condition(max_running_runs))
    with database.connect() as connection:
        return connection.execute(query).scalar_one()


def _build_claimable_condition(max_running_runs: int | None) -> ColumnElement[bool]:
    condition = (runs.c.status == "queued") & (runs.c.children == 0)
    if max_running_runs is None:
        return condition
    capped_owners = (
        select(_running.c.owner)
        .where(_IS_EXECUTING)
        .group_by(_running.c.owner)
        .having(func.count() >= max_running_runs)
    )
    return condition & runs.c.owner.not_in(capped_owners)


def measure_active_seconds(connection: Connection, parent_id: str) -> float:
    """Return the length of the union of the intervals in which the run's children were running."""
    query = (
        select(runs.c.started_at, func.coalesce(runs.c.finished_at, DatabaseTime()))
        .where(runs.c.parent_id == parent_id, runs.c.started_at.is_not(None))
        .order_by(runs.c.started_at)
    )
    seconds, covered_until = 0.0, None
    for start, end in connection.execute(query):
        start = max(start, covered_until or start)
        covered_until = max(start, end)
        seconds += (covered_until - start).total_seconds()
    return seconds
