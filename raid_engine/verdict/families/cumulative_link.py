"""Cumulative link models, which depend on the response only through its order."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.study.observations import Observations
from raid_engine.verdict.design.levels import compute_mid_ranks
from raid_engine.verdict.families.base import (
    ComponentFit,
    ContrastModel,
    ContrastRequest,
    Designs,
    Family,
    NullFit,
)
from raid_engine.verdict.families.dispersion import build_dispersion_fits, fit_log_sd
from raid_engine.verdict.families.newton import (
    MIN_WORKING_WEIGHT,
    UNPENALIZED,
    LikelihoodPoint,
    maximize_likelihood,
)
from raid_engine.verdict.linalg import (
    Projector,
    combine_columns,
    compute_cross_product,
    compute_gram,
)

# Beyond this, a normal density underflows. It stands for infinity at the outer cuts.
_MAX_LATENT = 35.0
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class Link(NamedTuple):
    """A symmetric distribution of the latent errors."""

    cdf: Callable[[Floats], Floats]
    quantile: Callable[[Floats], Floats]
    density: Callable[[Floats], Floats]
    log_density_slope: Callable[[Floats], Floats]

    def compute_probability(self, lower: Floats, upper: Floats) -> Floats:
        """Return F(upper) - F(lower), from the nearer tail."""
        sign = np.where(lower + upper > 0, -1.0, 1.0)
        return np.maximum(sign * (self.cdf(sign * upper) - self.cdf(sign * lower)), 1e-200)


LOGIT = Link(expit, logit, lambda z: expit(z) * expit(-z), lambda z: -np.tanh(z / 2))
PROBIT = Link(ndtr, ndtri, lambda z: np.exp(-z * z / 2) / np.sqrt(2 * np.pi), np.negative)


class CumulativeLogitFamily(Family):
    scale_phrase = "as ordered grades"

    def fit_null(self, designs: Designs, data: Observations) -> NullFit:
        return {"mean": fit_cumulative_logit(designs["mean"], data, self.settings.logit_ridge)}

    def build_contrast_model(self, request: ContrastRequest) -> ContrastModel:
        outcome = f"a higher {request.response.name}"
        fit_model = partial(fit_cumulative_logit, ridge=self.settings.logit_ridge)
        return ContrastModel(
            "odds_ratio", f"the odds of {outcome}", fit_model, request.data, outcome
        )


class CumulativeProbitFamily(CumulativeLogitFamily):
    """A normal linear model of any monotone transformation, with any floor or ceiling."""

    def fit_null(self, designs: Designs, data: Observations) -> NullFit:
        """Spread and shape are those of Dunn and Smyth's quantile residuals."""
        cuts, mean = _fit_cumulative_link(designs["mean"], data, self.settings.logit_ridge, PROBIT)
        if len(self.components) == 1:
            return {"mean": mean}
        eta, codes = mean.linear_predictor[0], np.unique(data.y, return_inverse=True)[1]
        lower, upper = map(ndtr, _compute_latent_bounds(cuts, codes, eta))
        # A low-discrepancy sequence replaces their random numbers, in an order set by the data.
        uniforms = (np.argsort(np.lexsort((eta.round(4), codes))) + 0.5) * _GOLDEN_RATIO % 1
        errors = ndtri(np.clip(lower + uniforms * (upper - lower), 1e-9, 1 - 1e-9))
        projector = Projector(designs["spread"], data.apply_weight(np.ones(len(eta))))
        log_sd = fit_log_sd(projector, errors, 1e-3, data, self.settings)
        return {
            "mean": mean,
            **build_dispersion_fits(errors * np.exp(-log_sd.values), log_sd, data, self.settings),
        }


def merge_grades(data: Observations, max_grades: int) -> Observations:
    """Replace a response with more than `max_grades` values by its quantile groups."""
    if len(np.unique(data.y)) <= max_grades:
        return data
    return data.replace_response(np.floor(compute_mid_ranks(data.y, data.weight) * max_grades))


def fit_cumulative_logit(design: Floats, data: Observations, ridge: float) -> ComponentFit:
    return _fit_cumulative_link(design, data, ridge, LOGIT)[1]


def _compute_latent_bounds(cuts: Floats, codes: Ints, eta: Floats) -> Floats:
    """Return the interval of each row's latent error, shape (2, n)."""
    padded = np.concatenate([[-np.inf], cuts, [np.inf]])
    return np.clip([padded[codes] - eta, padded[codes + 1] - eta], -_MAX_LATENT, _MAX_LATENT)


def _fit_cumulative_link(
    design: Floats, data: Observations, ridge: float, link: Link
) -> tuple[Floats, ComponentFit]:
    """Fit P(y <= k) = F(cut_k - X b), and return the cuts too. They replace the intercept."""
    classes, codes = np.unique(data.y, return_inverse=True)
    cut_count, slopes, apply_weight = len(classes) - 1, design[1:], data.apply_weight
    is_upper_cut, is_lower_cut = (
        (codes == np.arange(cut_count)[:, None] + shift) * 1.0 for shift in (0, 1)
    )

    def evaluate_likelihood(theta: Floats) -> LikelihoodPoint:
        eta = combine_columns(theta[cut_count:], slopes)
        lower, upper = _compute_latent_bounds(theta[:cut_count], codes, eta)
        p = link.compute_probability(lower, upper)
        lower_ratio, upper_ratio = (np.minimum(link.density(z) / p, 1e6) for z in (lower, upper))
        residuals = lower_ratio - upper_ratio

        def compute_gradient() -> Floats:
            cut_scores = is_upper_cut @ apply_weight(upper_ratio) - is_lower_cut @ apply_weight(
                lower_ratio
            )
            return np.concatenate(
                [cut_scores, compute_cross_product(apply_weight(residuals), slopes)]
            )

        def compute_information() -> Floats:
            cut_scores = is_upper_cut * upper_ratio - is_lower_cut * lower_ratio
            upper_slope, lower_slope = (
                upper_ratio * link.log_density_slope(upper),
                lower_ratio * link.log_density_slope(lower),
            )
            cut_slopes = is_upper_cut * upper_slope - is_lower_cut * lower_slope
            mixed = compute_cross_product(apply_weight(cut_slopes + cut_scores * residuals), slopes)
            curvature = np.maximum(np.square(residuals) - upper_slope + lower_slope, 0)
            return np.block(
                [
                    [
                        apply_weight(cut_scores) @ cut_scores.T
                        - np.diag(apply_weight(cut_slopes).sum(axis=1)),
                        mixed,
                    ],
                    [mixed.T, compute_gram(slopes, apply_weight(curvature))],
                ]
            )

        def build_fit() -> ComponentFit:
            bounds = np.clip(theta[:cut_count, None] - eta, -_MAX_LATENT, _MAX_LATENT)
            cells = np.maximum(np.diff(link.cdf(bounds), axis=0, prepend=0, append=1), 1e-12)
            weights = (
                np.square(np.diff(link.density(bounds), axis=0, prepend=0, append=0)) / cells
            ).sum(axis=0)
            return ComponentFit(
                residuals[None],
                np.maximum(weights, MIN_WORKING_WEIGHT),
                eta[None],
                1.0,
                has_unit_dispersion=link is PROBIT,
            )

        return LikelihoodPoint(
            apply_weight(np.log(p)).sum(), compute_gradient, compute_information, build_fit
        )

    start = np.concatenate(
        [link.quantile(np.cumsum(data.compute_mean(is_upper_cut))), np.zeros(len(slopes))]
    )
    penalty = np.diag(np.repeat([UNPENALIZED, ridge], [cut_count, len(slopes)]))
    theta, fit = maximize_likelihood(evaluate_likelihood, start, penalty)
    return theta[:cut_count], fit
