"""Entropy, MSU and gain of weighted records: formulas 3 to 6 and Definition 4 of the paper."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from raid_engine.compute.array_types import Floats, Ints

Subset = tuple[int, ...]


class Records(NamedTuple):
    """Distinct rows, in the order of their codes."""

    codes: Ints
    """(columns, records)"""
    weights: Floats

    @classmethod
    def from_codes(cls, columns: Sequence[Ints], weights: Floats | None = None) -> Self:
        """Aggregate the rows, omitting those with a negative (missing) code or zero weight."""
        codes = np.array(columns)
        weights = np.ones(codes.shape[1]) if weights is None else weights
        is_used = (codes >= 0).all(axis=0) & (weights > 0)
        if not is_used.all():
            codes, weights = codes.compress(is_used, axis=1), weights[is_used]
        cell = index_cells(codes)
        totals = np.bincount(cell, weights)
        representative_row = np.empty(len(totals), np.intp)
        representative_row[cell] = np.arange(len(cell))
        return cls(codes[:, representative_row], np.asarray(totals, np.float64))

    def compute_entropy(self, subset: Subset) -> float:
        """Return the joint entropy of the columns in `subset`, in bits (formula 5)."""
        totals = np.bincount(index_cells(self.codes[list(subset)]), self.weights)
        probabilities = totals / totals.sum()
        probabilities = probabilities[
            probabilities > 0
        ]  # A tiny weight beside a huge one underflows.
        return abs(float(probabilities @ np.log2(probabilities)))

    def compute_msu(self, subset: Subset | None = None) -> float:
        subset = subset or tuple(range(len(self.codes)))
        marginal_sum = sum(self.compute_entropy((column,)) for column in subset)
        return compute_msu_from_entropies(len(subset), self.compute_entropy(subset), marginal_sum)

    def find_best_subset(self, subsets: Sequence[Subset]) -> tuple[Subset, float]:
        """Return the first of `subsets` with the highest MSU, to 12 decimals, and that MSU."""
        return max(((s, self.compute_msu(s)) for s in subsets), key=lambda pair: round(pair[1], 12))


def compute_msu_from_entropies(column_count: int, joint: float, marginal_sum: float) -> float:
    """Return n / (n - 1) (1 - joint entropy / sum of entropies); 0 for constant columns."""
    if marginal_sum == 0:
        return 0.0
    return min(1.0, max(0.0, column_count / (column_count - 1) * (1 - joint / marginal_sum)))


def list_comparison_subsets(
    column_count: int, on_top_of: int | None, response: int | None
) -> list[Subset]:
    """Return the subsets that Definition 4 maximises over; two columns have none."""
    size = min(on_top_of or column_count, column_count - 1)
    subsets = combinations(range(column_count), size) if size >= 2 else ()
    return [subset for subset in subsets if response is None or response in subset]


def index_cells(codes: Ints) -> Ints:
    """Return each row's index among the distinct rows of `codes` (columns, rows), in O(rows)."""
    cell = np.zeros(codes.shape[1], np.int64)
    cell_count = 1
    for column in codes:
        level_count = int(column.max(initial=0)) + 1
        cell, cell_count = cell * level_count + column, cell_count * level_count
        if cell_count > len(cell):
            distinct, cell = np.unique(cell, return_inverse=True)
            cell_count = len(distinct)
    return (np.cumsum(np.bincount(cell) > 0) - 1)[cell]
