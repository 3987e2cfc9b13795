"""Parsing numbers with either decimal separator, digit grouping, units and detection limits."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raid_engine.compute.array_types import Bools, Floats, Ints
from raid_engine.table.text import TYPED_DECIMAL_POINT, concatenate_bytes, match_pattern

_UNSTATED_LOWER_LIMIT_PATTERN = r"(?i)^(< ?(l?lo[dq]|m?dl)|b(lq|ql|dl|ld|loq|lod))$"
_UNSTATED_UPPER_LIMIT_PATTERN = r"(?i)^> ?ulo[ql]$"
_AFFIX_PREFILTER_PATTERN = r"^([^A-Za-z]|[Bb][LlDdQq])"
_LETTER = "[A-Za-zμΩ]"
_AFFIXED_NUMBER_PATTERN = (
    r"^(?P<bound>[<>≤≥]=?|) ?(?P<open>\(?)(?P<sign>[-+]?)(?P<currency>[$€£¥]?) ?"
    rf"(?P<digits>[-+]?[.,]?\d(?:[\d.,' {TYPED_DECIMAL_POINT}]*\d)?(?:[eE][-+]?\d+)?)"
    r"(?P<close>[-)]?)"
    # A single capital directly after the digits is part of a code, as in well 12A.
    rf"(?P<unit>(?: ?[%‰°$€£¥]| {_LETTER}|[a-zμ]|{_LETTER}{{2}}|{_LETTER}/)[\w%°/^*·.μΩ-]*|)$"
)


class ParsedNumbers(NamedTuple):
    """The number in each of m strings. Arrays have shape (m,), with NaN where parsing failed."""

    point_values: Floats
    """The values if the decimal separator is a point."""
    comma_values: Floats
    """The values if the decimal separator is a comma."""
    censoring_signs: Ints
    """-1 for a value below a limit (<0.5, BLQ), 1 for one above a limit, and otherwise 0."""
    unit: str
    """The unit of the majority. A string with another unit counts as unparsed."""

    @property
    def is_parsed(self) -> Bools:
        has_value = ~(np.isnan(self.point_values) & np.isnan(self.comma_values))
        return has_value | (self.censoring_signs != 0)

    @property
    def is_ambiguous(self) -> Bools:
        """True where the value depends on the decimal separator, as for 1,234."""
        return (self.point_values < self.comma_values) | (self.point_values > self.comma_values)

    @property
    def decimal_separators(self) -> set[str]:
        """The decimal separators that at least one string requires."""
        point, comma = ~np.isnan(self.point_values), ~np.isnan(self.comma_values)
        is_required = {"point": point & ~comma, "comma": comma & ~point}
        return {separator for separator, mask in is_required.items() if mask.any()}

    def get_values(self, decimal_separator: str) -> Floats:
        """Return the values, with `decimal_separator` resolving ambiguity and limits as stated."""
        preferred, fallback = self.point_values, self.comma_values
        if decimal_separator == "comma":
            preferred, fallback = fallback, preferred
        return np.where(np.isnan(preferred), fallback, preferred)


def parse_numbers(strings: pa.Array) -> ParsedNumbers:
    point_values, comma_values = _parse_digits(strings, ".", ","), _parse_digits(strings, ",", ".")
    censoring_signs, unit = np.zeros(len(strings), np.int8), ""
    is_plain = ~(np.isnan(point_values) & np.isnan(comma_values))
    candidates = np.flatnonzero(~is_plain)
    candidates = candidates[match_pattern(strings.take(candidates), _AFFIX_PREFILTER_PATTERN)]
    if len(candidates) == 0:
        return ParsedNumbers(point_values, comma_values, censoring_signs, unit)
    candidate_strings = strings.take(candidates)
    for sign, pattern in (-1, _UNSTATED_LOWER_LIMIT_PATTERN), (1, _UNSTATED_UPPER_LIMIT_PATTERN):
        censoring_signs[candidates[match_pattern(candidate_strings, pattern)]] = sign
    indices, digits, signs, units = _split_number_affixes(candidate_strings)
    indices, has_unit = candidates[indices], units != ""
    if 2 * has_unit.sum() > max(is_plain.sum() + len(indices), 2):
        distinct_units, counts = np.unique(units[has_unit], return_counts=True)
        unit = str(distinct_units[counts.argmax()])
        lacks_unit = is_plain & (point_values != 0)
        point_values[lacks_unit] = comma_values[lacks_unit] = np.nan
    is_consistent = (units == unit) | (~has_unit & (signs != 0))
    indices, digits = indices[is_consistent], digits.filter(is_consistent)
    point_values[indices] = _parse_digits(digits, ".", ",")
    comma_values[indices] = _parse_digits(digits, ",", ".")
    has_value = ~(np.isnan(point_values[indices]) & np.isnan(comma_values[indices]))
    censoring_signs[indices] = signs[is_consistent] * has_value
    return ParsedNumbers(point_values, comma_values, censoring_signs, unit)


def halve_lower_limits(limits: Floats, censoring_signs: Ints) -> Floats:
    """Return limit / 2, the usual substitute below a positive detection limit; NaN elsewhere."""
    return np.where((censoring_signs < 0) & (limits > 0), limits / 2, np.nan)


def impute_censored_values(stated_values: Floats, censoring_signs: Ints) -> Floats:
    """Substitute half of a positive lower limit, and any other limit ± the median spacing."""
    distinct = np.unique(stated_values[np.isfinite(stated_values)])
    is_below = censoring_signs < 0
    # The lowest limit, and an unstated one, are assumed to lie below every measurement.
    lowest_limit = np.fmin.reduce(stated_values[is_below], initial=np.inf)
    is_lowest = is_below & ~(stated_values > lowest_limit)
    minimum = distinct[1] if distinct[0] == 0 and len(distinct) > 1 else distinct[0]
    limits = np.fmin(stated_values, np.where(is_lowest, minimum, distinct[-1]))
    with np.errstate(over="ignore", invalid="ignore"):
        spacing = np.median(np.diff(distinct)) if len(distinct) > 1 else 1.0
        halved = halve_lower_limits(limits, censoring_signs)
        substitutes = np.where(np.isnan(halved), limits + censoring_signs * spacing, halved)
    return np.where(censoring_signs == 0, stated_values, substitutes)


def _parse_digits(strings: pa.Array, decimal: str, thousands: str) -> Floats:
    """Parse numbers without affixes, given the two separators; NaN for any other string."""
    point = f"[{decimal}{TYPED_DECIMAL_POINT}]"
    grouped = rf"[1-9]\d{{0,2}}([{thousands}' ]\d{{3}})+"
    pattern = rf"^[-+]?(((\d+|{grouped})({point}\d*)?|{point}\d+)([eE][-+]?\d+)?|(?i:inf(inity)?))$"
    is_valid = match_pattern(strings, pattern)
    numbers = np.full(len(strings), np.nan)
    if is_valid.any():
        digits = strings if is_valid.all() else strings.filter(is_valid)
        buffer = concatenate_bytes(digits)
        replacements = {thousands: "", "'": "", " ": "", decimal: ".", TYPED_DECIMAL_POINT: "."}
        for old, new in replacements.items():
            if old != new and old.encode() in buffer:
                digits = pc.replace_substring(digits, old, new)
        numbers[is_valid] = digits.cast(pa.float64()).to_numpy()
    return numbers


def _split_number_affixes(strings: pa.Array) -> tuple[Ints, pa.Array, Ints, np.ndarray]:
    """Return the index, digits, censoring sign and unit of each string that holds a number."""
    normalized = pc.replace_substring_regex(pc.utf8_normalize(strings, "NFKC"), "[−–]", "-")
    normalized = pc.replace_substring(normalized, "\N{RIGHT SINGLE QUOTATION MARK}", "'")
    indices = np.flatnonzero(match_pattern(normalized, _AFFIXED_NUMBER_PATTERN))
    matches = pc.extract_regex(normalized.take(indices), _AFFIXED_NUMBER_PATTERN)
    groups = {field.name: matches.field(field.name) for field in matches.type}
    # Accounting formats write -5 as (5) or 5-. An unmatched parenthesis fails to parse later.
    outer_sign = pc.binary_join_element_wise(groups["open"], groups["close"], "")
    outer_sign = pc.replace_substring(outer_sign, "()", "-")
    digits = pc.binary_join_element_wise(outer_sign, groups["sign"], groups["digits"], "")
    units = pc.binary_join_element_wise(groups["currency"], groups["unit"], "")
    is_above, is_below = (match_pattern(groups["bound"], sign) for sign in ("[>≥]", "[<≤]"))
    signs = is_above.astype(np.int8) - is_below
    return indices, digits, signs, pc.utf8_trim_whitespace(units).to_numpy(zero_copy_only=False)
