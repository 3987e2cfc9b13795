import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, softmax
from scipy.stats import chi2
from sklearn.linear_model import LogisticRegression, TweedieRegressor

from raid_engine.study.observations import Observations
from raid_engine.verdict.families import newton
from raid_engine.verdict.families.cumulative_link import fit_cumulative_logit
from raid_engine.verdict.families.location_scale import LocationScaleFamily
from raid_engine.verdict.families.multinomial import fit_multinomial
from raid_engine.verdict.families.shape_scores import compute_shape_scores
from raid_engine.verdict.families.tweedie import fit_log_link
from raid_engine.verdict.settings import FamilySettings

ROW_COUNT = 2000
SETTINGS = FamilySettings()


def fit_location_scale(design, y):
    family = LocationScaleFamily("raw", Observations(y), SETTINGS, ("mean", "spread", "shape"))
    return family.fit_null({"mean": design, "spread": design}, family.data)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def design(rng):
    return np.vstack([np.ones(ROW_COUNT), rng.normal(size=(2, ROW_COUNT))])


def test_logistic_regression_agrees_with_scikit_learn(rng, design):
    y = 1.0 * (rng.random(ROW_COUNT) < expit(design[1] - 0.5 * design[2] - 1))
    expected = LogisticRegression(alpha=1e-6, tol=1e-9).fit(design[1:].T, y)
    scores = fit_multinomial(design, Observations(y), SETTINGS.logit_ridge)
    p = expected.predict_proba(design[1:].T)[:, 1]
    assert scores.linear_predictor[0] == pytest.approx(
        expected.decision_function(design[1:].T), abs=2e-3
    )
    assert scores.working_weights == pytest.approx(p * (1 - p), abs=1e-3)


def test_multinomial_scores_span_scikit_learns_residuals(rng, design):
    y = (rng.random(ROW_COUNT) > softmax(design * [[0], [1], [1]], axis=0).cumsum(axis=0)).sum(
        axis=0
    )
    expected = LogisticRegression(alpha=1e-6, tol=1e-9).fit(design[1:].T, y)
    residuals = np.eye(3)[y] - expected.predict_proba(design[1:].T)
    scores = fit_multinomial(design, Observations(1.0 * y), SETTINGS.logit_ridge).score_residuals.T
    assert scores @ np.linalg.lstsq(scores, residuals)[0] == pytest.approx(residuals, abs=1e-3)


def test_cumulative_logit_agrees_with_a_general_optimiser(rng, design):
    y = np.digitize(design[1] - 0.5 * design[2] + rng.logistic(size=ROW_COUNT), [-1, 0.5, 2])

    def compute_loss(theta):
        cuts, eta = np.r_[-np.inf, np.sort(theta[:3]), np.inf], theta[3:] @ design[1:]
        return -np.log(expit(cuts[y + 1] - eta) - expit(cuts[y] - eta)).mean()

    slopes = minimize(compute_loss, [-1, 0, 1, 0, 0]).x[3:]
    fitted = fit_cumulative_logit(
        design, Observations(1.0 * y), SETTINGS.logit_ridge
    ).linear_predictor[0]
    assert fitted == pytest.approx(slopes @ design[1:], abs=2e-3)


@pytest.mark.parametrize(("shape", "power"), [(1e9, 1.1), (1.0, 1.9)])
def test_log_link_follows_the_counts_variance(rng, design, shape, power):
    y = 1.0 * rng.poisson(np.exp(3 + 0.7 * design[1]) * rng.gamma(shape, 1 / shape, ROW_COUNT))
    expected = TweedieRegressor(power=power, alpha=0, tol=1e-9).fit(design[1:].T, y)
    fitted = np.exp(fit_log_link(design, Observations(y)).linear_predictor[0]) * y.mean()
    assert fitted == pytest.approx(expected.predict(design[1:].T), rel=2e-3)


def test_perfect_separation_leaves_finite_scores(design):
    scores = fit_multinomial(design, Observations(1.0 * (design[1] > 0)), SETTINGS.logit_ridge)
    assert np.isfinite(
        [*scores.score_residuals, scores.working_weights, *scores.linear_predictor]
    ).all()
    assert ((scores.linear_predictor[0] > 0) == (design[1] > 0)).mean() > 0.99


def test_mean_and_spread_are_recovered_despite_an_outlier(rng, design):
    y = 2 * design[1] + np.exp(0.5 * design[2]) * rng.normal(size=ROW_COUNT)
    y[0] = 1e7
    fit = fit_location_scale(design, y)
    mean, log_variance = (
        np.linalg.lstsq(design.T, fit[f].linear_predictor[0])[0] for f in ("mean", "spread")
    )
    assert mean == pytest.approx([0, 2, 0], abs=0.08)
    assert log_variance == pytest.approx([0, 0, 1], abs=0.12)


def test_clipping_leaves_the_mean_of_a_long_skewed_sample_within_its_error(rng):
    y, design = rng.lognormal(size=50_000), np.ones((1, 50_000))
    mean = fit_location_scale(design, y)["mean"].working_response.mean()
    assert mean == pytest.approx(y.mean(), abs=y.std() / np.sqrt(len(y)))


def test_a_small_shift_or_rescaling_of_skewed_errors_is_no_change_of_shape(rng):
    errors = rng.exponential(size=(3, 5000)) - 1
    errors[1] += 0.05
    errors[2] *= 1.05
    means = (
        compute_shape_scores(errors.ravel(), Observations(errors.ravel()), SETTINGS)
        .reshape(-1, 3, 5000)
        .mean(axis=2)
    )
    assert 5000 * np.square(means).sum() < chi2.ppf(0.999, 2 * len(means))


def test_the_solver_reports_whether_it_converged(rng, design, monkeypatch):
    data = Observations(1.0 * (rng.random(ROW_COUNT) < expit(3 * design[1])))
    fit = fit_multinomial(design, data, SETTINGS.logit_ridge)
    assert fit.converged
    monkeypatch.setattr(newton, "_MAX_ITERATIONS", fit.iteration_count - 1)
    assert not fit_multinomial(design, data, SETTINGS.logit_ridge).converged
