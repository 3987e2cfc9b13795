import itertools
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raid_engine.verdict.inference.multiplicity import Multiplicity
from raid_engine.verdict.settings import ErrorRatePolicy

COVARIATES = st.frozensets(st.integers(0, 6))
NAMED = st.frozensets(
    st.frozensets(st.integers(0, 6), min_size=2).map(sorted).map(tuple), max_size=3
)


@settings(derandomize=True, deadline=None)
@given(st.integers(2, 4), COVARIATES, COVARIATES, NAMED)
def test_the_sets_that_can_be_reported_share_no_more_than_alpha(order, mains, involving, named):
    multiplicity = Multiplicity(
        7, order, frozenset(sorted(mains)[::2]), mains, involving, named, ErrorRatePolicy(), 100
    )
    searched = (itertools.combinations(range(7), size) for size in range(2, min(order, 3) + 1))
    reportable = filter(multiplicity.is_reportable, named.union(*searched))
    total = sum(math.exp(-multiplicity.compute_log_factor(term)) for term in reportable)
    assert total == pytest.approx(
        multiplicity.policy.compute_alpha_fraction(multiplicity.unit_count)
    )
