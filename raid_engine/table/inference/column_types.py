"""Inferring the type of each column of a raw table."""

from collections.abc import Sequence
from copy import replace

import numpy as np
import pyarrow as pa

from raid_engine.errors import InputError, suggest_closest_name
from raid_engine.table.column import ColumnNote, StoredColumn
from raid_engine.table.compact import unwrap_int8
from raid_engine.table.inference.column_context import ColumnContext, build_stored_column
from raid_engine.table.inference.label_columns import build_label_column
from raid_engine.table.inference.missing_rules import (
    build_missing_notes,
    resolve_missing_rules,
)
from raid_engine.table.inference.numeric_columns import build_genotype_column, build_numeric_column
from raid_engine.table.inference.plain_numbers import parse_plain_numbers
from raid_engine.table.inference.text_columns import (
    NumericText,
    convert_to_values,
    encode_text_column,
    parse_text_column,
    select_decimal_separator,
)
from raid_engine.table.options import ColumnType, Limits, ReadOptions
from raid_engine.table.structure.raw_table import ColumnMetadata, RawTable
from raid_engine.table.text import (
    normalize_strings,
)

_DECIMAL_COMMA_NOTE = ColumnNote(
    code="decimal_mark", text="read with a decimal comma, and any points as thousands marks."
)
_THOUSANDS_COMMA_NOTE = ColumnNote(code="decimal_mark", text="read commas as thousands marks.")
_NESTED_NOTE = ColumnNote(
    code="nested_column", text="set aside unread, because it holds lists, objects or binary data."
)
_NO_METADATA = ColumnMetadata()


def infer_columns(raw_table: RawTable, options: ReadOptions, limits: Limits) -> list[StoredColumn]:
    declared_types = _resolve_declared_types(raw_table.names, options)
    missing_rules = resolve_missing_rules(raw_table.names, options)
    contexts = [
        ColumnContext(
            name=name,
            position=index + 1,
            metadata=raw_table.metadata.get(name, _NO_METADATA),
            declared_type=declared_types.get(name),
            missing_rules=missing_rules[index],
            row_numbers=raw_table.row_numbers,
            options=options,
            limits=limits,
        )
        for index, name in enumerate(raw_table.names)
    ]
    first_pass = list(map(_infer_column, contexts, raw_table.columns, strict=True))
    # A column of ambiguous numbers needs the decimal separators of all the other columns.
    table_separators = set().union(*(separators for _, separators in first_pass))
    columns = []
    for context, (column, _) in zip(contexts, first_pass, strict=True):
        if isinstance(column, NumericText):
            column = _convert_numeric_text(
                context, column, table_separators, raw_table.point_is_decimal
            )
        if context.metadata.notes:
            column = replace(column, notes=[*context.metadata.notes, *column.notes])
        columns.append(_apply_declared_type(column, context.declared_type, limits))
    return columns


def _infer_column(
    context: ColumnContext, cells: pa.Array
) -> tuple[StoredColumn | NumericText, set[str]]:
    """Return the column (as text if its numbers are ambiguous) and its decimal separators."""
    rules, declared_type = context.missing_rules, context.declared_type
    if pa.types.is_int8(cells.type) and (
        genotypes := build_genotype_column(context, unwrap_int8(cells))
    ):
        return genotypes, set()
    if pa.types.is_null(cells.type):
        empty_column = build_numeric_column(context, np.full(len(cells), np.nan), [])
        return replace(empty_column, notes=[_NESTED_NOTE]), set()
    if plain_numbers := parse_plain_numbers(cells, rules.tokens):
        values, separators, tokens = plain_numbers
        notes = build_missing_notes(tokens) + [_DECIMAL_COMMA_NOTE] * ("comma" in separators)
        return build_numeric_column(context, values, notes), separators
    column, notes = encode_text_column(context.name, cells, rules, context.row_numbers)
    if pa.types.is_dictionary(cells.type):
        order = normalize_strings(cells.dictionary.to_pylist()) if cells.type.ordered else None
        return build_label_column(context, column, notes, order), set()
    if declared_type not in (None, "continuous") or context.metadata.set_aside:
        return build_label_column(context, column, notes), set()
    numeric_text, label_notes = parse_text_column(
        column, rules, require_numbers=bool(declared_type)
    )
    if numeric_text is None:
        return build_label_column(context, column, notes + label_notes), set()
    separators = numeric_text.parsed.decimal_separators
    if numeric_text.parsed.is_ambiguous.any() and not separators:
        return numeric_text, separators
    return _convert_numeric_text(
        context, numeric_text, separators, point_is_decimal=False
    ), separators


def _convert_numeric_text(
    context: ColumnContext,
    numeric_text: NumericText,
    table_separators: set[str],
    point_is_decimal: bool,
) -> StoredColumn:
    column, parsed = numeric_text.column, numeric_text.parsed
    separator = select_decimal_separator(
        numeric_text, context.options, table_separators, point_is_decimal
    )
    values, notes = convert_to_values(numeric_text, separator, context.missing_rules)
    notes += build_missing_notes(column.select_strings(column.is_missing))
    has_ambiguous = parsed.is_ambiguous.any()
    if "comma" in parsed.decimal_separators or (separator == "comma" and has_ambiguous):
        notes.append(_DECIMAL_COMMA_NOTE)
    elif has_ambiguous and "," in column.select_strings(parsed.is_ambiguous)[0]:
        notes.append(_THOUSANDS_COMMA_NOTE)
    return build_numeric_column(context, values, notes)


def _resolve_declared_types(names: Sequence[str], options: ReadOptions) -> dict[str, ColumnType]:
    declared_types: dict[str, ColumnType] = {}
    known_names = set(names)
    for name, column_type in options.parse_declared_types():
        if name not in known_names:
            hint = suggest_closest_name(name, names)
            raise InputError("unknown_column", f"types: no column {name!r}{hint}")
        if declared_types.setdefault(name, column_type) != column_type:
            raise InputError("invalid_option", f"types gives column {name!r} two types")
    return declared_types


def _apply_declared_type(
    stored: StoredColumn, column_type: ColumnType | None, limits: Limits
) -> StoredColumn:
    name, distinct_count = stored.column.name, stored.column.distinct
    if column_type is None or column_type == stored.column.type or distinct_count < 2:
        return stored
    data, labels = stored.data, stored.labels
    notes = [note for note in stored.notes if note.on == "values"]
    if column_type == "identifier":
        return build_stored_column(
            name, data, labels, column_type, None, distinct_count, column_type, notes
        )
    variable = stored.to_variable(column_type, None, limits.max_levels)
    if not variable.is_categorical:
        data, labels = variable.data, None
    levels = list(variable.levels) or None
    return build_stored_column(name, data, labels, column_type, levels, distinct_count, None, notes)
