"""Groups of rows that have equal values."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.table import Table

MAX_FACTOR_LEVELS = 30
_MIN_CELL_OCCUPANCY = 0.5
_MIN_EXPECTED_TIES = 3


def encode_values(values: Floats) -> Ints:
    """Return consecutive codes in ascending order of `values`. All NaNs share the last code."""
    return np.unique(values, return_inverse=True)[1]


def combine_codes(code_arrays: Iterable[Ints]) -> Ints:
    """Return a consecutive code for each distinct combination of the codes in `code_arrays`."""
    iterator = iter(code_arrays)
    combined = separate_missing(next(iterator))
    for codes in iterator:
        combined = np.unique(combined * (codes.max() + 1) + codes, return_inverse=True)[1]
    return combined


def separate_missing(codes: Ints) -> Ints:
    """Return consecutive codes in the order of `codes`, with a new one for each negative code."""
    if (is_missing := codes < 0).any():
        codes = np.where(is_missing, codes.max() + is_missing.cumsum(), codes)
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]


def count_tied_pairs(codes: Ints) -> int:
    """Return the number of unordered pairs of rows with equal `codes`."""
    sizes = np.bincount(codes)
    return int(sizes @ (sizes - 1)) // 2


def is_cross_classification(table: Table, names: Sequence[str], rows: Ints) -> bool:
    """Return whether the columns `names` are factors whose combinations occur once in `rows`.

    Many factors make rows unique by chance, so either half of the cells must be occupied, or
    independent rows must be expected to have `_MIN_EXPECTED_TIES` tied pairs.
    """
    max_levels = min(MAX_FACTOR_LEVELS, table.rows // 2)
    if len(names) < 2 or any(table.stored[name].column.distinct > max_levels for name in names):
        return False
    code_arrays, pair_count = [], math.comb(len(rows), 2)
    cell_count, expected_ties = 1, float(pair_count)
    for name in names:
        code_arrays.append(codes := encode_values(table.stored[name].to_floats()[rows]))
        cell_count *= int(codes.max()) + 1
        expected_ties *= np.square(np.bincount(codes) / len(rows)).sum()
        if len(rows) < _MIN_CELL_OCCUPANCY * cell_count and expected_ties < _MIN_EXPECTED_TIES:
            return False
    return not count_tied_pairs(combine_codes(code_arrays))
