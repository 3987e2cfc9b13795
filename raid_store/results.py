"""Results, stored as the JSON that is served, and draws, stored as the Parquet that is served."""

import io
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from sqlalchemy import Connection, insert, select

from raid_engine import Outcome, Result
from raid_store.blobs import iter_blob_blocks, write_blob
from raid_store.database import Database
from raid_store.errors import Conflict
from raid_store.pagination import get_row
from raid_store.schema import STORAGE_FORMAT, check_format, draw_blocks, results, runs


class SerializedOutcome(NamedTuple):
    """An outcome serialized in advance, so that the transaction that stores it is short."""

    result: bytes
    draws: bytes | None
    timings: dict[str, float]

    @property
    def size(self) -> int:
        return len(self.result) + len(self.draws or b"")


class DrawsStream(NamedTuple):
    size: int
    blocks: Iterator[bytes]


def serialize_outcome(outcome: Outcome) -> SerializedOutcome:
    draws = None
    if outcome.draws is not None:
        sink = pa.BufferOutputStream()
        pq.write_table(outcome.draws, sink, compression="zstd")
        draws = sink.getvalue().to_pybytes()
    return SerializedOutcome(
        outcome.result.model_dump_json().encode(), draws, outcome.result.timings
    )


def write_outcome(connection: Connection, id: str, serialized: SerializedOutcome) -> None:
    size = len(serialized.draws) if serialized.draws else None
    connection.execute(
        insert(results).values(
            id=id, format=STORAGE_FORMAT, body=serialized.result, draws_size=size
        )
    )
    write_blob(connection, draw_blocks, id, io.BytesIO(serialized.draws or b""))


def load_result_json(database: Database, owner: str, id: str) -> bytes:
    return _get_result_row(database, owner, id, results.c.body).body


def load_result(database: Database, owner: str, id: str) -> Result:
    return Result.model_validate_json(load_result_json(database, owner, id))


def open_draws(database: Database, owner: str, id: str) -> DrawsStream:
    row = _get_result_row(database, owner, id, results.c.draws_size, results.c.draws_pruned_at)
    if row.draws_pruned_at:
        detail = f"the draws of run {id!r} were pruned; submit its spec again to get them back"
        raise Conflict("draws_pruned", detail)
    if row.draws_size is None:
        detail = f"run {id!r} kept no draws; only `raid` and `discover` runs that sample do"
        raise Conflict("no_draws", detail)
    return DrawsStream(row.draws_size, iter_blob_blocks(database, draw_blocks, id, row.draws_size))


def load_outcome(database: Database, owner: str, id: str) -> Outcome:
    parquet = b"".join(open_draws(database, owner, id).blocks)
    return Outcome(load_result(database, owner, id), pq.read_table(pa.BufferReader(parquet)))


def _get_result_row(database: Database, owner: str, id: str, *columns: Any) -> Any:
    query = select(runs.c.id, runs.c.status, results.c.format, *columns).select_from(
        runs.outerjoin(results)
    )
    with database.connect() as connection:
        row = get_row(connection, "run", query.where(runs.c.owner == owner), id)
    if row.status != "succeeded":
        detail = f"run {id!r} has no result: its status is {row.status}"
        raise Conflict("no_result", detail, run_status=row.status)
    check_format(row.format)
    return row
