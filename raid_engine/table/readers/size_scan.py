"""Rejecting a file that is past a limit in constant memory, before it is unpacked or parsed.

The scan counts structural characters outside quotes, which bounds a text table's shape from below.
The readers apply the limits exactly.
"""

import re
from collections import Counter
from typing import IO

import numpy as np

from raid_engine.errors import InputError
from raid_engine.table.options import MIN_WIDE_COLUMNS, Limits, weigh_cells
from raid_engine.table.structure.orientation import SAMPLE_COLUMN_COUNT

_CHUNK_BYTES = 1 << 20
_LOOKAHEAD_OFFSET = 1 << 28
"""Here the rest of a packed stream is measured first, several times faster than by a scan."""
_MAX_UNDELIMITED_BYTES = 1 << 26
_SEPARATORS = ",;\t|"
_MAX_GENOTYPE_BYTES = 5
"""For each cell of a genotype table: 1.0, its separator, and a share of the other columns."""
_MARGIN = 100_000
"""Allows for what is counted but is not data, such as titles and fields beside JSON records."""


def scan_size(stream: IO[bytes], limits: Limits, *, is_packed: bool) -> None:
    """Read and rewind `stream`. Raises InputError as soon as it is past one of `limits`."""
    head = stream.read(4096)
    stream.seek(0)
    is_binary = re.search(rb"[\x00-\x08]", head.rstrip(b"\0")) is not None
    is_json = (
        re.match(rb'(\xef\xbb\xbf)?\s*(\[\s*([\[{]|[\d"][^\]\n]*\Z)|\{\s*["}])', head) is not None
    )
    counts, is_quoted, remainder = Counter[str](), False, b""
    undelimited_size = 0
    while chunk := stream.read(_CHUNK_BYTES):
        if is_packed:
            limits.check_unpacked_size(stream.tell())
            if stream.tell() == _LOOKAHEAD_OFFSET and not is_binary:
                limits.check_unpacked_size(stream.seek(limits.max_unpacked_bytes + 1))
                stream.seek(_LOOKAHEAD_OFFSET)
        if is_binary:
            continue
        has_delimiter = any(code in chunk for code in b"\n\r" + _SEPARATORS.encode())
        undelimited_size = 0 if has_delimiter else undelimited_size + len(chunk)
        if undelimited_size > _MAX_UNDELIMITED_BYTES:
            detail = (
                f"the file has over {_MAX_UNDELIMITED_BYTES:,} bytes in one cell, so it is no table"
            )
            raise InputError("table_too_large", detail)
        if is_json:  # Remove escapes. A backslash that ends the chunk escapes the next one's start.
            chunk = (remainder + chunk).replace(b"\\\\", b"").replace(b'\\"', b"")
            remainder = b"\\" if chunk.endswith(b"\\") else b""
        codes = np.frombuffer(chunk, np.uint8)
        if is_quoted or b'"' in chunk:
            is_inside = np.logical_xor.accumulate(codes == ord('"')) ^ is_quoted
            codes, is_quoted = codes * ~is_inside, is_quoted != chunk.count(b'"') % 2
        for char in "{[:," if is_json else "\n\r" + _SEPARATORS:
            counts[char] += int(np.count_nonzero(codes == ord(char)))
        if is_json:
            _check_json_counts(counts, limits)
        else:
            _check_delimited_counts(counts, stream.tell(), limits)
    stream.seek(0)


def _check_json_counts(counts: Counter[str], limits: Limits) -> None:
    _check_counts(counts["{"], counts[":"], limits)
    # Among records, every comma precedes a key or a record.
    if counts[","] + counts["["] > counts[":"] + counts["{"] + 10 * _MARGIN:
        detail = "JSON must be a list of records with one value in each cell, not lists of values"
        raise InputError("invalid_records", detail)


def _check_delimited_counts(counts: Counter[str], byte_count: int, limits: Limits) -> None:
    row_count = max(counts["\n"], counts["\r"])
    # The separator is one of the characters that occur about once in each row, or more.
    separator_counts = [counts[char] for char in _SEPARATORS if 2 * counts[char] > row_count]
    cell_count = min(separator_counts, default=0) + row_count
    compact_count = 0
    if cell_count >= max(MIN_WIDE_COLUMNS * row_count, byte_count / _MAX_GENOTYPE_BYTES):
        compact_count = cell_count - SAMPLE_COLUMN_COUNT * row_count
    _check_counts(row_count, cell_count, limits, compact_count)


def _check_counts(row_count: int, cell_count: int, limits: Limits, compact_count: int = 0) -> None:
    for count, max_count, unit in (
        (row_count - _MARGIN, limits.max_rows, "rows"),
        ((cell_count - _MARGIN) // (row_count + 1), limits.max_columns, "columns"),
        (weigh_cells(cell_count, compact_count) - _MARGIN, limits.max_cells, "cells"),
    ):
        if count > max_count:
            detail = f"the table has over {max_count:,} {unit}, the most that are read"
            raise InputError("table_too_large", detail)
