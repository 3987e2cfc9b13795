"""The stepwise search: scan, test the top candidates, fit the strongest, and repeat."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from raid_engine.compute.runtime import Runtime
from raid_engine.study import Study
from raid_engine.verdict.design.basis import Term
from raid_engine.verdict.search.scan import (
    ScanResult,
    scan_pairs,
    scan_triples,
    select_top_candidates,
    stack_statistics,
)
from raid_engine.verdict.search.state import SearchState, list_main_effects
from raid_engine.verdict.search.term_test import TermTest
from raid_engine.verdict.search.transitions import (
    add_term,
    record_confirmation,
    record_tests,
    select_main_effects,
)
from raid_engine.verdict.settings import Component, ScreenSettings

type NominateTriples = Callable[[], Iterable[Sequence[str]]]
"""Returns triples worth testing. It is called only if there are too many to scan them all."""


class SearchResult(NamedTuple):
    state: SearchState
    pair_scan: ScanResult
    """The latest scan of every pair."""
    tested: list[Term]
    """The sets, beside those fitted, that are to be reported with an exact test."""


def run_stepwise_search(
    study: Study, runtime: Runtime, nominate_triples: NominateTriples, settings: ScreenSettings
) -> SearchResult:
    state, max_rounds = select_main_effects(study, runtime, settings), settings.search.max_rounds
    get_nominated = cache(lambda: [state.names.to_term(names) for names in nominate_triples()])
    tested: list[Term] = []
    for round_index in range(max_rounds):
        runtime.report(1 - 0.8 / (1 + round_index))
        version = state.model_version
        # A strong set in the mean biases the other components, so they wait until it is fitted.
        if round_index < max_rounds // 2 and len(state.components) > 1:
            state, pair_scan = _scan_pairs(state, ["mean"])
            state = _fit_significant_terms(state, _list_top_candidates(state))
            if state.model_version > version:
                continue
        state, pair_scan = _scan_pairs(state, state.components)
        if round_index < max_rounds - 2:
            state = _fit_significant_terms(state, _list_top_candidates(state))
            if state.model_version > version:
                continue
        nominated = []
        if state.multiplicity.max_order > 2:
            state = _scan_triples(state)
            if state.triples_searched < math.comb(state.scan_design.covariate_count, 3):
                nominated = get_nominated()
        tested = [*_list_terms_to_test(state), *nominated]
        state = _fit_significant_terms(state, _list_top_candidates(state))
        if state.model_version == version:
            state = _fit_significant_terms(state, tested)
        if state.model_version == version:
            break
    return SearchResult(state, pair_scan, tested)


def is_candidate(state: SearchState, term: Term) -> bool:
    """Return whether the scan leaves it plausible that an exact test would be significant."""
    log_p = state.approximate_tests[term].min_log_p
    return log_p < -3 and state.adjust_log_p(term, log_p) < math.log(
        state.settings.search.candidate_p
    )


def list_leading_terms(state: SearchState) -> list[Term]:
    """Return the scans' reportable sets that are not fitted, strongest first."""
    tests = state.approximate_tests
    terms = [t for t in tests if state.multiplicity.is_reportable(t) and t not in state.fitted]
    terms.sort(key=lambda t: (state.adjust_log_p(t, tests[t].min_log_p), t))
    return terms[: state.study.spec.max_results]


def _scan_pairs(
    state: SearchState, components: Sequence[Component]
) -> tuple[SearchState, ScanResult]:
    """Scan `components` against each model for which they have not been scanned."""
    statistics = tuple(
        {
            **{
                c: scan_pairs(state.scan_design, model, c)
                for c in components
                if c not in known and c in model.family.components
            },
            **known,
        }
        for model, known in zip(state.null_models, state.pair_statistics, strict=True)
    )
    scan = stack_statistics(state.scan_design.pairs, statistics, state.components)
    return replace(
        state, pair_statistics=statistics, approximate_tests=_select_top(state, [scan])
    ), scan


def _scan_triples(state: SearchState) -> SearchState:
    tests = state.approximate_tests
    pairs: list[Term] = [term for term in state.fitted if len(term) == 2]
    pairs += sorted(tests, key=lambda term: tests[term].min_log_p)
    pairs = list(dict.fromkeys(pairs))[: state.settings.search.extended_pair_count]
    anchors = [
        *sorted(state.multiplicity.involving),
        *(index for term in state.fitted for index in term),
        *list_main_effects(state.null_models, state.scan_design.covariate_count),
        *(index for term in pairs for index in term),
    ]
    scans = list(scan_triples(state.scan_design, state.null_models, anchors, pairs))
    triple_count = sum(len(scan.sets) for scan in scans)
    return replace(
        state,
        approximate_tests={**tests, **_select_top(state, scans)},
        triples_searched=triple_count,
    )


def _select_top(state: SearchState, scans: Sequence[ScanResult]) -> dict[Term, TermTest]:
    count = max(state.study.spec.max_results, 2 * state.settings.search.candidate_count)
    return select_top_candidates(scans, count, state.multiplicity, state.basis.data.sample_size)


def _list_candidates(state: SearchState) -> list[Term]:
    tests, limits = state.approximate_tests, state.settings.search
    terms = [term for term in tests if is_candidate(state, term) and term not in state.fitted]
    terms.sort(key=lambda term: _compute_priority(state, term, tests[term]))
    return terms[
        : limits.low_budget_candidate_count if state.is_budget_low else limits.candidate_count
    ]


def _list_top_candidates(state: SearchState) -> list[Term]:
    """Return the first candidates, whose order the scan may have wrong."""
    tests, terms = (
        state.approximate_tests,
        _list_candidates(state)[: state.settings.search.top_candidate_count],
    )
    if not _can_add_term(state, is_on_all_scales=False):
        terms = [term for term in terms if state.may_hold_on_all_scales(term, tests[term])]
    return [term for term in terms if tests[term].min_log_p < 0.6 * tests[terms[0]].min_log_p]


def _list_terms_to_test(state: SearchState) -> list[Term]:
    """Return the candidates, as many other leading sets as are cheap to test, and the named."""
    limits = state.settings.search
    count = max(limits.min_tested_count, limits.tested_row_budget // state.basis.row_count)
    terms = [
        *_list_candidates(state),
        *list_leading_terms(state)[:count],
        *sorted(state.multiplicity.named),
    ]
    return list(dict.fromkeys(terms))


def _compute_priority(state: SearchState, term: Term, test: TermTest) -> tuple[bool, float, Term]:
    """Sort sets that hold on every scale first; at equal evidence, those with fewer columns."""
    log_p = test.min_log_p
    strength = log_p / test.column_count**state.settings.search.parsimony_exponent
    return not state.may_hold_on_all_scales(term, test), strength, term


def _can_add_term(state: SearchState, is_on_all_scales: bool) -> bool:
    limits, set_count = state.settings.search, len(state.fitted)
    if not is_on_all_scales:
        return set_count < limits.min_set_count and not state.is_budget_low
    column_count = max(model.column_count for model in state.null_models)
    is_within_limits = set_count < limits.max_set_count and column_count < limits.max_model_columns
    has_budget = state.operation_count < 2 * limits.operation_budget
    return has_budget and (set_count < limits.min_set_count or is_within_limits)


def _fit_significant_terms(state: SearchState, tested_first: Sequence[Term]) -> SearchState:
    """While any candidate is significant, add the strongest to the null models.

    Beyond `tested_first`, a test that is approximate or outdated is recomputed only when it leads.
    """
    if state.is_truncated:
        return state
    tests = {term: state.approximate_tests[term] for term in _list_candidates(state)}
    state = record_tests(state, tested_first)
    tests |= {term: state.exact_tests[term] for term in tested_first if term not in state.fitted}
    while any(state.is_significant(term, test) for term, test in tests.items()):
        term = min(tests, key=lambda term: _compute_priority(state, term, tests[term]))
        is_on_all_scales = state.may_hold_on_all_scales(term, tests[term])
        if not is_on_all_scales and not _can_add_term(state, is_on_all_scales):
            break
        if tests[term].model_version != state.model_version:
            state = record_tests(state, [term])
            tests[term] = state.exact_tests[term]
            continue
        if is_on_all_scales and tests[term].is_confirmed is None:
            state = record_confirmation(state, term)
            tests[term] = state.exact_tests[term]
            continue
        if not _can_add_term(state, is_on_all_scales):
            return replace(state, is_truncated=True)
        state = add_term(state, term, tests[term])
        # Sets that it may have made spurious wait for the next scan, which costs less than tests.
        is_near = (
            state.scan_design.association[list(term)].max(axis=0)
            > state.settings.proxy.spurious_association
        )
        is_near[list(term)] = True
        tests = {other: test for other, test in tests.items() if not is_near[list(other)].all()}
    return state
