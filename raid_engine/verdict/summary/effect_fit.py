"""A regression whose coefficients measure effects: what contrasts, curves and subgroups share."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats
from raid_engine.study import Study
from raid_engine.study.observations import Observations
from raid_engine.table import Variable
from raid_engine.verdict.families.base import ContrastModel, Family
from raid_engine.verdict.inference.covariance import CovarianceEstimator
from raid_engine.verdict.inference.regression import Regression

_MAX_LOG_RATIO = 30


class EffectFit(NamedTuple):
    model: ContrastModel
    covariance: CovarianceEstimator
    regression: Regression
    design: Floats
    """X, shape (p, n). That of `regression` may be whitened."""
    coefficients: Floats
    """b, shape (p,)."""

    def estimate_combinations(self, combinations: Floats) -> Floats:
        """Return c' b and its 95% limits, shape (3, q), for `combinations` of shape (q, p)."""
        intervals = [self.covariance.estimate_interval(self.regression, c) for c in combinations]
        half_widths = np.array([each.critical_value * each.standard_error for each in intervals])
        return combinations @ self.coefficients + np.outer([0, -1, 1], half_widths)

    def estimate_band(self, combinations: Floats, anchor_count: int) -> Floats:
        """`estimate_combinations` along a curve, at the cost of `anchor_count` robust intervals.

        Between those, the ratio of the robust to the model-based width is interpolated.
        """
        indices = np.arange(len(combinations))
        anchors = np.unique(np.linspace(0, indices[-1], anchor_count).round().astype(np.intp))
        inverse = self.regression.projector.inverse_information
        errors = np.sqrt(np.einsum("qp,qp->q", combinations @ inverse, combinations))
        estimates, _, highs = self.estimate_combinations(combinations[anchors])
        ratios = np.interp(indices, anchors, (highs - estimates) / errors[anchors])
        return combinations @ self.coefficients + np.outer([0, -1, 1], ratios * errors)

    def convert_to_measure(self, values: Floats) -> Floats:
        """Convert differences of the linear predictor to the model's measure."""
        if self.model.measure == "mean_difference":
            return values
        log_ratios = values * self.model.coefficient_scale
        return np.exp(np.clip(log_ratios, -_MAX_LOG_RATIO, _MAX_LOG_RATIO))


def build_effect_response(family: Family, study: Study) -> Variable:
    """Return the response; as a rate, if it has an exposure that `family` takes as no offset."""
    offset = study.observations.offset
    if offset is None or family.data.offset is not None:
        return study.y
    return replace(study.y, data=study.y.values / np.exp(offset))


def fit_effects(
    model: ContrastModel, covariance: CovarianceEstimator, design: Floats, data: Observations
) -> EffectFit:
    """Fit `data`, some rows of `model.data`, on `design`; its first column is the intercept."""
    regression = covariance.build_regression(design, model.fit_model(design, data), data)
    return EffectFit(model, covariance, regression, design, regression.estimate_coefficients())
