"""The RAID methods under each study design: honoured, skipped or refused."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from raid_engine import InputError, Table, analyze, execute
from raid_engine.methods.dispatch import prepare_study
from raid_engine.methods.partition_sample import build_partition_response

SAMPLER = {"chains": 2, "burn_in": 200, "draws": 100, "thin": 2}
SPEC = {"method": "raid", "covariates": ["arm", "gene"], "cluster": False, "sampler": SAMPLER}
CELLS = [{"arm": arm, "gene": gene} for arm in ("drug", "placebo") for gene in ("mutant", "wild")]
SURVIVAL = {"response": "time", "event": "died"}
EXPOSURE = {"response": "cases", "exposure": "years"}
TRIALS = {"response": "successes", "trials": "attempts"}


@pytest.fixture(scope="module")
def frame():
    """Only the first of `CELLS` differs. Its follow-up is also shorter."""
    rng, row_count = np.random.default_rng(0), 800
    cells = pd.DataFrame(CELLS * (row_count // 4))
    effect = np.arange(row_count) % 4 == 0
    time = rng.lognormal(1 + effect, 0.5)
    follow_up = rng.uniform(0, np.where(effect, 10, 14))
    years = rng.uniform(10, np.where(effect, 100, 400))
    attempts = rng.integers(1, 6, row_count)
    return cells.assign(
        y=rng.normal(3 * effect),
        time=np.minimum(time, follow_up),
        died=time < follow_up,
        start=np.minimum(time, follow_up) * rng.random(row_count),
        years=years,
        cases=rng.poisson(years * np.where(effect, 0.2, 0.05)),
        attempts=attempts,
        successes=rng.binomial(attempts, np.where(effect, 0.8, 0.2)),
        litter=rng.integers(80, size=row_count),
        weight=rng.uniform(0.5, 2, row_count),
    )


def predict_rows(frame, source, rows=CELLS):
    return analyze(frame, {"method": "predict", "rows": rows}, source=source).predictions.rows


def get_predictive_cells(result):
    """Return the leading set's cells in the order of `CELLS`."""
    return sorted(result.interactions[0].predictive.cells, key=lambda cell: cell.levels)


def get_note(result, code):
    (note,) = (note for note in result.notes if note.code == code)
    return note


UNSUPPORTED_DESIGNS = {
    "cluster": {"response": "y", "cluster": "litter"},
    "sampling_weights": {"response": "y", "sampling_weights": "weight"},
    "entry": SURVIVAL | {"entry": "start"},
}


@pytest.mark.parametrize("method", ["raid", "sensitivity"])
@pytest.mark.parametrize("field", UNSUPPORTED_DESIGNS)
def test_a_method_alone_refuses_an_unsupported_field_at_submission(frame, field, method):
    spec = SPEC | UNSUPPORTED_DESIGNS[field] | {"method": method}
    with pytest.raises(InputError, match=f"cannot honour `{field}`.*use 'discover'") as error:
        prepare_study(Table.from_frame(frame), spec)
    assert error.value.code == "unsupported_design"


@pytest.mark.parametrize("field", UNSUPPORTED_DESIGNS)
def test_discover_skips_raid_under_an_unsupported_field(frame, field):
    result, draws = execute(frame, SPEC | UNSUPPORTED_DESIGNS[field] | {"method": "discover"})
    assert f"`{field}`" in get_note(result, "stage_skipped").message
    assert (draws, result.subgroups, result.diagnostics) == (None, None, None)
    assert result.interactions[0].p_adjusted < 0.01 and result.interactions[0].msu.value > 0
    with pytest.raises(InputError, match=f"no draws.*`{field}`"):
        prepare_study(Table.from_frame(frame), {"method": "predict", "rows": CELLS}, result.spec)


def test_frequencies_give_the_draws_of_the_expanded_rows(frame):
    expanded = frame.loc[frame.index.repeat(frame.attempts)]
    actual = execute(frame, SPEC | {"response": "y", "frequency": "attempts"})
    expected = execute(expanded, SPEC | {"response": "y"})
    assert actual.draws.equals(expected.draws)
    assert actual.result.interactions == expected.result.interactions
    assert predict_rows(frame, actual) == predict_rows(expanded, expected)


@pytest.mark.parametrize("method", ["raid", "discover"])
def test_trials_predict_the_success_probability(frame, method):
    outcome = execute(frame, SPEC | TRIALS | {"method": method})
    assert outcome.result.diagnostics.rows == frame.attempts.sum()
    assert get_note(outcome.result, "independent_trials")
    actual = [row.probabilities["success"] for row in predict_rows(frame, outcome)]
    assert actual == pytest.approx([0.8, 0.2, 0.2, 0.2], abs=0.06)


def test_billions_of_trials_are_refused_by_raid_and_subsampled_by_discover():
    risks = np.array([0.004, 0.001, 0.001, 0.001])
    cells = pd.DataFrame(CELLS).assign(attempts=10**9, successes=(risks * 10**9).astype(int))
    with pytest.raises(InputError, match="`trials` gives 4,000,000,000, and the limit is 200,000"):
        prepare_study(Table.from_frame(cells), SPEC | TRIALS)
    outcome = execute(cells, SPEC | TRIALS | {"method": "discover"})
    assert "oversampled" in get_note(outcome.result, "rows_subsampled").message
    actual = [row.probabilities["success"] for row in predict_rows(cells, outcome)]
    assert actual == pytest.approx(risks, rel=0.1)


@pytest.mark.parametrize("method", ["raid", "discover"])
def test_exposure_predicts_rates_and_counts(frame, method):
    outcome = execute(frame, SPEC | EXPOSURE | {"method": method})
    cells = get_predictive_cells(outcome.result)
    assert [cell.rate for cell in cells] == pytest.approx([0.2, 0.05, 0.05, 0.05], rel=0.1)
    given, default = predict_rows(frame, outcome, [CELLS[0] | {"years": 1000}, CELLS[0]])
    assert (given.mean, default.exposure) == pytest.approx(
        (1000 * cells[0].rate, frame.years.mean())
    )
    with pytest.raises(InputError, match="'years' must be positive"):
        predict_rows(frame, outcome, [{"years": 0}])


@pytest.mark.parametrize(
    "fields",
    [
        {"method": "raid"},
        {"method": "discover"},
        {"method": "raid", "prior": {"model": "anova_ddp", "A": 1}},
        {"method": "sensitivity", "grid": {"A": [0.5, 1]}},
    ],
)
def test_a_censored_response_predicts_survival_curves(frame, fields):
    outcome = execute(frame, SPEC | SURVIVAL | fields | {"sets": [["arm", "gene"]]})
    cells = get_predictive_cells(outcome.result)
    # The ANOVA DDP's weights do not depend on the covariates, so it fits the interaction roughly.
    if "prior" not in fields:
        for cell, log_median in zip(cells, (2, 1, 1, 1), strict=True):
            times = np.array(cell.curve.times)
            expected = stats.lognorm.sf(times[times < 8], 0.5, scale=np.exp(log_median))
            assert cell.curve.survival[: len(expected)] == pytest.approx(expected, abs=0.1)
    assert cells[0].curve.median > cells[3].curve.median and cells[0].mean is None
    if outcome.draws is not None:
        for row, cell in zip(predict_rows(frame, outcome), cells, strict=True):
            assert row.curve.survival == pytest.approx(cell.curve.survival, abs=1e-5)


def test_tied_event_times_are_spread_over_their_rounding_interval(frame):
    rounded = frame.assign(time=frame.time.round())
    study = prepare_study(Table.from_frame(rounded), SPEC | SURVIVAL)
    shifts = build_partition_response(study).values - rounded.time
    assert not shifts[~frame.died].any()
    assert (
        stats.kstest(shifts[frame.died & (rounded.time == 2)], stats.uniform(-0.5).cdf).statistic
        < 0.03
    )
