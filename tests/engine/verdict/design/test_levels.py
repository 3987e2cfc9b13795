import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import rankdata

from raid_engine.verdict.design.levels import compute_mid_ranks, evaluate_legendre


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(-1e100, 1e100) | st.sampled_from([0.0, 1.0]), min_size=1))
def test_mid_ranks_agree_with_scipy(values):
    assert compute_mid_ranks(np.array(values)) == pytest.approx(
        (rankdata(values) - 0.5) / len(values)
    )


def test_legendre_polynomials_agree_with_numpy():
    ranks = np.linspace(0, 1, 50)
    expected = np.polynomial.legendre.legvander(2 * ranks - 1, 8).T[1:]
    assert evaluate_legendre(ranks, 8) == pytest.approx(expected)
