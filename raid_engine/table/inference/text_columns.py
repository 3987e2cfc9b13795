"""Deciding whether a column of strings holds numbers or labels, and which cells are missing."""

from copy import replace
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raid_engine.compute.array_types import Bools, Floats, Ints
from raid_engine.errors import InputError
from raid_engine.table.column import ColumnNote
from raid_engine.table.inference.category_order import sort_labels
from raid_engine.table.inference.column_roles import has_identifier_name, is_date_text
from raid_engine.table.inference.durations import convert_durations
from raid_engine.table.inference.missing_codes import classify_codes
from raid_engine.table.inference.missing_rules import MissingRules, find_missing_strings
from raid_engine.table.inference.number_parsing import (
    ParsedNumbers,
    impute_censored_values,
    parse_numbers,
)
from raid_engine.table.inference.plain_numbers import DIGIT_CODE_PATTERN
from raid_engine.table.options import ReadOptions
from raid_engine.table.text import (
    NUMERIC_MISSING_TOKENS,
    TYPED_DECIMAL_POINT,
    find_first_true,
    match_pattern,
    match_tokens,
    normalize_text,
    quote_values,
    restore_decimal_points,
)

_NO_RESULT_PATTERN = r"(?i)^(n[./]?[dr]\.?|not .*|pending|tbd|error|fail(ed)?|invalid|refused)$"
_MAX_CODE_COUNT = 25
_MAX_GRADE_COUNT = 10


@dataclass(frozen=True, eq=False)
class TextColumn:
    """A dictionary-encoded column of n cells, so that each of its m strings is parsed once."""

    name: str
    distinct_strings: pa.Array
    """Shape (m,), normalized."""
    indices: Ints
    """Shape (n,): each row's index into `distinct_strings`."""
    is_missing: Bools
    """Shape (m,)."""
    row_numbers: Ints

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.indices, minlength=len(self.distinct_strings))

    def select_strings(self, mask: Bools) -> list[str]:
        return restore_decimal_points(self.distinct_strings.filter(mask)).to_pylist()

    def locate_first(self, mask: Bools) -> tuple[str, str]:
        """Return the first string in row order that `mask` selects, and its row and column."""
        row_index = find_first_true(mask[self.indices])
        string = restore_decimal_points(self.distinct_strings[self.indices[row_index]]).as_py()
        return string, f"row {self.row_numbers[row_index]}, column {quote_values([self.name])}"


@dataclass(frozen=True, eq=False)
class NumericText:
    """A text column in which every non-missing string is a number."""

    column: TextColumn
    parsed: ParsedNumbers
    notes: list[ColumnNote]


def encode_text_column(
    name: str, cells: pa.Array, rules: MissingRules, row_numbers: Ints
) -> tuple[TextColumn, list[ColumnNote]]:
    encoded = cells.cast(pa.string()).fill_null("").dictionary_encode()
    strings = normalize_text(encoded.dictionary)
    is_missing, notes = find_missing_strings(name, strings, rules)
    return TextColumn(name, strings, encoded.indices.to_numpy(), is_missing, row_numbers), notes


def parse_text_column(
    column: TextColumn, rules: MissingRules, *, require_numbers: bool
) -> tuple[NumericText | None, list[ColumnNote]]:
    """Return the column's numbers, or None if it holds labels, and the notes on that decision.

    Raises InputError for a numeric column with a string that is neither a number nor missing.
    """
    strings = column.distinct_strings
    if not require_numbers and not match_pattern(strings, r"^[^A-Za-z]|^PT?\d").any():
        return None, []
    notes = []
    if durations := convert_durations(column.name, strings, require_numbers=require_numbers):
        column, notes = replace(column, distinct_strings=durations[0]), [durations[1]]
        strings, require_numbers = column.distinct_strings, True
    parsed = parse_numbers(pc.if_else(column.is_missing, "", strings))
    is_parsed = parsed.is_parsed
    if not require_numbers and not (is_parsed & (parsed.censoring_signs == 0)).any():
        return None, []
    is_missing = column.is_missing
    if (~is_parsed & ~is_missing).any():
        is_token = match_tokens(pc.utf8_lower(strings), NUMERIC_MISSING_TOKENS)
        is_missing = is_missing | (is_token & ~match_tokens(strings, rules.kept_tokens))
    is_unparsed = ~is_parsed & ~is_missing
    if not require_numbers and _has_labels(column, is_parsed, is_unparsed):
        return None, []
    if not is_unparsed.any():
        return NumericText(replace(column, is_missing=is_missing), parsed, notes), []
    if require_numbers or not _has_mixed_codes(column, is_parsed, is_unparsed):
        raise _build_not_a_number_error(column, is_unparsed)
    words = quote_values(sorted(column.select_strings(is_unparsed)))
    text = f"numbers and words ({words}) were read as categories."
    text += " List the words in missing to read numbers."
    return None, [ColumnNote(code="mixed_column", text=text)]


def convert_to_values(
    numeric_text: NumericText, decimal_separator: str, rules: MissingRules
) -> tuple[Floats, list[ColumnNote]]:
    """Return each row's value, shape (n,), with units removed and censored values imputed."""
    column, parsed = numeric_text.column, numeric_text.parsed
    values, notes = parsed.get_values(decimal_separator), list(numeric_text.notes)
    if parsed.unit:
        text = f"the unit {parsed.unit!r} was taken off the numbers."
        notes.append(ColumnNote(code="units", text=text))
    if (is_censored := parsed.censoring_signs != 0).any():
        if not np.isfinite(values).any():
            raise _build_not_a_number_error(column, is_censored)
        # A code such as -9 must not count as the smallest measurement. It is masked later.
        is_code = _find_code_strings(column, values, is_censored, rules)
        imputed = impute_censored_values(np.where(is_code, np.nan, values), parsed.censoring_signs)
        values = np.where(is_code, values, imputed)
        strings = column.select_strings(is_censored)
        pairs = sorted(zip(values[is_censored].tolist(), strings, strict=True))
        examples = ", ".join(f"{string!r} as {value:.6g}" for value, string in pairs[:4])
        text = (
            f"cells beyond a detection limit ({column.counts[is_censored].sum():,}) are not"
            f" missing: read {examples}. List them in missing to leave them out."
        )
        notes.append(ColumnNote(code="detection_limit", text=text))
    return values[column.indices], notes


def select_decimal_separator(
    numeric_text: NumericText,
    options: ReadOptions,
    table_separators: set[str],
    point_is_decimal: bool,
) -> str:
    """Resolve strings such as 1,234 by the column, then `options.decimal`, then the table."""
    column, is_ambiguous = numeric_text.column, numeric_text.parsed.is_ambiguous
    column_separators = numeric_text.parsed.decimal_separators
    if len(column_separators) == 1:
        return next(iter(column_separators))
    has_comma = is_ambiguous & match_pattern(column.distinct_strings, ",")
    if has_comma.any() and table_separators and not point_is_decimal:
        # Semicolons between cells suggest a decimal comma, whatever the other columns have.
        table_separators = table_separators | {"comma"}
    for separators in {options.decimal} - {None}, column_separators or table_separators:
        if len(separators) == 1:
            return str(next(iter(separators)))
    if not is_ambiguous.any():
        return "point"
    if point_is_decimal and not has_comma.any() and not column_separators:
        return "point"
    string, location = column.locate_first(has_comma if has_comma.any() else is_ambiguous)
    detail = f"{location}: {string!r} may be a fraction or thousands; set decimal to point or comma"
    raise InputError("ambiguous_number", detail)


def _find_code_strings(
    column: TextColumn, values: Floats, is_censored: Bools, rules: MissingRules
) -> Bools:
    """Return which strings are missing codes, unless no other string is a measurement."""
    is_measured = np.isfinite(values) & ~is_censored
    distinct_values, inverse = np.unique(values[is_measured], return_inverse=True)
    counts = np.bincount(inverse, column.counts[is_measured]).astype(np.int64)
    codes = list(rules.listed_numbers)
    for group, decision in classify_codes(distinct_values, counts, rules.kept_numbers):
        codes += group if decision == "missing" else []
    is_code = is_measured & np.isin(values, codes)
    return is_code & (is_measured & ~is_code).any()


def _has_labels(column: TextColumn, is_parsed: Bools, is_unparsed: Bools) -> bool:
    """Return whether a column with some numbers holds identifiers, dates or categories."""
    strings, is_observed = column.distinct_strings, is_parsed | is_unparsed
    number_count, text_count = (int(column.counts[mask].sum()) for mask in (is_parsed, is_unparsed))
    distinct_count = int(is_observed.sum())
    if not text_count:
        has_codes = bool(match_pattern(strings, DIGIT_CODE_PATTERN).any())
        return has_codes and not _has_fractions(column, is_parsed)
    if has_identifier_name(column.name, distinct_count, number_count + text_count):
        return True
    if is_date_text(strings.filter(is_observed)):
        return True
    may_be_ordinal = text_count > 1 and distinct_count <= 2 * _MAX_CODE_COUNT
    if may_be_ordinal and sort_labels(column.select_strings(is_observed))[1]:
        return True
    if number_count < 3 or (number_count <= text_count and is_parsed.sum() <= is_unparsed.sum()):
        return True
    # Ticket numbers and barcodes: most are digits, but many have letters too.
    has_many_labels = is_unparsed.sum() > max(_MAX_CODE_COUNT, is_parsed.sum() / 10)
    return bool(has_many_labels) and not _has_fractions(column, is_parsed)


def _has_mixed_codes(column: TextColumn, is_parsed: Bools, is_unparsed: Bools) -> bool:
    """Detect chromosomes, or a few doses or grades with a label of similar frequency."""
    labels, number_counts = column.distinct_strings.filter(is_unparsed), column.counts[is_parsed]
    text_count = int(column.counts[is_unparsed].sum())
    if match_pattern(labels, "^(X|Y|XY|MT?)$").all() and not _has_fractions(column, is_parsed):
        return len(number_counts) <= _MAX_CODE_COUNT and text_count > 1
    return (
        len(number_counts) <= _MAX_GRADE_COUNT
        and text_count >= max(3, float(number_counts.mean()) / 2)
        and not match_pattern(labels, _NO_RESULT_PATTERN).any()
    )


def _has_fractions(column: TextColumn, mask: Bools) -> bool:
    pattern = f"[.,{TYPED_DECIMAL_POINT}]"
    return bool(match_pattern(column.distinct_strings.filter(mask), pattern).any())


def _build_not_a_number_error(column: TextColumn, is_unparsed: Bools) -> InputError:
    string, location = column.locate_first(is_unparsed)
    others = [other for other in column.select_strings(is_unparsed) if other != string]
    return InputError(
        "not_a_number",
        f"{location}: {quote_values([string])} is not a number"
        + (f" (nor is {quote_values(others, 3)})" if others else "")
        + ("; if that row is not data, set first_row" if is_unparsed[column.indices[0]] else "")
        + f"; correct it, list it in missing, or set types to {column.name + '=nominal'!r}",
    )
