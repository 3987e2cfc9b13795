"""API keys. A key has 256 random bits, so an unsalted SHA-256 digest protects it."""

import hashlib
import secrets
from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import bindparam, insert, select, update

from raid_store.database import Database, DatabaseTime
from raid_store.errors import Conflict, NotFound
from raid_store.schema import api_keys

DEFAULT_OWNER = "default"

_IS_ACTIVE = api_keys.c.revoked_at.is_(None)
_CALLERS_QUERY = select(api_keys.c.digest, api_keys.c.owner, api_keys.c.read_only).where(
    _IS_ACTIVE, api_keys.c.digest.in_(bindparam("digests", expanding=True))
)
_ANY_KEY_QUERY = select(api_keys.c.id).limit(1)


class Caller(NamedTuple):
    owner: str = DEFAULT_OWNER
    read_only: bool = False


def create_key(
    database: Database, name: str, owner: str = DEFAULT_OWNER, read_only: bool = False
) -> str:
    """Return a new key. Only its digest is stored."""
    key = f"raid_{secrets.token_urlsafe(32)}"
    row = {"name": name, "owner": owner, "read_only": read_only, "digest": _hash_key(key)}
    with database.connect() as connection:
        statement = insert(api_keys).values(
            id=secrets.token_hex(6), created_at=DatabaseTime(), **row
        )
        connection.execute(statement)
    return key


def list_keys(database: Database) -> list[Any]:
    with database.connect() as connection:
        return list(connection.execute(select(api_keys).order_by(api_keys.c.created_at)))


def revoke_key(database: Database, identifier: str) -> None:
    """Revoke a key by name, id or value. Its row remains, so authentication stays required."""
    key = api_keys.c
    is_match = _IS_ACTIVE & (
        (key.name == identifier) | (key.id == identifier) | (key.digest == _hash_key(identifier))
    )
    with database.transaction() as connection:
        revoked = connection.execute(
            update(api_keys).where(is_match).values(revoked_at=DatabaseTime())
        )
        if revoked.rowcount == 0:
            raise NotFound("key", identifier)
        if revoked.rowcount > 1:
            detail = f"several keys are named {identifier!r}; give an id from `raid keys list`"
            raise Conflict("ambiguous_key", detail)


def has_keys(database: Database) -> bool:
    """Return whether any key exists, including revoked keys."""
    with database.connect() as connection:
        return connection.scalar(_ANY_KEY_QUERY) is not None


def find_callers(database: Database, keys: Collection[str]) -> dict[str, Caller]:
    """Return the caller of each key in `keys`, omitting unknown and revoked keys."""
    key_by_digest = {_hash_key(key): key for key in keys}
    with database.connect() as connection:
        rows = connection.execute(_CALLERS_QUERY, {"digests": list(key_by_digest)})
        return {key_by_digest[row.digest]: Caller(row.owner, row.read_only) for row in rows}


def _hash_key(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
