"""Reading JSON records and JSON Lines."""

import json
from typing import Any

import pyarrow as pa

from raid_engine.errors import InputError
from raid_engine.schema import Note
from raid_engine.table.options import Limits
from raid_engine.table.readers.dataframe import convert_values
from raid_engine.table.structure.raw_table import RawTable, build_raw_table
from raid_engine.table.text import quote_values


def read_json_records(text: str, limits: Limits) -> RawTable:
    """Read a list of objects (top-level, or an object's only list), or JSON Lines."""
    records = _parse_json(text, limits)
    other_fields = records if isinstance(records, dict) else {}
    list_keys = [key for key, value in other_fields.items() if isinstance(value, list)]
    if len(list_keys) == 1:
        records = other_fields.pop(list_keys[0])
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        detail = 'JSON must be a list of records, such as [{"age": 41, "sex": "f"}]'
        if len(list_keys) > 1:
            detail += f", and this has several lists: {quote_values(list_keys)}"
        raise InputError("invalid_records", detail)
    names = list(dict.fromkeys(name for record in records for name in record))
    limits.check_shape(len(records), len(names))
    columns = [convert_values([row.get(name) for row in records]) for name in names]
    if nested_names := [
        name for name, cells in zip(names, columns, strict=True) if cells.type == pa.null()
    ]:
        detail = f"column {quote_values(nested_names[:1])} holds lists or objects"
        raise InputError("nested_values", f"{detail}; a cell must be one value")
    title = other_fields.pop("name") if isinstance(other_fields.get("name"), str) else ""
    message = (
        f"Only the JSON's records were read, not {quote_values(list(other_fields))} beside them."
    )
    notes = [Note(code="other_fields", message=message)] if other_fields else []
    return build_raw_table(names, columns)._replace(notes=notes, title=title)


def _parse_json(text: str, limits: Limits) -> Any:
    """Parse `text`, stopping early if records with differing keys make too large a table."""
    names, object_count = set[str](), 0

    def check_object(record: dict[str, Any]) -> dict[str, Any]:
        nonlocal object_count
        names.update(record)
        object_count += 1
        if object_count % 10_000 == 0:  # The margins allow for objects beside the records.
            limits.check_shape(object_count - 1000, max(0, len(names) - 100))
        return record

    try:
        try:
            return json.loads(text, object_hook=check_object)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
            lines = filter(str.strip, text.split("\n"))
            return json.loads("[" + ",\n".join(lines) + "]", object_hook=check_object)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError("unreadable_file", f"the JSON cannot be read: {error}") from None
