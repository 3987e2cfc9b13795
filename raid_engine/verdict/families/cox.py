"""Cox's proportional hazards model."""

from functools import partial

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
from raid_engine.verdict.families.newton import (
    MIN_WORKING_WEIGHT,
    LikelihoodPoint,
    build_ridge_penalty,
    maximize_likelihood,
)
from raid_engine.verdict.families.partial_likelihood import PartialLikelihood, build_risk_sets
from raid_engine.verdict.linalg import combine_columns, compute_cross_product

_TOLERANCE = 1e-7


class CoxFamily(Family):
    scale_phrase = "as a hazard"
    predictor_sign = -1

    def fit_null(self, designs: Designs, data: Observations) -> NullFit:
        return {"mean": fit_cox(designs["mean"], data, self.settings.logit_ridge)}

    def build_contrast_model(self, request: ContrastRequest) -> ContrastModel:
        fit_model = partial(fit_cox, ridge=self.settings.hazard_ratio_ridge)
        return ContrastModel("hazard_ratio", "the hazard", fit_model, request.data)


def fit_cox(design: Floats, data: Observations, ridge: float) -> ComponentFit:
    """Maximise the partial likelihood. The design's intercept is not identified, and stays 0."""
    risk_sets, slopes = build_risk_sets(data), design[1:]

    def evaluate_likelihood(theta: Floats) -> LikelihoodPoint:
        eta = np.clip(combine_columns(theta[1:], slopes), -25, 25, dtype=np.float64)
        likelihood = PartialLikelihood(risk_sets, eta)

        def compute_gradient() -> Floats:
            residuals = risk_sets.weights * (risk_sets.events - likelihood.expected_events)
            return np.append(0, compute_cross_product(residuals, slopes))

        def build_fit() -> ComponentFit:
            expected = likelihood.expected_events
            return ComponentFit(
                (risk_sets.events - expected)[None],
                np.maximum(expected, MIN_WORKING_WEIGHT),
                eta[None],
                1.0,
                has_unit_dispersion=True,
                coupled_likelihood=likelihood,
            )

        return LikelihoodPoint(
            likelihood.value,
            compute_gradient,
            lambda: np.pad(likelihood.compute_information(slopes), (1, 0)),
            build_fit,
        )

    return maximize_likelihood(
        evaluate_likelihood, np.zeros(len(design)), build_ridge_penalty(design, ridge), _TOLERANCE
    )[1]
