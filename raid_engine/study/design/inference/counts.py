"""Inferring `frequency` and `trials`, the columns that count observations."""

import re

import numpy as np

from raid_engine.errors import InputError
from raid_engine.spec import Spec
from raid_engine.study.design.column_names import normalize_name
from raid_engine.study.design.fields import get_value_columns, list_reserved_columns
from raid_engine.study.design.grouping import MAX_FACTOR_LEVELS, is_cross_classification
from raid_engine.study.design.sample import is_count
from raid_engine.table import Table
from raid_engine.table.text import quote_values

_SUBJECTS = r"(obs|observations|patients|subjects|people|animals)"
_FREQUENCY_NAME = re.compile(rf"freqs?|frequency|counts?|(n|num|number)( of)?( ?{_SUBJECTS})?")
_TRIALS_NAME = re.compile(r"n|((n|num|number|total) ?(of )?)?(trials|tested|attempts)|n ?total")
_WEAK_TRIALS_NAME = re.compile(rf"m|total|size|count|(n|num|number|total)( of)?( ?{_SUBJECTS})?")
_DIGIT = re.compile(r"\d")
_MIN_FREQUENCY_LEVELS = 8


def infer_trials(table: Table, spec: Spec) -> str | None:
    """Return the column of denominators that a response of counts never exceeds."""
    if spec.response is None or spec.exposure or spec.event or spec.frequency == spec.response:
        return None
    kind = spec.types.get(spec.response, table.stored[spec.response].column.type)
    if kind not in ("continuous", "count") or spec.response in spec.levels:
        return None
    names = _list_count_columns(table, spec, _TRIALS_NAME, _WEAK_TRIALS_NAME)
    if not names or not _has_counts(table, spec.response):
        return None
    response, successes = spec.response, table.stored[spec.response].to_floats()

    def is_denominator(name: str) -> bool:
        if (successes > table.stored[name].to_floats()).any() or _is_balanced_factor(table, name):
            return False
        return _classifies_rows(table, spec, {name, response}) or (
            _TRIALS_NAME.fullmatch(normalize_name(name)) is not None
            and not _classifies_rows(table, spec, {name})
        )

    return _select_single_column("trials", list(filter(is_denominator, names)))


def infer_frequency(table: Table, spec: Spec) -> str | None:
    """Return the column that counts the cells of a cross-classification; it may be the response."""
    if spec.trials or spec.exposure:
        return None
    response = spec.response
    if response and _FREQUENCY_NAME.fullmatch(normalize_name(response)):
        kind = spec.types.get(response, "count")
        is_plain = kind == "count" and response not in spec.levels and not spec.event
        if is_plain and _has_counts(table, response) and _classifies_rows(table, spec, {response}):
            return response
    names = [
        name
        for name in _list_count_columns(table, spec, _FREQUENCY_NAME)
        if table.stored[name].column.distinct > 1
    ]
    matches = [name for name in names if _classifies_rows(table, spec, {name})]
    for name in [] if matches else names:
        _check_unclassified_frequency(table, spec, name)
    if response and table.stored[response].column.type == "continuous":
        # A number that is not needed to tell the cells apart is a summary of each cell.
        matches = [name for name in matches if not _classifies_rows(table, spec, {name, response})]
    return _select_single_column("frequency", matches)


def _list_count_columns(table: Table, spec: Spec, *patterns: re.Pattern[str]) -> list[str]:
    reserved = list_reserved_columns(spec)
    return [
        name
        for name in table.stored
        if not _DIGIT.search(name)
        and name not in reserved
        and any(pattern.fullmatch(normalize_name(name)) for pattern in patterns)
        and spec.types.get(name, "continuous") == "continuous"
        and _has_counts(table, name)
    ]


def _has_counts(table: Table, name: str) -> bool:
    stored = table.stored[name]
    if not stored.is_numeric or stored.column.set_aside not in (None, "constant"):
        return False
    values = stored.to_floats()
    return bool((is_count(values) | np.isnan(values)).all() and (values > 1).any())


def _is_balanced_factor(table: Table, name: str) -> bool:
    """Return whether several values are equally frequent, as a nitrogen dose `N` would be."""
    counts = np.unique(table.stored[name].to_floats(), return_counts=True)[1]
    return len(counts) > 1 and bool(counts.min() == counts.max() > 1)


def _list_other_columns(table: Table, spec: Spec, omitted: set[str]) -> list[str]:
    omitted = omitted | {*get_value_columns(spec).values()} - {spec.event}
    return [
        column.name
        for column in table.columns
        if column.name not in omitted and spec.types.get(column.name, column.type) != "identifier"
    ]


def _classifies_rows(table: Table, spec: Spec, omitted: set[str]) -> bool:
    """Return whether the columns other than `omitted` form a cross-classification."""
    names = _list_other_columns(table, spec, omitted)
    if is_cross_classification(table, names, np.arange(table.rows)):
        return True
    # An excluded column may be derived from the counts, such as a percentage.
    included = [name for name in names if name not in spec.exclude]
    return included != names and is_cross_classification(table, included, np.arange(table.rows))


def _check_unclassified_frequency(table: Table, spec: Spec, name: str) -> None:
    """Refuse a column `Freq` beside factors whose combinations repeat or are sparse."""
    if (
        normalize_name(name) == "freq"
        and table.stored[name].column.distinct >= _MIN_FREQUENCY_LEVELS
        and not _is_balanced_factor(table, name)
        and all(
            table.stored[other].column.distinct <= min(MAX_FACTOR_LEVELS, table.rows // 2)
            for other in _list_other_columns(table, spec, {name})
        )
    ):
        detail = f"{name!r} may count the observations that each row stands for; name it in"
        raise InputError("ambiguous_design", f"{detail} `frequency`, or set `frequency` to false")


def _select_single_column(field: str, names: list[str]) -> str | None:
    if len(names) > 1:
        detail = f"{quote_values(names)} may each be the `{field}` column"
        raise InputError("ambiguous_design", f"{detail}; name one in `{field}`, or set it to false")
    return names[0] if names else None
