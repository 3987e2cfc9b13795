"""Locating the table in a cell grid: below titles and units, above totals and footnotes.

Every row is identified by its 1-based number in the file.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raid_engine.compute.array_types import Ints
from raid_engine.errors import InputError
from raid_engine.schema import Note
from raid_engine.table.inference.column_roles import has_identifier_name
from raid_engine.table.options import Limits, ReadOptions
from raid_engine.table.structure.header import (
    HeaderSample,
    build_header_sample,
    find_header_row,
    is_description_row,
    is_number_like,
    is_units_row,
    merge_header_rows,
)
from raid_engine.table.structure.non_data_rows import (
    find_footer_rows,
    find_heading_rows,
    find_summary_rows,
)
from raid_engine.table.structure.orientation import (
    SAMPLE_COLUMN_COUNT,
    SAMPLE_ROW_COUNT,
    check_orientation,
    convert_to_grid,
    transpose_grid,
)
from raid_engine.table.structure.raw_table import (
    CellGrid,
    RawTable,
    Row,
    build_dropped_rows_note,
    find_nonblank_rows,
)
from raid_engine.table.text import EMPTY_TOKENS, MISSING_TOKENS, format_default_name, quote_values

_MAX_SAMPLE_ROWS = 120
_MIN_SAMPLE_ROWS = 30
_TARGET_SAMPLE_CELLS = 50_000
_MAX_SUBHEADER_ROWS = 3
_NON_DATA_ROW_RULES = (
    (find_summary_rows, "summary_rows", "totals or other statistics"),
    (find_footer_rows, "footer_rows", "totals or remarks below the data"),
    (find_heading_rows, "heading_rows", "headings between the data"),
)


class _Header(NamedTuple):
    names: list[str]
    row_number: int
    """0 if the file has no header."""
    first_data_row: int
    notes: list[Note]


def extract_table(grid: CellGrid, options: ReadOptions, limits: Limits) -> RawTable:
    """Return the named columns of `grid`. With `transpose`, row numbers are the result's."""
    if options.transpose is None:
        _check_grid_orientation(grid)
    if not options.transpose or len(grid.columns[0]) == 0:
        return _extract_rows(grid, options)
    grid, notes = transpose_grid(grid, limits)
    raw_table = _extract_rows(grid, options)
    return raw_table._replace(notes=[*notes, *raw_table.notes])


def orient_typed_table(raw_table: RawTable, options: ReadOptions, limits: Limits) -> RawTable:
    """Apply `transpose`, or its check, to a source that names its own columns."""
    if options.transpose:
        transposed = extract_table(convert_to_grid(raw_table), options, limits)
        return transposed._replace(
            notes=[*raw_table.notes, *transposed.notes], title=raw_table.title
        )
    if options.transpose is None and pa.types.is_string(raw_table.columns[0].type):
        columns = [cells[:SAMPLE_ROW_COUNT] for cells in raw_table.columns[:SAMPLE_COLUMN_COUNT]]
        sample = raw_table._replace(names=raw_table.names[:SAMPLE_COLUMN_COUNT], columns=columns)
        _check_grid_orientation(convert_to_grid(sample))
    return raw_table


def _check_grid_orientation(grid: CellGrid) -> None:
    row_numbers = np.arange(1, min(len(grid.columns[0]), SAMPLE_ROW_COUNT) + 1)
    rows = CellGrid(grid.columns[:SAMPLE_COLUMN_COUNT]).get_rows(row_numbers)
    check_orientation(list(rows.values()))


def _extract_rows(grid: CellGrid, options: ReadOptions) -> RawTable:
    row_count = len(grid.columns[0])
    nonblank_rows = 1 + np.flatnonzero(find_nonblank_rows(grid.columns, row_count, EMPTY_TOKENS))
    if len(nonblank_rows) == 0:
        raise InputError("empty_file", "the file is empty")
    if len(nonblank_rows) == 1 and options.header_row != 0:
        raise InputError("no_rows", "the file has one row, so no data under its column names")
    names, header_row, first_row, notes = _read_header(grid, nonblank_rows, options)
    last_row = options.last_row or row_count
    data_rows: Ints = nonblank_rows[(nonblank_rows >= first_row) & (nonblank_rows <= last_row)]
    if len(repeats := _find_repeated_headers(grid, data_rows, names)):
        reason = "the column names again"
        notes.append(build_dropped_rows_note("repeated_header", repeats.tolist(), reason))
        data_rows = np.setdiff1d(data_rows, repeats)
    if len(data_rows) == 0:
        raise InputError("no_rows", "the table has no rows of data")
    if options.last_row is None:
        data_rows, row_notes = _drop_non_data_rows(grid, data_rows)
        notes += row_notes
    if grid.row_lengths is not None:
        names = _align_names_with_rows(grid, names, header_row, data_rows, options)
    if data_rows[-1] - data_rows[0] == len(data_rows) - 1:
        columns = [cells.slice(data_rows[0] - 1, len(data_rows)) for cells in grid.columns]
    else:
        columns = [cells.take(data_rows - 1) for cells in grid.columns]
    return RawTable(names, columns, data_rows, notes)


def _read_header(grid: CellGrid, nonblank_rows: Ints, options: ReadOptions) -> _Header:
    if options.header_row == 0:
        names = [format_default_name(index + 1) for index in range(len(grid.columns))]
        return _Header(names, 0, options.first_row or 1, [])
    if options.header_row and options.header_row not in nonblank_rows:
        detail = f"header_row is {options.header_row}, but that row is empty"
        raise InputError("invalid_option", detail)
    sample = _sample_rows(grid, nonblank_rows[nonblank_rows >= (options.header_row or 1)])
    names, header_rows = _find_names(sample, options)
    header_row = header_rows[-1]
    if options.first_row is not None and options.first_row <= header_row:
        detail = f"first_row is {options.first_row}, but the column names are in row {header_row}"
        raise InputError("invalid_option", f"{detail}; set header_row too")
    notes = []
    if title_rows := nonblank_rows[nonblank_rows < header_rows[0]].tolist():
        reason = f"above the column names in row {header_rows[0]}"
        remedy = "Set header_row to choose another."
        notes.append(build_dropped_rows_note("title_rows", title_rows, reason, remedy))
    if len(header_rows) > 1:
        message = f"Rows {header_rows[0]} and {header_row} were read together as the column names."
        notes.append(Note(code="two_row_header", message=f"{message} Set first_row to read one."))
    if options.first_row is not None:
        return _Header(names, header_row, options.first_row, notes)
    first_row = header_row + 1
    following_rows = [number for number in sample.rows if number > header_row]
    for number, next_number in pairwise([*following_rows, 0][: _MAX_SUBHEADER_ROWS + 1]):
        row, next_row = sample.rows[number], sample.rows.get(next_number, ())
        if is_units_row(sample, row):
            code, reason = "units_row", "it holds units"
        elif _has_import_ids(row) or _has_import_ids(next_row) or is_description_row(sample, row):
            code, reason = "description_row", "it describes the columns"
        else:
            break
        notes.append(build_dropped_rows_note(code, [number], reason, "Set first_row to keep it."))
        first_row = number + 1
    return _Header(names, header_row, first_row, notes)


def _find_names(sample: HeaderSample, options: ReadOptions) -> tuple[list[str], list[int]]:
    """Return the column names, and the one or two rows that hold them."""
    numbers, rows = list(sample.rows), list(sample.rows.values())
    import_index = next((index for index, row in enumerate(rows) if _has_import_ids(row)), 0)
    if import_index >= 2 and not options.header_row:
        return list(rows[import_index - 2]), [numbers[import_index - 2]]
    header_index = numbers.index(options.header_row or find_header_row(sample))
    for index in (header_index - 1, header_index) if options.first_row is None else ():
        if not 0 <= index < len(rows) - 2:
            continue
        upper, lower = rows[index : index + 2]
        # An empty row separates a title from the header, unless the file is double-spaced.
        is_adjacent = numbers[index + 1] - numbers[index] <= numbers[index + 2] - numbers[index + 1]
        has_units = all(upper[1:]) and is_units_row(sample, lower)
        if is_adjacent and not has_units and (names := merge_header_rows(sample, upper, lower)):
            return names, numbers[index : index + 2]
    return list(rows[header_index]), [numbers[header_index]]


def _has_import_ids(row: Row) -> bool:
    """Detect the third header row of a Qualtrics export, below the names and the questions."""
    return any(cell.startswith('{"ImportId"') for cell in row[:3])


def _sample_rows(grid: CellGrid, row_numbers: Ints) -> HeaderSample:
    row_count = max(_MIN_SAMPLE_ROWS, _TARGET_SAMPLE_CELLS // len(grid.columns))
    return build_header_sample(grid.get_rows(row_numbers[: min(_MAX_SAMPLE_ROWS, row_count)]))


def _drop_non_data_rows(grid: CellGrid, data_rows: Ints) -> tuple[Ints, list[Note]]:
    sample, notes = _sample_rows(grid, data_rows), []
    for find_rows, code, reason in _NON_DATA_ROW_RULES:
        if 0 < len(dropped_rows := find_rows(grid, data_rows, sample)) < len(data_rows):
            remedy = "Set last_row to keep all up to it."
            notes.append(build_dropped_rows_note(code, dropped_rows.tolist(), reason, remedy))
            data_rows = np.setdiff1d(data_rows, dropped_rows, assume_unique=True)
    return data_rows, notes


def _find_repeated_headers(grid: CellGrid, data_rows: Ints, names: Row) -> Ints:
    """Return the rows that equal the header, as concatenated files have."""
    if len(names) < 3 or all(map(is_number_like, names)):
        return data_rows[:0]
    repeats = data_rows
    for name, cells in zip(names, grid.columns, strict=True):
        if len(repeats):
            is_equal = pc.equal(pc.ascii_trim_whitespace(cells.take(repeats - 1)), name)
            repeats = repeats[is_equal.to_numpy(zero_copy_only=False)]
    return repeats


def _align_names_with_rows(
    grid: CellGrid, names: list[str], header_row: int, data_rows: Ints, options: ReadOptions
) -> list[str]:
    """Return `names`, shifted right if the rows start with row names.

    Raises InputError for a row with too few or too many cells, whose values may be misaligned.
    """
    assert grid.row_lengths is not None
    lengths = grid.row_lengths[data_rows - 1]
    width = int(grid.row_lengths[header_row - 1] if header_row else np.bincount(lengths).argmax())
    extra_columns = [cells.take(data_rows - 1) for cells in grid.columns[width:]]
    is_too_long = find_nonblank_rows(extra_columns, len(data_rows), MISSING_TOKENS)
    has_extra_column = (lengths == width + 1).all() and is_too_long.any()
    if has_extra_column and _has_row_names(grid, data_rows, names):
        return ["", *names[:-1]]
    named_width = max((index + 1 for index, name in enumerate(names[:width]) if name), default=0)
    is_ragged = is_too_long | ((lengths < named_width) & (not options.pad_rows))
    if is_ragged.any():
        number, length = int(data_rows[is_ragged][0]), int(lengths[is_ragged][0])
        first_cells = quote_values(grid.get_rows(np.array([number]))[number][:length], 3)
        remedy = (
            "add the missing separators, or set pad_rows if the cells it lacks are its last ones"
            if length < width
            else "put quotes around cells that hold the separator, or set separator or header_row"
        )
        detail = f"row {number} ({first_cells}) has {length} cells, not {width}; {remedy}"
        raise InputError("ragged_row", detail)
    return names


def _has_row_names(grid: CellGrid, data_rows: Ints, names: Row) -> bool:
    """Detect R's write.table, whose first column of unique row names has no header cell."""
    first_cells, row_count = grid.columns[0].take(data_rows - 1), len(data_rows)
    if not grid.may_have_row_names or pc.count_distinct(first_cells).as_py() < row_count:
        return False
    # An identifier's name, or a mostly empty last column, implies trailing comments instead.
    last_cells = grid.columns[-1].take(data_rows[:_MAX_SAMPLE_ROWS] - 1).to_pylist()
    is_last_sparse = 2 * last_cells.count("") > len(last_cells)
    if is_last_sparse or has_identifier_name(names[0], row_count, row_count):
        return False
    sample = first_cells[:_MAX_SAMPLE_ROWS].to_pylist()
    return all(map(str.isdecimal, sample)) or not any(map(is_number_like, sample))
