"""A vectorised filter of pairs of three-level columns, by their cell counts in groups of rows.

With f and g functions of the two columns' levels, sum f g u is a bilinear form in four cell sums
and the margins. Missing cells count as the most frequent level here. The filter's statistic is
raised where that, or the columns' correlation, could hide an effect.
"""

from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.compute.jit import inlined, kernel, step
from raid_engine.compute.simd import WIDTH, Lanes, load_wide, maximum, splat_wide, store, sum_lanes
from raid_engine.scan.bit_planes import MISSING_CODE, RowLists, allocate_aligned, count_cells
from raid_engine.scan.tiling import STRIP_WIDTH
from raid_engine.verdict.wide.columns import CodedBlock, sum_by_code
from raid_engine.verdict.wide.row_groups import RowGroups

_VECTORS = STRIP_WIDTH // (2 * WIDTH)
_MIN_VARIANCE = _MIN_UNSHARED_FRACTION = 0.01

type FourLanes = tuple[Lanes, Lanes, Lanes, Lanes]


class StripMargins(NamedTuple):
    """What the filter needs of each column; all have the shape (strips, ..., width)."""

    functions: Floats
    """Both test functions, then their squares: the value at level 0, and the increments from it
    to levels 1 and 2; (2, 2, 3) for each column."""
    sums: Floats
    """Each of `RowGroups.weights` summed over all rows, level 1 and level 2; (1 + K, 3)."""
    inflation: Floats
    """1 / the observed fraction; 0 for the columns that pad the last strip."""


def compute_strip_margins(block: CodedBlock, groups: RowGroups) -> StripMargins:
    functions = block.functions[..., :MISSING_CODE]
    functions = functions - functions[..., :1] * block.missing_fraction[:, None, None]
    functions = np.stack([functions, np.square(functions)], axis=1)
    functions[..., 1:] -= functions[..., :1]
    sums = sum_by_code(block.codes, groups.weights[:, groups.labels])
    sums[..., 0] = sums.sum(axis=-1)
    inflation = 1 / (1 - block.missing_fraction)
    return StripMargins(*map(_lay_out_strips, (functions, sums[..., :MISSING_CODE], inflation)))


def _lay_out_strips(values: Floats) -> Floats:
    strip_count, indices = -(-len(values) // STRIP_WIDTH), np.arange(len(values))
    strips = allocate_aligned((strip_count, *values.shape[1:], STRIP_WIDTH), np.float32)
    strips[indices // STRIP_WIDTH, ..., indices % STRIP_WIDTH] = values
    return strips


@kernel
def filter_strip(
    lists: RowLists,
    left: StripMargins,
    left_count: int,
    strip: Ints,
    right: StripMargins,
    strip_index: int,
    weights: Floats,
    score_ends: Ints,
    thresholds: Floats,
    counts: Floats,
) -> Ints:
    """Return the pairs of the first `left_count` columns and one strip that pass the filter.

    Component c has the rows of `weights` up to `score_ends[c]`, and passes if its linear product,
    or all four, exceed `thresholds[c]`. Each row is a left index, a right index and a component.
    `counts` is the buffer of `count_cells`.
    """
    coefficients = np.empty((1 + len(weights), 2, 4), np.float32)
    excess = np.empty((len(score_ends), STRIP_WIDTH), np.float32)
    passed, count = np.empty((left_count * excess.size, 3), np.int32), 0
    columns = StripMargins(
        right.functions[strip_index], right.sums[strip_index], right.inflation[strip_index]
    )
    for index in range(left_count):
        count_cells(lists, index, strip, counts)
        inflation = _set_coefficients(left, index, coefficients)
        if _compute_excess(
            counts, coefficients, inflation, columns, weights, score_ends, thresholds, excess
        ):
            for component in range(len(excess)):
                for lane in range(STRIP_WIDTH):
                    if excess[component, lane] > 0:
                        passed[count] = index, strip_index * STRIP_WIDTH + lane, component
                        count += 1
    return passed[:count].copy()


@inlined
def _set_coefficients(left: StripMargins, index: int, coefficients: Floats) -> float:
    """Set f(0), its two increments and sum f u, for both functions f and each row u of weights.

    The last row has the functions' squares, with the variances. Returns the column's inflation.
    """
    strip, lane = index // STRIP_WIDTH, index % STRIP_WIDTH
    for row in range(len(coefficients)):
        power = int(row == len(coefficients) - 1)
        for function in range(2):
            total = np.float32(0)
            for level in range(3):
                value = left.functions[strip, power, function, level, lane]
                coefficients[row, function, level] = value
                total += value * left.sums[strip, 0 if power else row, level, lane]
            coefficients[row, function, 3] = total
    return left.inflation[strip, lane]


@step
def _compute_excess(
    counts: Floats,
    coefficients: Floats,
    inflation: float,
    right: StripMargins,
    weights: Floats,
    score_ends: Ints,
    thresholds: Floats,
    excess: Floats,
) -> bool:
    """Set how far each component of each pair is above a threshold; return whether any is."""
    largest, inverse_total = splat_wide(0.0), np.float32(1) / right.sums[0, 0, 0]
    for vector in range(_VECTORS):
        cells = _sum_over_groups(counts, weights, 0, vector)
        r = _sum_products(cells, coefficients, 0, right, 0, 0, vector)[0] * inverse_total
        # For normal columns, main effects explain all but 1 / ratio^2 of their product's variance.
        ratio = (1.0 + r * r) / maximum(1.0 - r * r, _MIN_UNSHARED_FRACTION)
        factor = load_wide(right.inflation, vector) * inflation * ratio * ratio
        a, b, c, d = _sum_products(cells, coefficients, len(weights), right, 1, 0, vector)
        precisions = (
            factor / maximum(a, _MIN_VARIANCE),
            factor / maximum(b, _MIN_VARIANCE),
            factor / maximum(c, _MIN_VARIANCE),
            factor / maximum(d, _MIN_VARIANCE),
        )
        start = 1
        for component in range(len(score_ends)):
            linear = others = splat_wide(0.0)
            for score in range(start, score_ends[component]):
                cells = _sum_over_groups(counts, weights, score, vector)
                a, b, c, d = _sum_products(cells, coefficients, score, right, 0, score, vector)
                linear += a * a * precisions[0]
                others += b * b * precisions[1] + c * c * precisions[2] + d * d * precisions[3]
            above = maximum(
                linear - thresholds[component, 0], linear + others - thresholds[component, 1]
            )
            store(excess, component * _VECTORS + vector, above)
            largest, start = maximum(above, largest), score_ends[component]
    return sum_lanes(largest) > 0


@inlined
def _sum_over_groups(counts: Floats, weights: Floats, row: int, vector: int) -> FourLanes:
    """Return the sum of `weights[row]` over the rows of each of the four counted cells."""
    a = b = c = d = splat_wide(0.0)
    for group in range(len(counts)):
        weight, offset = weights[np.uint64(row), np.uint64(group)], 4 * group * _VECTORS + vector
        a += load_wide(counts, offset) * weight
        b += load_wide(counts, offset + _VECTORS) * weight
        c += load_wide(counts, offset + 2 * _VECTORS) * weight
        d += load_wide(counts, offset + 3 * _VECTORS) * weight
    return a, b, c, d


@inlined
def _sum_products(
    cells: FourLanes, f: Floats, row: int, right: StripMargins, power: int, score: int, vector: int
) -> FourLanes:
    """Return sum f g u for both left functions f and both right functions g; the linear first."""
    ones = load_wide(right.sums, (3 * score + 1) * _VECTORS + vector)
    twos = load_wide(right.sums, (3 * score + 2) * _VECTORS + vector)
    i, g, offset = np.uint64(row), right.functions, 6 * power * _VECTORS + vector
    first = (
        f[i, 0, 3],
        ones * f[i, 0, 0] + cells[0] * f[i, 0, 1] + cells[2] * f[i, 0, 2],
        twos * f[i, 0, 0] + cells[1] * f[i, 0, 1] + cells[3] * f[i, 0, 2],
    )
    second = (
        f[i, 1, 3],
        ones * f[i, 1, 0] + cells[0] * f[i, 1, 1] + cells[2] * f[i, 1, 2],
        twos * f[i, 1, 0] + cells[1] * f[i, 1, 1] + cells[3] * f[i, 1, 2],
    )
    return (
        _apply_function(first, g, offset),
        _apply_function(first, g, offset + 3 * _VECTORS),
        _apply_function(second, g, offset),
        _apply_function(second, g, offset + 3 * _VECTORS),
    )


@inlined
def _apply_function(sums: tuple[float, Lanes, Lanes], functions: Floats, offset: int) -> Lanes:
    """Return sum g x from the `sums` of x over all rows, level 1 and level 2 of a right column."""
    increments = load_wide(functions, offset + _VECTORS) * sums[1]
    increments += load_wide(functions, offset + 2 * _VECTORS) * sums[2]
    return load_wide(functions, offset) * sums[0] + increments
