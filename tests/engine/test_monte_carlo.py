"""The Monte Carlo error against the spread of estimates over independent replicates."""

import numpy as np
import pytest
from scipy.signal import lfilter

from raid_engine.compute.monte_carlo import compute_batch_bounds, compute_mcse


def estimate_mcse(draws, chain_count):
    bounds = compute_batch_bounds(len(draws), chain_count)
    return compute_mcse(np.add.reduceat(draws, bounds[:-1]) / np.diff(bounds)[:, None])


@pytest.mark.parametrize(
    ("chain_count", "autocorrelation", "offset_sd"),
    [(4, 0, 0), (4, 0.9, 0), (4, 0.998, 0), (4, 0, 0.3), (4, 0, 5), (1, 0.8, 0), (16, 0.9, 0)],
)
def test_mcse_matches_the_spread_between_replicates(chain_count, autocorrelation, offset_sd):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(chain_count, 250, 1000))
    noise[:, 1:] *= np.sqrt(1 - autocorrelation**2)
    chains = lfilter([1], [1, -autocorrelation], noise, axis=1)
    chains += rng.normal(0, offset_sd, (chain_count, 1, 1000))
    draws = (chains > 0).reshape(-1, 1000).astype(float)
    ratio = np.sqrt(np.mean(estimate_mcse(draws, chain_count) ** 2)) / draws.mean(axis=0).std()
    # The maximum of two unbiased variances is biased upwards.
    assert 0.93 < ratio < 1.3


@pytest.mark.parametrize(("draw_count", "chain_count"), [(10, 1), (11, 1), (20, 64), (1003, 4)])
def test_batches_are_nonempty_and_cover_the_draws(draw_count, chain_count):
    bounds = compute_batch_bounds(draw_count, chain_count)
    assert (bounds[0], bounds[-1]) == (0, draw_count) and np.diff(bounds).min() >= 1
