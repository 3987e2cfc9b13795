"""Weighted least squares.

Throughout this package a matrix of p columns over n rows has shape (p, n). Products are computed
in the precision of the design, which is single for a long table.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from raid_engine.compute.array_types import Floats, Ints

# Rows are summed in chunks, which stay in cache and keep single precision accurate.
_CHUNK_SIZE = 2048
# Up to this many columns, a general product is several times faster than a symmetric one.
_MAX_GENERAL_PRODUCT_COLUMNS = 24
# Relative to a column's squared norm, and above the rounding error of the Gram matrix.
_RIDGE = 1e-10
_SINGLE_PRECISION_RIDGE = 2e-6


def iter_chunks(row_count: int) -> Iterator[slice]:
    return (slice(start, start + _CHUNK_SIZE) for start in range(0, row_count, _CHUNK_SIZE))


def compute_gram(columns: Floats, weights: Floats | None = None) -> Floats:
    """Return X' W X, shape (p, p), for nonnegative `weights`."""
    gram = np.zeros((len(columns), len(columns)))
    if len(columns) <= _MAX_GENERAL_PRODUCT_COLUMNS:
        weighted = np.multiply(columns, 1 if weights is None else weights, dtype=columns.dtype)
        gram += compute_cross_product(weighted, columns)
    else:
        root = None if weights is None else np.sqrt(weights, dtype=columns.dtype)
        for chunk in iter_chunks(columns.shape[1]):
            weighted = columns[:, chunk] if root is None else columns[:, chunk] * root[chunk]
            gram += weighted @ weighted.T
    if columns.dtype == np.float32:
        gram.flat[:: len(gram) + 1] *= 1 + _SINGLE_PRECISION_RIDGE
    return gram


def compute_cross_product(values: Floats, columns: Floats) -> Floats:
    """Return V' X, shape (..., p), for `values` of shape (..., n)."""
    values = values.astype(columns.dtype, copy=False)
    product = np.zeros((*values.shape[:-1], len(columns)))
    for chunk in iter_chunks(columns.shape[1]):
        product += values[..., chunk] @ columns[:, chunk].T
    return product


def combine_columns(coefficients: Floats, columns: Floats) -> Floats:
    """Return X B, shape (..., n), for `coefficients` of shape (..., p)."""
    return coefficients.astype(columns.dtype, copy=False) @ columns


def select_rows(columns: Floats, indices: Ints) -> Floats:
    """Return `columns[:, indices]`, faster since an index out of range wraps around."""
    return columns.take(indices, axis=1, mode="wrap")


def project_onto(values: Floats, directions: Floats) -> Floats:
    """Return D D' v, the projection of `values` onto orthonormal `directions`."""
    return combine_columns(compute_cross_product(values, directions), directions)


def sum_squares(columns: Floats) -> Floats:
    """Return each row's sum of squares, shape (n,): its leverage, if `columns` are orthonormal."""
    return np.einsum("ij,ij->j", columns, columns)


def compute_inverse_cholesky(
    gram: Floats, squared_norms: Floats | None = None
) -> tuple[Floats, Floats]:
    """Return L^-1 for `gram` = L L', and the fraction of each squared norm that is new.

    That fraction is L_jj^2 / `squared_norms`_j. It is near 0 for a linearly dependent column.
    """
    if not len(gram):  # LAPACK would print an error on the standard output.
        return gram, gram.diagonal()
    squared_norms = gram.diagonal() if squared_norms is None else squared_norms
    squared_norms = np.where(squared_norms > 0, squared_norms, 1.0)
    ridge, has_failed = _RIDGE, True
    while has_failed and ridge < 1:
        factor, has_failed = lapack.dpotrf(
            gram + np.diag(ridge * squared_norms), lower=True, clean=True
        )
        ridge *= 100
    inverse, _ = lapack.dtrtri(factor, lower=True)
    return inverse, factor.diagonal() ** 2 / squared_norms


def invert_gram(gram: Floats) -> Floats:
    inverse, _ = compute_inverse_cholesky(gram)
    return inverse.T @ inverse


def solve_normal_equations(gram: Floats, values: Floats) -> Floats:
    inverse, _ = compute_inverse_cholesky(gram)
    return values @ inverse.T @ inverse


def orthonormalize_columns(columns: Floats, weights: Floats | None = None) -> Floats:
    """Apply Gram-Schmidt in order, dropping linearly dependent columns."""
    columns = columns.astype(np.float64, copy=False)
    inverse, new_fractions = compute_inverse_cholesky(compute_gram(columns, weights))
    return inverse[new_fractions > 1e-7] @ columns


def compute_khatri_rao(left: Floats, right: Floats) -> Floats:
    """Return every product of a left and a right column, the right index changing fastest."""
    return (left[:, None] * right).reshape(-1, left.shape[1])


@dataclass(frozen=True, eq=False)
class Projector:
    """Regression on one design X, shape (p, n), with weights W, shape (n,).

    Residuals and directions are *whitened*: multiplied by W^(1/2), so that their plain inner
    products are the weighted ones.
    """

    design: Floats
    weights: Floats

    @cached_property
    def root_weights(self) -> Floats:
        return np.sqrt(self.weights)

    @cached_property
    def _inverse_cholesky(self) -> Floats:
        weights = None if (self.weights == 1).all() else self.weights
        return compute_inverse_cholesky(compute_gram(self.design, weights))[0]

    @property
    def inverse_information(self) -> Floats:
        """(X' W X)^-1, shape (p, p)."""
        return self._inverse_cholesky.T @ self._inverse_cholesky

    @cached_property
    def leverage(self) -> Floats:
        """The diagonal of the hat matrix, shape (n,)."""
        inverse = np.asfortranarray(self._inverse_cholesky, np.float32)
        # Single precision and a triangular product: a quarter of the time, and precise enough.
        chunks = (self.design[:, c].astype(np.float32).T for c in iter_chunks(len(self.weights)))
        products = (
            blas.strmm(1, inverse, c, side=1, lower=1, trans_a=1, overwrite_b=1) for c in chunks
        )
        return np.concatenate([sum_squares(product.T) for product in products]) * self.weights

    @cached_property
    def orthonormal_basis(self) -> Floats:
        """Q, whitened, such that Q' Q is the hat matrix; shape (p, n)."""
        return combine_columns(self._inverse_cholesky, self.design) * self.root_weights

    def compute_design_effects(self, columns: Floats) -> Floats | float:
        """Return the factor by which dependent rows change the variance of each column's score."""
        return 1.0

    def solve_scores(self, scores: Floats) -> Floats:
        """Return (X' W X)^-1 X' u, shape (..., p), for `scores` u of shape (..., n)."""
        inverse = self._inverse_cholesky
        return compute_cross_product(scores, self.design) @ inverse.T @ inverse

    def compute_fitted(self, values: Floats) -> Floats:
        """Return X (X' W X)^-1 X' W v, with the shape of `values`."""
        weighted = np.multiply(values, self.weights, dtype=self.design.dtype)
        return combine_columns(self.solve_scores(weighted), self.design)

    def compute_residuals(self, values: Floats) -> Floats:
        """Return the whitened residuals of `values`."""
        return (values - self.compute_fitted(values)) * self.root_weights

    def whiten_values(self, values: Floats) -> Floats:
        return values * self.root_weights

    def unwhiten_values(self, values: Floats) -> Floats:
        """Undo the weights of whitened `values`."""
        return values / self.root_weights

    def compute_squared_norms(self, columns: Floats) -> Floats:
        """Return z' W z for each of q `columns`, shape (q,)."""
        return compute_cross_product(self.weights, np.square(columns))

    def convert_to_scores(self, residuals: Floats) -> Floats:
        """Return u such that z' u is the inner product of whitened z with whitened `residuals`."""
        return residuals * self.root_weights

    def residualize_columns(
        self, columns: Floats, extra_directions: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Return orthonormal whitened residuals of `columns`, and the new fraction of each.

        They are orthogonal to the design, and to the orthonormal whitened `extra_directions`.
        """
        root = self.root_weights.astype(self.design.dtype)
        residuals = columns * root
        squared_norms = np.einsum("ij,ij->i", residuals, residuals).astype(np.float64)
        residuals -= combine_columns(self.solve_scores(residuals * root), self.design) * root
        if extra_directions is not None and len(extra_directions):
            residuals -= project_onto(residuals, extra_directions)
        floor = np.diag(squared_norms * _SINGLE_PRECISION_RIDGE * (residuals.dtype == np.float32))
        inverse, new_fractions = compute_inverse_cholesky(
            compute_gram(residuals) + floor, squared_norms
        )
        return combine_columns(inverse, residuals), new_fractions

    def compute_partial_basis(self, block: slice) -> Floats:
        """Return orthonormal whitened directions of what the design's `block` adds to the rest."""
        duals = self._inverse_cholesky[:, block]
        inverse, _ = compute_inverse_cholesky(duals.T @ duals)
        directions = combine_columns(inverse @ duals.T @ self._inverse_cholesky, self.design)
        directions *= self.root_weights.astype(directions.dtype)
        # Where the other columns span one of the block's, only the ridge gave it a direction.
        eigenvalues, eigenvectors = np.linalg.eigh(compute_gram(directions))
        is_kept = eigenvalues > 0.5
        return combine_columns(
            (eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept])).T, directions
        )
