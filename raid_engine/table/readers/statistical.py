"""Reading SPSS, Stata and SAS files, with their value labels, levels and missing codes."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from raid_engine.errors import InputError
from raid_engine.table.column import ColumnNote
from raid_engine.table.inference.missing_codes import CONVENTIONAL_CODES
from raid_engine.table.inference.missing_rules import MissingRules, resolve_missing_rules
from raid_engine.table.options import ColumnType, Limits, ReadOptions
from raid_engine.table.readers.dataframe import convert_series
from raid_engine.table.readers.isolation import ParserError, run_isolated
from raid_engine.table.structure.raw_table import ColumnMetadata, RawTable, build_raw_table
from raid_engine.table.text import format_label, quote_values

_SCRIPT_PATH = str(Path(__file__).with_name("statistical_process.py"))
_FORMATS = {
    "sav": ("SPSS", rb"\$FL[23]@"),
    "por": ("SPSS", rb".{400,480}SPSSPORT"),
    "dta": ("Stata", rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01"),
    "sas7bdat": ("SAS", rb"\x00{12}\xc2\xea\x81\x60"),
    "xport": ("SAS", rb"HEADER RECORD\*{7}LIB"),
}
"""By the suffix of pyreadstat's function: the program's name, and the file's signature."""
_TYPES_BY_MEASURE: dict[str, ColumnType] = {"nominal": "nominal", "ordinal": "ordinal"}
_NONRESPONSE_PATTERN = re.compile(
    r"(?i)refus|missing|unknown|declin|skip|inapp|prefer not|(don.?t|do not|not) know"
    r"|no (answer|response|data)|not (appl|asked|answered|ascert|avail|stated|recorded|done)"
    r"|^(dk|rf|na|n/a|iap)\b|keine angabe|wei(ß|ss) nicht"
)
_STATA_DATE_FORMAT_PATTERN = re.compile(r"%-?(t[cC](?!HH)|t?d)")
_MAX_SCALE_POINTS = 11


def detect_statistical_format(data: bytes) -> str | None:
    matches = (name for name, (_, pattern) in _FORMATS.items() if re.match(pattern, data, re.S))
    return next(matches, None)


def read_statistical_file(
    data: bytes, file_format: str, catalog: bytes | None, options: ReadOptions, limits: Limits
) -> RawTable:
    """`catalog` is the .sas7bcat file that holds the value labels of a SAS data set."""
    program = _FORMATS[file_format][0]
    max_shape = limits.max_rows, limits.max_columns, limits.max_cells
    arguments = data, file_format, catalog, options.encoding, max_shape
    try:
        frame, metadata = run_isolated(_SCRIPT_PATH, arguments, 2 * limits.max_unpacked_bytes)
    except MemoryError:
        detail = f"the {program} file needs too much memory; save fewer rows or columns"
        raise InputError("table_too_large", detail) from None
    except ParserError as error:
        raise InputError("unreadable_file", f"the {program} file cannot be read: {error}") from None
    limits.check_shape(metadata["number_rows"] or 0, metadata["number_columns"])
    names, declared_types = list(frame.columns), dict(options.parse_declared_types())
    limits.check_unpacked_size(int(frame.memory_usage(index=False).sum()))
    columns, column_metadata = [], {}
    for name, rules in zip(names, resolve_missing_rules(names, options), strict=True):
        series, notes = _mask_declared_missing(frame[name], metadata, rules)
        use_labels = declared_types.get(name) != "continuous"
        cells, declared = _convert_column(series, metadata, use_labels)
        columns.append(cells)
        column_metadata[name] = declared._replace(notes=notes)
    return build_raw_table(names, columns)._replace(metadata=column_metadata)


def _mask_declared_missing(
    series: pd.Series, metadata: Mapping[str, Any], rules: MissingRules
) -> tuple[pd.Series, list[ColumnNote]]:
    """Mask user-missing values, and codes that are labelled as nonresponse, such as 9 = Refused."""
    labels = metadata["variable_value_labels"].get(series.name, {})
    tags = metadata["missing_user_values"].get(series.name, [])
    codes = [
        code
        for code, label in labels.items()
        if (code in CONVENTIONAL_CODES and _NONRESPONSE_PATTERN.search(label))
        or (not isinstance(code, str) and code in rules.listed_numbers)
    ]
    is_missing = series.isin(tags + codes)
    for bounds in metadata["missing_ranges"].get(series.name, []):
        if bounds["lo"] == bounds["hi"]:
            is_missing |= series == bounds["lo"]
        else:
            is_missing |= series.between(bounds["lo"], bounds["hi"])
    is_missing &= ~series.isin([*rules.kept_numbers, *rules.kept_tokens]) | series.isin(tags)
    if not is_missing.any():
        return series, []
    spellings = sorted(
        f".{code}" if code in tags else format_label(code) for code in series[is_missing].unique()
    )
    text = f"read {quote_values(spellings)} as missing, by the file's own codes and labels."
    text += " Set not_missing to keep such a number."
    return series.mask(is_missing).infer_objects(), [ColumnNote(code="declared_missing", text=text)]


def _convert_column(
    series: pd.Series, metadata: Mapping[str, Any], use_labels: bool
) -> tuple[pa.Array, ColumnMetadata]:
    """Return labels if the value labels name the column's categories, and otherwise its values."""
    name = series.name
    labels = metadata["variable_value_labels"].get(name, {}) if use_labels else {}
    column_type = _TYPES_BY_MEASURE.get(metadata["variable_measure"].get(name))
    values = sorted(series.dropna().unique()) if labels else []
    if any(value in labels for value in values):
        is_labelled = [value in labels for value in values]
        is_short = len(values) <= _MAX_SCALE_POINTS
        # A rating scale with labels at its ends. SPSS declares any few integers nominal.
        is_anchored = is_short and is_labelled[0] and is_labelled[-1] and sum(is_labelled) <= 3
        if (
            all(is_labelled)
            or isinstance(values[0], str)
            or (column_type == "nominal" and is_short and not is_anchored)
        ):
            strings = [labels.get(value) or format_label(value) for value in values]
            indices = pd.Index(values).get_indexer(pd.Index(series))
            cells = pa.DictionaryArray.from_arrays(
                pa.array(indices, mask=indices < 0), strings, ordered=column_type == "ordinal"
            )
            return cells, ColumnMetadata()
        if is_anchored:
            column_type = "ordinal"
    if metadata["readstat_variable_types"][name] == "float" and series.dtype.kind == "f":
        series = series.astype("float32")
    # pyreadstat converts only the commonest of Stata's date formats.
    is_date = _STATA_DATE_FORMAT_PATTERN.match(metadata["original_variable_types"][name] or "")
    return convert_series(series), ColumnMetadata(column_type, "date" if is_date else None)
