"""Rao's score test of a block of columns."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betaincc, betaln, chdtrc

from raid_engine.verdict.inference.covariance import CovarianceEstimator
from raid_engine.verdict.inference.regression import EfficientScore


class ScoreTest(NamedTuple):
    log_p: float
    partial_r_squared: float
    """The fraction of the scores' variation that the columns explain, adjusted for chance."""
    column_count: int = 1


NO_EVIDENCE = ScoreTest(0.0, 0.0)


def run_score_test(score: EfficientScore, covariance: CovarianceEstimator) -> ScoreTest | None:
    """Return None if the columns add nothing to the null model, or the data are too few."""
    residual_df, predictor_count, count = (
        score.residual_df,
        len(score.residuals),
        len(score.directions),
    )
    if count == 0 or residual_df < count + covariance.settings.min_residual_df:
        return None
    total = (
        score.regression.estimate_dispersion(score.residuals, residual_df)
        * residual_df
        * predictor_count
    )
    r_squared, df = float(np.square(score.score).sum() / total), score.score.size
    if score.regression.fit.has_unit_dispersion:
        model_log_p = compute_log_chi_square_tail(r_squared * total, df)
    else:
        model_log_p = compute_log_beta_tail(r_squared, df, residual_df * predictor_count - df)
    if (log_p := covariance.compute_log_p(score, model_log_p)) is None:
        return None
    adjusted = (r_squared * residual_df - count) / (residual_df - count)
    return ScoreTest(log_p, float(np.clip(adjusted, 0, 1)), count)


def compute_log_chi_square_tail(statistic: float, df: float) -> float:
    if (tail := chdtrc(df, statistic)) > 1e-290:
        return math.log(tail)
    return (df / 2 - 1) * math.log(statistic / 2) - statistic / 2 - math.lgamma(df / 2)


def compute_log_beta_tail(r_squared: float, df: float, residual_df: float) -> float:
    """Return log P(R^2 > `r_squared`) for R^2 ~ Beta(df / 2, residual_df / 2): the F test."""
    if residual_df < 1:
        return 0.0
    x, a, b = min(r_squared, 1 - 1e-12), df / 2, residual_df / 2
    if (tail := betaincc(a, b, x)) > 1e-290:
        return math.log(tail)
    return (a - 1) * math.log(x) + b * math.log1p(-x) - math.log(b) - float(betaln(a, b))
