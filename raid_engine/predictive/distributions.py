"""Summaries of, and samples from, mixtures of a response's cluster distributions."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri, pdtr

from raid_engine.compute.array_types import Floats
from raid_engine.compute.mixture import Mixture
from raid_engine.compute.monte_carlo import compute_mcse
from raid_engine.result.partition import Curves, PredictionError
from raid_engine.result.response import QUANTILES
from raid_engine.study.response_summary import label_quantiles
from raid_engine.table import Variable

_GRID_SIZE = 100
_ERROR_KNOT_COUNT = 48


class Predictor:
    """`class_weights` are the inverse sampling rates of a binary or nominal response's levels."""

    def __init__(
        self, response: Variable, max_sd: float, class_weights: list[float] | None = None
    ) -> None:
        self._response, self._class_weights = response, class_weights
        self.category_count = len(response.levels) if response.kind in ("binary", "nominal") else 0
        """How many unordered categories a draw may be; 0 if it is a number."""
        self._max_sd = max_sd

    @cached_property
    def _cuts(self) -> Floats:
        return np.linspace(0, 1, max(len(self._response.levels) - 1, 0))

    @cached_property
    def _edges(self) -> Floats:
        return _compute_bin_edges(self._response, self._max_sd)

    def get_curve_fields(self) -> dict[str, Any]:
        if self.category_count:
            return {}
        midpoints = (self._edges[1:] + self._edges[:-1]) / 2 + 0.5 * (
            self._response.kind == "count"
        )
        cuts = self._cuts.tolist() if self._response.kind == "ordinal" else None
        return dict(Curves(grid=midpoints.tolist(), cut_points=cuts))

    def summarize_with_errors(self, mixture: Mixture) -> list[dict[str, Any]]:
        """Return the fields of `Predicted` for each query."""
        pairs = zip(self.summarize_mixture(mixture), self.estimate_errors(mixture), strict=True)
        return [fields | {"mcse": error} for fields, error in pairs]

    def summarize_mixture(self, mixture: Mixture) -> list[dict[str, Any]]:
        """Return the fields of `Predicted` but `mcse` for each query."""
        if self.category_count:
            return [self._label_probabilities(row) for row in self._mix_probabilities(mixture)]
        weights, parameters = mixture.weights, mixture.parameters
        is_count, means = self._response.kind == "count", parameters[:, 0]
        knots = np.union1d(self._edges, self._select_knots(parameters))
        cdf = np.maximum.accumulate(weights @ self._compute_cdf(parameters, knots), axis=1)
        # A bin's mass over its width: unlike a point's density, it cannot miss a narrow peak.
        masses = np.diff(cdf[:, np.searchsorted(knots, self._edges)]).round(7)
        fields = [{"density": row} for row in (masses / np.diff(self._edges)).tolist()]
        if self._response.kind == "ordinal":
            at_cuts = cdf[:, np.searchsorted(knots, self._cuts)].clip(0, 1)
            probabilities = np.diff(at_cuts, prepend=0, append=1)
            return [
                query_fields | self._label_probabilities(row)
                for query_fields, row in zip(fields, probabilities, strict=True)
            ]
        variances = self._compute_variances(parameters)
        for query_fields, weight, row in zip(fields, weights, cdf, strict=True):
            mean, quantiles = weight @ means, _invert_cdf(row, knots, np.array(QUANTILES))
            query_fields["mean"], query_fields["sd"] = (
                mean,
                np.sqrt(weight @ (variances + (means - mean) ** 2)),
            )
            query_fields["quantiles"] = label_quantiles(
                np.ceil(quantiles) + 0.0 if is_count else quantiles
            )
        return fields

    def estimate_errors(self, mixture: Mixture) -> list[PredictionError]:
        """Return the Monte Carlo errors of each query's summaries."""
        if not self._response.is_categorical:
            return self._estimate_numeric_errors(mixture)
        if self.category_count:
            batches = self._correct_oversampling(mixture.compute_batch_means(mixture.parameters))
        else:
            cdf = self._compute_cdf(mixture.parameters, self._cuts)
            batches = mixture.compute_batch_means(np.diff(cdf, prepend=0, append=1))
        return [
            PredictionError(distribution=row.max(), **self._label_probabilities(row))
            for row in compute_mcse(batches)
        ]

    def _estimate_numeric_errors(self, mixture: Mixture) -> list[PredictionError]:
        """The sd's error is by the delta method. A quantile's is half the width of the interval
        that the CDF's error at that quantile maps to."""
        parameters, centre = mixture.parameters, np.median(mixture.parameters[:, 0])
        knots = np.unique(self._select_knots(parameters))
        knots = knots[np.linspace(0, len(knots) - 1, _ERROR_KNOT_COUNT).round().astype(int)]
        cdf_batches = mixture.compute_batch_means(self._compute_cdf(parameters, knots))
        cdfs = np.maximum.accumulate(cdf_batches.mean(axis=0), axis=1)
        offsets = parameters[:, 0] - centre
        moments = np.column_stack([offsets, offsets**2 + self._compute_variances(parameters)])
        first, second = np.moveaxis(mixture.compute_batch_means(moments), 2, 0)
        variances = second - first.mean(axis=0) * (2 * first - first.mean(axis=0))
        sds = np.sqrt(np.maximum(variances.mean(axis=0), np.finfo(float).tiny))
        errors, probabilities = [], np.array(QUANTILES)
        for cdf, cdf_error, mean_error, sd_error in zip(
            cdfs,
            compute_mcse(cdf_batches),
            compute_mcse(first),
            compute_mcse(variances / (2 * sds)),
            strict=True,
        ):
            margin = np.interp(probabilities, cdf, cdf_error)
            low, high = _invert_cdf(cdf, knots, probabilities + np.outer([-1, 1], margin))
            errors.append(
                PredictionError(
                    distribution=cdf_error.max(),
                    mean=mean_error,
                    sd=sd_error,
                    quantiles=label_quantiles((high - low) / 2),
                )
            )
        return errors

    def simulate_responses(self, mixture: Mixture, count: int, rng: np.random.Generator) -> Floats:
        """Return draws of shape (queries, `count`); an ordinal response's are latent scores."""
        if self.category_count:
            return _sample_categories(self._mix_probabilities(mixture), count, rng).astype(float)
        chosen = mixture.parameters[_sample_categories(mixture.weights, count, rng)]
        if self._response.kind == "count":
            return rng.poisson(chosen[..., 0]).astype(float)
        return rng.normal(chosen[..., 0], chosen[..., 1])

    def _mix_probabilities(self, mixture: Mixture) -> Floats:
        """Return the probabilities (queries, categories), corrected for oversampling."""
        return self._correct_oversampling(mixture.weights @ mixture.parameters)

    def _correct_oversampling(self, probabilities: Floats) -> Floats:
        if self._class_weights is None:
            return probabilities
        weighted = probabilities * self._class_weights
        return weighted / weighted.sum(axis=-1, keepdims=True)

    def _compute_cdf(self, parameters: Floats, knots: Floats) -> Floats:
        """Return each component's CDF at `knots`, shape (components, knots)."""
        if self._response.kind == "count":
            return pdtr(np.maximum(knots, 0), parameters) * (knots >= 0)
        return ndtr((knots - parameters[:, :1]) / parameters[:, 1:])

    def _compute_variances(self, parameters: Floats) -> Floats:
        return parameters[:, 0] if self._response.kind == "count" else parameters[:, 1] ** 2

    def _select_knots(self, parameters: Floats) -> Floats:
        """Return further points at which to evaluate the CDF, densest where it is steep."""
        if self._response.is_categorical:
            return self._cuts
        is_count, means = self._response.kind == "count", parameters[:, 0]
        sds = np.sqrt(self._compute_variances(parameters))
        component_points = (
            means + np.array([[-4], [-2.5], [-1.5], [-0.7], [0.7], [1.5], [2.5], [4]]) * sds
        )
        probabilities = np.linspace(0, 1, 17)
        knots = np.append(
            np.quantile(component_points, probabilities, axis=1, method="nearest"),
            np.quantile(
                self._response.values, np.linspace(0, 1, _GRID_SIZE // 2), method="nearest"
            ),
        )
        return np.maximum(knots.round(), -1) if is_count else knots

    def _label_probabilities(self, probabilities: Floats) -> dict[str, Any]:
        levels = self._response.levels
        return {"probabilities": dict(zip(levels, probabilities.tolist(), strict=True))}


def _invert_cdf(cdf: Floats, knots: Floats, probabilities: Floats) -> Floats:
    """Interpolate quantiles on the probit scale, where a normal CDF is linear."""
    requested, probits = (ndtri(p.clip(1e-12, 1 - 1e-12)) for p in (probabilities, cdf))
    return np.interp(requested, probits, knots)


def _sample_categories(weights: Floats, count: int, rng: np.random.Generator) -> np.ndarray:
    bounds = weights.cumsum(axis=1)[:, :-1]
    return np.array([np.searchsorted(row, rng.random(count)) for row in bounds])


def _compute_bin_edges(response: Variable, max_sd: float) -> Floats:
    """Return the edges of the left-open, right-closed bins on which densities are given."""
    if response.is_categorical:
        margin = 0.5 + min(2.5 * max_sd, 3.0)
        return np.linspace(-margin, 1 + margin, _GRID_SIZE + 1)
    low, high = response.values.min(), response.values.max()
    margin = 0.15 * float(high - low)
    if response.kind != "count":
        # Edges coincide if the range spans fewer float64 values than the grid has points.
        return np.unique(np.linspace(low - margin, high + margin, _GRID_SIZE + 1))
    first, last = max(np.floor(low - margin), 0), np.ceil(high + margin)
    width = np.ceil((last - first + 1) / _GRID_SIZE)
    return np.arange(first - 1, last + width, width)
