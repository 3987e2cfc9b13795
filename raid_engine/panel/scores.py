"""Approximate score tests of shared columns against a batch of null fits, by matrix products."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.panel.null_fits import ComponentBatch
from raid_engine.panel.regression import MainEffectColumns, orthonormalize_designs
from raid_engine.panel.set_columns import SetBlock
from raid_engine.study.observations import Observations

_TINY = 1e-20
_ROWS_PER_INITIAL_COLUMN = 20


class ClusterWhitening(NamedTuple):
    """Quasi-demeaning T = I - sum_g (1 - retention_g) d_g d_g' for m responses in G clusters."""

    starts: Ints
    """The first row of each cluster, whose rows are consecutive; shape (G,)."""
    directions: Floats
    """d, of unit norm within each cluster; shape (m, n)."""
    retention: Floats
    """The fraction of each cluster's mean that T leaves, shape (m, G)."""

    def sum_by_cluster(self, values: Floats) -> Floats:
        """Return d_g' v for `values` of shape (m, k, n); shape (m, k, G)."""
        return np.add.reduceat(values * self.directions[:, None], self.starts, axis=2)

    def whiten_values(self, values: Floats) -> Floats:
        removed = self.sum_by_cluster(values) * (1 - self.retention[:, None])
        sizes = np.diff(self.starts, append=values.shape[2])
        return values - removed.repeat(sizes, axis=2) * self.directions[:, None]


class ScoreProjection(NamedTuple):
    """The null design of m responses, in the form that multiplies unweighted columns z."""

    root_weights: Floats
    """W^(1/2), shape (m, n)."""
    basis: Floats
    """Q, orthonormal in whitened coordinates; shape (m, K, n)."""
    whitening: ClusterWhitening | None
    residual_df: Floats
    """Shape (m, 1)."""

    def whiten_values(self, values: Floats) -> Floats:
        """Return T W^(1/2) v for `values` of shape (m, k, n)."""
        weighted = values * self.root_weights[:, None]
        return self.whitening.whiten_values(weighted) if self.whitening else weighted

    def convert_to_loadings(self, whitened: Floats) -> Floats:
        """Return W^(1/2) T v, whose product with z is that of `whitened` with whitened z."""
        values = self.whitening.whiten_values(whitened) if self.whitening else whitened
        return values * self.root_weights[:, None]


class BatchScores(NamedTuple):
    projection: ScoreProjection
    loadings: Floats
    """Of k orthonormal residual vectors and then the design's basis; shape (m, k + K, n)."""
    predictor_count: int
    sandwich_weights: Floats | None
    """The sandwich variance is `sandwich_weights` . z^2 where the model's is W . z^2; (m, n)."""


def build_projection(columns: MainEffectColumns, batch: ComponentBatch) -> ScoreProjection:
    """Adjust for the selected columns, and for every linear main effect if those are few."""
    data, settings = columns.basis.data, columns.basis.settings
    is_selected = np.any([fit.is_selected for fit in batch.fits], axis=0)
    is_small = data.unit_count <= settings.selection.max_full_model_units
    if columns.is_initial.sum() <= data.unit_count // (3 if is_small else _ROWS_PER_INITIAL_COLUMN):
        is_selected |= columns.is_initial
    root_weights = np.sqrt(batch.weights)
    design = columns.gather_design(is_selected, root_weights)
    if batch.nuisance is not None:
        design = np.concatenate([design, batch.nuisance * root_weights[:, None]], axis=1)
    basis, whitening = orthonormalize_designs(design), None
    sample_sizes = data.apply_frequency(1.0 * (batch.weights > 0)).sum(axis=1)
    residual_df = (sample_sizes - np.einsum("mkn,mkn->m", basis, basis))[:, None]
    if data.cluster is not None and data.sampling_weight is None:
        residuals = _remove_projection(batch.residuals * root_weights[:, None], basis)
        whitening = _estimate_whitening(data, batch.weights, basis, residuals, residual_df)
        basis = orthonormalize_designs(whitening.whiten_values(design))
    return ScoreProjection(root_weights, basis, whitening, np.maximum(residual_df, 1).astype("f4"))


def compute_batch_scores(
    projection: ScoreProjection, batch: ComponentBatch, data: Observations
) -> BatchScores:
    residuals = _remove_projection(projection.whiten_values(batch.residuals), projection.basis)
    residuals = orthonormalize_designs(residuals)
    sandwich_weights = None
    if not batch.is_continuous or data.sampling_weight is not None:
        squares = data.divide_by_frequency(np.square(residuals).mean(axis=1))
        sandwich_weights = (squares * batch.weights * projection.residual_df).astype("f4")
    loadings = projection.convert_to_loadings(np.concatenate([residuals, projection.basis], axis=1))
    return BatchScores(projection, loadings, residuals.shape[1], sandwich_weights)


def compute_r_squared(scores: BatchScores, block: SetBlock, min_new_fraction: float) -> Floats:
    """Return each test's partial R^2, averaged over the predictors; shape (m, t).

    A column's part is U^2 / V, with V its variance beyond the response's own design. That ignores
    the correlations that weights and missing cells induce between the columns of a set.
    """
    projection, loadings, predictor_count, sandwich_weights = scores
    products = loadings.reshape(-1, loadings.shape[2]) @ block.columns.T
    squares = np.square(products, out=products).reshape(*loadings.shape[:2], -1)
    norms = np.square(projection.root_weights) @ block.squares.T
    whitened_norms = norms - _sum_demeaned_squares(projection, block)
    variances = whitened_norms - squares[:, predictor_count:].sum(axis=1)
    is_new = variances > min_new_fraction * np.maximum(whitened_norms, 1e-3 * norms)
    if sandwich_weights is not None:
        # The exact test takes the larger variance; half of the excess leaves a margin.
        variances *= np.maximum(1, (1 + sandwich_weights @ block.squares.T / (norms + _TINY)) / 2)
    parts = squares[:, :predictor_count].mean(axis=1) / np.where(is_new, variances + _TINY, np.inf)
    totals = np.cumulative_sum(parts, axis=1, dtype=np.float64, include_initial=True)
    return totals[:, block.ends] - totals[:, block.starts]


def compute_log_p(r_squared: Floats, df: Floats | Ints, residual_df: Floats) -> Floats:
    """Return the F test's log p-value, by Bartlett's chi-square approximation of Wilks's lambda."""
    multiplier = np.maximum(residual_df - df / 2 - 1, 0)
    statistics = -multiplier * np.log1p(-np.clip(r_squared, 0, 1 - 1e-9))
    p_values = np.ones(statistics.shape)
    # Below its mean a statistic is taken to have p = 1, which saves most evaluations of the tail.
    is_large = ~(statistics <= df)
    p_values[is_large] = chdtrc(
        np.broadcast_to(df, statistics.shape)[is_large], statistics[is_large]
    )
    return np.log(np.maximum(p_values, 1e-300))


def _remove_projection(values: Floats, basis: Floats) -> Floats:
    return values - (values @ basis.mT) @ basis


def _sum_demeaned_squares(projection: ScoreProjection, block: SetBlock) -> Floats | float:
    """Return what quasi-demeaning removes from each weighted column's squared norm; (m, q)."""
    if (whitening := projection.whitening) is None:
        return 0.0
    bounds = [*whitening.starts.tolist(), block.columns.shape[1]]
    factors = np.sqrt(1 - np.square(whitening.retention)).repeat(np.diff(bounds), axis=1)
    loadings = whitening.directions * projection.root_weights * factors
    total = np.zeros((len(loadings), len(block.columns)), np.float32)
    for start, end in itertools.pairwise(bounds):
        total += np.square(loadings[:, start:end] @ block.columns[:, start:end].T)
    return total


def _estimate_whitening(
    data: Observations, weights: Floats, basis: Floats, residuals: Floats, residual_df: Floats
) -> ClusterWhitening:
    """Estimate each response's variance components by moments, as the exact test does."""
    assert data.cluster is not None
    starts = np.flatnonzero(np.diff(data.cluster, prepend=-1))
    counts = data.apply_frequency(1.0 * (weights > 0))
    sizes = np.add.reduceat(counts, starts, axis=1)
    row_sizes = sizes.repeat(np.diff(starts, append=weights.shape[1]), axis=1)
    whitening = ClusterWhitening(
        starts, np.sqrt(counts / np.maximum(row_sizes, 1)).astype("f4"), sizes
    )
    remaining = (sizes > 0) - np.square(whitening.sum_by_cluster(basis)).sum(axis=1)
    between = np.square(whitening.sum_by_cluster(residuals)).sum(axis=(1, 2))
    between_df = remaining.sum(axis=1)
    within_df = residual_df[:, 0] - between_df
    within = (np.square(residuals).sum(axis=(1, 2)) - between) / np.maximum(within_df, 1)
    excess = (between - between_df * within) / np.maximum(np.vecdot(sizes, remaining), 1)
    ratios = np.clip(excess / np.maximum(within, _TINY), 0, 99)
    ratios *= np.minimum(between_df, within_df) >= 1
    return whitening._replace(retention=(1 / np.sqrt(1 + sizes * ratios[:, None])).astype("f4"))
