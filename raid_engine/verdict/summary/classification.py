"""From p-values to verdicts: the family-wise error rate first, then the false discovery rate."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple, get_args

from raid_engine.formatting import MIN_P_VALUE
from raid_engine.result.verdict import Verdict
from raid_engine.verdict.design.basis import Term
from raid_engine.verdict.search.state import SearchState
from raid_engine.verdict.search.term_test import TermTest


class ClassifiedTerm(NamedTuple):
    term: Term
    verdict: Verdict
    test: TermTest
    log_p: float
    adjusted_log_p: float
    """Not capped at 0, so that weak sets keep an order."""
    active_covariates: frozenset[int]
    """Those of its covariates that have a main effect or are in an interaction."""

    @property
    def is_finding(self) -> bool:
        return self.verdict not in ("main_effects", "none")


def to_p_value(log_p: float) -> float:
    return math.exp(min(0.0, max(log_p, math.log(MIN_P_VALUE))))


def find_discovery_cutoff(adjusted_log_p: Iterable[float], rate: float) -> float:
    """Return the largest value that Benjamini and Hochberg's step-up rule rejects, or -inf.

    The values have the weighted Bonferroni adjustment of the family-wise test, uncapped.
    """
    ranked = enumerate(sorted(adjusted_log_p), 1)
    return max(
        (log_p for rank, log_p in ranked if log_p <= math.log(rate * rank)), default=-math.inf
    )


def classify_terms(
    state: SearchState,
    tests: Mapping[Term, TermTest],
    with_main_effect: Iterable[int],
    cutoff: float | None = None,
) -> list[ClassifiedTerm]:
    """Return a verdict for each of `tests`, strongest first. `cutoff` overrides their own."""
    adjusted = {t: state.adjust_log_p(t, test.min_log_p) for t, test in tests.items()}
    rate = state.settings.error_rate.false_discovery_rate
    if cutoff is None:
        cutoff = find_discovery_cutoff(adjusted.values(), rate)
    interactions = {
        term
        for term, entry in state.fitted.items()
        if term in tests and not entry.proxy_check.is_ambiguous
        if tests[term].is_confirmed
    }
    active = frozenset(with_main_effect).union(*interactions)

    def classify_term(term: Term) -> ClassifiedTerm:
        test, log_p = tests[term], tests[term].min_log_p
        verdict: Verdict = "none" if active.isdisjoint(term) else "main_effects"
        if term in interactions:
            verdict = "interaction"
        elif state.is_significant(term, test) and not state.may_hold_on_all_scales(term, test):
            verdict, log_p = (
                "scale_dependent",
                float(test.log_p[state.select_scale(term, test)[0]].min()),
            )
        elif adjusted[term] <= cutoff and log_p < math.log(rate):
            verdict = "suggestive"
        return ClassifiedTerm(
            term, verdict, test, log_p, state.adjust_log_p(term, log_p), active.intersection(term)
        )

    return sorted(map(classify_term, tests), key=_compute_sort_key)


def _compute_sort_key(row: ClassifiedTerm) -> tuple[int, bool, float, Term]:
    verdict_rank = get_args(Verdict).index(row.verdict if row.is_finding else "none")
    return verdict_rank, not row.test.is_testable, round(row.adjusted_log_p, 4), row.term
