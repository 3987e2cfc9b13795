"""Reading a pandas DataFrame, and converting typed columns to a raw table's types."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from raid_engine.errors import InputError
from raid_engine.table.compact import compact_numbers
from raid_engine.table.structure.raw_table import RawTable, build_raw_table, format_cell
from raid_engine.table.text import format_label

_NESTED_TYPES = (list, dict, tuple, set, np.ndarray)


def read_dataframe(frame: pd.DataFrame) -> RawTable:
    if not isinstance(frame, pd.DataFrame):
        detail = f"the data must be a pandas DataFrame or a Table, not {type(frame).__name__}"
        raise InputError("invalid_data", detail)
    names, columns = [], []
    for label, series in frame.items():
        names.append(" ".join(map(format_label, label if isinstance(label, tuple) else [label])))
        try:
            names[-1].encode()
            columns.append(_compact_series(series) or convert_series(series))
        except UnicodeError:
            detail = f"column {names[-1]!a} holds text that is not valid Unicode"
            raise InputError("wrong_encoding", detail) from None
    return build_raw_table(names, columns)


def _compact_series(series: pd.Series) -> pa.Array | None:
    is_numeric = isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf"
    return compact_numbers(series.to_numpy()) if is_numeric else None


def convert_series(series: pd.Series) -> pa.Array:
    if series.dtype != object:
        with suppress(pa.ArrowException, TypeError):  # Arrow lacks some types, such as sparse.
            return convert_arrow_array(pa.array(series, from_pandas=True))
    return convert_values(series.astype(object).where(series.notna(), None).tolist())


def convert_values(values: Sequence[object]) -> pa.Array:
    value_types = set(map(type, values)) - {type(None)}
    if any(issubclass(value_type, _NESTED_TYPES) for value_type in value_types):
        return pa.nulls(len(values))
    if value_types == {bytes}:
        return convert_arrow_array(pa.array(values, pa.binary()))
    if value_types <= {int, float}:
        with suppress(pa.ArrowInvalid, OverflowError):  # Integers over 2^53 stay text.
            return pa.array(values, pa.float64())
    return pa.array(map(format_cell, values), pa.string())


def convert_arrow_array(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    if pa.types.is_dictionary(cells.type):
        if cells.type.value_type in (pa.binary(), pa.large_binary()):
            return convert_arrow_array(cells.dictionary_decode())
        labels = pa.array(map(format_label, cells.dictionary.to_pandas()), pa.string())
        return pa.DictionaryArray.from_arrays(cells.indices, labels, ordered=cells.type.ordered)
    if pa.types.is_nested(cells.type):
        return pa.nulls(len(cells))
    if pa.types.is_floating(cells.type) or pa.types.is_decimal(cells.type):
        # Casting through text turns a float32 0.1 into 0.1, not 0.10000000149.
        is_double = pa.types.is_float64(cells.type)
        return cells if is_double else cells.cast(pa.string()).cast(pa.float64())
    if pa.types.is_duration(cells.type):
        return pa.array(cells.to_pandas().dt.total_seconds())
    if pa.types.is_integer(cells.type):
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.float64())
    if isinstance(cells.type, pa.BaseExtensionType):
        return convert_values(cells.to_pandas().astype(str).tolist())
    with suppress(pa.ArrowInvalid):  # Binary data may or may not be UTF-8.
        return cells.cast(pa.string())
    return pa.nulls(len(cells))
