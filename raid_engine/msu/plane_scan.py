"""Scanning a tile of three-level columns: a filter by bit planes, then the exact test."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Bools, Ints
from raid_engine.compute.runtime import Runtime
from raid_engine.msu.counting import SetBlock
from raid_engine.msu.packing import PackedColumns
from raid_engine.msu.pair_filter import PlaneBlock, build_plane_block, filter_pairs, list_level_rows
from raid_engine.msu.top_sets import TopSets
from raid_engine.scan.bit_planes import RowLists
from raid_engine.scan.tiling import MAX_PLANE_LEVELS, STRIP_WIDTH

_MIN_COLUMNS = 2 * STRIP_WIDTH
_MAX_ROWS_PER_COLUMN = 5
"""With fewer columns, packing their planes takes longer than it saves."""
_MAX_GROUPS = 64


class LeftBlock(NamedTuple):
    indices: Ints
    lists: RowLists
    planes: PlaneBlock


def find_plane_columns(data: PackedColumns) -> Bools:
    """Return the columns that are scanned by bit planes, shape (columns,)."""
    # `list_rows` has no capacity for the missing rows of a column that is mostly missing.
    has_planes = (data.levels <= MAX_PLANE_LEVELS) & (2 * data.missing_counts <= len(data.group))
    is_suitable = len(data.weights) == 0 and data.stratum_count * data.class_count <= _MAX_GROUPS
    min_count = max(_MIN_COLUMNS, len(data.group) / _MAX_ROWS_PER_COLUMN)
    return has_planes & (is_suitable and has_planes.sum() >= min_count)


def build_left_block(data: PackedColumns, indices: Ints) -> LeftBlock:
    return LeftBlock(indices, list_level_rows(data, indices), build_plane_block(data, indices))


def scan_plane_tile(
    data: PackedColumns,
    left: LeftBlock,
    right_indices: Ints,
    top_sets: TopSets,
    runtime: Runtime,
    report: Callable[[], None],
) -> None:
    """Add the pairs of a column of `left` and a later one of the ascending `right_indices`."""

    def scan_strip(indices: Ints) -> None:
        right = build_plane_block(data, indices)
        partner_counts = len(indices) - np.searchsorted(indices, left.indices, side="right")
        start, left_count = 0, int(np.count_nonzero(partner_counts))
        while start < left_count:
            # The steps start small, since the threshold is still low and few pairs are rejected.
            strip_count = 1 + top_sets.searched_count // STRIP_WIDTH**2
            stop = min(start + strip_count * STRIP_WIDTH, left_count)
            passed = filter_pairs(
                data, left.lists, left.planes, range(start, stop), right, top_sets.threshold
            )
            first, second = left.indices[passed[:, 0]], indices[passed[:, 1]]
            block = SetBlock.from_pairs(first[first < second], second[first < second])
            top_sets.scan_block(
                data, block, int(partner_counts[start:stop].sum()) - len(block.lasts)
            )
            start = stop
        report()

    runtime.map(
        scan_strip, np.split(right_indices, range(STRIP_WIDTH, len(right_indices), STRIP_WIDTH))
    )
