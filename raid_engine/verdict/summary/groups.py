"""A set's covariates as labelled groups of rows, and the cells that those groups form."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.study import Study
from raid_engine.study.binning import bin_by_spec, bin_variable
from raid_engine.table import Variable
from raid_engine.verdict.design.basis import Term
from raid_engine.verdict.search.null_model import NullModel

MIN_CELL_SIZE = 3
_MAX_GROUP_COUNTS = {2: 12, 3: 6, 4: 4, 5: 3, 6: 2}
"""By the set's order."""
_MAX_UNBINNED_VALUES = 6


class Groups(NamedTuple):
    variable: str
    codes: Ints
    """Each row's index in `labels`, or -1; shape (n,)."""
    labels: Sequence[str]


def group_covariates(
    model: NullModel, term: Term, study: Study, bin_count: int | None = None
) -> list[Groups]:
    """Use the result's own bins unless `bin_count` is given. Empty for a set of over six."""
    if len(term) not in _MAX_GROUP_COUNTS:
        return []
    variables = [model.basis.variables[index] for index in term]
    # The effect described is the treatment's, or else a numeric covariate's within categories.
    variables.sort(
        key=lambda variable: (variable.name != study.spec.treatment, variable.is_categorical)
    )
    max_count = _MAX_GROUP_COUNTS[len(term)]
    return [group_rows(v, bin_count, study, max_count, model.rows) for v in variables]


def assign_cells(groups: Sequence[Groups]) -> tuple[Ints, list[int]]:
    """Return each row's cell, or the cell count if it is in none; and the grid's shape."""
    shape, codes = [len(g.labels) for g in groups], np.array([g.codes for g in groups])
    cells = np.ravel_multi_index(tuple(codes), shape, mode="clip")
    return np.where((codes >= 0).all(axis=0), cells, math.prod(shape)), shape


def select_bin_count(variable: Variable, study: Study, default: int | None = None) -> int | None:
    """Return `default`, or the number of a numeric factor's few values, so that each is a group."""
    if variable.is_categorical or study.spec.bins:
        return default
    value_count = int(np.count_nonzero(~np.isnan(np.unique(variable.values))))
    return value_count if value_count <= _MAX_UNBINNED_VALUES else default


def group_rows(
    variable: Variable,
    bin_count: int | None,
    study: Study,
    max_count: int,
    rows: Ints | slice = slice(None),
) -> Groups:
    """Keep the `max_count` largest groups of `rows`. With no `bin_count`, use the result's bins."""
    binned, bins = bin_by_spec(variable, study)
    frequency = study.observations.frequency_weight
    if bin_count:
        cut_points = study.spec.cut_points.get(variable.name)
        binned, bins = bin_variable(variable, bin_count, cut_points, frequency)
    labels, codes = list(binned.levels), binned.codes[rows]
    if bins and bins.cut_points:
        labels = _describe_ranges(variable.values, binned.codes, bins.cut_points)
    weights = None if frequency is None else frequency[rows]
    counts = np.bincount(codes + 1, weights, minlength=len(labels) + 1)[1:]
    kept = np.sort(np.argsort(-counts, kind="stable")[: min(max_count, np.count_nonzero(counts))])
    indices = np.full(len(labels) + 1, -1)
    indices[kept] = np.arange(len(kept))
    return Groups(variable.name, indices[codes], [labels[index] for index in kept])


def _describe_ranges(values: Floats, codes: Ints, cuts: Sequence[float]) -> list[str]:
    """Return each bin in words, with the fewest digits that distinguish the `cuts`."""
    sufficient = (d for d in range(3, 17) if len({f"{cut:.{d}g}" for cut in cuts}) == len(cuts))
    digits = next(sufficient, 17)

    def format_value(value: float) -> str:
        is_large = 10**digits <= abs(value) + 0.5 < 1e12
        return f"{value:,.0f}" if is_large else f"{value:.{digits}g}"

    bins = [values[codes == code] for code in range(len(cuts) + 1)]
    labels = [f"{format_value(b.min())} to {format_value(b.max())}" for b in bins]
    labels[0], labels[-1] = f"at most {format_value(cuts[0])}", f"above {format_value(cuts[-1])}"
    return [label if np.ptp(b) else f"{b[0]:.15g}" for label, b in zip(labels, bins, strict=True)]
