"""Validation of the column names in a spec, and of the columns that they name."""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping

import numpy as np

from raid_engine.compute.array_types import Ints
from raid_engine.errors import InputError, suggest_closest_name
from raid_engine.spec import Spec
from raid_engine.study.design.fields import (
    VALUE_FIELDS,
    get_cluster_columns,
    get_value_columns,
    has_frequency_response,
)
from raid_engine.study.observations import Observations
from raid_engine.table import Variable
from raid_engine.table.text import format_label, quote_values

MAX_PRIORS = 200
MAX_RESPONSE_LEVELS = 30
MAX_COUNT = 1e9
# Fourth powers of values and of their differences must stay within a float's range.
MAX_MAGNITUDE = 1e60

_ROLES = ("response", "covariates", "exclude", "adjust_for")
_SCALES = {
    "continuous": ("raw", "log", "cumulative_logit"),
    "count": ("raw", "log", "cumulative_logit"),
    "rate": ("raw", "log"),
    "binary": ("logit", "raw", "log"),
    "ordinal": ("cumulative_logit",),
    "contingency table": ("log",),
    "nominal": (),
    "censored": ("log_hazard", "log"),
}


def check_names(spec: Spec, columns: Collection[str]) -> None:
    """Check that every name is a column's, none is repeated, and no column has two roles."""
    roles: dict[str, str] = {}
    for field, names in _iter_named_columns(spec):
        for name in names:
            if name not in columns:
                hint = (
                    suggest_closest_name(name, columns)
                    or f"; there are {quote_values(list(columns), 10)}"
                )
                raise InputError(
                    "unknown_column", f"{field}: no column {quote_values([name])}{hint}"
                )
            if field in _ROLES and roles.setdefault(name, field) != field:
                raise _build_contradiction_error(
                    f"{name!r} is in both `{roles[name]}` and `{field}`"
                )
        if repeated := _find_duplicates(names):
            raise InputError("duplicate_name", f"{field}: {quote_values(repeated)} is named twice")
    if (role := roles.get(spec.treatment or "", "covariates")) != "covariates":
        raise _build_contradiction_error(f"{spec.treatment!r} is in both `{role}` and `treatment`")
    if spec.types.get(spec.treatment or "") == "identifier":
        raise _build_contradiction_error(
            f"{spec.treatment!r} is typed as an identifier, but is in `treatment`"
        )
    if duplicate_sets := _find_duplicates(tuple(sorted(names)) for names in spec.sets):
        raise InputError("duplicate_name", f"sets: {duplicate_sets[0]} is listed twice")
    for name, kind in spec.types.items():
        if kind == "count" and name != spec.response:
            raise _build_contradiction_error(
                f"types: only the response can be a count, and {name!r} is not it"
            )
        if kind == "identifier" and (
            name in spec.levels or roles.get(name, "exclude") != "exclude"
        ):
            field = roles.get(name, "levels")
            raise _build_contradiction_error(
                f"{name!r} is typed as an identifier, but is in `{field}`"
            )


def check_design_fields(spec: Spec) -> None:
    """Check that the design fields agree with each other and with the columns' other roles."""
    columns = get_value_columns(spec)
    roles = dict.fromkeys(spec.covariates or [], "covariates")
    roles |= dict.fromkeys(spec.adjust_for, "adjust_for")
    for field, name in columns.items():
        is_response = name == spec.response and field != "frequency"
        if (role := "response" if is_response else roles.setdefault(name, field)) != field:
            raise _build_contradiction_error(f"{name!r} is in both `{role}` and `{field}`")
    if spec.response in get_cluster_columns(spec):
        raise _build_contradiction_error(f"{spec.response!r} is in both `response` and `cluster`")
    for field in "event_value", "entry":
        if getattr(spec, field) is not None and not spec.event:
            raise _build_contradiction_error(f"`{field}` needs `event`, the status column")
    response_fields: list[str] = [
        field for field in ("trials", "exposure", "event") if field in columns
    ]
    if has_frequency_response(spec) and not spec.exposure:
        response_fields.append("frequency")
    if len(response_fields) > 1:
        first, second, *_ = response_fields
        raise _build_contradiction_error(f"`{first}` and `{second}` define different responses")
    for field in response_fields:
        if spec.response is None:
            raise _build_contradiction_error(f"`{field}` needs a `response`")
        kind = spec.types.get(spec.response, "count")
        if kind not in ("continuous", "count") or spec.response in spec.levels:
            detail = f"`{field}` needs a numeric response; remove {spec.response!r} from"
            raise _build_contradiction_error(f"{detail} `types` and `levels`")


def check_grid(spec: Spec) -> None:
    grid_values = spec.grid.model_dump() if spec.grid else {}
    for field, values in grid_values.items():
        if _find_duplicates(map(str, values)):
            raise InputError("duplicate_name", f"grid.{field} lists a value twice")
    prior_count = math.prod(len(values) or 1 for values in grid_values.values())
    if prior_count > MAX_PRIORS:
        detail = f"the grid has {prior_count:,} priors; at most {MAX_PRIORS} are run"
        raise InputError("grid_too_large", detail)


def check_magnitude(variable: Variable, rows: Ints) -> None:
    if variable.is_categorical or variable.is_compact:
        return
    values = variable.values if len(rows) == len(variable.values) else variable.values[rows]
    magnitude = max(np.fmax.reduce(values), -np.fmin.reduce(values))
    if magnitude > MAX_MAGNITUDE:
        row = rows[np.nanargmax(np.abs(values))]
        detail = f"data row {row + 1}, column {variable.name!r}: {variable.values[row]:g}"
        remedy = "correct it, list it in `missing` when reading the file, or exclude the column"
        raise InputError("value_out_of_range", f"{detail} is too large to compute with; {remedy}")
    if 0 < magnitude < 1 / MAX_MAGNITUDE:
        detail = f"column {variable.name!r} is too small to compute with (at most {magnitude:g})"
        raise InputError("value_out_of_range", f"{detail}; change its unit, or exclude it")


def check_response(response: Variable) -> None:
    """Check the response's values on the rows in use."""
    name, values = response.name, response.values
    if values.min() == values.max():
        raise InputError("constant_response", f"the response {name!r} is constant")
    if len(response.levels) > MAX_RESPONSE_LEVELS:
        detail = f"the response {name!r} has {len(response.levels)} categories"
        raise InputError("too_many_levels", f"{detail}; at most {MAX_RESPONSE_LEVELS} are modelled")
    if response.kind == "count":
        invalid = values[(values < 0) | (values > MAX_COUNT) | (values != np.floor(values))]
        if len(invalid):
            detail = f"the response {name!r} holds {format_label(invalid[0])}, which is not a count"
            raise InputError("not_a_count", f"{detail} (a whole number from 0 to {MAX_COUNT:g})")


def check_uses(spec: Spec, covariates: Mapping[str, Variable], response: Variable | None) -> None:
    """Check that each field that selects covariates names covariates of the right type."""
    for field, names in _iter_named_columns(spec):
        if field in (*_ROLES, *VALUE_FIELDS, "cluster", "types", "levels", "treatment"):
            continue
        for name in names:
            variable = covariates.get(name)
            if field == "cut_points" and name == spec.response:
                variable = response
            if variable is None:
                raise _build_contradiction_error(
                    f"{field}: {name!r} {_explain_not_a_covariate(name, spec)}"
                )
            if variable.is_categorical and field not in ("sets", "involving"):
                raise _build_contradiction_error(
                    f"{field}: {name!r} is {variable.kind}, not continuous"
                )


def _iter_named_columns(spec: Spec) -> Iterator[tuple[str, list[str]]]:
    """Yield each field of `spec` with a list of its column names, which must be distinct."""
    yield "response", [] if spec.response is None else [spec.response]
    yield "treatment", [] if spec.treatment is None else [spec.treatment]
    for field in (
        "covariates",
        "exclude",
        "adjust_for",
        "types",
        "levels",
        "involving",
        "cut_points",
    ):
        yield field, list(getattr(spec, field) or [])
    yield "cluster", get_cluster_columns(spec)
    for field, name in get_value_columns(spec).items():
        yield field, [name]
    for names in spec.sets:
        yield "sets", names
    yield "prior.blocks", [name for block in spec.prior.blocks for name in block]
    for blocks in spec.grid.blocks if spec.grid else []:
        yield "grid.blocks", [name for block in blocks for name in block]


def _explain_not_a_covariate(name: str, spec: Spec) -> str:
    if name == spec.response:
        return "is the response, not a covariate"
    for field, column in get_value_columns(spec).items():
        if name == column:
            return f"is the `{field}` column, not a covariate"
    if name in spec.exclude:
        return "is in `exclude`"
    if name in spec.adjust_for:
        return "is in `adjust_for`, and so is never searched"
    if name in (spec.covariates or []):
        return "is constant or empty on the rows in use"
    return "is not among the covariates; name it in `covariates`"


def _find_duplicates(items: Iterable[Hashable]) -> list[Hashable]:
    return [item for item, count in Counter(items).items() if count > 1]


def _build_contradiction_error(detail: str) -> InputError:
    return InputError("contradictory_spec", detail)


def check_scale(spec: Spec, response: Variable, data: Observations) -> None:
    """Check that the response can be taken on `spec.scale`."""
    if spec.scale is None:
        return
    if spec.method not in ("discover", "screen"):
        raise _build_contradiction_error(
            f"`scale` is for verdicts, and method {spec.method!r} has none"
        )
    kind: str = "censored" if data.event is not None else "rate" if spec.exposure else response.kind
    kind = "contingency table" if data.is_contingency_table else kind
    if spec.scale not in (scales := _SCALES[kind]):
        remedy = f"use {quote_values(scales)}, or leave it out" if scales else "leave it out"
        detail = f"`scale` {spec.scale!r} does not suit the {kind} response {response.name!r}"
        raise InputError("unsuitable_scale", f"{detail}; {remedy}")
    if spec.scale == "log" and (minimum := response.values.min()) < 0:
        detail = f"`scale` 'log' needs a response of at least 0, and {response.name!r} holds"
        raise InputError("unsuitable_scale", f"{detail} {format_label(minimum)}")
