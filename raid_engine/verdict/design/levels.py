"""A covariate's distinct values, and smooth functions of them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.table import Variable
from raid_engine.verdict.linalg import orthonormalize_columns
from raid_engine.verdict.settings import BasisSettings


class Levels(NamedTuple):
    """A covariate's m distinct values: ascending, or for a nominal one the most frequent first."""

    codes: Ints
    """Each row's index in `values`, shape (n,); -1 where missing."""
    values: Floats
    proportions: Floats
    """Of the observations that have the covariate, shape (m,)."""

    @property
    def mid_ranks(self) -> Floats:
        """Between 0 and 1, shape (m,)."""
        return np.cumsum(self.proportions) - self.proportions / 2

    def build_lookup_table(
        self, functions: Sequence[Floats] | Floats, dtype: type[np.floating]
    ) -> Floats:
        """Return `functions` centred and orthonormal, shape (q, m + 1); code -1 looks up 0."""
        padded = np.empty((1 + len(functions), len(self.values) + 1))
        padded[0], padded[:, -1] = 1, 0
        for row, function in zip(padded[1:], functions, strict=True):
            row[:-1] = function
        table = orthonormalize_columns(padded, np.append(self.proportions, 0))
        # Beside a rare level, rounding error can pass for one more function than m levels span.
        return table[1 : len(self.values)].astype(dtype, copy=False)


def find_levels(
    variable: Variable, frequency: Floats | None, tie_breaker: Floats, settings: BasisSettings
) -> Levels:
    """Equally common categories are ordered by their sums of `tie_breaker`, never by name."""
    is_observed = ~np.isnan(variable.values)
    values, indices, counts = _count_values(
        variable.values[is_observed], None if frequency is None else frequency[is_observed]
    )
    if variable.kind == "nominal":
        order = np.lexsort((np.bincount(indices, tie_breaker[is_observed]).round(6), -counts))
        values, counts, indices = values[order], counts[order], np.argsort(order)[indices]
    elif len(is_observed) > settings.max_exact_rows and len(values) > 2 * settings.grid_step_count:
        groups = _group_adjacent_values(values, counts, settings.grid_step_count)
        totals, counts = np.bincount(groups, values * counts), np.bincount(groups, counts) * 1.0
        values, indices = totals / counts, groups[indices]
    codes = np.full(len(is_observed), -1, np.int32)
    codes[is_observed] = indices
    return Levels(codes, values, counts / max(1.0, float(counts.sum())))


def _count_values(values: Floats, weights: Floats | None) -> tuple[Floats, Ints, Floats]:
    """Return the distinct values, each row's index among them, and their total weights."""
    distinct, indices = np.unique(values, return_inverse=True)
    return distinct, indices, np.bincount(indices, weights) * 1.0


def _group_adjacent_values(values: Floats, counts: Floats, step_count: int) -> NDArray[np.intp]:
    """Return a group index for each value; a group is narrow both in rank and in value."""
    by_rank = np.cumsum(counts) * step_count // counts.sum()
    by_value = np.floor((values - values[0]) / np.ptp(values) * step_count)
    return np.cumsum(np.diff(by_rank + by_value, prepend=-1) > 0) - 1


def compute_mid_ranks(values: Floats, weights: Floats | None = None) -> Floats:
    """Return (F(v-) + F(v)) / 2 for the weighted empirical distribution function F."""
    _, indices, counts = _count_values(values, weights)
    return (np.cumsum(counts) - counts / 2)[indices] / counts.sum()


def evaluate_legendre(ranks: Floats, degree: int) -> Floats:
    """Return the Legendre polynomials 1 to `degree` of 2 `ranks` - 1, shape (degree, n)."""
    polynomials = np.empty((degree + 1, len(ranks)))
    polynomials[0], polynomials[1] = 1, 2 * ranks - 1
    for n in range(2, degree + 1):
        row = np.multiply(polynomials[1], polynomials[n - 1], out=polynomials[n])
        row *= 2 - 1 / n
        row -= (1 - 1 / n) * polynomials[n - 2]
    return polynomials[1:]


def evaluate_test_functions(levels: Levels, degree: int) -> Floats:
    """Return `evaluate_linear_score`, then the higher Legendre polynomials of the rank."""
    functions = evaluate_legendre(levels.mid_ranks, degree)
    functions[0] = evaluate_linear_score(levels.mid_ranks)
    return functions


def evaluate_linear_score(ranks: Floats) -> Floats:
    """Return the sum of the standardised rank and the normal score.

    It is 99% efficient for a linear effect of a uniform or of a normal covariate.
    """
    return np.sqrt(3) * (2 * ranks - 1) + ndtri(ranks)


def iter_smooth_functions(levels: Levels, sample_size: int) -> Iterator[Floats]:
    """Yield polynomials of the rank, the value and the normal score, then finer hat functions."""
    centred = levels.values - levels.values @ levels.proportions
    raw, ranks = centred / np.abs(centred).max(), levels.mid_ranks
    legendre, score = evaluate_legendre(ranks, 4), ndtri(ranks)
    yield from (
        legendre[0],
        raw,
        legendre[1],
        raw**2,
        legendre[2],
        legendre[3],
        raw**2 * raw,
        score,
    )
    if sample_size >= 200:
        yield from evaluate_legendre(ranks, 8)[4:]
        yield from np.cumprod([score * score, score, score, score], axis=0)
    for interval_count in (8, 16, 32):
        if sample_size >= 4 * interval_count**2:
            for knot in range(1, interval_count, 1 if interval_count == 8 else 2):
                yield np.maximum(0, 1 - np.abs(ranks * interval_count - knot))
