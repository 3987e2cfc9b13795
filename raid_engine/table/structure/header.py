"""Distinguishing the header row from the titles above it and the data below it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from raid_engine.errors import InputError
from raid_engine.table.structure.raw_table import Row
from raid_engine.table.text import MISSING_TOKENS, TYPED_DECIMAL_POINT, quote_values

_NUMBER_LIKE_PATTERN = re.compile(
    rf"[-+−<>≤≥=($€£ ]*[.,]?\d[\d.,' {TYPED_DECIMAL_POINT}/:-]*([eE][-+]?\d+)?( ?\S+)?"
)
_PLAIN_NUMBER_PATTERN = re.compile(rf"[-+<>]?[\d.,{TYPED_DECIMAL_POINT}]+([eE][-+]?\d+)?")
_UNIT_PATTERN = re.compile(
    r"[(\[].*[)\]]|.*[/%°µμ^²³$€£].*|[kcdmnpu]?(g|l|m|s|mol|pa|hz|v|j|cal)|mmhg|bpm|i?u|ppm|fl|[cf]"
    r"|(year|yr|month|week|day|hour|hr|min|minute|sec|second|unit|count|point|score)s?|[ydhn-]"
    r"|a\.?u\.?|percent|ratio|usd|eur",
    re.IGNORECASE,
)
_TYPICAL_ROWS_BEFORE_STOP = 5
_TESTED_CELL_COUNT = 10_000


def is_number_like(cell: str) -> bool:
    return len(cell) < 64 and _NUMBER_LIKE_PATTERN.fullmatch(cell) is not None


def is_unit(cell: str) -> bool:
    return _UNIT_PATTERN.fullmatch(cell) is not None


@dataclass(frozen=True)
class HeaderSample:
    """The first non-empty rows of a file, with statistics of each column in them."""

    rows: dict[int, Row]
    """Keyed by 1-based row number."""
    value_counts: list[Counter[str]]
    is_numeric: list[bool]
    """For each column, whether most of its cells in the last rows of the sample are numbers."""
    text_column_indices: list[int]
    """The columns that are mostly filled and not numeric."""
    has_row_names: bool
    """Whether the first column is text with over 90% distinct values."""

    @property
    def numeric_column_indices(self) -> list[int]:
        return [index for index, is_numeric in enumerate(self.is_numeric) if is_numeric]


def build_header_sample(rows: dict[int, Row]) -> HeaderSample:
    cells = list(rows.values())
    tested_row_count = min(20, max(5, _TESTED_CELL_COUNT // len(cells[0])))
    last_rows = cells[max(len(cells) // 2, len(cells) - tested_row_count) :]
    observed = [
        [cell for cell in column if cell not in MISSING_TOKENS]
        for column in zip(*last_rows, strict=True)
    ]
    is_numeric = [_is_majority([is_number_like(cell) for cell in column]) for column in observed]
    first_cells = [row[0] for row in cells if row[0] not in MISSING_TOKENS]
    return HeaderSample(
        rows=rows,
        value_counts=[Counter(column) for column in zip(*cells, strict=True)],
        is_numeric=is_numeric,
        text_column_indices=[
            index
            for index, column in enumerate(observed)
            if not is_numeric[index] and 2 * len(column) > len(last_rows)
        ],
        has_row_names=not is_numeric[0] and 10 * len(set(first_cells)) > 9 * len(first_cells),
    )


def find_header_row(sample: HeaderSample) -> int:
    """Return the number of the row, above the data, with most distinct and atypical cells."""
    row_numbers = list(sample.rows)
    best_number, best_score, typical_row_count = row_numbers[0], -1, 0
    for previous_number, number in pairwise([0, *row_numbers]):
        row = sample.rows[number]
        if sample.has_row_names and len(row) > 1:
            row = ["", *row[1:]]  # A row name is as atypical as a column name.
        is_typical = _find_typical_cells(sample, row)
        score = len(set(row) - {""}) + is_typical.count(False)
        # Export metadata can be as wide as the table, but an empty row separates the two.
        if score > best_score or (score == best_score and number > previous_number + 1):
            best_number, best_score = number, score
        is_typical_row = len(is_typical) > 1 and _is_majority(is_typical)
        typical_row_count = typical_row_count + 1 if is_typical_row else 0
        if typical_row_count == _TYPICAL_ROWS_BEFORE_STOP:
            break
    if _is_data_row(sample, sample.rows[best_number]):
        cells = quote_values(sample.rows[best_number], 4)
        raise InputError(
            "no_header",
            f"row {best_number} looks like data, not column names ({cells}); set header_row to"
            f" {best_number} if they are names, or to 0 if the file has none",
        )
    return best_number


def is_units_row(sample: HeaderSample, row: Row) -> bool:
    cells = _select_numeric_column_cells(sample, row)
    return (
        not any(_find_typical_cells(sample, row))
        and len(cells) > 0
        and 2 * sum(map(is_unit, cells)) >= len(cells)
    )


def is_description_row(sample: HeaderSample, row: Row) -> bool:
    """Return whether `row` describes each column in a phrase, as a survey's questions do."""
    cells = [cell for cell in row if cell]
    # A row of phrases is no exception in a table of free text.
    structured_count = sum(
        is_numeric or 2 * len(counts) <= len(sample.rows)
        for is_numeric, counts in zip(sample.is_numeric, sample.value_counts, strict=True)
    )
    min_space_count = 1 if len(_select_numeric_column_cells(sample, row)) > 1 else 2
    phrase_count = sum(cell.count(" ") >= min_space_count for cell in cells)
    return (
        not any(_find_typical_cells(sample, row))
        and 2 * len(set(cells)) > len(row) > 1
        and 3 * phrase_count > len(cells)
        and 2 * structured_count >= len(row)
    )


def merge_header_rows(sample: HeaderSample, upper: Row, lower: Row) -> list[str] | None:
    """Return the names of a two-row header, or None if these rows are not one.

    The upper row names groups of columns, and the lower row the columns within each group. A name
    is prefixed with its group only if it is a number, or would be repeated.
    """
    if sum(map(bool, upper)) < 2 or (all(upper) and len(set(upper)) == len(upper) and all(lower)):
        return None
    groups = list(upper)
    for index in range(1, len(groups)):
        groups[index] = groups[index] or groups[index - 1]
    names = [name or group for group, name in zip(upper, lower, strict=True)]
    counts = Counter(names)
    names = [
        f"{group} {name}"
        if is_lower and name != group and (counts[name] > 1 or is_number_like(name))
        else name
        for group, name, is_lower in zip(groups, names, lower, strict=True)
    ]
    # An empty cell below a name whose column is otherwise complete cannot be data.
    has_spanning_name = any(
        group and not name and value_counts[""] == 1
        for group, name, value_counts in zip(upper, lower, sample.value_counts, strict=True)
    )
    fills_every_gap = all(
        bool(name) == (not group or not following)
        for group, following, name in zip(upper, [*upper[1:], "end"], lower, strict=True)
    )
    if any(_find_typical_cells(sample, lower)) and not (has_spanning_name and fills_every_gap):
        return None
    # Each row alone must be deficient; the first column may hold unnamed row names.
    name_count = len(set(names) - {""})
    upper_count = len({upper[0] or names[0], *upper[1:]} - {""})
    is_unique = name_count == sum(map(bool, names))
    return names if is_unique and name_count > max(upper_count, len(set(lower) - {""})) else None


def _is_data_row(sample: HeaderSample, row: Row) -> bool:
    cells = _select_numeric_column_cells(sample, row)
    if not cells or not all(map(_PLAIN_NUMBER_PATTERN.fullmatch, cells)):
        return False
    for cell, is_numeric, counts in zip(row, sample.is_numeric, sample.value_counts, strict=True):
        if not is_numeric and counts[cell] == 1 and 5 * len(counts) <= len(sample.rows):
            return False  # The column is categorical, and this cell is none of its levels.
    # Consecutive integers, such as years or a DataFrame's default labels, are column names.
    integers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 9]
    is_consecutive = len(integers) == len(cells) > 2 and all(
        current == previous + 1 for previous, current in pairwise(integers)
    )
    return not is_consecutive


def _select_numeric_column_cells(sample: HeaderSample, row: Row) -> list[str]:
    pairs = zip(row, sample.is_numeric, strict=True)
    return [cell for cell, is_numeric in pairs if is_numeric and cell not in MISSING_TOKENS]


def _find_typical_cells(sample: HeaderSample, row: Row) -> list[bool]:
    """Flag each non-missing cell that is a number in a numeric column, or a repeated label."""
    return [
        is_number_like(cell) if is_numeric else counts[cell] > 2
        for cell, is_numeric, counts in zip(
            row, sample.is_numeric, sample.value_counts, strict=True
        )
        if cell not in MISSING_TOKENS
    ]


def _is_majority(flags: Sequence[bool]) -> bool:
    return 2 * sum(flags) > len(flags)
