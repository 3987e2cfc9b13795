"""From a fitted regression to curves in the response's units, with bands, slopes and points."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from raid_engine.compute.array_types import Floats
from raid_engine.result.effects import (
    Curve,
    CurvePoints,
    CurveQuantity,
    Slope,
    SlopeContrast,
)
from raid_engine.study import Study
from raid_engine.verdict.families.base import ContrastModel
from raid_engine.verdict.summary.curve_design import (
    CurveGroup,
    evaluate_series_columns,
    list_row_blocks,
)
from raid_engine.verdict.summary.curve_shape import (
    MAX_SATURATED_VALUES,
    CurveShape,
    assign_quantile_bins,
    transform_covariate,
)
from raid_engine.verdict.summary.effect_fit import EffectFit

_GRID_SIZE = 41
_MAX_POINTS = 40
_MIN_ROWS_PER_POINT = 20


def select_quantity(model: ContrastModel, study: Study) -> CurveQuantity:
    response, data = study.y, study.observations
    match model.measure:
        case "sd_ratio":
            return "relative_sd"
        case "mean_ratio" if data.event is not None:
            return "relative_time"
        case "odds_ratio":
            return "probability" if response.kind in ("binary", "nominal") else "relative_odds"
        case "mean_difference" | "mean_ratio" if response.is_categorical:
            return "probability"
        case "mean_difference" | "mean_ratio":
            return "mean" if data.offset is None else "rate"
        case "hazard_ratio":
            return "relative_hazard"


def evaluate_curves(
    fit: EffectFit,
    quantity: CurveQuantity,
    series: Sequence[CurveGroup],
    x: Floats,
    start: int,
    log_shift: float | None,
) -> tuple[list[Curve], SlopeContrast | None]:
    """Return the curves whose bands are finite. Column `start` of the design is the first's."""
    design, data, curves = fit.design, fit.regression.data, []
    slopes: list[Floats] = []
    origin = np.eye(len(design))[0]
    if quantity.startswith("relative"):
        origin = origin - data.compute_mean(design)
    for index, (each, rows) in enumerate(zip(series, list_row_blocks(series), strict=True)):
        grid = _build_grid(x[each.rows], each.shape, log_shift)
        columns = evaluate_series_columns(each, grid, index)
        block = slice(start, start + len(columns))
        start = block.stop + len(each.nuisance)
        combinations = np.tile(origin, (len(grid), 1))
        combinations[:, block] += columns.T
        limits = fit.estimate_band(combinations, 3 if each.shape.is_line else 6)
        if not np.isfinite(limits).all():
            continue
        fitted, low, high = map(_round_values, _invert_link(fit, quantity, limits))
        predictor = origin @ fit.coefficients + fit.coefficients[block] @ design[block, rows]
        slopes.append((combinations[-1] - combinations[0]) / (grid[-1] - grid[0]))
        curves.append(
            Curve(
                levels=each.levels,
                rows=data.select_rows(rows).sample_size,
                grid=grid.tolist(),
                fitted=fitted,
                low=low,
                high=high,
                slope=_estimate_slope(fit, slopes[-1]) if each.shape.is_line else None,
                step=each.shape.step,
                points=_summarize_points(fit, quantity, x[each.rows], predictor, rows),
            )
        )
    if len(curves) < 2 or not all(curve.slope and len(curve.levels) == 1 for curve in curves):
        return curves, None
    first, second = sorted(np.argsort(np.array(slopes) @ fit.coefficients)[[0, -1]])
    if (difference := _estimate_slope(fit, slopes[second] - slopes[first])) is None:
        return curves, None
    return curves, SlopeContrast(
        baseline=curves[first].levels[0], other=curves[second].levels[0], **dict(difference)
    )


def _estimate_slope(fit: EffectFit, combination: Floats) -> Slope | None:
    limits = fit.estimate_combinations(combination[None])[:, 0]
    if not np.isfinite(limits).all():
        return None
    estimate, *interval = fit.convert_to_measure(limits).tolist()
    return Slope(estimate=estimate, interval=interval)


def _build_grid(x: Floats, shape: CurveShape, log_shift: float | None) -> Floats:
    """Return points over the range of `x`, less the outlying 0.5% at each end of many values."""
    values = np.unique(x)
    if len(values) <= MAX_SATURATED_VALUES:
        return values
    low, high = np.quantile(x, 0.005, method="lower"), np.quantile(x, 0.995, method="higher")
    if low == high or len(values) <= _MAX_POINTS:
        low, high = values[0], values[-1]
    start, end = transform_covariate(np.array([low, high]), log_shift)
    grid = np.linspace(start, end, _GRID_SIZE)
    if log_shift is not None:
        grid = np.array([low, *(np.exp(grid[1:-1]) - log_shift), high])
    if shape.step is not None:
        index = np.searchsorted(values, shape.step)
        is_outside = (grid < values[index - 1]) | (grid > values[index])
        grid = np.append(grid[is_outside], values[index - 1 : index + 1])
    return np.unique(np.append(grid, shape.knots[1:-1]))


def _invert_link(fit: EffectFit, quantity: CurveQuantity, predictor: Floats) -> Floats:
    if fit.model.measure == "odds_ratio" and quantity == "probability":
        return expit(predictor)
    if fit.model.measure != "mean_ratio" or quantity == "relative_time":
        return fit.convert_to_measure(predictor)
    # A log-link fit leaves the response's unit out of its intercept.
    data = fit.regression.data
    eta = fit.regression.fit.linear_predictor[0]
    expected = fit.convert_to_measure(eta if data.offset is None else eta + data.offset)
    weights = fit.regression.fit.working_weights / expected
    unit = data.compute_mean(weights * data.y) / data.compute_mean(weights * expected)
    return fit.convert_to_measure(predictor) * unit


def _summarize_points(
    fit: EffectFit, quantity: CurveQuantity, x: Floats, predictor: Floats, rows: slice
) -> CurvePoints:
    """Return each bin's mean partial residual, by the delta method on the response's scale."""
    data, component_fit = fit.regression.data.select_rows(rows), fit.regression.fit
    weights = data.apply_weight(component_fit.working_weights[rows])
    counts = data.apply_frequency(np.ones(len(x)))
    bin_count = data.sample_size
    if quantity != "mean":
        bin_count = max(3, min(10, data.event_count // _MIN_ROWS_PER_POINT))
    bins = assign_quantile_bins(x, counts, min(_MAX_POINTS, bin_count))

    def average_by_bin(values: Floats) -> Floats:
        return np.bincount(bins, weights * values) / np.bincount(bins, weights)

    residuals = average_by_bin(
        component_fit.working_response[0][rows] - fit.coefficients @ fit.design[:, rows]
    )
    y = _invert_link(fit, quantity, average_by_bin(predictor))
    if fit.model.measure == "mean_difference":
        y = y + residuals
    elif fit.model.measure == "odds_ratio" and quantity == "probability":
        y = np.clip(y + y * (1 - y) * residuals, 0, 1)
    elif quantity in ("relative_odds", "relative_time"):
        y = y * fit.convert_to_measure(residuals)
    else:
        y = y * np.maximum(1 + residuals, 0) ** fit.model.coefficient_scale
    return CurvePoints(
        x=_round_values(average_by_bin(x)),
        y=_round_values(y),
        rows=np.bincount(bins, counts).round().astype(int).tolist(),
    )


def _round_values(values: Floats) -> list[float]:
    """Keep 12 significant digits, which shortens the JSON."""
    return [float(f"{value:.12g}") for value in values]
