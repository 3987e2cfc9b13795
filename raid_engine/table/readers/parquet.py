"""Reading and writing Parquet files."""

from itertools import batched, compress

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from raid_engine.errors import InputError
from raid_engine.schema import Note
from raid_engine.table.compact import compact_numbers, count_compact_columns
from raid_engine.table.inference.column_roles import has_measurement_name
from raid_engine.table.options import MIN_WIDE_COLUMNS, Limits
from raid_engine.table.readers.dataframe import convert_arrow_array, read_dataframe
from raid_engine.table.structure.raw_table import ColumnMetadata, RawTable, build_raw_table

_BATCH_CELLS = 1 << 23


def encode_parquet(frame: pd.DataFrame) -> bytes:
    """Return a Parquet file that reads as `frame` does, even with mixed-type columns."""
    import pyarrow.parquet as pq

    raw_table, sink = read_dataframe(frame), pa.BufferOutputStream()
    # An unreadable column is written as a nested one, so that it is set aside with the same note.
    columns = [
        pa.nulls(len(cells), pa.list_(pa.null())) if pa.types.is_null(cells.type) else cells
        for cells in raw_table.columns
    ]
    pq.write_table(pa.table(columns, names=raw_table.names), sink, compression="zstd")
    return sink.getvalue().to_pybytes()


def read_parquet(data: bytes, limits: Limits) -> RawTable:
    try:
        schema, columns = _read_columns(data, limits)
    except (pa.ArrowException, OSError) as error:
        raise InputError("unreadable_file", f"the Parquet file cannot be read: {error}") from None
    return _set_aside_index(build_raw_table(schema.names, columns), _get_index_names(schema))


def _read_columns(data: bytes, limits: Limits) -> tuple[pa.Schema, list[pa.Array]]:
    """Return the schema and the columns. Nested columns are never decoded."""
    import pyarrow.parquet as pq

    file = pq.ParquetFile(pa.BufferReader(data))
    metadata, schema = file.metadata, file.schema_arrow
    row_count, column_count = metadata.num_rows, len(schema)
    # A wide table's columns count as genotypes until they are decoded.
    compact_count = column_count if column_count >= MIN_WIDE_COLUMNS else 0
    limits.check_shape(row_count, column_count, compact_count)
    row_groups = map(metadata.row_group, range(metadata.num_row_groups))
    limits.check_unpacked_size(sum(group.total_byte_size for group in row_groups))
    is_flat = [
        not pa.types.is_nested(getattr(type_, "storage_type", type_)) for type_ in schema.types
    ]
    flat_fields = list(compress(schema, is_flat))
    # Strings stay dictionary-encoded until their decoded size has been checked.
    dictionary_names = [
        field.name
        for field in flat_fields
        if not (pa.types.is_dictionary(field.type) or _is_number(field.type))
    ]
    if dictionary_names:
        source = pa.BufferReader(data)
        file = pq.ParquetFile(source, metadata=metadata, read_dictionary=dictionary_names)
    flat_columns: list[pa.Array] = []
    byte_count = 0
    for fields in batched(flat_fields, max(1, _BATCH_CELLS // max(1, row_count)), strict=False):
        names = [field.name for field in fields]
        table = file.read(None if len(names) == column_count else names, use_threads=False)
        table.validate(full=True)
        limits.check_unpacked_size(byte_count + sum(map(_compute_unpacked_size, table.columns)))
        if table.schema.names != names:
            raise pa.ArrowInvalid("its column names are ambiguous")
        columns = list(map(_decode_column, table.columns, fields, strict=True))
        byte_count += sum(cells.get_total_buffer_size() for cells in columns)
        compact_count = max(0, compact_count - len(columns) + count_compact_columns(columns))
        limits.check_shape(row_count, column_count, compact_count)
        flat_columns += columns
    decoded = iter(flat_columns)
    return schema, [next(decoded) if flat else pa.nulls(row_count) for flat in is_flat]


def _is_number(type_: pa.DataType) -> bool:
    return bool(pa.types.is_integer(type_) or pa.types.is_floating(type_))


def _decode_column(cells: pa.ChunkedArray, field: pa.Field) -> pa.Array:
    if _is_number(field.type):
        return compact_numbers(cells.to_numpy()) or convert_arrow_array(cells)
    if pa.types.is_dictionary(cells.type) and not pa.types.is_dictionary(field.type):
        cells = cells.cast(cells.type.value_type)
    return convert_arrow_array(cells.cast(field.type))


def _get_index_names(schema: pa.Schema) -> list[str]:
    """Return the columns in which pandas stored its index. A RangeIndex has none."""
    try:
        return [name for name in schema.pandas_metadata["index_columns"] if name in schema.names]
    except TypeError, KeyError, ValueError:
        return []


def _set_aside_index(raw_table: RawTable, index_names: list[str]) -> RawTable:
    """Drop the unnamed levels of an index, and declare a named, unique index an identifier."""
    if not index_names or len(set(raw_table.names)) < len(raw_table.names):
        return raw_table
    columns = dict(zip(raw_table.names, raw_table.columns, strict=True))
    if unnamed := [name for name in index_names if name.startswith("__index_level_")]:
        names = [name for name in columns if name not in unnamed]
        note = Note(code="row_names", message="The DataFrame's unnamed index was left out.")
        return build_raw_table(names, [columns[name] for name in names])._replace(notes=[note])
    name, *other_levels = index_names
    cells = columns[name]
    if other_levels or has_measurement_name(name) or not _is_number(cells.type):
        return raw_table  # The usual rules find an identifier among labels.
    cells = cells.cast(pa.float64())
    is_identifier = len(cells.unique()) == len(cells) and pc.floor(cells).equals(cells)
    metadata = {name: ColumnMetadata(set_aside="identifier")} if is_identifier else {}
    return raw_table._replace(metadata=metadata)


def _compute_unpacked_size(cells: pa.ChunkedArray) -> int:
    if not pa.types.is_dictionary(cells.type):
        return cells.get_total_buffer_size()
    sizes = (pc.binary_length(chunk.dictionary).take(chunk.indices) for chunk in cells.chunks)
    return sum(pc.sum(size).as_py() or 0 for size in sizes)
