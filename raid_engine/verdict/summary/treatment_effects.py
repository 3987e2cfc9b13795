"""Each arm's effect against the control, overall and in every subgroup.

Each estimate is a regression on the subgroup's own rows. It is adjusted for `adjust_for` alone:
terms that a search selected would change what an odds ratio or a hazard ratio estimates.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Bools, Floats, Ints
from raid_engine.result.effects import TreatmentEffect
from raid_engine.schema import Note
from raid_engine.study import Study
from raid_engine.study.observations import Observations
from raid_engine.table import Variable
from raid_engine.table.text import quote_values
from raid_engine.verdict.families.base import ContrastModel, ContrastRequest
from raid_engine.verdict.families.cumulative_link import merge_grades
from raid_engine.verdict.inference.covariance import CovarianceEstimator
from raid_engine.verdict.linalg import orthonormalize_columns
from raid_engine.verdict.search.null_model import NullModel
from raid_engine.verdict.summary.effect_fit import build_effect_response, fit_effects
from raid_engine.verdict.summary.groups import Groups, group_rows, select_bin_count

MAX_SUBGROUP_LEVELS = 50
_MAX_ADJUSTED_LEVELS = 200
_ARM_CODE = 10.0
"""The arm's value in the design; large, so that a family's ridge does not shrink the effect."""


class _Comparison(NamedTuple):
    """One arm against the control, for one outcome. Arrays have a value for each row."""

    arm: str
    is_arm: Bools
    is_control: Bools
    model: ContrastModel
    is_binary: bool
    events: Floats | None


def estimate_treatment_effects(
    study: Study, model: NullModel, covariate_names: Sequence[str]
) -> list[TreatmentEffect]:
    """Return, for each comparison, the overall effect and then those by `covariate_names`."""
    spec, data = study.spec, study.observations
    covariates = {variable.name: variable for variable in study.covariates}
    subgroups: list[tuple[str | None, str | None, Ints]] = [(None, None, np.arange(len(data.y)))]
    for name in covariate_names:
        bin_count = select_bin_count(covariates[name], study)
        groups = group_rows(covariates[name], bin_count, study, MAX_SUBGROUP_LEVELS)
        subgroups += _list_subgroups(groups)
    adjustment, effects = _build_adjustment_columns(study), []
    for comparison in _iter_comparisons(study, model, covariates[str(spec.treatment)]):
        is_compared = comparison.is_arm | comparison.is_control
        for variable, level, rows in subgroups:
            model.runtime.report()
            effect = _estimate_effect(
                comparison, model.covariance, adjustment, rows[is_compared[rows]]
            )
            effects.append(effect.model_copy(update={"variable": variable, "level": level}))
    return effects


def iter_subgroup_notes(study: Study, covariate_names: Sequence[str]) -> Iterator[Note]:
    """Yield a note for each limit that left subgroups out of the treatment effects."""
    if len(covariate_names) < (count := len(study.covariates) - 1):
        message = f"Treatment effects are listed for the {len(covariate_names)} covariates, of"
        message += f" {count:,}, with the strongest evidence of interaction. Name others in `sets`."
        yield Note(code="subgroups_limited", message=message)
    if names := [
        variable.name
        for variable in study.covariates
        if len(variable.levels) > MAX_SUBGROUP_LEVELS and variable.name in covariate_names
    ]:
        message = f"{quote_values(names)}: treatment effects are listed for the"
        message += f" {MAX_SUBGROUP_LEVELS} largest categories."
        yield Note(code="subgroups_limited", message=message, columns=names)


def _list_subgroups(groups: Groups) -> list[tuple[str, str, Ints]]:
    return [
        (groups.variable, label, np.flatnonzero(groups.codes == code).astype(np.int32))
        for code, label in enumerate(groups.labels)
    ]


def _iter_comparisons(study: Study, model: NullModel, arms: Variable) -> Iterator[_Comparison]:
    """Yield each arm's comparison; for a nominal response, one for each class against the rest."""
    y, responses = study.y, [build_effect_response(model.family, study)]
    if y.kind == "nominal":
        responses = [
            Variable(y.name, "binary", 1.0 * (y.values == code), ("", level))
            for code, level in enumerate(y.levels)
        ]
    is_control = arms.codes == arms.levels.index(str(study.spec.control))
    for code, arm in enumerate(arms.levels):
        if arm == study.spec.control:
            continue
        is_arm = arms.codes == code
        cells, signs = np.select([is_control, is_arm], [0, 1], 2), np.array([-1, 1])
        for response in responses:
            data = study.observations.replace_response(response.values)
            if model.family.scale == "cumulative_logit":
                data = merge_grades(data, model.family.settings.max_grades)
            contrast_model = model.family.build_contrast_model(
                ContrastRequest("mean", model.fit, data, response, cells, signs)
            )
            is_binary = len(response.levels) == 2
            events = response.values if is_binary else y.values if y.kind == "count" else None
            events = events if data.event is None else 1.0 * data.event
            yield _Comparison(arm, is_arm, is_control, contrast_model, is_binary, events)


def _build_adjustment_columns(study: Study) -> Floats:
    """Return `adjust_for` as indicators of categories and as linear terms; shape (p, n)."""
    columns: list[Floats] = []
    for variable in study.adjust_for:
        is_missing = np.isnan(variable.values)
        if variable.is_categorical:
            codes = group_rows(variable, None, study, _MAX_ADJUSTED_LEVELS).codes
            columns += [1.0 * (codes == code) for code in np.unique(codes)[1:]]
        else:
            centred = np.where(is_missing, 0, variable.values - np.nanmean(variable.values))
            columns += [centred / centred.std(), *([1.0 * is_missing] if is_missing.any() else [])]
    return np.array(columns).reshape(len(columns), len(study.rows))


def _estimate_effect(
    comparison: _Comparison, covariance: CovarianceEstimator, adjustment: Floats, rows: Ints
) -> TreatmentEffect:
    """Return the effect on `rows`, each of which is in the arm or in the control."""
    model, is_arm = comparison.model, comparison.is_arm[rows]
    data = model.data.select_rows(rows)

    def sum_by_arm(values: Floats) -> list[int]:
        return [round(total) for total in np.bincount(is_arm, data.apply_frequency(values), 2)]

    sizes = sum_by_arm(np.ones(len(rows)))
    events = None if comparison.events is None else sum_by_arm(comparison.events[rows])
    values, is_corrected = None, False
    if min(sizes) >= (2 if events is None else 1):
        design = _build_design(adjustment[:, rows], is_arm)
        if design is not None and events and comparison.is_binary:
            is_corrected = any(
                count in (0, size) for count, size in zip(events, sizes, strict=True)
            )
            if is_corrected:
                design, data = _add_pseudo_observations(design, data, is_arm)
        has_variation = is_corrected or (data.has_variation and min(events or [1]) > 0)
        if design is not None and has_variation and data.sample_size > len(design):
            fit = fit_effects(model, covariance, design, data)
            limits = fit.estimate_combinations(_ARM_CODE * np.eye(len(design))[-1:])[:, 0]
            if comparison.is_binary and model.measure == "mean_difference":
                limits = limits.clip(-1, 1)
            values = fit.convert_to_measure(limits).tolist() if np.isfinite(limits).all() else None
    return TreatmentEffect(
        variable=None,
        level=None,
        arm=comparison.arm,
        rows=sum(sizes),
        measure=model.measure,
        estimate=values[0] if values else None,
        interval=values[1:] if values else None,
        outcome=model.outcome,
        arm_rows=sizes[1],
        control_rows=sizes[0],
        arm_events=events[1] if events else None,
        control_events=events[0] if events else None,
        continuity_corrected=is_corrected and values is not None,
    )


def _build_design(adjustment: Floats, is_arm: Bools) -> Floats | None:
    """Return an intercept, `adjustment` at full rank, and the arm; None if they confound it."""
    nuisance: Floats = np.ones((1, len(is_arm)))
    if len(adjustment):
        weights = np.full(len(is_arm), 1 / len(is_arm))
        nuisance = orthonormalize_columns(np.vstack([nuisance, adjustment]), weights)
        if np.square(nuisance @ (weights * is_arm)).sum() > (1 - 1e-6) * is_arm.mean():
            return None
    return np.vstack([nuisance, _ARM_CODE * is_arm])


def _add_pseudo_observations(
    design: Floats, data: Observations, is_arm: Bools
) -> tuple[Floats, Observations]:
    """Add half an event and half a non-event to each arm (Haldane and Anscombe's correction)."""
    row_count = len(is_arm)
    templates = np.repeat([is_arm.argmin(), is_arm.argmax()], 2)
    indices = np.append(np.arange(row_count), templates)
    design, extended = design[:, indices], data.select_rows(indices)
    design[1:-1, row_count:] = 0
    if (sampling_weight := data.sampling_weight) is not None:
        sampling_weight = np.append(sampling_weight, np.full(4, sampling_weight.mean()))
    return design, replace(
        extended,
        y=np.append(data.y, [0, 1, 0, 1]),
        frequency_weight=np.append(data.apply_frequency(np.ones(row_count)), np.full(4, 0.5)),
        sampling_weight=sampling_weight,
    )
