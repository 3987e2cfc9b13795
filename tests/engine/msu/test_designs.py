"""MSU under frequencies, weights, clusters, exposures and censoring."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from raid_engine import Table, analyze, msu
from raid_engine.compute.runtime import Runtime
from raid_engine.methods.dispatch import prepare_study
from raid_engine.msu.study_search import nominate_sets

COVARIATES = ["a", "b", "c", "d", "x"]
SPEC = {"method": "msu", "response": "y", "covariates": COVARIATES, "cluster": False}


def simulate_frame(row_count=600):
    """Every response depends on the parity of a, b and c."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(2, size=(row_count, 4)), columns=list("abcd"))
    parity = frame[["a", "b", "c"]].sum(axis=1) % 2
    years, time = rng.uniform(1, 30, row_count), rng.exponential(np.exp(2 * parity))
    follow_up = rng.uniform(1, 10, row_count)
    return frame.assign(
        x=np.where(rng.random(row_count) < 0.1, np.nan, rng.normal(size=row_count)),
        y=rng.random(row_count) < 0.2 + 0.6 * parity,
        copies=rng.geometric(0.3, row_count),
        weight=rng.uniform(0.2, 3, row_count),
        litter=rng.integers(60, size=row_count),
        years=years,
        cases=rng.poisson(years * (1 + parity)),
        time=np.minimum(time, follow_up),
        died=time < follow_up,
        successes=rng.binomial(6, 0.3 + 0.4 * parity),
        attempts=6,
    )


def assert_same_rows(actual, expected):
    assert [row.variables for row in actual] == [row.variables for row in expected]
    for row, other in zip(actual, expected, strict=True):
        assert (row.rows, row.msu.synergy.freedom) == (other.rows, other.msu.synergy.freedom)
        assert (row.p_value, row.msu.value, row.msu.synergy.bits) == pytest.approx(
            (other.p_value, other.msu.value, other.msu.synergy.bits), rel=1e-6, abs=1e-12
        )


@pytest.mark.parametrize("fields", [{}, {"response": None}, {"adjust_for": ["attempts", "died"]}])
@pytest.mark.parametrize("multiplier", [1, 1500])
def test_frequencies_match_the_expanded_rows(fields, multiplier):
    """With the multiplier, counts exceed the kernel's lookup tables."""
    frame = simulate_frame(80).eval("copies = copies * @multiplier")
    expanded = frame.loc[frame.index.repeat(frame.copies), [*COVARIATES, "y", "attempts", "died"]]
    actual = analyze(frame, SPEC | fields | {"frequency": "copies"})
    expected = analyze(expanded, SPEC | fields)
    assert_same_rows(actual.interactions, expected.interactions)
    assert (actual.bins, actual.pair_map) == (expected.bins, expected.pair_map)


def test_a_contingency_table_of_billions_gets_the_g_test_of_its_factors():
    counts = np.array([[5 * 10**8, 10**9], [5 * 10**8 + 60_000, 10**9]])
    frame = pd.DataFrame({"a": list("uuvv"), "b": list("pqpq"), "n": counts.ravel()})
    result = analyze(frame, {"method": "msu", "response": "n", "frequency": "n"})
    expected = stats.chi2_contingency(counts, correction=False, lambda_="log-likelihood")
    (row,) = result.interactions
    assert (row.p_value, row.rows) == (pytest.approx(expected.pvalue, rel=1e-3), counts.sum())
    assert "msu_reduction" in [note.code for note in result.notes]


def test_sampling_weights_enter_the_measure():
    frame = simulate_frame()
    row = analyze(frame, SPEC | {"sampling_weights": "weight"}).interactions[0]
    expected = msu.symmetrical_uncertainty(frame[["a", "b", "c", "y"]], weights=frame.weight)
    assert (row.msu.value, row.rows) == (pytest.approx(expected), len(frame))


@pytest.mark.parametrize(
    ("field", "fields"),
    [
        ("cluster", {"cluster": "litter"}),
        ("sampling_weights", {"sampling_weights": "weight", "frequency": "copies"}),
        ("exposure", {"response": "cases", "exposure": "years"}),
        ("event", {"response": "time", "event": "died"}),
        ("trials", {"response": "successes", "trials": "attempts"}),
    ],
)
def test_sets_are_ranked_and_nominated_where_significance_is_withheld(field, fields):
    frame = simulate_frame()
    result = analyze(frame, SPEC | fields)
    assert result.interactions[0].variables == ["a", "b", "c"]
    assert {(row.p_value, row.p_adjusted) for row in result.interactions} == {(None, None)}
    assert f"`{field}`" in result.msu.significance_withheld in result.summary
    assert (result.msu.significant, result.pair_map) == (0, None)
    study = prepare_study(Table.from_frame(frame), SPEC | fields | {"method": "screen"})
    assert nominate_sets(study, Runtime(), 3, 1) == [("a", "b", "c")]
