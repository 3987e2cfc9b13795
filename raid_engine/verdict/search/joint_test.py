"""Tests of a pair given the other leading pairs, whose effects would inflate its error term."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from raid_engine.verdict.design.basis import Term
from raid_engine.verdict.search.null_model import NullModel
from raid_engine.verdict.search.state import SearchState
from raid_engine.verdict.search.term_test import TermTest, run_term_test


def add_joint_tests(
    state: SearchState, models: Sequence[NullModel], term: Term, test: TermTest
) -> TermTest:
    """In a small table, also test the mean given the k strongest other pairs, for each k.

    Those pairs are selected from the data, so Bonferroni's correction counts every subset of k.
    """
    settings, tests = state.settings.test, state.approximate_tests
    if (
        len(term) > 2
        or state.basis.data.unit_count > state.settings.error_rate.max_joint_test_units
        or state.is_significant(term, test)
    ):
        return test
    strengths: dict[Term, float] = {
        t: float(each.partial_r_squared[:, 0].max())
        for t, each in tests.items()
        if len(t) == 2 and t not in state.fitted
    }
    if strengths.get(term, 0) < settings.min_joint_r_squared:
        return test
    others = [t for t in strengths if t != term and strengths[t] >= settings.min_joint_r_squared]
    others.sort(key=lambda other: (-strengths[other], other))
    log_p = test.log_p.copy()
    for count in range(1, min(len(others), settings.max_joint_terms) + 1):
        subset_count = math.comb(math.comb(state.multiplicity.covariate_count, 2) - 1, count)
        weight = state.settings.error_rate.joint_test_weight / (2**count * subset_count)
        joint = run_term_test(models, term, others[:count], "mean")
        log_p[:, 0] = np.minimum(log_p[:, 0], joint.log_p[:, 0] - math.log(weight))
    return replace(test, log_p=log_p)
