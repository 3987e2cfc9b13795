"""The columns and the response of a set of units: table rows, or clusters of them."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.spec import Spec
from raid_engine.study.design.residuals import Residuals, compute_residuals, score_response
from raid_engine.study.design.sample import Sample
from raid_engine.table import Table, Variable

_MAX_COLUMNS, _MIN_COLUMNS, _MAX_CELLS = 200, 30, 5_000_000


class Columns(NamedTuple):
    names: list[str]
    values: Floats
    """Shape (len(names), units)."""


@dataclass(frozen=True, eq=False)
class Units:
    table: Table
    response: Variable | None
    sample: Sample
    predictor_names: list[str]
    """The covariates and the columns of `adjust_for`."""
    unit_codes: Ints | None = None
    """Shape (n,): the unit of each row. None if each row is a unit."""
    _codes: dict[str, Ints] = field(default_factory=dict)

    @cached_property
    def count(self) -> int:
        return len(self.sample.rows) if self.unit_codes is None else int(self.unit_codes.max()) + 1

    @cached_property
    def max_columns(self) -> int:
        """The number of columns that one step of the inference may read."""
        return min(_MAX_COLUMNS, max(_MIN_COLUMNS, _MAX_CELLS // len(self.sample.rows)))

    def load_values(self, name: str) -> Floats:
        """Return each unit's largest number or label index, with NaN where it has none."""
        values = self.table.stored[name].to_floats()
        if len(self.sample.rows) < len(values):
            values = values[self.sample.rows]
        if self.unit_codes is None:
            return values
        maxima = np.full(self.count, -np.inf)
        np.fmax.at(maxima, self.unit_codes, values)
        return np.where(np.isinf(maxima), np.nan, maxima)

    def load_columns(self, names: list[str]) -> Columns:
        """Return the values of the first `max_columns` of `names`."""
        names = names[: self.max_columns]
        return Columns(names, np.array([self.load_values(name) for name in names]))

    def load_codes(self, name: str) -> Ints:
        """Return consecutive codes in ascending order of the values, with -1 where missing."""
        if name not in self._codes:
            self._codes[name] = pd.factorize(self.load_values(name), sort=True)[0]
        return self._codes[name]

    def is_nominal(self, name: str) -> bool:
        stored = self.table.stored[name]
        return stored.column.type == "nominal" or (
            stored.column.type == "identifier" and not stored.is_numeric
        )

    def merge_units(self, codes: Ints, constant_names: list[str]) -> Self:
        """Return one unit for each of `codes`, within which `constant_names` are constant."""
        return type(self)(
            self.table,
            self.response,
            self.sample,
            sorted({*constant_names}.intersection(self.predictor_names)),
            codes if self.unit_codes is None else codes[self.unit_codes],
        )

    @cached_property
    def residuals(self) -> Residuals | None:
        """The response's residuals from a regression on the predictors; None with no response."""
        if self.response is None:
            return None
        scores = score_response(self.response.kind, self.sample.observations)
        if self.unit_codes is not None:
            scores = np.bincount(self.unit_codes, scores) / np.bincount(self.unit_codes)
        stride = math.ceil(len(self.predictor_names) / self.max_columns) or 1
        predictors = [
            (self.load_values(name), self.is_nominal(name))
            for name in self.predictor_names[::stride]
        ]
        return compute_residuals(scores, predictors)


def build_units(table: Table, spec: Spec, response: Variable | None, sample: Sample) -> Units:
    """Return one unit for each row in use. `spec.covariates` must be filled."""
    names = sorted([*(spec.covariates or []), *spec.adjust_for])
    return Units(table, response, sample, names)
