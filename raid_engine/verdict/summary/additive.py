"""The interaction of two binary exposures on the additive scale, as epidemiology reports it."""

import numpy as np

from raid_engine.compute.array_types import Floats
from raid_engine.result.verdict import AdditiveContrast
from raid_engine.study.observations import Observations
from raid_engine.verdict.families.base import ContrastModel
from raid_engine.verdict.families.location_scale import fit_least_squares
from raid_engine.verdict.families.tweedie import fit_log_link
from raid_engine.verdict.inference.covariance import CovarianceEstimator
from raid_engine.verdict.summary.effect_fit import fit_effects


def estimate_additive_contrast(
    design: Floats, data: Observations, covariance: CovarianceEstimator
) -> AdditiveContrast | None:
    """The last three columns of `design` mark the cells 01, 10 and 11; `data.y` is 0 or 1."""
    signs = np.append(np.zeros(len(design) - 3), [-1, -1, 1])[None]
    differences = fit_effects(
        ContrastModel("mean_difference", "", fit_least_squares, data), covariance, design, data
    )
    estimate, *interval = differences.estimate_combinations(signs)[:, 0].tolist()
    if not np.isfinite(interval).all():
        return None
    event_counts = design[-3:] @ data.y
    if not (event_counts.all() and event_counts.sum() < data.y.sum()):
        return AdditiveContrast(estimate=estimate, interval=interval)
    ratios = fit_effects(
        ContrastModel("mean_ratio", "", fit_log_link, data), covariance, design, data
    )
    ratio, *ratio_interval = ratios.convert_to_measure(
        ratios.estimate_combinations(signs)[:, 0]
    ).tolist()
    gradient = signs * ratios.convert_to_measure(ratios.coefficients)
    limits = ratios.estimate_combinations(gradient)[:, 0]
    if not np.isfinite([*limits, *ratio_interval]).all():
        return AdditiveContrast(estimate=estimate, interval=interval)
    reri, *reri_interval = (gradient.sum() + 1 + limits - limits[0]).tolist()
    return AdditiveContrast(
        estimate=estimate,
        interval=interval,
        reri=reri,
        reri_interval=reri_interval,
        ratio_of_risk_ratios=ratio,
        ratio_interval=ratio_interval,
    )
