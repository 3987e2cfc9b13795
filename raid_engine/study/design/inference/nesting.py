"""Columns that are constant within groups of units, and what they show about the groups."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from scipy.special import bdtr

from raid_engine.compute.array_types import Ints
from raid_engine.study.design.grouping import combine_codes, count_tied_pairs, separate_missing
from raid_engine.study.design.units import Columns, Units

MIN_CLUSTERS = 8
MIN_REPEATED_GROUPS = 5
_TOLERANCE = 0.05
"""The proportion of groups in which a constant column may vary, as with a typing error."""
_SAMPLED_PAIR_COUNT = 256
_MIN_LOG_EVIDENCE = 5.0
_MAX_SMOOTH_RATIO = 0.35


def is_constant_within(groups: Ints, codes: Ints) -> bool:
    """Return whether `codes` takes one value in nearly every group. Negative codes are missing."""
    is_observed = (groups >= 0) & (codes >= 0)
    if not is_observed.any():
        return False
    groups, codes = groups[is_observed], codes[is_observed]
    return bool(_count_extra_values(groups, codes) <= _TOLERANCE * (np.bincount(groups) > 1).sum())


def _count_extra_values(groups: Ints, codes: Ints) -> int:
    """Return the sum over `groups` of the number of distinct `codes` beyond the first."""
    keys = np.sort(groups * (codes.max() + 1) + codes)
    return int(np.count_nonzero(np.diff(keys)) + 1 - np.count_nonzero(np.bincount(groups)))


def find_constant_columns(
    units: Units, groups: Ints, columns: Columns, omitted: str | None = None
) -> list[str]:
    """Return the `columns` other than `omitted` that are constant within `groups`.

    A sample of pairs from the same group rejects most columns before the exact check.
    """
    indices = np.arange(len(groups))
    representatives = np.empty(groups.max() + 2, np.intp)
    representatives[groups] = indices
    indices = indices[(groups >= 0) & (representatives[groups] != indices)]
    indices = indices[:: math.ceil(len(indices) / _SAMPLED_PAIR_COUNT) or 1]
    sample = columns.values[:, indices]
    within_counts, between_counts = (
        (np.abs(sample - other) > 0).sum(axis=1)
        for other in (
            columns.values[:, representatives[groups[indices]]],
            np.roll(sample, len(indices) // 2, axis=1),
        )
    )
    names = itertools.compress(columns.names, within_counts <= between_counts / 3)
    return [
        name
        for name in names
        if name != omitted and is_constant_within(groups, units.load_codes(name))
    ]


def is_beyond_chance(groups: Ints, codes: Ints, test_count: int) -> bool:
    """Return whether independent `codes` would rarely be constant within `groups`.

    Each unit after the first of its group agrees with probability at most that of the mode. The
    tolerated exceptions count against it: they may be all the carriers of a rare allele.
    """
    is_observed = (groups >= 0) & (codes >= 0)
    groups, codes = groups[is_observed], codes[is_observed]
    repeat_count = len(groups) - np.count_nonzero(np.bincount(groups))
    mode_probability = np.bincount(codes).max() / len(codes)
    p_value = bdtr(_count_extra_values(groups, codes), repeat_count, 1 - mode_probability)
    return bool(p_value * test_count < math.exp(-_MIN_LOG_EVIDENCE))


def is_smooth_function(argument: Ints, codes: Ints, is_nominal: bool) -> bool:
    """Return whether `codes` is nearly a smooth or interval-wise function of ordered `argument`."""
    is_observed = (argument >= 0) & (codes >= 0)
    level_count = codes.max() + 1
    keys = np.sort(argument[is_observed] * level_count + codes[is_observed])
    series = keys[np.diff(keys, prepend=-1) > 0] % level_count
    steps, counts = np.diff(series), np.bincount(series)
    if not steps.any():
        return True
    if not is_nominal and np.mean(steps**2) < _MAX_SMOOTH_RATIO * 2 * series.var():
        return True
    # One interval for each level, of which one may wrap around as winter does.
    change_count, expected_count = (
        np.count_nonzero(steps),
        len(series) - counts @ counts / len(series),
    )
    is_coarser = np.count_nonzero(counts) <= 0.6 * len(series)
    return bool(is_coarser and change_count <= max(np.count_nonzero(counts), expected_count / 2))


def is_product_of_factors(groups: Ints, factors: Sequence[Ints]) -> bool:
    """Return whether `groups` are the combinations of some `factors`, tied no more than by chance.

    That holds for the cells of a factorial, and for a column computed from several others.
    """
    pair_count = math.comb(len(groups), 2)
    max_tie_count = 1.25 * count_tied_pairs(separate_missing(groups))
    combined, tie_count, expected_count = np.zeros_like(groups), pair_count, float(pair_count)
    for factor in sorted(map(separate_missing, factors), key=count_tied_pairs):
        if (factor_tie_count := count_tied_pairs(factor)) <= max_tie_count:
            continue
        refined = combine_codes([combined, factor])
        if count_tied_pairs(refined) < 0.8 * tie_count:
            combined, tie_count = refined, count_tied_pairs(refined)
            expected_count *= factor_tie_count / pair_count
        if tie_count <= max_tie_count:
            return tie_count < 3 * expected_count
    return False


def has_enough_repeats(groups: Ints, min_proportion: float) -> bool:
    """Return whether enough groups repeat, in `min_proportion` of the units, and none dominates."""
    sizes = np.bincount(groups[groups >= 0])
    repeated = sizes[sizes > 1]
    return bool(
        len(repeated) >= MIN_REPEATED_GROUPS
        and (repeated - 1).sum() >= min_proportion * len(groups)
        and repeated.max() <= 0.5 * repeated.sum()
    )
