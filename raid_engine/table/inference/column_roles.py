"""Detecting columns that are not covariates: identifiers, dates and free text."""

import re
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.table.options import SetAsideReason
from raid_engine.table.text import format_default_name, match_pattern

_ID_TOKENS = {"id", "identifier", "uuid", "guid", "mrn", "barcode", "accession", "eid", "seqn"}
_ID_TOKENS |= {"usubjid", "subjid", "ptid", "patid", "rownames"}
_SUBJECT_TOKENS = {
    "patient",
    "subject",
    "participant",
    "sample",
    "specimen",
    "animal",
    "mouse",
    "rat",
}
_SUBJECT_TOKENS |= {"record", "case", "row", "obs", "observation", "person", "respondent", "donor"}
_NUMBER_TOKENS = {"no", "nr", "num", "number", "code", "index", "idx", "name", "serial"}
_MEASUREMENT_TOKENS = {"time", "t", "x", "y", "dose", "age", "year", "month", "week", "day", "hour"}
_MEASUREMENT_TOKENS |= {
    "minute",
    "min",
    "second",
    "sec",
    "hr",
    "cycle",
    "depth",
    "distance",
    "rank",
}
_MEASUREMENT_TOKENS |= {"temp", "temperature", "conc", "concentration", "count", "score", "passage"}
_MEASUREMENT_TOKENS |= {"weight", "height", "length", "size", "mg", "timepoint", "generation"}
_MEASUREMENT_TOKENS |= {"yr", "date", "period", "trend", "order", "position", "place", "quarter"}
_GROUP_TOKENS = {"batch", "plate", "lot", "site", "center", "centre", "hospital", "clinic", "lab"}
_GROUP_TOKENS |= {"cage", "litter", "block", "operator", "technician", "rater", "instrument"}
_ROLE_TOKENS = _ID_TOKENS | _SUBJECT_TOKENS | _NUMBER_TOKENS | _GROUP_TOKENS | {"column"}
_COMMENT_TOKENS = {"comment", "note", "remark"}
_DATE_TOKENS = {"date", "datetime", "timestamp", "dob", "datum", "fecha"}
_EVENT_TOKENS = {"visit", "seen", "drawn", "collected", "collection", "sampled", "enrolled", "born"}
_EVENT_TOKENS |= {"enrolment", "enrollment", "admitted", "admission", "discharged", "discharge"}
_EVENT_TOKENS |= {"diagnosed", "diagnosis", "start", "end", "when", "on", "at", "day", "dt"}

_TIME_OF_DAY_TOKENS = {"clock", "arrival", "departure", "bed", "bedtime", "wake", "draw", "begin"}
_TIME_OF_DAY_TOKENS |= {"sampling", "created", "recorded", "submitted", "stamp", "stop", "local"}
_TIME_TOKENS = {"time", "hour", "utc", "zeit", "uhrzeit", "hora", "heure", "of"}

_MONTH_PATTERN = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)\.?"
)
_WEEKDAY_PATTERN = r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
_TIME_PATTERN = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?"
_DATE_PATTERN = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})|(19|20)\d\d-(0\d|1[012])"
    r"|(0?\d|1[012])/(19|20)\d\d"
    rf"|\d\d?\.?[- ]?{_MONTH_PATTERN}([- ,]*\d{{2,4}})?|{_MONTH_PATTERN}[- ](\d\d?,? )?\d{{2,4}}"
)
_DATETIME_PATTERN = (
    rf"(?i)^(({_WEEKDAY_PATTERN})?({_DATE_PATTERN})([T ,]+{_TIME_PATTERN}.*)?|{_TIME_PATTERN})$"
)

_DIGITS_PATTERN = re.compile(r"\d+")
_NUMBER_SUFFIX = "id|no|nr|num|number"
_JOINED_ID_PATTERN = re.compile(
    rf"\b({'|'.join(sorted(_SUBJECT_TOKENS))}|(?:study|family|fam|site|user|school)(?=id))"
    rf"({_NUMBER_SUFFIX})\b"
)
_ABBREVIATED_SUBJECT_PATTERN = re.compile(
    rf"\b(pat|pt|subj?|resp|rec|part|indiv|pers|proband(en)?|id) ?({_NUMBER_SUFFIX}|code)\b"
)
_POSSIBLE_ID_PATTERN = re.compile(
    r"(?!.*(oid|acid|[al]ipid|fluid|liquid|solid|paid|covid|valid|aphid|.mid|brid)$|[abm]id$)"
    r"[a-z]+id|[a-z]{4,}nr|.+ (nr|code|key)|(seq|study|reg|hosp) ?(no|num)"
)
"""Names that are an identifier's only if the values agree: FID is also a detector's signal."""

_MAX_TYPICAL_LEVELS = 20
_DATE_SAMPLE_SIZE = 5_000
_MIN_EXPECTED_TIES = 12
"""A measurement with this many expected ties has none with probability exp(-12), or 6e-6."""


def tokenize_name(name: str) -> tuple[str, ...]:
    """Split a column name into lower-case tokens: PatientID and patient_id give patient, id."""
    # Names that differ only in their numbers, as those of a wide table do, share a cache entry.
    return _tokenize_letters(_DIGITS_PATTERN.sub("0", name))


@lru_cache(1024)
def _tokenize_letters(name: str) -> tuple[str, ...]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    spaced = " ".join(re.findall(r"[^\W\d_]+", spaced))
    spaced = _JOINED_ID_PATTERN.sub(r"\1 \2", spaced)
    return tuple(_ABBREVIATED_SUBJECT_PATTERN.sub("subject id", spaced).split())


def may_name_a_role(name: str) -> bool:
    """Return whether `name` can change the type or role of a column with a few integers."""
    return not _ROLE_TOKENS.isdisjoint(tokenize_name(name))


def has_numeric_codes(name: str, distinct_count: int, observed_count: int) -> bool:
    """Return whether a column's integers are nominal: under site_id, or repeated under batch."""
    tokens = set(tokenize_name(name)) - _NUMBER_TOKENS
    has_group_name = bool(tokens) and tokens <= _GROUP_TOKENS | _SUBJECT_TOKENS
    return _has_code_name(name) or (has_group_name and 2 * distinct_count <= observed_count)


def _has_code_name(name: str) -> bool:
    tokens = tokenize_name(name)
    # ID50 is an infectious dose.
    return bool(_ID_TOKENS & {*tokens[:1], *tokens[-1:]}) and not re.search(r"(?i)id[ _]?\d", name)


def has_identifier_name(name: str, distinct_count: int, observed_count: int) -> bool:
    tokens = set(tokenize_name(name))
    has_many_values = distinct_count > _MAX_TYPICAL_LEVELS or 2 * distinct_count > observed_count
    if _has_code_name(name):
        return distinct_count > 2 and (
            has_many_values or tokens <= _ID_TOKENS or bool(tokens & _SUBJECT_TOKENS)
        )
    # A name such as NO or number can be a measurement's, so the values must be unique too.
    has_identifier_values = (
        has_many_values if tokens & _SUBJECT_TOKENS else distinct_count == observed_count
    )
    return (
        distinct_count > 2
        and has_identifier_values
        and bool(tokens)
        and tokens <= _SUBJECT_TOKENS | _NUMBER_TOKENS
    )


def is_integral(values: Floats) -> bool:
    """Return whether every value is an integer. A few values usually decide it."""
    return all((part == np.floor(part)).all() for part in (values[:16], values))


def has_measurement_name(name: str) -> bool:
    return any(token.removesuffix("s") in _MEASUREMENT_TOKENS for token in tokenize_name(name))


def has_time_of_day_name(name: str) -> bool:
    tokens = set(tokenize_name(name))
    has_event = bool(
        tokens & (_TIME_OF_DAY_TOKENS | _EVENT_TOKENS | _DATE_TOKENS | _SUBJECT_TOKENS)
    )
    return has_event or tokens <= _TIME_TOKENS or _is_default_name(name)


def infer_numeric_role(
    name: str, position: int, values: Floats | Ints, distinct_values: Floats, observed_count: int
) -> SetAsideReason | None:
    """Return why a numeric column is set aside, or None. `position` counts from 1.

    Unique integers alone do not imply an identifier: a platelet count has them too.
    """
    distinct_count = len(distinct_values)
    if distinct_count < 2:
        return "constant" if distinct_count else "empty"
    if distinct_values[0] > 10_000 and _is_numeric_date(name, distinct_values):
        return "date"
    if _is_sparse_unnamed(name, observed_count, len(values)):
        return "free_text"
    if not is_integral(distinct_values):
        return None
    if has_identifier_name(name, distinct_count, observed_count):
        return "identifier"
    if len(values) < 10 or (distinct_count < 10 and position > 1):
        return None
    return (
        "identifier" if _has_identifier_structure(name, position, values, distinct_values) else None
    )


def _has_identifier_structure(
    name: str, position: int, values: Floats | Ints, distinct_values: Floats
) -> bool:
    """Return whether a column's integers were assigned rather than measured."""
    steps, distinct_count = np.diff(values.astype(np.float64)), len(distinct_values)
    is_unique = distinct_count == len(values)
    if name == format_default_name(1):
        # Row names stay unique after filtering, and restart where tables were concatenated.
        return bool(is_unique or (steps == 1).mean() > 0.9)
    if position == 1 and name == "X" and (steps == 1).all():
        return True  # R's read.csv names a column of row names X.
    has_years = distinct_values[0] >= 1500 and distinct_values[-1] <= 2100
    if has_measurement_name(name) or (has_years and (steps == 1).mean() > 0.9):
        return False
    if position == 1 and (steps == 1).all():
        return True
    if distinct_count < 10 or distinct_values[0] < 0 or np.isinf(distinct_values[-1]):
        return False
    if _POSSIBLE_ID_PATTERN.fullmatch(" ".join(tokenize_name(name))):
        observed = values[~np.isnan(values)]
        counts = np.unique(observed, return_counts=True)[1]
        run_count = np.count_nonzero(np.diff(observed)) + 1
        is_grouped = run_count == distinct_count and 2 * distinct_count <= len(observed)
        if is_grouped or counts.min() == counts.max():
            return True
    # Ranks are unique too, but they are exactly 1, ..., n.
    is_rank = distinct_values[0] <= 1 and distinct_values[-1] <= distinct_count
    # After the first column, an almost consecutive sequence is the axis of a frequency table.
    may_be_serial = position == 1 or not (is_rank or (steps == 1).mean() > 0.8)
    return (
        is_unique
        and may_be_serial
        and _compute_expected_ties(distinct_values) >= _MIN_EXPECTED_TIES
    )


def _compute_expected_ties(distinct_values: Floats) -> float:
    """Return the expected count of tied pairs if n sorted unique integers were independent draws.

    With a median gap g between neighbours, each value ties with about ln(2) / g others.
    A regular grid with a step over 1 is a design variable, and gives 0.
    """
    gaps = np.diff(distinct_values).clip(max=2**53).astype(np.int64)
    if np.gcd.reduce(gaps) > 1:
        return 0.0
    return float(len(gaps) * np.log(2) / np.median(gaps) / 2)


def is_in_date_range(distinct_values: Floats) -> bool:
    """Return whether the sorted values are recent spreadsheet serial dates, or YYYYMMDD."""
    return bool(distinct_values[0] >= 40_000 and distinct_values[-1] <= 50_000) or _is_yyyymmdd(
        distinct_values
    )


def _is_numeric_date(name: str, distinct_values: Floats) -> bool:
    """A serial date is indistinguishable from a count, so the column name must suggest a date."""
    tokens = {token.removesuffix("s") for token in tokenize_name(name)}
    if tokens & _DATE_TOKENS:
        return True
    has_event_name = _is_default_name(name) or (bool(tokens) and tokens <= _EVENT_TOKENS)
    return (
        is_in_date_range(distinct_values)
        if has_event_name
        else len(distinct_values) >= 5 and _is_yyyymmdd(distinct_values)
    )


def _is_yyyymmdd(distinct_values: Floats) -> bool:
    if distinct_values[0] < 19_000_101 or distinct_values[-1] > 20_991_231:
        return False
    months, days = np.divmod(distinct_values % 10_000, 100)
    return bool(np.isin(months, range(1, 13)).all() and np.isin(days, range(1, 32)).all())


def _is_default_name(name: str) -> bool:
    return re.fullmatch(r"column \d+", name) is not None


def _is_sparse_unnamed(name: str, observed_count: int, row_count: int) -> bool:
    """Return whether the column is unnamed and under 20% filled, as margin annotations are."""
    return 5 * observed_count < row_count and _is_default_name(name)


def is_date_text(labels: pa.Array) -> bool:
    if len(labels) > 2 * _DATE_SAMPLE_SIZE:
        labels = labels.take(np.arange(0, len(labels), len(labels) // _DATE_SAMPLE_SIZE))
    if match_pattern(labels, r"^[<>]?1:\d+$").all():
        return False  # Titres, or an empty array.
    return bool(match_pattern(labels, _DATETIME_PATTERN).mean() > 0.7)


def infer_text_role(
    name: str, labels: pa.Array, observed_count: int, row_count: int, max_levels: int
) -> SetAsideReason | None:
    """Return why a text column with these distinct `labels` is set aside, or None."""
    distinct_count = len(labels)
    if distinct_count < 2:
        return "constant" if distinct_count else "empty"
    if is_date_text(labels):
        return "date"
    has_comment_name = {token.removesuffix("s") for token in tokenize_name(name)} & _COMMENT_TOKENS
    if _is_sparse_unnamed(name, observed_count, row_count) or (
        has_comment_name and 2 * observed_count < row_count
    ):
        return "free_text"
    if has_identifier_name(name, distinct_count, observed_count):
        return "identifier"
    mean_space_count = pc.mean(pc.count_substring(labels, " ")).as_py()
    is_mostly_unique = distinct_count > _MAX_TYPICAL_LEVELS and 2 * distinct_count >= observed_count
    is_unique = distinct_count == observed_count > 2 and row_count >= 10
    if (
        distinct_count > max_levels
        or is_mostly_unique
        or is_unique
        or (mean_space_count >= 4 and distinct_count > _MAX_TYPICAL_LEVELS)
    ):
        return "free_text" if mean_space_count >= 2 else "identifier"
    return None
