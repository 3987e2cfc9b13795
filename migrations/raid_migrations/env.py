"""Alembic runs this inside the transaction that `raid_store.migration.migrate` opened."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
