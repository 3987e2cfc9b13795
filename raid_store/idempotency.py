"""Idempotency keys, which make a repeated request return what the first one created."""

from typing import NamedTuple

from sqlalchemy import Connection, Table, select

from raid_engine import InputError


class RequestIdentity(NamedTuple):
    """The fields are columns of `datasets` and of `runs`."""

    idempotency_key: str
    request_digest: str


def find_replayed_id(
    connection: Connection, table: Table, owner: str, identity: RequestIdentity | None
) -> str | None:
    """Return the id of the row that this key created. Raises InputError if its request differed."""
    if identity is None:
        return None
    query = select(table.c.id, table.c.request_digest).where(
        table.c.owner == owner, table.c.idempotency_key == identity.idempotency_key
    )
    row = connection.execute(query).first()
    if row and row.request_digest != identity.request_digest:
        detail = "this Idempotency-Key was used with another body; use a new key for a new request"
        raise InputError("idempotency_key_reused", detail)
    return row.id if row else None
