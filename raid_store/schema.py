"""The tables. A change here needs a migration in `raid_migrations`; a test compares the two."""

import re
import secrets
import time
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
)

from raid_store.errors import NotReady

STORAGE_FORMAT = 2
"""The encoding version of datasets, results and draws. A release reads all earlier versions."""

ID_PATTERN = "^[0-9a-f]{32}$"


def check_format(stored_format: int) -> None:
    if stored_format > STORAGE_FORMAT:
        detail = (
            f"this was stored in format {stored_format}, by a later version; upgrade the service"
        )
        raise NotReady("format_too_new", detail)


def generate_id() -> str:
    """Return an id that sorts by creation time, for use as a cursor and a queue tie-breaker."""
    return f"{time.time_ns():016x}{secrets.token_hex(8)}"


def is_id(text: str) -> bool:
    return re.fullmatch(ID_PATTERN, text) is not None


class UtcDateTime(TypeDecorator[datetime]):
    """A timestamp that is read as UTC; SQLite stores no time zone."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


def _define_required_column(name: str, *definition: Any) -> Column[Any]:
    return Column(name, *definition, nullable=False)


def _define_cascading_key(key: str) -> ForeignKey:
    return ForeignKey(key, ondelete="CASCADE")


def _define_block_table(name: str, key: str) -> Table:
    return Table(
        name,
        metadata,
        Column("id", Text, _define_cascading_key(key), primary_key=True),
        Column("position", Integer, primary_key=True),
        _define_required_column("data", LargeBinary),
    )


metadata = MetaData(
    naming_convention={
        "pk": "%(table_name)s_pkey",
        "fk": "%(table_name)s_%(column_0_name)s_fkey",
        "uq": "%(table_name)s_%(column_0_N_name)s_key",
    }
)

api_keys = Table(
    "api_keys",
    metadata,
    Column("id", Text, primary_key=True),
    _define_required_column("name", Text),
    _define_required_column("owner", Text),
    _define_required_column("digest", Text),
    _define_required_column("read_only", Boolean),
    _define_required_column("created_at", UtcDateTime),
    Column("revoked_at", UtcDateTime),
    UniqueConstraint("digest"),
)

datasets = Table(
    "datasets",
    metadata,
    Column("id", Text, primary_key=True),
    _define_required_column("owner", Text),
    _define_required_column("name", Text),
    _define_required_column("rows", Integer),
    _define_required_column("columns", JSON),
    _define_required_column("notes", JSON),
    _define_required_column("data_hash", Text),
    _define_required_column("format", Integer),
    _define_required_column("size", BigInteger),
    _define_required_column("created_at", UtcDateTime),
    # The bytes of the row's JSON columns, for quotas and page sizes.
    Column("json_size", BigInteger, nullable=False, server_default="0"),
    Column("idempotency_key", Text),
    Column("request_digest", Text),
    # Set only if `columns` and `notes` are abbreviated; see `datasets.SerializedTable`.
    Column("column_count", Integer),
    Column("description", LargeBinary),
    Index("datasets_by_owner", "owner", "id"),
    Index("datasets_by_idempotency_key", "owner", "idempotency_key", unique=True),
)
dataset_blocks = _define_block_table("dataset_blocks", "datasets.id")

runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    _define_required_column("owner", Text),
    _define_required_column("dataset_id", Text, _define_cascading_key("datasets.id")),
    # A divided run is a parent, which no worker claims, with `children` pieces; see `fan_out`.
    Column("parent_id", Text, _define_cascading_key("runs.id")),
    _define_required_column("children", Integer),
    _define_required_column("spec", JSON),
    _define_required_column("tags", JSON),
    Column("idempotency_key", Text),
    Column("request_digest", Text),
    _define_required_column("deadline_seconds", Double),
    _define_required_column("status", Text),
    _define_required_column("turn", BigInteger),
    _define_required_column("attempt", Integer),
    _define_required_column("lost_attempts", Integer),
    Column("lease_expires_at", UtcDateTime),
    _define_required_column("stage", Text),
    _define_required_column("fraction", Double),
    Column("error", JSON(none_as_null=True)),
    _define_required_column("created_at", UtcDateTime),
    Column("started_at", UtcDateTime),
    Column("finished_at", UtcDateTime),
    # The bytes of the row's JSON columns, for quotas and page sizes.
    Column("json_size", BigInteger, nullable=False, server_default="0"),
    # The estimated peak memory, and the worker whose memory budget it counts against.
    Column("memory_bytes", BigInteger, nullable=False, server_default="0"),
    Column("worker_id", Text),
    CheckConstraint(
        "status IN ('queued', 'running', 'succeeded', 'failed', 'cancelled')", name="runs_status"
    ),
    UniqueConstraint("owner", "idempotency_key"),
    Index("runs_in_line", "status", "turn", "id"),
    Index("runs_by_owner", "owner", "id"),
    Index("runs_by_dataset", "dataset_id"),
    Index("runs_by_parent", "parent_id"),
)

results = Table(
    "results",
    metadata,
    Column("id", Text, _define_cascading_key("runs.id"), primary_key=True),
    _define_required_column("format", Integer),
    _define_required_column("body", LargeBinary),
    Column("draws_size", BigInteger),
    Column("draws_pruned_at", UtcDateTime),
)
draw_blocks = _define_block_table("draw_blocks", "results.id")

tallies = Table(
    "tallies",
    metadata,
    Column("name", Text, primary_key=True),
    Column("label", Text, primary_key=True),
    _define_required_column("events", BigInteger),
    _define_required_column("seconds", Double),
)
