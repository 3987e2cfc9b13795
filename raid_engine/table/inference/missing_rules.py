"""Which cells of a column mean missing: the defaults, the options, and the column's context."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from raid_engine.compute.array_types import Bools, Floats
from raid_engine.table.column import ColumnNote
from raid_engine.table.inference.column_roles import tokenize_name
from raid_engine.table.inference.genotypes import find_no_calls
from raid_engine.table.inference.missing_codes import STANDALONE_CODES
from raid_engine.table.inference.number_parsing import parse_numbers
from raid_engine.table.options import ReadOptions
from raid_engine.table.text import (
    DASH_TOKENS,
    MISSING_TOKENS,
    format_label,
    match_pattern,
    match_tokens,
    normalize_strings,
    quote_values,
    restore_decimal_points,
)

_MAX_CONTEXT_LABELS = 300
_CODE_TOKENS = frozenset(map(format_label, STANDALONE_CODES))
_NA_VOCABULARIES = (
    # World regions, electrolytes, monoamines and influenza proteins.
    "EU EUR EUROPE WE APAC AP APJ ASIA AS JP CN EMEA MEA MENA LATAM LA SA AF AFR OC ANZ ROW",
    "K CL CA MG",
    "DA 5-HT 5HT",
    "HA NP",
)
"""The abbreviations beside which NA is one more abbreviation."""
_COUNTRY_TOKENS = {"country", "iso", "nationality"}


@dataclass(frozen=True, eq=False)
class MissingRules:
    """The options `missing` and `not_missing`, as they apply to one column."""

    listed_tokens: frozenset[str]
    kept_tokens: frozenset[str]
    tokens: frozenset[str]
    """The default tokens, less `kept_tokens`, with `listed_tokens`."""
    listed_numbers: Floats
    kept_numbers: Floats


def resolve_missing_rules(names: Sequence[str], options: ReadOptions) -> list[MissingRules]:
    """Return the rules of each column. An entry COLUMN=VALUE applies to that column alone."""
    known_names = set(names)
    listed, kept = (
        defaultdict[str | None, list[str]](list),
        defaultdict[str | None, list[str]](list),
    )
    for entries, values_by_name in (options.missing, listed), (options.not_missing, kept):
        for entry in entries:
            name, has_name, value = entry.rpartition("=")
            if has_name and name in known_names:
                values_by_name[name].append(value)
            else:
                values_by_name[None].append(entry)

    def build_rules(name: str | None) -> MissingRules:
        # An entry for one column overrides an entry for all columns.
        listed_values = normalize_strings([*({*listed[None]} - {*kept[name]}), *listed[name]])
        kept_values = [*({*kept[None]} - {*listed[name]}), *kept[name]]
        return MissingRules(
            listed_tokens=frozenset(listed_values),
            kept_tokens=frozenset(kept_values),
            tokens=MISSING_TOKENS.difference(kept_values).union(listed_values),
            listed_numbers=_parse_option_numbers(listed_values, options),
            kept_numbers=_parse_option_numbers(kept_values, options),
        )

    rules = {name: build_rules(name) for name in {None, *listed, *kept}}
    return [rules.get(name, rules[None]) for name in names]


def find_missing_strings(
    name: str, strings: pa.Array, rules: MissingRules
) -> tuple[Bools, list[ColumnNote]]:
    """Return which of a column's distinct `strings` mean missing, and a note if NA does not."""
    is_missing = match_tokens(strings, rules.tokens)
    if (is_dash := match_tokens(strings, DASH_TOKENS - rules.kept_tokens)).any():
        is_missing = is_missing | (is_dash & ~match_pattern(strings, r"^\d?\++$").any())
    if len(strings) > _MAX_CONTEXT_LABELS:
        return is_missing, []
    strings = restore_decimal_points(strings)
    labels = set(strings.filter(~is_missing).to_pylist())
    coded_labels = (find_no_calls(labels) | _find_codes_among_words(labels)) - rules.kept_tokens
    if coded_labels:
        is_missing = is_missing | match_tokens(strings, coded_labels)
    is_na = match_tokens(strings, {"NA"}) & is_missing
    if is_na.any() and "NA" not in rules.listed_tokens and _is_na_a_level(name, labels):
        text = f"read 'NA' as a category, beside {quote_values(sorted(labels), 3)}."
        text += " List it in missing if it is not one."
        return is_missing & ~is_na, [ColumnNote(code="na_category", text=text)]
    return is_missing, []


def build_missing_notes(tokens: list[str]) -> list[ColumnNote]:
    """Return one note for the standard missing tokens among `tokens`, and one for the others."""
    distinct = set(tokens) - {""}
    return [
        ColumnNote(code=code, text=f"read {quote_values(sorted(subset))} as missing. {remedy}")
        for code, subset, remedy in (
            ("missing_tokens", distinct & MISSING_TOKENS, "Set not_missing to keep such a value."),
            ("missing_words", distinct - MISSING_TOKENS, "See missing and not_missing."),
        )
        if subset
    ]


def _find_codes_among_words(labels: set[str]) -> set[str]:
    """Return codes such as -99, if they are the only numbers beside several other labels."""
    codes = labels & _CODE_TOKENS
    words = labels - codes
    return codes if len(words) > 1 and all(word[:1].isalpha() for word in words) else set()


def _is_na_a_level(name: str, labels: set[str]) -> bool:
    if any(2 * len(labels & set(terms.split())) > len(labels) for terms in _NA_VOCABULARIES):
        return True
    has_iso_codes = all(len(label) == 2 and label.isupper() for label in labels)
    return len(labels) > 1 and has_iso_codes and bool(_COUNTRY_TOKENS & set(tokenize_name(name)))


def _parse_option_numbers(strings: Sequence[str], options: ReadOptions) -> Floats:
    """Return the plain numbers among the strings of `missing` or `not_missing`."""
    if not strings:
        return np.empty(0)
    parsed = parse_numbers(pa.array(normalize_strings(strings), pa.string()))
    is_plain = (parsed.censoring_signs == 0) & (parsed.unit == "")
    return parsed.get_values(options.decimal or "point")[is_plain]
