"""The steps that take one search state to the next. Only these spend the budget."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from raid_engine.compute.runtime import Runtime
from raid_engine.study import Study
from raid_engine.verdict.design.basis import Term, build_basis
from raid_engine.verdict.families.registry import compute_tie_breaker, select_families
from raid_engine.verdict.inference.multiplicity import Multiplicity, WithinSetWeights
from raid_engine.verdict.inference.registry import select_covariance
from raid_engine.verdict.search.confirmation import confirm_term
from raid_engine.verdict.search.forward_selection import (
    add_all_main_effects,
    compute_main_effect_p_values,
    run_forward_selection,
)
from raid_engine.verdict.search.joint_test import add_joint_tests
from raid_engine.verdict.search.null_model import NullModel, map_in_threads
from raid_engine.verdict.search.proxies import check_proxies
from raid_engine.verdict.search.scan_design import build_scan_design
from raid_engine.verdict.search.state import (
    CovariateNames,
    FittedTerm,
    SearchState,
    estimate_omitted_effects,
    list_main_effects,
    measure_main_effects,
)
from raid_engine.verdict.search.term_test import TermTest, run_partial_test, run_term_test
from raid_engine.verdict.settings import ScreenSettings


def select_main_effects(study: Study, runtime: Runtime, settings: ScreenSettings) -> SearchState:
    """Return the initial state: an additive null model in each family."""
    # By name, so that the order of the columns breaks no tie.
    searched = sorted(study.covariates, key=lambda variable: variable.name)
    variables = [*searched, *sorted(study.adjust_for, key=lambda variable: variable.name)]
    names = CovariateNames(
        {v.name: index for index, v in enumerate(searched)}, [v.name for v in study.covariates]
    )
    data = study.observations
    tie_breaker, omitted_count = (
        compute_tie_breaker(study.y.kind, data),
        study.omitted_covariate_count,
    )
    basis = build_basis(variables, data, tie_breaker, settings, runtime, omitted_count)
    covariate_count = len(searched) + omitted_count
    families, confirmations = select_families(study.y.kind, study.spec.scale, basis)
    scan_design, covariance = (
        build_scan_design(basis, len(searched)),
        select_covariance(data, settings.test),
    )
    components = max((family.components for family in families), key=len)
    weights = WithinSetWeights(settings.error_rate, components, data.unit_count, len(families))
    models = [
        NullModel(basis, f, covariance, weights, runtime, {c: {} for c in f.components})
        for f in families
    ]
    models = _extend_models(
        models, [(index,) for index in range(len(searched), len(variables))], []
    )
    involving = frozenset(names.to_term(study.spec.involving))
    max_p = min(settings.error_rate.heredity_p, 1 / covariate_count)
    p_values = compute_main_effect_p_values(models[0], models[0].regressions["mean"])[
        : len(searched)
    ]
    selected = involving.union(list_main_effects(models, len(searched)))
    plausible = selected.union(np.flatnonzero(p_values < max_p).tolist())
    main_effect_sizes = measure_main_effects(models)
    models = [add_all_main_effects(model) for model in models]
    multiplicity = Multiplicity(
        covariate_count,
        min(study.spec.max_order, covariate_count),
        selected,
        plausible,
        involving,
        frozenset(map(names.to_term, study.spec.sets)),
        settings.error_rate,
        data.unit_count,
    )
    state = SearchState(
        study,
        names,
        scan_design,
        multiplicity,
        tuple(models),
        confirmations,
        main_effect_sizes,
        estimate_omitted_effects(models),
        ({},) * len(models),
    )
    return _add_selection_cost(state)


def evaluate_term(state: SearchState, term: Term) -> tuple[TermTest, float]:
    """Return the exact test of `term` given the other fitted sets, and its operation count.

    A fitted set keeps the test that it entered with, while later sets leave it significant.
    """
    if term in state.exact_tests:
        return state.exact_tests[term], 0.0
    entry = state.fitted.get(term)
    entry_test = entry.test if entry and entry.test.is_confirmed else None
    if entry_test and _is_significant_without_refit(state, term, entry_test):
        return entry_test, 0.0
    models = state.build_test_models(term, [term])
    test, refit_count = _refit_and_retest(state, models, term, run_term_test(models, term))
    test = add_joint_tests(state, models, term, test)
    row_count, per_refit = len(models[0].data.y), state.settings.search.tests_per_refit
    test_count = per_refit if entry or row_count < state.basis.row_count else 1
    operation_count = (test_count + per_refit * refit_count) * row_count * state.test_column_count
    if entry_test and state.is_significant(term, test):
        return entry_test, operation_count
    return replace(test, model_version=state.model_version), operation_count


def record_tests(state: SearchState, terms: Iterable[Term]) -> SearchState:
    """Return the state with an exact test of each of `terms`."""
    tests, operation_count = dict(state.exact_tests), state.operation_count
    for term in dict.fromkeys(terms):
        tests[term], cost = evaluate_term(state, term)
        operation_count += cost
    return replace(state, exact_tests=tests, operation_count=operation_count)


def record_confirmation(state: SearchState, term: Term) -> SearchState:
    """Return the state with the recorded test of a significant `term` confirmed or refuted."""
    test = confirm_term(state, term, state.exact_tests[term])
    cost = state.settings.search.tests_per_refit * state.basis.row_count * state.test_column_count
    return replace(
        state,
        exact_tests={**state.exact_tests, term: test},
        operation_count=state.operation_count + cost,
    )


def add_term(state: SearchState, term: Term, test: TermTest) -> SearchState:
    """Return the state with `term` in the null model of each scale on which it shows."""
    proxy_check, log_p = check_proxies(state, term, test), state.select_scale(term, test)[1]
    # On a scale where it is absent, it makes no correlated set spuriously significant.
    is_affected = test.log_p.min(axis=1) <= max(state.log_alpha, float(test.log_p.min()))
    affected = np.flatnonzero(is_affected).tolist()
    models, pair_statistics = list(state.null_models), list(state.pair_statistics)
    extended = _extend_models([models[index] for index in affected], [term], [*state.fitted, term])
    for index, model in zip(affected, extended, strict=True):
        models[index], pair_statistics[index] = model, {}
    state = replace(
        state,
        null_models=tuple(models),
        omitted_effects=estimate_omitted_effects(models),
        pair_statistics=tuple(pair_statistics),
        exact_tests={},
    )
    threshold = math.log(state.settings.error_rate.further_component_p)
    by_component = {c: p for c, p in zip(state.components, log_p, strict=True) if p < threshold}
    if len(by_component) > 1:
        model = state.build_test_models(term)[state.primary_index]
        by_component = {
            c: max(p, run_partial_test(model, term, c).log_p) for c, p in by_component.items()
        }
    components = [
        c for c in sorted(by_component, key=by_component.__getitem__) if by_component[c] < threshold
    ]
    entry = FittedTerm(test, components or [state.components[log_p.argmin()]], proxy_check)
    return _add_selection_cost(replace(state, fitted={**state.fitted, term: entry}))


def _extend_models(
    models: Sequence[NullModel], terms: Sequence[Term], sets: Sequence[Term]
) -> list[NullModel]:
    """Force `terms` into each model's mean, then select columns for main effects and `sets`."""
    column_counts = {term: models[0].basis.get_forced_column_count(term) for term in terms}
    for model in models:
        model.release_memory()
    return map_in_threads(
        lambda model: run_forward_selection(model.add_terms(column_counts), sets), models
    )


def _add_selection_cost(state: SearchState) -> SearchState:
    cost = (
        state.settings.search.tests_per_selection * state.basis.row_count * state.test_column_count
    )
    return replace(state, operation_count=state.operation_count + cost)


def _refit_and_retest(
    state: SearchState, models: Sequence[NullModel], term: Term, test: TermTest
) -> tuple[TermTest, int]:
    """Retest a nearly significant component on `build_refit_model`; the larger p counts.

    Also return the number of refits.
    """
    settings, refit_count = state.settings.test, 0
    if (
        not test.is_testable
        or len(state.components) == 1
        or test.sample_size > settings.max_refit_rows
    ):
        return test, refit_count
    log_p = test.log_p.copy()
    adjusted = log_p + state.multiplicity.compute_log_factor(term)
    needs_refit = (adjusted < math.log(settings.refit_p)) & (
        adjusted[:, :1] > settings.refit_skip_log_p
    )
    needs_refit[:, 0] &= [_has_uneven_clipping(model, term) for model in models]
    for scale_index, component_index in np.argwhere(needs_refit).tolist():
        model, component = models[scale_index], state.components[component_index]
        # Nuisance columns that are functions of the mean would absorb a term fitted in the mean.
        if component in model.fit and model.fit[component].nuisance_columns is None:
            retest = run_term_test(
                [model.build_refit_model(term, component)], term, only_component=component
            )
            log_p[scale_index, component_index] = max(
                log_p[scale_index, component_index], retest.min_log_p
            )
            refit_count += 1
    return replace(test, log_p=log_p), refit_count


def _has_uneven_clipping(model: NullModel, term: Term) -> bool:
    """Return whether the errors have a long tail, and the spread lacks a main effect of `term`.

    Huber's function then clips more where the spread is larger, which biases the mean's test.
    """
    spread_terms = model.column_counts.get("spread")
    if spread_terms is None or all((index,) in spread_terms for index in term):
        return False
    squares = model.data.divide_by_frequency(np.square(model.regressions["mean"].residuals[0]))
    return bool(squares.max() > model.basis.settings.test.long_tail_sd**2 * squares.mean())


def _is_significant_without_refit(state: SearchState, term: Term, test: TermTest) -> bool:
    """Return whether a fitted term is the latest, or significant at twice the log threshold."""
    if term == list(state.fitted)[-1]:
        return True
    scale_index, component_index = np.unravel_index(test.log_p.argmin(), test.log_p.shape)
    log_p = run_partial_test(
        state.null_models[scale_index], term, state.components[component_index]
    ).log_p
    return state.adjust_log_p(term, log_p / 2) < state.log_alpha
