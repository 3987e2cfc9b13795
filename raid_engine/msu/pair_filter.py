"""A vectorised filter that rejects the pairs of three-level columns whose G is below a threshold.

The counts are exact, with missing cells too. With O observed and E expected in each cell,

    G <= 2 sum (O - E)^2 / (E + min(O, E)),

which needs no logarithm and tends to G in large cells. A set's statistic is at most its G, so the
filter rejects no pair that the exact test would retain.
"""

from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.compute.jit import inlined, kernel, step
from raid_engine.compute.simd import WIDTH, Lanes, load_wide, maximum, splat_wide, store, sum_lanes
from raid_engine.msu.g_test import compute_critical_statistics
from raid_engine.msu.packing import PackedColumns
from raid_engine.scan.bit_planes import (
    MISSING_CODE,
    RowLists,
    allocate_aligned,
    count_cells,
    list_rows,
    pack_strips,
)
from raid_engine.scan.tiling import STRIP_WIDTH

_LANES = 2 * WIDTH
_VECTORS = STRIP_WIDTH // _LANES
_LINE_FLOATS = 16
"""The float32 values in a cache line."""
_ROUNDING_MARGIN = 0.998
_MIN_DENOMINATOR = 1e-12


class PlaneBlock(NamedTuple):
    """m columns with at most three levels, in strips; G is the number of groups of rows."""

    strips: Ints
    missing_strips: Ints
    """These and `missing_lists` have level 1 where a cell is missing."""
    missing_lists: RowLists
    totals: Floats
    """The rows with each level, and last the missing ones; shape (strips, G, 4, width)."""


class _Workspace(NamedTuple):
    """The counts of one left column with a strip. The first three are as in `count_cells`."""

    observed: Floats
    left_missing: Floats
    both_missing: Floats
    right_missing_by_lane: Floats
    """For each right column, the result of `count_cells` for its missing rows and a left strip."""
    right_missing: Floats
    """Its transpose for a few left columns, shape (G, 2, `_LINE_FLOATS`, width)."""
    cells: Floats
    """The tables of one vector of pairs, shape (G, left level, right level, `_LANES`)."""
    excess: Floats


def list_level_rows(data: PackedColumns, indices: Ints) -> RowLists:
    return _list_group_rows(data, data.codes[indices].astype(np.int8))


def build_plane_block(data: PackedColumns, indices: Ints) -> PlaneBlock:
    codes = data.codes[indices].astype(np.int8)
    is_missing = (codes < 0).view(np.int8)
    strips, group_sizes = pack_strips(codes), _count_group_rows(data)
    totals = np.zeros((len(strips) * STRIP_WIDTH, MISSING_CODE + 1, len(group_sizes)), np.float32)
    for level in range(MISSING_CODE):
        positions = np.flatnonzero(data.levels[indices] > level)
        totals[positions, level] = data.totals[data.first_bitset[indices[positions]] + level]
    totals[:, MISSING_CODE] = group_sizes - totals.sum(axis=1)
    return PlaneBlock(
        strips,
        pack_strips(is_missing),
        _list_group_rows(data, is_missing),
        totals.reshape(len(strips), STRIP_WIDTH, *totals.shape[1:]).transpose(0, 3, 2, 1).copy(),
    )


def filter_pairs(
    data: PackedColumns,
    lists: RowLists,
    left: PlaneBlock,
    left_range: range,
    right: PlaneBlock,
    threshold: float,
) -> Ints:
    """Return the pairs whose deviate may reach `threshold`, or whose table is empty; shape (s, 2).

    Each is an index in `left_range`, which starts at a strip, and a lane of the one `right` strip.
    """
    max_df = data.stratum_count * (6 * max(1, data.class_count - 1) if data.has_response else 4)
    # A line in the degrees of freedom that is nowhere above the critical value of G.
    critical = _ROUNDING_MARGIN * compute_critical_statistics(threshold, max_df)
    slope = (critical[-1] - critical[0]) / (max_df - 1)
    intercept = np.min(critical - slope * np.arange(1, max_df + 1)) if threshold > 0 else -1e30
    group_count = left.totals.shape[1]
    shapes = [
        *[(group_count, 4, STRIP_WIDTH)] * 3,
        (STRIP_WIDTH, group_count * 4 * STRIP_WIDTH + _LINE_FLOATS),  # Padded against aliasing.
        (group_count, 2, _LINE_FLOATS, STRIP_WIDTH),
        (group_count, 3, 3, _LANES),
        (STRIP_WIDTH,),
    ]
    workspace = _Workspace(*(allocate_aligned(shape, np.float32) for shape in shapes))
    class_count = data.class_count if data.has_response else 0
    bounds = left_range.start, left_range.stop
    line = float(intercept), float(slope)
    return _filter_strip(lists, left, bounds, right, class_count, line, workspace)


def _count_group_rows(data: PackedColumns) -> Ints:
    return np.bincount(data.group, minlength=data.stratum_count * data.class_count)


def _list_group_rows(data: PackedColumns, codes: Ints) -> RowLists:
    return list_rows(codes, np.argsort(data.group, kind="stable"), _count_group_rows(data).cumsum())


@kernel
def _filter_strip(
    lists: RowLists,
    left: PlaneBlock,
    bounds: tuple[int, int],
    right: PlaneBlock,
    class_count: int,
    line: tuple[float, float],
    workspace: _Workspace,
) -> Ints:
    lane_count = len(right.missing_lists.offsets)
    has_missing = right.missing_lists.offsets[-1, -1] > 0
    passed, count = np.empty(((bounds[1] - bounds[0]) * lane_count, 2), np.int32), 0
    for index in range(bounds[0], bounds[1]):
        count_cells(lists, index, right.strips, workspace.observed)
        count_cells(left.missing_lists, index, right.strips, workspace.left_missing)
        if has_missing:
            count_cells(left.missing_lists, index, right.missing_strips, workspace.both_missing)
            if index % _LINE_FLOATS == 0:
                _count_right_missing(left.strips, index, right.missing_lists, workspace)
        if _compute_excess(left.totals, index, right.totals, class_count, line, workspace):
            for lane in range(lane_count):
                passed[count, 0], passed[count, 1] = index, lane
                count += workspace.excess[lane] > 0
    return passed[:count].copy()


@step
def _count_right_missing(strips: Ints, index: int, lists: RowLists, workspace: _Workspace) -> None:
    """Count levels 1 and 2 of the left columns from `index` on, where a right one is missing."""
    by_lane, transposed = workspace.right_missing_by_lane, workspace.right_missing
    if index % STRIP_WIDTH == 0:
        for lane in range(len(lists.offsets)):
            count_cells(lists, lane, strips[index // STRIP_WIDTH], by_lane[lane])
    for group in range(len(transposed)):
        for level in range(2):
            start = (4 * group + level) * STRIP_WIDTH + index % STRIP_WIDTH
            target = transposed[group, level]
            for lane in range(STRIP_WIDTH):
                for offset in range(_LINE_FLOATS):
                    target[offset, lane] = by_lane[lane, np.uint64(start + offset)]


@step
def _compute_excess(
    left_totals: Floats,
    index: int,
    right_totals: Floats,
    class_count: int,
    line: tuple[float, float],
    workspace: _Workspace,
) -> bool:
    """Set how far each pair's weaker test is above `line`; return whether any is above it."""
    cells, has_passed = workspace.cells, False
    for vector in range(_VECTORS):
        total = _fill_cells(left_totals, index, right_totals, vector, workspace)
        if class_count == 0:
            excess = _bound_test(cells, 1, (1, 0), (3, 3), 1, line)
        else:
            excess = _bound_test(cells, class_count, (3, 3), (class_count, 9), 1, line)
            if sum_lanes(maximum(excess, 0.0)) > 0:
                other = _bound_test(cells, class_count, (3, 1), (class_count, 9), 3, line)
                excess -= maximum(excess - other, 0.0)
        excess = maximum(excess, _flag_empty(total))
        store(workspace.excess, vector, excess)
        has_passed |= sum_lanes(excess) > 0
    return has_passed


@inlined
def _fill_cells(
    left_totals: Floats, index: int, right_totals: Floats, vector: int, workspace: _Workspace
) -> Lanes:
    """Complete the tables of one vector of pairs from their margins, and return their totals."""
    strip, lane = np.uint64(index // STRIP_WIDTH), np.uint64(index % STRIP_WIDTH)
    cells, total = workspace.cells, splat_wide(0.0)
    for group in range(len(cells)):
        offset = 4 * group * _VECTORS + vector
        # The row of left level 0 is the right column's margin, less the other three rows.
        ones = load_wide(workspace.left_missing, offset)
        twos = load_wide(workspace.left_missing, offset + _VECTORS)
        observed = left_totals[strip, group, MISSING_CODE, lane] - load_wide(
            workspace.both_missing, offset
        )
        zeros = load_wide(right_totals, offset) - (observed - ones - twos)
        ones = load_wide(right_totals, offset + _VECTORS) - ones
        twos = load_wide(right_totals, offset + 2 * _VECTORS) - twos
        total += zeros + ones + twos
        for level in range(2):
            one = load_wide(workspace.observed, offset + 2 * level * _VECTORS)
            two = load_wide(workspace.observed, offset + (2 * level + 1) * _VECTORS)
            row = (2 * group + level) * _LINE_FLOATS + index % _LINE_FLOATS
            missing = load_wide(workspace.right_missing, row * _VECTORS + vector)
            zero = left_totals[strip, group, level + 1, lane] - missing - one - two
            _store_row(cells, 9 * group + 3 * level + 3, zero, one, two)
            zeros, ones, twos = zeros - zero, ones - one, twos - two
        _store_row(cells, 9 * group, zeros, ones, twos)
    return total


@inlined
def _store_row(cells: Floats, start: int, zero: Lanes, one: Lanes, two: Lanes) -> None:
    store(cells, start, zero)
    store(cells, start + 1, one)
    store(cells, start + 2, two)


@inlined
def _bound_test(
    cells: Floats,
    class_count: int,
    layers: tuple[int, int],
    rows: tuple[int, int],
    stride: int,
    line: tuple[float, float],
) -> Lanes:
    """Return the bound on G less `line` at its df, for independence within strata and layers.

    `layers` and `rows` are each a count and a stride in `cells`; `stride` is that of the columns.
    """
    half_bound = df = splat_wide(0.0)
    for stratum_start in range(0, 9 * len(cells), 9 * class_count):
        for layer in range(layers[0]):
            start = stratum_start + layer * layers[1]
            first = second = third = empty_rows = splat_wide(0.0)
            for row in range(rows[0]):
                cell = start + row * rows[1]
                first += load_wide(cells, cell)
                second += load_wide(cells, cell + stride)
                third += load_wide(cells, cell + 2 * stride)
            inverse_total = 1.0 / maximum(first + second + third, 1.0)
            for row in range(rows[0]):
                cell = start + row * rows[1]
                a, b, c = (
                    load_wide(cells, cell),
                    load_wide(cells, cell + stride),
                    load_wide(cells, cell + 2 * stride),
                )
                empty_rows += _flag_empty(a + b + c)
                proportion = (a + b + c) * inverse_total
                half_bound += (
                    _bound_cell(a, first * proportion)
                    + _bound_cell(b, second * proportion)
                    + _bound_cell(c, third * proportion)
                )
            empty_columns = _flag_empty(first) + _flag_empty(second) + _flag_empty(third)
            df += maximum(float(rows[0] - 1) - empty_rows, 0.0) * (2.0 - empty_columns)
    return 2.0 * half_bound - line[0] - df * line[1]


@inlined
def _flag_empty(count: Lanes) -> Lanes:
    return maximum(1.0 - count, 0.0)


@inlined
def _bound_cell(observed: Lanes, expected: Lanes) -> Lanes:
    deviation = observed - expected
    denominator = 2.0 * expected - maximum(expected - observed, 0.0)
    return deviation * deviation / maximum(denominator, _MIN_DENOMINATOR)
