"""Contingency tables of many sets that share all but their last member.

A table's axes are the stratum, the shared members (the prefix), the response and the last member.
"""

from typing import NamedTuple, Self

import numpy as np

from raid_engine.compute.array_types import Bits, Bools, Floats, Ints
from raid_engine.compute.jit import inlined, kernel, step
from raid_engine.msu.g_test import (
    bound_deviate,
    compute_g_statistic,
    find_least_significant_test,
)
from raid_engine.msu.packing import MAX_PACKED_LEVELS, WEIGHT_FRACTION_BITS, PackedColumns
from raid_engine.msu.popcount import count_intersection
from raid_engine.scan.bit_planes import allocate_aligned

WORDS_PER_ROW = 4
"""Counting this many words of a bitset takes as long as counting one row."""


class SetBlock(NamedTuple):
    """Sets in which `prefixes[i]` is completed by each of `lasts[offsets[i] : offsets[i + 1]]`."""

    prefixes: Ints
    """Shape (prefixes, order - 1)."""
    offsets: Ints
    lasts: Ints

    @classmethod
    def from_mask(cls, prefixes: Ints, columns: Ints, mask: Bools) -> Self:
        """`mask`, shape (prefixes, columns), marks the columns that complete each prefix."""
        offsets = np.append(0, np.count_nonzero(mask, axis=1).cumsum())
        return cls(prefixes, offsets, np.broadcast_to(columns, mask.shape)[mask])

    @classmethod
    def from_pairs(cls, first: Ints, second: Ints) -> Self:
        """`first` is in ascending order."""
        prefixes, starts = np.unique(first, return_index=True)
        return cls(prefixes[:, None], np.append(starts, len(first)), second)

    @classmethod
    def from_members(cls, members: Ints) -> Self:
        return cls(members[:, :-1].copy(), np.arange(len(members) + 1), members[:, -1].copy())

    def get_members(self, indices: Ints) -> Ints:
        """Return the prefix and the last member of the sets at `indices`, shape (sets, order)."""
        prefixes = self.prefixes[np.searchsorted(self.offsets, indices, side="right") - 1]
        return np.column_stack([prefixes, self.lasts[indices]])


class _Workspace(NamedTuple):
    table: Ints
    margin: Ints
    scratch: Ints
    row_cells: Ints
    """Shape (2, rows): each row's index among the table's rows, and among its cells."""
    masks: Bits
    sizes: Ints


def scan_sets(data: PackedColumns, block: SetBlock, threshold: float) -> Floats:
    """Return each set's normal deviate, statistic and degrees of freedom, shape (sets, 3).

    A deviate is exact if it is at least `threshold`, and otherwise an upper bound. It is NaN for a
    table that is empty or exceeds `data.max_cells`.
    """
    prefixes = block.prefixes
    ones = np.ones((len(prefixes), 1), np.int64)
    response = [data.class_count * ones] if data.has_response else []
    shapes = np.hstack([data.stratum_count * ones, data.levels[prefixes], *response, ones])
    cell_count = np.minimum(data.levels[prefixes].prod(axis=1, dtype=float), data.max_cells + 1)
    row_count, word_count = len(data.group), data.bits.shape[1]
    max_mask_count = WORDS_PER_ROW * row_count // word_count
    # The most levels that a last member may have, for bitsets to be faster than rows.
    max_packed_levels = np.minimum(max_mask_count // cell_count, MAX_PACKED_LEVELS)
    max_packed_levels[data.levels[prefixes].max(axis=1) > MAX_PACKED_LEVELS] = 0
    max_packed_levels *= len(data.weights) == 0
    plans = np.column_stack(
        [cell_count, max_packed_levels, ~data.missing_counts[prefixes].any(axis=1)]
    ).astype(np.int64)
    lengths = data.max_cells + 1, data.max_cells, 2 * data.max_cells
    table, margin, scratch = (np.empty(length, np.int64) for length in lengths)
    row_cells = np.empty((2, row_count), np.int32)
    mask_count = int(cell_count[max_packed_levels > 0].max(initial=0))
    masks = allocate_aligned((mask_count, word_count), np.uint64)
    sizes = np.empty((mask_count, data.totals.shape[1]), np.int64)
    results = np.empty((len(block.lasts), 3))
    workspace = _Workspace(table, margin, scratch, row_cells, masks, sizes)
    _scan_prefixes(data, block, shapes, plans, threshold, workspace, results)
    return results


@kernel
def _scan_prefixes(
    data: PackedColumns,
    block: SetBlock,
    shapes: Ints,
    plans: Ints,
    threshold: float,
    workspace: _Workspace,
    results: Floats,
) -> None:
    table, margin, scratch, row_cells, masks, sizes = workspace
    response = shapes.shape[1] - 2 if data.has_response else 0
    for index in range(len(block.prefixes)):
        prefix, shape = block.prefixes[index], shapes[index]
        cell_count, max_packed_levels, complete = plans[index, 0], plans[index, 1], plans[index, 2]
        table_row_count, height = data.stratum_count * cell_count * data.class_count, shape[-2]
        layer_count, has_row_cells = table_row_count // height, False
        if max_packed_levels:
            _intersect_bitsets(data.bits, data.first_bitset, data.first_word, prefix, masks, sizes)
        for result_index in range(block.offsets[index], block.offsets[index + 1]):
            last = block.lasts[result_index]
            width = shape[-1] = data.levels[last]
            result = (np.nan, 0.0, 0)
            if table_row_count * width <= data.max_cells:
                if width <= max_packed_levels:
                    dimensions = data.stratum_count, cell_count, data.class_count
                    is_complete = complete, data.missing_counts[last] == 0
                    bitsets = data.bits, data.first_word, data.totals, data.first_bitset[last]
                    # Most columns have three levels. As a constant, that unrolls the inner loops.
                    if width == 3:
                        _count_bits(*bitsets, masks, sizes, dimensions, 3, is_complete, table)
                    else:
                        _count_bits(*bitsets, masks, sizes, dimensions, width, is_complete, table)
                else:
                    if not has_row_cells:
                        _index_row_cells(data, prefix, cell_count, row_cells)
                        has_row_cells = True
                    codes = data.codes[last]
                    _count_rows(codes, row_cells, data.weights, table_row_count, width, table)
                # The last two axes are one conditional test, whose G bounds the set's statistic.
                if width == 3:
                    g, df = compute_g_statistic(table, layer_count, height, 3, data.n_log_n, margin)
                else:
                    g, df = compute_g_statistic(
                        table, layer_count, height, width, data.n_log_n, margin
                    )
                result = (bound_deviate(g, df, threshold), g, df)
                if df == 0 and not table[: table_row_count * width].any():
                    result = (np.nan, 0.0, 0)
                elif result[0] >= threshold:
                    lookups = data.n_log_n, data.log_factorial, data.score_cache
                    result = find_least_significant_test(
                        table, shape, response, (g, df), threshold, *lookups, scratch, margin
                    )
            results[result_index, 0], results[result_index, 1], results[result_index, 2] = result


@step
def _intersect_bitsets(
    bits: Bits, first_bitset: Ints, first_word: Ints, prefix: Ints, masks: Bits, sizes: Ints
) -> None:
    """Write each prefix cell's row bitset to `masks`, and its count per group to `sizes`."""
    cell_count = 1
    for word in range(masks.shape[1]):
        masks[0, word] = ~np.uint64(0)
    for member in prefix:
        first = first_bitset[member]
        levels = first_bitset[member + 1] - first
        cell_count *= levels
        for cell in range(cell_count - 1, -1, -1):
            parent, level = cell // levels, first + cell % levels
            for word in range(masks.shape[1]):
                masks[cell, word] = masks[parent, word] & bits[level, word]
    for cell in range(cell_count):
        for group in range(sizes.shape[1]):
            start, end = first_word[group], first_word[group + 1]
            sizes[cell, group] = count_intersection(masks, cell, masks, cell, start, end)


@inlined
def _count_bits(
    bits: Bits,
    first_word: Ints,
    totals: Ints,
    first: int,
    masks: Bits,
    sizes: Ints,
    dimensions: tuple[int, int, int],
    width: int,
    complete: tuple[int, int],
    table: Ints,
) -> None:
    """Fill `table` by popcounts. A `complete` variable's last level is found by subtraction."""
    strata, cell_count, classes = dimensions
    stride = classes * width
    for stratum in range(strata):
        for outcome in range(classes):
            group = np.uint64(stratum * classes + outcome)
            start, end = first_word[group], first_word[group + np.uint64(1)]
            origin = stratum * cell_count * stride + outcome * width
            final = origin + (cell_count - 1) * stride
            for level in range(width):
                table[np.uint64(final + level)] = totals[np.uint64(first + level), group]
            for cell in range(cell_count - complete[0]):
                remainder = sizes[np.uint64(cell), group]
                for level in range(width):
                    count = remainder
                    if level < width - 1 or not complete[1]:
                        count = count_intersection(masks, cell, bits, first + level, start, end)
                    remainder -= count
                    table[np.uint64(final + level)] -= count
                    table[np.uint64(origin + cell * stride + level)] = count


@step
def _index_row_cells(data: PackedColumns, prefix: Ints, cell_count: int, row_cells: Ints) -> None:
    """Write each row's table row index to `row_cells`, or -1 if a prefix member is missing."""
    for row in range(len(data.group)):
        cell = 0
        for member in prefix:
            code = data.codes[member, row]
            cell = -1 if min(cell, code) < 0 else cell * data.levels[member] + code
        stratum = np.uint32(data.group[row]) // np.uint32(data.class_count)
        outcome = data.group[row] - np.int32(stratum) * data.class_count
        row_cells[0, row] = (
            -1 if cell < 0 else (np.int32(stratum) * cell_count + cell) * data.class_count + outcome
        )


@step
def _count_rows(
    codes: Ints, row_cells: Ints, weights: Ints, table_row_count: int, width: int, table: Ints
) -> None:
    """Fill `table` with counts, or with the rounded sums of the fixed-point `weights`."""
    size, table_rows, cells = table_row_count * width, row_cells[0], row_cells[1]
    # This loop is vectorised. An incomplete row is counted in a spare cell after the table.
    for row in range(len(codes)):
        index = np.int32(table_rows[row] * np.int32(width) + codes[row])
        cells[row] = index if np.int32(table_rows[row] | codes[row]) >= 0 else np.int32(size)
    for cell in range(size):
        table[cell] = 0
    if len(weights) == 0:
        for row in range(len(codes)):
            table[np.uint32(cells[row])] += 1
        return
    for row in range(len(codes)):
        table[np.uint32(cells[row])] += weights[row]
    for cell in range(size):
        table[cell] = (table[cell] + (1 << (WEIGHT_FRACTION_BITS - 1))) >> WEIGHT_FRACTION_BITS
