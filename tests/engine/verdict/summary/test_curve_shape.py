import numpy as np
import pytest
from scipy.interpolate import CubicSpline

from raid_engine.verdict.summary.curve_shape import evaluate_cardinal_splines


@pytest.mark.parametrize("knot_count", [2, 3, 4, 20])
def test_cardinal_splines_equal_scipys_and_are_linear_beyond_the_knots(knot_count):
    rng = np.random.default_rng(knot_count)
    knots = np.sort(rng.normal(1000, 50, knot_count))
    x = np.append(rng.normal(1000, 100, 500), knots)
    spline = CubicSpline(knots, np.eye(knot_count), bc_type="natural")
    inside = np.clip(x, knots[0], knots[-1])
    expected = spline(inside) + (x - inside)[:, None] * spline(inside, 1)
    np.testing.assert_allclose(evaluate_cardinal_splines(knots, x), expected, atol=1e-9)
