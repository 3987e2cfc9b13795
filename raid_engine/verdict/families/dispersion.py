"""The spread and the shape of the errors around a fitted mean."""

from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats
from raid_engine.study.observations import Observations
from raid_engine.verdict.families.base import ComponentFit, NullFit
from raid_engine.verdict.families.shape_scores import compute_shape_scores
from raid_engine.verdict.linalg import Projector, combine_columns
from raid_engine.verdict.settings import FamilySettings

_MAX_ITERATIONS = 50


class Solution(NamedTuple):
    """The fitted values of an iterative solver, shape (n,)."""

    values: Floats
    converged: bool
    iteration_count: int


def studentize_residuals(residuals: Floats, projector: Projector, data: Observations) -> Floats:
    """Return the HC2 residuals r / sqrt(1 - h), with h the leverage of one observation."""
    return residuals / np.sqrt(np.maximum(1 - data.divide_by_frequency(projector.leverage), 0.05))


def fit_log_sd(
    projector: Projector,
    residuals: Floats,
    min_sd: float,
    data: Observations,
    settings: FamilySettings,
) -> Solution:
    """Solve X' (min(r^2 / sd^2, c^2) - 1) = 0 for log sd = X b, starting from log r^2."""
    squares = np.square(residuals) + min_sd**2 + 1e-200
    start = projector.compute_fitted(np.log(squares + 1e-3 * data.compute_median(squares)))
    log_variance = start.astype(np.float64) + 1.2  # E log chi-square(1) is about -1.2
    for iteration_count in range(1, _MAX_ITERATIONS + 1):
        scores = np.minimum(squares * np.exp(-log_variance), settings.spread_clip**2) - 1
        step = combine_columns(projector.solve_scores(data.apply_weight(scores)), projector.design)
        log_variance = log_variance + np.clip(step, -2, 2)
        if data.apply_weight(step) @ step < 1e-2 + 1e-5 * len(step):
            return Solution(log_variance / 2, True, iteration_count)
    return Solution(log_variance / 2, False, _MAX_ITERATIONS)


def build_dispersion_fits(
    errors: Floats,
    log_sd: Solution,
    data: Observations,
    settings: FamilySettings,
    nuisance_columns: Floats | None = None,
) -> NullFit:
    """Return the spread and shape components of standardised `errors`, shape (n,)."""
    weights, floor = np.ones(len(errors)), settings.min_dispersion
    squares = np.minimum(np.square(errors), settings.spread_clip**2)
    shape_scores = compute_shape_scores(errors, data, settings)
    return {
        "spread": ComponentFit(
            squares[None] - 1,
            weights,
            2 * log_sd.values[None],
            floor,
            nuisance_columns,
            converged=log_sd.converged,
            iteration_count=log_sd.iteration_count,
        ),
        "shape": ComponentFit(shape_scores, weights, np.zeros((1, 1)), floor, nuisance_columns),
    }
