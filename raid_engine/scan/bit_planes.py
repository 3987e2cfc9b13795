"""Counting the cells of pairs of three-level columns, within groups of rows.

Level 0 is a column's most frequent, and levels 1 and 2 have a bit plane each. A right column
keeps its planes in the two nibbles of a byte, and a left column as lists of rows. The sum of a
strip's rows over one list then holds two cell counts for each of `STRIP_WIDTH` pairs. The margins
give the other five cells. This needs one byte addition for each pair and listed row, which is
several times fewer instructions than a population count of four intersections.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.compute.jit import inlined, kernel
from raid_engine.scan.tiling import STRIP_WIDTH

MISSING_CODE = 3
"""It is in neither plane."""

# A nibble holds a sum of up to 15 rows, and a byte one of up to 255.
_ROWS_PER_STEP = 8
_ROWS_PER_CALL = 248
_CACHE_LINE_BYTES = 64


class RowLists(NamedTuple):
    """For m columns and G groups of rows, the rows that have level 1 and those with level 2."""

    rows: Ints
    """The lists end to end. Each is padded to a whole step with n, a strip's row of zeros."""
    offsets: Ints
    """List 2 g + level - 1 of column i is rows[offsets[i, 2 g + level - 1]:] up to the next
    offset; shape (m, 2 G + 1)."""


@kernel
def recode_by_frequency(codes: Ints) -> Ints:
    """Swap each column's most frequent level with level 0, and -1 for `MISSING_CODE`, in place.

    `codes` is int8 of shape (m, n). Returns the level that was swapped, shape (m,).
    """
    modes = np.zeros(len(codes), np.int64)
    for index in range(len(codes)):
        column, zeros, ones, twos = codes[index], 0, 0, 0
        for row in range(len(column)):
            zeros += column[row] == 0
            ones += column[row] == 1
            twos += column[row] == 2
        mode = modes[index] = 0 if zeros >= max(ones, twos) else 1 if ones >= twos else 2
        for row in range(len(column)):
            code = column[row]
            column[row] = (code ^ mode if (code == 0) | (code == mode) else code) & MISSING_CODE
    return modes


def allocate_aligned(shape: tuple[int, ...], dtype: type[np.number]) -> Any:
    """Return zeros that start at a cache line, so that no vector load spans two."""
    buffer = np.zeros(np.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE_BYTES, np.uint8)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES
    return buffer[start : start - _CACHE_LINE_BYTES].view(dtype).reshape(shape)


def pack_strips(codes: Ints) -> Ints:
    """Return the planes of recoded `codes` (m, n), as uint8 of shape (strips, n + 1, width)."""
    shape = (-(-len(codes) // STRIP_WIDTH), codes.shape[1] + 1, STRIP_WIDTH)
    strips = allocate_aligned(shape, np.uint8)
    _fill_strips(codes, strips)
    return strips


@kernel
def _fill_strips(codes: Ints, strips: Ints) -> None:
    for start in range(0, len(codes), STRIP_WIDTH):
        block, strip = codes[start : start + STRIP_WIDTH], strips[start // STRIP_WIDTH]
        for row in range(codes.shape[1]):
            for lane in range(len(block)):
                strip[row, lane] = (block[lane, row] == 1) + 16 * (block[lane, row] == 2)


@kernel
def list_rows(codes: Ints, row_order: Ints, group_ends: Ints) -> RowLists:
    """List the rows of recoded `codes` (m, n); group g is `row_order` up to `group_ends[g]`."""
    row_count, group_count = codes.shape[1], len(group_ends)
    capacity = 1 + len(codes) * (2 * row_count // 3 + 2 * group_count * _ROWS_PER_STEP)
    rows = np.empty(capacity, np.uint32)
    offsets = np.empty((len(codes), 2 * group_count + 1), np.int64)
    count = 0
    for index in range(len(codes)):
        column, offsets[index, 0], start = codes[index], count, 0
        for group in range(group_count):
            for level in range(1, 3):
                for row in row_order[start : group_ends[group]]:
                    rows[np.uint64(count)] = row
                    count += column[np.uint64(row)] == level
                while count % _ROWS_PER_STEP:
                    rows[count] = row_count
                    count += 1
                offsets[index, 2 * group + level] = count
            start = group_ends[group]
    return RowLists(rows, offsets)


@inlined
def count_cells(lists: RowLists, index: int, strip: Ints, counts: Floats) -> None:
    """Count the cells of left column `index` with each column of `strip`.

    `counts` is float32 of shape (G, 4, width), for the levels (1, 1), (1, 2), (2, 1) and (2, 2).
    """
    for list_index in range(lists.offsets.shape[1] - 1):
        start, stop = lists.offsets[index, list_index], lists.offsets[index, list_index + 1]
        end = min(start + _ROWS_PER_CALL, stop)
        _sum_rows(strip, lists.rows, counts, 2 * list_index, start, end, 0)
        while end < stop:
            start, end = end, min(end + _ROWS_PER_CALL, stop)
            _sum_rows(strip, lists.rows, counts, 2 * list_index, start, end, 1)


def _emit_row_sums(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Store the two planes' sums over rows[start:stop] in vectors `target` and `target + 1` of
    `counts`, or add them if `is_continued`. LLVM maps the vectors to the machine's registers."""
    byte_vector, float_vector = (
        ir.VectorType(element, STRIP_WIDTH) for element in (ir.IntType(8), ir.FloatType())
    )
    strip, rows, counts = (
        context.make_array(array_type)(context, builder, array).data
        for array_type, array in zip(signature.args[:3], arguments, strict=False)
    )
    target, start, stop, is_continued = arguments[3:]
    strip = builder.bitcast(strip, byte_vector.as_pointer())
    counts = builder.bitcast(counts, float_vector.as_pointer())
    index_type, nibble_bits = start.type, byte_vector([4] * STRIP_WIDTH)
    total, high = (cgutils.alloca_once_value(builder, byte_vector(None)) for _ in range(2))
    with cgutils.for_range_slice(builder, start, stop, index_type(_ROWS_PER_STEP)) as (first, _):
        step_sum = byte_vector(None)
        for offset in range(_ROWS_PER_STEP):
            row = builder.load(builder.gep(rows, [builder.add(first, index_type(offset))]))
            planes = builder.load(builder.gep(strip, [builder.zext(row, index_type)]), align=1)
            step_sum = builder.add(step_sum, planes)
        builder.store(builder.add(builder.load(total), step_sum), total)
        builder.store(builder.add(builder.load(high), builder.lshr(step_sum, nibble_bits)), high)
    low = builder.sub(builder.load(total), builder.shl(builder.load(high), nibble_bits))
    has_previous = builder.icmp_signed("!=", is_continued, index_type(0))
    for offset, sums in enumerate([low, builder.load(high)]):
        address = builder.gep(counts, [builder.add(target, index_type(offset))])
        values = builder.uitofp(sums, float_vector)
        with builder.if_else(has_previous, likely=False) as (then, otherwise):
            with then:
                previous = builder.load(address, align=4)
                builder.store(builder.fadd(previous, values), address, align=4)
            with otherwise:
                builder.store(values, address, align=4)
    return context.get_dummy_value()


def _type_row_sums(
    _context: Any,
    strip: Any,
    rows: Any,
    counts: Any,
    _target: Any,
    _start: Any,
    _stop: Any,
    _is_continued: Any,
) -> Any:
    return numba.none(strip, rows, counts, *[numba.int64] * 4), _emit_row_sums


_sum_rows = intrinsic(_type_row_sums)
