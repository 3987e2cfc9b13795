"""Filling the design fields of a spec, and adding the clusters to its observations."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from raid_engine.result.design import Design
from raid_engine.schema import Note
from raid_engine.spec import Spec
from raid_engine.study.design.clusters import build_clusters
from raid_engine.study.design.column_names import is_label_column
from raid_engine.study.design.description import build_design, build_design_notes
from raid_engine.study.design.event_status import resolve_event_labels
from raid_engine.study.design.fields import get_cluster_columns
from raid_engine.study.design.grouping import is_cross_classification
from raid_engine.study.design.inference.cluster import infer_cluster
from raid_engine.study.design.inference.counts import infer_frequency, infer_trials
from raid_engine.study.design.inference.event import infer_event
from raid_engine.study.design.sample import Sample
from raid_engine.study.design.units import build_units
from raid_engine.study.observations import Observations
from raid_engine.study.validation import check_design_fields
from raid_engine.table import Table, Variable

_MIN_OVERDISPERSION_CELLS = 30


class ResolvedDesign(NamedTuple):
    observations: Observations
    design: Design
    notes: list[Note]


def fill_value_fields(table: Table, spec: Spec) -> Spec:
    """Return `spec` with `event`, `event_value`, `trials` and `frequency` filled and checked."""
    inferences = {"event": infer_event, "trials": infer_trials, "frequency": infer_frequency}
    for field, infer_column in inferences.items():
        if getattr(spec, field) is None:
            spec = spec.model_copy(update={field: infer_column(table, spec) or False})
    check_design_fields(spec)
    if spec.event and spec.event_value is None:
        return spec.model_copy(update={"event_value": resolve_event_labels(table, spec) or None})
    return spec


def fill_cluster(
    table: Table,
    spec: Spec,
    default_covariates: list[str],
    response: Variable | None,
    sample: Sample,
) -> Spec:
    """Return `spec` with `cluster` and `covariates` filled.

    A column of cluster labels is not a default covariate; a measurement remains one.
    """
    has_covariates = spec.covariates is not None
    if not has_covariates:
        spec = spec.model_copy(update={"covariates": default_covariates})
    if spec.cluster is None:
        spec = infer_cluster(build_units(table, spec, response, sample), spec)
    if has_covariates:
        return spec
    cluster = spec.cluster
    has_labels = isinstance(cluster, str) and is_label_column(table.stored[cluster])
    covariates = [name for name in default_covariates if not (has_labels and name == cluster)]
    return spec.model_copy(update={"covariates": covariates})


def resolve_design(
    table: Table, spec: Spec, response: Variable | None, sample: Sample, used_names: list[str]
) -> ResolvedDesign:
    """Complete the observations of a filled `spec`, whose varying covariates are `used_names`."""
    rows, observations, notes = sample
    has_cells = bool(spec.trials or spec.exposure) and is_cross_classification(
        table, used_names, rows
    )
    has_few_cells, has_date_blocks = has_cells and len(rows) < _MIN_OVERDISPERSION_CELLS, False
    if spec.cluster:
        units = build_units(table, spec, response, sample)
        codes, has_date_blocks, cluster_notes = build_clusters(units, get_cluster_columns(spec))
        observations, notes = replace(observations, cluster=codes), notes + cluster_notes
    elif spec.exposure and has_cells and observations.weight is None:
        observations = replace(observations, is_contingency_table=True)
    elif spec.trials and not has_few_cells and observations.sample_size > len(rows):
        observations = replace(observations, cluster=np.arange(len(rows)))
    design = build_design(table, spec, observations)
    return ResolvedDesign(
        observations, design, [*build_design_notes(spec, design, has_date_blocks), *notes]
    )
