"""Blobs stored as rows of `BLOCK_BYTES`, so that writes and reads need little memory."""

from collections.abc import Iterator
from typing import IO

from sqlalchemy import Connection, Table, insert, select

from raid_store.database import Database
from raid_store.errors import Conflict

BLOCK_BYTES = 2**20


def write_blob(connection: Connection, table: Table, id: str, source: IO[bytes]) -> None:
    for position, data in enumerate(iter(lambda: source.read(BLOCK_BYTES), b"")):
        connection.execute(insert(table), {"id": id, "position": position, "data": data})


def iter_blob_blocks(database: Database, table: Table, id: str, size: int) -> Iterator[bytes]:
    """Yield the `size` bytes of blob `id`. No connection is held between two blocks."""
    position = 0
    while size > 0:
        query = select(table.c.data).where(table.c.id == id, table.c.position == position)
        with database.connect() as connection:
            block = connection.scalar(query)
        if block is None:
            raise Conflict("deleted", f"the data of {id!r} was deleted while it was being read")
        yield block
        position, size = position + 1, size - len(block)
