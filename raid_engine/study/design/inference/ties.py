"""Replicates with no identifier: units that agree on several columns far beyond chance."""

import itertools
import math

import numpy as np
from scipy.special import pdtrc

from raid_engine.compute.array_types import Ints
from raid_engine.study.design.grouping import combine_codes, count_tied_pairs, separate_missing
from raid_engine.study.design.inference.nesting import (
    MIN_CLUSTERS,
    has_enough_repeats,
    is_product_of_factors,
    is_smooth_function,
)
from raid_engine.study.design.units import Units

_MAX_COLUMNS = 12
_MAX_SEEDS = 4
_SEED_UNIT_COUNT = 4000
_MIN_SEED_RATIO, _MIN_RATIO = 2, 10
_MIN_REPEATED_PROPORTION = 0.02
_MAX_P_VALUE = 1e-8


def find_tied_columns(units: Units, names: list[str]) -> tuple[list[str], Ints] | None:
    """Return those of the numeric columns `names` on which replicates agree, and their groups."""
    codes = {name: units.load_codes(name) for name in names[:_MAX_COLUMNS]}
    codes = {name: column for name, column in codes.items() if column.max() + 1 >= MIN_CLUSTERS}
    separated = {name: separate_missing(column) for name, column in codes.items()}
    pair_count = math.comb(units.count, 2)
    rates = {name: count_tied_pairs(column) / pair_count for name, column in separated.items()}
    seeds = (
        (first, second)
        for first, second in _rank_seeds(separated, rates)
        if not is_smooth_function(codes[first], codes[second], False)
    )
    for seed in itertools.islice(seeds, _MAX_SEEDS):
        selected, groups = _extend_seed(list(seed), separated, rates)
        expected_count = pair_count * math.prod(rates[name] for name in selected)
        columns = [codes[name] for name in selected]
        if (
            _exceeds_chance(groups, expected_count)
            and not is_product_of_factors(groups, columns)
            and not any(all(is_smooth_function(a, b, False) for b in columns) for a in columns)
        ):
            return [name for name in units.table.stored if name in selected], groups
    return None


def _rank_seeds(codes: dict[str, Ints], rates: dict[str, float]) -> list[tuple[str, str]]:
    """Return the pairs of columns with excess joint ties, in descending order of the excess.

    A large table is reduced to the units with every k-th value of the first column.
    """
    ratios = {}
    for index, (first, column) in enumerate(codes.items()):
        rows = np.flatnonzero(column % math.ceil(len(column) / _SEED_UNIT_COUNT) == 0)
        tie_count = count_tied_pairs(column[rows])
        for second in itertools.islice(codes, index + 1, None):
            joint_count = _count_equal_pairs(column[rows] * len(column) + codes[second][rows])
            expected_count = tie_count * rates[second]
            if joint_count >= max(3, _MIN_SEED_RATIO * expected_count):
                ratios[first, second] = joint_count / (expected_count + 1)
    return sorted(ratios, key=lambda pair: -ratios[pair])


def _count_equal_pairs(keys: Ints) -> int:
    keys = np.sort(keys)
    return count_tied_pairs(np.append(0, keys[1:] != keys[:-1]).cumsum())


def _extend_seed(
    selected: list[str], codes: dict[str, Ints], rates: dict[str, float]
) -> tuple[list[str], Ints]:
    """Add each column that keeps half of the ties, after correction for chance."""
    groups = combine_codes(codes[name] for name in selected)
    for name in codes:
        if name not in selected:
            refined = combine_codes([groups, codes[name]])
            if count_tied_pairs(refined) >= count_tied_pairs(groups) * (1 + rates[name]) / 2:
                selected, groups = [*selected, name], refined
    return selected, groups


def _exceeds_chance(groups: Ints, expected_count: float) -> bool:
    """The largest group is not counted: it may be a joint point mass, such as two zeros."""
    sizes = np.bincount(groups)
    tie_count = count_tied_pairs(groups) - math.comb(sizes.max(), 2)
    repeat_count = len(groups) - len(sizes) - (int(sizes.max()) - 1)
    return bool(
        has_enough_repeats(groups, _MIN_REPEATED_PROPORTION)
        and tie_count >= _MIN_RATIO * expected_count
        and (repeat_count >= 30 or pdtrc(repeat_count - 1, expected_count) < _MAX_P_VALUE)
    )
