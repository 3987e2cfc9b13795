"""Every change of a run's status.

    queued -> running -> succeeded | failed        queued | running -> cancelled
    running -> queued, when the worker releases the run or its lease expires

A claim increments `attempt`, the fencing token: a worker's write applies only while `attempt` is
unchanged and the run is `running`. So a worker that resumes after its lease expired has no effect.

A parent is locked before its children. Its children are deleted when it reaches any final status,
which stops their workers.
"""

from typing import Any, NamedTuple

import structlog
from sqlalchemy import ColumnElement, Connection, and_, delete, select, update

from raid_store.capacity import check_capacity
from raid_store.database import Database, DatabaseTime
from raid_store.fan_out import advance_parent, parse_piece_index, start_parent
from raid_store.metrics import MetricEvent, build_wait_event, record_events
from raid_store.results import SerializedOutcome, write_outcome
from raid_store.runs import UNFINISHED_STATUSES, RunError, Status, get_run
from raid_store.scheduling import ClaimPolicy, measure_active_seconds, select_next_run
from raid_store.schema import runs

MAX_LOST_ATTEMPTS = 3

log = structlog.get_logger()

_IS_LEASE_EXPIRED = runs.c.lease_expires_at < DatabaseTime()


class Claim(NamedTuple):
    """One attempt at one run."""

    id: str
    attempt: int
    parent_id: str | None
    owner: str
    dataset_id: str

    @property
    def root_id(self) -> str:
        """The id of the top-level run."""
        return self.parent_id or self.id

    @property
    def piece_index(self) -> int | None:
        """The index of the piece that the run computes; None if it computes a result."""
        return parse_piece_index(self.id, self.parent_id)

    @property
    def is_final_child(self) -> bool:
        return self.parent_id is not None and self.piece_index is None

    @property
    def is_current(self) -> ColumnElement[bool]:
        return and_(
            runs.c.id == self.id, runs.c.attempt == self.attempt, runs.c.status == "running"
        )


_CLAIM_COLUMNS = [runs.c[field] for field in Claim._fields]


def claim_next_run(
    database: Database, lease_seconds: float, policy: ClaimPolicy | None = None
) -> Claim | None:
    """Start the first run in the queue that `policy` allows, if the worker has memory for it."""
    policy = policy or ClaimPolicy()
    next_id = select_next_run(policy.max_running_runs).scalar_subquery()
    statement = (
        update(runs)
        .where(runs.c.id == next_id, policy.fits_memory)
        .values(status="running", attempt=runs.c.attempt + 1, started_at=DatabaseTime())
        .values(stage="prepare", worker_id=policy.worker_id)
        .values(lease_expires_at=DatabaseTime(lease_seconds))
        .returning(runs.c.created_at, runs.c.started_at, *_CLAIM_COLUMNS)
    )
    with database.transaction(lock=policy.lock_name) as connection:
        row = connection.execute(statement).one_or_none()
    if row is None:
        return None
    if row.parent_id:
        with database.connect() as connection:
            start_parent(connection, row.parent_id)
    if row.attempt == 1:
        record_events(database, build_wait_event((row.started_at - row.created_at).total_seconds()))
    return Claim(*row[2:])


def renew_lease(
    database: Database, claim: Claim, lease_seconds: float, stage: str, fraction: float
) -> bool:
    """Extend the lease and record progress. Return False if the claim is no longer current."""
    set_progress = update(runs).values(stage=stage, fraction=fraction)
    renewal = set_progress.values(lease_expires_at=DatabaseTime(lease_seconds))
    with database.connect() as connection:
        is_current = connection.execute(renewal.where(claim.is_current)).rowcount == 1
        if is_current and claim.is_final_child:
            is_running_parent = runs.c.id == claim.parent_id, runs.c.status == "running"
            connection.execute(set_progress.where(*is_running_parent))
    return is_current


def complete_run(
    database: Database, claim: Claim, serialized: SerializedOutcome, quota: int | None = None
) -> None:
    """Store the result or the piece, and end its run, in one transaction."""
    is_piece = claim.piece_index is not None
    id = claim.id if is_piece else claim.root_id
    with database.transaction() as connection:
        if not _lock_claim(connection, claim):
            return
        check_capacity(connection, claim.owner, serialized.size, quota)
        write_outcome(connection, id, serialized)
        _end_run(connection, id, "succeeded")
        if is_piece:
            advance_parent(connection, claim.root_id)
    record_events(
        database, *(MetricEvent("stage", *timing) for timing in serialized.timings.items())
    )
    if not is_piece:
        _record_run_end(database, claim.root_id, "succeeded")


def fail_run(
    database: Database, claim: Claim, error: RunError, *conditions: ColumnElement[bool]
) -> None:
    """Fail the top-level run, if the claim is current and `conditions` hold."""
    with database.transaction() as connection:
        has_ended = _lock_claim(connection, claim, *conditions) and _end_run(
            connection, claim.root_id, "failed", error
        )
    if has_ended:
        _record_run_end(database, claim.root_id, "failed", error)


def release_run(database: Database, claim: Claim) -> None:
    """Requeue the run at shutdown, in the same round and without counting a lost attempt."""
    _requeue_run(database, claim, "handed_back", runs.c.lost_attempts)


def cancel_run(database: Database, owner: str, id: str) -> None:
    """Cancel the run, unless it has already ended."""
    _end_without_claim(database, get_run(database, owner, id).id, "cancelled")


def recover_lost_runs(database: Database) -> None:
    """Requeue runs whose lease has expired; fail those that reach `MAX_LOST_ATTEMPTS`."""
    expired_query = select(runs.c.lost_attempts, *_CLAIM_COLUMNS).where(
        runs.c.status == "running", _IS_LEASE_EXPIRED
    )
    with database.connect() as connection:
        rows = connection.execute(expired_query).all()
    for row in rows:
        claim, lost_count = Claim(*row[1:]), row.lost_attempts + 1
        if lost_count < MAX_LOST_ATTEMPTS:
            _requeue_run(database, claim, "lost", lost_count, _IS_LEASE_EXPIRED)
        else:
            detail = (
                f"the run's worker crashed or stopped responding on {lost_count} attempts; "
                "the run may need more memory than a worker has"
            )
            error = RunError(code="worker_lost", detail=detail, fault="service")
            fail_run(database, claim, error, _IS_LEASE_EXPIRED)


def enforce_deadlines(database: Database) -> None:
    """Fail overdue runs. A parent's deadline counts only the time in which a child was running."""
    overdue_query = select(runs.c.id, runs.c.deadline_seconds, runs.c.children).where(
        runs.c.status == "running",
        runs.c.parent_id.is_(None),
        runs.c.started_at < DatabaseTime(-runs.c.deadline_seconds),
    )
    with database.connect() as connection:
        rows = [
            row
            for row in connection.execute(overdue_query).all()
            if not row.children or measure_active_seconds(connection, row.id) > row.deadline_seconds
        ]
    for id, seconds, _ in rows:
        detail = f"the run passed its deadline of {seconds:g} s; allow more, or ask for less work"
        error = RunError(code="deadline_exceeded", detail=detail, fault="user")
        _end_without_claim(database, id, "failed", error)


def _lock_claim(connection: Connection, claim: Claim, *conditions: ColumnElement[bool]) -> bool:
    """Lock the claimed run and its parent. Return whether the claim is current."""
    lock_query = select(runs.c.id).with_for_update()
    if claim.parent_id:
        connection.execute(lock_query.where(runs.c.id == claim.parent_id))
    return connection.scalar(lock_query.where(claim.is_current, *conditions)) is not None


def _end_run(
    connection: Connection, id: str, status: Status, error: RunError | None = None
) -> bool:
    statement = (
        update(runs)
        .where(runs.c.id == id, runs.c.status.in_(UNFINISHED_STATUSES))
        .values(status=status, finished_at=DatabaseTime(), lease_expires_at=None)
        .values(error=error.model_dump() if error else None)
    )
    if status == "succeeded":
        statement = statement.values(stage="done", fraction=1)
    has_ended = connection.execute(statement).rowcount == 1
    connection.execute(delete(runs).where(runs.c.parent_id == id))
    return has_ended


def _end_without_claim(
    database: Database, id: str, status: Status, error: RunError | None = None
) -> None:
    with database.transaction() as connection:
        has_ended = _end_run(connection, id, status, error)
    if has_ended:
        _record_run_end(database, id, status, error)


def _requeue_run(
    database: Database,
    claim: Claim,
    reason: str,
    lost_attempts: Any,
    *conditions: ColumnElement[bool],
) -> None:
    statement = (
        update(runs)
        .where(claim.is_current, *conditions)
        .values(status="queued", stage="queued", fraction=0, lost_attempts=lost_attempts)
        .values(started_at=None, lease_expires_at=None)
    )
    with database.connect() as connection:
        is_requeued = connection.execute(statement).rowcount == 1
    if is_requeued:
        log.warning("run requeued", run_id=claim.root_id, attempt=claim.attempt, reason=reason)
        record_events(database, MetricEvent("retry", reason))


def _record_run_end(
    database: Database, id: str, status: Status, error: RunError | None = None
) -> None:
    # Only the code is logged, because an error's detail may quote a cell.
    log.info("run ended", run_id=id, status=status, code=error.code if error else None)
    record_events(database, MetricEvent("ended", status))
