"""Posterior draws, as the sampler's kernel writes them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats, Ints


class Draws(NamedTuple):
    labels: Ints
    """(draws, rows): clusters are numbered from 0 in order of their first rows."""
    cluster_counts: Ints
    """(draws,)"""
    parameters: Floats
    """(clusters of all draws, parameters), concatenated in draw order."""
    hyperparameters: Floats
    """(draws, 2, predictors)"""
    log_posterior: Floats
    """(draws,), up to a constant."""

    def select_draws(self, indices: Ints) -> Draws:
        """Return the draws at `indices`."""
        counts = self.cluster_counts[indices]
        shift = (np.cumsum(self.cluster_counts) - self.cluster_counts)[indices] - (
            np.cumsum(counts) - counts
        )
        parameters = self.parameters[np.arange(counts.sum()) + np.repeat(shift, counts)]
        return Draws(
            self.labels[indices],
            counts,
            parameters,
            self.hyperparameters[indices],
            self.log_posterior[indices],
        )

    def thin_to(self, count: int) -> Draws:
        """Return at most `count` evenly spaced draws."""
        return self.select_draws(select_evenly_spaced(len(self.cluster_counts), count))


def concatenate_draws(parts: Sequence[Draws]) -> Draws:
    return Draws(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def select_evenly_spaced(length: int, count: int) -> Ints:
    return np.linspace(0, length - 1, min(count, length)).round().astype(np.intp)
