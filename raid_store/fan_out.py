"""The rows of a divided run: a parent, a child for each piece, and then a final child.

The final child is inserted when the last piece is stored. It runs the method on the pieces, and
its outcome is stored as the parent's. Children use the parent's spec, so their rows are small.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, case, func, insert, select, update

from raid_engine.methods.registry import get_fan_out
from raid_store.database import Database, DatabaseTime
from raid_store.schema import results, runs

_FINAL_SUFFIX = "final"
_INHERITED_COLUMNS = "owner", "dataset_id", "deadline_seconds", "memory_bytes", "turn"

INSERT_QUEUED_RUN = insert(runs).values(
    status="queued",
    stage="queued",
    fraction=0,
    attempt=0,
    lost_attempts=0,
    created_at=DatabaseTime(),
)


class Pieces(NamedTuple):
    contents: tuple[bytes, ...] = ()
    seconds: float = 0.0
    """The sum of their wall times."""


def parse_piece_index(id: str, parent_id: str | None) -> int | None:
    """Return the index of the piece that run `id` computes; None if it computes a result."""
    suffix = id.removeprefix(parent_id) if parent_id else _FINAL_SUFFIX
    return None if suffix == _FINAL_SUFFIX else int(suffix)


def insert_pieces(connection: Connection, parent_id: str, piece_count: int) -> None:
    """Queue the pieces in consecutive rounds, so that other owners' runs start between them."""
    if piece_count:
        _insert_children(connection, parent_id, [f"{index:06}" for index in range(piece_count)])


def start_parent(connection: Connection, id: str) -> None:
    """Mark a queued parent as running, in the stage that its method's fan-out names."""
    is_queued_parent = (runs.c.id == id) & (runs.c.status == "queued")
    if spec := connection.scalar(select(runs.c.spec).where(is_queued_parent)):
        statement = update(runs).values(status="running", attempt=1, started_at=DatabaseTime())
        stage = get_fan_out(spec["method"]).stage
        connection.execute(statement.where(is_queued_parent).values(stage=stage))


def advance_parent(connection: Connection, id: str) -> None:
    """Record the fraction of a locked parent's pieces that are stored. At 1, queue the final child.

    That child has the parent's round, so it does not wait behind later submissions.
    """
    piece_count = connection.execute(select(runs.c.children).where(runs.c.id == id)).scalar_one()
    count_query = select(func.count()).where(runs.c.parent_id == id, runs.c.status == "succeeded")
    stored_count = connection.execute(count_query).scalar_one()
    progress = update(runs).where(runs.c.id == id).values(fraction=stored_count / piece_count)
    connection.execute(progress)
    if stored_count == piece_count:
        _insert_children(connection, id, [_FINAL_SUFFIX])


def build_fraction_column() -> ColumnElement[float]:
    """Return a run's fraction, which for a parent includes the done part of its running pieces.

    That part is added on reading, so that no piece's heartbeat waits for the parent's lock.
    """
    children = runs.alias("child_runs")
    running_sum = select(func.coalesce(func.sum(children.c.fraction), 0)).where(
        children.c.parent_id == runs.c.id,
        children.c.id != runs.c.id + _FINAL_SUFFIX,
        children.c.status == "running",
        children.c.stage == runs.c.stage,
    )
    running_part = case(
        (runs.c.children > 0, running_sum.scalar_subquery() / runs.c.children), else_=0
    )
    return (runs.c.fraction + running_part).label("fraction")


def load_pieces(database: Database, parent_id: str) -> Pieces:
    query = select(results.c.body, runs.c.started_at, runs.c.finished_at).join(runs)
    with database.connect() as connection:
        rows = connection.execute(
            query.where(runs.c.parent_id == parent_id).order_by(runs.c.id)
        ).all()
    seconds = sum((row.finished_at - row.started_at).total_seconds() for row in rows)
    return Pieces(tuple(row.body for row in rows), seconds)


def _insert_children(connection: Connection, parent_id: str, suffixes: Sequence[str]) -> None:
    query = select(*(runs.c[name] for name in _INHERITED_COLUMNS)).where(runs.c.id == parent_id)
    parent = connection.execute(query).one()
    values: dict[str, Any] = {"parent_id": parent_id, "children": 0, "spec": {}, "tags": []}
    rows = [
        parent._asdict() | values | {"id": parent_id + suffix, "turn": parent.turn + index}
        for index, suffix in enumerate(suffixes)
    ]
    connection.execute(INSERT_QUEUED_RUN, rows)
