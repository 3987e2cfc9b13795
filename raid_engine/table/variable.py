"""A column as the numeric array that the statistical methods use."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa

from raid_engine.compute.array_types import Bools, Floats, Ints
from raid_engine.errors import InputError, suggest_closest_name
from raid_engine.spec import Cell, Kind
from raid_engine.table.compact import MAX_INT8_LEVELS, MISSING_INT8, expand_to_floats
from raid_engine.table.inference.number_parsing import halve_lower_limits, parse_numbers
from raid_engine.table.text import (
    MISSING_TOKENS,
    find_first_true,
    format_label,
    normalize_label,
    normalize_strings,
    quote_values,
)


@dataclass(frozen=True, eq=False, slots=True)
class Variable:
    name: str
    kind: Kind
    data: Floats | Ints
    """`values` as they are held: float64, or int8 with `MISSING_INT8` where missing."""
    levels: tuple[str, ...] = ()
    """The labels of a categorical variable, in ascending order if they are ordered."""

    @property
    def is_categorical(self) -> bool:
        return self.kind in ("binary", "ordinal", "nominal")

    @property
    def is_compact(self) -> bool:
        """Whether `data` is int8. Genotypes coded 0, 1, 2 are compact, and of kind continuous."""
        return self.data.dtype == np.int8

    @property
    def values(self) -> Floats:
        """Shape (n,): numbers in the user's units, or indices into `levels`. NaN where missing.

        A compact variable computes them on each access.
        """
        return expand_to_floats(self.data)

    @property
    def is_missing(self) -> Bools:
        return self.data == MISSING_INT8 if self.is_compact else np.isnan(self.data)

    @property
    def codes(self) -> Ints:
        """The indices into `levels`, shape (n,), with -1 where missing."""
        return np.fmax(self.data, -1).astype(np.int32)

    @property
    def has_variation(self) -> bool:
        """Whether at least two different values are observed."""
        if self.is_compact and len(set(self.data[:32].tolist()) - {MISSING_INT8}) > 1:
            return True
        values = self.values
        return bool(np.fmin.reduce(values) < np.fmax.reduce(values))

    def take(self, rows: Ints | Bools) -> Self:
        """Return the variable restricted to `rows`, with its levels unchanged."""
        return type(self)(self.name, self.kind, self.data[rows], self.levels)

    def select_levels(self, indices: Sequence[int]) -> Self:
        """Return the variable with only the levels at `indices`, in that order."""
        missing = MISSING_INT8 if self.is_compact else np.nan
        new_codes = np.full(len(self.levels) + 1, missing, np.int8 if self.is_compact else float)
        new_codes[list(indices)] = range(len(indices))
        levels = tuple(self.levels[index] for index in indices)
        return replace(self, data=new_codes[self.codes], levels=levels)

    def encode(self, cells: Sequence[Cell]) -> Floats:
        """Encode user-supplied `cells` in the representation of `values`. None becomes NaN."""
        strings = normalize_strings(["" if cell is None else format_label(cell) for cell in cells])
        is_missing = np.array([string in MISSING_TOKENS for string in strings], bool)
        encoded: Floats
        if self.is_categorical:
            encoded = np.array(find_level_indices(self.levels, strings), np.float64)
        else:
            encoded = _parse_standalone_numbers(strings)
        if (is_unparsed := ~np.isfinite(encoded) & ~is_missing).any():
            string = strings[find_first_true(is_unparsed)]
            if not self.is_categorical:
                detail = (
                    f"column {self.name!r} needs numbers, and {quote_values([string])} is not one"
                )
                raise InputError("not_a_number", detail)
            hint = (
                suggest_closest_name(string, self.levels) or f"; it has {quote_values(self.levels)}"
            )
            detail = f"column {self.name!r} has no level {quote_values([string])}{hint}"
            raise InputError("unknown_level", detail)
        return encoded


def stack_codes(variables: Sequence[Variable]) -> Ints:
    """Return the level indices of `variables` as int8, shape (p, n), with -1 where missing.

    The levels of a numeric variable, such as a genotype, are its distinct values in ascending
    order. Raises ValueError if a variable has more than `MAX_INT8_LEVELS` levels.
    """
    codes = np.empty((len(variables), len(variables[0].data) if variables else 0), np.int8)
    for row, variable in zip(codes, variables, strict=True):
        row[:] = variable.data if variable.is_compact else _compute_level_indices(variable)
    # Numbers that are exactly 0, ..., k are their own level indices.
    needs_ranking = (codes.view(np.uint8) > 128).any(axis=1)
    max_codes = codes.max(axis=1, initial=0)
    for code in range(max_codes.max(initial=0)):
        needs_ranking |= (max_codes > code) & ~(codes == code).any(axis=1)
    for index in np.flatnonzero(needs_ranking | (max_codes == MAX_INT8_LEVELS)).tolist():
        codes[index] = _compute_level_indices(variables[index])
    return np.maximum(codes, -1, out=codes)


def _compute_level_indices(variable: Variable) -> Ints:
    """Return the level indices, shape (n,), with `MISSING_INT8` where missing."""
    values = variable.values
    indices: Floats | Ints = values
    is_missing, level_count = np.isnan(values), len(variable.levels)
    if not variable.is_categorical:
        distinct_values = np.unique(values[~is_missing])
        indices, level_count = np.searchsorted(distinct_values, values), len(distinct_values)
    if level_count > MAX_INT8_LEVELS:
        detail = f"variable {variable.name!r} has {level_count:,} levels"
        raise ValueError(f"{detail}; int8 codes hold at most {MAX_INT8_LEVELS}")
    return np.where(is_missing, MISSING_INT8, indices).astype(np.int8)


def find_level_indices(levels: Sequence[str], requested: Sequence[object]) -> list[int | None]:
    """Return each requested value's index in `levels`, by exact or unique normalized match."""
    index_by_label = {label: index for index, label in enumerate(levels)}
    index_by_key: dict[str, int | None] = {}
    for index, label in enumerate(levels):
        key = _build_match_key(label)
        index_by_key[key] = None if key in index_by_key else index
    strings = normalize_strings([format_label(value) for value in requested])
    return [
        index_by_label[string]
        if string in index_by_label
        else index_by_key.get(_build_match_key(string))
        for string in strings
    ]


def _build_match_key(label: str) -> str:
    try:
        return format_label(float(label))
    except ValueError:
        return normalize_label(label)


def _parse_standalone_numbers(strings: Sequence[str]) -> Floats:
    """Parse each string alone. Those that need their column's context (1,234; 5 kg) are NaN."""
    parsed = parse_numbers(pa.array(strings, pa.string()))
    is_ambiguous = np.array(["," in string for string in strings], bool) & parsed.is_ambiguous
    values = np.where(is_ambiguous | (parsed.unit != ""), np.nan, parsed.get_values("point"))
    return np.where(
        parsed.censoring_signs == 0, values, halve_lower_limits(values, parsed.censoring_signs)
    )
