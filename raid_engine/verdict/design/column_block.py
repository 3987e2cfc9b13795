"""Test columns of several covariates or sets, as one factor of the products that are scanned."""

from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Bools, Floats, Ints


class ColumnBlock(NamedTuple):
    """One factor of the products: m columns, grouped by the covariate or set that they expand."""

    columns: Floats
    """Shape (m, n)."""
    group_index: Ints
    """Ascending from 0, shape (m,)."""
    degrees: Ints
    """Ascending within each group, shape (m,)."""

    def limit_degree(self, degree: int) -> ColumnBlock:
        return self.select_columns(self.degrees <= degree)

    def select_columns(self, is_kept: Bools) -> ColumnBlock:
        if is_kept.all():
            return self
        return ColumnBlock(self.columns[is_kept], self.group_index[is_kept], self.degrees[is_kept])

    def count_columns(self, degree: int) -> Ints:
        """Return each group's number of columns up to `degree`."""
        return np.bincount(
            self.group_index[self.degrees <= degree], minlength=self.group_index[-1] + 1
        )

    def sum_by_group(self, values: Floats, degree: int) -> Floats:
        """Sum `values`, shape (m, ...), over each group's columns up to `degree`."""
        counts = self.count_columns(degree)
        starts = np.searchsorted(self.group_index, np.arange(len(counts)))
        sums = values[starts]
        for offset in range(1, counts.max()):
            groups = np.flatnonzero(counts > offset)
            sums[groups] += values[starts[groups] + offset]
        return sums


def build_constant_block(row_count: int) -> ColumnBlock:
    return ColumnBlock(
        np.ones((1, row_count), np.float32), np.zeros(1, np.intp), np.ones(1, np.intp)
    )
