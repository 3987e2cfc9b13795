"""Monte Carlo errors, borderline flags and the `not_converged` note in a whole result."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.scenarios import simulate_table4
from raid_engine import analyze, execute
from raid_engine.flat import interactions_frame
from raid_engine.formatting import format_set
from raid_engine.methods.raid_flags import is_borderline
from raid_engine.methods.raid_precision import MAX_MCSE
from raid_engine.report import render_report
from raid_engine.result.columns import format_headline_table
from raid_engine.result.partition import Predictive, Rule
from raid_engine.spec import Spec
from tests.engine.methods.test_raid import EXAMPLES, SHORT_SAMPLER, find_row, get_note_codes

FRAME = simulate_table4(np.random.default_rng(0), "f1", rows=200)
SPEC = {"method": "raid", "response": "y", "max_order": 2, "rules": {"per_subgroup": 0}}
BANNER = 'class="caution"><b>The sampler did not converge.'


@pytest.mark.parametrize(
    ("probability", "p_value", "expected"),
    [
        (0.53, 0.002, True),
        (0.47, 0.002, True),
        (0.55, 0.002, False),
        (0.45, 0.002, False),
        (0.9, 0.009, True),
        (0.9, 0.011, True),
        (0.5, 0.3, False),
    ],
)
def test_flag_is_borderline_within_two_errors_of_a_threshold(probability, p_value, expected):
    test = Predictive(p_value=p_value, p_value_mcse=0.001, log_bayes_factor=0, cells=[])
    assert is_borderline(Rule(probability=probability, mcse=0.02), test, Spec(**SPEC)) == expected


def test_set_just_below_the_threshold_is_tested_and_shown_as_borderline():
    spec = SPEC | {"sampler": SHORT_SAMPLER}
    rule = find_row(analyze(FRAME, spec), "X2", "X3").rule
    assert rule.mcse > 0
    result = analyze(FRAME, spec | {"rules": {"min_probability": rule.probability + rule.mcse}})
    row = find_row(result, "X2", "X3")
    assert (row.flagged, row.borderline) == (False, True)
    record = interactions_frame(result).iloc[result.interactions.index(row)]
    assert (record["borderline"], record["rule_mcse"]) == (True, rule.mcse)
    assert {"Borderline", "MCSE"} <= set(format_headline_table(result.interactions)[0])
    assert "Borderline" in render_report(result)


def test_errors_match_the_spread_between_seeds():
    spec = SPEC | {"sets": [["X1", "X3"]], "sampler": {"burn_in": 200, "draws": 100, "thin": 3}}
    rows = [find_row(analyze(FRAME, spec | {"seed": seed}), "X1", "X3") for seed in range(24)]
    for pairs in (
        [(row.rule.probability, row.rule.mcse) for row in rows],
        [(row.predictive.cells[0].mean, row.predictive.cells[0].mcse.mean) for row in rows],
    ):
        estimates, errors = np.transpose(pairs)
        assert 0.6 < estimates.std(ddof=1) / np.sqrt(np.mean(errors**2)) < 1.5


@pytest.mark.parametrize("method", ["raid", "discover"])
def test_note_and_banner_name_the_least_precise_figure(method):
    spec = {"method": method, "response": "response", "sampler": {"burn_in": 50, "draws": 20}}
    result = analyze(pd.read_csv(EXAMPLES / "trial.csv"), spec)
    worst = max((row for row in result.interactions if row.rule), key=lambda row: row.rule.mcse)
    (note,) = (note for note in result.notes if note.code == "not_converged")
    assert (
        f"rule probability of {format_set(worst.variables)} ({worst.rule.mcse:.3f})" in note.message
    )
    assert "`sampler.thin`" in note.message
    assert format_set(worst.variables) in render_report(result).split(BANNER)[1].split("</p>")[0]


def test_unconverged_chains_with_precise_figures_get_no_note():
    # The only pair is nominated in every draw, and 40 draws cannot meet the criteria.
    sampler = {"burn_in": 300, "draws": 10, "thin": 5}
    result = analyze(FRAME.drop(columns="X3"), SPEC | {"sampler": sampler})
    assert not result.diagnostics.converged and result.diagnostics.max_mcse <= MAX_MCSE
    assert "not_converged" not in get_note_codes(result) and BANNER not in render_report(result)


def test_prediction_has_a_note_only_for_its_own_imprecise_rows():
    cube = pd.DataFrame(np.random.default_rng(0).uniform(size=(600, 4))).add_prefix("x")
    prior, sampler = {"k0": 0.01, "kappa0": 0.01}, {"burn_in": 20, "draws": 10}
    fit = execute(cube, SPEC | {"response": "x0", "prior": prior, "sampler": sampler})
    assert "not_converged" in get_note_codes(fit.result)
    marginal = analyze(cube, {"method": "predict", "rows": [{}]}, source=fit)
    assert "not_converged" not in get_note_codes(marginal)
    rows = cube.head(30).drop(columns="x0").to_dict("records")
    result = analyze(cube, {"method": "predict", "rows": rows}, source=fit)
    worst = np.argmax([row.mcse.distribution for row in result.predictions.rows])
    assert f"seed: the prediction for `rows[{worst}]`" in result.notes[-1].message
