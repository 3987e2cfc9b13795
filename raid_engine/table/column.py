"""A typed column: its description, its cells and the notes on how it was read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.errors import InputError
from raid_engine.schema import FrozenModel
from raid_engine.spec import Kind
from raid_engine.table.compact import expand_to_floats, narrow_level_indices
from raid_engine.table.inference.category_order import sort_labels
from raid_engine.table.options import ColumnType, SetAsideReason
from raid_engine.table.text import format_label, quote_values
from raid_engine.table.variable import Variable, find_level_indices


class Column(FrozenModel):
    name: str
    type: ColumnType
    """`identifier` stands for every column that is set aside."""
    missing: int
    levels: list[str] | None
    """Lowest first where they have an order."""
    distinct: int
    set_aside: SetAsideReason | None = None
    """Why analyses leave it out unless the spec names it."""


class ColumnNote(FrozenModel):
    """A note about one column. `Table.get_notes` merges equal notes of different columns."""

    code: str
    text: str
    on: Literal["values", "type"] = "values"
    """A note on the type is dropped when a spec overrides the type."""


@dataclass(frozen=True, eq=False, slots=True)
class StoredColumn:
    column: Column
    data: Floats | Ints
    """Shape (n,): numbers, or indices into `labels`, in the representation of `Variable.data`."""
    labels: pa.Array | None = None
    """The distinct strings of a column of text."""
    notes: Sequence[ColumnNote] = ()

    @property
    def is_numeric(self) -> bool:
        return self.labels is None

    @property
    def nbytes(self) -> int:
        return self.data.nbytes + (0 if self.labels is None else self.labels.nbytes)

    def to_floats(self) -> Floats:
        """Return the numbers or the label indices, shape (n,), with NaN where missing."""
        return expand_to_floats(self.data)

    def to_variable(
        self, kind: Kind | None, levels: Sequence[object] | None, max_levels: int
    ) -> Variable:
        """Convert to `kind`, with `levels` as the categories and at most `max_levels` of them."""
        name = self.column.name
        kind = kind or self._get_default_kind(levels)
        if kind in ("continuous", "count"):
            if levels is not None:
                detail = f"column {name!r} is {kind}, so it cannot have levels"
                raise InputError("contradictory_spec", detail)
            return Variable(name, kind, self._convert_to_numbers(kind))
        if self.column.distinct > max_levels:
            detail = f"column {name!r} has {self.column.distinct:,} distinct values"
            raise InputError(
                "too_many_levels", f"{detail}; a {kind} column may have {max_levels:,}"
            )
        variable = self._convert_to_categories(kind)
        if levels is not None:
            variable = _reorder_levels(variable, levels)
        elif kind == "ordinal" and not self._has_order(variable.levels):
            detail = f"the order of column {name!r} ({quote_values(variable.levels)}) is not known"
            raise InputError("unordered_levels", f"{detail}; give it in the spec's `levels`")
        if kind == "binary" and len(variable.levels) > 2:
            detail = f"column {name!r} is not binary: it holds {quote_values(variable.levels)}"
            raise InputError("not_binary", detail)
        return variable

    def _get_default_kind(self, levels: Sequence[object] | None) -> Kind:
        if levels is not None:
            return "binary" if len(levels) == 2 else "ordinal"
        if self.column.type != "identifier":
            return self.column.type
        if self.column.distinct == 2:
            return "binary"
        return "continuous" if self.is_numeric else "nominal"

    def _has_order(self, labels: Sequence[str]) -> bool:
        if self.is_numeric or self.column.type == "ordinal" or len(labels) < 3:
            return True
        return sort_labels(labels)[1] or all(map(str.isdecimal, labels))

    def _convert_to_numbers(self, kind: Kind) -> Floats | Ints:
        if self.labels is None:
            return self.data
        parser = Variable(self.column.name, kind, self.data)
        return np.append(parser.encode(self.labels.to_pylist()), np.nan)[parser.codes]

    def _convert_to_categories(self, kind: Kind) -> Variable:
        name = self.column.name
        if self.labels is not None:
            return Variable(name, kind, self.data, tuple(self.labels.to_pylist()))
        if self.column.levels == ["0", "1"]:
            return Variable(name, kind, self.data, ("0", "1"))
        values = self.to_floats()
        distinct = np.unique(values[~np.isnan(values)])
        indices = np.where(np.isnan(values), np.nan, np.searchsorted(distinct, values))
        levels = tuple(map(format_label, distinct.tolist()))
        return Variable(name, kind, narrow_level_indices(indices, len(levels)), levels)


def _reorder_levels(variable: Variable, levels: Sequence[object]) -> Variable:
    """Return `variable` with its levels in the order of `levels`, ignoring unobserved ones."""
    level_indices = [
        index for index in find_level_indices(variable.levels, levels) if index is not None
    ]
    if len(set(level_indices)) < len(level_indices):
        duplicate_index = next(index for index in level_indices if level_indices.count(index) > 1)
        detail = f"the levels of {variable.name!r} name {variable.levels[duplicate_index]!r} twice"
        raise InputError("contradictory_spec", detail)
    if omitted := [
        label for index, label in enumerate(variable.levels) if index not in level_indices
    ]:
        detail = f"the levels of {variable.name!r} omit {quote_values(omitted)}, which it holds"
        raise InputError("incomplete_levels", detail)
    return variable.select_levels(level_indices)
