"""`has_converged` against the criteria of Vehtari et al. (2021)."""

import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

from raid_engine.partition.diagnostics import compute_convergence_statistics, has_converged


def simulate_chains(autocorrelation, draw_count):
    noise = np.random.default_rng(0).normal(size=(4, draw_count + 200))
    return lfilter([1], [1, -autocorrelation], noise)[:, 200:]


def compute_reference_r_hat(chains):
    """Equations 1 to 4, 14 and 15 of the paper."""
    halves, r_hats = chains.reshape(2 * len(chains), -1), []
    for values in halves, np.abs(halves - np.median(halves)):
        ranks = stats.rankdata(values).reshape(values.shape)
        z, length = stats.norm.ppf((ranks - 3 / 8) / (values.size + 1 / 4)), values.shape[1]
        within = z.var(axis=1, ddof=1).mean()
        r_hats.append(np.sqrt((length - 1) / length + z.mean(axis=1).var(ddof=1) / within))
    return max(r_hats)


@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (0.5, 1), (0, 2)])
def test_r_hat_matches_its_definition(shift, scale):
    chains = simulate_chains(0.3, 250)
    chains[0] = shift + scale * chains[0]
    actual = compute_convergence_statistics(chains).r_hat
    assert actual == pytest.approx(compute_reference_r_hat(chains), abs=1e-4)


def test_effective_sample_sizes_match_those_of_an_autoregression():
    actual = compute_convergence_statistics(simulate_chains(0.6, 20_000))
    assert actual.ess == pytest.approx(80_000 * (1 - 0.6) / (1 + 0.6), rel=0.05)
    cut = [stats.norm.ppf(0.05)] * 2
    joint = [stats.multivariate_normal(cov=[[1, r], [r, 1]]).cdf(cut) for r in 0.6 ** np.r_[1:20]]
    correlations = (np.array(joint) - 0.05**2) / (0.05 * 0.95)
    assert actual.tail_ess == pytest.approx(80_000 / (1 + 2 * correlations.sum()), rel=0.05)


@pytest.mark.parametrize(
    ("change", "expected"),
    [({}, True), ({"r_hat": 1.01}, False), ({"ess": 399}, False), ({"tail_ess": 399}, False)],
)
def test_each_criterion_is_required(change, expected):
    statistics = compute_convergence_statistics(simulate_chains(0, 250))
    at_limits = {"r_hat": 1.0099, "ess": 400, "tail_ess": 400}
    assert has_converged(statistics.model_copy(update=at_limits | change)) == expected


@pytest.mark.parametrize(
    ("chains", "expected"),
    [
        (np.random.default_rng(0).normal(size=(4, 250)), True),
        (np.full((4, 250), 3.0), True),
        (np.random.default_rng(0).normal([[0], [0], [0], [1.5]], size=(4, 250)), False),
        (np.random.default_rng(0).normal([[0], [0], [0], [9]], size=(4, 250)) + 1e11, False),
        (np.repeat([[3.0], [3], [4], [4]], 250, axis=1), False),
        (np.repeat([[3.0], [3], [3], [4]], 250, axis=1), False),
        (np.random.default_rng(0).normal(np.linspace(0, 3, 501))[None], False),
    ],
)
def test_convergence_check_rejects_chains_that_disagree(chains, expected):
    assert has_converged(compute_convergence_statistics(chains)) == expected
