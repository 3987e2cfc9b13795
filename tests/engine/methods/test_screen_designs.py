"""Verdicts under clusters, frequencies, weights, exposure and censoring."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.special import expit
from scipy.stats import chi2_contingency

from raid_engine import InputError
from tests.support.screening import get_verdicts, list_interactions, run_screen


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("kind", ["binary", "ordinal", "nominal", "count", "continuous"])
def test_frequencies_give_the_result_of_the_expanded_rows(rng, kind):
    a, b, c = rng.integers(0, [[2], [3], [2]], (3, 1500))
    latent = a * (b - 1) + 0.5 * c + rng.logistic(size=1500)
    y = {
        "binary": 1 * (latent > 0),
        "count": rng.poisson(np.exp(latent.clip(-3, 3) / 2)),
        "continuous": latent.round(1),
    }.get(kind, np.digitize(latent, [-1, 0, 1]))
    rows = pd.DataFrame({"a": a, "b": b, "c": c, "y": y})
    expected = run_screen(rows, types={"y": kind})
    result = run_screen(rows.value_counts().reset_index(), types={"y": kind}, frequency="count")
    assert get_verdicts(result) == get_verdicts(expected)
    first, second = result.interactions[0], expected.interactions[0]
    assert (first.variables, first.rows) == (["a", "b"], 1500)
    assert np.log(first.p_value) == pytest.approx(np.log(second.p_value), rel=0.01)
    assert first.contrast.interval == pytest.approx(second.contrast.interval, rel=0.01)


def test_a_billion_observations_show_a_tiny_interaction():
    cells = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "n": 250_000_000})
    cells["y"] = (cells.n * expit(0.002 * cells.a * cells.b)).round()
    (row,) = run_screen(cells, trials="n").interactions
    assert row.verdict == "interaction"
    assert np.log(row.contrast.estimate) == pytest.approx(0.002, rel=0.02)


def test_a_contingency_table_gets_pearsons_test():
    counts = np.array([[30, 12, 9], [14, 25, 11], [8, 10, 21]])
    frame = pd.DataFrame(counts, index=list("pqr"), columns=list("uvw")).stack().reset_index()
    frame.columns = ["row", "column", "Freq"]
    (row,) = run_screen(frame, response="Freq").interactions
    assert row.p_value == pytest.approx(chi2_contingency(counts).pvalue, rel=0.01)


def test_a_two_by_two_table_gets_its_odds_ratio_and_woolfs_interval():
    frame = pd.DataFrame({"a": list("ppqq"), "b": list("uvuv"), "Freq": [50, 10, 12, 55]})
    contrast = run_screen(frame, response="Freq").interactions[0].contrast
    half_width = 1.96 * np.sqrt((1 / frame.Freq).sum())
    assert contrast.estimate == pytest.approx(50 * 55 / (10 * 12), rel=1e-3)
    assert np.ptp(np.log(contrast.interval)) == pytest.approx(2 * half_width, rel=1e-3)
    with pytest.raises(InputError, match="contingency table"):
        run_screen(frame, response="Freq", scale="raw")


def test_nine_rates_are_a_table(rng):
    frame = pd.DataFrame({"kind": list("pqr") * 3, "year": np.repeat([1, 2, 3], 3), "e": 100})
    frame["y"] = rng.poisson(100 * np.exp(0.5 * frame.year * (frame.kind == "p")))
    assert list_interactions(run_screen(frame, exposure="e")) == [["kind", "year"]]
    with pytest.raises(InputError, match="too few"):
        run_screen(frame.assign(year=rng.random(9)), exposure="e")


def test_a_cell_with_no_event_gives_no_ratio(rng):
    a, b = rng.integers(0, 2, (2, 400))
    frame = pd.DataFrame({"a": a, "b": b, "y": rng.poisson(2 * (1 - a * b))})
    (row,) = run_screen(frame, types={"y": "count"}).interactions
    assert (row.p_adjusted < 1e-6, row.contrast) == (True, None)


def test_a_subgroup_with_one_cluster_in_each_arm_gets_no_interval(rng):
    site = np.repeat(np.arange(12), 20)
    frame = pd.DataFrame({"arm": site % 2, "region": np.where(site < 2, "p", "q"), "site": site})
    frame["y"] = 3 * rng.normal(size=12)[site] + rng.normal(size=240)
    effects = run_screen(frame, cluster="site", treatment="arm").treatment_effects
    assert {e.level: e.interval is not None for e in effects} == {None: True, "p": False, "q": True}


def test_an_exposure_is_an_offset(rng):
    a, b = rng.integers(0, 2, (2, 600))
    years = rng.uniform(1, 3, 600) * (1 + 4 * a * b)
    frame = pd.DataFrame(
        {"a": a, "b": b, "years": years, "y": rng.poisson(years * np.exp(0.3 * a))}
    )
    assert list_interactions(run_screen(frame, exclude=["years"])) == [["a", "b"]]
    (row,) = run_screen(frame, exposure="years", sets=[["a", "b"]]).interactions
    fit = smf.glm("y ~ a * b", frame, family=sm.families.Poisson(), exposure=years).fit()
    assert row.verdict == "main_effects"
    assert np.log(row.contrast.estimate) == pytest.approx(fit.params["a:b"], abs=fit.bse["a:b"] / 4)


def test_sampling_weights_undo_selection_on_the_response(rng):
    a, b = rng.integers(0, 2, (2, 6000))
    y = a + rng.normal(size=6000)
    inclusion = np.where(a * b, expit(1.5 * (y - 1)), 0.5).clip(0.15)
    frame = pd.DataFrame({"a": a, "b": b, "y": y, "w": 1 / inclusion})[rng.random(6000) < inclusion]
    assert run_screen(frame, exclude=["w"]).interactions[0].p_adjusted < 1e-6
    (row,) = run_screen(frame, sampling_weights="w", sets=[["a", "b"]]).interactions
    fit = smf.wls("y ~ a * b", frame, weights=frame.w).fit(cov_type="HC2", use_t=True)
    assert row.verdict == "main_effects"
    assert row.contrast.interval == pytest.approx(fit.conf_int().loc["a:b"].tolist(), abs=1e-4)


def test_effects_within_and_between_clusters_are_both_found(rng):
    subject = np.repeat(np.arange(80), 6)
    u, v, intercept = rng.normal(size=(3, 80))[:, subject]
    s, t, noise = rng.normal(size=(3, 480))
    y = 3 * intercept + 3 * u * v + 0.25 * s * t + 0.5 * noise
    frame = pd.DataFrame({"u": u, "v": v, "s": s, "t": t, "y": y, "q": subject})
    assert sorted(list_interactions(run_screen(frame, cluster="q", scale="raw"))) == [
        ["s", "t"],
        ["u", "v"],
    ]


def test_a_set_with_too_few_clusters_says_so(rng):
    plate = np.repeat(np.arange(4), 30)
    frame = pd.DataFrame({"a": plate % 2, "b": plate // 2, "plate": plate})
    (row,) = run_screen(
        frame.assign(y=rng.normal(size=120) + 3 * (plate == 3)), cluster="plate"
    ).interactions
    assert (row.too_sparse, row.p_value) == (True, None)
    assert "too few clusters" in row.summary


@pytest.fixture
def trial(rng):
    a, b = rng.integers(0, 2, (2, 600))
    time, limit = (
        np.ceil(20 * rng.exponential(size=600) / np.exp(1.4 * a * b - 0.6 * a)),
        rng.integers(5, 40, 600),
    )
    return pd.DataFrame(
        {"a": a, "b": b, "time": np.minimum(time, limit), "status": 1 * (time <= limit)}
    )


def test_a_hazard_ratio_agrees_with_statsmodels(trial):
    (row,) = run_screen(trial, response="time").interactions
    fit = smf.phreg("time ~ a * b", trial, status=trial.status, ties="efron").fit()
    assert (row.verdict, row.contrast.measure) == ("interaction", "hazard_ratio")
    assert np.log(row.contrast.estimate) == pytest.approx(fit.params[2], abs=1e-3)


def test_without_censoring_the_log_time_scale_is_least_squares_on_logs(trial):
    (row,) = run_screen(
        trial.assign(status=1), response="time", event="status", scale="log"
    ).interactions
    expected = smf.ols("np.log(time) ~ a * b", trial).fit().params["a:b"]
    assert np.log(row.contrast.estimate) == pytest.approx(expected, abs=2e-3)
