"""The response's scale, and small experiments."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit
from statsmodels.stats.anova import anova_lm

from benchmarks.scale_scenarios import draw_latent, simulate_factorial
from benchmarks.scenarios import build_frame
from raid_engine import InputError
from tests.support.screening import find_row, list_interactions, run_screen

TRANSFORMS = {
    "percent change": lambda z: 100 * (np.exp(0.4 * z) - 1),
    "one negative cell": lambda z: np.where(z == z.min(), -1e-3, np.exp(0.4 * z)),
    "ceiling": lambda z: np.minimum(z, np.quantile(z, 0.85)),
    "percentage": lambda z: 100 * expit(z),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_a_transformation_neither_makes_nor_removes_an_interaction(rng, transform):
    x, latent = draw_latent(rng, 800)
    result = run_screen(build_frame(x, transform(latent + 0.6 * x[3] * x[4])))
    assert list_interactions(result) == [["X4", "X5"]]
    row = find_row(result, "X1", "X2")
    assert (row.verdict, row.scale) == ("scale_dependent", "raw")
    assert "raw" in row.scales


@pytest.fixture
def additive_risks(rng):
    a, b = rng.integers(0, 2, (2, 20_000))
    return pd.DataFrame({"a": a, "b": b, "y": 1 * (rng.random(20_000) < 0.05 + 0.15 * (a + b))})


def test_additive_risks_interact_only_on_a_chosen_ratio_scale(additive_risks):
    result = run_screen(additive_risks)
    assert (result.interactions[0].verdict, result.interactions[0].scale) == (
        "scale_dependent",
        "logit",
    )
    assert result.summary.startswith("Found 1 scale-dependent interaction for y: a × b.")
    assert "as odds, but not clearly in its own units" in result.interactions[0].summary
    assert list_interactions(run_screen(additive_risks, scale="raw")) == []
    result = run_screen(additive_risks, scale="log")
    assert (list_interactions(result), result.coverage.scales) == ([["a", "b"]], ["log"])
    assert result.interactions[0].contrast.measure == "mean_ratio"


def test_the_additive_contrast_and_reri_are_the_textbook_ones(additive_risks):
    cells = additive_risks.groupby(["a", "b"]).y
    risks, variances = cells.mean().to_numpy(), (cells.var() / cells.size()).to_numpy()
    additive = run_screen(additive_risks).interactions[0].contrast.additive
    # So long a table is fitted in single precision.
    assert additive.estimate == pytest.approx(risks @ [1, -1, -1, 1], abs=1e-5)
    assert np.ptp(additive.interval) == pytest.approx(2 * 1.96 * np.sqrt(variances.sum()), rel=1e-3)
    assert additive.reri == pytest.approx(additive.estimate / risks[0], abs=5e-3)
    gradient = np.array([(risks[1] + risks[2] - risks[3]) / risks[0], -1, -1, 1]) / risks[0]
    assert np.ptp(additive.reri_interval) == pytest.approx(
        2 * 1.96 * np.sqrt(gradient**2 @ variances), rel=5e-3
    )
    assert additive.ratio_of_risk_ratios == pytest.approx(
        np.prod(risks ** [1, -1, -1, 1]), rel=5e-3
    )


def test_a_bliss_null_is_the_log_scale(rng):
    a, b = rng.integers(0, 4, (2, 200))
    frame = pd.DataFrame({"a": a, "b": b, "y": 0.6**a * 0.7**b * rng.lognormal(0, 0.1, 200)})
    assert list_interactions(run_screen(frame, scale="raw")) == [["a", "b"]]
    assert list_interactions(run_screen(frame, scale="log")) == []


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"scale": "logit"}, "does not suit the continuous response 'y'"),
        ({"scale": "log"}, "needs a response of at least 0"),
        ({"scale": "raw", "method": "msu"}, "method 'msu' has none"),
    ],
)
def test_an_unsuitable_scale_is_refused(rng, spec, message):
    with pytest.raises(InputError, match=message):
        run_screen(build_frame(*draw_latent(rng, 50)), **spec)


def test_a_balanced_factorial_has_nearly_the_p_values_of_anova(rng):
    ratios = []
    for _ in range(20):
        frame = simulate_factorial(rng, (3, 3), 36, effect=3)
        expected = anova_lm(smf.ols("y ~ X1 * X2", frame).fit()).loc["X1:X2", "PR(>F)"]
        ratios.append(run_screen(frame).interactions[0].p_value / expected)
    assert 1 <= np.median(ratios) < 1.5


def test_large_effects_in_a_half_fraction_do_not_mask_each_other(rng):
    frame = pd.DataFrame(itertools.product([-1, 1], repeat=4), columns=list("abcd"))
    frame["e"] = frame.prod(axis=1)
    frame["y"] = 4 * frame.a + 5 * frame.a * frame.b - 5 * frame.c * frame.d + rng.normal(size=16)
    result = run_screen(frame, scale="raw")
    assert sorted(list_interactions(result)) == [["a", "b"], ["c", "d"]]
    assert [main.variable for main in result.main_effects] == ["a"]


def test_numeric_codes_hide_no_interaction(rng):
    code, arm = rng.integers([[1], [0]], [[9], [2]], (2, 400))
    frame = pd.DataFrame({"code": code, "arm": arm, "age": rng.normal(size=400)})
    # This pattern over the codes is orthogonal to every polynomial up to degree 6.
    pattern = np.array([0, -1, 7, -21, 35, -35, 21, -7, 1]) / 35
    result = run_screen(frame.assign(y=2 * pattern[code] * (arm - 0.5) + rng.normal(size=400)))
    assert list_interactions(result) == [["code", "arm"]]
    assert len(result.interactions[0].observed) == 16


def test_a_perfect_predictor_leads_the_main_effects(rng):
    frame = pd.DataFrame(
        {"sign": rng.integers(0, 2, 300), "a": rng.random(300), "b": rng.random(300)}
    )
    assert run_screen(frame.assign(y=frame.sign)).main_effects[0].variable == "sign"


def test_the_summary_counts_only_the_sets_that_were_asked_about(rng):
    result = run_screen(build_frame(*draw_latent(rng)), involving=["X4"], alpha=1e-6)
    assert "in 5 pairs and 10 triples of covariates" in result.summary


def test_the_detectable_effect_is_found_about_four_times_in_five(rng):
    def draw_frame(effect):
        x = rng.choice([-1, 1], (3, 150))
        return build_frame(x, effect * x[0] * x[1] + rng.normal(size=150))

    size = run_screen(draw_frame(0)).coverage.detectable_effect_size
    results = (run_screen(draw_frame(np.sqrt(size / (1 - size))), max_order=2) for _ in range(60))
    # 60 draws at 0.8 lie in this range 998 times in 1,000.
    assert 38 <= sum(find_row(r, "X1", "X2").p_adjusted <= 0.05 for r in results) <= 57


def test_a_spread_that_rivals_the_mean_is_described_on_the_scale_that_models_it():
    """The mean has the least p-value, on the raw scale; given the spread it is the weaker."""
    rng = np.random.default_rng(3)
    a, b, c = rng.normal(size=(3, 600))
    y = np.exp(0.5 * (c + 0.25 * a * b + np.exp(0.25 * a * b) * rng.normal(size=600)))
    row = find_row(run_screen(pd.DataFrame({"a": a, "b": b, "c": c, "y": y})), "a", "b")
    assert (row.affects, row.contrast.measure) == (["mean", "spread"], "sd_ratio")
    assert row.effect_size > 0
