"""Converting durations, such as 04:38:30 and 1h 30m, to numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raid_engine.compute.array_types import Floats
from raid_engine.table.column import ColumnNote
from raid_engine.table.inference.column_roles import has_time_of_day_name, tokenize_name
from raid_engine.table.text import TYPED_DECIMAL_POINT, match_pattern, quote_values

_NUMBER = r"\d+(?:[.,]\d+)?"
_COLON_PATTERN = (
    r"^-?(?:(?P<days>\d+) days?,? )?(?:(?P<hours>\d+):)?(?P<minutes>\d+)"
    r":(?P<seconds>[0-5]\d(?:[.,]\d+)?)$"
)
_UNIT_PATTERN = (
    rf"(?i)^-?P?(?:(?P<days>{_NUMBER}) ?d(?:ays?)? ?)?T?"
    rf"(?:(?P<hours>{_NUMBER}) ?h(?:rs?|ours?)? ?)?"
    rf"(?:(?P<minutes>{_NUMBER}) ?m(?:ins?|inutes?)? ?)?"
    rf"(?:(?P<seconds>{_NUMBER}) ?s(?:ecs?|econds?)?)?$"
)
_COMPOUND_PATTERN = r"(?i)^PT?\d|\d ?[dhm][a-z]* ?\d+ ?[hms]"
_SECONDS_PER_FIELD = {"days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}
_DURATION_TOKENS = {"duration", "elapsed", "latency", "length", "pace", "dauer", "runtime"}
_SAMPLE_SIZE = 200


def convert_durations(
    name: str, strings: pa.Array, *, require_numbers: bool
) -> tuple[pa.Array, ColumnNote] | None:
    """Return the distinct `strings` with each duration replaced by its number of seconds.

    Returns None unless most are durations. A column of times of day is converted only if
    `require_numbers`.
    """
    sample = strings[:_SAMPLE_SIZE]
    sample = sample.filter(match_pattern(sample, r"\d"))
    if len(sample) == 0:
        return None
    if match_pattern(sample, _COLON_PATTERN).mean() > 0.7:
        if not require_numbers and not _has_colon_durations(name, sample):
            return None
        pattern = _COLON_PATTERN
    elif match_pattern(sample, _COMPOUND_PATTERN).any() and (
        match_pattern(sample, _UNIT_PATTERN).mean() > 0.7
    ):
        pattern = _UNIT_PATTERN
    else:
        return None
    is_duration = match_pattern(strings, pattern) & match_pattern(strings, r"\d")
    durations = strings.filter(is_duration)
    seconds = pa.array(_compute_seconds(durations, pattern)).cast(pa.string())
    example_index = pc.index(durations, pc.max(durations)).as_py()
    text = (
        f"read as durations in seconds, such as {quote_values([durations[example_index].as_py()])}"
    )
    text += f" as {seconds[example_index]}."
    if pattern == _COLON_PATTERN and not match_pattern(durations, ":.*:").any():
        text += " If the cells are hours:minutes, the numbers are minutes."
    seconds = pc.replace_substring(seconds, ".", TYPED_DECIMAL_POINT)
    converted = pc.replace_with_mask(strings, is_duration, seconds)
    return converted, ColumnNote(code="durations", text=text)


def _has_colon_durations(name: str, sample: pa.Array) -> bool:
    """Distinguish durations from times of day, and from titres such as 1:40."""
    if _DURATION_TOKENS & set(tokenize_name(name)):
        return True
    if match_pattern(sample, r"^[<>]?1:\d+$").all():
        return False
    if match_pattern(sample, r"^-|day|^(2[5-9]|[3-9]\d|\d{3,}):").any():
        return True
    has_seconds = match_pattern(sample, ":.*[:.,]").any()
    return bool(has_seconds) and not has_time_of_day_name(name)


def _compute_seconds(durations: pa.Array, pattern: str) -> Floats:
    fields = pc.extract_regex(durations, pattern)
    seconds = np.zeros(len(durations))
    for field, factor in _SECONDS_PER_FIELD.items():
        digits = pc.binary_join_element_wise("0", fields.field(field), "")
        seconds += factor * pc.replace_substring(digits, ",", ".").cast(pa.float64()).to_numpy()
    return np.where(match_pattern(durations, "^-"), -seconds, seconds).round(9)
