"""Detecting summary, heading and footer rows. Every row is identified by its 1-based number."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.table.inference.number_parsing import parse_numbers
from raid_engine.table.inference.plain_numbers import parse_plain_numbers
from raid_engine.table.structure.header import HeaderSample, is_number_like
from raid_engine.table.structure.raw_table import CellGrid, Row, find_nonblank_rows
from raid_engine.table.text import (
    EMPTY_TOKENS,
    MISSING_TOKENS,
    concatenate_bytes,
    match_pattern,
    normalize_text,
)

_MAX_FOOTER_ROWS = 30
_MAX_LABEL_COLUMNS = 3
_MAX_SUMMED_COLUMNS = 5
_NON_LABEL_BYTES = b"0123456789.,+-eENA"
_STATISTIC_PATTERN = (
    r"(sub|zwischen)?-?(totals?|totale|sum|summe|somme|suma)|gesamt|(gesamt)?ergebnis|mean|average"
    r"|avg|mittelwert|moyenne|promedio|median|min(imum)?|max(imum)?|count|s\.?d|sem|std"
    r"|st(d|andard)?\.? ?dev(iation)?"
)
_SUMMARY_LABEL_PATTERN = rf"(?i)^(.+ )?({_STATISTIC_PATTERN})[.:]?( .+)?$"
"""Matches Total, Group A Total and Mean (SD)."""
_STATISTIC_LABEL_PATTERN = re.compile(rf"(?i)(grand |overall )?({_STATISTIC_PATTERN})\W*(\(.*\))?")


def find_summary_rows(grid: CellGrid, data_rows: Ints, sample: HeaderSample) -> Ints:
    """Return the rows of subtotals and other statistics, but not of a category named Total."""
    summary_rows = data_rows[:0]
    for index, cells in enumerate(grid.columns[:_MAX_LABEL_COLUMNS]):
        # A column of plain numbers skips the slow pattern.
        if not concatenate_bytes(cells[data_rows[0] - 1 :]).translate(None, _NON_LABEL_BYTES):
            continue
        rows = data_rows[match_pattern(cells, _SUMMARY_LABEL_PATTERN)[data_rows - 1]]
        other_text_columns = [
            grid.columns[other] for other in sample.text_column_indices if other != index
        ]
        rows = _exclude_category_rows(rows, cells, other_text_columns) if len(rows) else rows
        if not 0 < len(rows) < len(data_rows) / 2:
            continue
        is_evident_from_text = other_text_columns or (
            index == 0 and index in sample.numeric_column_indices
        )
        preceding_rows = data_rows[data_rows < rows[0]]
        if is_evident_from_text or any(
            _is_aggregate_row(grid, np.append(preceding_rows, row), allow_mean=True)
            for row in rows[:3]
        ):
            summary_rows = np.union1d(summary_rows, rows)
    return summary_rows


def find_heading_rows(grid: CellGrid, data_rows: Ints, sample: HeaderSample) -> Ints:
    """Return the rows, such as Cohort 2, whose only cell occurs in no data row of its column."""
    if len(grid.columns) < 3 or sample.has_row_names:
        return data_rows[:0]
    has_other_cells = find_nonblank_rows(grid.columns[1:], len(grid.columns[0]), EMPTY_TOKENS)
    single_cell_rows = data_rows[~has_other_cells[data_rows - 1]]
    if not 0 < len(single_cell_rows) < len(data_rows) / 3:
        return data_rows[:0]
    strings = normalize_text(grid.columns[0].take(single_cell_rows - 1))
    other_rows = np.setdiff1d(data_rows, single_cell_rows)
    data_labels = normalize_text(grid.columns[0].take(other_rows - 1))
    is_data_label = pc.is_in(strings, data_labels).to_numpy(zero_copy_only=False)
    return single_cell_rows[~is_data_label & ~parse_numbers(strings).is_parsed]


def find_footer_rows(grid: CellGrid, data_rows: Ints, sample: HeaderSample) -> Ints:
    """Return the trailing rows that hold statistics or comments."""
    end = len(data_rows)
    for row in reversed(grid.get_rows(data_rows[1:][-_MAX_FOOTER_ROWS:]).values()):
        follows_empty_row = data_rows[end - 1] > data_rows[end - 2] + 1
        if not _is_footer_row(grid, row, sample) and not (
            all(is_number_like(cell) for cell in row if cell)
            and _is_aggregate_row(
                grid, data_rows[:end], allow_mean=follows_empty_row and not all(row)
            )
        ):
            break
        end -= 1
    return data_rows[end:]


def _exclude_category_rows(rows: Ints, cells: pa.Array, other_text_columns: list[pa.Array]) -> Ints:
    """Keep the rows whose label never occurs in consecutive rows or with other text cells."""
    labels = cells.take(rows - 1).dictionary_encode()
    codes = labels.indices.to_numpy()
    is_category = find_nonblank_rows(
        [other.take(rows - 1) for other in other_text_columns], len(rows), EMPTY_TOKENS
    )
    is_category[1:] |= (np.diff(rows) == 1) & (np.diff(codes) == 0)
    is_category |= match_pattern(labels.dictionary, r"^\s*[\d.,]+ ?min")[codes]
    return rows[~np.isin(codes, codes[is_category])]


def _is_footer_row(grid: CellGrid, row: Row, sample: HeaderSample) -> bool:
    """Return whether `row` is a named statistic or a comment, with text that no other row has."""
    observed_cells = {index: cell for index, cell in enumerate(row) if cell not in MISSING_TOKENS}
    strings = {index: cell for index, cell in observed_cells.items() if not is_number_like(cell)}
    if not strings or any(
        _is_repeated(grid.columns[index], string) for index, string in strings.items()
    ):
        return False
    if any(row[index] and index not in strings for index in sample.numeric_column_indices):
        string, *other_strings = set(strings.values())
        is_count = string.lower() == "n" and not all(row)
        return not other_strings and (
            is_count or _STATISTIC_LABEL_PATTERN.fullmatch(string) is not None
        )
    return not all(row) and (len(sample.numeric_column_indices) > 0 or len(strings) == 1)


def _is_repeated(cells: pa.Array, string: str) -> bool:
    return bool(pc.sum(pc.equal(cells, string)).as_py() > 1)


def _is_aggregate_row(grid: CellGrid, rows: Ints, allow_mean: bool) -> bool:
    """Return whether the last row holds the column sums (or means) of the preceding rows."""
    [last_row] = grid.get_rows(rows[-1:]).values()
    numeric_indices = [index for index, cell in enumerate(last_row) if is_number_like(cell)]
    return bool(numeric_indices) and all(
        _ends_with_aggregate(grid.columns[index].take(rows - 1), allow_mean)
        for index in numeric_indices[:_MAX_SUMMED_COLUMNS]
    )


def _ends_with_aggregate(cells: pa.Array, allow_mean: bool) -> bool:
    for values in _parse_candidate_values(cells):
        values = values / 2**32  # Avoids overflow.
        terms, last_value = values[:-1][np.isfinite(values[:-1])], values[-1]
        if np.count_nonzero(terms) < (2 if allow_mean else 4):
            continue
        if abs(terms.sum() - last_value) < abs(last_value) / 1000:
            return True
        if allow_mean and abs(terms.mean() - last_value) < terms.std() / 20:
            return True
    return False


def _parse_candidate_values(cells: pa.Array) -> list[Floats]:
    """Return the cells as numbers, once for each decimal separator that they may have."""
    if plain_numbers := parse_plain_numbers(cells, MISSING_TOKENS):
        return [plain_numbers.values.astype(np.float64, copy=False)]
    encoded = cells.dictionary_encode()
    parsed = parse_numbers(normalize_text(encoded.dictionary))
    return [parsed.get_values(separator)[encoded.indices] for separator in ("point", "comma")]
