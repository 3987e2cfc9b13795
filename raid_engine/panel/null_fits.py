"""Approximations of the exact search's null models, for a batch of responses at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial import legendre
from scipy.special import expit

from raid_engine.compute.array_types import Bools, Floats, Ints
from raid_engine.panel.regression import (
    AdditiveFit,
    MainEffectColumns,
    WorkingResponse,
    fit_additive_models,
)
from raid_engine.spec import Kind, Scale
from raid_engine.verdict.design.levels import compute_mid_ranks
from raid_engine.verdict.settings import Component, FamilySettings

_MIN_SD, _MAX_ERROR = 1e-4, 1e8
"""Relative to the response's robust spread: the range that single precision can work with."""
_SCALE_MARGIN = 8.0
"""Within this log likelihood ratio of a tie, spread and shape are scanned on both scales."""
_VARIANCE_POWERS = np.array([1.1, 1.5, 1.9], np.float32)
_MAX_PREDICTOR = 15.0
_SHAPE_SCALE = 0.85
_SHAPE_POLYNOMIALS = np.array(
    [np.pad(legendre.leg2poly([0] * degree + [1]), (0, 6 - degree)) for degree in range(3, 7)], "f4"
)


class ComponentBatch(NamedTuple):
    """The working regression of one component, on one scale, for m responses."""

    component: Component
    indices: Ints
    """Of the responses within their batch, shape (m,)."""
    residuals: Floats
    """Working residuals of k predictors, shape (m, k, n)."""
    weights: Floats
    """Shape (m, n)."""
    fits: Sequence[AdditiveFit]
    """Every test is adjusted for the columns that any of these selected."""
    is_continuous: bool = False
    nuisance: Floats | None = None
    """Further columns to adjust for, shape (m, g, n)."""


@dataclass(frozen=True, eq=False)
class ResponseBatch:
    columns: MainEffectColumns
    indices: Ints
    y: Floats
    """In double precision, with NaN where missing; shape (m, n)."""
    weights: Floats
    """The rows' weights, and 0 where missing."""

    @property
    def settings(self) -> FamilySettings:
        return self.columns.basis.settings.family

    def select_responses(self, is_selected: Bools) -> Self:
        arrays = {name: getattr(self, name)[is_selected] for name in ("indices", "y", "weights")}
        return replace(self, **arrays)

    def compute_means(self, values: Floats | Bools) -> Floats:
        """Return the weighted mean of each response's `values`, shape (m, 1)."""
        return (np.vecdot(values, self.weights) / self.weights.sum(axis=1))[:, None]

    def compute_quantiles(
        self, values: Floats, probability: float, indices: Ints | None = None
    ) -> Floats:
        """Return each weighted quantile, shape (m, 1). `values` may be only those at `indices`."""
        weights = self.weights if indices is None else self.weights[indices]
        values = np.where(weights > 0, values, np.inf)
        if self.columns.basis.data.weight is not None:
            return np.quantile(
                values,
                probability,
                1,
                method="inverted_cdf",
                keepdims=True,
                weights=weights.astype(float),
            )
        ranks = np.ceil(probability * (weights > 0).sum(axis=1, keepdims=True)).astype(np.intp) - 1
        return np.take_along_axis(np.sort(values, axis=1), ranks, 1)


class _ValueProfile(NamedTuple):
    """What `verdict.families.registry` decides from a response's values. Shapes are (m,)."""

    has_dispersion: Bools
    has_log: Bools
    needs_log_link: Bools


def iter_component_batches(
    batch: ResponseBatch, kind: Kind, scale: Scale | None
) -> Iterator[ComponentBatch]:
    """Yield the components that the exact search tests, for responses of one `kind`."""
    if kind == "ordinal" or scale == "cumulative_logit":
        yield _fit_logit(replace(batch, y=_convert_to_ranks(batch)))
        return
    if kind == "binary" and scale in (None, "logit"):
        yield _fit_logit(batch)
        return
    profile = _profile_values(batch)
    has_offset = batch.columns.basis.data.offset is not None
    is_raw = np.full(len(batch.y), scale == "raw" or (not scale and kind == "continuous"))
    is_log = profile.has_log & (scale != "raw")
    uses_link = is_log & (profile.needs_log_link | ~profile.has_dispersion | (kind != "continuous"))
    has_raw_dispersion = profile.has_dispersion & (not has_offset)
    has_log_dispersion = profile.has_dispersion.copy()
    if (has_both := is_raw & is_log & profile.has_dispersion).any():
        margins = _compare_scales(batch.select_responses(has_both))
        has_raw_dispersion[has_both] &= margins < _SCALE_MARGIN
        has_log_dispersion[has_both] &= margins > -_SCALE_MARGIN
    raw = replace(batch, y=batch.y / np.exp(_get_offset(batch)))
    logs = replace(batch, y=np.log(np.maximum(batch.y, 1e-300)))
    for values, is_fitted, has_dispersion, fit_models in (
        (raw, is_raw, has_raw_dispersion, _fit_location_scale),
        (logs, is_log & ~uses_link, has_log_dispersion, _fit_location_scale),
        (batch, uses_link, has_log_dispersion, _fit_log_link),
    ):
        for with_dispersion in True, False:
            if (is_selected := is_fitted & (has_dispersion == with_dispersion)).any():
                yield from fit_models(values.select_responses(is_selected), with_dispersion)


def _get_offset(batch: ResponseBatch) -> Floats:
    offset = batch.columns.basis.data.offset
    return np.zeros(1) if offset is None else offset - offset.mean()


def _convert_to_ranks(batch: ResponseBatch) -> Floats:
    ranks = batch.y.copy()
    for row, weights in zip(ranks, batch.weights, strict=True):
        row[weights > 0] = compute_mid_ranks(row[weights > 0], weights[weights > 0])
    return ranks


def _profile_values(batch: ResponseBatch) -> _ValueProfile:
    settings, ordered = batch.settings, np.sort(batch.y, axis=1)
    counts, gaps = (batch.weights > 0).sum(axis=1), np.diff(ordered, axis=1)
    distinct_counts = 1 + (gaps > 0).sum(axis=1)
    medians = np.take_along_axis(ordered, counts[:, None] // 2, 1)
    sample_sizes = batch.weights.sum(axis=1)
    has_few_values = distinct_counts <= np.minimum(settings.max_score_values, sample_sizes / 5)
    is_tied = batch.compute_means(batch.y == medians)[:, 0] > settings.max_tie_fraction
    is_negative = batch.compute_means(batch.y < 0)[:, 0] > settings.max_negative_fraction
    steps = ordered / np.where(gaps > 0, gaps, np.inf).min(axis=1, keepdims=True)
    is_count = (steps[:, 0] < 10.5) & ~(np.abs(steps - steps.round()) > 1e-3).any(axis=1)
    return _ValueProfile(
        ~has_few_values & ~is_tied,
        ~is_negative & (batch.y > 0).any(axis=1),
        (ordered[:, 0] <= 0) | is_count,
    )


def _compare_scales(batch: ResponseBatch) -> Floats:
    """Return the Box-Cox log likelihood ratio of log to raw, less the exact search's margin."""
    basis, minima = batch.columns.basis, np.where(batch.y > 0, batch.y, np.inf).min(axis=1)
    logs = np.log(np.fmax(batch.y, minima[:, None] / 2))
    log_means = batch.compute_means(logs)
    sums = []
    for values in np.nan_to_num(batch.y) / np.exp(log_means), logs:
        centred = values - batch.compute_means(values)
        centred *= batch.weights > 0
        scale = np.abs(centred).max(axis=1, keepdims=True)
        sums.append(
            np.log(_sum_squared_residuals(batch, (centred / scale).astype("f4")))
            + 2 * np.log(scale[:, 0])
        )
    ratios = batch.weights.sum(axis=1) / 2 * (sums[0] - sums[1])
    return ratios - basis.settings.family.log_scale_margin


def _sum_squared_residuals(batch: ResponseBatch, values: Floats) -> Floats:
    fit = fit_additive_models(
        batch.columns,
        "mean",
        lambda i, predictor: WorkingResponse(values[i] - predictor, batch.weights[i]),
        np.zeros_like(values),
    )
    return np.vecdot(np.square(values - fit.predictor), batch.weights) + 1e-12


def _fit_location_scale(batch: ResponseBatch, with_dispersion: bool) -> Iterator[ComponentBatch]:
    """Fit the mean by Huber's estimator; with dispersion, then the spread, then both again."""
    settings = batch.settings
    centred = np.nan_to_num(batch.y - batch.compute_quantiles(batch.y, 0.5))
    units = batch.compute_quantiles(np.abs(centred), 0.8)
    units = np.where(units > 0, units, batch.compute_means(np.abs(centred)))
    y = np.clip(centred / units, -_MAX_ERROR, _MAX_ERROR).astype(np.float32)
    limit = settings.mean_clip * max(1.0, batch.columns.basis.data.sample_size / 500) ** 0.25
    is_continuous = _profile_values(batch).has_dispersion if not with_dispersion else None
    precisions = np.ones_like(y)

    def compute_working_response(indices: Ints, predictor: Floats) -> WorkingResponse:
        errors, root = y[indices] - predictor, np.sqrt(precisions[indices])
        # Four fifths of normal errors lie within 1.28 standard deviations.
        sd = batch.compute_quantiles(np.abs(errors) * root, 0.8, indices) / 1.28
        bounds = limit * np.maximum(sd, _MIN_SD * root.mean(axis=1, keepdims=True)) / root
        if is_continuous is not None:
            bounds[~is_continuous[indices]] = np.inf
        clipped = np.minimum(np.maximum(errors, -bounds), bounds)
        return WorkingResponse(clipped, batch.weights[indices] * precisions[indices])

    fits = [fit_additive_models(batch.columns, "mean", compute_working_response, np.zeros_like(y))]
    if with_dispersion:
        spread = _fit_log_variance(batch, y - fits[0].predictor)
        precisions = np.exp(-spread.predictor)
        medians = batch.compute_quantiles(precisions, 0.5)
        precisions = np.minimum(precisions / medians, settings.max_weight_ratio)
        mean = fit_additive_models(batch.columns, "mean", compute_working_response, *fits[0][:2])
        fits = [mean, _fit_log_variance(batch, y - mean.predictor, spread)]
        errors = (y - mean.predictor) * np.exp(-fits[1].predictor / 2)
        yield from _iter_dispersion_batches(batch, errors, fits)
    residuals, weights = compute_working_response(np.arange(len(y)), fits[0].predictor)
    yield ComponentBatch("mean", batch.indices, residuals[:, None], weights, fits, True)


def _fit_log_variance(
    batch: ResponseBatch, residuals: Floats, previous: AdditiveFit | None = None
) -> AdditiveFit:
    """Solve X' (min(r^2 / variance, c^2) - 1) = 0 for an additive log variance."""
    squares, limit = np.square(residuals) + _MIN_SD**2, batch.settings.spread_clip**2

    def compute_working_response(indices: Ints, predictor: Floats) -> WorkingResponse:
        ratios = np.minimum(squares[indices] * np.exp(-np.clip(predictor, -40, 40)), limit)
        return WorkingResponse(ratios - 1, batch.weights[indices])

    if previous:
        return fit_additive_models(
            batch.columns, "spread", compute_working_response, *previous[:2], max_step=4
        )
    bounds = limit / 1.64 * batch.compute_quantiles(squares, 0.8)
    start = np.log(batch.compute_means(np.minimum(squares, bounds))) + 0 * squares
    return fit_additive_models(batch.columns, "spread", compute_working_response, start, max_step=4)


def _iter_dispersion_batches(
    batch: ResponseBatch, errors: Floats, fits: list[AdditiveFit], nuisance: Floats | None = None
) -> Iterator[ComponentBatch]:
    """Yield the spread and then the shape of standardised `errors`, which share one design."""
    clipped = np.clip(errors, -batch.settings.spread_clip, batch.settings.spread_clip)
    residuals = np.square(clipped)[:, None] - 1
    spread = ComponentBatch(
        "spread", batch.indices, residuals, batch.weights, fits, False, nuisance
    )
    yield spread
    yield spread._replace(
        component="shape", residuals=_compute_shape_scores(batch, errors, clipped)
    )


def _compute_shape_scores(batch: ResponseBatch, errors: Floats, clipped: Floats) -> Floats:
    """Return Legendre polynomials 3 to 6 of t = tanh(0.85 z), shape (m, 4, n); 3 to 4 if n < 150.

    Multiples of z and z^2 are subtracted, so that each one's mean has zero derivative in location
    and scale.
    """
    degree = 6 if batch.columns.basis.data.sample_size >= 150 else 4
    polynomials = _SHAPE_POLYNOMIALS[: degree - 2, : degree + 1]
    powers = np.ones((len(errors), degree + 1, errors.shape[1]), np.float32)
    powers[:, 1] = np.tanh(_SHAPE_SCALE * errors)
    for exponent in range(2, degree + 1):
        np.multiply(powers[:, exponent - 1], powers[:, 1], out=powers[:, exponent])
    # dz / d(location, log scale) = (1, z).
    directions = np.stack([batch.weights, batch.weights * errors], axis=1)
    moments = powers[:, :-1] @ (directions * (_SHAPE_SCALE * (1 - powers[:, 2:3]))).mT
    slopes = (polynomials[:, 1:] * np.arange(1, degree + 1, dtype="f4")) @ moments
    is_inside = errors == clipped
    low_slopes = np.stack([is_inside, 2 * clipped * is_inside], axis=1) @ directions.mT
    loadings = slopes @ np.linalg.pinv(low_slopes, 1e-3)
    return polynomials @ powers - loadings @ np.stack([clipped, np.square(clipped)], axis=1)


def _fit_log_link(batch: ResponseBatch, with_dispersion: bool) -> Iterator[ComponentBatch]:
    """Fit Tweedie quasi-likelihoods, each at the variance power of best pseudo-likelihood."""
    y, offset = np.fmax(batch.y, 0), _get_offset(batch)
    y, offset = (y / batch.compute_means(y)).astype("f4"), offset.astype("f4")
    powers = np.full((len(y), 1), _VARIANCE_POWERS[1])

    def compute_working_response(indices: Ints, predictor: Floats) -> WorkingResponse:
        eta = np.clip(predictor, -_MAX_PREDICTOR, _MAX_PREDICTOR) + offset
        weights = batch.weights[indices] * np.exp((2 - powers[indices]) * eta)
        return WorkingResponse(y[indices] * np.exp(-eta) - 1, weights)

    start = np.zeros_like(y) - np.log(batch.compute_means(np.exp(offset) + 0 * y))
    mean = fit_additive_models(batch.columns, "mean", compute_working_response, start, max_step=3)
    eta = np.clip(mean.predictor, -_MAX_PREDICTOR, _MAX_PREDICTOR) + offset
    squares = np.square(y - np.exp(eta))
    deviances = [
        np.log(batch.compute_means(squares * np.exp(-power * eta)) + 1e-30)
        + power * batch.compute_means(eta)
        for power in _VARIANCE_POWERS
    ]
    powers = _VARIANCE_POWERS[np.argmin(deviances, axis=0)]
    fits = [
        fit_additive_models(batch.columns, "mean", compute_working_response, *mean[:2], max_step=3)
    ]
    residuals, weights = compute_working_response(np.arange(len(y)), fits[0].predictor)
    if with_dispersion:
        pearson = residuals * np.sqrt(weights / np.where(batch.weights > 0, batch.weights, 1))
        fits.append(_fit_log_variance(batch, pearson))
        centred = eta - batch.compute_means(eta)
        nuisance = np.stack([centred, centred**2, centred**3], axis=1)
        errors = pearson * np.exp(-fits[1].predictor / 2)
        yield from _iter_dispersion_batches(batch, errors, fits, nuisance)
    yield ComponentBatch("mean", batch.indices, residuals[:, None], weights, fits)


def _fit_logit(batch: ResponseBatch) -> ComponentBatch:
    """Fit logistic quasi-likelihoods to values in [0, 1]: classes, or an ordinal one's ranks."""
    y = np.nan_to_num(batch.y).astype(np.float32)

    def compute_working_response(indices: Ints, predictor: Floats) -> WorkingResponse:
        means = expit(np.clip(predictor, -10, 10))
        variances = means * (1 - means)
        return WorkingResponse((y[indices] - means) / variances, batch.weights[indices] * variances)

    means = batch.compute_means(y)
    start = np.log(means / (1 - means)) + 0 * y
    fit = fit_additive_models(batch.columns, "mean", compute_working_response, start, max_step=6)
    residuals, weights = compute_working_response(np.arange(len(y)), fit.predictor)
    return ComponentBatch("mean", batch.indices, residuals[:, None], weights, [fit])
