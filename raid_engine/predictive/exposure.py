"""Predicted counts at an exposure, from mixtures of Poisson rates."""

from collections.abc import Callable
from typing import Any

import numpy as np

from raid_engine.compute.array_types import Floats
from raid_engine.compute.mixture import Mixture
from raid_engine.predictive.distributions import Predictor
from raid_engine.result.partition import PredictionError
from raid_engine.table import Variable

_RATE_STRATA = 400


class ExposurePredictor(Predictor):
    """The components' parameters are rates per unit. Counts are those at `mean_exposure`."""

    def __init__(self, response: Variable, max_sd: float, mean_exposure: float) -> None:
        super().__init__(response, max_sd)
        self._mean_exposure = mean_exposure

    def summarize_mixture(self, mixture: Mixture) -> list[dict[str, Any]]:
        return self._summarize_counts(mixture, self._mean_exposure)

    def summarize_at_exposures(
        self, mixture: Mixture, exposures: Floats, report: Callable[[], None]
    ) -> list[dict[str, Any]]:
        """Describe each query at its own exposure; NaN stands for the mean exposure.

        A query's rates are reduced to the means of equally probable strata, which keeps its mean.
        The strata pool the draws, so the errors are those at the mean exposure. At another,
        only `distribution` and the rescaled `mean` are kept.
        """
        order, descriptions = np.argsort(mixture.parameters[:, 0]), []
        rates, bounds = mixture.parameters[order, 0], np.linspace(0, 1, _RATE_STRATA + 1)
        errors = self.estimate_errors(mixture)
        for weights, exposure, error in zip(
            mixture.weights[:, order], exposures, errors, strict=True
        ):
            report()
            cumulative = np.cumsum(np.insert([weights, weights * rates], 0, 0, axis=1), axis=1)
            means = np.diff(np.interp(bounds, *cumulative)) * _RATE_STRATA
            reduced = Mixture(np.diff(bounds)[None], np.maximum(means, 0)[:, None])
            if np.isnan(exposure):
                exposure = self._mean_exposure
            else:
                mean_error = (error.mean or 0) * exposure / self._mean_exposure
                error = PredictionError(distribution=error.distribution, mean=mean_error)
            (fields,) = self._summarize_counts(reduced, exposure)
            descriptions.append(fields | {"mcse": error})
        return descriptions

    def simulate_responses(self, mixture: Mixture, count: int, rng: np.random.Generator) -> Floats:
        return super().simulate_responses(_scale_rates(mixture, self._mean_exposure), count, rng)

    def estimate_errors(self, mixture: Mixture) -> list[PredictionError]:
        return super().estimate_errors(_scale_rates(mixture, self._mean_exposure))

    def _summarize_counts(self, mixture: Mixture, exposure: float) -> list[dict[str, Any]]:
        return [
            fields | {"exposure": exposure, "rate": fields["mean"] / exposure}
            for fields in super().summarize_mixture(_scale_rates(mixture, exposure))
        ]


def _scale_rates(mixture: Mixture, exposure: float) -> Mixture:
    return mixture._replace(parameters=mixture.parameters * exposure)
