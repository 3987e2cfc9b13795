"""What a column's name and values suggest about its role in the design."""

import re

import numpy as np

from raid_engine.table.column import StoredColumn
from raid_engine.table.inference.column_roles import tokenize_name
from raid_engine.table.text import match_pattern

_UNIT_NAME = re.compile(
    r"(subj(ect)?|patient|participant|person|individual|respondent|donor|animal|mouse|rat"
    r"|litter|dam|cage|tank|family|household|cluster)( (id|no|nr|num|number|code))?"
)
_GROUP_NAME = re.compile(
    r"(batch|plate|site|cent(er|re)|hospital|clinic|lab|school|classroom|herd|farm|block|plot)"
    r"( (id|no|nr|num|number|code))?"
)
_FACTOR_NAME = re.compile(
    r"(drug|compound|treatment|trt|arm|condition|diet|genotype|strain|variety|cultivar|species"
    r"|gene|cell ?line|tissue|diagnosis)( name)?"
)
_MEASUREMENT_TOKEN = re.compile(
    r"(time|timepoint|t|age|year|yr|month|week|day|hour|hr|minute|min|visit|period|wave|cycle"
    r"|dose|conc|temp|depth|distance|weight|height|length|size|score|count)s?"
)


def normalize_name(name: str) -> str:
    """Return the name's lower-case tokens, joined by spaces: "PatientID" becomes "patient id"."""
    return " ".join(tokenize_name(name))


def has_unit_name(name: str) -> bool:
    """Return whether `name` is that of an experimental unit, such as a subject or a litter."""
    return _UNIT_NAME.fullmatch(normalize_name(name)) is not None


def has_group_name(name: str) -> bool:
    return _GROUP_NAME.fullmatch(normalize_name(name)) is not None


def has_factor_name(name: str) -> bool:
    """Return whether `name` is that of a factor whose levels are compared, such as a drug."""
    return _FACTOR_NAME.fullmatch(normalize_name(name)) is not None


def has_measurement_name(name: str) -> bool:
    return any(map(_MEASUREMENT_TOKEN.fullmatch, normalize_name(name).split()))


def is_label_column(stored: StoredColumn) -> bool:
    """Return whether the column's values label groups, as opposed to measuring something.

    Numbers are labels if they are integers, most of them consecutive, and the column is not
    named like a measurement.
    """
    name = stored.column.name
    if stored.column.type != "continuous" or has_unit_name(name) or has_group_name(name):
        return True
    if has_measurement_name(name):
        return False
    if not has_integers(stored):
        return False
    values = stored.to_floats()
    distinct = np.unique(values[~np.isnan(values)])
    return bool(distinct[0] >= 0 and (np.diff(distinct) == 1).mean() >= 0.5)


def has_integers(stored: StoredColumn) -> bool:
    """Return whether the column's values, or the indices of its labels, are all integers."""
    values = stored.to_floats()
    return not (values > np.floor(values)).any()


def has_serial_labels(stored: StoredColumn) -> bool:
    """Return whether the values look like serial numbers: from 0, 1 or 101, or text with digits."""
    if stored.is_numeric:
        return is_label_column(stored) and bool(np.nanmin(stored.to_floats()) % 100 <= 1)
    return bool(match_pattern(stored.labels, r"\d").all())
