"""Reading a workbook's cells. `isolation.run_isolated` runs this file as a script.

calamine allocates the whole rectangle around a sheet's cells, so one cell in a far corner can
take 3 GB.
"""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import Any, TypedDict
from xml.etree import ElementTree

from python_calamine import (
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)


class WorkbookContents(TypedDict):
    sheet_names: list[str]
    shapes: dict[str, tuple[int, int]]
    """(rows, columns) of the requested sheet, or else of every visible sheet."""
    largest_sheet: str
    rows: list[list[Any]]
    """The cells of the largest of those sheets, starting at A1."""
    merged_ranges: list[tuple[tuple[int, int], tuple[int, int]]]
    uncalculated_cells: dict[int, str]
    """By 1-based row number, the location of the row's first formula without a stored result."""


def parse_file(data: bytes, requested_sheet: str | None) -> WorkbookContents:
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    contents = WorkbookContents(
        sheet_names=workbook.sheet_names,
        shapes={},
        largest_sheet="",
        rows=[],
        merged_ranges=[],
        uncalculated_cells={},
    )
    max_cell_count = 0
    for metadata in workbook.sheets_metadata:
        is_visible = metadata.visible == SheetVisibleEnum.Visible
        if metadata.typ != SheetTypeEnum.WorkSheet or not (
            metadata.name == requested_sheet if requested_sheet else is_visible
        ):
            continue
        try:
            sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=True)
            merged = sheet.merged_cell_ranges
        except MergedCellsNotSupported:
            sheet, merged = workbook.get_sheet_by_name(metadata.name, load_merged_cells=False), []
        contents["shapes"][sheet.name] = sheet.height, sheet.width
        if sheet.height * sheet.width > max_cell_count:
            max_cell_count = sheet.height * sheet.width
            contents["largest_sheet"], contents["merged_ranges"] = sheet.name, merged
            contents["rows"] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for row in contents["rows"]:
        if CellError in map(type, row):
            row[:] = [cell.value if isinstance(cell, CellError) else cell for cell in row]
    if data.startswith(b"PK"):
        contents["uncalculated_cells"] = _find_uncalculated_cells(data, contents["largest_sheet"])
    return contents


def _find_uncalculated_cells(data: bytes, sheet_name: str) -> dict[int, str]:
    """Search the XML of an .xlsx or .ods file, because calamine does not expose formulas."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "content.xml" in archive.namelist():
            return dict(_search_ods(archive.read("content.xml"), sheet_name))
        if "xl/workbook.xml" not in archive.namelist() or not sheet_name:
            return {}
        workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        sheet = next(s for s in workbook.iterfind(".//{*}sheet") if s.get("name") == sheet_name)
        relation_id = _get_attributes(sheet)["id"]
        target = next(item.attrib["Target"] for item in relations if item.get("Id") == relation_id)
        xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    awaits_calculation = any(
        item.get("fullCalcOnLoad") in ("1", "true") for item in workbook.iterfind("{*}calcPr")
    )
    return _search_xlsx(xml, awaits_calculation)


def _search_xlsx(xml: bytes, awaits_calculation: bool) -> dict[int, str]:
    """openpyxl stores no result. XlsxWriter stores 0 for each, and requests a recalculation."""
    if not re.search(rb"[<:]f[ />]", xml):
        return {}
    empty_cells, zero_cells = dict[int, str](), dict[int, str]()
    row_number, has_results = 0, False
    for _, row in ElementTree.iterparse(io.BytesIO(xml)):
        if row.tag.rpartition("}")[2] != "row":
            continue
        row_number = int(row.get("r", row_number + 1))
        for cell in row:
            if cell.find("{*}f") is None:
                continue
            result, location = cell.findtext("{*}v"), cell.get("r", f"row {row_number}")
            is_empty_text = result == "" and cell.get("t") == "str"
            if not result and not is_empty_text and cell.find("{*}is") is None:
                empty_cells.setdefault(row_number, location)
            elif result == "0":
                zero_cells.setdefault(row_number, location)
            else:
                has_results = True
        row.clear()
    return zero_cells | empty_cells if awaits_calculation and not has_results else empty_cells


def _search_ods(xml: bytes, sheet_name: str) -> Iterator[tuple[int, str]]:
    if b":formula=" not in xml:
        return
    row_number, current_sheet = 1, ""
    for event, element in ElementTree.iterparse(io.BytesIO(xml), ("start", "end")):
        tag = element.tag.rpartition("}")[2]
        if (event, tag) == ("start", "table"):
            row_number, current_sheet = 1, _get_attributes(element).get("name", "")
        elif (event, tag) == ("end", "table-row"):
            for cell in element if current_sheet == sheet_name else ():
                # A result of empty text has no value type either, but has a paragraph.
                attributes = _get_attributes(cell)
                if "formula" in attributes and "value-type" not in attributes and len(cell) == 0:
                    yield row_number, f"row {row_number}"
            row_number += int(_get_attributes(element).get("number-rows-repeated", 1))
            element.clear()


def _get_attributes(element: ElementTree.Element) -> dict[str, str]:
    """Return the element's attributes by their names without namespace."""
    return {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
