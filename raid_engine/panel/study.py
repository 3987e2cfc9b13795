"""A panel's responses, and the covariates and the design that they share."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from raid_engine.compute.array_types import Floats
from raid_engine.errors import InputError
from raid_engine.panel.matching import (
    build_set_aside_notes,
    expand_pattern_keys,
    list_other_roles,
    load_responses,
    match_responses,
)
from raid_engine.result.column_use import ColumnUse
from raid_engine.schema import Note
from raid_engine.spec import Spec
from raid_engine.study import Study, build_study
from raid_engine.study.design.inference.counts import infer_trials
from raid_engine.study.design.inference.event import infer_event
from raid_engine.study.design.sample import is_count
from raid_engine.study.validation import check_scale
from raid_engine.table import Column, Table, Variable
from raid_engine.table.column import StoredColumn
from raid_engine.table.text import quote_values

_COMPOSITE_NAME = "each response"
_MAX_COMPOSITE_RESPONSES = 64
_PER_COLUMN_FIELDS = ("types", "levels", "cut_points")


@dataclass(frozen=True, eq=False, kw_only=True)
class PanelStudy(Study):
    """The study of a composite of the responses, on the rows that have any of them.

    The composite serves design inference and cost estimates only; it is never tested.
    """

    responses: tuple[Variable, ...]
    """On all the table's rows, with NaN in each row that is not in use."""
    table: Table
    shared_table: Table
    """`table` without the responses."""
    column_fields: Mapping[str, Mapping[str, object]]
    """The spec's `types`, `levels` and `cut_points`, with patterns expanded to column names."""

    def build_response_study(self, name: str) -> Study:
        """Return the study of one response, at its Bonferroni share of `alpha`."""
        stored = {**self.shared_table.stored, name: self.table.stored[name]}
        fields = {"alpha": self.spec.alpha / len(self.responses), "response": name}
        spec = self.spec.model_copy(
            update={"responses": None, **fields, **_select_keys(self.column_fields, stored)}
        )
        return build_study(replace(self.table, stored=stored), spec)


def build_panel_study(table: Table, spec: Spec) -> PanelStudy:
    """Resolve a spec with `responses`. Building again from its own spec gives the same study."""
    entries = match_responses(spec, table.stored)
    column_fields = {
        field: expand_pattern_keys(getattr(spec, field), spec, entries, table.stored)
        for field in _PER_COLUMN_FIELDS
    }
    expanded = spec.model_copy(update=column_fields)
    # An identifier or a date that a pattern matches can still label clusters.
    shared_table = _select_columns(
        table,
        [
            name
            for name, stored in table.stored.items()
            if name not in entries or _is_label(stored.column, expanded)
        ],
    )
    if len(shared_table.stored) < 2:
        detail = "an interaction needs at least 2 covariates, and `responses` leaves"
        detail += f" {len(shared_table.stored)} other columns; name them in `covariates`"
        raise InputError("too_few_covariates", detail)
    unknown_names = {name for keys in column_fields.values() for name in keys} - entries.keys()
    shared_spec = spec.model_copy(
        update={
            "responses": None,
            "scale": None,
            "event": False,
            **_select_keys(column_fields, {*shared_table.stored, *unknown_names}),
        }
    )
    responses, set_aside = load_responses(table, expanded, entries)
    _check_uncensored(table, expanded, responses)
    if spec.trials is None:
        trials = _infer_shared_trials(shared_table, shared_spec, responses)
        shared_spec = shared_spec.model_copy(update={"trials": trials or False})
    has_counts = bool(shared_spec.trials or spec.exposure)
    composite = _average_counts(responses) if has_counts else _compute_component(responses)
    study = build_study(*_add_composite(shared_table, shared_spec, composite))
    filled = study.spec.model_copy(
        update={
            "response": None,
            "responses": spec.responses,
            "scale": spec.scale,
            "types": study.spec.types | spec.types,
            "levels": spec.levels,
            "cut_points": spec.cut_points,
        }
    )
    column_fields["types"] = study.spec.types | column_fields["types"]
    if (filled.trials or None, filled.frequency or None) != (spec.trials, spec.frequency):
        responses, set_aside = load_responses(
            table, filled.model_copy(update=column_fields), entries
        )
    for response in responses if spec.scale else []:
        kind = "binary" if filled.trials else response.kind
        observed = replace(response.take(~np.isnan(response.values)), kind=kind)
        check_scale(filled, observed, study.observations)
    roles = list_other_roles(filled)
    set_aside = {name: reason for name, reason in set_aside.items() if name not in roles}
    response_table = _select_columns(table, [response.name for response in responses])
    notes = [
        *_iter_shared_notes(study),
        *replace(response_table, file_notes=()).get_notes(
            {*column_fields["types"], *column_fields["levels"]}
        ),
        *build_set_aside_notes(set_aside),
        *_iter_missing_notes(table, responses),
    ]
    fields: dict[str, Any] = {
        "spec": filled,
        "notes": tuple(notes),
        "columns": _list_column_uses(table, study, responses, set_aside),
        "data_hash": table.extend_data_hash(
            name for name in table.stored if name in response_table.stored or name in roles
        ),
    }
    return PanelStudy(
        **(vars(study) | fields),
        responses=tuple(responses),
        table=table,
        shared_table=shared_table,
        column_fields=column_fields,
    )


def _select_columns(table: Table, names: Sequence[str]) -> Table:
    return replace(table, stored={name: table.stored[name] for name in names})


def _select_keys(
    fields: Mapping[str, Mapping[str, object]], names: Collection[str]
) -> dict[str, dict[str, object]]:
    return {
        field: {name: value for name, value in values.items() if name in names}
        for field, values in fields.items()
    }


def _is_label(column: Column, spec: Spec) -> bool:
    if column.name in spec.types or column.name in spec.levels:
        return spec.types.get(column.name) == "identifier"
    return column.set_aside not in (None, "constant", "empty")


def _check_uncensored(table: Table, spec: Spec, responses: Sequence[Variable]) -> None:
    """Refuse a response that a run of its own would take for a censored time."""
    if spec.event is not None:
        return
    for response in responses:
        if event := infer_event(table, spec.model_copy(update={"response": response.name})):
            raise InputError(
                "unsupported_design",
                f"{response.name!r} appears to be a censored time with the status {event!r}, which"
                " `responses` cannot honour; analyse it as `response`, or set `event` to false",
            )


def _infer_shared_trials(table: Table, spec: Spec, responses: Sequence[Variable]) -> str | None:
    """Return the column of denominators that none of the responses exceeds, if all are counts."""
    for response in responses:
        values = response.values
        if response.is_categorical or not (is_count(values) | np.isnan(values)).all():
            return None
    maxima = np.fmax.reduce([response.values for response in responses])
    return infer_trials(*_add_composite(table, spec, maxima))


def _average_counts(responses: Sequence[Variable]) -> Floats:
    """Return each row's mean count, rounded up, which is valid wherever the counts are."""
    totals, counts = np.zeros((2, len(responses[0].values)))
    for response in responses:
        totals += np.nan_to_num(response.values)
        counts += ~np.isnan(response.values)
    means = np.ceil(totals / np.where(counts, counts, np.nan))
    if np.nanmin(means) < np.nanmax(means):
        return means
    # Sparse or rarefied counts have one mean, and a constant response would be refused.
    return np.where(np.isnan(responses[0].values), means, responses[0].values)


def _compute_component(responses: Sequence[Variable]) -> Floats:
    """Return the first principal component of the ranks of evenly spaced responses, shape (n,).

    It has the clusters' effects if the responses do. It is NaN where every response is missing.
    """
    sample = responses[:: math.ceil(len(responses) / _MAX_COMPOSITE_RESPONSES)]
    ranks = pd.DataFrame(np.array([response.values for response in sample]).T).rank(pct=True)
    centred = np.nan_to_num((ranks - ranks.mean()).to_numpy())
    loadings = np.linalg.eigh(centred.T @ centred)[1][:, -1]
    is_unused = np.all([np.isnan(response.values) for response in responses], axis=0)
    scores = (centred @ loadings * np.sign(loadings.sum() or 1)).round(9)
    return np.where(is_unused, np.nan, scores)


def _add_composite(table: Table, spec: Spec, values: Floats) -> tuple[Table, Spec]:
    """Return `table` with `values` as a further column, and `spec` with that as its response."""
    name = _COMPOSITE_NAME
    while name in table.stored:
        name += " "
    observed = values[~np.isnan(values)]
    column = Column(
        name=name,
        type="continuous",
        missing=len(values) - len(observed),
        levels=None,
        distinct=len(np.unique(observed)),
    )
    stored = {**table.stored, name: StoredColumn(column, values)}
    return replace(table, stored=stored), spec.model_copy(update={"response": name})


def _iter_shared_notes(study: Study) -> Iterator[Note]:
    for note in study.notes:
        if note.code != "missing_response":
            message = note.message.replace(repr(study.y.name), _COMPOSITE_NAME)
            yield note.model_copy(update={"message": message})


def _iter_missing_notes(table: Table, responses: Sequence[Variable]) -> Iterator[Note]:
    names = [response.name for response in responses if table.stored[response.name].column.missing]
    if names:
        message = f"{quote_values(names)}: each is analysed on the rows that have a value of it."
        yield Note(code="missing_response", message=message, columns=names)


def _list_column_uses(
    table: Table, study: Study, responses: Sequence[Variable], set_aside: Mapping[str, str]
) -> tuple[ColumnUse, ...]:
    uses = {use.name: use for use in study.columns if use.role != "response"}
    kinds = {response.name: response.kind for response in responses}
    for column in table.columns:
        if column.name in kinds or column.name in set_aside:
            uses[column.name] = ColumnUse(
                name=column.name,
                type=kinds.get(column.name, column.type),
                role="response" if column.name in kinds else "set_aside",
                missing=column.missing,
                reason=set_aside.get(column.name),
            )
    return tuple(uses[name] for name in table.stored)
