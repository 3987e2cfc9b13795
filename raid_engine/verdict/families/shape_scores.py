"""Neyman smooth-test components of the errors, orthogonalised to location and scale."""

import numpy as np
from scipy.special import expit

from raid_engine.compute.array_types import Floats
from raid_engine.study.observations import Observations
from raid_engine.verdict.design.levels import evaluate_legendre
from raid_engine.verdict.settings import FamilySettings

# expit(1.7 z) is nearly uniform for a standard normal z.
_LOGISTIC_NORMAL_SCALE = 1.7
_FINITE_DIFFERENCE_STEP = 0.15
_FINITE_DIFFERENCE_POINTS = 500


def compute_shape_scores(errors: Floats, data: Observations, settings: FamilySettings) -> Floats:
    """Return uncorrelated combinations of Legendre polynomials 3 to 6 of expit(1.7 z); (k, n).

    A small table stops at degree 4. Multiples of z and z^2 are subtracted, so that the scores'
    means have zero derivative in location and scale. With skewed errors, a misspecified mean
    would otherwise inflate the type I error of the shape test.
    """
    degree, sample_size = 6 if data.sample_size >= 150 else 4, data.sample_size
    functions = _evaluate_functions(errors, degree, settings.spread_clip)
    functions -= data.compute_mean(functions)[:, None]
    step = 1 + sample_size // _FINITE_DIFFERENCE_POINTS
    quantiles = data.select_order_statistics(errors, np.arange(step // 2, sample_size, step))
    slopes, curvatures = _differentiate_means(quantiles, degree, settings.spread_clip)
    loadings = np.hstack([-slopes[2:] @ np.linalg.pinv(slopes[:2], 1e-3), np.eye(degree - 2)])
    adjusted = loadings @ functions
    variances, axes = np.linalg.eigh(data.apply_weight(adjusted) @ adjusted.T / sample_size)
    is_kept = variances > settings.min_shape_variance
    loadings = (axes[:, is_kept] / np.sqrt(variances[is_kept])).T @ loadings
    max_squared_curvature = min(settings.max_shape_curvature**2, sample_size / 2)
    loadings = (
        _select_low_curvature_directions(loadings @ curvatures, max_squared_curvature) @ loadings
    )
    return loadings @ functions if len(loadings) else np.zeros((1, len(errors)))


def _evaluate_functions(errors: Floats, degree: int, clip: float) -> Floats:
    """Return clipped z and z^2, then the normalised polynomials 3 to `degree`; (degree, n)."""
    clipped = np.clip(errors, -clip, clip)
    norms = np.sqrt(2 * np.arange(3, degree + 1) + 1)[:, None]
    polynomials = evaluate_legendre(expit(_LOGISTIC_NORMAL_SCALE * errors), degree)[2:] * norms
    return np.vstack([clipped, clipped**2, polynomials])


def _differentiate_means(errors: Floats, degree: int, clip: float) -> tuple[Floats, Floats]:
    """Return central differences of each function's mean in (shift, log scale).

    First derivatives have shape (degree, 2). Second derivatives, shape (degree, 4), are along both
    axes and both diagonals.
    """
    h = _FINITE_DIFFERENCE_STEP
    steps = h * np.array([[0, 0], [1, 0], [0, 1], [0.7, 0.7], [0.7, -0.7]])
    shifts, log_scales = np.vstack([steps, -steps]).T[..., None]
    values = _evaluate_functions(((errors + shifts) * np.exp(log_scales)).ravel(), degree, clip)
    up, down = values.reshape(len(values), 2, len(steps), -1).mean(axis=3).swapaxes(0, 1)
    return (up - down)[:, 1:3] / (2 * h), (up + down - 2 * up[:, :1])[:, 1:] / h**2


def _select_low_curvature_directions(curvatures: Floats, max_squared_curvature: float) -> Floats:
    """Return the eigenvectors along which the second derivatives are small.

    Where most errors are nearly equal, the product of two covariates' estimation errors would
    otherwise give an interaction test a noncentrality of about curvature^2 / n.
    """
    eigenvalues, axes = np.linalg.eigh(curvatures @ curvatures.T)
    return axes[:, eigenvalues < max_squared_curvature].T
