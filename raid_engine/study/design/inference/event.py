"""Inferring `event`, the status column of a censored time."""

import re

import numpy as np

from raid_engine.compute.array_types import Floats
from raid_engine.errors import InputError
from raid_engine.spec import Spec
from raid_engine.study.design.column_names import normalize_name
from raid_engine.study.design.event_status import EVENT_LABELS, find_default_event_labels
from raid_engine.study.design.fields import list_reserved_columns
from raid_engine.table import Table
from raid_engine.table.text import normalize_label, quote_values

_ENDPOINT = r"os|pfs|dfs|rfs|efs|dss|dmfs|ttp|tte"
_TIME_TOKEN = re.compile(
    rf"\w*times?|time\w*|(fu|surv)?(day|week|month|year|yr)s?|{_ENDPOINT}"
    r"|surv(ival)?|duration|dur|fu|follow(up)?|lenfol|t?stop|exit"
)
_GENERIC_NAMES = {"y", "t", "response", "outcome"}
_STATUS_TOKEN = re.compile(
    r"(f|fu|surv|vital)?stat(us)?|event|death|dead|died|deceased|fail(ed|ure)?"
    r"|relapsed?|recur(red|rence)?|progress(ed|ion)|delta"
)
_CENSOR_TOKEN = re.compile(r"cens(or(ed|ing)?)?|cnsr")
_QUALIFIER_TOKEN = re.compile(
    rf"{_ENDPOINT}|overall|surv(ival)?|vital|fu|is|had|ind(icator)?|flag|observed|occurred"
)
_ENTRY_NAME = re.compile(r"(t|time )?(start|entry|enter)( (time|age|day))?")
_MAX_STATUS_LEVELS = 4
_MIN_DISTINCT_TIMES = 20


def infer_event(table: Table, spec: Spec) -> str | None:
    """Return the status column if the response is plainly a censored time.

    Raises InputError if the response may be censored, but the column or its coding is unclear.
    """
    if spec.response is None or spec.trials or spec.exposure or spec.frequency == spec.response:
        return None
    tokens = normalize_name(spec.response).split()
    is_time = spec.entry or spec.event_value is not None or any(map(_TIME_TOKEN.fullmatch, tokens))
    if not (is_time or " ".join(tokens) in _GENERIC_NAMES) or not _may_be_time(table, spec):
        return None
    times = table.stored[spec.response].to_floats()
    candidates = [
        name
        for name in _list_status_columns(table, spec)
        if is_time or _has_censoring_pattern(times, table.stored[name].to_floats())
    ]
    if not candidates:
        return None
    prefix = f"{spec.response!r} may be a censored time"
    remedy = "or set `event` to false if no time is censored"
    if len(candidates) > 1:
        detail = f"{prefix}, and {quote_values(candidates)} may each be its status"
        raise InputError("ambiguous_design", f"{detail}; name one in `event`, {remedy}")
    (name,) = candidates
    status = table.variable(name, "nominal")
    is_ambiguous = find_default_event_labels(status) is None or (
        _has_censor_name(name) and not {"event", "dead"} & set(map(normalize_label, status.levels))
    )
    if is_ambiguous and spec.event_value is None:
        detail = f"{prefix}, and {name!r} holds {quote_values(status.levels)}; name it in `event`"
        detail += " and give the values that mean an event in `event_value`"
        raise InputError("ambiguous_design", f"{detail}, {remedy}")
    if entry := _find_entry_column(table, spec):
        detail = f"{prefix}, and {entry!r} may hold entry times; name it in `entry` or `exclude`"
        raise InputError("ambiguous_design", f"{detail}, {remedy}")
    return name


def _may_be_time(table: Table, spec: Spec) -> bool:
    assert spec.response
    stored = table.stored[spec.response]
    return (
        spec.types.get(spec.response, stored.column.type) in ("continuous", "count")
        and spec.response not in spec.levels
        and not (stored.to_floats() < 0).any()
    )


def _has_censoring_pattern(times: Floats, status: Floats) -> bool:
    """Return whether a response with a generic name is distributed as follow-up times are.

    Their logarithms are skewed to the left, unlike those of most measurements. The censored times
    either start at 0 (loss to follow-up), or all exceed many event times (the study's end).
    """
    is_observed = (times > 0) & ~np.isnan(status)
    times, status = times[is_observed], status[is_observed]
    if len(np.unique(times)) < _MIN_DISTINCT_TIMES:
        return False
    deviations, median = np.log(times) - np.log(times).mean(), np.median(times)
    if np.mean(deviations**3) > -0.5 * deviations.std() ** 3 or times.min() > median / 5:
        return False
    censored = times[status == status.min()]
    # If the status were independent of the time, this many censored times would be expected there.
    expected_early_count = (times < censored.min()).mean() * len(censored)
    return bool(expected_early_count > 20 or np.quantile(censored, 0.05) < 0.2 * median)


def _list_status_columns(table: Table, spec: Spec) -> list[str]:
    """List the columns named and coded like a status; those of the response's endpoint if any."""
    reserved = list_reserved_columns(spec)
    response_tokens = set(normalize_name(spec.response or "").split())
    names = [
        column.name
        for column in table.columns
        if 2 <= column.distinct <= _MAX_STATUS_LEVELS
        and column.name not in reserved
        and _has_status_name(column.name, response_tokens)
        and (spec.event_value is not None or _has_status_values(table, column.name))
    ]
    return [name for name in names if response_tokens & set(normalize_name(name).split())] or names


def _has_status_name(name: str, response_tokens: set[str]) -> bool:
    """Accept os_status or death, but not smoking_status."""
    tokens = normalize_name(name).split()
    others = [t for t in tokens if not (_STATUS_TOKEN.fullmatch(t) or _CENSOR_TOKEN.fullmatch(t))]
    if len(others) == len(tokens):
        # The CDR convention of cancer cohorts: OS is the status of OS.time.
        return len(tokens) == 1 and {*tokens, "time"} == response_tokens and tokens != ["time"]
    return all(token in response_tokens or _QUALIFIER_TOKEN.fullmatch(token) for token in others)


def _has_censor_name(name: str) -> bool:
    return any(map(_CENSOR_TOKEN.fullmatch, normalize_name(name).split()))


def _has_status_values(table: Table, name: str) -> bool:
    """Accept small integer codes, or labels of which one has a word for an event or for none."""
    levels = table.variable(name, "nominal").levels
    if table.stored[name].is_numeric:
        return all(level.isdecimal() and len(level) == 1 for level in levels)
    words = set(normalize_name(" ".join(levels).lower()).split())
    return bool(words & (EVENT_LABELS | {"censored", "censor", "alive", "living"}))


def _find_entry_column(table: Table, spec: Spec) -> str | None:
    """Return a column named like an entry time that never exceeds the response."""
    if spec.entry or spec.response is None:
        return None
    reserved, times = list_reserved_columns(spec) | {*spec.exclude}, table.stored[spec.response]
    for name, stored in table.stored.items():
        is_named = stored.column.type == "continuous" and _ENTRY_NAME.fullmatch(
            normalize_name(name)
        )
        if is_named and name not in reserved and not (stored.to_floats() > times.to_floats()).any():
            return name
    return None
