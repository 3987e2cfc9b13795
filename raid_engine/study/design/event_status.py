"""The status column of a censored response."""

import numpy as np

from raid_engine.compute.array_types import Floats
from raid_engine.errors import InputError
from raid_engine.spec import Spec
from raid_engine.table import Table, Variable
from raid_engine.table.text import normalize_label, quote_values
from raid_engine.table.variable import find_level_indices

EVENT_LABELS = {"1", "true", "yes", "y", "event", "dead", "died", "death", "deceased", "failed"}
CENSORED_LABELS = {"0", "false", "no", "n", "censored", "alive", "living", "survived"}


def find_default_event_labels(status: Variable) -> list[str] | None:
    """Return the levels that mean an event; None unless every level has a standard meaning."""
    if not set(map(normalize_label, status.levels)) <= EVENT_LABELS | CENSORED_LABELS:
        return None
    return [level for level in status.levels if normalize_label(level) in EVENT_LABELS]


def resolve_event_labels(table: Table, spec: Spec) -> list[str]:
    """Return the levels of the column `spec.event` that mean an event."""
    assert spec.event
    status = table.variable(spec.event, "nominal")
    contents = f"column {spec.event!r} holds {quote_values(status.levels)}"
    if spec.event_value is None:
        if (labels := find_default_event_labels(status)) is None:
            detail = f"event: {contents}; give the values that mean an event in `event_value`"
            raise InputError("ambiguous_design", detail)
        return labels
    values = spec.event_value if isinstance(spec.event_value, list) else [spec.event_value]
    indices = find_level_indices(status.levels, values)
    if None in indices:
        unknown_value = quote_values([values[indices.index(None)]])
        raise InputError("unknown_level", f"event_value: {contents}, not {unknown_value}")
    return [level for index, level in enumerate(status.levels) if index in indices]


def load_event_indicator(table: Table, spec: Spec) -> Floats:
    """Return 1 for an event, 0 for a censored time and NaN for no status, for each table row."""
    assert spec.event
    status, labels = table.variable(spec.event, "nominal"), resolve_event_labels(table, spec)
    return np.array([*(level in labels for level in status.levels), np.nan])[status.codes]
