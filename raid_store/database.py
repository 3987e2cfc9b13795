"""Connections, transactions and the current time, with one interface for Postgres and SQLite."""

import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, func, select
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from raid_store.database_errors import READ_ONLY_SQLSTATE, get_sqlstate
from raid_store.errors import NotReady
from raid_store.schema import UtcDateTime
from raid_store.settings import Settings

_MIN_SQLITE_VERSION = (3, 35)
"""The first with RETURNING."""
_SQLITE_BUSY_TIMEOUT_MS = 60_000
_POSTGRES_DEFAULTS = {"connect_timeout": 5, "keepalives_idle": 10, "tcp_user_timeout": 30_000}


class Database:
    def __init__(self, settings: Settings) -> None:
        url = settings.resolved_database_url
        self.is_sqlite = url.get_backend_name() == "sqlite"
        if not settings.database_url:
            settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.engine = _create_sqlite_engine(url) if self.is_sqlite else _create_postgres_engine(url)
        self.is_checkpoint_pending = False
        self._autocommit_engine = self.engine.execution_options(isolation_level="AUTOCOMMIT")
        self._idle_timeout_ms = round(1000 * max(settings.lease_seconds, 10))

    def connect(self) -> Connection:
        """Return an autocommit connection, so that a suspended process holds no lock."""
        return self._autocommit_engine.connect()

    @contextmanager
    def transaction(self, lock: str | None = None) -> Iterator[Connection]:
        """Open a transaction, serialized with others that name `lock` (on SQLite, with all)."""
        with self.engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                # The timeout frees the locks of a suspended process. It is local to the
                # transaction, because a pooler such as PgBouncer shares sessions among clients.
                timeout = "idle_in_transaction_session_timeout", str(self._idle_timeout_ms)
                locks = [func.pg_advisory_xact_lock(zlib.crc32(lock.encode()))] if lock else []
                connection.execute(select(func.set_config(*timeout, True), *locks))
            yield connection

    def checkpoint(self, timeout_ms: int = 200) -> None:
        """Checkpoint and truncate SQLite's write-ahead log, which may hold deleted pages.

        Waiting for readers blocks all writers, so if a reader such as a backup outlasts
        `timeout_ms`, this sets `is_checkpoint_pending` and returns.
        """
        if not self.is_sqlite:
            return
        with self.connect() as connection:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {timeout_ms}")
            try:
                is_busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {_SQLITE_BUSY_TIMEOUT_MS}")
        self.is_checkpoint_pending = bool(is_busy)

    def check_writable(self) -> None:
        """Raise NotReady if Postgres is read-only even on a new connection."""
        if not self.is_sqlite and self._is_read_only():
            self.engine.dispose()
            if self._is_read_only():
                detail = "the database is read-only; is RAID_DATABASE_URL a standby's?"
                raise NotReady("database_unavailable", detail)

    def _is_read_only(self) -> bool:
        with self.connect() as connection:
            return connection.exec_driver_sql("SHOW transaction_read_only").scalar() == "on"


def _serialize_unescaped_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _create_postgres_engine(url: URL) -> Engine:
    from psycopg.types.json import set_json_dumps  # not needed with SQLite

    defaults = {name: value for name, value in _POSTGRES_DEFAULTS.items() if name not in url.query}
    engine = create_engine(
        url,
        hide_parameters=True,
        pool_pre_ping=True,
        pool_size=10,
        pool_timeout=10,
        # No prepared statements, which do not survive a pooler in transaction mode.
        connect_args=defaults | {"client_encoding": "utf8", "prepare_threshold": None},
    )

    @event.listens_for(engine, "connect")
    def configure_json(connection: Any, _record: Any) -> None:
        # A SQL_ASCII database passes UTF-8 through, but cannot decode a JSON escape above 127.
        if connection.info.parameter_status("server_encoding") == "SQL_ASCII":
            set_json_dumps(_serialize_unescaped_json, connection)

    @event.listens_for(engine, "handle_error")
    def discard_pool_after_failover(context: ExceptionContext) -> None:
        if get_sqlstate(context.original_exception) == READ_ONLY_SQLSTATE:
            context.is_disconnect = True

    return engine


def _create_sqlite_engine(url: URL) -> Engine:
    if sqlite3.sqlite_version_info < _MIN_SQLITE_VERSION:
        detail = (
            f"this Python has SQLite {sqlite3.sqlite_version}, and 3.35 or later is required; "
            "upgrade it, or set RAID_DATABASE_URL to use Postgres"
        )
        raise NotReady("sqlite_too_old", detail)
    connect_args = {"timeout": _SQLITE_BUSY_TIMEOUT_MS / 1000}
    engine = create_engine(url, hide_parameters=True, max_overflow=-1, connect_args=connect_args)

    @event.listens_for(engine, "connect")
    def configure_connection(connection: Any, _record: Any) -> None:
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA secure_delete = ON")
        # The log is checkpointed at 1 MiB, and shrinks after a larger transaction.
        connection.execute("PRAGMA wal_autocheckpoint = 256")
        connection.execute(f"PRAGMA journal_size_limit = {2**21}")

    return engine


class DatabaseTime(FunctionElement[datetime]):
    """The database server's time plus `seconds`, so that all processes share one clock."""

    type = UtcDateTime()
    inherit_cache = True

    def __init__(self, seconds: Any = 0.0) -> None:
        super().__init__(seconds)


@compiles(DatabaseTime, "postgresql")
def _compile_postgres_time(element: DatabaseTime, compiler: SQLCompiler, **options: Any) -> str:
    seconds = compiler.process(element.clauses, **options)
    return f"(statement_timestamp() + make_interval(secs => {seconds}))"


@compiles(DatabaseTime, "sqlite")
def _compile_sqlite_time(element: DatabaseTime, compiler: SQLCompiler, **options: Any) -> str:
    seconds = compiler.process(element.clauses, **options)
    return f"strftime('%Y-%m-%d %H:%M:%f', 'now', ({seconds}) || ' seconds')"
