"""Quasi-likelihood regression with a log link and a variance that is a power of the mean."""

from dataclasses import replace

import numpy as np

from raid_engine.compute.array_types import Floats
from raid_engine.study.observations import Observations
from raid_engine.verdict.design.levels import compute_mid_ranks, evaluate_legendre
from raid_engine.verdict.families.base import (
    ComponentFit,
    ContrastModel,
    ContrastRequest,
    Designs,
    Family,
    NullFit,
)
from raid_engine.verdict.families.dispersion import (
    build_dispersion_fits,
    fit_log_sd,
    studentize_residuals,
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
    orthonormalize_columns,
)

_VARIANCE_POWERS = (1.5, 1.1, 1.9)
_RIDGE = 1e-3


class TweedieFamily(Family):
    """For counts and the like, whose spread and shape may be any function of their mean."""

    scale_phrase = "on the log scale"

    def fit_null(self, designs: Designs, data: Observations) -> NullFit:
        mean = fit_log_link(designs["mean"], data)
        if len(self.components) == 1:
            return {"mean": mean}
        weights, eta = (
            data.apply_weight(np.ones(len(data.y))),
            mean.linear_predictor[0] + (0 if data.offset is None else data.offset),
        )
        eta = eta.round(8)
        degree = min(6, 1 + data.sample_size // 50)
        polynomials = evaluate_legendre(compute_mid_ranks(eta, data.weight), degree)
        functions = np.vstack([np.ones(len(eta)), eta, polynomials])
        nuisance = orthonormalize_columns(functions, weights / data.sample_size)[1:]
        residuals = studentize_residuals(
            mean.score_residuals[0] / np.sqrt(mean.working_weights),
            Projector(designs["mean"], data.apply_weight(mean.working_weights)),
            data,
        )
        spread_design = np.vstack([designs["spread"], nuisance], dtype=designs["spread"].dtype)
        spread = fit_log_sd(Projector(spread_design, weights), residuals, 1e-3, data, self.settings)
        errors = residuals * np.exp(-spread.values)
        return {
            "mean": mean,
            **build_dispersion_fits(errors, spread, data, self.settings, nuisance),
        }

    def build_contrast_model(self, request: ContrastRequest) -> ContrastModel:
        return build_ratio_model(request, "the coefficient of variation")


def build_ratio_model(request: ContrastRequest, spread_subject: str) -> ContrastModel:
    """Return a log-link model of the response, or for the spread of its squared residuals."""
    if request.component == "spread":
        data = replace(
            request.data, y=np.square(request.fit["mean"].working_residuals[0]), offset=None
        )
        return ContrastModel("sd_ratio", spread_subject, fit_log_link, data, coefficient_scale=0.5)
    data = request.data.replace_response(np.maximum(request.response.values, 0))
    return ContrastModel("mean_ratio", describe_mean(request), fit_log_link, data)


def describe_mean(request: ContrastRequest) -> str:
    response = request.response
    if response.kind == "binary":
        return f"the probability of {response.name} being {response.levels[1]}"
    return "the mean" if request.data.offset is None else "the rate"


def fit_log_link(design: Floats, data: Observations) -> ComponentFit:
    """Fit log E(y) = X b + offset, at the variance power with the best pseudo-likelihood.

    The cells of a contingency table have the Poisson variance. The fit's predictor is X b, plus a
    constant.
    """
    offset = np.zeros(len(data.y)) if data.offset is None else data.offset
    offset = offset - np.log(data.compute_mean(np.exp(offset - offset.max()))) - offset.max()
    if data.is_contingency_table:
        offset = offset + np.log(data.y.mean())
        fit = _fit_tweedie(design, replace(data, offset=offset), 1, np.zeros(len(design)))[1]
        return replace(fit, min_dispersion=1.0, has_unit_dispersion=True)
    data = replace(data, y=data.y / data.compute_mean(data.y), offset=offset)
    theta, fit = _fit_tweedie(design, data, _VARIANCE_POWERS[0], np.zeros(len(design)))
    eta = fit.linear_predictor[0] + offset
    squares = np.square(data.y - np.exp(eta))

    def compute_deviance(power: float) -> float:
        dispersion = data.compute_mean(squares * np.exp(-power * eta))
        return float(np.log(dispersion + 1e-300) + power * data.compute_mean(eta))

    power = min(_VARIANCE_POWERS, key=compute_deviance)
    return fit if power == _VARIANCE_POWERS[0] else _fit_tweedie(design, data, power, theta)[1]


def _fit_tweedie(
    design: Floats, data: Observations, power: float, start: Floats
) -> tuple[Floats, ComponentFit]:
    apply_weight = data.apply_weight

    def evaluate_likelihood(theta: Floats) -> LikelihoodPoint:
        predictor = np.clip(combine_columns(theta, design), -30, 30, dtype=np.float64)
        eta = predictor + data.offset
        observed, expected = data.y * np.exp((1 - power) * eta), np.exp((2 - power) * eta)
        return LikelihoodPoint(
            apply_weight(data.y * eta if power == 1 else observed / (1 - power)).sum()
            - apply_weight(expected).sum() / (2 - power),
            lambda: compute_cross_product(apply_weight(observed - expected), design),
            lambda: compute_gram(
                design, apply_weight((power - 1) * observed + (2 - power) * expected)
            ),
            lambda: ComponentFit((observed - expected)[None], expected, predictor[None], 1e-6),
        )

    return maximize_likelihood(evaluate_likelihood, start, build_ridge_penalty(design, _RIDGE))
