import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit

from raid_engine import analyze


def simulate_covariates(row_count, levels=("a", "b")):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"x": rng.uniform(0, 10, row_count), "group": rng.choice(levels, row_count)}
    )
    return frame.assign(z=frame.x / 5 + rng.normal(size=row_count)), rng


def fit_curves(frame, names=("x", "group"), **fields):
    spec = {"method": "screen", "response": "y", "sets": [list(names)]} | fields
    rows = analyze(frame, spec).interactions
    return next(row.curves for row in rows if set(row.variables) == set(names))


def test_lines_match_least_squares_adjusted_for_a_confounder():
    frame, rng = simulate_covariates(600)
    frame["y"] = frame.x * np.where(frame.group == "a", 1, -1) + 2 * frame.z + rng.normal(size=600)
    curves = fit_curves(frame)
    reference = smf.ols("y ~ 0 + group + group:x + z", frame).fit(cov_type="HC2")
    assert (curves.variable, curves.by, curves.quantity) == ("x", ["group"], "mean")
    difference = reference.t_test("group[b]:x - group[a]:x")
    assert curves.slope_contrast.interval == pytest.approx(difference.conf_int()[0], abs=5e-3)
    for curve in curves.series:
        (level,) = curve.levels
        grid = pd.DataFrame({"x": curve.grid, "group": level, "z": frame.z.mean()})
        expected = reference.get_prediction(grid)
        # The search's own basis for z has a few more columns than the reference's line.
        assert curve.fitted == pytest.approx(expected.predicted_mean, abs=0.03)
        half_widths = np.subtract(curve.high, curve.low) / 2
        assert half_widths == pytest.approx(1.96 * expected.se_mean, rel=0.05)
        assert curve.slope.estimate == pytest.approx(
            reference.params[f"group[{level}]:x"], abs=5e-3
        )
        assert sum(curve.points.rows) == curve.rows == (frame.group == level).sum()


def test_a_step_is_located_and_a_smooth_curve_has_none():
    frame, rng = simulate_covariates(1200, ("a", "b", "c"))
    truths = {"a": lambda x: 0.1 * x, "b": lambda x: 4.0 * (x > 6), "c": lambda x: 2 * np.sin(x)}
    frame["y"] = [truths[g](x) for g, x in zip(frame.group, frame.x, strict=True)]
    frame["y"] += rng.normal(size=1200)
    line, step, wave = fit_curves(frame).series
    assert line.slope.interval[0] < 0.1 < line.slope.interval[1]
    assert step.step == pytest.approx(6, abs=0.1)
    assert (step.slope, wave.slope, wave.step) == (None, None, None)
    errors = wave.fitted - truths["c"](np.array(wave.grid))
    assert np.sqrt(np.mean(errors**2)) < 0.3  # 10 parameters on 400 rows give 0.16


def test_two_continuous_covariates_get_curves_at_quantiles():
    frame, rng = simulate_covariates(900)
    frame["y"] = frame.x * frame.z + rng.normal(size=900)
    curves = fit_curves(frame, ("x", "z"))
    quantiles = frame[curves.by[0]].quantile([1 / 6, 1 / 2, 5 / 6])
    for curve, quantile in zip(curves.series, quantiles, strict=True):
        value = float(curve.levels[0].replace("−", "-"))
        assert value == pytest.approx(quantile, abs=0.05)
        assert curve.fitted == pytest.approx(value * np.array(curve.grid), abs=0.5)


@pytest.mark.parametrize(("kind", "quantity"), [("binary", "probability"), ("count", "mean")])
def test_curves_are_in_the_units_of_the_response(kind, quantity):
    frame, rng = simulate_covariates(3000)
    inverse_link = expit if kind == "binary" else lambda eta: 7 * np.exp(eta)
    mean = inverse_link((frame.x - 5) * np.where(frame.group == "a", 0.3, -0.2))
    frame["y"] = rng.binomial(1, mean) if kind == "binary" else rng.poisson(mean)
    curves = fit_curves(frame, types={"y": kind})
    assert curves.quantity == quantity
    for curve, slope in zip(curves.series, [0.3, -0.2], strict=True):
        errors = curve.fitted - inverse_link(slope * (np.array(curve.grid) - 5))
        assert (np.abs(errors) < np.subtract(curve.high, curve.low)).all()  # 4 standard errors
        observed_mean = np.average(curve.points.y, weights=curve.points.rows)
        assert observed_mean == pytest.approx(frame.y[frame.group == curve.levels[0]].mean(), 0.02)


def test_a_finding_in_spread_has_curves_of_the_standard_deviation():
    frame, rng = simulate_covariates(2000)
    log_sd = (frame.x - 5) * np.where(frame.group == "a", 0.15, -0.15)
    curves = fit_curves(frame.assign(y=np.exp(log_sd) * rng.normal(size=2000)))
    assert (curves.facet, curves.quantity) == ("spread", "relative_sd")
    slopes = [np.polyfit(c.grid, np.log(c.fitted), 1)[0] for c in curves.series]
    assert slopes == pytest.approx([0.15, -0.15], abs=0.03)


def test_every_level_of_a_small_numeric_factor_has_a_curve():
    frame, rng = simulate_covariates(500, [0.5, 1, 2, 4, 8])
    frame["y"] = frame.x * frame.group + rng.normal(size=500)
    curves = fit_curves(frame, types={"group": "continuous"})
    assert [curve.levels for curve in curves.series] == [["0.5"], ["1"], ["2"], ["4"], ["8"]]


def test_a_skewed_covariate_with_zeros_is_fitted_on_logs():
    frame, rng = simulate_covariates(800)
    frame["x"] = np.floor(rng.lognormal(3, 1.8, 800))
    frame["y"] = np.log1p(frame.x) * (frame.group == "a") + rng.normal(size=800)
    curves = fit_curves(frame)
    curve = curves.series[0]
    assert curves.log_shift > 0
    assert curve.fitted == pytest.approx(np.log1p(curve.grid), abs=0.5)
