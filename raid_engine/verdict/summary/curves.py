"""A set's adjusted curves along its continuous covariate, one for each group of the others.

One regression holds the null model's other terms, and each group's own intercept and shape. A
second continuous covariate is cut into quantile groups; within each it enters linearly, with its
product, so that the curve is the one at the group's median.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from raid_engine.compute.array_types import Floats
from raid_engine.formatting import count_significant_digits, format_number
from raid_engine.result.effects import FittedCurves
from raid_engine.study import Study
from raid_engine.study.observations import Observations
from raid_engine.table import Variable
from raid_engine.verdict.design.basis import Term
from raid_engine.verdict.families.base import ContrastModel, ContrastRequest
from raid_engine.verdict.search.null_model import NullModel
from raid_engine.verdict.settings import Component
from raid_engine.verdict.summary.curve_design import (
    CurveGroup,
    build_curve_design,
    list_row_blocks,
)
from raid_engine.verdict.summary.curve_evaluation import evaluate_curves, select_quantity
from raid_engine.verdict.summary.curve_shape import (
    CurveShape,
    select_log_shift,
    select_shape,
)
from raid_engine.verdict.summary.effect_fit import EffectFit, build_effect_response, fit_effects
from raid_engine.verdict.summary.groups import Groups, assign_cells, group_rows, select_bin_count

_GROUP_LIMITS = {2: [(3, 12)], 3: [(3, 6), (2, 4)]}
"""By the set's order, for each other variable: its quantile groups, and its maximum of levels."""
_MIN_CURVE_ROWS = 4
_MIN_ROWS_PER_COLUMN = 8
_MIN_CLUSTERS_PER_COLUMN = 3


def fit_curves(
    model: NullModel, term: Term, component: Component, collinear_covariates: set[int], study: Study
) -> FittedCurves | None:
    """Return None unless a pair or triple has a continuous covariate, and two groups show it."""
    variables = [model.basis.variables[index] for index in term]
    value_counts = {
        variable.name: len(model.basis.levels[index].values)
        for index, variable in zip(term, variables, strict=True)
    }
    variables.sort(key=lambda v: (v.is_categorical, -value_counts[v.name]))
    along, *others = variables
    if len(term) not in _GROUP_LIMITS or along.is_categorical or value_counts[along.name] < 3:
        return None
    others.sort(key=lambda v: (v.name != study.spec.treatment, -value_counts[v.name]))
    groups = [
        group_rows(v, select_bin_count(v, study, bins), study, limit, model.rows)
        for v, (bins, limit) in zip(others, _GROUP_LIMITS[len(term)], strict=True)
    ]
    x, response = along.values[model.rows], build_effect_response(model.family, study)
    response = response.take(np.arange(len(study.rows))[model.rows])
    contrast_model = _build_contrast_model(model, component, response, x, groups[0])
    series = _list_series(contrast_model, x, [v.values[model.rows] for v in others], others, groups)
    if len(series) < 2:
        return None
    rows = np.concatenate([each.rows for each in series])
    data = contrast_model.data.select_rows(rows)
    terms = model.select_other_terms(component, {*term, *collinear_covariates})
    adjustment = model.build_design(terms)[:, rows]
    adjustment[1:] -= data.compute_mean(adjustment)[1:, None]
    design = build_curve_design(adjustment, series, x)
    if not data.has_variation or data.sample_size < len(design) + _MIN_CURVE_ROWS:
        return None
    fit = fit_effects(contrast_model, model.covariance, design, data)
    log_shift = select_log_shift(x[rows], data)
    series = [
        each._replace(shape=_select_series_shape(fit, x[each.rows], block, log_shift))
        for each, block in zip(series, list_row_blocks(series), strict=True)
    ]
    if not all(each.shape.is_line for each in series):
        design = build_curve_design(adjustment, series, x)
        fit = fit_effects(contrast_model, model.covariance, design, data)
    quantity = select_quantity(contrast_model, study)
    curves, slope_contrast = evaluate_curves(fit, quantity, series, x, len(adjustment), log_shift)
    if len(curves) < 2:
        return None
    return FittedCurves(
        variable=along.name,
        by=[variable.name for variable in others],
        at_quantiles=[
            variable.name
            for variable, group in zip(others, groups, strict=True)
            if not variable.is_categorical and len(group.labels) < value_counts[variable.name]
        ],
        facet=component,
        quantity=quantity,
        measure=contrast_model.measure,
        outcome=contrast_model.outcome,
        log_shift=log_shift,
        series=curves,
        slope_contrast=slope_contrast,
    )


def _build_contrast_model(
    model: NullModel, component: Component, response: Variable, x: Floats, groups: Groups
) -> ContrastModel:
    """The cells, from which a nominal response's classes are selected, are the extreme groups."""
    is_first, is_last = groups.codes == 0, groups.codes == len(groups.labels) - 1
    cells = np.where(is_first | is_last, 2 * (x > np.median(x)) + is_last, 4)
    return model.family.build_contrast_model(
        ContrastRequest(component, model.fit, model.data, response, cells, np.array([1, -1, -1, 1]))
    )


def _list_series(
    model: ContrastModel,
    x: Floats,
    values: Sequence[Floats],
    variables: Sequence[Variable],
    groups: Sequence[Groups],
) -> list[CurveGroup]:
    """Return a line for each combination of `groups` that has enough rows."""
    cells, shape = assign_cells(groups)
    if model.is_used is not None:
        cells = np.where(model.is_used, cells, -1)
    anchors = [
        None if variable.is_categorical else _compute_group_medians(z, group, model.data)
        for variable, z, group in zip(variables, values, groups, strict=True)
    ]
    labels = [
        group.labels if medians is None else _format_values(medians)
        for group, medians in zip(groups, anchors, strict=True)
    ]
    series = []
    for cell, codes in enumerate(itertools.product(*map(range, shape))):
        rows = np.flatnonzero(cells == cell)
        sample_size = model.data.select_rows(rows).sample_size
        if sample_size < _MIN_CURVE_ROWS or np.ptp(x[rows]) == 0:
            continue
        nuisance = []
        for z, medians, code in zip(values, anchors, codes, strict=True):
            if medians is not None and np.ptp(z[rows]) and sample_size >= 2 * _MIN_ROWS_PER_COLUMN:
                deviations = (z[rows] - medians[code]) / z[rows].std()
                nuisance += [deviations, deviations * (x[rows] - x[rows].mean()) / x[rows].std()]
        series.append(
            CurveGroup(
                [names[code] for names, code in zip(labels, codes, strict=True)],
                rows,
                CurveShape(np.array([x[rows].min(), x[rows].max()])),
                np.array(nuisance).reshape(len(nuisance), len(rows)),
            )
        )
    return series


def _compute_group_medians(values: Floats, groups: Groups, data: Observations) -> list[float]:
    masks = (groups.codes == code for code in range(len(groups.labels)))
    return [data.select_rows(mask).compute_median(values[mask]) for mask in masks]


def _format_values(values: Sequence[float]) -> list[str]:
    spacing = min(np.diff(values), default=0)
    digits = count_significant_digits(max(map(abs, values)), 10 * spacing)
    return [format_number(value, digits) for value in values]


def _select_series_shape(
    fit: EffectFit, x: Floats, rows: slice, log_shift: float | None
) -> CurveShape:
    data, component_fit = fit.regression.data.select_rows(rows), fit.regression.fit
    weights = data.apply_weight(component_fit.working_weights[rows])
    max_count = data.event_count // _MIN_ROWS_PER_COLUMN
    if data.cluster_count is not None:
        max_count = min(max_count, data.cluster_count // _MIN_CLUSTERS_PER_COLUMN)
    counts, residuals = data.apply_frequency(np.ones(len(x))), component_fit.working_residuals[0]
    return select_shape(x, counts, residuals[rows], weights, max_count, log_shift)
