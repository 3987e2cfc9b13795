"""The inputs of one column's type inference, and the assembly of its result."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.table.column import Column, ColumnNote, StoredColumn
from raid_engine.table.compact import find_missing
from raid_engine.table.inference.missing_rules import (
    MissingRules,
)
from raid_engine.table.options import ColumnType, Limits, ReadOptions, SetAsideReason
from raid_engine.table.structure.raw_table import ColumnMetadata

_INCLUDE_REMEDY = " Name it in covariates to use it."
_SET_ASIDE_TEXTS: dict[SetAsideReason, str] = {
    "identifier": "set aside as an identifier." + _INCLUDE_REMEDY,
    "date": "set aside as dates or times." + _INCLUDE_REMEDY,
    "free_text": "set aside as free text." + _INCLUDE_REMEDY,
    "constant": "set aside as constant.",
    "empty": "set aside as empty.",
}


class ColumnContext(NamedTuple):
    name: str
    position: int
    """1-based."""
    metadata: ColumnMetadata
    declared_type: ColumnType | None
    """From the option `types`."""
    missing_rules: MissingRules
    row_numbers: Ints
    options: ReadOptions
    limits: Limits


def build_stored_column(
    name: str,
    data: Floats | Ints,
    labels: pa.Array | None,
    column_type: ColumnType,
    levels: list[str] | None,
    distinct_count: int,
    reason: SetAsideReason | None,
    notes: Sequence[ColumnNote],
) -> StoredColumn:
    missing_count = int(np.count_nonzero(find_missing(data)))
    if reason:
        column_type, levels, text = "identifier", None, _SET_ASIDE_TEXTS[reason]
        if reason == "constant" and missing_count:
            text += " If its empty cells mean no, write that in them."
        notes = [*notes, ColumnNote(code=f"{reason}_column", text=text, on="type")]
    column = Column(
        name=name,
        type=column_type,
        missing=missing_count,
        levels=levels,
        distinct=distinct_count,
        set_aside=reason,
    )
    data.flags.writeable = False  # Variables share it.
    return StoredColumn(column, data, labels, notes)
