"""Counters for the metrics, stored in the database because workers serve no HTTP."""

from contextlib import suppress
from math import inf
from typing import Any, Literal, NamedTuple

from sqlalchemy import func, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import SQLAlchemyError

from raid_store.database import Database, DatabaseTime
from raid_store.schema import runs, tallies

WAIT_BUCKETS = (0.1, 1.0, 10.0, 60.0, 600.0, 3600.0, inf)


class MetricEvent(NamedTuple):
    name: Literal["wait", "stage", "retry", "ended"]
    label: str
    seconds: float = 0.0


class MetricTotals(NamedTuple):
    queued_count: int
    running_count: int
    max_wait_seconds: float
    """Seconds since the oldest run still queued was submitted."""
    counters: dict[tuple[str, str], tuple[int, float]]
    """The number of events and their seconds, by name and label."""

    def get_counter(self, name: str, label: str) -> tuple[int, float]:
        return self.counters.get((name, label), (0, 0.0))


def build_wait_event(seconds: float) -> MetricEvent:
    return MetricEvent(
        "wait", str(next(bound for bound in WAIT_BUCKETS if seconds <= bound)), seconds
    )


def record_events(database: Database, *events: MetricEvent) -> None:
    """Increment counters, ignoring database errors. Call it outside any transaction."""
    if not events:
        return
    # Sorted, so that two statements never lock the same rows in opposite orders.
    rows = [event._asdict() | {"events": 1} for event in sorted(events)]
    statement: Any = (sqlite if database.is_sqlite else postgresql).insert(tallies).values(rows)
    sums = {
        column: tallies.c[column] + statement.excluded[column] for column in ("events", "seconds")
    }
    with suppress(SQLAlchemyError), database.connect() as connection:
        connection.execute(
            statement.on_conflict_do_update(index_elements=["name", "label"], set_=sums)
        )


def read_totals(database: Database) -> MetricTotals:
    """Read the counters and the queue's gauges, which count child runs and not their parents."""
    is_queued, is_running = runs.c.status == "queued", runs.c.status == "running"
    gauge_query = select(
        func.count().filter(is_queued),
        func.count().filter(is_running),
        func.min(runs.c.created_at).filter(is_queued),
        DatabaseTime(),
    ).where(is_queued | is_running, runs.c.children == 0)
    with database.connect() as connection:
        queued_count, running_count, oldest_created_at, now = connection.execute(gauge_query).one()
        rows = connection.execute(select(tallies)).all()
    sums = {(row.name, row.label): (row.events, row.seconds) for row in rows}
    return MetricTotals(
        queued_count, running_count, (now - (oldest_created_at or now)).total_seconds(), sums
    )
