"""Database access and error reporting for the operator's commands."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

if TYPE_CHECKING:
    from raid_store.database import Database
    from raid_store.settings import Settings

DataDir = Annotated[
    Path | None,
    typer.Option(help="Where SQLite lives if RAID_DATABASE_URL is not set.", show_default=".raid"),
]


@contextmanager
def open_store(
    *, may_create: bool = False, needs_broker: bool = False, **options: Any
) -> Iterator[tuple[Database, Settings]]:
    """Yield the database and the settings. `options` that are not None override the environment."""
    from pydantic import ValidationError
    from sqlalchemy.exc import DBAPIError

    from raid_engine.errors import describe_validation_error
    from raid_store.errors import StoreError
    from raid_store.migration import open_database
    from raid_store.settings import Settings

    try:
        settings = Settings(**{name: value for name, value in options.items() if value is not None})
        if needs_broker and not settings.broker_url:
            exit_with_error(
                "set RAID_DATABASE_URL and RAID_BROKER_URL; `raid serve` alone needs no worker"
            )
        if not may_create:
            _check_database_is_intended(settings)
        yield open_database(settings), settings
    except ValidationError as error:
        entry = error.errors()[0]
        exit_with_error(
            "".join(f"RAID_{name}: ".upper() for name in entry["loc"])
            + describe_validation_error(entry)
        )
    except DBAPIError as error:
        exit_with_error(f"database error: {str(error.orig).splitlines()[0]}")
    except (StoreError, OSError) as error:
        exit_with_error(str(error))


def _check_database_is_intended(settings: Settings) -> None:
    """Exit if the default path has no database: the working directory is probably wrong."""
    is_named = settings.database_url or "data_dir" in settings.model_fields_set
    path = Path(settings.resolved_database_url.database or "")
    if not is_named and not path.exists():
        exit_with_error(
            f"there is no database at {path.resolve()}; run this in the service's directory, "
            "or give its --data-dir or RAID_DATABASE_URL"
        )


def exit_with_error(reason: str) -> NoReturn:
    typer.echo(f"raid: {reason}", err=True)
    raise typer.Exit(1)
