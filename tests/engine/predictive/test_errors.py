"""Monte Carlo errors of predictive summaries against their spread over independent replicates."""

import numpy as np
import pytest

from raid_engine.compute.mixture import Mixture
from raid_engine.predictive.distributions import Predictor
from raid_engine.predictive.exposure import ExposurePredictor
from raid_engine.predictive.survival import SurvivalPredictor
from tests.support.variables import make_categorical, make_numeric

CHAIN_COUNT, DRAW_COUNT, REPLICATE_COUNT = 4, 40, 400
NORMAL_PARAMETERS, RATES = [[0.0, 0.7], [0.8, 0.4]], [[20.0], [28.0]]
COUNTS = make_numeric("y", np.arange(60), "count")
CASES = {
    "continuous": (Predictor(make_numeric("y", np.linspace(-2, 3, 50)), 0.5), NORMAL_PARAMETERS),
    "count": (Predictor(COUNTS, 0.5), RATES),
    "exposure": (ExposurePredictor(COUNTS, 0.5, 1.5), RATES),
    "ordinal": (Predictor(make_categorical("y", range(4), "ordinal"), 0.1), NORMAL_PARAMETERS),
    "oversampled": (
        Predictor(make_categorical("y", [0, 1], "binary"), 0.5, [6.0, 1.0]),
        [[0.1, 0.9], [0.7, 0.3]],
    ),
    "censored": (SurvivalPredictor(make_numeric("y", np.arange(1, 9)), 0.5), NORMAL_PARAMETERS),
}


def simulate_mixture(parameters):
    """Each query is a replicate, in which every chain has its own weight for two components."""
    rng = np.random.default_rng(0)
    # These weights avoid the maximum of the sd, where the delta method overstates its error.
    first = rng.uniform(0.05, 0.45, (REPLICATE_COUNT, CHAIN_COUNT)).repeat(
        DRAW_COUNT // CHAIN_COUNT, axis=1
    )
    weights = np.stack([first, 1 - first], axis=2).reshape(REPLICATE_COUNT, -1) / DRAW_COUNT
    draw_starts = 2 * np.arange(DRAW_COUNT)
    return Mixture(weights, np.tile(parameters, (DRAW_COUNT, 1)), draw_starts, CHAIN_COUNT)


def assert_calibrated(estimates, errors):
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(np.std(estimates), rel=0.15)


@pytest.mark.parametrize("case", CASES)
def test_errors_match_the_spread_between_replicates(case):
    predictor, parameters = CASES[case]
    cells = predictor.summarize_with_errors(simulate_mixture(parameters))
    errors = [cell["mcse"] for cell in cells]
    if case == "censored":
        distributions = np.array([cell["curve"].survival for cell in cells])
    elif "probabilities" in cells[0]:
        distributions = np.array([list(cell["probabilities"].values()) for cell in cells])
        for index, level in enumerate(cells[0]["probabilities"]):
            assert_calibrated(distributions[:, index], [e.probabilities[level] for e in errors])
    else:
        step = np.diff(predictor.get_curve_fields()["grid"])[0]
        distributions = step * np.cumsum([cell["density"] for cell in cells], axis=1)
        for name in "mean", "sd":
            assert_calibrated([cell[name] for cell in cells], [getattr(e, name) for e in errors])
    widest = distributions[:, distributions.std(axis=0).argmax()]
    assert_calibrated(widest, [error.distribution for error in errors])
    for level in cells[0]["quantiles"] if case == "continuous" else ():
        assert_calibrated(
            [cell["quantiles"][level] for cell in cells], [e.quantiles[level] for e in errors]
        )


def test_error_of_the_mean_follows_a_rows_own_exposure():
    predictor, parameters = CASES["exposure"]
    exposures = np.full(REPLICATE_COUNT, 0.3)
    cells = predictor.summarize_at_exposures(simulate_mixture(parameters), exposures, lambda: None)
    assert_calibrated([cell["mean"] for cell in cells], [cell["mcse"].mean for cell in cells])
