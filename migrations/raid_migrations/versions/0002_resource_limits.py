"""Idempotency keys of uploads, row sizes for quotas and pages, and runs' memory estimates."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for table, name in ("datasets", "json_size"), ("runs", "json_size"), ("runs", "memory_bytes"):
        op.add_column(table, sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("runs", sa.Column("worker_id", sa.Text))
    op.add_column("datasets", sa.Column("idempotency_key", sa.Text))
    op.add_column("datasets", sa.Column("request_digest", sa.Text))
    op.create_index(
        "datasets_by_idempotency_key", "datasets", ["owner", "idempotency_key"], unique=True
    )
    for table, columns in ("datasets", ("columns", "notes")), ("runs", ("spec", "tags")):
        size = " + ".join(f'length(CAST("{column}" AS TEXT))' for column in columns)
        op.execute(f"UPDATE {table} SET json_size = {size}")
