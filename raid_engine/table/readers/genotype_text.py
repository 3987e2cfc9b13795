"""Parsing the genotype columns of wide delimited text straight to int8.

A string for each cell would take five times the memory. The other columns are returned as
delimited text, so that the general reader parses them and locates the header.
"""

import csv
import io
from collections.abc import Iterator
from functools import cache
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from raid_engine.compute.array_types import Bools, Ints
from raid_engine.table.compact import MISSING_INT8, wrap_int8_columns
from raid_engine.table.inference.missing_rules import build_missing_notes
from raid_engine.table.options import MIN_WIDE_COLUMNS, Limits
from raid_engine.table.structure.orientation import SAMPLE_COLUMN_COUNT
from raid_engine.table.structure.raw_table import ColumnMetadata, RawTable
from raid_engine.table.text import normalize_strings

_BLOCK_CHARACTERS = 1 << 17
_TRANSPOSED_COLUMNS = 256
_MISSING_CODES = {"": MISSING_INT8, "NA": MISSING_INT8 + 1, ".": MISSING_INT8 + 2}
_NEWLINE = ord("\n")


class SplitText(NamedTuple):
    names: list[str]
    is_text: Bools
    """Shape (p,): the columns in `text`."""
    text: str
    """The header and the rows of the columns that are left to the general reader."""
    codes: Ints
    """Shape (n, p): small integers and `_MISSING_CODES`. Undefined in a text column."""


class _Block(NamedTuple):
    """Whole lines of text, with the position of each cell in them."""

    buffer: Ints
    starts: Ints
    """Shape (rows, p), as is `lengths`."""
    lengths: Ints


def split_genotype_text(text: str, separator: str, limits: Limits) -> SplitText | None:
    """Return None unless `text` is a header above equal rows, mostly of one- or two-digit cells."""
    header_end = text.find("\n") + 1
    if text.count(separator, 0, header_end) < MIN_WIDE_COLUMNS or "\r" in text[: header_end - 2]:
        return None
    names = next(csv.reader([text[:header_end]], delimiter=separator))
    # The first columns stay text, since the checks of the table's structure read them.
    is_text = (np.arange(len(names)) < SAMPLE_COLUMN_COUNT) | [not name for name in names]
    code_blocks, parts, row_count = [], [], 0
    for span in _iter_line_spans(text, header_end):
        if (block := _locate_cells(text[span], separator, len(names))) is None:
            return None
        codes, is_valid = _decode_cells(block, separator)
        is_text |= ~is_valid.all(axis=0)
        text_count, row_count = int(is_text.sum()), row_count + len(codes)
        if 2 * text_count > len(names):
            return None
        limits.check_shape(row_count, len(names), compact_count=len(names) - text_count)
        code_blocks.append(codes)
        parts.append((span, text_count, _select_cells(block, is_text, separator)))
    if not parts:
        return None
    output = io.StringIO()
    csv.writer(output, delimiter=separator, lineterminator="\n").writerow(compress(names, is_text))
    for span, part_text_count, part in parts:
        if part_text_count < text_count:  # A later row had text in a further column.
            block = _locate_cells(text[span], separator, len(names))
            assert block is not None
            part = _select_cells(block, is_text, separator)
        output.write(part)
    return SplitText(
        normalize_strings(names), is_text, output.getvalue(), np.concatenate(code_blocks)
    )


def merge_genotype_columns(split: SplitText, text_table: RawTable) -> RawTable | None:
    """Add the genotypes to the table of `split.text`; None unless it has that header and rows."""
    if text_table.names != list(compress(split.names, split.is_text)) or not np.array_equal(
        text_table.row_numbers, np.arange(len(split.codes)) + 2
    ):
        return None
    text_columns, columns, metadata = iter(text_table.columns), [], {}
    for name, is_text, (cells, tokens) in zip(
        split.names, split.is_text.tolist(), _iter_columns(split.codes), strict=True
    ):
        columns.append(next(text_columns) if is_text else cells)
        if tokens and not is_text:
            metadata[name] = _build_metadata(tokens)
    return text_table._replace(names=split.names, columns=columns, metadata=metadata)


def _iter_line_spans(text: str, start: int) -> Iterator[slice]:
    """Yield blocks of whole lines from `start`, without the last line's terminator."""
    end = len(text)
    while end > start and text[end - 1] in "\r\n":
        end -= 1
    while start < end:
        stop = text.find("\n", start + _BLOCK_CHARACTERS, end)
        stop = end if stop < 0 else stop
        yield slice(start, stop)
        start = stop + 1


def _locate_cells(lines: str, separator: str, column_count: int) -> _Block | None:
    """Return None unless each of `lines` has `column_count` cells. Quotes are not interpreted."""
    data = f"{lines}\n".encode()
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n")
    buffer = np.frombuffer(data + bytes(2), np.uint8)
    is_newline = buffer == _NEWLINE
    ends = np.flatnonzero(is_newline | (buffer == ord(separator)))
    if not np.array_equal(ends[column_count - 1 :: column_count], np.flatnonzero(is_newline)):
        return None
    starts = np.zeros_like(ends)
    np.add(ends[:-1], 1, out=starts[1:])
    return _Block(buffer, *(array.reshape(-1, column_count) for array in (starts, ends - starts)))


@cache
def _build_lookup_table(separator: str) -> Ints:
    """Return, for a cell's first two bytes, its int8 code and the length that it must have."""
    tokens = {str(number): number for number in range(-9, 100)} | _MISSING_CODES
    tokens |= {f"{number}.0": number for number in range(10)}
    table = np.full((256, 256, 2), -1, np.int8)
    for token, code in tokens.items():
        for terminator in separator, "\n":
            first, *others = (token + terminator).encode()
            table[others[0] if others else slice(None), first] = code, len(token)
    return table.view(np.int16).ravel()


def _decode_cells(block: _Block, separator: str) -> tuple[Ints, Bools]:
    """Return each cell's code, and whether it has one; both of shape (rows, p)."""
    buffer, starts, lengths = block
    keys = (buffer[1:].astype(np.uint16) << 8 | buffer[:-1]).take(starts)
    entries = _build_lookup_table(separator).take(keys)
    expected_lengths = entries >> 8
    is_valid = lengths == expected_lengths
    if (has_fraction := expected_lengths == 3).any():
        is_valid &= ~has_fraction | (buffer[2:].take(starts) == ord("0"))
    return entries.astype(np.int8), is_valid


def _select_cells(block: _Block, is_selected: Bools, separator: str) -> str:
    """Return the lines of `block` with only the columns in `is_selected`."""
    indices = np.flatnonzero(is_selected)
    sizes = block.lengths[:, indices].ravel() + 1
    ends = sizes.cumsum()
    shifts = np.repeat(block.starts[:, indices].ravel() - (ends - sizes), sizes)
    output = block.buffer[np.arange(ends[-1]) + shifts]
    output[ends - 1] = ord(separator)
    output[ends[len(indices) - 1 :: len(indices)] - 1] = _NEWLINE
    return output.tobytes().decode()


def _iter_columns(codes: Ints) -> Iterator[tuple[pa.Array, tuple[str, ...]]]:
    """Yield each column of `codes`, with the non-empty spellings of missing that it has."""
    tokens = list(filter(None, _MISSING_CODES))
    for start in range(0, codes.shape[1], _TRANSPOSED_COLUMNS):
        data = codes[:, start : start + _TRANSPOSED_COLUMNS].copy().T.copy()
        has_tokens = [(data == _MISSING_CODES[token]).any(axis=1).tolist() for token in tokens]
        np.putmask(data, data <= max(_MISSING_CODES.values()), MISSING_INT8)
        for cells, *flags in zip(wrap_int8_columns(data), *has_tokens, strict=True):
            yield cells, tuple(compress(tokens, flags))


@cache
def _build_metadata(missing_tokens: tuple[str, ...]) -> ColumnMetadata:
    return ColumnMetadata(notes=build_missing_notes(list(missing_tokens)))
