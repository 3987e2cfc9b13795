"""Whether a correlated covariate explains a significant set equally well."""

import math
from dataclasses import replace

import numpy as np

from raid_engine.verdict.design.basis import Term
from raid_engine.verdict.search.state import ProxyCheck, SearchState
from raid_engine.verdict.search.term_test import TermTest, run_term_test


def check_proxies(state: SearchState, term: Term, test: TermTest) -> ProxyCheck:
    """Compare the term with each set that has a correlate in place of one of its covariates."""
    association, settings = state.scan_design.association, state.settings.proxy
    scale_index, log_p = int(test.log_p.min(axis=1).argmin()), test.log_p.min(axis=0)
    # A substitute lacks 1 - r^2 of the set's evidence, or has as much more. Where that is a lot,
    # it either leaves the set significant, or enters the model itself and displaces it.
    is_close = (1 - np.square(association[list(term)])) * log_p.min() > settings.skip_log_p
    substitutes = [
        (other, tuple(sorted({*term, other} - {member})))
        for member, is_candidate in zip(term, is_close, strict=True)
        for other in np.argsort(-association[member], kind="stable")[
            : settings.max_candidates
        ].tolist()
        if association[member, other] > settings.rescan_association and is_candidate[other]
        if other not in term
    ]
    if not substitutes:
        return ProxyCheck([], False)
    models, component = (
        [state.build_test_models(term, [term])[scale_index]],
        state.components[log_p.argmin()],
    )
    component_index = state.components.index(component)

    # Main effects make a set likelier; that the user asked about it does not.
    heredity = replace(state.multiplicity, involving=frozenset(), named=frozenset())
    max_log_odds = math.log(settings.max_prior_odds)

    def compute_log_posterior(candidate: Term) -> float:
        log_odds = heredity.compute_log_factor(term) - heredity.compute_log_factor(candidate)
        test = run_term_test(models, candidate, only_component=component)
        r_squared = min(float(test.partial_r_squared[0, component_index]), 1 - 1e-12)
        log_likelihood = -test.sample_size / 2 * math.log1p(-r_squared)
        return log_likelihood + max(-max_log_odds, min(log_odds, max_log_odds))

    bound = compute_log_posterior(term) - math.log(settings.min_posterior_odds)
    proxies = sorted(
        {
            other
            for other, substitute in substitutes
            if compute_log_posterior(substitute) > bound
            if run_term_test(models, term, [substitute], component).min_log_p
            > math.log(settings.joint_p)
        }
    )
    is_copy = association[list(term)].max(axis=0) > settings.copy_association
    return ProxyCheck(proxies, not is_copy[proxies].all())
