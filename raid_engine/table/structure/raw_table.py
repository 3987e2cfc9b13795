"""The cells of a source before type inference: an unlabelled grid, and named columns."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raid_engine.compute.array_types import Bools, Ints
from raid_engine.errors import InputError
from raid_engine.schema import Note
from raid_engine.table.column import ColumnNote
from raid_engine.table.options import ColumnType, ReadOptions, SetAsideReason
from raid_engine.table.text import (
    MISSING_TOKENS,
    TYPED_DECIMAL_POINT,
    format_default_name,
    format_label,
    match_tokens,
    normalize_strings,
    normalize_text,
    quote_values,
)

type Row = Sequence[str]

_PLACEHOLDER_NAME_PATTERN = r"^(Unnamed: \d+(\.\d+)?|__index_level_0__)$"


class ColumnMetadata(NamedTuple):
    """What a file format declares about a column."""

    column_type: ColumnType | None = None
    set_aside: SetAsideReason | None = None
    missing_codes: Sequence[float] = ()
    notes: Sequence[ColumnNote] = ()


class RawTable(NamedTuple):
    names: list[str]
    columns: list[pa.Array]
    """float64, int8, string, a dictionary of strings if the source declares a categorical type,
    or null for a column that cannot be read."""
    row_numbers: Ints
    """The 1-based number of each row in the source, for messages."""
    notes: Sequence[Note] = ()
    point_is_decimal: bool = True
    """Whether 1.234 is a fraction by default. False for a semicolon-separated file."""
    title: str = ""
    metadata: Mapping[str, ColumnMetadata] = MappingProxyType({})
    """By column name."""


@dataclass(frozen=True, eq=False)
class CellGrid:
    columns: list[pa.Array]
    """Non-null strings. Index i holds row number i + 1 of the file."""
    row_lengths: Ints | None = None
    """The cell count of each row before padding, or None if all are equal."""
    may_have_row_names: bool = False

    def get_rows(self, row_numbers: Ints) -> dict[int, Row]:
        """Return the normalized cells of the rows with these 1-based numbers."""
        cells = pa.concat_arrays([column.take(row_numbers - 1) for column in self.columns])
        strings, stride = normalize_text(cells).to_pylist(), len(row_numbers)
        return {number: strings[index::stride] for index, number in enumerate(row_numbers.tolist())}


def format_cell(value: object) -> str:
    """Convert a typed value to text, for a column that mixes types."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float | np.floating):
        text = "" if np.isnan(value) else format_label(float(value))
        return text.replace(".", TYPED_DECIMAL_POINT)
    return "" if value is None else str(value)


def resolve_missing_tokens(options: ReadOptions) -> frozenset[str]:
    """Return the tokens that mean missing in every column."""
    kept_tokens = {entry.rpartition("=")[2] for entry in options.not_missing}
    return MISSING_TOKENS.union(normalize_strings(options.missing)) - kept_tokens


def find_nonblank_rows(
    columns: Sequence[pa.Array], row_count: int, blank_tokens: frozenset[str]
) -> Bools:
    """Return a mask, shape (row_count,), of the rows with a cell outside `blank_tokens`."""
    blank_indices = np.arange(row_count)
    for cells in columns:
        if len(blank_indices) == 0:
            break
        blank_indices = blank_indices[find_blank_cells(cells.take(blank_indices), blank_tokens)]
    is_nonblank = np.ones(row_count, bool)
    is_nonblank[blank_indices] = False
    return is_nonblank


def build_raw_table(names: list[str], columns: list[pa.Array]) -> RawTable:
    """Return the table of a source that names its own columns, with rows numbered from 1."""
    if not columns or len(columns[0]) == 0:
        raise InputError("no_rows", "the table has no rows of data")
    return RawTable(names, columns, np.arange(1, len(columns[0]) + 1))


def trim_raw_table(raw_table: RawTable, options: ReadOptions) -> RawTable:
    """Name every column, and drop empty rows, empty unnamed columns and unnamed row counters."""
    missing_tokens = resolve_missing_tokens(options)
    names = pa.array(normalize_strings(raw_table.names), pa.string())
    names = pc.replace_substring_regex(names, _PLACEHOLDER_NAME_PATTERN, "").to_pylist()
    notes, name_by_position, columns = list(raw_table.notes), {}, []
    for position, (name, cells) in enumerate(zip(names, raw_table.columns, strict=True), 1):
        if not name and find_blank_cells(cells, missing_tokens).all():
            continue
        if not name and _is_row_counter(cells):
            message = f"Column {position} has no name and only counts the rows, so it was left out."
            notes.append(Note(code="row_names", message=message))
        else:
            name_by_position[position] = name
            columns.append(cells)
    names, name_notes = _resolve_names(name_by_position)
    metadata = {
        name: raw_table.metadata[source_name]
        for name, position in zip(names, name_by_position, strict=True)
        if (source_name := raw_table.names[position - 1]) in raw_table.metadata
    }
    notes += name_notes
    is_nonblank = find_nonblank_rows(columns, len(raw_table.row_numbers), missing_tokens)
    if not is_nonblank.any():
        raise InputError("no_rows", "the table has no rows of data")
    if not is_nonblank.all():
        blank_rows = raw_table.row_numbers[~is_nonblank].tolist()
        notes.append(build_dropped_rows_note("empty_rows", blank_rows, "empty"))
        columns = [cells.filter(is_nonblank) for cells in columns]
    row_numbers = raw_table.row_numbers[is_nonblank]
    return raw_table._replace(
        names=names, columns=columns, row_numbers=row_numbers, notes=notes, metadata=metadata
    )


def number_repeated_names(names: Sequence[str]) -> list[str]:
    """Append (2), (3) and so on to each repetition of a name."""
    counts, numbered = Counter[str](), []
    for name in names:
        counts[name] += 1
        numbered.append(f"{name} ({counts[name]})" if name and counts[name] > 1 else name)
    return numbered


def build_dropped_rows_note(
    code: str, row_numbers: Sequence[int], reason: str, remedy: str = ""
) -> Note:
    subject = ("Row {} was" if len(row_numbers) == 1 else "Rows {} were").format(
        quote_values(row_numbers)
    )
    return Note(code=code, message=f"{subject} left out: {reason}. {remedy}".strip())


def find_blank_cells(cells: pa.Array, blank_tokens: frozenset[str]) -> Bools:
    if pa.types.is_floating(cells.type):
        return np.isnan(cells.to_numpy(zero_copy_only=False))
    return match_tokens(normalize_text(cells.cast(pa.string()).fill_null("")), blank_tokens)


def _is_row_counter(cells: pa.Array) -> bool:
    try:
        numbers = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return False
    return numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())


def _resolve_names(name_by_position: dict[int, str]) -> tuple[list[str], list[Note]]:
    """Give each unnamed column its default name. Raise InputError for a duplicate name."""
    positions_by_name = defaultdict(list)
    for position, name in name_by_position.items():
        name = name.replace(TYPED_DECIMAL_POINT, ".") or format_default_name(position)
        positions_by_name[name].append(position)
    for name, positions in positions_by_name.items():
        if len(positions) > 1:
            subject = f"columns {quote_values(positions[:-1])} and {positions[-1]}"
            quantifier = "both" if len(positions) == 2 else "all"
            detail = f"{subject} are {quantifier} named {quote_values([name])}"
            raise InputError("duplicate_column", f"{detail}; give each its own name")
    defaults = [format_default_name(key) for key, name in name_by_position.items() if not name]
    message = f"Columns without a name were named by position: {quote_values(defaults)}."
    notes = [Note(code="unnamed_columns", message=message, columns=defaults)] if defaults else []
    return list(positions_by_name), notes
