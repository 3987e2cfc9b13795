"""Run submission: validation, round-robin queueing and idempotency."""

import hashlib
import json
import math
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from sqlalchemy import Connection, func, select

from raid_engine import InputError, Spec
from raid_engine.methods.cost import check_cost, estimate_cost
from raid_engine.methods.dispatch import prepare_study
from raid_engine.methods.registry import count_pieces
from raid_store.capacity import check_capacity, measure_json
from raid_store.database import Database
from raid_store.datasets import load_table, select_dataset_ids
from raid_store.errors import QueueFull
from raid_store.fan_out import INSERT_QUEUED_RUN, insert_pieces
from raid_store.idempotency import RequestIdentity, find_replayed_id
from raid_store.pagination import get_row
from raid_store.results import open_draws
from raid_store.runs import Run, Tags, get_run
from raid_store.schema import generate_id, runs
from raid_store.settings import Settings


class Submission(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    dataset_id: str | None = None
    """Only `predict` may leave it out: it uses the dataset of `from_run`."""
    spec: Spec
    tags: Tags = []
    """A list of strings, or an object of strings, to filter by."""
    deadline_seconds: float | None = Field(None, ge=0.001)
    """The run fails if it is still going this long after it started."""

    @model_validator(mode="after")
    def _check_data_source(self) -> Self:
        if self.spec.method == "predict" and self.spec.from_run is None:
            raise ValueError("method 'predict' needs `from_run`")
        if self.spec.method != "predict" and self.dataset_id is None:
            raise ValueError("`dataset_id` is required")
        return self

    @model_validator(mode="after")
    def _check_serializable(self) -> Self:
        try:
            self.model_dump_json()
        except ValueError:  # JSON can encode a lone surrogate; UTF-8 cannot
            raise ValueError("some text is not valid Unicode") from None
        return self

    def compute_digest(self) -> str:
        canonical = json.dumps(self.model_dump(exclude_defaults=True), sort_keys=True)
        return hashlib.sha256(canonical.encode()).hexdigest()


def enqueue_run(
    database: Database,
    settings: Settings,
    owner: str,
    request: Submission,
    idempotency_key: str | None = None,
) -> str:
    """Queue a run and return its id, or the id of the run that `idempotency_key` created."""
    identity = (
        RequestIdentity(idempotency_key, request.compute_digest()) if idempotency_key else None
    )
    # Checked before validation, which a replay or a full queue skips, and again under the lock.
    with database.connect() as connection:
        if existing_id := _find_replay_or_check_queue(connection, settings, owner, identity):
            return existing_id
    values = _build_run_values(database, settings, owner, request)
    values |= identity._asdict() if identity else {}
    with database.transaction(lock=f"owner {owner}") as connection:
        if existing_id := _find_replay_or_check_queue(connection, settings, owner, identity):
            return existing_id
        locked_datasets = select_dataset_ids(owner).with_for_update(read=True, key_share=True)
        get_row(connection, "dataset", locked_datasets, values["dataset_id"])
        check_capacity(connection, owner, values["json_size"], settings.max_storage_bytes)
        queue_round = _compute_queue_round(connection, owner)
        connection.execute(INSERT_QUEUED_RUN, values | {"turn": queue_round})
        insert_pieces(connection, values["id"], values["children"])
    return values["id"]


def _find_replay_or_check_queue(
    connection: Connection, settings: Settings, owner: str, identity: RequestIdentity | None
) -> str | None:
    """Return the id of the run that `identity` created, or check the queue's limit."""
    count_query = select(func.count()).where(
        runs.c.owner == owner, runs.c.status == "queued", runs.c.parent_id.is_(None)
    )
    # Counted first, so that a concurrent duplicate that fills the queue is found below.
    queued_count = connection.execute(count_query).scalar_one()
    if existing_id := find_replayed_id(connection, runs, owner, identity):
        return existing_id
    if queued_count >= settings.max_queued_runs:
        detail = f"{queued_count} of your runs are queued, which is the limit; wait, or cancel some"
        raise QueueFull("queue_full", detail)
    return None


def _build_run_values(
    database: Database, settings: Settings, owner: str, request: Submission
) -> dict[str, Any]:
    """Check the spec against its table and the limits, and return the values of the run's row."""
    source = _get_source_run(database, owner, request)
    dataset_id = source.dataset_id if source else request.dataset_id or ""
    table = load_table(database, owner, dataset_id)
    study = prepare_study(table, request.spec, source.spec if source else None)
    cost = estimate_cost(study, settings.threads, table)
    check_cost(cost, settings.max_work_hours, settings.max_memory_bytes)
    spec, piece_count = study.spec.model_dump(mode="json"), count_pieces(study)
    return {
        "id": generate_id(),
        "owner": owner,
        "dataset_id": dataset_id,
        "children": piece_count if piece_count > 1 else 0,
        "spec": spec,
        "tags": request.tags,
        "json_size": measure_json(spec, request.tags),
        "memory_bytes": round(cost.memory),
        "deadline_seconds": min(request.deadline_seconds or math.inf, settings.deadline_seconds),
    }


def _get_source_run(database: Database, owner: str, request: Submission) -> Run | None:
    if request.spec.from_run is None:
        return None
    source = get_run(database, owner, request.spec.from_run)
    open_draws(database, owner, source.id)
    if request.dataset_id not in (None, source.dataset_id):
        detail = f"`from_run` was fitted to dataset {source.dataset_id!r}; leave `dataset_id` out"
        raise InputError("wrong_dataset", detail)
    return source


def _compute_queue_round(connection: Connection, owner: str) -> int:
    """Return the round-robin round after the owner's last queued run, or else the current one."""
    is_queued = runs.c.status == "queued"
    owner_next_round = select(func.max(runs.c.turn) + 1).where(is_queued, runs.c.owner == owner)
    current_round = select(func.min(runs.c.turn)).where(is_queued)
    queue_round = func.coalesce(
        owner_next_round.scalar_subquery(), current_round.scalar_subquery(), 0
    )
    return connection.execute(select(queue_round)).scalar_one()
