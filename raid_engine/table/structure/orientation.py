"""Detecting and transposing a table that has a variable in each row."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raid_engine.errors import InputError
from raid_engine.schema import Note
from raid_engine.table.inference.column_roles import has_identifier_name, tokenize_name
from raid_engine.table.options import Limits
from raid_engine.table.structure.header import is_number_like, is_unit
from raid_engine.table.structure.raw_table import CellGrid, RawTable, Row, build_dropped_rows_note
from raid_engine.table.text import MISSING_TOKENS, TYPED_DECIMAL_POINT, quote_values

SAMPLE_ROW_COUNT, SAMPLE_COLUMN_COUNT = 60, 200
_MIN_SAMPLE_COUNT = 10
_FEATURE_TOKENS = {"feature", "variable", "gene", "probe", "probeset", "analyte", "metabolite"}
_FEATURE_TOKENS |= {"protein", "snp", "rsid", "marker", "otu", "asv", "taxon", "transcript"}
_FEATURE_TOKENS |= {"parameter", "trait", "geneid", "ref", "mirna", "peptide", "biomarker"}
_SAMPLE_NAME_PATTERN = re.compile(
    r"(?i)(s|gsm|srr|tcga.*|sample|subject|subj|patient|pt|mouse|animal|donor|id)[-_ .]?\d+\w?"
)


def check_orientation(rows: Sequence[Row]) -> None:
    """Raise InputError if the first `rows` of a file look like variables, not observations."""
    rows = [row for row in rows if sum(map(bool, row[1:])) >= max(_MIN_SAMPLE_COUNT, len(row) / 2)]
    if len(rows) < 3:
        return
    header, row_names = rows[0], [row[0] for row in rows[1:]]
    if not all(row_names) or any(map(is_number_like, row_names)):
        return
    if 10 * len(set(row_names)) < 9 * len(row_names):
        return
    corner_tokens = {token.removesuffix("s") for token in tokenize_name(header[0])}
    column_names = [name for name in header[1:] if name]
    has_serial_columns = all(re.search(r"\d", name) for name in column_names)
    has_serial_rows = 2 * len({re.sub(r"\d+", "", name) for name in row_names}) <= len(row_names)
    has_sample_columns = all(map(_SAMPLE_NAME_PATTERN.fullmatch, column_names))
    has_identifier_corner = has_identifier_name(header[0], len(row_names), len(row_names))
    has_mixed_rows = any(map(_is_numeric_row, rows[1:])) and any(map(_is_categorical_row, rows[1:]))
    if (
        (has_mixed_rows and (has_serial_columns or not has_serial_rows))
        or (has_serial_columns and corner_tokens & _FEATURE_TOKENS)
        or (has_sample_columns and not has_serial_rows and not has_identifier_corner)
    ):
        raise InputError(
            "transposed_table",
            f"each row looks like a variable ({quote_values(row_names, 3)}) and each column like an"
            f" observation ({quote_values(column_names, 3)}); set transpose to read it that"
            " way, or turn that option off if the rows are observations",
        )


def transpose_grid(grid: CellGrid, limits: Limits) -> tuple[CellGrid, list[Note]]:
    """Return the transposed grid, without the title rows above the first wide row."""
    row_count, column_count = len(grid.columns[0]), len(grid.columns)
    head_rows = grid.get_rows(np.arange(1, min(row_count, SAMPLE_ROW_COUNT) + 1))
    widths = {number: sum(map(bool, row)) for number, row in head_rows.items()}
    first_row = next(
        number for number, width in widths.items() if 2 * width >= max(widths.values())
    )
    limits.check_shape(column_count - 1, row_count - first_row + 1)
    if grid.row_lengths is not None:
        lengths = grid.row_lengths[first_row - 1 :]
        if (is_ragged := (lengths > 2) & (lengths != lengths[0])).any():
            index = int(np.argmax(is_ragged))
            detail = f"row {first_row + index} has {lengths[index]} cells, not {lengths[0]}"
            raise InputError("ragged_row", f"{detail}; give every row the same number of cells")
    cells, starts = pa.concat_arrays(grid.columns), np.arange(column_count) * row_count
    columns = [cells.take(starts + index) for index in range(first_row - 1, row_count)]
    message = "The table was transposed: each row of the file was read as a column."
    notes = [Note(code="transposed", message=message)]
    if title_rows := [number for number in range(1, first_row) if widths[number]]:
        notes.append(build_dropped_rows_note("title_rows", title_rows, "above the table"))
    return CellGrid(columns), notes


def convert_to_grid(raw_table: RawTable) -> CellGrid:
    """Return the cells of a typed source as text, with its names in the first row."""
    columns = []
    for name, cells in zip(raw_table.names, raw_table.columns, strict=True):
        strings = cells.cast(pa.string()).fill_null("")
        if pa.types.is_floating(cells.type):
            strings = pc.replace_substring(strings, ".", TYPED_DECIMAL_POINT)
        columns.append(pa.concat_arrays([pa.array([name], pa.string()), strings]))
    return CellGrid(columns)


def _select_observed_cells(row: Row) -> list[str]:
    return [cell for cell in row[1:] if cell not in MISSING_TOKENS]


def _is_numeric_row(row: Row) -> bool:
    cells = _select_observed_cells(row)
    return len(cells) >= _MIN_SAMPLE_COUNT and all(map(is_number_like, cells))


def _is_categorical_row(row: Row) -> bool:
    """Return whether the row repeats a few labels that are not units."""
    cells = _select_observed_cells(row)
    labels = set(cells)
    has_units = any(is_unit(label) and len(label) > 1 for label in labels)
    has_few_labels = 1 < len(labels) <= len(cells) / 3
    return (
        bool(row[0]) and has_few_labels and not has_units and not any(map(is_number_like, labels))
    )
