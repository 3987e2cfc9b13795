"""Models in which standard deviations, or variances, add."""

from dataclasses import dataclass

import numpy as np

from raid_engine.compute.array_types import Floats
from raid_engine.study.observations import Observations
from raid_engine.verdict.families.base import ComponentFit, Designs, NullFit
from raid_engine.verdict.families.location_scale import LocationScaleFamily
from raid_engine.verdict.linalg import Projector

_REWEIGHTING_COUNT = 4


@dataclass(frozen=True, eq=False)
class PowerSpreadFamily(LocationScaleFamily):
    """E |e|^`power` = X b, for the clipped errors e of the log-linear model.

    It is fitted by least squares with weights 1 / fitted^2. Those are bounded, since any weights
    are valid and a wrong additive model's fitted values can reach 0.
    """

    power: int = 1

    def fit_null(self, designs: Designs, data: Observations) -> NullFit:
        fit = super().fit_null(designs, data)
        log_variance = fit["spread"].linear_predictor[0]
        squares = (fit["spread"].score_residuals[0] + 1) * np.exp(log_variance - log_variance.max())
        values = squares ** (self.power / 2)
        values = values / (data.compute_mean(values) or 1)
        fitted: Floats = np.ones(len(values))
        for _ in range(_REWEIGHTING_COUNT):
            weights = np.maximum(fitted, self.settings.min_relative_predictor) ** -2
            fitted = Projector(designs["spread"], data.apply_weight(weights)).compute_fitted(values)
        scores = (values - fitted) * weights
        spread = ComponentFit(scores[None], weights, fitted[None], self.settings.min_dispersion)
        return {**fit, "spread": spread}
