"""The stored form of a table: a compressed Arrow IPC file.

Format 1 has an Arrow column for each column. Format 2 has an Arrow row for each, so that many
columns are compressed together, and are loaded as views of one buffer.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import batched, pairwise

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.errors import InputError
from raid_engine.schema import FrozenModel, Note
from raid_engine.table.column import Column, ColumnNote, StoredColumn
from raid_engine.table.compact import narrow_level_indices, unwrap_int8

FORMAT_VERSION = 2
_BATCH_CELLS = 1 << 20
_DATA_TYPES = ("int8", "float64")
"""The fields that hold `StoredColumn.data`. In each row, one of them is an empty list."""
_SCHEMA = pa.schema(
    {"column": pa.binary(), "notes": pa.binary(), "labels": pa.list_(pa.string())}
    | {name: pa.large_list(pa.type_for_alias(name)) for name in _DATA_TYPES}
)


class TableMetadata(FrozenModel):
    """The JSON in the Arrow schema's metadata. Its field names are part of the stored format."""

    file_notes: list[Note]
    data_hash: str
    max_levels: int


class _Format1Metadata(TableMetadata):
    columns: list[Column]
    remarks: list[list[ColumnNote]]


def serialize_columns(columns: Sequence[StoredColumn], metadata: TableMetadata) -> bytes:
    schema = _SCHEMA.with_metadata(
        {"format": str(FORMAT_VERSION), "table": metadata.model_dump_json()}
    )
    # LZ4 is faster on floats and no larger; zstd is several times smaller on codes.
    float_bytes = sum(c.nbytes for c in columns if c.is_numeric and c.data.dtype == np.float64)
    codec = "lz4" if 2 * float_bytes > sum(stored.nbytes for stored in columns) else "zstd"
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression=codec)
    with pa.ipc.new_file(sink, schema, options=options) as writer:
        for batch in batched(columns, max(1, _BATCH_CELLS // len(columns[0].data)), strict=False):
            writer.write(_build_batch(batch))
    return sink.getvalue().to_pybytes()


def deserialize_columns(data: bytes) -> tuple[list[StoredColumn], TableMetadata]:
    reader = pa.ipc.open_file(data)
    version = int(reader.schema.metadata[b"format"])
    if version > FORMAT_VERSION:
        detail = f"the table was stored in format {version} by a later release; upgrade"
        raise InputError("newer_format", detail)
    if version == 1:
        metadata = _Format1Metadata.model_validate_json(reader.schema.metadata[b"table"])
        fields = metadata.columns, reader.get_batch(0).columns, metadata.remarks
        return list(map(_convert_format_1_column, *fields, strict=True)), metadata
    batches = map(reader.get_batch, range(reader.num_record_batches))
    columns = [stored for batch in batches for stored in _read_batch(batch)]
    return columns, TableMetadata.model_validate_json(reader.schema.metadata[b"table"])


@cache
def _get_notes_adapter() -> TypeAdapter[list[ColumnNote]]:
    return TypeAdapter(list[ColumnNote])


def _build_batch(columns: Sequence[StoredColumn]) -> pa.RecordBatch:
    labels = [stored.labels for stored in columns if stored.labels is not None]
    fields = [
        [stored.column.model_dump_json() for stored in columns],
        [_get_notes_adapter().dump_json(list(stored.notes)) for stored in columns],
        pa.ListArray.from_arrays(
            np.cumsum([0] + [len(stored.labels or ()) for stored in columns]),
            pa.concat_arrays([pa.array([], pa.string()), *labels]),
            mask=pa.array([stored.is_numeric for stored in columns]),
        ),
    ]
    for name in _DATA_TYPES:
        empty = np.empty(0, name)
        arrays = [stored.data if stored.data.dtype == empty.dtype else empty for stored in columns]
        offsets = np.cumsum([0, *map(len, arrays)])
        fields.append(pa.LargeListArray.from_arrays(offsets, np.concatenate(arrays)))
    return pa.record_batch(fields, schema=_SCHEMA)


def _read_batch(batch: pa.RecordBatch) -> Iterator[StoredColumn]:
    parse_notes, labels = cache(_get_notes_adapter().validate_json), batch["labels"]
    for index, (column, notes, has_labels, integers, floats) in enumerate(
        zip(
            batch["column"].to_pylist(),
            batch["notes"].to_pylist(),
            labels.is_valid().to_pylist(),
            *(_split_lists(batch[name]) for name in _DATA_TYPES),
            strict=True,
        )
    ):
        yield StoredColumn(
            Column.model_validate_json(column),
            integers if len(integers) else floats,
            labels[index].values if has_labels else None,
            parse_notes(notes),
        )


def _split_lists(lists: pa.Array) -> list[Floats | Ints]:
    values = lists.values.to_numpy()
    return [values[start:end] for start, end in pairwise(lists.offsets.to_numpy().tolist())]


def _convert_format_1_column(
    column: Column, cells: pa.Array, notes: list[ColumnNote]
) -> StoredColumn:
    if pa.types.is_dictionary(cells.type):
        indices = cells.indices.cast(pa.float64()).to_numpy(zero_copy_only=False)
        data = narrow_level_indices(indices, len(cells.dictionary))
        return StoredColumn(column, data, cells.dictionary, notes)
    data = unwrap_int8(cells) if cells.type == pa.int8() else cells.to_numpy(zero_copy_only=False)
    return StoredColumn(column, data, None, notes)
