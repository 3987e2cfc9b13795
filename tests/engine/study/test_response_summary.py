import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.duration.survfunc import SurvfuncRight

from raid_engine.result.response import Observed
from raid_engine.study.observations import Observations
from raid_engine.study.response_summary import summarize_cells, summarize_response
from tests.support.variables import make_categorical, make_numeric


def summarize(data, is_categorical=False):
    response = (make_categorical if is_categorical else make_numeric)("y", data.y)
    return Observed(**summarize_response(response, data))


def simulate_survival(seed, row_count=150):
    """Whole-number times with ties. No entry equals an event time."""
    rng = np.random.default_rng(seed)
    entry = rng.integers(0, 6, row_count) * (rng.random(row_count) < 0.6) + 0.5
    y = np.ceil(entry + rng.exponential(9, row_count))
    return {"y": y, "event": rng.random(row_count) < 0.7, "entry": entry}


@pytest.mark.parametrize("design", ["numeric", "categorical", "censored", "exposure", "clustered"])
def test_frequencies_match_expanded_rows(design):
    rng = np.random.default_rng(1)
    y = rng.integers(0, 4, 150) * 1.0
    fields = {
        "numeric": {"y": rng.normal(size=150)},
        "categorical": {"y": y, "sampling_weight": rng.uniform(0.5, 1.5, 150)},
        "censored": simulate_survival(0),
        "exposure": {"y": y, "offset": rng.normal(size=150)},
        "clustered": {"y": y, "cluster": rng.integers(0, 9, 150)},
    }[design]
    frequency = rng.integers(0, 5, 150)
    expanded = Observations(**fields).select_rows(np.repeat(np.arange(150), frequency))
    weighted = Observations(**fields, frequency_weight=frequency * 1.0)
    actual, expected = (summarize(d, design == "categorical") for d in (weighted, expanded))
    assert actual.count == frequency.sum()
    assert flatten_values(actual.model_dump()) == pytest.approx(
        flatten_values(expected.model_dump())
    )


def flatten_values(value):
    if isinstance(value, dict | list):
        members = value.values() if isinstance(value, dict) else value
        return [leaf for member in members for leaf in flatten_values(member)]
    return [value]


@pytest.mark.parametrize("seed", range(5))
def test_kaplan_meier_matches_statsmodels_with_ties_and_delayed_entry(seed):
    fields = simulate_survival(seed)
    summary = summarize(Observations(**fields))
    expected = SurvfuncRight(fields["y"], fields["event"], entry=fields["entry"])
    curve, steps = summary.curve, slice(1, len(expected.surv_times) + 1)
    assert curve.times[steps] == expected.surv_times.tolist()
    assert curve.survival[steps] == pytest.approx(expected.surv_prob, abs=1e-6)
    survival, error = expected.surv_prob[:-1], expected.surv_prob_se[:-1]
    exponent = np.exp(-1.959964 * error / survival / np.log(survival))
    assert curve.lower[steps][:-1] == pytest.approx(survival**exponent, abs=1e-6)
    assert curve.upper[steps][:-1] == pytest.approx(survival ** (1 / exponent), abs=1e-6)
    assert curve.median == expected.quantile(0.5)
    assert (summary.events, summary.mean) == (fields["event"].sum(), None)
    for time, count in ((entry.time, entry.count) for entry in curve.at_risk):
        assert count == np.sum((fields["entry"] <= time) & (time <= fields["y"]))


def test_cells_share_risk_times_and_have_bounded_curves():
    rng = np.random.default_rng(0)
    group = rng.integers(0, 2, 5000)
    data = Observations(rng.random(5000) * (10 + 90 * group), event=rng.random(5000) < 0.9)
    cells = summarize_cells(make_numeric("y", data.y), data, [make_categorical("g", group)])
    for cell in cells:
        assert [entry.time for entry in cell.curve.at_risk] == [0, 20, 40, 60, 80]
        assert len(cell.curve.times) <= 102 and max(-np.diff(cell.curve.survival)) < 0.05


def test_copies_within_a_cluster_do_not_narrow_the_survival_band():
    data = Observations(**simulate_survival(2, 400), cluster=np.arange(400))
    copied = summarize(data.select_rows(np.repeat(np.arange(400), 4))).curve
    independent = summarize(Observations(**simulate_survival(2, 400))).curve
    assert copied.lower[:20] == pytest.approx(independent.lower[:20], abs=0.003)


def test_balanced_clusters_give_the_t_interval_of_their_means():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(8, 1)) + rng.normal(size=(8, 5))
    precision = summarize(Observations(y.ravel(), cluster=np.repeat(np.arange(8), 5))).precision
    expected = sm.OLS(y.mean(axis=1), np.ones(8)).fit()
    assert (precision.clusters, precision.degrees_of_freedom) == (8, pytest.approx(7))
    assert precision.standard_error == pytest.approx(expected.bse[0])
    half_width = 1.959964 * y.std(ddof=1) / np.sqrt(precision.effective_count)
    assert 2 * half_width == pytest.approx(np.ptp(expected.conf_int()))


def test_precision_is_null_for_independent_rows_and_empty_for_one_cluster():
    y = np.arange(6.0)
    assert summarize(Observations(y)).precision is None
    precision = summarize(Observations(y, cluster=np.zeros(6, int))).precision
    assert (precision.clusters, precision.effective_count) == (1, None)


def test_rate_is_total_count_over_total_exposure():
    summary = summarize(Observations(np.array([1.0, 4, 7]), offset=np.log([2.0, 8, 20])))
    assert (summary.exposure, summary.rate) == pytest.approx((30, 0.4))


def test_order_statistics_of_a_contingency_table_scale_ranks_to_its_cells():
    data = Observations(np.array([10.0, 50, 20, 20]), is_contingency_table=True)
    actual = data.select_order_statistics(np.array([4.0, 3, 2, 1]), np.array([0, 60, 99]))
    assert actual.tolist() == [1, 3, 4]


def test_the_band_is_zero_after_a_first_risk_set_with_no_survivor():
    fields = simulate_survival(0)
    fields["entry"][0], fields["y"][0], fields["event"][0] = 0, 0.25, True
    curve = summarize(Observations(**fields, cluster=np.arange(150) // 5)).curve
    assert curve.lower == curve.upper == [1] + [0] * (len(curve.times) - 1)
