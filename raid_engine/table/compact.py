"""Columns of small integers, such as genotypes, held in one byte a cell."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from raid_engine.compute.array_types import Bools, Floats, Ints

MISSING_INT8 = -128
"""The missing value in int8 data, whose other values lie in [-127, 127]."""
MAX_INT8_LEVELS = 127
_SAMPLE_SIZE = 8
_BLOCK_CELLS = 1 << 20


def expand_to_floats(data: Floats | Ints) -> Floats:
    """Return `data`, of any shape, as float64 with NaN where missing."""
    values = np.asarray(data, np.float64)
    if data.dtype == np.int8:
        values[data == MISSING_INT8] = np.nan
    return values


def find_missing(data: Floats | Ints) -> Bools:
    return data == MISSING_INT8 if data.dtype == np.int8 else np.isnan(data)


def narrow_to_int8(values: Floats | Ints) -> Ints:
    """Return integers in [-127, 127] as int8, with `MISSING_INT8` in place of NaN."""
    if values.dtype.kind == "f":
        values = np.fmax(values, MISSING_INT8)
    return values.astype(np.int8, copy=False)


def narrow_level_indices(indices: Floats, level_count: int) -> Floats | Ints:
    """Return `indices`, with NaN where missing, as int8 if that holds `level_count` levels."""
    return narrow_to_int8(indices) if level_count <= MAX_INT8_LEVELS else indices


def compact_numbers(values: Floats | Ints) -> pa.Array | None:
    """Return `values`, with NaN where missing, as an int8 array; None if one does not fit."""
    if any(value % 1 > 0 for value in values[:_SAMPLE_SIZE].tolist()) or len(values) == 0:
        return None
    if np.fmin.reduce(values) < -127 or np.fmax.reduce(values) > 127:
        return None
    data = narrow_to_int8(values)
    if values.dtype.kind == "f" and ((data != values) & (data != MISSING_INT8)).any():
        return None
    return _wrap_int8(data.copy())


def count_compact_columns(columns: Iterable[pa.Array]) -> int:
    return sum(pa.types.is_int8(cells.type) for cells in columns)


def wrap_int8_columns(data: Ints) -> list[pa.Array]:
    """Return an Arrow view of each row of `data`, shape (p, n), null at `MISSING_INT8`."""
    row_count = data.shape[1]
    step = max(1, _BLOCK_CELLS // row_count)
    blocks = (_wrap_int8(data[start : start + step].ravel()) for start in range(0, len(data), step))
    return [
        block.slice(offset, row_count)
        for block in blocks
        for offset in range(0, len(block), row_count)
    ]


def unwrap_int8(cells: pa.Array) -> Ints:
    """Return int8 `cells` with `MISSING_INT8` for null: a view if the buffer already has it."""
    data = np.frombuffer(cells.buffers()[1], np.int8, len(cells), cells.offset)
    if np.count_nonzero(data == MISSING_INT8) == cells.null_count:
        return data
    return cells.fill_null(MISSING_INT8).to_numpy()


def _wrap_int8(data: Ints) -> pa.Array:
    validity = np.packbits(data != MISSING_INT8, bitorder="little")
    return pa.Array.from_buffers(pa.int8(), len(data), [pa.py_buffer(validity), pa.py_buffer(data)])
