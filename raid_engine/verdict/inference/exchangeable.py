"""Generalised least squares with one correlation between any two observations of a cluster."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.study.observations import Observations
from raid_engine.verdict.inference.regression import Regression
from raid_engine.verdict.linalg import Projector, select_rows, sum_squares


class Clusters(NamedTuple):
    """G clusters of n rows."""

    codes: Ints
    """From 0 to G - 1, shape (n,)."""
    membership: scipy.sparse.csr_array
    """Indicators, shape (G, n)."""
    root_frequency: Floats
    """Shape (n,). A cluster's mean lies along it, in whitened coordinates."""
    sizes: Floats
    """In observations, shape (G,)."""

    def sum_by_cluster(self, values: Floats) -> Floats:
        """Sum `values`, shape (m, n), to shape (m, G)."""
        return (self.membership @ values.T).T


def index_clusters(data: Observations) -> Clusters:
    assert data.cluster is not None
    _, codes = np.unique(data.cluster, return_inverse=True)
    frequency, row_count = data.apply_frequency(np.ones(len(codes))), len(codes)
    membership = scipy.sparse.csr_array(
        (np.ones(row_count, np.float32), (codes, np.arange(row_count)))
    )
    return Clusters(codes, membership, np.sqrt(frequency), np.bincount(codes, frequency) * 1.0)


@dataclass(frozen=True, eq=False)
class ExchangeableWhitening:
    """The symmetric inverse square root T of the working correlation matrix: quasi-demeaning."""

    clusters: Clusters
    correlation: float
    root_weights: Floats
    """Of the working weights, which whitening applies before T; shape (n,)."""

    @cached_property
    def mean_retention(self) -> Floats:
        """The fraction of each cluster's mean that T leaves, relative to deviations from it."""
        return 1 / np.sqrt(1 + self.clusters.sizes * self.correlation / (1 - self.correlation))

    def decorrelate_values(self, values: Floats) -> Floats:
        """Return T v for `values` of shape (m, n), in their precision."""
        if not self.correlation:
            return values
        clusters, root_frequency = self.clusters, self.clusters.root_frequency.astype(values.dtype)
        totals = clusters.sum_by_cluster(values * root_frequency)
        shifts = totals * ((self.mean_retention - 1) / clusters.sizes)
        decorrelated = select_rows(shifts.astype(values.dtype, order="C"), clusters.codes)
        decorrelated *= root_frequency
        decorrelated += values
        decorrelated /= math.sqrt(1 - self.correlation)
        return decorrelated

    def whiten_values(self, values: Floats) -> Floats:
        return self.decorrelate_values(values * self.root_weights.astype(values.dtype))

    def correct_product_variances(self, variances: Floats, left: Floats, right: Floats) -> Floats:
        """Approximate z' T^2 z (1 - correlation) from z' z, for products of weighted columns.

        A product's cluster mean is that of its factors' means, plus a covariance within the
        cluster whose square is taken at its expectation for independent factors.
        """
        clusters, loadings = self.clusters, self.clusters.root_frequency * self.root_weights
        totals = clusters.sum_by_cluster(loadings[None])[0]
        factors = (1 - self.mean_retention**2) * totals**2 / clusters.sizes
        factors *= clusters.sizes.sum() / np.square(self.root_weights).sum()
        moments = []
        for columns in left, right:
            means = clusters.sum_by_cluster(columns * loadings) / totals
            squares = clusters.sum_by_cluster(np.square(columns) * loadings) / totals
            moments.append(np.hstack([np.square(means), squares - np.square(means)]))
        removed = (
            moments[0] * np.append(factors, factors / np.maximum(clusters.sizes - 1, 1))
        ) @ moments[1].T
        return np.maximum(variances - removed, variances * self.mean_retention.min() ** 2)


@dataclass(frozen=True, eq=False)
class ExchangeableProjector(Projector):
    """`design` is already whitened and `weights` are 1; the methods whiten their arguments."""

    whitening: ExchangeableWhitening

    def whiten_values(self, values: Floats) -> Floats:
        return self.whitening.whiten_values(values)

    def unwhiten_values(self, values: Floats) -> Floats:
        return values / self.whitening.root_weights

    def compute_residuals(self, values: Floats) -> Floats:
        return super().compute_residuals(self.whiten_values(values))

    def compute_squared_norms(self, columns: Floats) -> Floats:
        return sum_squares(self.whiten_values(columns).T)

    def convert_to_scores(self, residuals: Floats) -> Floats:
        return self.whitening.decorrelate_values(residuals) * self.whitening.root_weights

    def residualize_columns(
        self, columns: Floats, extra_directions: Floats | None = None
    ) -> tuple[Floats, Floats]:
        return super().residualize_columns(
            self.whiten_values(columns.astype(self.design.dtype, copy=False)), extra_directions
        )

    def compute_design_effects(self, columns: Floats) -> Floats | float:
        whitening, sizes = self.whitening, self.whitening.clusters.sizes
        mean_diagonal = (
            (sizes - 1 + whitening.mean_retention**2).sum()
            / sizes.sum()
            / (1 - whitening.correlation)
        )
        independent = np.square(columns) @ np.square(whitening.root_weights)
        return (self.compute_squared_norms(columns) + 1e-9) / (independent * mean_diagonal + 1e-9)


def estimate_correlation(regression: Regression, clusters: Clusters) -> float:
    """Return the intraclass correlation of an independence regression's residuals.

    Variance components are estimated by moments, allowing for the degrees of freedom that the
    design takes between clusters and within them.
    """
    basis, residuals, sizes = (
        regression.projector.orthonormal_basis,
        regression.residuals,
        clusters.sizes,
    )
    leverage = sum_squares(clusters.sum_by_cluster(basis * clusters.root_frequency)) / sizes
    between = sum_squares(clusters.sum_by_cluster(residuals * clusters.root_frequency)) @ (
        1 / sizes
    )
    between_df = float((1 - leverage).sum())
    within_df = float(sizes.sum() - len(basis)) - between_df
    if min(between_df, within_df) < 1:
        return 0.0
    within_variance = max(float(np.square(residuals).sum() - between), 0) / within_df
    between_variance = float((between - between_df * within_variance) / (sizes @ (1 - leverage)))
    return between_variance / (between_variance + within_variance) if between_variance > 0 else 0.0
