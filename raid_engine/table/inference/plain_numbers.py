"""The fast path for a column of plain numbers, which needs none of the rules for text."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.table.text import (
    TYPED_DECIMAL_POINT,
    concatenate_bytes,
    get_offsets,
    match_pattern,
    match_tokens,
)

DIGIT_CODE_PATTERN = r"^(0\d\d+|\d{17,})$"
"""Digit strings that a float would alter: leading zeros, or more than 16 digits."""
_DECIMAL_SEPARATOR_NAMES = {".": "point", ",": "comma", TYPED_DECIMAL_POINT: "typed"}
_UNAMBIGUOUS_DECIMAL_PATTERN = re.compile(r"[.,](\d\d?|\d{4,})\b|\b(0|\d{4,})[.,]|[.,]\d+[eE]")
"""A point or comma that cannot be a thousands separator."""
_PLAIN_NUMBER_PATTERN = re.compile(rf"[-+]?[\d.,{TYPED_DECIMAL_POINT}]+([eE][-+]?\d+)?")
_SAMPLE_SIZE = 50


class PlainNumbers(NamedTuple):
    values: Floats | Ints
    """Shape (n,): float64 with NaN where missing, or int8 if no cell is missing."""
    decimal_separators: set[str]
    missing_tokens: list[str]
    """The spellings of missing that occur in the column."""


def parse_plain_numbers(cells: pa.Array, missing_tokens: frozenset[str]) -> PlainNumbers | None:
    """Return the numbers of a column that a cast can parse, or None."""
    if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
        return PlainNumbers(cells.to_numpy(zero_copy_only=False), set(), [])
    if not pa.types.is_string(cells.type):
        return None
    buffer = concatenate_bytes(cells)
    if len(buffer) == len(cells) and buffer.isdigit() and np.diff(get_offsets(cells)).all():
        return PlainNumbers(np.frombuffer(buffer, np.int8) - ord("0"), set(), [])
    separators = [char for char in _DECIMAL_SEPARATOR_NAMES if char.encode() in buffer]
    if len(separators) > 1:
        return None
    # A failing cast is slow, so the first cells decide whether to try one.
    sample = cells[:_SAMPLE_SIZE].to_numpy(zero_copy_only=False).tolist()
    observed = [cell for cell in sample if cell is not None and cell not in missing_tokens]
    if not all(map(_PLAIN_NUMBER_PATTERN.fullmatch, observed)):
        return None
    names = {_DECIMAL_SEPARATOR_NAMES[char] for char in separators if char != TYPED_DECIMAL_POINT}
    if names and not _UNAMBIGUOUS_DECIMAL_PATTERN.search(" ".join(observed)):
        return None
    values = _cast_to_floats(cells, separators) if len(observed) == len(sample) else None
    if values is None:
        masked_cells = pc.if_else(match_tokens(cells, missing_tokens), None, cells)
        values = _cast_to_floats(masked_cells, separators)
    if values is None or (not separators and _has_digit_codes(cells)):
        return None
    is_missing = np.isnan(values)
    tokens = cells.filter(is_missing).unique().drop_null().to_pylist() if is_missing.any() else []
    return PlainNumbers(values, names, tokens)


def _has_digit_codes(cells: pa.Array) -> bool:
    offsets = get_offsets(cells)
    lengths = np.diff(offsets)
    first_bytes = np.frombuffer(cells.buffers()[2] or b"", np.uint8)[offsets[:-1][lengths > 2]]
    may_have_codes = lengths.max() > 16 or (first_bytes == ord("0")).any()
    return bool(may_have_codes and match_pattern(cells.drop_null(), DIGIT_CODE_PATTERN).any())


def _cast_to_floats(cells: pa.Array, separators: list[str]) -> Floats | None:
    if separators == [","]:
        # Same length, so the offsets stay valid; far faster than pc.replace_substring.
        offsets = get_offsets(cells)
        data = pa.py_buffer(concatenate_bytes(cells).replace(b",", b"."))
        validity = pa.array(np.asarray(cells.is_valid())).buffers()[1] if cells.null_count else None
        buffers = [validity, pa.py_buffer(offsets - offsets[0]), data]
        cells = pa.Array.from_buffers(pa.string(), len(cells), buffers)
    elif separators == [TYPED_DECIMAL_POINT]:
        cells = pc.replace_substring(cells, TYPED_DECIMAL_POINT, ".")
    try:
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
