"""The HC2 sandwich, for independent observations with any variances."""

import math

import numpy as np
from scipy.special import stdtrit

from raid_engine.compute.array_types import Floats
from raid_engine.verdict.families.dispersion import studentize_residuals
from raid_engine.verdict.inference.covariance import CovarianceEstimator, Interval, ScanWeights
from raid_engine.verdict.inference.regression import (
    EfficientScore,
    Regression,
    compute_contrast_score,
)
from raid_engine.verdict.inference.score_test import compute_log_beta_tail
from raid_engine.verdict.linalg import (
    compute_cross_product,
    compute_gram,
    compute_khatri_rao,
    iter_chunks,
    project_onto,
    sum_squares,
)
from raid_engine.verdict.settings import Component, TermTestSettings


class HC2(CovarianceEstimator):
    def compute_log_p(self, score: EfficientScore, model_log_p: float) -> float | None:
        """Return the larger of the model-based and the HC2 p-value.

        With skewed scores, the two tests are anti-conservative in opposite tails.
        """
        robust_log_p = run_null_residual_test(score)
        regression = score.regression
        is_small = regression.data.sample_size < self.settings.max_small_sample_rows
        if regression.fit.is_continuous and model_log_p < robust_log_p and is_small:
            robust_log_p = min(robust_log_p, _run_wald_test(score, self.settings))
        return max(model_log_p, robust_log_p)

    def estimate_selection_variances(
        self,
        regression: Regression,
        component: Component,
        residuals: Floats,
        directions: Floats,
        dispersion: float,
    ) -> Floats | float:
        """Return the larger of the model-based variance and the sandwich.

        An omitted interaction makes the residuals large in its covariates' tails, where basis
        functions would otherwise be selected and absorb it. The mean's sandwich takes the
        alternative's residuals, so that a real effect does not inflate it.
        """
        data = regression.data
        if component == "mean" and regression.fit.coupled_likelihood is None:
            leverage = data.divide_by_frequency(sum_squares(directions))
            residuals = (residuals - project_onto(residuals, directions)) / np.sqrt(
                np.maximum(1 - leverage, 0.05)
            )
        elif component == "mean" and data.sampling_weight is None:
            return dispersion
        squares = data.divide_by_frequency(sum_squares(residuals) / len(residuals))
        return np.maximum(dispersion, compute_cross_product(squares, np.square(directions)))

    def compute_scan_weights(self, regression: Regression) -> ScanWeights:
        """Use the mean of the model-based and the sandwich variance, to bound either's error."""
        residuals, weights, data = (
            regression.residuals,
            regression.projector.weights,
            regression.data,
        )
        squares = data.divide_by_frequency(np.square(residuals).mean(axis=0))
        mean_weight = weights.sum() / data.sample_size
        dispersion = regression.estimate_dispersion(residuals, data.sample_size)
        weights = weights / mean_weight
        variances = weights * (squares / dispersion + 1) / 2
        return ScanWeights(
            (residuals * np.sqrt(weights / dispersion)).astype("f4"), variances.astype("f4")
        )

    def estimate_interval(self, regression: Regression, combination: Floats) -> Interval:
        """Use the HC2 variance, or that at the family's minimum dispersion if it is larger."""
        score, standard_error = compute_contrast_score(regression, combination)
        contributions = score.contributions
        if contributions is None:
            contributions = score.directions * score.residuals
        squares = studentize_residuals(contributions[0], regression.projector, regression.data) ** 2
        variance = max(
            float(regression.data.divide_by_frequency(squares).sum()), regression.fit.min_dispersion
        )
        df = regression.data.sample_size - len(regression.projector.design)
        critical_value = float(stdtrit(max(df, 1), 0.975))
        return Interval(standard_error * math.sqrt(variance), critical_value)


def _estimate_sandwich(
    score: EfficientScore, residuals: Floats, one_minus_leverage: Floats
) -> Floats:
    """Return V, the sum over observations of (D_i x r_i)(D_i x r_i)' / (1 - h_i); (q k, q k)."""
    divisors = np.sqrt(score.regression.data.apply_frequency(one_minus_leverage))
    if score.contributions is not None:
        return compute_gram(score.contributions / divisors)
    residuals = (residuals / divisors).astype(score.directions.dtype, copy=False)
    chunks = iter_chunks(residuals.shape[1])
    return np.sum(
        [compute_gram(compute_khatri_rao(score.directions[:, c], residuals[:, c])) for c in chunks],
        axis=0,
    )


def run_null_residual_test(score: EfficientScore) -> float:
    """The score form, whose statistic is bounded by the number of contributing observations."""
    statistic = score.compute_statistic(
        _estimate_sandwich(score, score.residuals, score.one_minus_leverage)
    )
    df = score.score.size
    return compute_log_beta_tail(statistic / score.residual_df, df, score.residual_df - df)


def _run_wald_test(score: EfficientScore, settings: TermTestSettings) -> float:
    """Test with the alternative's residuals, on Satterthwaite's degrees of freedom.

    Hotelling's T^2 has q (q + 1) / (2 sum h^2) of them, for q directions with leverages h. A small
    table estimates V too poorly to invert it, and takes Box's F = U'U / tr V, as Brunner, Dette
    and Munk do; its numerator has tr(V)^2 / tr(V^2) degrees of freedom, less the bias of tr(V^2).
    """
    data, count = score.regression.data, len(score.directions)
    leverage = data.divide_by_frequency(sum_squares(score.directions))
    remaining = np.maximum(score.one_minus_leverage - leverage, 1e-3)
    sandwich = _estimate_sandwich(score, score.alternative_residuals, remaining)
    variance = float(
        np.square(leverage) @ data.apply_frequency(score.one_minus_leverage / remaining)
    )
    residual_df = float(data.apply_frequency(remaining).sum())
    wishart_df = count * (count + 1) / (2 * variance)
    if count == 1 or data.sample_size > settings.max_box_rows:
        statistic, df = score.compute_statistic(sandwich), min(wishart_df, residual_df)
        return compute_log_beta_tail(statistic / (statistic + df), count, df - count + 1)
    trace, df = float(sandwich.trace()) + 1e-300, min(count**2 / variance, residual_df)
    bias = (1 + (count + 1) / wishart_df) / (1 + 2 / df)
    numerator_df = float(np.clip(bias / (np.square(sandwich / trace).sum() + 1e-300), 1, count))
    statistic = numerator_df * min(float(np.square(score.score).sum()) / trace, 1e100)
    return compute_log_beta_tail(statistic / (statistic + df), numerator_df, df)
