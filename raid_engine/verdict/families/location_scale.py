"""The location-scale model y = mean + sd * error, with the mean and log sd both additive."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from raid_engine.compute.array_types import Floats
from raid_engine.study.observations import Observations
from raid_engine.verdict.families.base import (
    ComponentFit,
    ContrastModel,
    ContrastRequest,
    Designs,
    Family,
    NullFit,
)
from raid_engine.verdict.families.dispersion import (
    Solution,
    build_dispersion_fits,
    fit_log_sd,
    studentize_residuals,
)
from raid_engine.verdict.families.tweedie import build_ratio_model, describe_mean
from raid_engine.verdict.linalg import Projector

# Residuals this small, relative to the response's spread, are rounding or interpolation error.
_ROUNDING_TOLERANCE = 1e-5
_GRID_TOLERANCE = 3e-3
_MAX_ITERATIONS = 30


@dataclass(frozen=True, eq=False)
class LocationScaleFamily(Family):
    """Of the response itself, or on the scale `log` of its logarithm."""

    max_exact_rows: float = np.inf
    """Above this, covariates are evaluated on a grid, and no fit is exact."""
    is_continuous: bool = True
    """False for a response with few values, whose residuals are tied."""
    is_collapsible: ClassVar[bool] = True

    @property
    def scale_phrase(self) -> str:
        return "in its own units" if self.scale == "raw" else "on the log scale"

    def fit_null(self, designs: Designs, data: Observations) -> NullFit:
        """Fit the mean, then the spread, then both again with inverse-variance weights."""
        if len(self.components) == 1:
            fit = fit_least_squares(designs["mean"], data)
            return {"mean": replace(fit, is_continuous=self.is_continuous)}
        y, settings, weights = data.y, self.settings, data.apply_weight(np.ones(len(data.y)))
        tolerance = _ROUNDING_TOLERANCE if len(y) <= self.max_exact_rows else _GRID_TOLERANCE
        min_sd = tolerance * data.compute_median(np.abs(y - data.compute_median(y)))
        mean_projector, spread_projector = (
            Projector(designs[c], weights) for c in ("mean", "spread")
        )
        mean = Solution(mean_projector.compute_fitted(y).astype(np.float64), True, 1)
        precisions = np.ones(len(y))
        if is_weighted := len(designs["spread"]) > 1:
            mean = self._fit_huber(
                mean_projector, precisions, data, mean.values, min_sd, is_pilot=True
            )
            residuals = studentize_residuals(y - mean.values, mean_projector, data)
            precisions = np.exp(
                -2 * fit_log_sd(spread_projector, residuals, min_sd, data, settings).values
            )
            precisions = np.minimum(
                precisions, settings.max_weight_ratio * data.compute_median(precisions)
            )
            mean_projector = Projector(designs["mean"], data.apply_weight(precisions))
        mean = self._fit_huber(mean_projector, precisions, data, mean.values, min_sd)
        residuals = studentize_residuals(y - mean.values, mean_projector, data)
        log_sd = fit_log_sd(spread_projector, residuals, min_sd, data, settings)
        sd = np.exp(log_sd.values)
        precisions = precisions if is_weighted else 1 / sd**2
        scores = self._clip_errors(y - mean.values, sd, data) * precisions
        mean_fit = ComponentFit(
            scores[None],
            precisions,
            mean.values[None],
            settings.min_dispersion,
            is_continuous=True,
            converged=mean.converged,
            iteration_count=mean.iteration_count,
        )
        return {"mean": mean_fit, **build_dispersion_fits(residuals / sd, log_sd, data, settings)}

    def build_contrast_model(self, request: ContrastRequest) -> ContrastModel:
        if self.scale != "raw":
            return build_ratio_model(request, "the coefficient of variation")
        if request.component == "spread":
            return build_ratio_model(request, "the standard deviation")
        data = request.data.replace_response(request.response.values)
        return ContrastModel("mean_difference", describe_mean(request), fit_least_squares, data)

    def _clip_errors(self, errors: Floats, sd: Floats | float, data: Observations) -> Floats:
        """Apply Huber's function, with a threshold that grows as n^(1/4) past 500 observations.

        Clipping skewed errors shifts their mean by a multiple of their spread, which is not
        additive in the covariates. At a fixed threshold that bias would be significant for large n.
        """
        limit = self.settings.mean_clip * max(1.0, data.sample_size / 500) ** 0.25 * sd
        return np.clip(errors, -limit, limit)

    def _fit_huber(
        self,
        projector: Projector,
        precisions: Floats,
        data: Observations,
        mean: Floats,
        min_sd: float,
        is_pilot: bool = False,
    ) -> Solution:
        """Iterate from `mean`. A pilot only estimates the errors' sizes, so it stops early."""
        rank, sd = np.array([int(0.8 * (data.sample_size - 1) + 0.5)]), np.inf
        root = np.sqrt(precisions)
        for iteration_count in range(1, _MAX_ITERATIONS + 1):
            errors, previous_sd = (data.y - mean) * root, sd
            # Four fifths of normal errors lie within 1.28 standard deviations.
            robust_sd = data.select_order_statistics(np.abs(errors), rank)[0] / 1.28
            sd = max(robust_sd, min_sd * float(root.mean()))
            if is_pilot and sd > 0.93 * previous_sd:
                return Solution(mean, True, iteration_count)
            step = projector.compute_fitted(self._clip_errors(errors, sd, data) / root)
            mean = mean + step
            if np.square(step) @ projector.weights <= (1e-2 + 1e-6 * len(mean)) * sd**2:
                return Solution(mean, True, iteration_count)
        return Solution(mean, False, _MAX_ITERATIONS)


def standardize_response(data: Observations) -> Observations:
    """Subtract the median, and divide by the mean absolute deviation from it."""
    centred = data.y - data.compute_median(data.y)
    return data.replace_response(centred / (float(data.compute_mean(np.abs(centred))) or 1.0))


def fit_least_squares(design: Floats, data: Observations) -> ComponentFit:
    weights = np.ones(len(data.y))
    fitted = Projector(design, data.apply_weight(weights)).compute_fitted(data.y)
    min_dispersion = float(_ROUNDING_TOLERANCE * data.y.std()) ** 2
    return ComponentFit((data.y - fitted)[None], weights, fitted[None], min_dispersion)
