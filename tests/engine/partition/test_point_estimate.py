import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy

from raid_engine.compute.runtime import Runtime
from raid_engine.partition.draws import Draws
from raid_engine.partition.point_estimate import estimate_partition
from tests.engine.partition.enumeration import enumerate_partitions


def build_draws(labels):
    labels = np.array([pd.factorize(row)[0] for row in labels], np.uint16)
    clusters, count = labels.max(axis=1).astype(int) + 1, len(labels)
    return Draws(
        labels, clusters, np.zeros((clusters.sum(), 1)), np.zeros((count, 2, 1)), np.zeros(count)
    )


def simulate_noisy_labels(truth, count, rng):
    clusters = truth.max() + 2
    is_corrupted = rng.random((count, len(truth))) < 0.15
    return np.where(is_corrupted, rng.integers(clusters, size=is_corrupted.shape), truth)


def compute_variation_of_information(one, other):
    one, other = np.array(one, int), np.array(other, int)
    joint = entropy(np.bincount(one * 100 + other))
    return 2 * joint - entropy(np.bincount(one)) - entropy(np.bincount(other))


@pytest.mark.parametrize("seed", range(3))
def test_no_partition_has_a_lower_expected_loss(seed):
    draws = build_draws(
        simulate_noisy_labels(np.array([0, 0, 0, 1, 1, 2]), 8, np.random.default_rng(seed))
    )

    def compute_loss(labels):
        return np.mean([compute_variation_of_information(labels, draw) for draw in draws.labels])

    assert compute_loss(estimate_partition(draws, Runtime())) == pytest.approx(
        min(map(compute_loss, enumerate_partitions(6)))
    )


def test_estimate_recovers_a_partition_absent_from_the_draws():
    truth = np.repeat([0, 1, 2], [30_000, 15_000, 5000])
    draws = build_draws(simulate_noisy_labels(truth, 40, np.random.default_rng(0)))
    assert np.array_equal(estimate_partition(draws, Runtime()), truth)
