"""Keys, datasets, runs, results and tallies."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

TIMESTAMP = sa.DateTime(timezone=True)


def upgrade() -> None:
    _create_table(
        "api_keys",
        ["id"],
        *_define_required_columns(id=sa.Text, name=sa.Text, owner=sa.Text, digest=sa.Text),
        *_define_required_columns(read_only=sa.Boolean, created_at=TIMESTAMP),
        *_define_optional_columns(revoked_at=TIMESTAMP),
        sa.UniqueConstraint("digest", name="api_keys_digest_key"),
    )
    _create_table(
        "datasets",
        ["id"],
        *_define_required_columns(id=sa.Text, owner=sa.Text, name=sa.Text, rows=sa.Integer),
        *_define_required_columns(columns=sa.JSON, notes=sa.JSON, data_hash=sa.Text),
        *_define_required_columns(format=sa.Integer, size=sa.BigInteger, created_at=TIMESTAMP),
    )
    op.create_index("datasets_by_owner", "datasets", ["owner", "id"])
    _create_runs()
    _create_table(
        "results",
        ["id"],
        *_define_required_columns(id=sa.Text, format=sa.Integer, body=sa.LargeBinary),
        *_define_optional_columns(draws_size=sa.BigInteger, draws_pruned_at=TIMESTAMP),
        _define_cascading_key("results", "id", "runs"),
    )
    for table, parent_table in ("dataset_blocks", "datasets"), ("draw_blocks", "results"):
        columns = _define_required_columns(id=sa.Text, position=sa.Integer, data=sa.LargeBinary)
        _create_table(
            table, ["id", "position"], *columns, _define_cascading_key(table, "id", parent_table)
        )
    _create_table(
        "tallies",
        ["name", "label"],
        *_define_required_columns(
            name=sa.Text, label=sa.Text, events=sa.BigInteger, seconds=sa.Double
        ),
    )


def _create_runs() -> None:
    statuses = "status IN ('queued', 'running', 'succeeded', 'failed', 'cancelled')"
    _create_table(
        "runs",
        ["id"],
        *_define_required_columns(
            id=sa.Text, owner=sa.Text, dataset_id=sa.Text, children=sa.Integer
        ),
        *_define_required_columns(
            status=sa.Text, stage=sa.Text, fraction=sa.Double, turn=sa.BigInteger
        ),
        *_define_required_columns(
            attempt=sa.Integer, lost_attempts=sa.Integer, deadline_seconds=sa.Double
        ),
        *_define_optional_columns(
            parent_id=sa.Text, idempotency_key=sa.Text, request_digest=sa.Text
        ),
        *_define_required_columns(created_at=TIMESTAMP),
        *_define_optional_columns(
            started_at=TIMESTAMP, finished_at=TIMESTAMP, lease_expires_at=TIMESTAMP, error=sa.JSON
        ),
        *_define_required_columns(tags=sa.JSON, spec=sa.JSON),
        _define_cascading_key("runs", "dataset_id", "datasets"),
        _define_cascading_key("runs", "parent_id", "runs"),
        sa.CheckConstraint(statuses, name="runs_status"),
        sa.UniqueConstraint("owner", "idempotency_key", name="runs_owner_idempotency_key_key"),
    )
    op.create_index("runs_in_line", "runs", ["status", "turn", "id"])
    op.create_index("runs_by_owner", "runs", ["owner", "id"])
    op.create_index("runs_by_dataset", "runs", ["dataset_id"])
    op.create_index("runs_by_parent", "runs", ["parent_id"])


def _create_table(table: str, primary_key: list[str], *definitions: Any) -> None:
    op.create_table(
        table, *definitions, sa.PrimaryKeyConstraint(*primary_key, name=f"{table}_pkey")
    )


def _define_required_columns(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, type, nullable=False) for name, type in types.items()]


def _define_optional_columns(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, type) for name, type in types.items()]


def _define_cascading_key(table: str, column: str, parent_table: str) -> sa.ForeignKeyConstraint:
    name = f"{table}_{column}_fkey"
    return sa.ForeignKeyConstraint([column], [f"{parent_table}.id"], name=name, ondelete="CASCADE")
