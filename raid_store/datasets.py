"""Uploaded tables."""

import io
import zlib
from datetime import datetime
from typing import IO, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, model_validator
from sqlalchemy import Connection, Select, func, insert, select

from raid_engine import Table
from raid_engine.methods.abbreviation import (
    ABBREVIATED_LENGTH,
    MAX_LISTED_COLUMNS,
    abbreviate_notes,
)
from raid_engine.schema import Note
from raid_engine.table import Column
from raid_store.blobs import iter_blob_blocks, write_blob
from raid_store.capacity import check_capacity, measure_json
from raid_store.database import Database, DatabaseTime
from raid_store.idempotency import RequestIdentity, find_replayed_id
from raid_store.pagination import Page, Pagination, get_row, read_page
from raid_store.schema import STORAGE_FORMAT, check_format, dataset_blocks, datasets, generate_id


class Dataset(BaseModel):
    """A table as it was understood. `notes` lists each decision made in reading it."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    id: str
    name: str
    rows: int
    column_count: int
    columns: list[Column]
    """In a page of datasets, only the first 100 of a table that has over 20,000."""
    notes: list[Note]
    data_hash: str
    created_at: datetime

    @model_validator(mode="before")
    @classmethod
    def _fill_column_count(cls, row: dict[str, Any]) -> dict[str, Any]:
        return row | {"column_count": row.get("column_count") or len(row.get("columns", ()))}


class _Description(BaseModel):
    columns: list[Column]
    notes: list[Note]


class SerializedTable(NamedTuple):
    """What is stored of a table, apart from the bytes of `Table.to_bytes()`."""

    rows: int
    columns: list[dict[str, Any]]
    notes: list[dict[str, Any]]
    data_hash: str
    size: int
    json_size: int
    column_count: int | None
    description: bytes | None
    """For a wide table, whose `columns` and `notes` are abbreviated: both whole, as zlib JSON."""


def serialize_table(table: Table, sink: IO[bytes]) -> SerializedTable:
    """Write the table's stored form to `sink`, and return the values of its row."""
    listed = _Description(columns=table.columns, notes=table.notes)
    column_count = description = None
    if len(table.columns) > MAX_LISTED_COLUMNS:
        column_count = len(table.columns)
        description = zlib.compress(listed.model_dump_json().encode())
        listed = _Description(
            columns=listed.columns[:ABBREVIATED_LENGTH], notes=abbreviate_notes(listed.notes)
        )
    columns, notes = listed.model_dump(mode="json").values()
    size, json_size = sink.write(table.to_bytes()), measure_json(columns, notes)
    return SerializedTable(
        table.rows, columns, notes, table.data_hash, size, json_size, column_count, description
    )


def select_datasets(owner: str) -> Select[*tuple[Any, ...]]:
    columns = (column for column in datasets.c if column is not datasets.c.description)
    return select(*columns).where(datasets.c.owner == owner)


def select_dataset_ids(owner: str) -> Select[*tuple[Any, ...]]:
    return select_datasets(owner).with_only_columns(datasets.c.id)


def add_dataset(
    database: Database,
    owner: str,
    name: str,
    table: SerializedTable,
    content: IO[bytes],
    quota: int | None = None,
    identity: RequestIdentity | None = None,
) -> str:
    """Store a table and return its id, or the id of the dataset that `identity` created."""
    with database.transaction(lock=f"datasets of {owner}") as connection:
        return find_replayed_id(connection, datasets, owner, identity) or _insert_dataset(
            connection, owner, name, table, content, quota, identity
        )


def get_or_add_dataset(
    database: Database, owner: str, name: str, table: Table, quota: int | None = None
) -> str:
    """Return the id of the owner's first dataset of this name and hash, adding it if absent."""
    is_identical = (datasets.c.name == name) & (datasets.c.data_hash == table.data_hash)
    first_id_query = select(func.min(datasets.c.id)).where(is_identical, datasets.c.owner == owner)
    content = io.BytesIO()
    with database.transaction(lock=f"datasets of {owner}") as connection:
        return connection.scalar(first_id_query) or _insert_dataset(
            connection, owner, name, serialize_table(table, content), content, quota
        )


def _insert_dataset(
    connection: Connection,
    owner: str,
    name: str,
    table: SerializedTable,
    content: IO[bytes],
    quota: int | None,
    identity: RequestIdentity | None = None,
) -> str:
    size = table.size + table.json_size + len(table.description or b"")
    check_capacity(connection, owner, size, quota)
    id = generate_id()
    statement = insert(datasets).values(
        id=id, owner=owner, name=name, format=STORAGE_FORMAT, created_at=DatabaseTime()
    )
    connection.execute(statement, table._asdict() | (identity._asdict() if identity else {}))
    content.seek(0)
    write_blob(connection, dataset_blocks, id, content)
    return id


def find_replayed_dataset(
    database: Database, owner: str, identity: RequestIdentity | None
) -> str | None:
    with database.connect() as connection:
        return find_replayed_id(connection, datasets, owner, identity)


def check_dataset_exists(database: Database, owner: str, id: str) -> None:
    with database.connect() as connection:
        get_row(connection, "dataset", select_dataset_ids(owner), id)


def load_dataset_json(database: Database, owner: str, id: str) -> bytes:
    """Return the JSON of the `Dataset` with all its columns."""
    query = select_datasets(owner).add_columns(datasets.c.description)
    with database.connect() as connection:
        row = get_row(connection, "dataset", query, id)
    dataset = Dataset.model_validate(row._asdict())
    if row.description is None:
        return dataset.model_dump_json().encode()
    # The two objects are joined as text: parsing 100,000 columns would hold the GIL for a second.
    header = dataset.model_dump_json(exclude=set(_Description.model_fields)).encode()
    return header[:-1] + b"," + zlib.decompress(row.description)[1:]


def list_datasets(database: Database, owner: str, pagination: Pagination) -> Page[Dataset]:
    with database.connect() as connection:
        return read_page(connection, select_datasets(owner), pagination, Dataset)


def load_table(database: Database, owner: str, id: str) -> Table:
    query = select_dataset_ids(owner).add_columns(datasets.c.format, datasets.c.size)
    with database.connect() as connection:
        row = get_row(connection, "dataset", query, id)
    check_format(row.format)
    return Table.from_bytes(b"".join(iter_blob_blocks(database, dataset_blocks, id, row.size)))
