"""Approximate score tests of very many sets at once, by matrix products.

Each product z of columns gives (sum z u)^2 / sum z^2 v, and a set's products add up to a
chi-square. For independent covariates this is the score test itself.
"""

from functools import lru_cache, reduce
from itertools import compress

import numpy as np
from scipy.linalg import blas
from scipy.special import chdtrc

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.compute.runtime import Runtime
from raid_engine.verdict.design.column_block import ColumnBlock
from raid_engine.verdict.inference.covariance import ScanWeights
from raid_engine.verdict.inference.multiplicity import get_degrees
from raid_engine.verdict.linalg import compute_khatri_rao, iter_chunks
from raid_engine.verdict.search.null_model import NullModel
from raid_engine.verdict.settings import Component

# Of sqrt(statistic) - sqrt(df), in which the log of a chi-square's tail is nearly a parabola.
_TAIL_GRID = np.linspace(0, 25, 501)


def run_product_tests(
    model: NullModel,
    component: Component,
    factors: tuple[ColumnBlock, ColumnBlock, ColumnBlock],
    order: int,
    indices: tuple[Ints, Ints],
    min_excess: float = 0,
) -> Floats:
    """Return the log p-value and the partial R^2 of each of s sets, shape (2, s).

    `indices` gives each set's group in the first and in the second factor; the third factor has
    one group. If the first two are one block, the first index must be the smaller. A chi-square
    that exceeds its degrees of freedom by no more than `min_excess` has a p-value of 1.
    """
    degrees = get_degrees(component, order)
    left, third = factors[0].limit_degree(degrees[-1]), factors[2].limit_degree(degrees[-1])
    right = left if factors[0] is factors[1] else factors[1].limit_degree(degrees[-1])
    weights = model.covariance.compute_scan_weights(model.regressions[component])
    squares = [
        _compute_squared_scores(left.columns, right.columns, weights, column, model.runtime)
        for column in third.columns
    ]
    log_p, r_squared = statistics = np.zeros((2, len(indices[0])), np.float32)
    log_weights = model.alpha_weights.compute_log_weights(component, order)
    for degree, log_weight in zip(degrees, log_weights, strict=True):
        if degree > max(block.degrees.max() for block in (left, right, third)):
            break
        total = reduce(np.add, compress(squares, third.degrees <= degree))
        chi_square = right.sum_by_group(left.sum_by_group(total, degree).T, degree).T[indices]
        sets = np.flatnonzero(chi_square > 1 + min_excess)
        df = left.count_columns(degree)[indices[0][sets]] * len(weights.scores)
        df *= right.count_columns(degree)[indices[1][sets]] * third.count_columns(degree)
        is_large = chi_square[sets] > df + min_excess
        sets, df = sets[is_large], df[is_large]
        weighted_log_p = compute_log_chi_square_tail(chi_square[sets], df) - log_weight
        is_smaller = weighted_log_p < log_p[sets]
        sets, df = sets[is_smaller], df[is_smaller]
        log_p[sets] = weighted_log_p[is_smaller]
        r_squared[sets] = np.minimum(
            (chi_square[sets] - df) / (len(weights.scores) * model.data.sample_size), 1
        )
    return statistics


def compute_log_chi_square_tail(statistic: Floats, df: Ints) -> Floats:
    """Interpolate above the distribution's mean, and use Chernoff's bound beyond the grid."""
    log_p = (df - statistic + df * np.log(statistic / df)) / 2
    excess = np.sqrt(statistic) - np.sqrt(df)
    for count in np.flatnonzero(np.bincount(df)).tolist():
        indices = np.flatnonzero((df == count) & (excess < _TAIL_GRID[-1]))
        log_p[indices] = np.interp(excess[indices], _TAIL_GRID, _tabulate_log_tail(count))
    return log_p


@lru_cache(1024)
def _tabulate_log_tail(df: int) -> Floats:
    return np.log(chdtrc(df, np.square(np.sqrt(df) + _TAIL_GRID)))


def _compute_squared_scores(
    left: Floats, right: Floats, weights: ScanWeights, third: Floats, runtime: Runtime
) -> Floats:
    """Return the statistic of `third` times each left and right column, shape (left, right).

    For a block with itself, only the upper triangle is computed.
    """
    scores, variances = weights.scores * third, weights.variances * third * third
    totals = np.zeros((1 + len(scores), len(left), len(right)), np.float32)
    denominators, sums = totals[0], totals[1:]
    for chunk in iter_chunks(len(variances)):
        runtime.report()
        if left is right:
            records = left[:, chunk].T.copy()
            for total, row_weights in zip(sums, scores[:, chunk], strict=True):
                _add_outer_products(total, records, row_weights)
            _add_outer_products(denominators, np.square(records, out=records), variances[chunk])
        else:
            first, second = left[:, chunk], right[:, chunk]
            sums += (compute_khatri_rao(scores[:, chunk], first) @ second.T).reshape(sums.shape)
            denominators += (np.square(first) * variances[chunk]) @ np.square(second).T
    if weights.correct_variances:
        denominators = weights.correct_variances(denominators, left * third, right)
    denominators += 1e-3
    return np.divide(np.einsum("kij,kij->ij", sums, sums), denominators, out=denominators)


def _add_outer_products(total: Floats, records: Floats, weights: Floats) -> None:
    """Add X' W X to the upper triangle, one sign at a time: a symmetric product costs half."""
    roots = np.sqrt(np.abs(weights))[:, None]
    for sign, has_sign in (1, weights > 0), (-1, weights < 0):
        if len(weighted := records.compress(has_sign, axis=0)):
            weighted *= roots[has_sign]
            blas.ssyrk(sign, weighted.T, 1, total.T, lower=True, overwrite_c=True)
