"""Cutting a continuous variable into ordered bins, once, on the whole table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.result.response import Bins
from raid_engine.study.defaults import DEFAULT_BINS
from raid_engine.study.study import Study
from raid_engine.table import Variable
from raid_engine.table.compact import MISSING_INT8, narrow_level_indices

MAX_INTEGER_LEVELS = 12
_LABELS = {1: ("all",), 2: ("low", "high"), 3: ("low", "medium", "high")}


class BinnedVariable(NamedTuple):
    variable: Variable
    """Categorical."""
    bins: Bins | None
    """None if it was categorical already."""


def bin_variable(
    variable: Variable,
    bins: int,
    cut_points: Sequence[float] | None = None,
    frequency: Floats | None = None,
) -> BinnedVariable:
    """Cut at whole percentiles (33 and 67 for three bins, as the MSU paper does).

    Tied values share a bin and no bin is empty, so there may be fewer than asked for. A variable
    with no more distinct values than `bins` keeps each as a level. A row counts `frequency` times.
    """
    if variable.is_categorical:
        return BinnedVariable(variable, None)
    if cut_points is None and 0 < (count := _count_consecutive_values(variable)) <= bins:
        names = list(map(str, range(count)))
        return BinnedVariable(
            Variable(variable.name, "ordinal", variable.data, tuple(names)),
            Bins(column=variable.name, cut_points=list(range(count - 1)), labels=names),
        )
    values = variable.values
    missing = np.isnan(values)
    observed = values[~missing]
    counts: Floats | Ints
    if frequency is None:
        distinct, counts = np.unique(observed, return_counts=True)
    else:
        distinct, value_index = np.unique(observed, return_inverse=True)
        counts = np.bincount(value_index, frequency[~missing])
    if cut_points is None and len(distinct) <= bins:
        cuts, labels = distinct[:-1], tuple(f"{value:.15g}" for value in distinct)
    else:
        requested_cuts = (
            _compute_percentile_cuts(distinct, counts, bins) if cut_points is None else cut_points
        )
        cuts = _drop_empty_bins(np.sort(requested_cuts), distinct)
        count = len(cuts) + 1
        labels = _LABELS.get(count) or tuple(f"bin {index + 1}" for index in range(count))
    codes = np.where(missing, np.nan, np.searchsorted(cuts, values, side="left"))
    return BinnedVariable(
        Variable(variable.name, "ordinal", narrow_level_indices(codes, len(labels)), labels),
        Bins(column=variable.name, cut_points=cuts.tolist(), labels=list(labels)),
    )


def bin_by_spec(
    variable: Variable, study: Study, default_bins: int = DEFAULT_BINS
) -> BinnedVariable:
    """Bin a column of `study` at its `spec.cut_points`, or else into `spec.bins` bins.

    With neither, up to `MAX_INTEGER_LEVELS` whole numbers are a level each, and any other column
    has `default_bins` bins.
    """
    spec = study.spec
    bins = spec.bins or (MAX_INTEGER_LEVELS if has_few_integers(variable) else default_bins)
    frequency = study.observations.frequency_weight
    return bin_variable(variable, bins, spec.cut_points.get(variable.name), frequency)


def has_few_integers(variable: Variable) -> bool:
    if variable.is_categorical or (variable.values % 1 > 0).any():
        return False
    return len(np.unique(variable.values[~np.isnan(variable.values)])) <= MAX_INTEGER_LEVELS


def _count_consecutive_values(variable: Variable) -> int:
    """Return k if `variable` is compact with the values 0, ..., k - 1, as a genotype is; else 0."""
    if not variable.is_compact:
        return 0
    buffer, count = variable.data.tobytes(), 0
    while count < MAX_INTEGER_LEVELS and count in buffer:
        count += 1
    return 0 if buffer.translate(None, bytes([*range(count), MISSING_INT8 % 256])) else count


def _compute_percentile_cuts(distinct: Floats, counts: Floats | Ints, bins: int) -> Floats:
    """Interpolate between the order statistics of `distinct`, each repeated `counts` times."""
    ends = np.cumsum(counts)
    positions = np.round(100 * np.arange(1, bins) / bins) / 100 * (ends[-1] - 1)
    lower, upper = distinct[
        np.searchsorted(ends, [np.floor(positions), np.ceil(positions)], side="right")
    ]
    cuts = lower + (upper - lower) * (positions % 1)
    # A cut on the largest value would leave nothing above it.
    return np.where(cuts >= distinct[-1], distinct[-2], cuts)


def _drop_empty_bins(cuts: Floats, distinct: Floats) -> Floats:
    """Return the subset of `cuts` that leaves no bin empty."""
    below, first = np.unique(np.searchsorted(distinct, cuts, side="right"), return_index=True)
    return cuts[first[(below > 0) & (below < len(distinct))]].astype(np.float64)
