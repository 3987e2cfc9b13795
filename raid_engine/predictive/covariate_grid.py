"""The covariate values at which a set's predictive distributions are compared (RAID 4)."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats
from raid_engine.table import Variable


class Level(NamedTuple):
    name: str
    value: float
    """As `Variable.values` holds it."""
    display_value: float | str


class CovariateGrid(NamedTuple):
    levels: list[tuple[Level, ...]]
    """Every combination, the last covariate's changing fastest."""
    queries: Floats
    """(cells, covariates)"""


def list_levels(variable: Variable, binned: Variable) -> list[Level]:
    """Return the non-empty levels of `binned`. Each bin is represented by its median."""
    levels = []
    for code, name in enumerate(binned.levels):
        values = variable.values[binned.codes == code]
        if len(values):
            median = float(np.median(values))
            levels.append(Level(name, median, name if variable.is_categorical else median))
    return levels


def compute_reference_value(variable: Variable) -> float:
    """Return the median, or the mode of a categorical variable."""
    values = variable.values[~np.isnan(variable.values)]
    if len(values) == 0:
        return np.nan
    is_mode = variable.is_categorical
    return float(np.bincount(values.astype(np.intp)).argmax() if is_mode else np.median(values))


def build_grid(
    indices: Sequence[int], levels: Sequence[list[Level]], reference_values: Floats
) -> CovariateGrid:
    """Return the grid over the covariates `indices`, with the rest fixed at `reference_values`."""
    combinations = list(itertools.product(*(levels[index] for index in indices)))
    queries = np.tile(reference_values, (len(combinations), 1))
    queries[:, indices] = [[level.value for level in cell] for cell in combinations]
    return CovariateGrid(combinations, queries)
