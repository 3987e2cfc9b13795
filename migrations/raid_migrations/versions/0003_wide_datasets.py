"""The compressed description of a dataset that has too many columns to list."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("datasets", sa.Column("column_count", sa.Integer))
    op.add_column("datasets", sa.Column("description", sa.LargeBinary))
