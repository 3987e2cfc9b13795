"""Checks, without loading a kernel, that the partition model can do what a spec asks."""

from dataclasses import replace

import numpy as np

from raid_engine.compute.array_types import Floats
from raid_engine.errors import InputError, suggest_closest_name
from raid_engine.methods.capabilities import PARTITION_STAGE, find_limitation
from raid_engine.methods.prior_grid import split_prior_grid
from raid_engine.panel.study import PanelStudy
from raid_engine.spec import Spec
from raid_engine.study import Study, build_study
from raid_engine.study.design.fields import disable_inference
from raid_engine.study.subsampling import count_expanded_rows
from raid_engine.study.validation import MAX_MAGNITUDE
from raid_engine.table import Table, Variable

MAX_COEFFICIENTS = 60
MAX_EXPANDED_ROWS, MAX_EXPANDED_CELLS = 200_000, 20_000_000
_PREDICTION_FIELDS = ("method", "from_run", "rows")


def check_priors(study: Study) -> None:
    spec = study.spec
    if not any(child_spec.prior.model == "anova_ddp" for child_spec in split_prior_grid(spec)):
        return
    if study.y.kind != "continuous":
        detail = f"'anova_ddp' needs a continuous response, and {study.y.name!r} is {study.y.kind}"
        raise InputError("unsuitable_model", f"{detail}; use 'ppmx'")
    coefficient_count = sum(
        max(len(v.levels) - 1, 1) for v in (*study.covariates, *study.adjust_for)
    )
    if coefficient_count > MAX_COEFFICIENTS:
        detail = f"'anova_ddp' takes up to {MAX_COEFFICIENTS} coefficients in a cluster, and these"
        raise InputError(
            "unsuitable_model", f"{detail} covariates need {coefficient_count}; name fewer"
        )


def check_panel_priors(panel: Study) -> None:
    """Apply `check_priors` to a response of each type, since `discover` may sample any of them."""
    assert isinstance(panel, PanelStudy)
    if panel.spec.method == "discover":
        for response in {each.kind: each for each in panel.responses}.values():
            check_priors(replace(panel, response=panel.response if panel.spec.trials else response))


def check_expansion(study: Study) -> None:
    """Refuse frequencies that would give the sampler too many rows."""
    column_count = len(study.covariates) + len(study.adjust_for)
    limit = max(min(MAX_EXPANDED_ROWS, MAX_EXPANDED_CELLS // column_count), len(study.rows))
    if (count := count_expanded_rows(study)) > limit:
        field = "trials" if study.spec.trials else "frequency"
        raise InputError(
            "too_many_observations",
            f"method {study.spec.method!r} samples a label for each observation: `{field}` gives"
            f" {count:,}, and the limit is {limit:,}; use 'discover', which subsamples them",
        )


def encode_exposures(spec: Spec) -> Floats:
    """Return the exposure of each of `spec.rows`; NaN where a row gives none."""
    name = spec.exposure or ""
    cells = [record.get(name) if name else None for record in spec.rows or []]
    exposures = Variable(name, "continuous", np.empty(0)).encode(cells)
    if ((exposures <= 0) | (exposures > MAX_MAGNITUDE)).any():
        detail = f"`rows`: the exposure {name!r} must be positive and at most {MAX_MAGNITUDE:g}"
        raise InputError("invalid_design_value", detail)
    return exposures


def build_prediction_study(table: Table, spec: Spec, source: Spec) -> Study:
    """Return the study of the `source` run, with the rows of `spec` to predict at."""
    # A run that was stored without design fields was fitted to independent rows.
    source = disable_inference(source)
    study, default_spec = build_study(table, source), Spec(method="msu")
    if limitation := find_limitation(PARTITION_STAGE, study):
        detail = (
            f"the run has no draws to predict from: RAID was skipped under `{limitation.field}`"
        )
        raise InputError("no_draws", f"{detail}, as {limitation.reason}")
    for field, value in spec:
        if field not in _PREDICTION_FIELDS and value not in (
            getattr(default_spec, field),
            getattr(source, field),
        ):
            raise InputError(
                "invalid_spec", f"'predict' takes `{field}` from its run; leave it out"
            )
    variables = {variable.name: variable for variable in (*study.covariates, *study.adjust_for)}
    records = spec.rows or []
    for name in dict.fromkeys(name for record in records for name in record):
        if name in variables:
            variables[name].encode([record.get(name) for record in records])
        elif name not in table.stored:
            hint = suggest_closest_name(name, variables)
            raise InputError("unknown_column", f"`rows` has no covariate {name!r}{hint}")
    prediction_fields = {field: getattr(spec, field) for field in _PREDICTION_FIELDS}
    spec = study.spec.model_copy(update=prediction_fields)
    encode_exposures(spec)
    return replace(study, spec=spec)
