"""Reading files and deciding what each column means. `docs/input.md` is the reference."""

from raid_engine.table.column import Column
from raid_engine.table.options import Limits, ReadOptions
from raid_engine.table.readers.dispatch import read_table
from raid_engine.table.table import Table
from raid_engine.table.variable import Variable

__all__ = ["Column", "Limits", "ReadOptions", "Table", "Variable", "read_table"]
