"""The evidence that a column labels clusters."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Ints
from raid_engine.study.design.column_names import (
    has_factor_name,
    has_group_name,
    has_integers,
    has_measurement_name,
    has_serial_labels,
    is_label_column,
)
from raid_engine.study.design.grouping import combine_codes, separate_missing
from raid_engine.study.design.inference.genotypes import drop_linked_genotypes
from raid_engine.study.design.inference.nesting import (
    MIN_CLUSTERS,
    find_constant_columns,
    has_enough_repeats,
    is_beyond_chance,
    is_constant_within,
    is_product_of_factors,
    is_smooth_function,
)
from raid_engine.study.design.residuals import analyze_group_variance
from raid_engine.study.design.units import Columns, Units

_MIN_LEVELS_WITH_ONE_NESTED = 15
_MIN_LEVELS_WITH_NONE_NESTED = 30
_MIN_REPEATED_PROPORTION = 0.1
_MAX_UNIQUE_PROPORTION = 0.6
_MIN_INTRACLASS_CORRELATION = 0.02
_MIN_ROUGHNESS = 0.25


class Evidence(IntEnum):
    """Why groups are taken for clusters, weakest first."""

    RESIDUAL_CORRELATION = 1
    NESTED_IN_MEASUREMENT = 2
    TIES = 3
    NESTED_IN_LABEL = 4
    IDENTIFIER = 5
    NESTED_IN_IDENTIFIER = 6


class Candidate(NamedTuple):
    cluster: str | list[str]
    """The value for the spec's `cluster`."""
    groups: Ints
    """Consecutive codes, one for each unit."""
    evidence: Evidence

    @property
    def group_count(self) -> int:
        return int(self.groups.max()) + 1


def evaluate_column(
    units: Units, name: str, is_identifier: bool, columns: Columns
) -> Candidate | None:
    """Return `name` as a candidate if it repeats and there is evidence that it labels clusters."""
    codes = units.load_codes(name)
    level_count = codes.max() + 1
    if is_identifier:
        sizes = np.bincount(codes[codes >= 0])
        is_repeated = level_count >= 3 and (sizes - 1).sum() >= max(2, 0.02 * units.count)
        if not is_repeated or (level_count >= MIN_CLUSTERS and sizes.max() > units.count / 2):
            return None
    elif level_count < MIN_CLUSTERS or not has_enough_repeats(codes, _MIN_REPEATED_PROPORTION):
        return None
    constant_names = find_constant_columns(units, codes, columns, omitted=name)
    nested = [
        other
        for other in drop_linked_genotypes(units, constant_names, columns.names)
        if not _is_relabeling(units, level_count, other)
        and is_beyond_chance(codes, units.load_codes(other), len(columns.names))
    ]
    if not is_identifier:
        evidence = _weigh_evidence(units, name, nested)
    elif nested:
        evidence = Evidence.NESTED_IN_IDENTIFIER
    elif level_count <= _MAX_UNIQUE_PROPORTION * (codes >= 0).sum():
        evidence = Evidence.IDENTIFIER
    else:
        # A few repeats may be coincidences, as among surnames.
        evidence = _test_residuals(units, name, is_probable=True)
    return Candidate(name, separate_missing(codes), evidence) if evidence else None


def _is_bijection(units: Units, level_count: int, name: str) -> bool:
    return bool(units.load_codes(name).max() + 1 >= 0.9 * level_count)


def _is_relabeling(units: Units, level_count: int, name: str) -> bool:
    """Return whether the nested column `name` is a second label of the same groups."""
    return _is_bijection(units, level_count, name) and is_label_column(units.table.stored[name])


def _weigh_evidence(units: Units, name: str, nested: list[str]) -> Evidence | None:
    """Judge a column that is no identifier by its `nested` columns, or else by the residuals."""
    stored, codes = units.table.stored[name], units.load_codes(name)
    level_count = codes.max() + 1
    if stored.column.set_aside == "date":
        return _test_residuals(units, name, is_probable=True)
    if has_factor_name(name):
        return None
    if not nested:
        return _weigh_isolated_column(units, name)
    attributes = {*_list_group_attributes(units, name, nested)}
    coarser = [other for other in nested if not _is_bijection(units, level_count, other)]
    factors = [units.load_codes(other) for other in coarser]
    if len(attributes - {*coarser}) < 2 and is_product_of_factors(codes, factors):
        return None
    is_label, has_many_levels = is_label_column(stored), level_count >= _MIN_LEVELS_WITH_ONE_NESTED
    if len(attributes) >= 2:
        return Evidence.NESTED_IN_LABEL if is_label else Evidence.NESTED_IN_MEASUREMENT
    if attributes & {*coarser}:
        if is_label and (has_many_levels or stored.is_numeric or has_group_name(name)):
            return Evidence.NESTED_IN_LABEL
        if has_many_levels:
            return _test_residuals(units, name, is_probable=False)
    if not attributes and not coarser:
        return _weigh_isolated_column(units, name)
    # A few numbers from 0 are more often the bins of a measurement, such as decades of age.
    is_bin_index = not has_many_levels and stored.is_numeric and 0 in units.load_values(name)
    if has_serial_labels(stored) and not is_bin_index:
        return _test_residuals(units, name, is_probable=True)
    if has_many_levels and _may_hold_labels(units, name):
        return _test_residuals(units, name, is_probable=False)
    return None


def _weigh_isolated_column(units: Units, name: str) -> Evidence | None:
    """Judge a column within which nothing is constant but its own transformations."""
    if (
        units.load_codes(name).max() + 1 >= _MIN_LEVELS_WITH_NONE_NESTED
        and _may_hold_labels(units, name)
        and not _is_factorial_factor(units, name)
    ):
        return _test_residuals(units, name, is_probable=False)
    return None


def _may_hold_labels(units: Units, name: str) -> bool:
    """Accept text, and integers whose extremes are not rare as those of a measurement are."""
    stored, codes = units.table.stored[name], units.load_codes(name)
    if stored.column.type != "continuous":
        return True
    sizes = np.bincount(codes[codes >= 0])
    tail_size = min(sizes[: len(sizes) // 5].mean(), sizes[-len(sizes) // 5 :].mean())
    return bool(
        tail_size >= sizes.mean() / 2 and not has_measurement_name(name) and has_integers(stored)
    )


def _list_group_attributes(units: Units, name: str, nested: list[str]) -> list[str]:
    """Return the nested columns that are not derived from `name` or from each other."""
    level_count = units.load_codes(name).max() + 1
    attributes: list[str] = []

    def is_derived(other: str, source: str) -> bool:
        source_codes, codes = units.load_codes(source), units.load_codes(other)
        if source != name and not _is_bijection(units, level_count, source):
            return is_constant_within(source_codes, codes)
        return not units.is_nominal(source) and is_smooth_function(
            source_codes, codes, units.is_nominal(other)
        )

    for other in sorted(nested, key=lambda other: -units.load_codes(other).max()):
        if len(attributes) < 3 and not any(is_derived(other, s) for s in (name, *attributes)):
            attributes.append(other)
    return attributes


def _is_factorial_factor(units: Units, name: str) -> bool:
    """Return whether `name` is nominal, and the predictors form a complete, balanced factorial."""
    if not units.is_nominal(name) or name not in units.predictor_names:
        return False
    distinct_counts = [units.table.stored[other].column.distinct for other in units.predictor_names]
    if (cell_count := math.prod(distinct_counts)) > units.count:
        return False
    sizes = np.bincount(
        combine_codes(units.load_codes(other) + 1 for other in units.predictor_names)
    )
    return len(sizes) == cell_count and sizes.min() == sizes.max()


def _test_residuals(units: Units, name: str, is_probable: bool) -> Evidence | None:
    """Test for a residual intraclass correlation that is not a trend along a numeric column.

    `is_probable` selects the thresholds for a column whose values already suggest clusters.
    """
    if units.residuals is None:
        return None
    codes = units.load_codes(name)
    variance = analyze_group_variance(units.residuals, separate_missing(codes))
    max_p_value = 0.01 if is_probable else 1e-5
    if units.table.stored[name].column.type not in ("continuous", "ordinal"):
        is_rough = True
    elif codes.max() + 1 < _MIN_LEVELS_WITH_ONE_NESTED:
        is_rough = variance.roughness > _MIN_ROUGHNESS
    else:
        max_roughness_p_value = 0.003 if is_probable else 0.001
        is_rough = variance.roughness > _MIN_ROUGHNESS
        is_rough &= variance.roughness_p_value < max_roughness_p_value
    is_correlated = variance.intraclass_correlation > _MIN_INTRACLASS_CORRELATION
    is_cluster = variance.p_value < max_p_value and is_correlated and is_rough
    return Evidence.RESIDUAL_CORRELATION if is_cluster else None
