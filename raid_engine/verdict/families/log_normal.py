"""The log-normal accelerated failure time model, with right censoring and delayed entry."""

import numpy as np
from scipy.linalg import block_diag
from scipy.special import log_ndtr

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
from raid_engine.verdict.families.newton import (
    LikelihoodPoint,
    build_ridge_penalty,
    maximize_likelihood,
)
from raid_engine.verdict.linalg import (
    Projector,
    combine_columns,
    compute_cross_product,
    compute_gram,
)

_RIDGE = 0.005
_MIN_CURVATURE = 1e-3


class LogNormalFamily(Family):
    scale_phrase = "as a log time"

    def fit_null(self, designs: Designs, data: Observations) -> NullFit:
        return {"mean": fit_log_normal(designs["mean"], data, designs["spread"])}

    def build_contrast_model(self, request: ContrastRequest) -> ContrastModel:
        return ContrastModel("mean_ratio", "the time to the event", fit_log_normal, request.data)


def fit_log_normal(
    design: Floats, data: Observations, spread_design: Floats | None = None
) -> ComponentFit:
    """Fit log t = X b + exp(Z g) e, with the outer product of scores as the information."""
    assert data.event is not None
    spread = design[:1] if spread_design is None else spread_design
    log_time, apply_weight, count = (
        np.log(np.maximum(data.y, data.y[data.y > 0].min() / 2)),
        data.apply_weight,
        len(design),
    )
    entry = np.zeros(len(log_time)) if data.entry is None else data.entry
    has_entry, is_event = entry > 0, data.event
    log_entry = np.log(np.where(has_entry, entry, 1))

    def evaluate_likelihood(theta: Floats) -> LikelihoodPoint:
        mean = combine_columns(theta[:count], design)
        log_sd = np.clip(combine_columns(theta[count:], spread), -10, 10, dtype=np.float64)
        sd = np.exp(log_sd)
        z, entry_z = (log_time - mean) / sd, (log_entry - mean) / sd
        event_terms = np.array([-z * z / 2 - log_sd, z, z * z - 1, np.ones(len(z))])
        terms = np.where(is_event, event_terms, _differentiate_log_survival(z))
        value, location, scale, curvature = terms - has_entry * _differentiate_log_survival(entry_z)
        parts = (design, location / sd), (spread, scale)
        weights = np.maximum(curvature, _MIN_CURVATURE) / sd**2
        return LikelihoodPoint(
            apply_weight(value).sum(),
            lambda: np.concatenate([compute_cross_product(apply_weight(u), x) for x, u in parts]),
            lambda: compute_gram(np.vstack([x * u for x, u in parts]), data.weight),
            lambda: ComponentFit(
                (location / sd)[None], weights, mean[None], 1.0, has_unit_dispersion=True
            ),
        )

    ones = apply_weight(np.ones(len(log_time)))
    start = np.append(Projector(design, ones).solve_scores(log_time * ones), np.zeros(len(spread)))
    start[count] = np.log(log_time.std() + 1e-3)
    penalty = block_diag(build_ridge_penalty(design, _RIDGE), build_ridge_penalty(spread, _RIDGE))
    return maximize_likelihood(evaluate_likelihood, start, penalty)[1]


def _differentiate_log_survival(z: Floats) -> Floats:
    """Return log S(z), its derivatives in location and log scale, and its curvature in location.

    The shape is (4, n).
    """
    z = np.clip(z, -1e3, 1e3)
    log_survival = log_ndtr(-z)
    hazard = np.exp(-z * z / 2 - log_survival) / np.sqrt(2 * np.pi)
    return np.array([log_survival, hazard, hazard * z, hazard * (hazard - z)])
