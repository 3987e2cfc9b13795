import numpy as np
import pytest

from benchmarks.scenarios import simulate_table4
from raid_engine import analyze, execute
from raid_engine.methods import discover

SPEC = {"response": "y", "sampler": {"chains": 2, "burn_in": 100, "draws": 100}}


@pytest.fixture(scope="module")
def frame():
    return simulate_table4(np.random.default_rng(0), "f1", wide=True)


@pytest.fixture(scope="module")
def outcome(frame):
    return execute(frame, SPEC)


def test_the_leading_row_has_every_stages_findings(outcome):
    result, draws = outcome
    row = result.interactions[0]
    assert (result.method, row.variables, row.verdict) == ("discover", ["X1", "X2"], "interaction")
    assert row.flagged
    assert row.rule.probability > 0.5
    assert row.msu.gain is not None
    observed = [cell.mean for cell in row.observed]
    assert observed == pytest.approx([4, 0, 2, 0], abs=0.3)
    assert [cell.mean for cell in row.predictive.cells] == pytest.approx(observed, abs=0.4)
    assert draws.num_rows == 200


def test_raid_is_given_the_covariates_that_matter(outcome):
    fitted = outcome.result.diagnostics.covariates
    assert {"X1", "X2"} < set(fitted)
    assert len(fitted) < 6
    assert [n.columns for n in outcome.result.notes if n.code == "covariates_narrowed"] == [fitted]


def test_the_verdicts_are_the_screens(frame, outcome):
    screened = analyze(frame, {"response": "y", "method": "screen"})
    discovered_row, screened_row = outcome.result.interactions[0], screened.interactions[0]
    assert (
        discovered_row.model_copy(
            update=dict.fromkeys(["flagged", "borderline", "rule", "predictive", "msu"])
        )
        == screened_row
    )


def test_a_pair_flagged_for_a_main_effect_says_so():
    frame = simulate_table4(np.random.default_rng(0), "f0")
    result = analyze(frame.assign(y=frame.y + 3 * frame.X1), SPEC)
    flagged = [row for row in result.interactions if row.flagged]
    assert {row.verdict for row in flagged} == {"main_effects"}
    assert result.summary.startswith("No interaction was found")


def test_a_long_table_is_subsampled_for_raid_alone(frame, monkeypatch):
    monkeypatch.setattr(discover, "DISCOVER_ROWS", 200)
    result = analyze(frame, SPEC)
    assert (result.diagnostics.rows, result.rows_used, result.interactions[0].rows) == (
        200,
        500,
        500,
    )
    assert "rows_subsampled" in [note.code for note in result.notes]


def test_named_sets_get_a_predictive_test(frame):
    result = analyze(frame, SPEC | {"sets": [["X9", "X7"]], "max_results": 1})
    (row,) = (row for row in result.interactions if row.variables == ["X7", "X9"])
    assert row.verdict == "none"
    assert len(row.predictive.cells) == 4


def test_a_block_is_fitted_whole_or_not_at_all(frame):
    result = analyze(
        frame, SPEC | {"prior": {"blocks": [["X7", "X8"], ["X9", "X10"]]}, "sets": [["X1", "X7"]]}
    )
    fitted = set(result.diagnostics.covariates)
    assert {"X7", "X8"} <= fitted
    assert len(fitted & {"X9", "X10"}) != 1


def test_predict_reads_its_draws(frame, outcome):
    spec = {"method": "predict", "rows": [{"X1": 0, "X2": 0}]}
    (row,) = analyze(frame, spec, source=outcome).predictions.rows
    assert row.mean == pytest.approx(4, abs=0.4)
