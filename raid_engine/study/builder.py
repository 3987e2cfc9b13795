"""Building a `Study`: resolving a spec's names against a table, and filling its defaults."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from raid_engine.compute.array_types import Ints
from raid_engine.errors import InputError
from raid_engine.schema import Note
from raid_engine.spec import Spec
from raid_engine.study.column_uses import list_column_uses
from raid_engine.study.defaults import fill_defaults
from raid_engine.study.design.fields import (
    get_cluster_columns,
    get_value_columns,
    has_frequency_response,
)
from raid_engine.study.design.resolution import fill_cluster, fill_value_fields, resolve_design
from raid_engine.study.design.sample import Sample, load_sample
from raid_engine.study.design.trials import TRIAL_LEVELS, expand_trials
from raid_engine.study.study import MIN_MSU_ROWS, MIN_ROWS, Study
from raid_engine.study.subsampling import count_expanded_rows
from raid_engine.study.treatment import resolve_treatment
from raid_engine.study.validation import (
    check_grid,
    check_magnitude,
    check_names,
    check_response,
    check_scale,
    check_uses,
)
from raid_engine.table import Table, Variable
from raid_engine.table.text import quote_values


def build_study(table: Table, spec: Spec) -> Study:
    """Resolve `spec` against `table`; raise InputError if they are incompatible.

    Building again from the study's own spec gives the same study.
    """
    check_names(spec, table.stored)
    check_grid(spec)
    spec = fill_value_fields(table, spec)
    response, sample = _load_response(table, spec)
    spec = fill_cluster(table, spec, _list_default_covariates(table, spec), response, sample)
    rows, covariate_names = sample.rows, spec.covariates or []
    if spec.treatment is not None and spec.treatment not in covariate_names:
        covariate_names = [*covariate_names, spec.treatment]
        spec = spec.model_copy(update={"covariates": covariate_names})
    used_names = [*covariate_names, *spec.adjust_for]
    variables = {
        name: _restrict_to_rows(_load_variable(table, spec, name), rows) for name in used_names
    }
    for name in spec.types | spec.levels:
        # A wrong type is an error even in a column that is not used.
        if name not in variables and spec.types.get(name) != "identifier":
            _load_variable(table, spec, name)
    constant = [name for name in used_names if not variables[name].has_variation]
    for name in constant:
        del variables[name]
    covariates = {name: variables[name] for name in covariate_names if name in variables}
    treatment_notes: list[Note] = []
    if (arm := spec.treatment) is not None:
        spec, covariates[arm], treatment_notes = resolve_treatment(spec, covariates.get(arm))
    if len(covariates) < 2:
        raise _build_too_few_covariates_error(table, list(covariates), constant)
    observations, design, notes = resolve_design(table, spec, response, sample, list(variables))
    notes += [*_build_notes(table, spec, list(variables), constant), *treatment_notes]
    if response is not None:
        check_scale(spec, response, observations)
    _check_sample_size(table, spec, sample._replace(observations=observations))
    design_columns = [*get_cluster_columns(spec), *get_value_columns(spec).values()]
    hashed_names = dict.fromkeys([spec.response, *variables, *design_columns])
    study = Study(
        spec,
        response,
        tuple(covariates.values()),
        tuple(variables[name] for name in spec.adjust_for if name in variables),
        rows,
        observations,
        design,
        tuple(notes),
        table.extend_data_hash([name for name in hashed_names if name]),
        list_column_uses(table, spec, filter(None, [response, *(variables | covariates).values()])),
    )
    if spec.trials:
        study = _convert_to_binary_response(study)
    check_uses(spec, covariates, study.response)
    kind = study.response.kind if study.response else None
    return replace(
        study, spec=fill_defaults(spec, kind, count_expanded_rows(study), len(covariates))
    )


def _convert_to_binary_response(study: Study) -> Study:
    indices, observations = expand_trials(study.observations)
    response = Variable(study.y.name, "binary", observations.y, TRIAL_LEVELS)
    check_response(response)
    expanded = study.select_subset([variable.name for variable in study.covariates], indices)
    return replace(expanded, response=response, observations=observations)


def _load_variable(table: Table, spec: Spec, name: str) -> Variable:
    kind = spec.types.get(name)
    assert kind != "identifier"
    return table.variable(name, kind, spec.levels.get(name))


def _load_response(table: Table, spec: Spec) -> tuple[Variable | None, Sample]:
    """Return the response on the rows in use, and those rows."""
    name, response = spec.response, None
    if name is not None:
        reason = table.stored[name].column.set_aside
        if reason not in (None, "constant", "empty") and name not in spec.types | spec.levels:
            detail = f"the response {name!r} was set aside ({reason}); if it is a measurement"
            raise InputError("unusable_response", f"{detail}, give its type in `types`")
        if spec.trials or spec.exposure or has_frequency_response(spec):
            response = table.variable(name, "count")
        elif spec.event:
            response = table.variable(name, "continuous")
        else:
            response = _load_variable(table, spec, name)
    sample = load_sample(table, spec, response)
    rows, observations = sample.rows, sample.observations
    if response is not None and len(rows):
        response = _restrict_to_rows(response, rows)
    # A table of rates may have few rows; it is checked once it is known to be one.
    if not (spec.exposure and len(rows) >= MIN_MSU_ROWS):
        _check_sample_size(table, spec, sample)
    if observations.event is not None and not observations.event.any():
        detail = f"event: no row in use has an event in {spec.event!r}; check `event_value`"
        raise InputError("no_events", detail)
    if response is None or spec.trials:
        return response, sample
    check_response(response)
    return response, sample._replace(observations=observations.replace_response(response.values))


def _check_sample_size(table: Table, spec: Spec, sample: Sample) -> None:
    minimum = MIN_MSU_ROWS if spec.method == "msu" else MIN_ROWS
    if (size := sample.observations.sample_size) >= minimum:
        return
    if get_value_columns(spec):
        subject = f"{size} observations"
    else:
        subject = f"{size} rows" + f" with a value of {spec.response!r}" * (size < table.rows)
    raise InputError("too_few_rows", f"{subject} are too few; at least {minimum} are needed")


def _list_default_covariates(table: Table, spec: Spec) -> list[str]:
    """Return every other usable column. A type or levels re-include an excluded column."""
    assigned_names = {spec.response, *spec.exclude, *spec.adjust_for}
    assigned_names.update(get_value_columns(spec).values())
    return [
        column.name
        for column in table.columns
        if column.name not in assigned_names
        and spec.types.get(column.name, "ordinal" if column.name in spec.levels else column.type)
        != "identifier"
    ]


def _restrict_to_rows(variable: Variable, rows: Ints) -> Variable:
    """Return `variable` on `rows`, with only the levels that occur there."""
    check_magnitude(variable, rows)
    if len(rows) == len(variable.data):
        return variable
    variable = variable.take(rows)
    if not variable.is_categorical:
        return variable
    return variable.select_levels(np.flatnonzero(np.bincount(variable.codes + 1)[1:]).tolist())


def _build_too_few_covariates_error(
    table: Table, usable: list[str], constant: list[str]
) -> InputError:
    detail = "an interaction needs at least 2 usable covariates, and there is "
    detail += f"only {usable[0]!r}" if usable else "none"
    set_aside_names = [column.name for column in table.columns if column.set_aside]
    if set_aside_names := list(dict.fromkeys(set_aside_names + constant)):
        detail += f" (set aside: {quote_values(set_aside_names)})"
    return InputError("too_few_covariates", detail)


def _build_notes(table: Table, spec: Spec, used: list[str], constant: list[str]) -> Iterator[Note]:
    reincluded_columns = [name for name in used + constant if table.stored[name].column.set_aside]
    yield from table.get_notes({*spec.types, *spec.levels, *reincluded_columns})
    if constant:
        message = f"{quote_values(constant)}: set aside as constant or empty on the rows in use."
        yield Note(code="constant_covariate", message=message, columns=constant)
    yield from _build_identifier_notes(table, spec)


def _build_identifier_notes(table: Table, spec: Spec) -> Iterator[Note]:
    """State the role of each repeated identifier that is a block, or that defines no clusters."""
    row_count = table.rows
    for column in table.columns:
        if spec.cluster and (column.name == spec.cluster or column.name not in spec.adjust_for):
            continue
        value_count = row_count - column.missing
        is_identifier = "identifier" in (column.set_aside, spec.types.get(column.name))
        if not is_identifier or column.distinct == value_count:
            continue
        if column.name in spec.adjust_for:
            role = "It enters as a main effect, and does not define clusters."
        else:
            role = "It does not define clusters; if its rows are dependent, name it in `cluster`."
        message = f"{column.name!r} has {column.distinct:,} values in {value_count:,} rows. {role}"
        yield Note(code="repeated_identifier", message=message, columns=[column.name])
