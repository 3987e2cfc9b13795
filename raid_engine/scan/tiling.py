"""Dividing all pairs of columns into tiles for threads, and tiles into pieces for workers.

This module loads no kernel, so that the API can divide a run at submission.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from raid_engine.study import Study
from raid_engine.table import Variable

MAX_PLANE_LEVELS = 3
"""A column with no more levels is held as two bit planes."""
STRIP_WIDTH = 128
"""The number of columns whose bit planes lie side by side in a row, and are counted at once."""
PRODUCT_COST = 40
"""The time of a pair by matrix products, in pairs by bit planes."""
MIN_WIDE_COVARIATES = 600

# Costs are in rows times pairs by bit planes, of which a core does about 10^11 in a second.
_TILE_COST = 2000 * 4096**2
_PIECE_COST = 2.5e12
_MAX_PIECE_COUNT = 256


class Tile(NamedTuple):
    """The pairs of a column in block `left` and one in block `right`, or within one block."""

    left: int
    right: int
    cost: float


def compute_block_size(row_count: int, pair_cost: float = 1) -> int:
    """Return the columns in a block, so that a tile takes well under a second."""
    size = math.sqrt(_TILE_COST / (pair_cost * max(row_count, 2000)))
    return max(1, round(size / STRIP_WIDTH)) * STRIP_WIDTH


def list_tiles(block_sizes: Sequence[int], has_planes: Sequence[bool]) -> list[Tile]:
    """Return tiles that hold each pair once. Two blocks use bit planes if both have them."""
    return [
        Tile(
            left,
            right,
            block_sizes[left]
            * block_sizes[right]
            * (0.5 if left == right else 1)
            * (1 if has_planes[left] and has_planes[right] else PRODUCT_COST),
        )
        for left, right in itertools.combinations_with_replacement(range(len(block_sizes)), 2)
    ]


def select_piece(tiles: Sequence[Tile], index: int, count: int) -> list[Tile]:
    """Return part `index` of `count` consecutive parts of about equal cost."""
    costs = np.array([tile.cost for tile in tiles])
    piece_indices = ((np.cumsum(costs) - costs / 2) * count / costs.sum()).astype(int)
    return list(itertools.compress(tiles, piece_indices == index))


def has_bit_planes(variable: Variable) -> bool:
    return variable.is_compact and len(variable.levels) <= MAX_PLANE_LEVELS


def compute_scan_cost(study: Study) -> float:
    """Return the cost of scanning the study's pairs, in rows times pairs by bit planes."""
    row_count, covariate_count = len(study.rows), len(study.covariates)
    if study.spec.involving:
        return PRODUCT_COST * row_count * covariate_count * len(study.spec.involving)
    plane_count = sum(map(has_bit_planes, study.covariates))
    return row_count * (plane_count**2 + PRODUCT_COST * (covariate_count**2 - plane_count**2)) / 2


def count_pieces(study: Study) -> int:
    """Return the number of child runs for the scan of all pairs: a power of 2, or 1 for none.

    A piece takes about half a minute, of which loading the table is then a small part.
    """
    if len(study.covariates) < MIN_WIDE_COVARIATES or study.spec.involving:
        return 1
    count = compute_scan_cost(study) / _PIECE_COST
    return min(2 ** round(math.log2(max(count, 1))), _MAX_PIECE_COUNT)
