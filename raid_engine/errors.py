"""The error raised for an invalid table or spec."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any


class InputError(ValueError):
    """`code` is stable, for programs; `detail` states the cause and the remedy, for people."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


def suggest_closest_name(name_given: str, known_names: Iterable[str]) -> str:
    """Return an error message suffix that suggests the closest of `known_names`, or ""."""
    by_casefold = {name.casefold(): name for name in known_names}
    closest = get_close_matches(name_given.casefold(), by_casefold, n=1)
    return f"; did you mean {by_casefold[closest[0]]!r}?" if closest else ""


def describe_validation_error(error: Mapping[str, Any]) -> str:
    """Return the message for one of the `errors()` of pydantic's ValidationError."""
    if error["type"] == "extra_forbidden":
        return "unknown field"
    return error["msg"].removeprefix("Value error, ")
