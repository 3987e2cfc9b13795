"""Reading Excel and OpenDocument workbooks."""

import pyarrow as pa

from raid_engine.errors import InputError, suggest_closest_name
from raid_engine.schema import Note
from raid_engine.table.options import Limits, ReadOptions
from raid_engine.table.readers import workbook_process
from raid_engine.table.readers.isolation import ParserError, run_isolated
from raid_engine.table.readers.workbook_process import WorkbookContents
from raid_engine.table.structure.data_region import extract_table
from raid_engine.table.structure.raw_table import CellGrid, RawTable, format_cell
from raid_engine.table.text import quote_values


def read_workbook(data: bytes, options: ReadOptions, limits: Limits) -> RawTable:
    contents = _parse_workbook(data, options.sheet, limits)
    _check_sheet_selection(contents, options.sheet)
    sheet_name, rows, notes = contents["largest_sheet"], contents["rows"], []
    limits.check_shape(len(rows) - 1, len(rows[0]))
    if other_names := [name for name in contents["sheet_names"] if name != sheet_name]:
        message = f"Sheet {sheet_name!r} was read, not {quote_values(other_names)}."
        message += " Set sheet to choose."
        notes.append(Note(code="other_sheets", message=message))
    if _fill_merged_cells(contents):
        message = "A cell that is merged over several rows was read as the value of each."
        notes.append(Note(code="merged_cells", message=message))
    columns = [pa.array(map(format_cell, cells), pa.string()) for cells in zip(*rows, strict=True)]
    try:
        raw_table = extract_table(CellGrid(columns), options, limits)
    except InputError:
        _check_formulas(contents, None, options)  # The likelier cause.
        raise
    _check_formulas(contents, raw_table, options)
    return raw_table._replace(notes=[*notes, *raw_table.notes])


def _parse_workbook(data: bytes, sheet: str | None, limits: Limits) -> WorkbookContents:
    try:
        return run_isolated(workbook_process.__file__, (data, sheet), 2 * limits.max_unpacked_bytes)
    except MemoryError:
        detail = "the workbook spans too many cells; clear any stray cells far from the table"
        raise InputError("table_too_large", f"{detail}, or save it as CSV") from None
    except ParserError as error:
        raise InputError("unreadable_file", f"the workbook cannot be read: {error}") from None


def _check_formulas(
    contents: WorkbookContents, raw_table: RawTable | None, options: ReadOptions
) -> None:
    """Raise InputError for a formula without a result, unless its row is known not to be data."""
    rows, formulas = contents["rows"], contents["uncalculated_cells"]
    if not formulas:
        return
    data_rows = set() if raw_table is None else set(raw_table.row_numbers.tolist())
    for number, location in sorted(formulas.items()):
        is_selected = (options.first_row or 1) <= number <= (options.last_row or number)
        # A row with nothing but such formulas was dropped only because it looks empty.
        has_label = number <= len(rows) and any(rows[number - 1])
        is_data = is_selected and (number in data_rows or not has_label)
        if is_data or raw_table is None or options.transpose:
            raise InputError(
                "uncalculated_formula",
                f"the formula in {location} has no stored result, because a program wrote the"
                " workbook; open and save it in Excel or LibreOffice, or set last_row if it lies"
                " below the data",
            )


def _check_sheet_selection(contents: WorkbookContents, requested_sheet: str | None) -> None:
    """Raise InputError unless the requested sheet, or one clearly largest sheet, has cells."""
    names, shapes = contents["sheet_names"], contents["shapes"]
    if requested_sheet and requested_sheet not in names:
        hint = suggest_closest_name(requested_sheet, names) or f" among {quote_values(names)}"
        raise InputError("unknown_sheet", f"no sheet {requested_sheet!r}{hint}")
    if not contents["rows"]:
        subject = f"sheet {requested_sheet!r}" if requested_sheet else "every visible sheet"
        raise InputError("empty_file", f"{subject} is empty")
    row_count, column_count = shapes[contents["largest_sheet"]]
    candidates = [
        name
        for name, (height, width) in shapes.items()
        if height >= min(10, row_count)
        and (width == column_count or 2 * height * width >= row_count * column_count)
    ]
    if len(candidates) > 1:
        detail = f"sheets {quote_values(candidates)} each hold a table"
        raise InputError("ambiguous_sheet", f"{detail}; set sheet to the one to read")


def _fill_merged_cells(contents: WorkbookContents) -> bool:
    """Copy each merged range's first cell down its rows, and return whether any was copied."""
    rows, last_filled_rows = contents["rows"], dict[int, int]()
    for (top, left), (bottom, _) in sorted(contents["merged_ranges"]):
        if last_filled_rows.get(left, -1) < top < min(bottom, len(rows)) and left < len(rows[0]):
            last_filled_rows[left] = bottom
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    return bool(last_filled_rows)
