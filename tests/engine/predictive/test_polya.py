import itertools

import numpy as np
import pytest
from scipy import stats
from scipy.special import betaln

from raid_engine.compute.runtime import Runtime
from raid_engine.predictive.polya import run_polya_test


def run_test(samples, categories=0, permutations=199, seed=0):
    draws = np.array([samples], float)
    return run_polya_test(draws, categories, permutations, np.random.default_rng(seed), Runtime())


def compute_log_marginal(quantiles, low=0.0, high=1.0, level=1):
    if level > 5:
        return 0.0
    middle, weight = (low + high) / 2, level**2
    left, right = quantiles[quantiles < middle], quantiles[quantiles >= middle]
    node_term = betaln(weight + len(left), weight + len(right)) - betaln(weight, weight)
    subtree_term = compute_log_marginal(left, low, middle, level + 1) + compute_log_marginal(
        right, middle, high, level + 1
    )
    return node_term + subtree_term


def compute_log_bayes_factor(samples):
    quantiles = stats.norm.cdf(samples, np.mean(samples), np.std(samples))
    return sum(map(compute_log_marginal, quantiles)) - compute_log_marginal(quantiles.ravel())


@pytest.mark.parametrize("seed", range(5))
def test_the_statistic_is_the_log_bayes_factor(seed):
    samples = np.random.default_rng(seed).gamma([[1], [2], [3]], size=(3, 40))
    assert run_test(samples).log_bayes_factor == pytest.approx(compute_log_bayes_factor(samples))


def test_the_statistic_for_categories_is_a_dirichlet_bayes_factor():
    samples = [[0, 0, 1, 2, 0, 0], [2, 2, 1, 2, 2, 0]]

    def compute_sequence_log_probability(codes):
        counts = np.bincount(codes, minlength=3)
        log_probability = stats.dirichlet_multinomial.logpmf(counts, np.ones(3), len(codes))
        return log_probability - stats.multinomial.logpmf(counts, len(codes), np.ones(3) / 3)

    expected = sum(
        map(compute_sequence_log_probability, samples)
    ) - compute_sequence_log_probability(np.ravel(samples))
    assert run_test(samples, categories=3).log_bayes_factor == pytest.approx(expected)


def test_the_p_value_is_that_of_all_permutations():
    pooled = np.array([0.1, 0.4, 0.2, 1.9, 0.5, 1.1, 2.3, 0.9, 1.6, 3.0])
    factors = [
        compute_log_bayes_factor(np.array([pooled[list(first)], np.delete(pooled, first)]))
        for first in itertools.combinations(range(10), 5)
    ]
    exact = np.mean(np.array(factors) >= factors[0] - 1e-9)
    error = np.sqrt(exact * (1 - exact) / 50_000)
    assert run_test(pooled.reshape(2, 5), permutations=50_000).p_value == pytest.approx(
        exact, abs=4 * error
    )


@pytest.mark.parametrize("distribution", ["standard_normal", "standard_exponential"])
def test_p_values_are_uniform_on_identical_distributions(distribution):
    draw = getattr(np.random.default_rng(1), distribution)
    p_values = [run_test(draw((4, 50)), seed=seed).p_value for seed in range(600)]
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_a_difference_in_shape_alone_is_found():
    rng = np.random.default_rng(2)
    bimodal = rng.choice([-1, 1], 100) * np.sqrt(15) / 4 + rng.normal(size=100) / 4
    assert run_test([rng.normal(size=100), bimodal]).p_value == 1 / 200


def test_constant_draws_show_no_difference():
    assert run_test(np.zeros((4, 20))).p_value == 1
