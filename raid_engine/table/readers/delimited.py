"""Reading delimited text, such as CSV and TSV."""

import csv
import io
import re
from collections import Counter
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from raid_engine.errors import InputError
from raid_engine.schema import Note
from raid_engine.table.options import Limits, ReadOptions
from raid_engine.table.readers.genotype_text import merge_genotype_columns, split_genotype_text
from raid_engine.table.structure.data_region import extract_table
from raid_engine.table.structure.raw_table import CellGrid, RawTable, build_dropped_rows_note
from raid_engine.table.text import find_first_true, match_pattern

_SEPARATORS = ",;\t|"
_SAMPLE_LINES, _MIN_SAMPLE_LINES = 200, 3
_SAMPLE_CHARACTERS = 1 << 20
_SCORED_CHARACTERS = 1 << 15
_NARROW_BLOCK_BYTES, _WIDE_BLOCK_BYTES = 1 << 22, 1 << 24
"""A small block fits the cache, but Arrow allocates an array per column in every block."""


def read_delimited(text: str, options: ReadOptions, limits: Limits) -> RawTable:
    sample_size = max(_SAMPLE_CHARACTERS, _MIN_SAMPLE_LINES * text.find("\n"))
    sample = "".join(islice(io.StringIO(text[:sample_size], newline=None), _SAMPLE_LINES))
    separator = options.separator or _detect_separator(sample)
    if separator == " " and "  " in sample and '"' not in sample:
        sample, text = (re.sub(r"(?m)^ +| +(?= |\r|$)", "", part) for part in (sample, text))
    try:
        column_count = _estimate_column_count(sample, separator)
        limits.check_shape(1, column_count)
        genotype_table = _read_genotype_table(text, separator, options, limits)
        return genotype_table or _read_string_table(text, separator, column_count, options, limits)
    except csv.Error, pa.ArrowInvalid:
        detail = "the file has a line or a quoted cell that never ends; look for a stray quote"
        raise InputError("unreadable_file", detail) from None


def _read_genotype_table(
    text: str, separator: str, options: ReadOptions, limits: Limits
) -> RawTable | None:
    """Return None unless `text` is a plain, wide table of mostly genotypes."""
    if options.transpose or options.not_missing:
        return None
    if (split := split_genotype_text(text, separator, limits)) is None:
        return None
    column_count = int(split.is_text.sum())
    text_table = _read_string_table(split.text, separator, column_count, options, limits)
    return merge_genotype_columns(split, text_table)


def _read_string_table(
    text: str, separator: str, column_count: int, options: ReadOptions, limits: Limits
) -> RawTable:
    grid, notes = _parse_grid(text.encode(), separator, column_count, limits)
    if '"' in text:
        _check_quotes(grid, separator, column_count)
    # In unquoted comma-separated text, an extra cell is more likely a decimal comma.
    grid = replace(grid, may_have_row_names=separator != "," or text.startswith('"'))
    raw_table = extract_table(grid, options, limits)
    return raw_table._replace(notes=[*notes, *raw_table.notes], point_is_decimal=separator != ";")


def _detect_separator(sample: str) -> str:
    if declared := re.match(r'"?sep=([\t!#-/:-@|])"?\n', sample, re.IGNORECASE):
        return declared[1]
    lines = sample.replace("\0", "").splitlines()
    # A space is common inside cells, so it separates them only if nothing else does.
    for separators in _SEPARATORS, " ":
        candidates = [
            char for char in separators if 2 * sum(char in line for line in lines) > len(lines)
        ]
        candidates = candidates or [char for char in separators if char != " " and char in sample]
        if len(candidates) > 1:
            return _select_most_consistent(candidates, lines)
        if candidates:
            return candidates[0]
    return ","


def _select_most_consistent(separators: list[str], lines: list[str]) -> str:
    from clevercsv.consistency import ConsistencyDetector
    from clevercsv.dialect import SimpleDialect

    scored_lines = lines[: max(4, _SCORED_CHARACTERS // max(map(len, lines)))]
    dialects = [SimpleDialect(char, '"', "") for char in separators]
    scores = ConsistencyDetector().compute_consistency_scores("\n".join(scored_lines), dialects)
    return str(max(dialects, key=lambda dialect: scores[dialect].Q or 0).delimiter)


def _estimate_column_count(sample: str, separator: str) -> int:
    length_counts = Counter(
        len(row) for row in csv.reader(io.StringIO(sample), delimiter=separator)
    )
    return max(1, max(length_counts, key=lambda length: length * length_counts[length], default=1))


def _parse_grid(
    data: bytes, separator: str, column_count: int, limits: Limits
) -> tuple[CellGrid, list[Note]]:
    """Parse rows of `column_count` cells with Arrow, and the other rows with `csv`."""
    ragged_lines: dict[int, str] = {}

    def defer_ragged_row(row: Any) -> str:
        ragged_lines[row.number] = row.text
        return "skip" if len(ragged_lines) <= limits.max_rows else "error"

    names = [str(index) for index in range(column_count)]
    block_size = _NARROW_BLOCK_BYTES if column_count <= 2_000 else _WIDE_BLOCK_BYTES
    reader = pyarrow.csv.open_csv(
        pa.BufferReader(data),
        # Arrow reports row numbers only when it is single-threaded.
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=block_size),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=defer_ragged_row,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    batches, row_count = [], 0
    for batch in reader:
        batches.append(batch)
        row_count += len(batch)
        limits.check_shape(row_count - 1, column_count)
    columns = pa.Table.from_batches(batches, reader.schema).columns
    batches.clear()
    for index in range(column_count):  # In place, so that each column's chunks are freed at once.
        columns[index] = columns[index].combine_chunks()
    if ragged_lines:
        return _insert_ragged_rows(columns, ragged_lines, separator, limits)
    return CellGrid(columns), []


def _insert_ragged_rows(
    columns: list[pa.Array], lines: dict[int, str], separator: str, limits: Limits
) -> tuple[CellGrid, list[Note]]:
    comment_pattern = re.compile(rf"#[ #]|```|#[^{re.escape(separator)}]*$")
    comment_rows = [number for number, line in lines.items() if comment_pattern.match(line)]
    lines = lines | dict.fromkeys(comment_rows, "")
    rows = [
        next(csv.reader([line], delimiter=separator, skipinitialspace=separator != " "))
        for line in lines.values()
    ]
    regular_count, column_count = len(columns[0]), max(len(columns), *map(len, rows))
    limits.check_shape(regular_count + len(rows) - 1, column_count)
    is_ragged = np.zeros(regular_count + len(rows), bool)
    is_ragged[np.array(list(lines)) - 1] = True
    order = np.argsort(np.argsort(is_ragged, kind="stable"))
    row_lengths = np.append(np.full(regular_count, len(columns)), [len(row) for row in rows])[order]
    padded = columns + [pa.repeat("", regular_count)] * (column_count - len(columns))
    merged = [
        pa.concat_arrays(
            [cells, pa.array([row[index] if index < len(row) else "" for row in rows])]
        )
        for index, cells in enumerate(padded)
    ]
    notes = (
        [build_dropped_rows_note("comment_rows", comment_rows, "comments")] if comment_rows else []
    )
    return CellGrid([cells.take(order) for cells in merged], row_lengths), notes


def _check_quotes(grid: CellGrid, separator: str, column_count: int) -> None:
    """Raise InputError if a cell contains a whole row, which indicates an unclosed quote."""
    char = re.escape(separator)
    row_pattern = rf"[\r\n]([^\r\n{char}]*{char}){{{min(max(column_count - 1, 1), 100)}}}"
    for position, cells in enumerate(grid.columns, 1):
        if pc.max(pc.binary_length(cells)).as_py() < column_count:
            continue
        if (contains_row := match_pattern(cells, row_pattern)).any():
            location = f"row {find_first_true(contains_row) + 1}, column {position}"
            detail = f"{location} opens a quote that takes in the rows below it"
            raise InputError("unclosed_quote", f"{detail}; close or remove it")
