import numpy as np
import pytest

from benchmarks.scenarios import simulate_table4
from raid_engine import InputError, analyze, execute
from tests.engine.methods.test_raid import SHORT_SAMPLER, find_row


@pytest.fixture(scope="module")
def frame():
    frame = simulate_table4(np.random.default_rng(0), "f1")
    return frame.assign(y=np.where(frame.index % 50 == 0, np.nan, 100 + 10 * frame["y"]))


@pytest.fixture(scope="module")
def fit(frame):
    return execute(frame, {"method": "raid", "response": "y", "sampler": SHORT_SAMPLER})


def run_predict(frame, fit, rows, **spec):
    return analyze(frame, {"method": "predict", "rows": rows, **spec}, source=fit)


def test_prediction_at_cell_covariates_matches_the_cell(frame, fit):
    mode = int(frame.dropna()["X3"].mode()[0])
    (row,) = run_predict(frame, fit, [{"X1": 0, "X2": "0", "X3": mode}]).predictions.rows
    cell = find_row(fit.result, "X1", "X2").predictive.cells[0]
    assert row.quantiles == pytest.approx(cell.quantiles)
    assert row.density == pytest.approx(cell.density, abs=1e-6)


def test_omitted_covariates_are_marginalized(frame, fit):
    marginal, conditional = run_predict(frame, fit, [{}, {"X2": 0, "X1": None}]).predictions.rows
    assert (marginal.mean, marginal.sd) == pytest.approx(
        (frame["y"].mean(), frame["y"].std()), abs=0.5
    )
    assert conditional.mean == pytest.approx(frame.query("X2 == 0")["y"].mean(), abs=1)


def test_filled_spec_reproduces_predictions(frame, fit):
    result = run_predict(frame, fit, [{"X1": 1}])
    assert analyze(frame, result.spec, source=fit).predictions == result.predictions


def test_source_can_be_a_discover_run_on_a_covariate_subset():
    wide = simulate_table4(np.random.default_rng(0), "f1", wide=True)
    fit = execute(wide, {"response": "y", "sampler": SHORT_SAMPLER})
    full_record = dict.fromkeys(wide.columns[:-1], 0)
    result = run_predict(wide, fit, [full_record])
    assert result.predictions.rows[0].mean == pytest.approx(4, abs=0.4)
    assert "unused_covariate" in {note.code for note in result.notes}


@pytest.mark.parametrize(
    ("rows", "spec", "message"),
    [
        ([{"x1": 0}], {}, "did you mean 'X1'"),
        ([{"X1": 7}], {}, "7"),
        ([{"X1": 0}], {"prior": {"M": 2}}, "takes `prior` from its run"),
    ],
)
def test_invalid_request_error_names_the_cause(frame, fit, rows, spec, message):
    with pytest.raises(InputError, match=message):
        run_predict(frame, fit, rows, **spec)


def test_source_run_must_use_the_same_table(frame, fit):
    with pytest.raises(InputError, match="needs a finished run"):
        run_predict(frame, None, [{}])
    with pytest.raises(InputError, match="another table"):
        run_predict(frame.assign(y=frame["y"] + 1), fit, [{}])
