"""Inferring the levels, their order and the role of a column of labels."""

from collections import Counter
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from raid_engine.table.column import ColumnNote, StoredColumn
from raid_engine.table.compact import narrow_level_indices
from raid_engine.table.inference.category_order import map_to_canonical_spellings, sort_labels
from raid_engine.table.inference.column_context import ColumnContext, build_stored_column
from raid_engine.table.inference.column_roles import (
    infer_text_role,
)
from raid_engine.table.inference.missing_rules import (
    build_missing_notes,
)
from raid_engine.table.inference.text_columns import (
    TextColumn,
)
from raid_engine.table.options import ColumnType
from raid_engine.table.text import (
    quote_values,
    restore_decimal_points,
)


def build_label_column(
    context: ColumnContext,
    column: TextColumn,
    parsing_notes: Sequence[ColumnNote],
    declared_order: Sequence[str] | None = None,
) -> StoredColumn:
    notes = [*parsing_notes, *build_missing_notes(column.select_strings(column.is_missing))]
    strings, is_observed = restore_decimal_points(column.distinct_strings), ~column.is_missing
    encoded = pc.if_else(is_observed, strings, None).dictionary_encode()
    labels, label_indices, is_ordered = encoded.dictionary, encoded.indices, False
    max_levels = context.limits.max_levels
    if len(labels) <= 2 * max_levels:
        if declared_order is None and not context.options.exact_labels:
            strings, spelling_notes = _merge_spellings(strings, column)
            notes += spelling_notes
        observed = strings.filter(is_observed).unique().to_pylist()
        if declared_order is None:
            observed, is_ordered = sort_labels(observed)
        else:
            observed, is_ordered = sorted(observed, key=declared_order.index), True
        labels = pa.array(observed, pa.string())
        label_indices = pc.if_else(is_observed, pc.index_in(strings, labels), None)
    codes = label_indices.take(column.indices)
    observed_count = len(codes) - codes.null_count
    reason = infer_text_role(column.name, labels, observed_count, len(codes), max_levels)
    if len(labels) > 1:
        reason = context.metadata.set_aside or reason
    column_type: ColumnType = "ordinal" if is_ordered else "nominal"
    if len(labels) == 2:
        column_type = "binary"
    if column_type == "ordinal" and declared_order is None and not reason:
        text = f"read as ordered: {' < '.join(labels.to_pylist())}."
        text += " Set types or levels to change that."
        notes.append(ColumnNote(code="ordered_labels", text=text, on="type"))
    indices = codes.cast(pa.float64()).to_numpy(zero_copy_only=False)
    data = narrow_level_indices(indices, len(labels))
    levels = None if reason else labels.to_pylist()
    return build_stored_column(
        column.name, data, labels, column_type, levels, len(labels), reason, notes
    )


def _merge_spellings(strings: pa.Array, column: TextColumn) -> tuple[pa.Array, list[ColumnNote]]:
    """Replace each of the column's distinct `strings` by its canonical spelling."""
    counts, is_observed = Counter[str](), ~column.is_missing
    observed = column.select_strings(is_observed)
    for label, count in zip(observed, column.counts[is_observed], strict=True):
        counts[label] += int(count)
    canonical, notes = map_to_canonical_spellings(counts), []
    if len(set(canonical.values())) < len(canonical):
        variants = sorted(label for label in canonical if canonical[label] != label)
        replacements = [canonical[label] for label in variants]
        text = f"{quote_values(variants)} was read as {quote_values(replacements)}."
        text += " Set exact_labels to part them."
        notes.append(ColumnNote(code="merged_labels", text=text))
    merged = [canonical.get(label, label) for label in strings.to_pylist()]
    return pa.array(merged, pa.string()), notes
