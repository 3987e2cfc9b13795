"""Queries of top-level runs. Their status changes only in `transitions`."""

from collections.abc import Collection
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, model_validator
from sqlalchemy import (
    ColumnElement,
    Select,
    bindparam,
    case,
    exists,
    func,
    literal,
    select,
    tuple_,
)

from raid_engine import Spec
from raid_store.database import Database
from raid_store.fan_out import build_fraction_column
from raid_store.pagination import Label, Page, Pagination, get_row, read_page
from raid_store.schema import ID_PATTERN, runs

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
UNFINISHED_STATUSES = ("queued", "running")

Tags = Annotated[
    Annotated[list[Label], Field(max_length=50), Tag("list")]
    | Annotated[dict[Label, Label], Field(max_length=50), Tag("object")],
    Discriminator(lambda tags: "object" if isinstance(tags, dict) else "list"),
]


class Progress(BaseModel):
    """The stage, and the fraction of that stage that is done."""

    stage: str
    fraction: float


class RunError(BaseModel):
    """Why a run failed. If the `fault` is the user's, the same request would fail again."""

    code: str
    detail: str
    fault: Literal["user", "service"]


class Run(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    id: str
    dataset_id: str
    status: Status
    progress: Progress
    queue_position: int | None
    """While queued: 1 for the run that starts next."""
    attempt: int
    """How many times a worker has started it."""
    spec: Spec
    """With every default and the seed filled in."""
    tags: list[str] | dict[str, str]
    deadline_seconds: float
    error: RunError | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @model_validator(mode="before")
    @classmethod
    def _nest_progress(cls, row: dict[str, Any]) -> dict[str, Any]:
        return {"progress": row, **row}


class RunFilter(Pagination):
    status: list[Status] = []
    """Only runs that have one of these."""
    dataset_id: str | None = Field(None, pattern=ID_PATTERN)
    dataset: str | None = Field(None, pattern=ID_PATTERN)
    """The same as `dataset_id`."""
    tag: list[Label] = Field([], max_length=50)
    """Only runs that have every one. Tags that are an object match NAME, NAME=VALUE, NAME:VALUE."""


_preceding_runs = runs.alias("preceding_runs")
_queue_position = select(func.count() + 1).where(
    _preceding_runs.c.status == "queued",
    _preceding_runs.c.children == 0,
    tuple_(_preceding_runs.c.turn, _preceding_runs.c.id) < tuple_(runs.c.turn, runs.c.id),
)
_TOP_LEVEL_RUNS = select(
    *(column for column in runs.c if column is not runs.c.fraction),
    build_fraction_column(),
    case((runs.c.status == "queued", _queue_position.scalar_subquery())).label("queue_position"),
).where(runs.c.parent_id.is_(None))
_HAS_REQUESTED_ID = runs.c.id.in_(bindparam("ids", expanding=True))
_RUNS_BY_ID = _TOP_LEVEL_RUNS.where(_HAS_REQUESTED_ID)
_UNFINISHED_BY_ID = select(runs.c.id, runs.c.status).where(
    _HAS_REQUESTED_ID, runs.c.status.in_(UNFINISHED_STATUSES)
)


def select_runs(owner: str) -> Select[*tuple[Any, ...]]:
    return _TOP_LEVEL_RUNS.where(runs.c.owner == owner)


def get_run(database: Database, owner: str, id: str) -> Run:
    with database.connect() as connection:
        return Run.model_validate(get_row(connection, "run", select_runs(owner), id)._asdict())


def load_definition(database: Database, id: str) -> tuple[dict[str, Any], int]:
    """Return the stored spec of a top-level run, and its number of pieces (0 if undivided)."""
    with database.connect() as connection:
        row = get_row(connection, "run", select(runs.c.id, runs.c.spec, runs.c.children), id)
    return row.spec, row.children


def get_runs(database: Database, keys: Collection[tuple[str, str]]) -> dict[tuple[str, str], Run]:
    """Return the runs with these (owner, id) keys, in one query."""
    with database.connect() as connection:
        rows = connection.execute(_RUNS_BY_ID, {"ids": [id for _, id in keys]}).all()
    return {(row.owner, row.id): Run.model_validate(row._asdict()) for row in rows}


def get_unfinished_statuses(database: Database, ids: Collection[str]) -> dict[str, Status]:
    with database.connect() as connection:
        rows = connection.execute(_UNFINISHED_BY_ID, {"ids": list(ids)})
        return {row.id: row.status for row in rows}


def list_runs(database: Database, owner: str, run_filter: RunFilter) -> Page[Run]:
    query = select_runs(owner)
    if run_filter.status:
        query = query.where(runs.c.status.in_(run_filter.status))
    for dataset_id in filter(None, (run_filter.dataset_id, run_filter.dataset)):
        query = query.where(runs.c.dataset_id == dataset_id)
    query = query.where(*(_build_tag_condition(database, tag) for tag in run_filter.tag))
    with database.connect() as connection:
        return read_page(connection, query, run_filter, Run)


def _build_tag_condition(database: Database, tag: str) -> ColumnElement[bool]:
    get_json_type, expand_array, expand_object = (
        (func.json_type, func.json_each, func.json_each)
        if database.is_sqlite
        else (func.json_typeof, func.json_array_elements_text, func.json_each_text)
    )
    tags = runs.c.tags
    item = expand_array(case((get_json_type(tags) == "array", tags))).table_valued("value").c
    pair = (
        expand_object(case((get_json_type(tags) == "object", tags))).table_valued("key", "value").c
    )
    tag_forms = [pair.key, *(pair.key.concat(separator).concat(pair.value) for separator in "=:")]
    return exists().where(item.value == tag) | exists().where(literal(tag).in_(tag_forms))
