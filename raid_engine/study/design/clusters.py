"""The cluster of each row, from the columns that `cluster` names."""

from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Ints
from raid_engine.errors import InputError
from raid_engine.schema import Note
from raid_engine.study.design.date_blocks import build_date_blocks
from raid_engine.study.design.grouping import combine_codes, separate_missing
from raid_engine.study.design.units import Units
from raid_engine.table.text import quote_values


class Clusters(NamedTuple):
    codes: Ints
    """Consecutive codes, one for each row in use."""
    has_date_blocks: bool
    notes: list[Note]


def build_clusters(units: Units, names: list[str]) -> Clusters:
    """Group the rows that agree on `names`. A row with no value in any is a cluster of its own."""
    is_date = [units.table.stored[name].column.set_aside for name in names] == ["date"]
    blocks = build_date_blocks(units, names[0]) if is_date else None
    columns = [units.load_codes(name) for name in names] if blocks is None else [blocks]
    is_unlabeled = np.max(columns, axis=0) < 0
    codes = np.where(is_unlabeled, -1, combine_codes(column + 1 for column in columns))
    if len(np.unique(codes[~is_unlabeled])) < 2:
        detail = f"cluster: the rows in use have fewer than 2 values of {quote_values(names)}"
        raise InputError("too_few_clusters", f"{detail}; name another column, or set it to false")
    notes = []
    if is_unlabeled.any():
        message = f"{is_unlabeled.sum():,} of {len(codes):,} rows have no {quote_values(names)};"
        message += " each is a cluster of its own."
        notes.append(Note(code="missing_cluster", message=message, columns=names))
    return Clusters(separate_missing(codes), blocks is not None, notes)
