import numpy as np
import pytest
from scipy import stats

from raid_engine.compute.mixture import Mixture
from raid_engine.predictive.distributions import Predictor
from raid_engine.predictive.exposure import ExposurePredictor
from raid_engine.predictive.survival import SurvivalPredictor
from tests.support.variables import make_categorical, make_numeric

WEIGHTS = np.array([[0.3, 0.7]])


def test_normal_mixture_summary_matches_scipy():
    expected = stats.Mixture(
        [stats.Normal(mu=10, sigma=1), stats.Normal(mu=20, sigma=4)], weights=WEIGHTS[0]
    )
    predictor = Predictor(make_numeric("y", expected.icdf(np.linspace(0.002, 0.998, 300))), 0.5)
    parameters = np.array([[10.0, 1], [20, 4]])
    (cell,) = predictor.summarize_mixture(Mixture(WEIGHTS, parameters))
    assert (cell["mean"], cell["sd"]) == pytest.approx(
        (expected.mean(), expected.standard_deviation())
    )
    for probability, value in cell["quantiles"].items():
        assert value == pytest.approx(expected.icdf(float(probability)), abs=0.01)
    assert cell["density"] == pytest.approx(
        expected.pdf(predictor.get_curve_fields()["grid"]), abs=1e-3
    )
    (draws,) = predictor.simulate_responses(
        Mixture(WEIGHTS, parameters), 5000, np.random.default_rng(0)
    )
    assert stats.kstest(draws, expected.cdf).pvalue > 0.01


def test_count_mixture_has_poisson_mass_and_integer_quantiles():
    predictor = Predictor(make_numeric("y", [0, 1, 3, 20], "count"), 0.5)
    (cell,) = predictor.summarize_mixture(Mixture(WEIGHTS, np.array([[0.5], [8.0]])))
    counts = np.array(predictor.get_curve_fields()["grid"])
    mass = 0.3 * stats.poisson.pmf(counts, 0.5) + 0.7 * stats.poisson.pmf(counts, 8)
    assert counts[:3].tolist() == [0, 1, 2]
    assert cell["density"] == pytest.approx(mass, abs=1e-6)
    assert cell["sd"] ** 2 == pytest.approx(mass @ (counts - 5.75) ** 2, rel=1e-3)
    for probability, value in cell["quantiles"].items():
        assert value == np.argmax(mass.cumsum() >= float(probability))


def test_an_ordinal_response_has_the_latent_mass_between_its_cut_points():
    predictor = Predictor(make_categorical("y", range(5), "ordinal"), 0.1)
    (cell,) = predictor.summarize_mixture(Mixture(np.array([[1.0]]), np.array([[0.3, 0.2]])))
    assert predictor.get_curve_fields()["cut_points"] == pytest.approx([0, 1 / 3, 2 / 3, 1])
    expected = np.diff(stats.norm.cdf([-np.inf, 0, 1 / 3, 2 / 3, 1, np.inf], 0.3, 0.2))
    assert list(cell["probabilities"].values()) == pytest.approx(expected)
    assert cell["density"] == pytest.approx(
        stats.norm.pdf(predictor.get_curve_fields()["grid"], 0.3, 0.2), abs=0.01
    )


def test_quantiles_are_accurate_for_narrow_components_in_a_wide_range():
    rng = np.random.default_rng(0)
    means, sds = (
        rng.normal([0, 3, 9999], [0.001, 0.1, 1], (50, 3)).ravel(),
        np.tile([0.02, 4, 5], 50),
    )
    weights = np.tile([0.6, 0.395, 0.005], 50) / 50
    predictor = Predictor(make_numeric("y", [0] * 120 + [*rng.normal(3, 4, 79), 9999]), 0.5)
    (cell,) = predictor.summarize_mixture(Mixture(weights[None], np.column_stack([means, sds])))
    for probability, value in cell["quantiles"].items():
        assert weights @ stats.norm.cdf(value, means, sds) == pytest.approx(
            float(probability), abs=0.003
        )


def test_survival_curve_is_the_mean_of_the_draws_log_normal_curves():
    predictor = SurvivalPredictor(make_numeric("time", np.linspace(0, 30, 200)), 0.5)
    parameters, weights = np.array([[1.0, 0.5], [3, 1], [2, 0.7]]), np.array([[0.1, 0.4, 0.5]])
    (cell,) = predictor.summarize_mixture(Mixture(weights, parameters, np.array([0, 2])))
    curve, components = (
        cell["curve"],
        stats.lognorm(parameters[:, 1:], scale=np.exp(parameters[:, :1])),
    )
    survival = components.sf(curve.times)
    assert (curve.times[0], curve.times[-1]) == (0, 30)
    assert curve.survival == pytest.approx(weights[0] @ survival, abs=1e-6)
    by_draw = [0.2 * survival[0] + 0.8 * survival[1], survival[2]]
    assert curve.upper == pytest.approx(np.quantile(by_draw, 0.975, axis=0), abs=1e-6)
    assert weights[0] @ components.sf(curve.median) == pytest.approx(0.5, abs=0.002)


def test_count_at_an_exposure_is_a_poisson_mixture_of_scaled_rates():
    predictor = ExposurePredictor(make_numeric("y", [0, 1, 3, 40], "count"), 0.5, 2.0)
    weights, rates = np.tile(WEIGHTS / 10, (2, 10)), np.array([[2.0], [0.5]])
    mixture = Mixture(weights, np.tile(rates, (10, 1)), 2 * np.arange(10))
    cells = predictor.summarize_at_exposures(mixture, np.array([10, np.nan]), lambda: None)
    counts = np.array(predictor.get_curve_fields()["grid"])
    for cell, exposure in zip(
        [*cells, predictor.summarize_mixture(mixture)[0]], (10, 2, 2), strict=True
    ):
        mass = WEIGHTS[0] @ stats.poisson.pmf(counts, rates * exposure)
        assert cell["density"] == pytest.approx(mass, abs=1e-6)
        assert (cell["exposure"], cell["rate"]) == pytest.approx((exposure, 0.95))
