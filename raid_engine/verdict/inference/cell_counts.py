"""The Poisson variance, for a table of counts with too few cells to estimate any other."""

import math

import numpy as np
from scipy.special import chdtrc, stdtrit

from raid_engine.compute.array_types import Floats
from raid_engine.verdict.inference.covariance import CovarianceEstimator, Interval, ScanWeights
from raid_engine.verdict.inference.regression import (
    EfficientScore,
    Regression,
    compute_contrast_score,
)
from raid_engine.verdict.inference.score_test import compute_log_beta_tail
from raid_engine.verdict.settings import Component


class CellCounts(CovarianceEstimator):
    """Rates may be overdispersed: where the alternative lacks fit, their test is quasi-Poisson."""

    def compute_log_p(self, score: EfficientScore, model_log_p: float) -> float | None:
        if (lack_of_fit := self._test_goodness_of_fit(score, score.alternative_residuals)) is None:
            return model_log_p
        pearson, df = lack_of_fit
        statistic = float(np.square(score.score).sum())
        return max(
            model_log_p,
            compute_log_beta_tail(statistic / (statistic + pearson), score.score.size, df),
        )

    def estimate_selection_variances(
        self,
        regression: Regression,
        component: Component,
        residuals: Floats,
        directions: Floats,
        dispersion: float,
    ) -> Floats | float:
        return dispersion

    def compute_scan_weights(self, regression: Regression) -> ScanWeights:
        scores = regression.projector.convert_to_scores(regression.residuals)
        return ScanWeights(scores.astype("f4"), regression.projector.weights.astype("f4"))

    def estimate_interval(self, regression: Regression, combination: Floats) -> Interval:
        score, standard_error = compute_contrast_score(regression, combination)
        pearson, df = self._test_goodness_of_fit(score, score.residuals) or (1e9, 1e9)
        return Interval(standard_error * math.sqrt(pearson / df), float(stdtrit(df, 0.975)))

    def _test_goodness_of_fit(
        self, score: EfficientScore, residuals: Floats
    ) -> tuple[float, float] | None:
        """Return Pearson's statistic and its degrees of freedom, if they show overdispersion."""
        df = float((1 - score.leverage).sum()) - len(score.directions)
        if score.regression.data.offset is None or df < self.settings.min_residual_df - 0.5:
            return None
        pearson = float(np.square(residuals).sum())
        return (pearson, df) if chdtrc(df, pearson) < self.settings.overdispersion_p else None
