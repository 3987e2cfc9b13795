"""Resolving the names and glob patterns of `responses` to usable columns."""

import fnmatch
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Ints
from raid_engine.errors import InputError, suggest_closest_name
from raid_engine.schema import Note
from raid_engine.spec import Spec
from raid_engine.study import MIN_ROWS
from raid_engine.study.design.fields import get_cluster_columns, get_value_columns
from raid_engine.study.design.sample import load_sample
from raid_engine.study.validation import check_magnitude, check_response
from raid_engine.table import Table, Variable
from raid_engine.table.text import quote_values

# The errors that describe one column's values, and not a fault of the spec or the design.
_UNUSABLE_REASONS = {
    "constant_response": "constant",
    "too_few_rows": "too_few_rows",
    "too_many_levels": "too_many_levels",
}


class LoadedResponses(NamedTuple):
    variables: list[Variable]
    """On all the table's rows, with NaN in each row that is not in use."""
    set_aside: dict[str, str]
    """The reason for each unusable column that a pattern matched."""


def list_other_roles(spec: Spec) -> dict[str, str]:
    """Return the field of each column that `spec` gives a role other than response."""
    names_by_field = {
        "sets": [name for names in spec.sets for name in names],
        "involving": spec.involving,
        "treatment": [spec.treatment] if spec.treatment else [],
        "covariates": spec.covariates or [],
        "exclude": spec.exclude,
        "adjust_for": spec.adjust_for,
        "cluster": get_cluster_columns(spec),
        **{field: [name] for field, name in get_value_columns(spec).items()},
    }
    return {name: field for field, names in names_by_field.items() for name in names}


def match_responses(spec: Spec, columns: Collection[str]) -> dict[str, str]:
    """Return the entry of `responses` that selects each column, in the table's order.

    An entry that is a column's name is no pattern. A pattern skips columns with another role.
    """
    roles, entries = list_other_roles(spec), dict[str, str]()
    for entry in spec.responses or []:
        if entry in columns:
            if entry in roles:
                detail = f"{entry!r} is in both `responses` and `{roles[entry]}`"
                raise InputError("contradictory_spec", detail)
            entries[entry] = entry
            continue
        names = [name for name in columns if fnmatch.fnmatchcase(name, entry)]
        if not names:
            hint = suggest_closest_name(entry, columns)
            hint = hint or f"; there are {quote_values(list(columns), 10)}"
            detail = f"responses: no column matches {quote_values([entry])}{hint}"
            raise InputError("unknown_column", detail)
        for name in names:
            if name not in roles:
                entries.setdefault(name, entry)
    return {name: entries[name] for name in columns if name in entries}


def expand_pattern_keys[Value](
    values: Mapping[str, Value], spec: Spec, names: Collection[str], columns: Collection[str]
) -> dict[str, Value]:
    """Replace each key that is a pattern of `responses` by those of `names` that it matches."""
    patterns = [key for key in values if key not in columns and key in (spec.responses or [])]
    expanded = {
        name: values[key] for key in patterns for name in names if fnmatch.fnmatchcase(name, key)
    }
    return expanded | {key: value for key, value in values.items() if key not in patterns}


def load_responses(table: Table, spec: Spec, entries: Mapping[str, str]) -> LoadedResponses:
    """Load and check the columns of `match_responses`. A named one that is unusable is an error."""
    variables, set_aside = [], dict[str, str]()
    for name, entry in entries.items():
        reason, kind = table.stored[name].column.set_aside, spec.types.get(name)
        if kind == "identifier" or (reason and not kind and name not in spec.levels):
            set_aside[name] = reason or "identifier"
            if name == entry:
                detail = f"the response {name!r} was set aside ({set_aside[name]}); remove it from"
                detail += " `responses`, or if it is a measurement give its type in `types`"
                code = "constant_response" if reason == "constant" else "unusable_response"
                raise InputError(code, detail)
            continue
        if spec.trials or spec.exposure:
            variable = table.variable(name, "count")
        elif reason in ("constant", "empty") and name != entry:
            set_aside[name] = reason
            continue
        else:
            variable = table.variable(name, kind, spec.levels.get(name))
        try:
            variables.append(_mask_unused_rows(table, spec, variable))
        except InputError as error:
            if name == entry or error.code not in _UNUSABLE_REASONS:
                raise
            set_aside[name] = _UNUSABLE_REASONS[error.code]
    if not variables:
        detail = f"responses: {quote_values(spec.responses or [])} matches no usable column"
        detail += f" (set aside: {quote_values(list(set_aside))})" if set_aside else ""
        raise InputError("unusable_response", f"{detail} that has no other role in the spec")
    return LoadedResponses(variables, set_aside)


def _mask_unused_rows(table: Table, spec: Spec, variable: Variable) -> Variable:
    """Check a response on its rows in use, and return it with NaN in the others."""
    name, values = variable.name, variable.values
    rows: Ints = np.flatnonzero(~np.isnan(values))
    size = len(rows)
    if spec.frequency or spec.trials or spec.exposure or spec.sampling_weights:
        rows, observations, _ = load_sample(
            table, spec.model_copy(update={"response": name}), variable
        )
        size, values = observations.sample_size, np.full(len(values), np.nan)
        values[rows] = variable.values[rows]
    if size < MIN_ROWS:
        detail = f"{size} rows with a value of {name!r} are too few; at least {MIN_ROWS} are needed"
        raise InputError("too_few_rows", detail)
    check_magnitude(variable, rows)
    if not spec.trials:
        check_response(Variable(name, variable.kind, values[rows], variable.levels))
    return Variable(name, variable.kind, values, variable.levels)


def build_set_aside_notes(set_aside: Mapping[str, str]) -> list[Note]:
    names_by_reason = defaultdict(list)
    for name, reason in set_aside.items():
        names_by_reason[reason.replace("_", " ")].append(name)
    return [
        Note(
            code="response_set_aside",
            message=f"{quote_values(names)}: matched by `responses`, but set aside ({reason}).",
            columns=names,
        )
        for reason, names in names_by_reason.items()
    ]
