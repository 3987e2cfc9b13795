"""Whether a significant set holds on every scale: an intersection-union test."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from raid_engine.compute.array_types import Floats
from raid_engine.verdict.design.basis import Term
from raid_engine.verdict.families.base import Confirmation
from raid_engine.verdict.inference.regression import EfficientScore, OrthogonalizedBlock
from raid_engine.verdict.linalg import (
    combine_columns,
    compute_cross_product,
    compute_inverse_cholesky,
)
from raid_engine.verdict.search.null_model import NullModel
from raid_engine.verdict.search.state import SearchState
from raid_engine.verdict.search.term_test import (
    TermColumns,
    TermTest,
    build_term_columns,
    combine_scores,
    compute_term_scores,
    orthogonalize_term,
)
from raid_engine.verdict.settings import Component

_MAX_STANDARDIZED_PREDICTOR = 3.5
_MIN_NEW_FRACTION = 1e-4


def confirm_term(state: SearchState, term: Term, test: TermTest) -> TermTest:
    """Record whether one of its significant components rejects every confirmation's null."""
    failures = []
    log_p = test.log_p.min(axis=0)
    models = state.build_test_models(term, [term])
    for index in np.argsort(log_p, kind="stable").tolist():
        component, model = state.components[index], models[int(test.log_p[:, index].argmin())]
        if state.adjust_log_p(term, float(log_p[index])) > state.log_alpha:
            break
        if component == "mean" and not state.has_mean_on_searched_scales(term, test):
            continue
        if (failure := _find_failed_confirmation(state, models, model, term, component)) is None:
            return replace(test, is_confirmed=True)
        failures.append(failure)
    return replace(test, is_confirmed=False, failed_confirmation=next(iter(failures), None))


def _find_failed_confirmation(
    state: SearchState,
    searched: Sequence[NullModel],
    model: NullModel,
    term: Term,
    component: Component,
) -> str | None:
    """The fitted pattern must also keep its sign: otherwise it vanishes on a scale in between."""
    confirmations = [c for c in state.confirmations if component in c.components]
    # The search has shown that the columns are new; unequal weights must not hide them now.
    columns = build_term_columns(searched, term)._replace(min_new_fraction=_MIN_NEW_FRACTION)
    pattern = _test_scale([model], component, columns, False)[1]
    weights = replace(model.alpha_weights, components=("mean",), scale_count=1)
    base = replace(searched[state.primary_index], alpha_weights=weights).build_refit_model(
        term, component
    )
    log_level = state.compute_confirmation_level(term) - math.log(
        weights.get_component_weight(component)
    )

    def is_consistent(other_pattern: Floats | None) -> bool:
        return (
            pattern is None
            or other_pattern is None
            or bool(model.data.apply_weight(pattern) @ other_pattern > 0)
        )

    def passes_confirmation(confirmation: Confirmation) -> bool:
        models = [m for f in confirmation.families if (m := replace(base, family=f)).can_be_fitted]
        log_p, other_pattern = _test_scale(models, component, columns, confirmation.has_index_guard)
        return log_p <= log_level and is_consistent(other_pattern)

    others = [other for other in searched if other is not model and component == "mean"]
    if not all(
        is_consistent(_test_scale([other], component, columns, False)[1]) for other in others
    ):
        return "on the scales between raw and log"
    return next((c.describe_scale() for c in confirmations if not passes_confirmation(c)), None)


def _test_scale(
    models: Sequence[NullModel], component: Component, columns: TermColumns, has_index_guard: bool
) -> tuple[float, Floats | None]:
    """Return the log p-value, and the set's fitted pattern, shape (n,), if it has only one."""
    strata = [
        (model, block, scores)
        for model in models
        if (
            scores := compute_term_scores(
                model,
                component,
                columns,
                block := _orthogonalize_with_guard(model, component, columns, has_index_guard),
            )
        )
    ]
    if not strata:
        return 0.0, None
    model, block, scores = strata[0]
    if len(strata) > 1:
        tested = columns.products[: len(block.is_new)][block.is_new]
        scores = [
            _sum_scores(by_stratum, tested)
            for by_stratum in zip(*(s for _, _, s in strata), strict=True)
        ]
    if (test := combine_scores(model, component, columns, scores)) is None:
        return 0.0, None
    score = next(score for score in scores if len(score.directions) == test.column_count)
    if len(strata) > 1 or len(score.residuals) > 1:
        return test.log_p, None
    pattern = combine_columns(model.family.predictor_sign * score.score[:, 0], score.directions)
    return test.log_p, score.regression.projector.unwhiten_values(pattern)


def _orthogonalize_with_guard(
    model: NullModel, component: Component, columns: TermColumns, has_index_guard: bool
) -> OrthogonalizedBlock:
    """The guard is dropped where it would absorb the set, as it does in a 2 x 2 table."""
    block, eta = (
        orthogonalize_term(model, component, columns),
        model.fit["mean"].linear_predictor[0],
    )
    if not has_index_guard or eta.std() < 1e-9:
        return block
    z = np.clip(
        (eta - eta.mean()) / eta.std(), -_MAX_STANDARDIZED_PREDICTOR, _MAX_STANDARDIZED_PREDICTOR
    )
    lower_order = np.vstack([columns.lower_order, z * z, z * z * z], dtype=model.basis.dtype)
    guarded = orthogonalize_term(model, component, columns._replace(lower_order=lower_order))
    remaining, available = (
        b.new_fractions[: columns.column_counts[0]].sum() for b in (guarded, block)
    )
    return (
        guarded if remaining > model.basis.settings.test.min_guarded_fraction * available else block
    )


def _sum_scores(scores: Sequence[EfficientScore], tested: Floats) -> EfficientScore:
    """Return the score of coefficients that the strata share, scaled to a unit sandwich."""
    first, count = scores[0], len(scores[0].directions)
    if count == 0:
        return first
    total = np.zeros(first.directions.shape)
    for score in scores:
        loadings = compute_cross_product(
            score.regression.projector.whiten_values(tested[:count]), score.directions
        )
        total += loadings @ (
            score.directions * score.residuals
            if score.contributions is None
            else score.contributions
        )
    # The strata are correlated, so no model-based variance exists; this one equals the sandwich.
    inverse, _ = compute_inverse_cholesky(
        first.regression.data.divide_by_frequency(total) @ total.T
    )
    regression = replace(
        first.regression, fit=replace(first.regression.fit, has_unit_dispersion=True)
    )
    return replace(first, regression=regression, contributions=inverse @ total)
