import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.stats.contingency_tables import Table2x2

from raid_engine import analyze
from raid_engine.verdict import screen
from tests.support.shared_data import get_shared_file


def simulate_trial(row_count=400, arms=("placebo", "drug")):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "arm": rng.choice(arms, row_count),
            "sex": rng.choice(["F", "M"], row_count),
            "site": rng.choice(["east", "north", "west"], row_count),
            "age": rng.uniform(20, 80, row_count),
        }
    )
    effect = (frame.arm == "drug") * (0.5 + (frame.sex == "F"))
    return frame.assign(y=effect + frame.age / 30 + rng.normal(size=row_count))


def screen_trial(frame, **fields):
    return analyze(frame, {"method": "screen", "response": "y", "treatment": "arm"} | fields)


def index_effects(result):
    return {(e.arm, e.variable, e.level): e for e in result.treatment_effects}


@pytest.mark.parametrize("adjust_for", [[], ["site", "age"]])
def test_mean_differences_match_least_squares_on_each_subgroup(adjust_for):
    frame = simulate_trial(900, ("placebo", "drug", "diet"))
    frame.loc[:9, "sex"] = None
    frame.loc[10:19, "arm"] = None
    effects = index_effects(screen_trial(frame, adjust_for=adjust_for))
    for arm in "drug", "diet":
        for sex in None, "F", "M":
            rows = frame[frame.arm.isin([arm, "placebo"]) & ((frame.sex == sex) | (sex is None))]
            formula = " + ".join(["y ~ treated", *adjust_for])
            fit = smf.ols(formula, rows.assign(treated=1 * (rows.arm == arm))).fit(cov_type="HC2")
            effect = effects[arm, sex and "sex", sex]
            assert (effect.rows, effect.measure) == (len(rows), "mean_difference")
            assert effect.estimate == pytest.approx(fit.params["treated"], abs=1e-6)
            # The critical value lies between the normal one and that of t on 100 df.
            assert 1.959 < np.ptp(effect.interval) / 2 / fit.bse["treated"] < 1.984


def test_odds_ratios_match_the_two_by_two_tables():
    frame = simulate_trial().assign(y=lambda f: 1 * (f.y > 2.2))
    frame.loc[(frame.site == "west") & (frame.arm == "drug"), "y"] = 0
    effects = index_effects(screen_trial(frame))
    for site, rows in frame.groupby("site"):
        counts = pd.crosstab(rows.arm, rows.y).loc[["placebo", "drug"]].to_numpy()
        effect, table = effects["drug", "site", site], Table2x2(counts + 0.5 * (site == "west"))
        assert [effect.control_events, effect.arm_events] == counts[:, 1].tolist()
        assert effect.continuity_corrected == (site == "west")
        assert np.log(effect.estimate) == pytest.approx(table.log_oddsratio, abs=0.01)
        half_width = np.ptp(np.log(effect.interval)) / 2
        assert half_width == pytest.approx(1.96 * table.log_oddsratio_se, rel=0.05)


def test_count_ordinal_and_nominal_responses():
    frame = simulate_trial()
    counts = frame.assign(y=np.random.default_rng(1).poisson(np.exp(frame.y / 2)))
    overall = screen_trial(counts, types={"y": "count"}).treatment_effects[0]
    means = counts.groupby("arm").y.mean()
    assert overall.estimate == pytest.approx(means["drug"] / means["placebo"], rel=1e-3)

    grades = frame.assign(y=np.digitize(frame.y, [1.5, 2.5]))
    overall = screen_trial(grades, types={"y": "ordinal"}).treatment_effects[0]
    assert (overall.measure, overall.outcome) == ("odds_ratio", "a higher y")
    assert overall.interval[0] > 1

    effects = screen_trial(grades, types={"y": "nominal"}).treatment_effects
    for grade, effect in enumerate(e for e in effects if e.variable is None):
        table = pd.crosstab(grades.arm, grades.y == grade).loc[["placebo", "drug"]]
        assert effect.outcome == f"y being {grade}"
        assert effect.estimate == pytest.approx(Table2x2(table.to_numpy()).oddsratio, rel=0.01)


def test_subgroup_without_controls_is_listed_with_no_estimate():
    frame = simulate_trial()
    frame.loc[frame.site == "west", "arm"] = "drug"
    effect = index_effects(screen_trial(frame))["drug", "site", "west"]
    assert (effect.estimate, effect.interval, effect.control_rows) == (None, None, 0)


@pytest.mark.parametrize("row_count", [400, 60_000])
def test_every_treatment_pair_has_an_adjusted_p_value(row_count):
    frame = simulate_trial(row_count)
    frame["visits"] = np.random.default_rng(1).choice([0, 1.5, 4, 9], row_count)
    result = screen_trial(frame, max_results=1, cut_points={"age": [40, 65]})
    rows = {frozenset(row.variables): row for row in result.interactions}
    assert all("arm" in names for names in rows)
    assert all(0 < rows[frozenset(["arm", name])].p_adjusted <= 1 for name in ["site", "age"])
    assert rows[frozenset(["arm", "sex"])].contrast.comparisons[0].baseline == "placebo"
    levels = (
        pd.DataFrame(map(dict, result.treatment_effects)).groupby("variable")["level"].agg(list)
    )
    assert levels["visits"] == ["0", "1.5", "4", "9"]
    assert levels["age"][::2] == ["at most 40", "above 65"]
    assert result.treatment_effects[0].rows == row_count


def test_subgroups_are_limited_to_the_named_and_the_strongest_covariates(monkeypatch):
    monkeypatch.setattr(screen, "MAX_SUBGROUP_COVARIATES", 2)
    result = screen_trial(simulate_trial(), sets=[["arm", "site"]])
    assert {effect.variable for effect in result.treatment_effects} == {None, "sex", "site"}
    assert "subgroups_limited" in [note.code for note in result.notes]


def test_named_sets_get_a_contrast_whatever_their_verdict():
    sets = [["sex", "site"], ["arm", "sex", "site", "age"]]
    frame = simulate_trial()
    result = analyze(frame, {"method": "screen", "response": "y", "sets": sets})
    rows = [row for row in result.interactions if row.variables in sets]
    assert [row.verdict in ("none", "main_effects") for row in rows] == [True, True]
    assert sorted(len(row.contrast.comparisons) for row in rows) == [2, 4]


def test_hazard_ratios_match_cox_regression_on_each_subgroup():
    frame, rng = simulate_trial(), np.random.default_rng(1)
    times, limits = rng.exponential(np.exp(frame.y / 3)), rng.uniform(0, 8, len(frame))
    frame = frame.assign(y=np.minimum(times, limits).round(1) + 0.1, status=1 * (times < limits))
    effects = index_effects(screen_trial(frame, event="status"))
    for sex, rows in frame.groupby("sex"):
        is_drug, effect = rows.arm == "drug", effects["drug", "sex", sex]
        fit = PHReg(rows.y, 1.0 * is_drug.to_frame(), rows.status, ties="efron").fit()
        assert (effect.measure, effect.arm_events) == ("hazard_ratio", rows.status[is_drug].sum())
        assert np.log(effect.estimate) == pytest.approx(fit.params[0], abs=1e-3)
        assert np.log(effect.interval) == pytest.approx(fit.conf_int()[0], abs=0.03)


def test_frequencies_give_the_effects_of_the_expanded_rows():
    frame = simulate_trial().assign(y=lambda f: 1 * (f.y > 2.2)).drop(columns="age")
    collapsed = frame.value_counts().reset_index()
    expected = index_effects(screen_trial(frame))
    for key, effect in index_effects(screen_trial(collapsed, frequency="count")).items():
        assert effect.rows == expected[key].rows
        assert effect.interval == pytest.approx(expected[key].interval, rel=1e-4)


def test_replicated_rows_in_clusters_keep_the_intervals_of_their_units():
    frame = simulate_trial(120)
    replicated = frame.loc[frame.index.repeat(4)].rename_axis("unit").reset_index()
    expected = index_effects(screen_trial(frame))
    for key, effect in index_effects(screen_trial(replicated, cluster="unit")).items():
        assert np.ptp(effect.interval) == pytest.approx(np.ptp(expected[key].interval), rel=0.05)


def test_the_raw_scale_compares_rates_and_not_counts():
    frame, rng = simulate_trial(), np.random.default_rng(1)
    frame["years"] = rng.uniform(1, 2, len(frame)) * np.where(frame.arm == "drug", 10, 1)
    frame["y"] = rng.poisson(2 * frame.years)
    result = screen_trial(frame, exposure="years", scale="raw", sets=[["arm", "age"]])
    rates = (frame.y / frame.years).groupby(frame.arm).mean()
    assert result.treatment_effects[0].estimate == pytest.approx(rates["drug"] - rates["placebo"])
    row = next(row for row in result.interactions if row.variables == ["arm", "age"])
    assert row.curves.quantity == "rate"
    assert np.abs(row.contrast.effects).max() < 1  # the counts differ by 27


def test_indomethacin_trial_has_no_modifier_and_an_estimate_in_every_subgroup():
    result = analyze(
        pd.read_csv(get_shared_file("real/indo_rct.csv")),
        {"method": "screen", "response": "outcome", "treatment": "rx"},
    )
    overall = result.treatment_effects[0]
    assert (overall.arm_events, overall.arm_rows) == (27, 295)
    assert (overall.control_events, overall.control_rows) == (52, 307)
    assert all(effect.estimate for effect in result.treatment_effects)
    assert {row.verdict for row in result.interactions} <= {"none", "main_effects"}
