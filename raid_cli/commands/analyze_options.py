"""The options of `raid analyze`, as the reader's options and a spec."""

import glob
import json
import os
import sys
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from raid_engine import InputError, Spec
from raid_engine.errors import describe_validation_error
from raid_engine.spec import parse_spec
from raid_engine.study.design.fields import INFERRED_FIELDS, VALUE_FIELDS
from raid_engine.table import ReadOptions

_SINGLE_FIELDS = (
    "response",
    "method",
    "max_order",
    "alpha",
    "scale",
    "bins",
    "seed",
    "treatment",
    "control",
)
_DESIGN_FIELDS = (*VALUE_FIELDS, "cluster")
_OUTPUT_FILES = ("report", "csv", "responses_csv")
_COLUMN_LISTS = ("responses", "covariates", "exclude", "adjust_for", "involving")
# These types determine how cells are parsed, so they are also passed to the reader.
_READER_TYPES = ("=continuous", "=nominal", "=identifier")


@dataclass(frozen=True)
class AnalyzeRequest:
    options: dict[str, Any]
    """The command's parameters by name, omitting those that are unset."""

    def check_options(self) -> None:
        """Raise InputError for options that are invalid regardless of the file's content."""
        self.build_read_options()
        if self.build_spec().method == "predict":
            raise _build_option_error(
                "method 'predict' reads a finished run; use the API or the Python client"
            )
        if "url" in self.options and "threads" in self.options:
            raise _build_option_error(
                "--threads is for a run in this process; the service sets its own"
            )
        if "responses_csv" in self.options and not self.build_spec().responses:
            raise _build_option_error("--responses-csv needs --responses")
        outputs = {format_flag(f): self.options[f] for f in _OUTPUT_FILES if f in self.options}
        used_paths = {self.options["file"].resolve()}
        for flag, path in outputs.items():
            if path.resolve() in used_paths:
                raise _build_option_error(
                    f"{flag} would overwrite {path}, which this command also uses"
                )
            target = path if path.exists() else path.parent
            if path.is_dir() or not path.parent.is_dir() or not os.access(target, os.W_OK):
                raise _build_option_error(f"{flag}: cannot write {path}")
            used_paths.add(path.resolve())
        if directory := self.options.get("figures"):
            target = directory if directory.exists() else directory.parent
            is_writable = target.is_dir() and os.access(target, os.W_OK)
            if not is_writable or directory.resolve() in used_paths:
                raise _build_option_error(f"--figures: cannot write in the directory {directory}")

    def read_file(self) -> tuple[bytes, str]:
        """Return the file's bytes and its name."""
        file: Path = self.options["file"]
        return (sys.stdin.buffer.read(), "") if str(file) == "-" else (_read_bytes(file), file.name)

    def build_read_options(self) -> ReadOptions:
        fields = {
            name: self.options[name] for name in ReadOptions.model_fields if name in self.options
        }
        patterns = [
            entry for entry in self.build_spec().responses or [] if glob.escape(entry) != entry
        ]
        fields["types"] = [
            pair
            for pair in fields.get("types", [])
            if pair.endswith(_READER_TYPES) and pair.rpartition("=")[0] not in patterns
        ]
        try:
            return ReadOptions(**fields)
        except ValidationError as error:
            entry = error.errors()[0]
            raise _build_option_error(
                f"{format_flag(str(entry['loc'][0]))}: {describe_validation_error(entry)}"
            ) from None

    def build_spec(self, columns: Collection[str] = ()) -> Spec:
        """Build the spec. Lists split at commas, unless the whole text is one of `columns`."""

        def split_names(text: str) -> list[str]:
            return [text] if text in columns else [name.strip() for name in text.split(",")]

        options, spec = self.options, dict(self._json_spec)
        if options.keys() & {"response", "responses"}:  # either option outranks both fields
            spec = {k: v for k, v in spec.items() if k not in ("response", "responses")}
        spec |= {field: options[field] for field in _SINGLE_FIELDS if field in options}
        for field in set(_COLUMN_LISTS).intersection(options):
            spec[field] = [name for text in options[field] for name in split_names(text)]
        for field in set(_DESIGN_FIELDS).intersection(options):
            names = split_names(options[field]) if field == "cluster" else [options[field]]
            is_disabled = field in INFERRED_FIELDS and names == ["false"] and "false" not in columns
            spec[field] = False if is_disabled else names[0] if len(names) == 1 else names
        if "event_value" in options:
            spec["event_value"] = options["event_value"]
        if "sets" in options:
            spec["sets"] = [split_names(text) for text in options["sets"]]
        types = self._parse_pairs("types")
        levels = {column: split_names(text) for column, text in self._parse_pairs("levels").items()}
        for field, pairs in ("types", types), ("levels", levels):
            if pairs and isinstance(spec.setdefault(field, {}), dict):
                spec[field] = spec[field] | pairs
        needs_response = spec.get("method") not in ("msu", "predict")
        if needs_response and not spec.keys() & {"response", "responses"}:
            raise _build_option_error("name the column to explain with --response")
        return parse_spec(spec)

    def _parse_pairs(self, field: str) -> dict[str, str]:
        # A type never contains an equals sign, but a level such as >=65 may.
        split = str.rpartition if field == "types" else str.partition
        parts = [split(text, "=") for text in self.options.get(field, [])]
        if not all(all(part) for part in parts):
            raise _build_option_error(f"{format_flag(field)} takes COLUMN=VALUE")
        return {column: value for column, _, value in parts}

    @cached_property
    def _json_spec(self) -> dict[str, Any]:
        text = self.options.get("spec", "{}")
        try:
            spec = json.loads(text if text.lstrip().startswith("{") else _read_bytes(Path(text)))
        except InputError:
            raise
        except (ValueError, RecursionError) as error:
            raise _build_option_error(f"--spec is not JSON: {error}") from None
        if not isinstance(spec, dict):
            raise _build_option_error("--spec must be a JSON object")
        return spec


def format_flag(field: str) -> str:
    return "--" + field.replace("_", "-")


def _read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError("unreadable_file", f"cannot read {path}: {error.strerror}") from None


def _build_option_error(detail: str) -> InputError:
    return InputError("invalid_option", detail)
