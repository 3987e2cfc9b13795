"""Numbers and names as text for readers. None is formatted as a dash."""

import math
from collections.abc import Sequence

DASH = "–"
MIN_P_VALUE = 1e-300
"""Smaller p-values are reported as this bound."""


def format_number(value: float | None, digits: int = 3) -> str:
    """Return `digits` significant digits, or every integer digit of a value below 1e9."""
    if value is None:
        return DASH
    is_integer_format = 10**digits - 0.5 <= abs(value) < 1e9
    return (f"{value:,.0f}" if is_integer_format else f"{value:z,.{digits}g}").replace("-", "−")


def count_significant_digits(size: float, difference: float) -> int:
    """Return the significant digits, 3 to 15, that resolve `difference` at magnitude `size`."""
    if not size or not difference:
        return 3
    return min(15, max(3, 2 + math.ceil(math.log10(abs(size)) - math.log10(abs(difference)))))


def format_p_value(value: float | None) -> str:
    if value is None:
        return DASH
    if value <= MIN_P_VALUE:
        return "< 1e−300"
    return (
        format_number(value, 2)
        if value >= 0.001
        else f"{value:.1e}".replace("e-0", "e-").replace("-", "−")
    )


def format_percent(proportion: float | None) -> str:
    if proportion is None:
        return DASH
    return "< 0.1%" if 0 < proportion < 0.001 else f"{proportion:.{int(0 < proportion < 0.1)}%}"


def format_change(ratio: float) -> str:
    """Return "+3.3%" for 1.033."""
    return f"{'+' * (ratio > 1)}{format_number(100 * (ratio - 1), 2)}%"


def format_fixed(value: float | None, decimal_count: int = 2) -> str:
    return DASH if value is None else f"{value:z,.{decimal_count}f}".replace("-", "−")


def format_count(value: float | None) -> str:
    return format_fixed(value, 0)


def format_plain_p_value(value: float) -> str:
    """Return two significant digits in ASCII, for terminals and sentences."""
    return f"{value:.2g}"


def join_names(names: Sequence[str]) -> str:
    """Return "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def format_set(names: Sequence[str]) -> str:
    """Return "a × b"."""
    return " × ".join(names)


def format_arm(treatment: str, arm: str) -> str:
    """Return "drug", or "dose 10" for a label that says nothing without its column's name."""
    is_code = len(arm) < 2 or arm.casefold() in ("yes", "no", "true", "false")
    return f"{treatment} {arm}" if is_code or not any(map(str.isalpha, arm)) else arm


def format_measure(measure: str) -> str:
    """Return "odds ratio" for `odds_ratio`."""
    return measure.replace("_", " ").replace("sd ", "SD ")


def pluralize_noun(count: int, noun: str) -> str:
    """Return "1 pair" or "1,200 pairs"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
