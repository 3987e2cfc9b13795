"""The shape of one curve: a line or a natural cubic spline, with at most one step."""

import math
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.study.observations import Observations
from raid_engine.verdict.linalg import orthonormalize_columns

MAX_SATURATED_VALUES = 4
"""A covariate with no more distinct values gets a free mean at each."""
_SELECTION_BIN_COUNT = 400
_KNOT_COUNTS = (2, 3, 4, 5, 7, 10, 14, 20)
_MIN_LOG_SKEW = 5.0
"""The upper tail's length over the lower tail's, beyond which a covariate is taken on logs."""
_MIN_PENALTY = 4.0
_MIN_STEP_VALUES = 20
"""Among fewer distinct values, a step cannot be told from a steep curve."""
_MIN_STEP_FRACTION = 0.1
_CURVATURE_PENALTY, _STEP_PENALTY = 4.0, 16.0
"""Added to the BIC: a reader takes a bend, and still more a step, for a claim about the data."""


class CurveShape(NamedTuple):
    knots: Floats
    """Ascending. Two give a line."""
    step: float | None = None
    log_shift: float | None = None
    """If given, the spline is in log(x + `log_shift`)."""

    @property
    def is_line(self) -> bool:
        return len(self.knots) == 2 and self.step is None and self.log_shift is None

    def evaluate_basis(self, x: Floats) -> Floats:
        """Return the cardinal splines of all knots but the first, then the step; shape (q, n)."""
        knots, values = (transform_covariate(each, self.log_shift) for each in (self.knots, x))
        columns = evaluate_cardinal_splines(knots, values)[:, 1:]
        return columns.T if self.step is None else np.vstack([columns.T, x > self.step])


def evaluate_cardinal_splines(knots: Floats, x: Floats) -> Floats:
    """Return the natural cubic splines that are 1 at one knot and 0 at the others; shape (n, k).

    They are linear beyond the outer knots. Importing scipy's takes longer than a small analysis.
    """
    widths, heights = knots[1:] - knots[:-1], np.eye(len(knots))
    left, right, curvatures = heights[:-1], heights[1:], np.zeros_like(heights)
    if len(knots) > 2:
        gram = (left.T * widths) @ (2 * left + right) + (right.T * widths) @ (left + 2 * right)
        slopes = (right - left) / widths[:, None]
        curvatures[1:-1] = np.linalg.solve(gram[1:-1, 1:-1], slopes[1:] - slopes[:-1])
    # `curvatures` are a sixth of the second derivatives. The outer intervals are unbounded.
    intervals = np.searchsorted(knots[1:-1], x)
    fractions = (x - knots[intervals]) / widths[intervals]
    squared_widths = np.square(widths)[intervals]
    linear, cubic = np.zeros((2, len(x), len(knots)))
    rows = np.arange(len(x))
    for indices, weights in (intervals, 1 - fractions), (intervals + 1, fractions):
        linear[rows, indices] = weights
        cubic[rows, indices] = squared_widths * weights * (np.square(np.maximum(weights, 0)) - 1)
    return linear + cubic @ curvatures


def select_log_shift(x: Floats, data: Observations) -> float | None:
    """Return c for the scale log(x + c), if `x` is nonnegative and has a long upper tail."""
    ranks = (np.array([0.02, 0.5, 0.98]) * data.sample_size).astype(np.intp)
    low, median, high = data.select_order_statistics(x, ranks)
    if x.min() < 0 or high - median <= _MIN_LOG_SKEW * (median - low) or high <= 20 * low:
        return None
    if len(np.unique(x)) < _MIN_STEP_VALUES:
        return None
    positive = x[x > 0]
    if len(positive) == len(x):
        return 0.0
    return 10.0 ** math.floor(math.log10(np.quantile(np.unique(positive), 0.02)))


def transform_covariate(x: Floats, log_shift: float | None) -> Floats:
    return x if log_shift is None else np.log(x + log_shift)


def assign_quantile_bins(x: Floats, counts: Floats, max_bin_count: int) -> Ints:
    """Return consecutive bin indices with about equal `counts`. Tied values share a bin."""
    values, indices = np.unique(x, return_inverse=True)
    if len(values) <= max_bin_count:
        return indices
    totals = np.bincount(indices, counts)
    bins = np.floor((np.cumsum(totals) - totals / 2) / totals.sum() * max_bin_count)
    return np.unique(bins, return_inverse=True)[1][indices]


def select_shape(
    x: Floats,
    counts: Floats,
    residuals: Floats,
    weights: Floats,
    max_column_count: int,
    log_shift: float | None,
) -> CurveShape:
    """Return the shape with the least BIC, given the working `residuals` of a line in `x`.

    With `log_shift`, every shape but that line is in log(x + `log_shift`).
    Each row stands for `counts` observations, and `weights` are its total working weight.
    """
    bins = assign_quantile_bins(x, counts, _SELECTION_BIN_COUNT)
    bin_counts, bin_weights = np.bincount(bins, counts), np.bincount(bins, weights)
    centres = np.bincount(bins, counts * x) / bin_counts
    if len(centres) <= MAX_SATURATED_VALUES:
        return CurveShape(centres)
    scores, sample_size = np.bincount(bins, weights * residuals), float(counts.sum())
    # The Pearson sum of squares, with each row's variance pooled so that none dominates it.
    total = np.square(weights * residuals) @ (1 / counts) * sample_size / weights.sum() + 1e-300
    penalty = max(_MIN_PENALTY, math.log(sample_size))
    fractions = np.cumsum(bin_counts)[:-1] / sample_size
    is_step_allowed = np.minimum(fractions, 1 - fractions) >= _MIN_STEP_FRACTION
    is_step_allowed &= len(centres) >= _MIN_STEP_VALUES

    def compute_bic(explained: float, parameter_count: int) -> float:
        return (
            sample_size * math.log(max(1e-6, 1 - explained / float(total)))
            + penalty * parameter_count
        )

    # On a skewed covariate, the line's tail is an extrapolation, so a line in logs is preferred.
    best_shape, best_bic = CurveShape(centres[[0, -1]]), math.inf
    if log_shift is not None:
        line = orthonormalize_columns(np.vstack([np.ones(len(centres)), centres]), bin_weights)
        best_bic = compute_bic(float(np.square(line @ scores).sum()), 2) + _CURVATURE_PENALTY
    for knot_count in (c for c in _KNOT_COUNTS if c == 2 or c <= max_column_count + 1):
        margin = 0.5 / (knot_count + 2) ** 1.3 if knot_count > 2 else 0
        levels = np.linspace(margin, 1 - margin, knot_count)
        knots = np.unique(centres[np.searchsorted(fractions, levels)])
        if len(knots) < 2:
            continue
        shape = CurveShape(knots, None, log_shift)
        columns = np.vstack([np.ones(len(centres)), shape.evaluate_basis(centres)])
        directions = orthonormalize_columns(columns, bin_weights)
        coefficients = directions @ scores
        explained = float(np.square(coefficients).sum())
        bic = compute_bic(explained, len(knots)) + _CURVATURE_PENALTY * (len(knots) > 2)
        if bic < best_bic:
            best_shape, best_bic = shape, bic
        if not is_step_allowed.any() or len(knots) > max_column_count:
            continue
        # The score and the information of a step after each bin, given the spline.
        remaining = np.cumsum(scores - bin_weights * (coefficients @ directions))[:-1]
        overlap = np.square(np.cumsum(directions * bin_weights, axis=1)).sum(axis=0)
        information = np.maximum((np.cumsum(bin_weights) - overlap)[:-1], 1e-9 * weights.sum())
        gains = np.where(is_step_allowed, np.square(remaining) / information, 0)
        index = int(gains.argmax())
        # A step counts one parameter for its height and two for its searched location.
        bic = compute_bic(explained + gains[index], len(knots) + 3) + _STEP_PENALTY
        if bic < best_bic:
            step = (x[bins == index].max() + x[bins == index + 1].min()) / 2
            best_shape, best_bic = CurveShape(knots, float(step), log_shift), bic
    return best_shape
