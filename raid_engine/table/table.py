"""A typed table, and its serialization."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from raid_engine.errors import InputError, suggest_closest_name
from raid_engine.schema import Note
from raid_engine.spec import Kind
from raid_engine.table.column import Column, StoredColumn
from raid_engine.table.compact import count_compact_columns, find_missing
from raid_engine.table.inference.column_types import infer_columns
from raid_engine.table.options import Limits, ReadOptions
from raid_engine.table.readers.dataframe import read_dataframe
from raid_engine.table.serialization import TableMetadata, deserialize_columns, serialize_columns
from raid_engine.table.structure.data_region import orient_typed_table
from raid_engine.table.structure.pedigree import annotate_pedigree_columns
from raid_engine.table.structure.raw_table import RawTable, trim_raw_table
from raid_engine.table.structure.redcap import merge_event_rows, number_repeated_labels
from raid_engine.table.text import escape_formulas, quote_values
from raid_engine.table.variable import Variable

_MAX_NOTES_PER_CODE = 12


@dataclass(frozen=True, eq=False)
class Table:
    stored: dict[str, StoredColumn]
    file_notes: Sequence[Note]
    data_hash: str
    """SHA-256 of the names, types and values of the columns that are not set aside."""
    max_levels: int
    title: str = ""
    """The name that a JSON source gives the table. It is not serialized."""

    @property
    def rows(self) -> int:
        return len(next(iter(self.stored.values())).data)

    @cached_property
    def columns(self) -> list[Column]:
        return [stored.column for stored in self.stored.values()]

    @property
    def notes(self) -> list[Note]:
        """A note for each decision of the reader."""
        return self.get_notes(())

    def get_notes(self, retyped_columns: Collection[str]) -> list[Note]:
        """Return the notes that remain valid when `retyped_columns` are given another type."""
        names_by_note: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for name, stored in self.stored.items():
            for note in stored.notes:
                if note.on == "values" or name not in retyped_columns:
                    names_by_note[note.code][note.text].append(name)
        merged = (note for group in names_by_note.items() for note in _merge_column_notes(*group))
        return [*self.file_notes, *merged]

    def extend_data_hash(self, names: Iterable[str]) -> str:
        """Return `data_hash`, extended by the set-aside columns among `names`."""
        reincluded_columns = [
            self.stored[name] for name in names if self.stored[name].column.set_aside
        ]
        return (
            _compute_data_hash(reincluded_columns, self.data_hash)
            if reincluded_columns
            else self.data_hash
        )

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, options: ReadOptions | None = None) -> Self:
        """Infer the types as for a file with the same cells. The index is not read."""
        no_limits = Limits(max_rows=2**31, max_columns=2**31, max_cells=2**62)
        options = options or ReadOptions()
        raw_table = orient_typed_table(read_dataframe(frame), options, no_limits)
        return cls.from_raw_table(raw_table, options, no_limits)

    @classmethod
    def from_raw_table(cls, raw_table: RawTable, options: ReadOptions, limits: Limits) -> Self:
        raw_table = trim_raw_table(number_repeated_labels(raw_table), options)
        raw_table = annotate_pedigree_columns(merge_event_rows(raw_table, options, limits))
        compact_count = count_compact_columns(raw_table.columns)
        limits.check_shape(len(raw_table.row_numbers), len(raw_table.names), compact_count)
        columns = infer_columns(raw_table, options, limits)
        data_hash = _compute_data_hash(stored for stored in columns if not stored.column.set_aside)
        by_name = {stored.column.name: stored for stored in columns}
        return cls(by_name, list(raw_table.notes), data_hash, limits.max_levels, raw_table.title)

    def to_bytes(self) -> bytes:
        """Serialize as a compressed Arrow IPC file, with types and notes in its metadata."""
        metadata = TableMetadata(
            file_notes=list(self.file_notes), data_hash=self.data_hash, max_levels=self.max_levels
        )
        return serialize_columns(list(self.stored.values()), metadata)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        columns, metadata = deserialize_columns(data)
        by_name = {stored.column.name: stored for stored in columns}
        return cls(by_name, metadata.file_notes, metadata.data_hash, metadata.max_levels)

    def to_csv(self) -> bytes:
        """Return UTF-8 CSV that reads back as this table, with formulas escaped."""
        columns = list(map(_convert_to_csv_cells, self.stored.values()))
        names = escape_formulas(pa.array(list(self.stored), pa.string())).to_pylist()
        sink = pa.BufferOutputStream()
        pyarrow.csv.write_csv(pa.table(columns, names=names), sink)
        return sink.getvalue().to_pybytes()

    def variable(
        self, name: str, kind: Kind | None = None, levels: Sequence[object] | None = None
    ) -> Variable:
        """Return a column as its inferred type, or as `kind` with `levels` as its categories."""
        if name not in self.stored:
            hint = suggest_closest_name(name, self.stored)
            raise InputError("unknown_column", f"no column {name!r}{hint}")
        return self.stored[name].to_variable(kind, levels, self.max_levels)


def _convert_to_csv_cells(stored: StoredColumn) -> pa.Array:
    cells = pa.array(stored.data, mask=find_missing(stored.data))
    if stored.labels is None:
        return cells
    return escape_formulas(stored.labels).take(cells.cast(pa.int32()))


def _compute_data_hash(columns: Iterable[StoredColumn], base_hash: str = "") -> str:
    digest = hashlib.sha256(base_hash.encode())
    for stored in columns:
        labels = None if stored.labels is None else stored.labels.to_pylist()
        digest.update(json.dumps([stored.column.name, stored.column.type, labels]).encode())
        # NaN's bit pattern varies by platform, so the missing mask is hashed separately.
        is_missing = find_missing(stored.data)
        digest.update(np.packbits(is_missing).data)
        observed = stored.data[~is_missing] if stored.column.missing else stored.data
        digest.update(observed.astype("<f8", copy=False).data)
    return digest.hexdigest()


def _merge_column_notes(code: str, names_by_text: dict[str, list[str]]) -> list[Note]:
    groups = list(names_by_text.items())
    notes = [
        Note(code=code, message=f"{quote_values(names)}: {text}", columns=names)
        for text, names in groups[:_MAX_NOTES_PER_CODE]
    ]
    if remaining_names := [name for _, names in groups[_MAX_NOTES_PER_CODE:] for name in names]:
        notes.append(
            Note(
                code=code,
                message=f"Likewise for {quote_values(remaining_names)}.",
                columns=remaining_names,
            )
        )
    return notes
