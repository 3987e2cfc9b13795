"""The post hoc contrast of a finding: the 2 x 2 cells that show it best, and its size there."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats
from raid_engine.result.verdict import Comparison, Contrast
from raid_engine.study import Study
from raid_engine.study.observations import Observations
from raid_engine.study.response_summary import summarize_cells
from raid_engine.table import Variable
from raid_engine.verdict.design.basis import Term
from raid_engine.verdict.families.base import ContrastRequest
from raid_engine.verdict.linalg import Projector
from raid_engine.verdict.search.null_model import ColumnCounts, NullModel
from raid_engine.verdict.settings import Component
from raid_engine.verdict.summary.additive import estimate_additive_contrast
from raid_engine.verdict.summary.effect_fit import build_effect_response, fit_effects
from raid_engine.verdict.summary.groups import MIN_CELL_SIZE, Groups, assign_cells, group_covariates

_FINE_BIN_COUNT = 6
_MIN_ROWS_PER_COLUMN = 10
_EVENT_RATIOS = ("mean_ratio", "hazard_ratio")
"""These are 0 or infinite, and have no Wald interval, if a cell has no event."""


class DescribedContrast(NamedTuple):
    contrast: Contrast
    subject: str
    """What the effect changes, in a sentence."""


class ContrastCells(NamedTuple):
    """The two groups of each variable whose contrast of residuals has the largest z^2."""

    statistic: float
    selected: list[Groups]
    candidates: Sequence[Groups]


def estimate_contrast(
    model: NullModel,
    term: Term,
    component: Component,
    collinear_covariates: set[int],
    study: Study,
    *,
    may_refine: bool,
) -> DescribedContrast | None:
    """Use the result's bins, unless `may_refine` and finer ones show much more.

    Terms with one of the set's covariates, or of `collinear_covariates`, are not adjusted for.
    Return None if too few rows show the contrast.
    """
    if not (groups := group_covariates(model, term, study)):
        return None
    others = model.select_other_terms(component, {*term, *collinear_covariates})
    mains: ColumnCounts = {(index,): model.terms.get((index,), 0) for index in term}
    fit, design = model.fit[component], model.build_design({**others, **mains})
    # The contrast of a numeric response is unweighted, so its cells are selected that way too.
    weights = np.ones_like(fit.working_weights) if fit.is_continuous else fit.working_weights
    weights = model.data.apply_weight(weights)
    residuals = Projector(design, weights).compute_residuals(fit.working_response)
    coarse = _select_cells(residuals, weights, groups, model.data)
    fine = _select_cells(
        residuals, weights, group_covariates(model, term, study, _FINE_BIN_COUNT), model.data
    )
    is_fine = may_refine and fine.statistic > 1.5 * coarse.statistic
    cells = fine if is_fine else coarse
    if not cells.selected:
        return None
    rows, split = np.arange(len(study.rows))[model.rows], 1 + sum(others.values())
    response = build_effect_response(model.family, study).take(rows)
    described = _fit_contrast(
        model, component, cells.selected, design[:split], design[split:], response
    )
    if described and is_fine:
        variables = [
            Variable(name, "nominal", np.where(codes < 0, np.nan, codes), tuple(labels))
            for name, codes, labels in cells.candidates
        ]
        contrast = described.contrast.model_copy(
            update={
                "cells": summarize_cells(
                    study.y, study.observations.select_rows(model.rows), variables
                )
            }
        )
        return described._replace(contrast=contrast)
    return described


def _select_cells(
    residuals: Floats, weights: Floats, groups: Sequence[Groups], data: Observations
) -> ContrastCells:
    """`residuals` are whitened, shape (k, n)."""
    cells, shape = assign_cells(groups)
    if min(shape) < 2:
        return ContrastCells(0.0, [], groups)
    cell_count = math.prod(shape)

    def sum_by_cell(values: Floats) -> Floats:
        return np.bincount(cells, values, cell_count + 1)[:cell_count].reshape(shape) * 1.0

    sizes = sum_by_cell(
        data.y if data.is_contingency_table else data.apply_frequency(np.ones(len(cells)))
    )
    precisions = np.where(sizes >= MIN_CELL_SIZE, sum_by_cell(weights), 1e-100)
    means = np.array([sum_by_cell(r * np.sqrt(weights)) for r in residuals]) / precisions
    means = np.where(precisions > 1e-100, means, 0)
    variances: Floats = (1 / precisions)[None]
    group_pairs = [np.array(list(itertools.combinations(range(count), 2))) for count in shape]
    for axis, pairs in enumerate(group_pairs, 1):
        low, high = pairs.T
        means = means.take(high, axis) - means.take(low, axis)
        variances = np.add(variances.take(high, axis), variances.take(low, axis))
    statistics = np.where(variances < 1e99, np.square(means) / variances, -1).sum(axis=0)
    if statistics.max() < 0:
        return ContrastCells(0.0, [], groups)
    indices = np.unravel_index(statistics.argmax(), statistics.shape)
    selected = []
    for group, pairs, index in zip(groups, group_pairs, indices, strict=True):
        low, high = pairs[index]
        codes = np.select([group.codes == low, group.codes == high], [0, 1], -1)
        selected.append(Groups(group.variable, codes, [group.labels[low], group.labels[high]]))
    return ContrastCells(float(statistics.max()), selected, groups)


def _fit_contrast(
    model: NullModel,
    component: Component,
    groups: Sequence[Groups],
    others: Floats,
    mains: Floats,
    response: Variable,
) -> DescribedContrast | None:
    """Regress on indicators of the cells and on `others`, which start with an intercept."""
    (cells, _), cell_count = assign_cells(groups), 2 ** len(groups)
    signs = np.array([math.prod(s) for s in itertools.product((-1, 1), repeat=len(groups))])
    contrast_model = model.family.build_contrast_model(
        ContrastRequest(component, model.fit, model.data, response, cells, signs)
    )
    is_inside, data = cells < cell_count, contrast_model.data
    is_used = (
        np.ones(len(cells), bool) if contrast_model.is_used is None else contrast_model.is_used
    )
    inside = data.select_rows(is_used & is_inside)
    events = data.y if data.event is None else data.event
    has_empty_cell = not np.bincount(cells, events, cell_count + 1)[:cell_count].all()
    if not inside.has_variation or (has_empty_cell and contrast_model.measure in _EVENT_RATIOS):
        return None
    if inside.sample_size > _MIN_ROWS_PER_COLUMN * len(others) or is_inside.all():
        is_used = is_used & is_inside
    else:  # small cells need the other rows, to estimate the other terms
        others = np.vstack([others, ~is_inside, mains * ~is_inside])
    design = np.vstack([others[:, is_used], cells[is_used] == np.arange(1, cell_count)[:, None]])
    # The last variable changes fastest: its two groups take the even and the odd cells.
    is_odd = np.arange(cell_count) % 2 == 1
    combinations = np.zeros((3, len(design)))
    combinations[:, len(others) :] = np.array([-signs * ~is_odd, signs * is_odd, signs])[:, 1:]
    fit = fit_effects(contrast_model, model.covariance, design, data.select_rows(is_used))
    effects = fit.convert_to_measure(combinations[:2] @ fit.coefficients)
    limits = fit.estimate_combinations(combinations[2:])[:, 0]
    if not np.isfinite(limits).all():
        return None
    estimate, *interval = fit.convert_to_measure(limits).tolist()
    additive = None
    if response.kind == "binary" and len(groups) == 2 and is_inside.all():
        risks = model.data.replace_response(response.values)
        additive = estimate_additive_contrast(design, risks, model.covariance)
    contrast = Contrast(
        measure=contrast_model.measure,
        comparisons=[Comparison(variable=name, baseline=a, other=b) for name, _, (a, b) in groups],
        effects=effects.tolist(),
        estimate=estimate,
        interval=interval,
        outcome=contrast_model.outcome,
        additive=additive,
    )
    return DescribedContrast(contrast, contrast_model.subject)
