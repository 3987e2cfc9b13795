"""Reading SPSS, Stata and SAS files. `isolation.run_isolated` runs this file as a script."""

import datetime
import io
from functools import partial
from typing import Any

import pandas as pd
import pyreadstat


def parse_file(
    data: bytes,
    file_format: str,
    catalog: bytes | None,
    encoding: str | None,
    max_shape: tuple[int, int, int],
) -> tuple[pd.DataFrame | None, dict[str, Any]]:
    """Return the values, with user-missing codes kept, and pyreadstat's metadata as a dict.

    `max_shape` is the limit on rows, columns and cells. For a larger table the frame is None.
    """
    function = getattr(pyreadstat, f"read_{file_format}")
    if file_format != "por":
        function = partial(function, encoding=encoding)
    if file_format not in ("por", "xport"):
        function = partial(function, user_missing=True)

    def read_file(**options: Any) -> tuple[pd.DataFrame, Any]:
        return function(io.BytesIO(data), **options)

    _, metadata = read_file(metadataonly=True)
    max_rows, max_columns, max_cells = max_shape
    max_rows = min(max_rows, max_cells // max(1, metadata.number_columns))
    if metadata.number_columns > max_columns:
        return None, vars(metadata)
    # Some formats do not declare their row count. Skipping rows takes no memory.
    if not metadata.number_rows and len(read_file(row_offset=max_rows, row_limit=1)[0]):
        metadata.number_rows = max_rows + 1
    if (metadata.number_rows or 0) > max_rows:
        return None, vars(metadata)
    frame, metadata = read_file(row_limit=max_rows + 1, dates_as_pandas_datetime=True)
    if catalog:
        metadata.value_labels = pyreadstat.read_sas7bcat(io.BytesIO(catalog))[1].value_labels
        metadata.variable_value_labels = {
            name: metadata.value_labels.get(label_set, {})
            for name, label_set in metadata.variable_to_label.items()
        }
    # pyreadstat converts a duration to a time of day, which drops whole days.
    if time_names := [name for name in frame.columns if _has_times(frame[name])]:
        numbers, _ = read_file(usecols=time_names, disable_datetime_conversion=True)
        units_per_second = 1000 if file_format == "dta" else 1
        for name in time_names:
            seconds = pd.to_numeric(numbers[name], errors="coerce") / units_per_second
            if not seconds.dropna().between(0, 86_400, "left").all():
                frame[name] = seconds
    return frame, vars(metadata)


def _has_times(series: pd.Series) -> bool:
    return series.dtype == object and datetime.time in map(type, series)
