"""Additive regressions of m responses at once, each with its own weights and selected columns.

Arrays are in single precision, with one row for each response. A missing cell has weight 0.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Bools, Floats, Ints
from raid_engine.verdict.design.basis import CovariateBasis
from raid_engine.verdict.settings import Component

MAX_SELECTED_COLUMNS = 64
_MAX_PASSES = 30
_RIDGE = 1e-5
_CONVERGED_STATISTIC = 0.5
"""A fit has converged when the score statistics of its own columns sum to less."""
_TINY = 1e-20


@dataclass(frozen=True, eq=False)
class MainEffectColumns:
    """The nested bases of c covariates, as P columns: the intercept first, and zeros last."""

    basis: CovariateBasis
    values: Floats
    """Shape (P, n)."""
    squares: Floats
    indices: Ints
    """Each covariate's columns, padded with the index of the zeros; shape (c, length)."""
    is_forced: Bools
    """The intercept and the initial columns of `adjust_for`, shape (P,)."""
    is_initial: Bools
    """The simplest main effect of every covariate, shape (P,)."""

    def gather_design(self, is_selected: Bools, root_weights: Floats) -> Floats:
        """Return each response's whitened columns, padded with zeros; shape (m, K, n)."""
        counts = is_selected.sum(axis=1)
        indices = np.argsort(~is_selected, axis=1, kind="stable")[:, : counts.max()]
        design = self.values[np.where(np.arange(counts.max()) < counts[:, None], indices, -1)]
        design *= root_weights[:, None]
        return design


class WorkingResponse(NamedTuple):
    """One step of iteratively reweighted least squares. Both have shape (m, n)."""

    residuals: Floats
    weights: Floats


class AdditiveFit(NamedTuple):
    predictor: Floats
    """Shape (m, n)."""
    is_selected: Bools
    """Shape (m, P)."""
    has_main_effect: Bools
    """Whether each covariate's main effect is at least plausible, shape (m, c)."""
    is_reliable: Bools
    """Whether the fit converged within the limit on its columns, shape (m,)."""


type Linearize = Callable[[Ints, Floats], WorkingResponse]
"""Called with the indices of some responses, and their linear predictors."""


def build_main_effect_columns(basis: CovariateBasis, covariate_count: int) -> MainEffectColumns:
    """The variables of `basis` after the first `covariate_count` are those of `adjust_for`."""
    terms = [(index,) for index in range(len(basis.variables))]
    blocks = [basis.get_nested_basis(t, basis.settings.basis.nested_lengths[-1]) for t in terms]
    ones = np.ones(basis.row_count)
    values = np.vstack([ones, *blocks, 0 * ones], dtype=np.float32)
    starts = np.cumsum([1, *map(len, blocks)])
    indices = np.full((len(blocks), max(map(len, blocks))), len(values) - 1)
    is_forced, is_initial = np.zeros((2, len(values)), bool)
    is_forced[0] = True
    for term, start, block in zip(terms, starts, blocks, strict=False):
        indices[term[0], : len(block)] = start + np.arange(len(block))
        is_initial[start : start + basis.get_initial_column_count(term)] = True
        if term[0] >= covariate_count:
            is_forced[start : start + basis.get_forced_column_count(term)] = True
    return MainEffectColumns(basis, values, np.square(values), indices, is_forced, is_initial)


def compute_ridge_gram(design: Floats) -> Floats:
    """Return X' X for each of m designs, with a ridge that keeps it invertible; (m, K, K)."""
    gram = (design @ design.mT).astype(np.float64)
    diagonal = np.einsum("mkk->mk", gram)
    diagonal += _RIDGE * diagonal + (diagonal <= _TINY)
    return gram


def orthonormalize_designs(design: Floats) -> Floats:
    """Return an orthonormal basis of each of m designs; zero columns stay zero. (m, K, n)."""
    return np.linalg.inv(np.linalg.cholesky(compute_ridge_gram(design))).astype("f4") @ design


def fit_additive_models(
    columns: MainEffectColumns,
    component: Component,
    compute_working_response: Linearize,
    start: Floats,
    is_selected: Bools | None = None,
    max_step: float = np.inf,
) -> AdditiveFit:
    """Alternate Fisher scoring from the predictors `start` with forward selection.

    A response selects columns only when its fit has converged, and leaves the batch when it then
    selects none.
    """
    count, predictor = len(start), start.copy()
    is_selected = (
        np.tile(columns.is_forced, (count, 1)) if is_selected is None else is_selected.copy()
    )
    has_main_effect = np.zeros((count, len(columns.indices)), bool)
    is_reliable, active = np.ones(count, bool), np.arange(count)
    max_count = columns.is_forced.sum() + min(
        MAX_SELECTED_COLUMNS, columns.basis.data.sample_size // 3
    )
    for _ in range(_MAX_PASSES):
        residuals, weights = compute_working_response(active, predictor[active])
        statistics = _compute_score_statistics(columns, residuals, weights)
        selected = is_selected[active]
        is_converged = (statistics * selected).sum(axis=1) < _CONVERGED_STATISTIC
        extended, has_main_effect[active] = _extend_selection(
            columns, component, statistics, selected
        )
        is_too_large = is_converged & (extended.sum(axis=1) > max_count)
        is_reliable[active[is_too_large]] = False
        is_selected[active] = np.where((is_converged & ~is_too_large)[:, None], extended, selected)
        is_active = ~is_converged | (is_selected[active] != selected).any(axis=1)
        if not len(active := active[is_active]):
            break
        root_weights = np.sqrt(weights[is_active])
        design = columns.gather_design(is_selected[active], root_weights)
        scores = design @ (residuals[is_active] * root_weights)[..., None]
        coefficients = np.zeros((len(active), len(columns.values)), np.float32)
        solution = np.linalg.solve(compute_ridge_gram(design), scores)[..., 0]
        is_used = np.arange(design.shape[1]) < is_selected[active].sum(axis=1)[:, None]
        coefficients[is_selected[active]] = solution[is_used]
        step = coefficients @ columns.values
        largest = np.abs(step * (root_weights > 0)).max(axis=1, keepdims=True)
        predictor[active] += step / np.maximum(1, largest / max_step)
    is_reliable[active] = False
    return AdditiveFit(predictor, is_selected, has_main_effect, is_reliable)


def _compute_score_statistics(
    columns: MainEffectColumns, residuals: Floats, weights: Floats
) -> Floats:
    """Return each column's unprojected score statistic, shape (m, P).

    Its variance is the larger of the model-based one and the sandwich.
    """
    data, scores = columns.basis.data, residuals * weights
    sample_sizes = data.apply_frequency(1.0 * (weights > 0)).sum(axis=1)
    dispersions = (np.vecdot(scores, residuals) / sample_sizes).astype("f4")[:, None]
    squares = data.divide_by_frequency(np.square(scores)).astype("f4", copy=False)
    variances = np.maximum(dispersions * (weights @ columns.squares.T), squares @ columns.squares.T)
    return np.square(scores @ columns.values.T) / (variances + _TINY)


def _extend_selection(
    columns: MainEffectColumns, component: Component, statistics: Floats, is_selected: Bools
) -> tuple[Bools, Bools]:
    """Extend each nested basis to its largest penalised gain, with the exact search's penalties.

    Also return whether each covariate is selected, or has a plausible main effect.
    """
    penalties, indices = columns.basis.settings.selection, columns.indices
    gains = np.where(is_selected, 0, statistics - penalties.column_penalty)[:, indices]
    gains = gains.cumsum(axis=2)
    has_entered, best_gains = is_selected[:, indices[:, 0]], gains.max(axis=2)
    search_penalty = 2 * math.log(len(indices))
    entry_penalty = search_penalty + penalties.entry_penalties[component]
    is_extended = best_gains > np.where(has_entered, 0, entry_penalty)
    lengths = (gains.argmax(axis=2) + 1) * is_extended
    is_added = np.zeros_like(is_selected)
    is_added[:, indices] = np.arange(indices.shape[1]) < lengths[..., None]
    is_plausible = best_gains > max(search_penalty - 5, 1) + 4 * (component != "mean")
    return is_selected | is_added, has_entered | is_plausible
