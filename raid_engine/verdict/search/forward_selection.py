"""Forward selection of each term's number of basis functions, by score statistics."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.verdict.design.basis import MissingCells, Term
from raid_engine.verdict.design.column_block import ColumnBlock
from raid_engine.verdict.inference.regression import Regression
from raid_engine.verdict.linalg import combine_columns, compute_cross_product, sum_squares
from raid_engine.verdict.search.null_model import ColumnCounts, NullModel
from raid_engine.verdict.settings import Component


def run_forward_selection(model: NullModel, sets: Sequence[Term]) -> NullModel:
    """Add main effects, and further columns of `sets`, until no component gains much."""
    penalties, sample_size = model.basis.settings.selection, model.data.sample_size
    for _ in range(penalties.max_passes):
        fitted, total_gain = model, 0.0
        for component in model.family.components:
            selected, gain = _select_columns(fitted, component, sets, model.remaining_column_count)
            model = model.add_terms(selected, component) if selected else model
            total_gain += gain
            # So large a misfit of one component would bias the next, so the model is refitted.
            if gain > math.sqrt(sample_size):
                break
        else:
            if total_gain < max(penalties.min_pass_gain, sample_size / 1000):
                break
    return model


def add_all_main_effects(model: NullModel) -> NullModel:
    """Give a small table every main effect, as a factorial's analysis of variance has."""
    basis = model.basis
    if basis.omitted_count or basis.data.unit_count > basis.settings.selection.max_full_model_units:
        return model
    mains = {(i,): basis.get_initial_column_count((i,)) for i in range(len(basis.variables))}
    missing: ColumnCounts = {
        t: count for t, count in mains.items() if t not in model.column_counts["mean"]
    }
    full = model.add_terms(missing)
    return (
        full
        if missing and full.column_count <= min(basis.data.unit_count, basis.data.event_count) // 3
        else model
    )


def restrict_to_rows(model: NullModel, rows: Ints, sets: Sequence[Term]) -> NullModel:
    """Return the model on `rows`, with its terms selected anew if the rows are too few for it."""
    if len(rows) == model.basis.row_count:
        return model
    restricted = replace(model, rows=rows)
    if not restricted.can_be_fitted or restricted.remaining_column_count >= 0:
        return restricted
    return run_forward_selection(restricted.remove_terms(model.terms), sets)


def _select_columns(
    model: NullModel, component: Component, sets: Sequence[Term], remaining_count: int
) -> tuple[ColumnCounts, float]:
    """Make one pass over the terms. Return their new column counts, and the penalised gain."""
    basis, penalties = model.basis, model.basis.settings.selection
    regression = model.build_regression(
        component, model.build_design(model.column_counts[component])
    )
    projector, residuals, sample_size = (
        regression.projector,
        regression.residuals,
        model.data.sample_size,
    )
    column_penalty = len(residuals) * max(
        penalties.column_penalty, len(model.data.y) / 50_000, model.column_count / 12
    )
    entry_penalty = (
        2 * math.log(len(basis.variables) + basis.omitted_count)
        + penalties.entry_penalties[component]
    )
    added, total_gain = projector.design[:0], 0.0
    residual_df = sample_size - len(projector.design)
    selected: dict[Term, int] = {}
    candidates = _screen_main_effects(model, regression)
    for term in dict.fromkeys([*sets, *model.column_counts[component], *candidates]):
        model.runtime.report()
        start, union_count = model.column_counts[component].get(term, 0), model.terms.get(term, 0)
        end = min(basis.get_next_column_count(term, start), union_count + max(0, remaining_count))
        columns = basis.get_nested_basis(term, end)[start:, model.rows]
        if not len(columns):
            continue
        dispersion = regression.estimate_dispersion(residuals, residual_df)
        term_penalty = penalties.set_penalty if len(term) > 1 else 0 if start else entry_penalty
        # Projection is the costly part, so unprojected statistics first rule out most terms.
        marginal = sum_squares(
            compute_cross_product(projector.convert_to_scores(residuals), columns)
        )
        marginal = marginal / (dispersion * projector.compute_squared_norms(columns) + 1e-300)
        marginal[:4] *= 2.5  # a correlated term's statistic grows on projection
        cumulative_gain = np.cumsum(marginal - column_penalty)
        if cumulative_gain.max() <= term_penalty:
            continue
        is_nominal = basis.is_nominal(term)
        directions, _ = projector.residualize_columns(
            columns if is_nominal else columns[: cumulative_gain.argmax() + 1], added
        )
        variances = model.covariance.estimate_selection_variances(
            regression, component, residuals, directions, dispersion
        )
        scores = compute_cross_product(residuals, directions)
        gains = np.cumsum(sum_squares(scores) / variances - column_penalty)
        count = len(gains) if is_nominal else int(gains.argmax()) + 1
        if gains[count - 1] > term_penalty:
            selected[term], total_gain = start + count, total_gain + gains[count - 1]
            residuals = residuals - combine_columns(scores[:, :count], directions[:count])
            added = np.vstack([added, directions[:count]])
            remaining_count -= max(0, start + count - union_count)
            residual_df -= count
            if added.size > basis.settings.memory.design_cells // 8:
                break
    return selected, total_gain


def _screen_main_effects(model: NullModel, regression: Regression) -> list[Term]:
    """Return the covariates that are worth offering to the selection, the strongest first."""
    p_values = compute_main_effect_p_values(model, regression)
    order = np.argsort(p_values, kind="stable")
    max_p = min(0.1, 2 / (len(order) + model.basis.omitted_count))
    return [(int(index),) for index in order[p_values[order] < max_p]]


def compute_main_effect_p_values(model: NullModel, regression: Regression) -> Floats:
    return compute_block_p_values(
        model, regression, model.basis.column_block, model.basis.missing_cells
    )


def compute_block_p_values(
    model: NullModel, regression: Regression, block: ColumnBlock, missing_cells: MissingCells
) -> Floats:
    """Test each covariate's columns and missing cells against the residuals, unprojected."""
    scores = regression.projector.convert_to_scores(regression.residuals)
    (fractions, is_missing), predictor_count = missing_cells, len(scores)
    total = model.data.divide_by_frequency(np.square(scores)).sum()
    if regression.fit.has_unit_dispersion:
        total = regression.projector.weights.sum()
    padded = np.zeros((predictor_count, model.basis.row_count), np.float32)
    padded[:, model.rows] = scores / (np.sqrt(total / predictor_count) or 1)
    statistics = np.square(block.columns @ padded.T).sum(axis=1)
    statistics = statistics / (1 - fractions[block.group_index])
    statistics /= regression.projector.compute_design_effects(block.columns[:, model.rows])
    p_values = np.ones(len(fractions))
    for is_used in (block.degrees == 1, block.degrees > 0):
        sums, counts = (
            np.bincount(block.group_index, w, len(p_values))
            for w in (statistics * is_used, is_used)
        )
        p_values = np.minimum(p_values, chdtrc(np.maximum(counts, 1) * predictor_count, sums))
    incomplete = np.flatnonzero(fractions)
    variances = np.maximum(fractions * (1 - fractions), 1e-9)[incomplete]
    statistics = np.square(is_missing @ padded.T).sum(axis=1) / variances
    p_values[incomplete] = np.minimum(p_values[incomplete], chdtrc(predictor_count, statistics))
    return p_values
