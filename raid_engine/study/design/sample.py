"""The rows in use, with their response and the values of their design columns."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Bools, Floats, Ints
from raid_engine.errors import InputError
from raid_engine.schema import Note
from raid_engine.spec import Spec
from raid_engine.study.design.event_status import load_event_indicator
from raid_engine.study.design.fields import get_value_columns, has_frequency_response
from raid_engine.study.observations import Observations
from raid_engine.study.validation import MAX_COUNT, MAX_MAGNITUDE
from raid_engine.table import Table, Variable
from raid_engine.table.text import find_first_true, format_label

_COUNT_RULE = f"is not a whole number from 0 to {MAX_COUNT:g}"


class Sample(NamedTuple):
    rows: Ints
    """Distinct indices into the table."""
    observations: Observations
    """With `trials`, `y` is the proportion of successes and `frequency_weight` counts trials."""
    notes: list[Note]


def load_sample(table: Table, spec: Spec, response: Variable | None) -> Sample:
    """Validate the design columns, and select the rows that contribute an observation."""
    y = response.values if response else np.zeros(table.rows)
    columns = _load_columns(table, spec)
    is_used, notes = ~np.isnan(y), []
    if not is_used.all():
        assert spec.response
        notes.append(_build_note("missing_response", spec.response, "no {}", ~is_used))
    for field, is_invalid, rule in _iter_violations(y, columns):
        if (is_invalid := is_invalid & is_used).any():
            raise _build_value_error(spec, field, columns.get(field, y), is_invalid, rule)
    for field, values in columns.items():
        is_empty = values == {"event": np.nan, "entry": y}.get(field, 0)
        for code, is_dropped, text in (
            ("missing_design_value", np.isnan(values), "no {}"),
            ("empty_rows", is_empty, "no time at risk after {}" if field == "entry" else "0 in {}"),
        ):
            if (is_used & is_dropped).any():
                notes.append(_build_note(code, getattr(spec, field), text, is_used & is_dropped))
                is_used &= ~is_dropped
    rows = np.flatnonzero(is_used)
    columns = {field: values[rows] for field, values in columns.items()}
    return Sample(rows, _build_observations(spec, y[rows], columns), notes)


def is_count(values: Floats) -> Bools:
    return (values >= 0) & (values <= MAX_COUNT) & (values == np.floor(values))


def _load_columns(table: Table, spec: Spec) -> dict[str, Floats]:
    return {
        field: load_event_indicator(table, spec)
        if field == "event"
        else table.variable(name, "continuous").values
        for field, name in get_value_columns(spec).items()
        if name != spec.response
    }


def _iter_violations(y: Floats, columns: dict[str, Floats]) -> Iterator[tuple[str, Bools, str]]:
    """Yield a field, the mask of the table rows that violate one of its rules, and the rule."""
    for field, values in columns.items():
        if field in ("frequency", "trials"):
            yield field, ~is_count(values) & ~np.isnan(values), _COUNT_RULE
        else:
            yield field, values < 0, "is negative"
            yield field, values > MAX_MAGNITUDE, f"exceeds {MAX_MAGNITUDE:g}"
    if "trials" in columns:
        yield "response", ~is_count(y), f"{_COUNT_RULE}; with `trials` it counts successes"
        yield "trials", y > columns["trials"], "is less than the response, which counts successes"
    if "exposure" in columns:
        yield "exposure", (columns["exposure"] == 0) & (y > 0), "is invalid for a positive count"
    if "event" in columns:
        yield "response", y < 0, "is negative; with `event` it is a follow-up time"
    if "entry" in columns:
        yield "entry", columns["entry"] > y, "is later than the response's time"


def _build_value_error(
    spec: Spec, field: str, values: Floats, is_invalid: Bools, rule: str
) -> InputError:
    row = find_first_true(is_invalid)
    location = f"{field}: data row {row + 1}, column {getattr(spec, field)!r}"
    return InputError("invalid_design_value", f"{location}: {format_label(values[row])} {rule}")


def _build_note(code: str, name: str, template: str, is_dropped: Bools) -> Note:
    message = f"{is_dropped.sum():,} of {len(is_dropped):,} rows have {template.format(repr(name))}"
    return Note(code=code, message=f"{message} and were left out.", columns=[name])


def _build_observations(spec: Spec, y: Floats, columns: dict[str, Floats]) -> Observations:
    frequency, weight = columns.get("frequency"), columns.get("sampling_weights")
    if (trials := columns.get("trials")) is not None:
        y, frequency = y / trials, trials if frequency is None else trials * frequency
    if weight is not None and len(weight):
        weight = weight / np.average(weight, weights=frequency)
    return Observations(
        y,
        event=columns["event"] == 1 if "event" in columns else None,
        entry=columns.get("entry"),
        offset=np.log(columns["exposure"]) if "exposure" in columns else None,
        frequency_weight=frequency,
        sampling_weight=weight,
        is_contingency_table=has_frequency_response(spec),
    )
