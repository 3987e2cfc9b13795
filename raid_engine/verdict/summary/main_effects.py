"""Tests of each covariate's main effect, given the rest of the final null models."""

import math
from dataclasses import replace

import numpy as np

from raid_engine.result.verdict import MainEffect
from raid_engine.verdict.inference.multiplicity import combine_tests
from raid_engine.verdict.inference.regression import compute_nested_scores, orthogonalize_block
from raid_engine.verdict.inference.score_test import NO_EVIDENCE, ScoreTest, run_score_test
from raid_engine.verdict.search.null_model import NullModel
from raid_engine.verdict.search.state import SearchState, list_main_effects
from raid_engine.verdict.search.term_test import list_nested_counts, run_partial_test
from raid_engine.verdict.settings import Component
from raid_engine.verdict.summary.classification import to_p_value


def find_main_effects(state: SearchState) -> list[MainEffect]:
    """Return the main effects that are significant after adjustment over all covariates."""
    indices = list_main_effects(state.null_models, state.scan_design.covariate_count)
    effects = (_test_main_effect(state, index) for index in indices)
    significant = [effect for effect in effects if effect.affects]
    return sorted(
        significant, key=lambda effect: (effect.p_value, -effect.effect_size, effect.variable)
    )


def _test_main_effect(state: SearchState, index: int) -> MainEffect:
    log_test_count = math.log(len(state.components) + len(state.null_models) - 1)
    log_factor = log_test_count + math.log(state.multiplicity.covariate_count)
    tests: dict[Component, ScoreTest] = {}
    for model in state.null_models:
        for component in (c for c in model.family.components if (index,) in model.column_counts[c]):
            test = run_partial_test(model, (index,), component)
            # That test fails under separation, and a fitted set changes a nonlinear model's
            # main effects. A score test against the model without the covariate has neither fault.
            is_unreliable = test.log_p + log_factor > state.log_alpha or any(
                index in term for term in state.fitted
            )
            if component == "mean" and not model.family.is_collapsible and is_unreliable:
                test = _test_by_refitting(model, index)
            tests[component] = min(test, tests.get(component, test))
    log_p, r_squared, _ = min(tests.values(), default=NO_EVIDENCE)
    return MainEffect(
        variable=state.basis.variables[index].name,
        affects=[
            c
            for c in state.components
            if tests.get(c, NO_EVIDENCE).log_p + log_factor <= state.log_alpha
        ],
        p_value=to_p_value(log_p + log_test_count),
        p_adjusted=to_p_value(log_p + log_factor),
        effect_size=r_squared,
    )


def _test_by_refitting(model: NullModel, index: int) -> ScoreTest:
    reduced = model.remove_terms(term for term in model.terms if index in term)
    reduced = replace(reduced, family=replace(model.family, components=("mean",)))
    regression, basis = reduced.regressions["mean"], model.basis
    columns, start = (
        basis.get_nested_basis((index,), model.terms[index,]),
        basis.count_missing_indicators((index,)),
    )
    block = orthogonalize_block(
        regression.projector, columns[:start], columns[start:], basis.settings.test.min_new_fraction
    )
    counts = [int(block.is_new[:count].sum()) for count in list_nested_counts(model, (index,))]
    scores = compute_nested_scores(regression, block, set(counts))
    tests = {count: run_score_test(score, model.covariance) for count, score in scores.items()}
    return (
        combine_tests(
            [tests[count] for count in counts], np.log(np.full(len(counts), 1 / len(counts)))
        )
        or NO_EVIDENCE
    )
