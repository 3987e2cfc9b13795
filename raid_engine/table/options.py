"""The options of the reader, and the limits on a table's size."""

import codecs
from typing import Annotated, Literal, cast, get_args

from pydantic import Field, field_validator

from raid_engine.errors import InputError
from raid_engine.schema import FrozenModel

ColumnType = Literal["continuous", "binary", "ordinal", "nominal", "identifier"]
SetAsideReason = Literal["identifier", "date", "free_text", "constant", "empty"]
RowNumber = Annotated[int, Field(ge=1, le=10**9)]

MIN_WIDE_COLUMNS = 400
"""From this width, text and Parquet are searched for genotypes before `max_cells` is applied."""

_SEPARATOR_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}


class ReadOptions(FrozenModel):
    """Each is worked out from the file unless it is given. Rows count from 1, as in the file."""

    sheet: str | None = None
    """The name of the workbook's sheet that holds the table."""
    encoding: str | None = None
    """The text encoding, such as utf-8, cp1252 or shift_jis."""
    separator: str | None = None
    """The character between cells, or comma, semicolon, tab or space."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark. The other mark may then group thousands."""
    header_row: Annotated[int, Field(ge=0, le=10**9)] | None = None
    """The row of column names; 0 if there is none."""
    first_row: RowNumber | None = None
    """The first row of data."""
    last_row: RowNumber | None = None
    """The last row of data."""
    pad_rows: bool = False
    """Take the cells that a short row lacks to be its last ones, and missing."""
    transpose: bool | None = None
    """Whether each row of the file is a variable. If unset, a file that looks so is refused."""
    missing: list[str] = []
    """Further cell values that mean missing, such as -999; COLUMN=VALUE for one column."""
    not_missing: list[str] = []
    """Cell values that are real although they usually mean missing, such as NA; or COLUMN=VALUE."""
    exact_labels: bool = False
    """Keep apart categories that differ only in case or punctuation."""
    types: list[str] = []
    """COLUMN=TYPE, with TYPE one of continuous, binary, ordinal, nominal and identifier."""

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
        except LookupError, ValueError:
            raise ValueError(f"{name!r} is not a text encoding") from None
        return name and codecs.lookup(name).name

    @field_validator("separator")
    @classmethod
    def _validate_separator(cls, name: str | None) -> str | None:
        if name is None:
            return None
        character = _SEPARATOR_NAMES.get(name, name)
        if (
            len(character) != 1
            or not character.isascii()
            or character.isalnum()
            or character in '"\r\n\0'
        ):
            raise ValueError("give one punctuation mark, or comma, semicolon, tab or space")
        return character

    @field_validator("types")
    @classmethod
    def _validate_types(cls, pairs: list[str]) -> list[str]:
        for pair in pairs:
            column, _, column_type = pair.rpartition("=")
            if not column or column_type not in get_args(ColumnType):
                valid_types = ", ".join(get_args(ColumnType))
                raise ValueError(f"{pair!r} is not COLUMN=TYPE, with TYPE one of {valid_types}")
        return pairs

    def parse_declared_types(self) -> list[tuple[str, ColumnType]]:
        pairs = (pair.rpartition("=") for pair in self.types)
        return [(column, cast(ColumnType, column_type)) for column, _, column_type in pairs]


def weigh_cells(cell_count: int, compact_count: int) -> int:
    """Return the size in 8-byte cells of `cell_count` cells, of which `compact_count` are int8."""
    return cell_count - compact_count + compact_count // 8


class Limits(FrozenModel):
    """The largest table that is read."""

    max_rows: int = Field(5_000_000, ge=1)
    max_columns: int = Field(200_000, ge=1)
    max_cells: int = Field(100_000_000, ge=1)
    """Rows times columns. A cell takes 8 bytes; a genotype takes one, and counts as an eighth."""
    max_levels: int = Field(1_000, ge=2)
    """A column with more distinct values is never categorical."""
    max_unpacked_bytes: int = Field(1 << 30, ge=1)
    """Of a workbook, a Parquet file or a compressed file."""

    def check_shape(self, row_count: int, column_count: int, compact_count: int = 0) -> None:
        """Raise InputError for too large a table, `compact_count` of whose columns are int8."""
        cell_count = weigh_cells(row_count * column_count, row_count * compact_count)
        for count, max_count, unit in (
            (row_count, self.max_rows, "rows"),
            (column_count, self.max_columns, "columns"),
            (
                cell_count,
                self.max_cells,
                "cells" + " (counting 8 genotypes as one)" * bool(compact_count),
            ),
        ):
            if count > max_count:
                detail = f"the table has {count:,} {unit}; at most {max_count:,} are read"
                raise InputError("table_too_large", detail)

    def check_unpacked_size(self, byte_count: int) -> None:
        if byte_count > self.max_unpacked_bytes:
            detail = f"the file unpacks to over {self.max_unpacked_bytes:,} bytes, the most allowed"
            raise InputError("table_too_large", detail)
