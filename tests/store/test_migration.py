import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import inspect

from raid_store.database import Database
from raid_store.errors import NotReady
from raid_store.migration import check_schema, migrate_schema
from raid_store.schema import metadata


def get_constraints(connection):
    """Return the primary key and check constraints, which Alembic does not compare."""
    inspector = inspect(connection)
    return {
        name: (inspector.get_pk_constraint(name), inspector.get_check_constraints(name))
        for name in metadata.tables
    }


def test_the_migrated_schema_is_the_declared_one(database):
    with database.transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        migrated = get_constraints(connection)
        metadata.drop_all(connection)
        metadata.create_all(connection)
        assert get_constraints(connection) == migrated


def test_an_empty_database_is_not_ready_until_it_is_migrated(settings):
    database = Database(settings)
    with pytest.raises(NotReady, match="raid migrate"):
        check_schema(database)
    migrate_schema(database)
    migrate_schema(database)
    assert check_schema(database)
    database.engine.dispose()


def test_newer_schema_is_not_migrated(database):
    with database.connect() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(NotReady, match="later version"):
        migrate_schema(database)
