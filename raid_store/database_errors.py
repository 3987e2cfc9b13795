"""Classification of the database drivers' exceptions by SQLSTATE or SQLite result code."""

import errno

from sqlalchemy import exc

READ_ONLY_SQLSTATE = "25006"
_DISK_FULL_CODES = ("53100", "SQLITE_FULL")
_TRANSIENT_CODE_PREFIXES = (
    "08",  # connection exception
    "40",  # serialization failure or deadlock
    "57P0",  # the server is shutting down or starting
    "53300",  # too many connections
    "25P03",  # idle in transaction for too long
    READ_ONLY_SQLSTATE,  # a failover
    "SQLITE_BUSY",
    "SQLITE_LOCKED",
)


def get_sqlstate(error: BaseException) -> str | None:
    """Return Postgres's SQLSTATE or the name of SQLite's result code, if `error` has one."""
    original = getattr(error, "orig", error)
    return getattr(original, "sqlstate", None) or getattr(original, "sqlite_errorname", None)


def is_outage(error: BaseException) -> bool:
    """Return whether the database is unreachable or overloaded, so that a retry may succeed."""
    if sqlstate := get_sqlstate(error):
        return sqlstate.startswith(_TRANSIENT_CODE_PREFIXES)
    # Without a code the server did not respond, or the pool had no free connection.
    return isinstance(error, exc.OperationalError | exc.InterfaceError | exc.TimeoutError)


def is_disk_full(error: BaseException) -> bool:
    """Return whether a write to the database or to a temporary file found no space."""
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return get_sqlstate(error) in _DISK_FULL_CODES
