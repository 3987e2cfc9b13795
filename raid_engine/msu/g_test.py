"""The G-test of a set, from its contingency table.

A set has one conditional independence test for each member, against the response (with no response,
one for each pair of members), given the other members and the strata. Its statistic is G = 2 n I(X;
Y | the rest), reduced in two ways: to the exact score if that is smaller, and by the largest G - df
with one conditioning member omitted. Neither raises the type I error. The set's result is the least
significant of these tests (an intersection-union test).

Tables are flat arrays in row-major order.
"""

import math

import numpy as np
from scipy.special import ndtri_exp

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.compute.jit import inlined, kernel, step

NO_EVIDENCE = -40.0
"""The normal deviate of a test with df = 0, or whose reduced statistic is not positive."""

# Above this variance of a count, G's mean is within 0.3% of chi-square's.
_DENSE_VARIANCE = 100.0
_DENSE_MEAN_COUNT = 5
_STEPS_PER_UNIT = 256
_SMALL_CELL, _SMALL_SUM = 8, 128
SCORE_CACHE_SIZE = (_SMALL_CELL * _SMALL_SUM) ** 2
# A literal 0 would have numba compile each kernel that it reaches twice.
_ZERO: int = np.int64(0)  # type: ignore[assignment]


def _tabulate_tail_mean_squares() -> Floats:
    """Tabulate E[Z^2 | Z in its upper tail of probability u] on a grid of sqrt(-log u)."""
    log_tail = -((np.arange(1, 28 * _STEPS_PER_UNIT) / _STEPS_PER_UNIT) ** 2)
    z = -ndtri_exp(log_tail)
    return np.append(1.0, 1 + z * np.exp(-z * z / 2 - log_tail) / math.sqrt(2 * math.pi))


_TAIL_MEAN_SQUARES = _tabulate_tail_mean_squares()


@step
def compute_deviate(statistic: float, df: int) -> float:
    """Return the normal deviate with chi-square's tail: the saddlepoint r + log(q / r) / r."""
    if df == 0 or statistic <= 1e-9:
        return NO_EVIDENCE
    excess = statistic - df
    q = excess / math.sqrt(2 * df)
    if abs(q) < 1e-3:
        return q + math.sqrt(2 / (9 * df))
    r = math.copysign(math.sqrt(excess - df * math.log(statistic / df)), excess)
    return max(NO_EVIDENCE, r + math.log(q / r) / r)


@kernel
def compute_critical_statistics(threshold: float, max_df: int) -> Floats:
    """Return, for each df from 1, the largest statistic with a deviate below `threshold`."""
    statistics = np.zeros(max_df)
    for df in range(1, max_df + 1):
        for exponent in range(40, -8, -1):
            candidate = statistics[df - 1] + 2.0**exponent
            if compute_deviate(candidate, df) < threshold:
                statistics[df - 1] = candidate
    return statistics


@inlined
def bound_deviate(statistic: float, df: int, threshold: float) -> float:
    """Return the deviate, or its upper bound max(1, q + 1/2) if that is below `threshold`."""
    bound = max(1.0, (statistic - df) / math.sqrt(2 * df + 1e-9) + 0.5)
    return bound if bound < threshold else compute_deviate(statistic, df)


@inlined
def _get_n_log_n(n_log_n: Floats, count: int) -> float:
    """Return count log(count). Only a sum of frequencies can lie beyond the lookup table."""
    index = np.uint64(count)
    return n_log_n[index] if index < np.uint64(len(n_log_n)) else _compute_n_log_n(count)


@step
def _compute_n_log_n(count: int) -> float:
    return count * math.log(count)


@inlined
def _get_log_factorial(log_factorial: Floats, count: int) -> float:
    return log_factorial[count] if count < len(log_factorial) else math.lgamma(count + 1.0)


@inlined
def compute_g_statistic(
    table: Ints, layer_count: int, height: int, width: int, n_log_n: Floats, margin: Ints
) -> tuple[float, int]:
    """Return G and df for independence within each layer of `table`. `margin` is scratch."""
    half_g, df, cell = 0.0, 0, 0
    for _ in range(layer_count):
        total = nonempty_row_count = nonempty_column_count = 0
        for row in range(height):
            row_total = 0
            for column in range(width):
                count = table[np.uint64(cell + column)]
                margin[column] = count + (margin[column] if row else 0)
                row_total += count
            for column in range(width):
                half_g += _get_n_log_n(n_log_n, table[np.uint64(cell + column)])
            cell += width
            half_g -= _get_n_log_n(n_log_n, row_total)
            total += row_total
            nonempty_row_count += row_total > 0
        for column in range(width):
            half_g -= _get_n_log_n(n_log_n, margin[column])
            nonempty_column_count += margin[column] > 0
        half_g += _get_n_log_n(n_log_n, total)
        df += (nonempty_row_count - 1) * (nonempty_column_count - 1) if total else 0
    return 2 * half_g, df


@step
def find_least_significant_test(
    table: Ints,
    shape: Ints,
    response_axis: int,
    last_axes_test: tuple[float, int],
    threshold: float,
    n_log_n: Floats,
    log_factorial: Floats,
    score_cache: Floats,
    scratch: Ints,
    margin: Ints,
) -> tuple[float, float, int]:
    """Return (deviate, statistic, df) of the least significant test, or one below `threshold`.

    Axis 0 holds the strata. `response_axis` is the response's axis, or 0 if there is none.
    `last_axes_test` is `compute_g_statistic` of `table` as it lies.
    """
    least_significant = (np.inf, 0.0, 0)
    lookups = n_log_n, log_factorial, score_cache
    # In a dense table, G rejects nearly all that the slower exact score would, so it goes first.
    cell_count = 1
    for length in shape:
        cell_count *= length
    is_dense = table[:cell_count].sum() >= _DENSE_MEAN_COUNT * cell_count
    for stage in range(0 if is_dense and threshold > NO_EVIDENCE else 1, 2):
        for second in range(len(shape) - 1, 1, -1):
            for first in range(second - 1, 0, -1):
                if response_axis and first != response_axis and second != response_axis:
                    continue
                test = _run_conditional_test(
                    table,
                    shape,
                    (first, second),
                    last_axes_test,
                    threshold,
                    stage == 1,
                    lookups,
                    scratch,
                    margin,
                )
                if test[0] < threshold:
                    return test
                if stage == 1 and test[0] < least_significant[0]:
                    least_significant = test
                    if test[0] == NO_EVIDENCE:
                        return test
    return least_significant


@step
def _run_conditional_test(
    table: Ints,
    shape: Ints,
    axes: tuple[int, int],
    last_axes_test: tuple[float, int],
    threshold: float,
    is_exact: bool,
    lookups: tuple[Floats, Floats, Floats],
    scratch: Ints,
    margin: Ints,
) -> tuple[float, float, int]:
    """Return (deviate, statistic, df) for two `axes`: upper bounds, unless `is_exact`."""
    # The test is symmetric, and long rows are faster and hit the cache of small tables.
    first, second = axes if shape[axes[0]] <= shape[axes[1]] else (axes[1], axes[0])
    height, width = shape[first], shape[second]
    discount, statistic, df, layer_count, layers = 0.0, 0.0, _ZERO, _ZERO, scratch
    # The last iteration omits no member.
    for omitted_axis in range(1, len(shape) + 1):
        if omitted_axis in axes:
            continue
        discount = max(discount, statistic - df)
        if omitted_axis == len(shape) == first + 2 and second > first:
            layers, layer_count, (statistic, df) = table, 1, last_axes_test
            for length in shape[:first]:
                layer_count *= length
        else:
            layer_count = _marginalize_table(table, shape, first, second, omitted_axis, scratch)
            statistic, df = compute_g_statistic(
                scratch, layer_count, height, width, lookups[0], margin
            )
    deviate = bound_deviate(statistic - discount, df, threshold)
    if is_exact and statistic > discount and deviate >= threshold:
        excess = _compute_exact_excess(layers, layer_count, height, width, *lookups, margin)
        statistic = min(statistic, df + excess)
        deviate = compute_deviate(statistic - discount, df)
    return deviate, statistic - discount, df


@step
def _marginalize_table(
    table: Ints, shape: Ints, first: int, second: int, omitted_axis: int, out: Ints
) -> int:
    """Sum over `omitted_axis` and move two axes last, into `out`; return the layer count."""
    size = shape[first] * shape[second]
    # The index in `out` of each run along the last axis is built up in the upper half of `out`.
    index_offset, run_count, run_length, run_stride = len(out) // 2, 1, shape[-1], 0
    out[index_offset] = 0
    for axis in range(len(shape) - 1, -1, -1):
        stride = 1 if axis == second else shape[second] if axis == first else 0
        if stride == 0 and axis != omitted_axis:
            stride, size = size, size * shape[axis]
        if axis == len(shape) - 1:
            run_stride = stride
            continue
        for run in range(index_offset, index_offset + run_count * (shape[axis] - 1)):
            out[np.uint64(run + run_count)] = out[np.uint64(run)] + stride
        run_count *= shape[axis]
    for cell in range(size):
        out[cell] = 0
    for run in range(run_count):
        source, target = run * run_length, out[np.uint64(index_offset + run)]
        if run_stride == 1:  # As a constant, it lets the loop be vectorised.
            for cell in range(run_length):
                out[np.uint64(target + cell)] += table[np.uint64(source + cell)]
        else:
            for cell in range(run_length):
                out[np.uint64(target + cell * run_stride)] += table[np.uint64(source + cell)]
    return size // (shape[first] * shape[second])


@step
def _compute_exact_excess(
    table: Ints,
    layer_count: int,
    height: int,
    width: int,
    n_log_n: Floats,
    log_factorial: Floats,
    score_cache: Floats,
    column_totals: Ints,
) -> float:
    """Return the exact score minus its null mean, the degrees of freedom.

    G is a sum over 2 x 2 tables, each of one cell against the rows above it and the columns to its
    left (Lancaster's partition), and each is hypergeometric given the later ones. `column_totals`
    is scratch. `score_cache` caches small tables' scores; concurrent threads write equal values.
    """
    excess = 0.0
    for top in range(0, layer_count * height, height):
        for column in range(width):
            column_totals[column] = table[np.uint64(top * width + column)]
        for row in range(top + 1, top + height):
            b = d = _ZERO
            for column in range(width):
                a, c = table[np.uint64(row * width + column)], column_totals[column]
                is_small = (a | c) < _SMALL_CELL and (b | d) < _SMALL_SUM
                # Neighbouring entries differ in d, so that few cache lines are in use.
                cache_index = np.uint64(((a * _SMALL_CELL + c) * _SMALL_SUM + b) * _SMALL_SUM + d)
                score = float(score_cache[cache_index]) if is_small else 0.0
                if score == 0:
                    score = _compute_exact_score(a, b, c, d, n_log_n, log_factorial)
                    if is_small:
                        score = score_cache[cache_index] = float(np.float32(score))
                excess += score - 1
                column_totals[column] = a + c
                b, d = b + a, d + c
    return excess


@step
def _compute_exact_score(
    a: int, b: int, c: int, d: int, n_log_n: Floats, log_factorial: Floats
) -> float:
    """Return E[Z^2 | P(A > a) < 1 - Phi(Z) < P(A >= a)] for the table [[a, b], [c, d]].

    Z is standard normal, and A is the first cell, hypergeometric given the margins. The score has
    null mean 1 for any counts, and is smaller than chi-square(1) in convex order. For large counts
    it is the table's G.
    """
    margins = float(a + b) * (c + d) * (a + c) * (b + d)
    if margins == 0:
        return 1.0
    log_mass = _compute_log_ratio(a, b, c, d, log_factorial, True)
    if margins > _DENSE_VARIANCE * float(a + b + c + d) ** 3 or log_mass < -600:
        return -2 * _compute_log_ratio(a, b, c, d, n_log_n, False)
    if a * d < b * c:
        a, b, c, d = b, a, d, c
    tail_ratio, term = 0.0, 1.0
    # Each step multiplies by (b - k)(c - k) / ((a + k + 1)(d + k + 1)), here by differences in k.
    numerator, numerator_step = float(b) * c, b + c - 1.0
    denominator, denominator_step = (a + 1.0) * (d + 1), a + d + 3.0
    while term >= 1e-9:
        term *= numerator / denominator
        tail_ratio += term
        numerator, numerator_step = numerator - numerator_step, numerator_step - 2
        denominator, denominator_step = denominator + denominator_step, denominator_step + 2
    score = (1 + tail_ratio) * _interpolate_tail_mean_square(log_mass + math.log(1 + tail_ratio))
    return (
        score - tail_ratio * _interpolate_tail_mean_square(log_mass + math.log(tail_ratio))
        if tail_ratio
        else score
    )


@inlined
def _compute_log_ratio(a: int, b: int, c: int, d: int, lookup: Floats, is_factorial: bool) -> float:
    """Return sum f(margins) - sum f(cells) - f(n): log P if f = log n!, -G / 2 if n log n."""

    def get_term(count: int) -> float:
        return _get_log_factorial(lookup, count) if is_factorial else _get_n_log_n(lookup, count)

    margins = get_term(a + b) + get_term(c + d) + get_term(a + c) + get_term(b + d)
    return margins - get_term(a) - get_term(b) - get_term(c) - get_term(d) - get_term(a + b + c + d)


@step
def _interpolate_tail_mean_square(log_tail: float) -> float:
    position = math.sqrt(max(0.0, -log_tail)) * _STEPS_PER_UNIT
    index = int(position)
    below, above = _TAIL_MEAN_SQUARES[index], _TAIL_MEAN_SQUARES[index + 1]
    return below + (position - index) * (above - below)
