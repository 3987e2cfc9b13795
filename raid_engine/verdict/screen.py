"""The search of a study as one immutable result, and queries on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from raid_engine.compute.runtime import Runtime
from raid_engine.result.verdict import MainEffect
from raid_engine.study import Study
from raid_engine.verdict.design.basis import Term
from raid_engine.verdict.search.pilot import search_within_budget
from raid_engine.verdict.search.scan import ScanResult
from raid_engine.verdict.search.state import SearchState
from raid_engine.verdict.search.stepwise import (
    NominateTriples,
    is_candidate,
    list_leading_terms,
)
from raid_engine.verdict.search.term_test import TermTest
from raid_engine.verdict.search.transitions import record_confirmation, record_tests
from raid_engine.verdict.settings import DEFAULT_SETTINGS, ScreenSettings
from raid_engine.verdict.summary.classification import ClassifiedTerm, classify_terms
from raid_engine.verdict.summary.main_effects import find_main_effects

LEADING_ROW_COUNT = 10
"""These rows get observed cells and, if they are findings, a contrast unless the budget is low."""
MAX_SUBGROUP_COVARIATES = 100
_MIN_REQUESTED_TESTS = 3
_REQUESTED_ROW_BUDGET = 200_000


@dataclass(frozen=True, eq=False)
class ScreenResult:
    study: Study
    """With all its rows; `state` may have a subsample."""
    state: SearchState
    pair_scan: ScanResult
    tests: Mapping[Term, TermTest]
    """Exact for any set that might be a finding, and approximate for the other leading sets."""
    requested: frozenset[Term]
    """Sets that are listed however weak they are."""
    main_effects: list[MainEffect]
    treatment_pairs: frozenset[Term] = frozenset()
    """The treatment with each covariate that defines subgroups. They are all listed too."""
    discovery_cutoff: float | None = None
    """In a panel of responses, the largest adjusted log p-value of a `suggestive` set."""

    @cached_property
    def classified_terms(self) -> list[ClassifiedTerm]:
        """A verdict for each of `tests`, strongest first."""
        with_main_effect = self.state.names.to_term(effect.variable for effect in self.main_effects)
        return classify_terms(self.state, self.tests, with_main_effect, self.discovery_cutoff)

    @cached_property
    def ranking(self) -> list[ClassifiedTerm]:
        """The rows of the result, strongest first."""
        return [
            row
            for rank, row in enumerate(self.classified_terms)
            if rank < self.study.spec.max_results
            or row.verdict == "interaction"
            or row.term in self.requested
            or row.term in self.treatment_pairs
        ]

    def list_leading_sets(self) -> list[list[str]]:
        return [self.state.names.to_names(row.term) for row in self.ranking[:LEADING_ROW_COUNT]]

    def rank_covariates(self) -> tuple[list[str], int]:
        """Return every covariate, the active ones first, and the number of those."""

        def list_members(*verdicts: str) -> list[str]:
            rows = (row for row in self.ranking if row.verdict in verdicts)
            return [name for row in rows for name in self.state.names.to_names(row.term)]

        active = list_members("interaction", "scale_dependent")
        active += [effect.variable for effect in self.main_effects] + list_members("suggestive")
        others = [*list_members("main_effects", "none"), *self.state.names.indices]
        return list(dict.fromkeys(active + others)), len(set(active))


def screen_interactions(
    study: Study,
    runtime: Runtime,
    *,
    nominate_triples: NominateTriples,
    settings: ScreenSettings = DEFAULT_SETTINGS,
) -> ScreenResult:
    if len(study.covariates) < settings.wide.min_covariates:
        state, pair_scan, tested = search_within_budget(study, runtime, nominate_triples, settings)
    else:
        from raid_engine.verdict.wide.search import search_wide_study  # which loads kernels

        state, pair_scan, tested = search_wide_study(study, runtime, settings)
    exact = list(filter(state.multiplicity.is_reportable, [*state.fitted, *tested]))
    state = record_tests(state, exact)
    for term in filter(state.multiplicity.is_reportable, state.fitted):
        test = state.exact_tests[term]
        if test.is_confirmed is None and state.may_hold_on_all_scales(term, test):
            state = record_confirmation(state, term)
    tests = {
        t: state.approximate_tests[t]
        for t in list_leading_terms(state)
        if not is_candidate(state, t)
    }
    tests |= {term: state.exact_tests[term] for term in exact}
    result = ScreenResult(
        study, state, pair_scan, tests, state.multiplicity.named, find_main_effects(state)
    )
    return result if study.spec.treatment is None else _add_treatment_pairs(result)


def scan_piece(study: Study, runtime: Runtime, index: int, count: int) -> bytes:
    """Return element `index` of `count` in the `pieces` of a wide study."""
    from raid_engine.verdict.wide.search import scan_wide_piece

    with runtime.stage("scan"):
        return scan_wide_piece(study, runtime, DEFAULT_SETTINGS, index, count)


def add_requested_terms(result: ScreenResult, sets: Sequence[Sequence[str]]) -> ScreenResult:
    """List `sets` too. In a long table, only the first few untested ones get a test."""
    terms = [result.state.names.to_term(names) for names in sets]
    return replace(_add_exact_tests(result, terms), requested=result.requested.union(terms))


def _add_treatment_pairs(result: ScreenResult) -> ScreenResult:
    """List the treatment's strongest pairs. One with no exact test has that of the scan."""
    state, scan = result.state, result.pair_scan
    treatment_index = state.names.indices[str(result.study.spec.treatment)]
    scan = scan.select_sets(np.flatnonzero((scan.sets == treatment_index).any(axis=1)))
    sample_size = state.basis.data.sample_size
    scanned = {
        tuple(pair): TermTest(scan.log_p[..., i], scan.partial_r_squared[..., i], sample_size)
        for i, pair in enumerate(scan.sets.tolist())
    }
    known = scanned | dict(result.tests)
    pairs = sorted(scanned, key=lambda t: (t not in result.requested, known[t].min_log_p, t))
    pairs = pairs[:MAX_SUBGROUP_COVARIATES]
    exact = {term: test for term, test in result.tests.items() if test.model_version is not None}
    tested = _add_exact_tests(replace(result, tests=exact), pairs)
    tests = {**{pair: scanned[pair] for pair in pairs}, **result.tests, **tested.tests}
    return replace(tested, tests=tests, treatment_pairs=frozenset(pairs))


def _add_exact_tests(result: ScreenResult, terms: Sequence[Term]) -> ScreenResult:
    max_count = max(_MIN_REQUESTED_TESTS, _REQUESTED_ROW_BUDGET // result.state.basis.row_count)
    untested = [term for term in terms if term not in result.tests][:max_count]
    state = record_tests(result.state, untested)
    tests = {**result.tests, **{term: state.exact_tests[term] for term in untested}}
    return replace(result, state=state, tests=tests)
