"""REDCap exports: repeated column labels, and records that are split over event rows."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raid_engine.compute.array_types import Bools, Ints
from raid_engine.errors import InputError
from raid_engine.schema import Note
from raid_engine.table.options import Limits, ReadOptions
from raid_engine.table.structure.raw_table import (
    RawTable,
    find_blank_cells,
    number_repeated_names,
    resolve_missing_tokens,
)
from raid_engine.table.text import find_first_true, quote_values

_KEY_NAME_PATTERN = re.compile(r"(?i)(redcap[ _])?(event[ _]name|repeat[ _]instrument)")
_INSTANCE_NAME_PATTERN = re.compile(r"(?i)(redcap[ _])?repeat[ _]instance")
_RECORD_NAME_PATTERN = re.compile(r"(?i)(record|study|subject|participant)[ _]?id")
_LABEL_EXPORT_NAMES = {"complete?", "record id", "event name", "repeat instrument"}
_ARM_PATTERN = re.compile(r"_arm_(\d+)$| \(Arm (\d+).*\)$")


def number_repeated_labels(raw_table: RawTable) -> RawTable:
    """Make the names of an export with labels unique: each form ends with Complete?, for one."""
    names = number_repeated_names(raw_table.names)
    if names == raw_table.names or _LABEL_EXPORT_NAMES.isdisjoint(map(str.lower, names)):
        return raw_table
    renamed = [new for new, old in zip(names, raw_table.names, strict=True) if new != old]
    message = f"Repeated names in this REDCap export were numbered: {quote_values(renamed)}."
    note = Note(code="repeated_names", message=message, columns=renamed)
    return raw_table._replace(names=names, notes=[*raw_table.notes, note])


def merge_event_rows(raw_table: RawTable, options: ReadOptions, limits: Limits) -> RawTable:
    """Return one row for each record, if the events of a record fill different columns.

    A field that has several values in a record becomes a column for each event. A table whose
    events all fill the same columns is ordinary long data, and is returned unchanged.
    """
    key_names = sorted(filter(_KEY_NAME_PATTERN.fullmatch, raw_table.names), key=str.lower)
    if not key_names or len(key_names) == len(raw_table.names):
        return raw_table
    columns = dict(zip(raw_table.names, raw_table.columns, strict=True))
    record_name = _find_record_name(raw_table.names, key_names)
    missing_tokens = resolve_missing_tokens(options)
    records, record_labels = _encode_cells(columns[record_name])
    events, event_labels, arms = _encode_events([columns[name] for name in key_names])
    observed = {
        name: ~find_blank_cells(cells, missing_tokens)
        for name, cells in columns.items()
        if name not in (record_name, *key_names) and not _INSTANCE_NAME_PATTERN.fullmatch(name)
    }
    event_counts = [len(np.unique(events[is_observed])) for is_observed in observed.values()]
    is_split = any(0 < count < len(event_labels) for count in event_counts)
    if len(record_labels) == len(records) or not is_split:
        return raw_table

    first_rows = np.unique(records, return_index=True)[1]
    merged = {record_name: columns[record_name].take(first_rows)}
    if len(arms.unique()) > 1:
        columns["redcap_arm"], observed["redcap_arm"] = arms, np.ones(len(records), bool)
    for name, is_observed in observed.items():
        cells = columns[name]
        if _find_conflicting_row(cells, is_observed, records) is None:
            merged[name] = _take_by_record(cells, is_observed, records)
            continue
        row_index = _find_conflicting_row(cells, is_observed, records * len(event_labels) + events)
        if row_index is not None:
            raise InputError(
                "repeating_instrument",
                f"row {raw_table.row_numbers[row_index]}: this REDCap export has several values of"
                f" {quote_values([name])} for record {record_labels[records[row_index]]!r} in one"
                " event, and other fields in other rows; export the repeating instrument alone,"
                " or leave it out",
            )
        for event in np.unique(events[is_observed]):
            limits.check_shape(len(first_rows), len(merged) + 1)
            event_name = f"{name} ({event_labels[event]})" if event_labels[event] else name
            merged[event_name] = _take_by_record(cells, is_observed & (events == event), records)
    message = f"The {len(records):,} rows of this REDCap export were merged into one for each of"
    message += f" its {len(first_rows):,} records. A field that differs between events has a column"
    message += f" for each. Rename {quote_values(key_names)} to keep the rows."
    return raw_table._replace(
        names=list(merged),
        columns=list(merged.values()),
        row_numbers=raw_table.row_numbers[first_rows],
        notes=[*raw_table.notes, Note(code="merged_events", message=message)],
    )


def _find_record_name(names: list[str], key_names: list[str]) -> str:
    """REDCap writes the record's id first, but a user may have moved it."""
    other_names = [name for name in names if name not in key_names]
    if names[1] in key_names:
        return other_names[0]
    return next(filter(_RECORD_NAME_PATTERN.fullmatch, names), other_names[0])


def _encode_cells(cells: pa.Array) -> tuple[Ints, list[str]]:
    """Return each cell's index, shape (n,), into the labels in order of first appearance."""
    encoded = cells.cast(pa.string()).fill_null("").dictionary_encode()
    return encoded.indices.to_numpy().astype(np.int64), encoded.dictionary.to_pylist()


def _encode_events(key_columns: list[pa.Array]) -> tuple[Ints, list[str], pa.Array]:
    """Return each row's event index, the event labels without their arms, and each row's arm."""
    keys = [cells.cast(pa.string()).fill_null("") for cells in key_columns]
    indices, labels = _encode_cells(keys[0])
    matches = map(_ARM_PATTERN.search, labels)
    arms = [f"arm {match[1] or match[2]}" if match else "" for match in matches]
    keys[0] = pc.replace_substring_regex(keys[0], _ARM_PATTERN.pattern, "")
    events = pc.utf8_trim_whitespace(pc.binary_join_element_wise(*keys, " "))
    return *_encode_cells(events), pa.array(arms, pa.string()).take(indices)


def _find_conflicting_row(cells: pa.Array, is_observed: Bools, groups: Ints) -> int | None:
    """Return the index of the first row whose value differs from an earlier one in its group."""
    rows = np.flatnonzero(is_observed)
    codes = _encode_cells(cells)[0][rows]
    _, first_indices, inverse = np.unique(groups[rows], return_index=True, return_inverse=True)
    is_conflict = codes != codes[first_indices][inverse]
    return int(rows[find_first_true(is_conflict)]) if is_conflict.any() else None


def _take_by_record(cells: pa.Array, is_selected: Bools, records: Ints) -> pa.Array:
    """Return each record's selected cell, or null if it has none."""
    rows = np.full(records.max() + 1, -1)
    rows[records[is_selected]] = np.flatnonzero(is_selected)
    return cells.take(pa.array(rows, mask=rows < 0))
