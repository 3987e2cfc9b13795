"""The Monte Carlo standard error (MCSE) of a posterior mean, by replicated batch means.

The draws are those of equally long chains, concatenated. Each chain is divided into batches.
"""

import numpy as np

from raid_engine.compute.array_types import Floats, Ints

BATCHES_PER_CHAIN = 5
MCSE_MARGIN = 2
"""An estimate within this many standard errors of a threshold could be on either side of it."""


def compute_batch_bounds(draw_count: int, chain_count: int) -> Ints:
    """Return each batch's first draw, and then `draw_count`, which must be at least 10.

    A single chain counts as two halves. Chains with fewer draws than batches are pooled.
    """
    group_count = min(max(chain_count, 2), draw_count // BATCHES_PER_CHAIN)
    return np.linspace(0, draw_count, group_count * BATCHES_PER_CHAIN + 1).round().astype(np.intp)


def compute_chain_means(batch_means: Floats) -> Floats:
    """Reduce the shape (batches, ...) to (chains, ...)."""
    chain_count = len(batch_means) // BATCHES_PER_CHAIN
    return batch_means.reshape(chain_count, BATCHES_PER_CHAIN, *batch_means.shape[1:]).mean(axis=1)


def compute_mcse(batch_means: Floats) -> Floats:
    """Return the MCSE of the mean over the first axis of `batch_means`, shape (batches, ...).

    It is the larger of the standard errors from the batches' and from the chains' means. The first
    has more degrees of freedom; the second still holds if the chains are in different modes.
    """
    variances = [
        means.var(axis=0, ddof=1) / len(means)
        for means in (batch_means, compute_chain_means(batch_means))
    ]
    return np.sqrt(np.maximum(*variances))
