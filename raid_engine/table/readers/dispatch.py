"""Detecting a file's format from its content, and calling that format's reader."""

import io
import re

import chardet

from raid_engine.errors import InputError
from raid_engine.schema import Note
from raid_engine.table.options import Limits, ReadOptions
from raid_engine.table.readers.archives import ZIP_SIGNATURE, unpack_file
from raid_engine.table.readers.delimited import read_delimited
from raid_engine.table.readers.json_records import read_json_records
from raid_engine.table.readers.parquet import read_parquet
from raid_engine.table.readers.plink import BED_SIGNATURE, read_plink_fileset
from raid_engine.table.readers.size_scan import scan_size
from raid_engine.table.readers.statistical import detect_statistical_format, read_statistical_file
from raid_engine.table.readers.workbook import read_workbook
from raid_engine.table.structure.data_region import orient_typed_table
from raid_engine.table.structure.raw_table import RawTable
from raid_engine.table.table import Table

# A table has too little text to distinguish legacy code pages, so only one is a candidate.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_JSON_START_PATTERN = re.compile(r'\s*((//|```).*\s+)?(\[\s*[\[\]{]|\{\s*["}]|\[[^\]\n]*\]\s*$)')


def read_table(
    data: bytes, name: str = "", options: ReadOptions | None = None, limits: Limits | None = None
) -> Table:
    """Read CSV, TSV, a workbook, Parquet, JSON, SPSS, Stata, SAS or PLINK, compressed or not.

    Raises InputError if the file is unreadable or ambiguous. `name` appears only in that error.
    """
    options, limits = options or ReadOptions(), limits or Limits()
    try:
        raw_table = _read_raw_table(data, options, limits)
        return Table.from_raw_table(raw_table, options, limits)
    except UnicodeError as error:
        code, detail = "wrong_encoding", f"the text cannot be decoded ({error}); set encoding"
    except InputError as error:
        code, detail = error.code, error.detail
    raise InputError(code, f"{name}: {detail}" if name else detail)


def _read_raw_table(data: bytes, options: ReadOptions, limits: Limits) -> RawTable:
    data, fileset = unpack_file(data, limits)
    if ".bed" in fileset:
        raw_table = read_plink_fileset(fileset)
    elif data.startswith(BED_SIGNATURE):
        detail = "a PLINK .bed file needs its .bim and .fam files; put the three in one zip archive"
        raise InputError("incomplete_fileset", detail)
    elif data.startswith((ZIP_SIGNATURE, _XLS_SIGNATURE)):
        return read_workbook(data, options, limits)
    elif re.match(rb"PAR1[\x00-\x08\x0e-\x1f]", data):
        raw_table = read_parquet(data, limits)
    elif file_format := detect_statistical_format(data):
        catalog = fileset.get(".sas7bcat")
        raw_table = read_statistical_file(data, file_format, catalog, options, limits)
    else:
        return _read_text(data, options, limits)
    return _apply_row_options(raw_table, options, limits)


def _read_text(data: bytes, options: ReadOptions, limits: Limits) -> RawTable:
    scan_size(io.BytesIO(data), limits, is_packed=False)
    text, notes = _decode_text(data, options.encoding)
    if not text or text.isspace():
        raise InputError("empty_file", "the file is empty")
    if re.match(r"(?i)\s*<(!doctype|html|\?xml|table)", text):
        raise InputError("unknown_format", "the file is HTML or XML; save it as CSV or .xlsx")
    if _JSON_START_PATTERN.match(text[:4096]):
        raw_table = _apply_row_options(read_json_records(text, limits), options, limits)
    else:
        raw_table = read_delimited(text, options, limits)
    return raw_table._replace(notes=[*notes, *raw_table.notes])


def _decode_text(data: bytes, declared_encoding: str | None) -> tuple[str, list[Note]]:
    encoding = (
        declared_encoding
        or chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    )
    if encoding is None:
        detail = "the file is not CSV, TSV, Excel, Parquet, JSON, SPSS, Stata, SAS or PLINK"
        detail += "; if it is text, set encoding"
        raise InputError("unknown_format", detail)
    text = data.decode(encoding).removeprefix("\N{BYTE ORDER MARK}")
    if declared_encoding or text.isascii() or encoding.lower().startswith("utf"):
        return text, []
    message = f"The text is not Unicode, and was read as {encoding}. Set encoding if that is wrong."
    return text, [Note(code="encoding", message=message)]


def _apply_row_options(raw_table: RawTable, options: ReadOptions, limits: Limits) -> RawTable:
    """For a source that names its own columns, only `transpose` is valid."""
    if (options.header_row, options.first_row, options.last_row) != (None, None, None):
        detail = "header_row, first_row and last_row are only for text files and workbooks"
        raise InputError("invalid_option", detail)
    return orient_typed_table(raw_table, options, limits)
