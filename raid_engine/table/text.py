"""String operations on cells: normalization, missing-value tokens and formatting."""

import re
import string
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raid_engine.compute.array_types import Bools, Ints

EMPTY_TOKENS = frozenset({""})
MISSING_TOKENS = frozenset(
    {"", ".", "./.", "?", "NA", "na", "N/A", "n/a", "N/a", "N.A.", "n.a.", "NaN", "nan", "NAN"}
    | {"NaT", "-nan", "-NaN", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN", "<null>", "(null)"}
    | {"<NA>", "NULL", "null", "Null", "\\N", "missing", "Missing", "MISSING", "#N/A", "#NA"}
    | {"#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!", "#NV", "#WERT!"}
    | {"#N/A N/A", "#¡DIV/0!", "#VALEUR!", "#¡VALOR!", "#SPILL!", "#CALC!", "(blank)"}
    | {"#GETTING_DATA", "#BLOCKED!", "#UNKNOWN!", "#FIELD!", "#CONNECT!", "#BUSY!", "#PYTHON!"}
    | {"#ERROR!"}
    | {f".{tag}" for tag in string.ascii_letters + "_"}  # Stata's and SAS's extended missing values
)
"""Matched case-sensitively, because Na is sodium."""
DASH_TOKENS = frozenset({"-", "--", "---", "–", "—"})
"""Missing, unless the column holds grades such as + and ++."""
NUMERIC_MISSING_TOKENS = frozenset(
    {"none", "na", "n.a", "unknown", "unk", "not available", "not applicable", "not measured"}
    | {"not done", "not recorded", "no data", "undefined", "*", "not tested", "not known"}
    | {"n / a", "k.a.", "..", "...", "??", "???"}
    | DASH_TOKENS
)
"""Lower-case tokens that are missing in a numeric column, but levels in a categorical one."""

TYPED_DECIMAL_POINT = "\N{DECIMAL SEPARATOR KEY SYMBOL}"
"""Replaces the point when a typed float becomes text, so it is never a thousands separator."""

_FORMULA_START_PATTERN = r"[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]"  # With full-width forms.
_ASCII_PUNCTUATION = str.maketrans("\u2013\u2014\u2018\u2019\u201c\u201d", "--''\"\"")
_NORMALIZED_BYTES = bytes(range(33, 127)).translate(None, b"'=")
_NORMALIZATION_RULES = (
    (r"\x1b\[[0-9;]*m|[\x{200b}\x{feff}\x{ad}]", ""),
    (r"[\x00-\x20\x7f-\xa0\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}]+", " "),
    (r'^ "(.*)" ?$', r"\1"),  # Quotes after a space, which the CSV parser keeps.
    (r"^ | $", ""),
    (r"^'([^']*)'$", r"\1"),
    (r"""^(?:'|=")(\d[\d.,]*)"?$""", r"\1"),  # Spreadsheet escapes for digit strings.
    (rf"^'+({_FORMULA_START_PATTERN})", r"\1"),
)


def match_pattern(strings: pa.Array, pattern: str) -> Bools:
    return pc.match_substring_regex(strings, pattern).to_numpy(zero_copy_only=False)


def match_tokens(strings: pa.Array, tokens: Iterable[str]) -> Bools:
    return pc.is_in(strings, _build_value_set(frozenset(tokens))).to_numpy(zero_copy_only=False)


@lru_cache(16)
def _build_value_set(tokens: frozenset[str]) -> pa.Array:
    return pa.array(list(tokens), pa.string())


def get_offsets(strings: pa.Array) -> Ints:
    """Return the n + 1 offsets of n strings in the array's data buffer."""
    offsets = np.frombuffer(strings.buffers()[1], np.int32)
    return offsets[strings.offset : strings.offset + len(strings) + 1]


def concatenate_bytes(strings: pa.Array) -> bytes:
    """Return the array's data buffer, which is far faster to search than each string."""
    start, end = get_offsets(strings)[[0, -1]]
    return strings.buffers()[2][start:end].to_pybytes() if end > start else b""


def normalize_text(strings: pa.Array) -> pa.Array:
    """Remove invisible characters, outer and repeated spaces, and `escape_formulas`' prefix."""
    if not concatenate_bytes(strings).translate(None, _NORMALIZED_BYTES):
        return strings
    needs_normalization = match_pattern(strings, r"^[ '=]| $|  |[^ -~]")
    if not needs_normalization.any():
        return strings
    normalized = pc.utf8_normalize(strings.filter(needs_normalization), "NFC")
    for pattern, replacement in _NORMALIZATION_RULES:
        normalized = pc.replace_substring_regex(normalized, pattern, replacement)
    return pc.replace_with_mask(strings, needs_normalization, normalized)


def normalize_strings(strings: Sequence[str]) -> list[str]:
    return normalize_text(pa.array(strings, pa.string())).to_pylist()


def restore_decimal_points(strings: pa.Array) -> pa.Array:
    if isinstance(strings, pa.Array) and concatenate_bytes(strings).isascii():
        return strings
    return pc.replace_substring(strings, TYPED_DECIMAL_POINT, ".")


def escape_formulas(strings: pa.Array) -> pa.Array:
    """Prefix an apostrophe to each string that a spreadsheet would evaluate as a formula."""
    is_formula = match_pattern(strings, rf"^[\s\p{{Z}}]*{_FORMULA_START_PATTERN}")
    is_formula &= ~match_pattern(strings, r"^-\d+(\.\d+)?$")
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", strings, ""), strings)


def format_label(value: object) -> str:
    """Return the shortest text that round-trips `value`: 2.0 becomes 2."""
    return repr(float(value) + 0.0).removesuffix(".0") if isinstance(value, float) else str(value)


def format_default_name(position: int) -> str:
    return f"column {position}"


def normalize_label(label: str) -> str:
    """Return the key that spellings of one level share: no case, spaces or trailing period."""
    folded = unicodedata.normalize("NFKC", label).casefold().translate(_ASCII_PUNCTUATION)
    return re.sub(r"\s|(?<=\w)\.$", "", folded)


def quote_values(values: Sequence[object], max_count: int = 6) -> str:
    """Format up to `max_count` values for a message, each truncated to 60 characters."""
    quoted = [
        repr(value[:57] + "..." if len(value) > 60 else value)
        if isinstance(value, str)
        else str(value)
        for value in values[:max_count]
    ]
    omitted_count = len(values) - max_count
    return ", ".join(quoted) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")


def find_first_true(mask: Bools) -> int:
    return int(np.argmax(mask))
