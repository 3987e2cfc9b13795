"""Inferring the missing codes, the type and the role of a column of numbers."""

from collections.abc import Sequence

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.errors import InputError
from raid_engine.table.column import ColumnNote, StoredColumn
from raid_engine.table.compact import MISSING_INT8, narrow_to_int8
from raid_engine.table.inference.column_context import ColumnContext, build_stored_column
from raid_engine.table.inference.column_roles import (
    has_numeric_codes,
    infer_numeric_role,
    is_in_date_range,
    is_integral,
    may_name_a_role,
)
from raid_engine.table.inference.missing_codes import classify_codes
from raid_engine.table.inference.missing_rules import (
    build_missing_notes,
)
from raid_engine.table.options import ColumnType, SetAsideReason
from raid_engine.table.text import (
    find_first_true,
    format_label,
    quote_values,
)

_GENOTYPE_LABELS = ("0", "1", "2")
_GENOTYPE_BYTES = np.array([0, 1, 2, MISSING_INT8], np.int8).tobytes()
_MAX_DECLARED_LEVELS = 24
"""SPSS itself marks a column with more distinct numbers as a scale. Converters often do not."""


def build_numeric_column(
    context: ColumnContext, values: Floats | Ints, parsing_notes: Sequence[ColumnNote]
) -> StoredColumn:
    """Return the column of `values`, shape (n,): floats with NaN where missing, or int8."""
    name, metadata, rules = context.name, context.metadata, context.missing_rules
    distinct_values, counts = _count_values(values)
    notes = list(parsing_notes)
    declared_codes = [code for code in metadata.missing_codes if code not in rules.kept_numbers]
    listed_codes = [c for c in {*rules.listed_numbers, *declared_codes} if c in distinct_values]
    if listed_codes:
        notes += build_missing_notes(list(map(format_label, listed_codes)))
        values, distinct_values, counts = _mask_codes(values, listed_codes)
    reason = _infer_role(context, values, distinct_values, int(counts.sum()))
    # An identifier such as 999 is no missing code, but a date of -9 hides the column's role.
    if reason != "identifier" or context.declared_type not in (None, "identifier"):
        codes, code_notes = _find_missing_codes(context, values, distinct_values, counts, reason)
        notes += code_notes
        if codes:
            values, distinct_values, counts = _mask_codes(values, codes)
            reason = _infer_role(context, values, distinct_values, int(counts.sum()))
    distinct_count = len(distinct_values)
    is_integer = is_integral(distinct_values)
    column_type: ColumnType = "binary" if distinct_count == 2 else "continuous"
    if is_integer and not reason and 2 < distinct_count <= context.limits.max_levels:
        if metadata.column_type and distinct_count <= _MAX_DECLARED_LEVELS:
            column_type = metadata.column_type
            if column_type != "continuous":
                text = f"read as {column_type}, as the file declares. Set types to change that."
                notes.append(ColumnNote(code="declared_type", text=text, on="type"))
        elif has_numeric_codes(name, distinct_count, int(counts.sum())):
            column_type = "nominal"
            text = "its numbers were read as names. Set types to change that."
            notes.append(ColumnNote(code="numeric_codes", text=text, on="type"))
    if not reason and distinct_count > 2 and is_in_date_range(distinct_values):
        text = "kept as numbers, though they may be dates. If so, set types to identifier."
        notes.append(ColumnNote(code="suspect_dates", text=text, on="type"))
    levels = None if column_type == "continuous" else list(map(format_label, distinct_values))
    is_small = is_integer and bool((np.abs(distinct_values) < 128).all())
    # Adding zero turns -0.0 into 0.0.
    data = narrow_to_int8(values) if is_small else values + 0.0
    return build_stored_column(name, data, None, column_type, levels, distinct_count, reason, notes)


def build_genotype_column(context: ColumnContext, data: Ints) -> StoredColumn | None:
    """Return what `build_numeric_column` would for int8 `data`, several times faster.

    Returns None unless the values are two or three of 0, 1 and 2, and no rule applies to them.
    """
    metadata = context.metadata
    if (
        metadata.column_type
        or metadata.set_aside
        or metadata.missing_codes
        or len(context.missing_rules.listed_numbers)
        or context.position == 1
        or may_name_a_role(context.name)
    ):
        return None
    buffer = data.tobytes()
    labels = [label for code, label in enumerate(_GENOTYPE_LABELS) if code in buffer]
    if len(labels) < 2 or buffer.translate(None, _GENOTYPE_BYTES):
        return None
    if len(labels) == 2:
        return build_stored_column(context.name, data, None, "binary", labels, 2, None, ())
    return build_stored_column(context.name, data, None, "continuous", None, 3, None, ())


def _count_values(values: Floats | Ints) -> tuple[Floats, Ints]:
    """Return the sorted distinct values other than NaN, and their counts."""
    if values.dtype == np.int8:
        counts = np.bincount(values.astype(np.intp) + 128)
        indices = np.flatnonzero(counts)
        return indices - 128.0, counts[indices]
    # np.unique would copy the column twice more.
    ordered = np.sort(values.astype(np.float64, copy=False))
    ordered = ordered[: np.searchsorted(ordered, np.nan)]
    is_boundary = np.ones(len(ordered) + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_boundary[1:-1])
    boundaries = np.flatnonzero(is_boundary)
    return ordered[boundaries[:-1]], boundaries[1:] - boundaries[:-1]


def _mask_codes(values: Floats | Ints, codes: list[float]) -> tuple[Floats, Floats, Ints]:
    masked = np.where(np.isin(values, codes), np.nan, values)
    return masked, *_count_values(masked)


def _infer_role(
    context: ColumnContext, values: Floats | Ints, distinct_values: Floats, observed_count: int
) -> SetAsideReason | None:
    if context.metadata.set_aside and len(distinct_values) > 1:
        return context.metadata.set_aside
    return infer_numeric_role(
        context.name, context.position, values, distinct_values, observed_count
    )


def _find_missing_codes(
    context: ColumnContext,
    values: Floats | Ints,
    distinct_values: Floats,
    counts: Ints,
    reason: SetAsideReason | None,
) -> tuple[list[float], list[ColumnNote]]:
    """Return the conventional codes that mean missing, and notes on those and on suspect ones.

    Raises InputError for an ambiguous code, unless the column is not analysed as numbers.
    """
    missing_codes, notes = [], []
    is_measurement = not reason and context.declared_type not in ("nominal", "identifier")
    is_measurement &= (
        context.metadata.column_type != "nominal" or len(counts) > _MAX_DECLARED_LEVELS
    )
    kept_numbers = context.missing_rules.kept_numbers
    for codes, decision in classify_codes(distinct_values, counts, kept_numbers):
        labels = ", ".join(map(format_label, sorted(codes)))
        if decision == "missing":
            missing_codes += codes
            text = f"read {labels}, far {'below' if codes[0] < 0 else 'above'} the other values,"
            text += " as missing. Set not_missing to keep it."
            notes.append(ColumnNote(code="missing_code", text=text))
        elif decision == "ambiguous" and is_measurement:
            raise _build_ambiguous_code_error(context, values, codes[0])
        elif not reason:
            text = f"{labels} may be a missing code, but was kept as a value."
            text += " If it is a code, list it in missing."
            notes.append(ColumnNote(code="suspect_code", text=text))
    return missing_codes, notes


def _build_ambiguous_code_error(
    context: ColumnContext, values: Floats | Ints, code: float
) -> InputError:
    is_code, label = values == code, format_label(code)
    row_number = context.row_numbers[find_first_true(is_code)]
    return InputError(
        "ambiguous_code",
        f"row {row_number}, column {quote_values([context.name])}: {label}, in {is_code.sum():,} of"
        f" {len(values):,} rows, may be a missing code or a value; list"
        f" {context.name + '=' + label!r} (or {label!r}, for every column) in missing or in"
        " not_missing",
    )
