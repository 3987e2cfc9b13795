"""Schema migration, and the check of the schema's revision."""

from functools import cache

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError

from raid_store.database import Database
from raid_store.errors import NotReady
from raid_store.settings import Settings


def open_database(settings: Settings) -> Database:
    """Open the database, migrating it if it is SQLite. Postgres requires `raid migrate`."""
    database = Database(settings)
    # Migrating writes, so a current schema skips it, and opens even on a full disk.
    if database.is_sqlite and _get_revision(database) != _get_head_revision():
        migrate_schema(database)
    elif database.is_sqlite:
        with database.connect() as connection:
            # A copy made by VACUUM INTO has the schema, but not this setting.
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    return database


def migrate_schema(database: Database) -> None:
    if database.is_sqlite:
        with database.connect() as connection:
            # Both settings persist in the file. auto_vacuum takes effect only on an empty file.
            connection.exec_driver_sql("PRAGMA auto_vacuum = FULL")
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    with database.transaction(lock="migration") as connection:
        config = _build_alembic_config()
        config.attributes["connection"] = connection
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            detail = f"{error}: a later version made this database; upgrade the service"
            raise NotReady("schema_mismatch", detail) from None


def check_schema(database: Database) -> str:
    """Return the schema's revision. Raises NotReady unless it is the head revision."""
    revision, head = _get_revision(database), _get_head_revision()
    if revision is None or revision != head:
        detail = f"the database's schema is {revision or 'empty'}, not {head}; run `raid migrate`"
        raise NotReady("schema_mismatch", detail)
    return revision


def _get_revision(database: Database) -> str | None:
    with database.connect() as connection:
        return MigrationContext.configure(connection).get_current_revision()


@cache
def _get_head_revision() -> str | None:
    return ScriptDirectory.from_config(_build_alembic_config()).get_current_head()


def _build_alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", "raid_migrations:.")
    return config
