"""Survival curves of, and samples from, mixtures of log-normal distributions."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from raid_engine.compute.array_types import Floats
from raid_engine.compute.mixture import Mixture
from raid_engine.compute.monte_carlo import compute_mcse
from raid_engine.predictive.distributions import Predictor
from raid_engine.result.partition import PredictionError
from raid_engine.result.response import SurvivalCurve
from raid_engine.table import Variable

_TIME_COUNT = 50


class SurvivalPredictor(Predictor):
    """The components' parameters are the mean and sd of the log time.

    Nothing is predicted beyond the longest follow-up, where only the prior is informative.
    """

    def __init__(self, response: Variable, max_sd: float) -> None:
        super().__init__(response, max_sd)
        self._end = float(response.values.max())

    def get_curve_fields(self) -> dict[str, Any]:
        return {}

    def summarize_mixture(self, mixture: Mixture) -> list[dict[str, Any]]:
        """Return each query's posterior mean curve, with the central 95% of the draws' curves."""
        weights, parameters, draw_starts, _ = mixture
        assert draw_starts is not None
        times, components = self._compute_survival(parameters)
        descriptions = []
        for query_weights in weights:
            by_draw = np.add.reduceat(query_weights[:, None] * components, draw_starts)
            by_draw = np.insert(by_draw * len(draw_starts), 0, 1, axis=1)
            descriptions.append({"curve": _build_curve(np.append(0, times), by_draw)})
        return descriptions

    def estimate_errors(self, mixture: Mixture) -> list[PredictionError]:
        batches = mixture.compute_batch_means(self._compute_survival(mixture.parameters)[1])
        return [PredictionError(distribution=row.max()) for row in compute_mcse(batches)]

    def _compute_survival(self, parameters: Floats) -> tuple[Floats, Floats]:
        """Return positive times, and each component's survival at them: (components, times)."""
        # Half of the times are quantiles of the follow-up, so skewed times are resolved early on.
        proportions = np.linspace(0, 1, _TIME_COUNT // 2 + 1)[1:]
        times = np.union1d(proportions * self._end, np.quantile(self._response.values, proportions))
        times = times[times > 0]
        return times, ndtr((parameters[:, :1] - np.log(times)) / parameters[:, 1:])

    def simulate_responses(self, mixture: Mixture, count: int, rng: np.random.Generator) -> Floats:
        """Return log times of shape (queries, `count`), capped at the longest follow-up."""
        return np.minimum(super().simulate_responses(mixture, count, rng), np.log(self._end))


def _build_curve(times: Floats, by_draw: Floats) -> SurvivalCurve:
    """`by_draw` has shape (draws, times)."""
    survival = by_draw.mean(axis=0)
    lower, upper = np.quantile(by_draw, [0.025, 0.975], axis=0)
    return SurvivalCurve(
        times=times.tolist(),
        survival=survival.round(6).tolist(),
        lower=np.minimum(lower, survival).round(6).tolist(),
        upper=np.maximum(upper, survival).round(6).tolist(),
        median=float(np.interp(-0.5, -survival, times)) if survival[-1] <= 0.5 else None,
    )
