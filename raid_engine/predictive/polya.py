"""The Polya tree permutation test that several samples share one distribution.

After Chen and Hanson (2014). The tree halves a normal, fitted to the pooled draws, `DEPTH` times,
with Beta(c j^2, c j^2) on each split at level j. The statistic is the log Bayes factor of a tree
for each sample against one for all. For categories the tree is one split, with a flat Dirichlet.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, ndtr

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.compute.jit import kernel
from raid_engine.compute.runtime import Runtime

DEPTH = 5
PRECISION = 1.0
_OPERATIONS_PER_BATCH = 50_000_000


class Tree(NamedTuple):
    """Nodes are numbered leaves first, and each before its parent; the root is last."""

    parents: Ints
    node_types: Ints
    terms: Floats
    """(node types, draws + 1): a node's term of the log marginal likelihood, by its count."""


class PolyaTestResult(NamedTuple):
    """The permutation p-value and the log Bayes factor, each averaged over the replicates."""

    p_value: float
    p_value_mcse: float | None
    log_bayes_factor: float


def run_polya_test(
    draws: Floats,
    category_count: int,
    permutations: int,
    rng: np.random.Generator,
    runtime: Runtime,
) -> PolyaTestResult:
    """Test `draws`, shape (replicates, samples, draws); `category_count` is 0 for numeric draws."""
    replicate_count, sample_count, _ = draws.shape
    pooled = draws.reshape(replicate_count, -1)
    tree = (
        _build_flat_tree(category_count, pooled.shape[1])
        if category_count
        else _build_dyadic_tree(pooled.shape[1])
    )
    leaves = np.ascontiguousarray(
        (pooled if category_count else _assign_leaves(pooled)).T, np.uint32
    )
    order = np.arange(len(leaves), dtype=np.uint32)
    observed = _compute_log_marginals(leaves, sample_count, tree, order, 0, rng)[0]
    pooled_statistic = _compute_log_marginals(leaves, 1, tree, order, 0, rng)[0]
    exceedance_counts, batch_size = (
        np.zeros(replicate_count),
        max(_OPERATIONS_PER_BATCH // leaves.size, 1),
    )
    for done in range(0, permutations, batch_size):
        runtime.report()
        shuffled = _compute_log_marginals(
            leaves, sample_count, tree, order, min(batch_size, permutations - done), rng
        )
        exceedance_counts += (shuffled[1:] >= observed - 1e-9).sum(axis=0)
    p_values = (1 + exceedance_counts) / (1 + permutations)
    mcse = float(np.sqrt(p_values.var(ddof=1) / replicate_count)) if replicate_count > 1 else None
    return PolyaTestResult(
        float(p_values.mean()), mcse, float((observed - pooled_statistic).mean())
    )


def _assign_leaves(pooled: Floats) -> Floats:
    centred = pooled - pooled.mean(axis=1, keepdims=True)
    sd = np.maximum(centred.std(axis=1, keepdims=True), np.finfo(float).tiny)
    return np.minimum(ndtr(centred / sd) * 2**DEPTH, 2**DEPTH - 1)


def _build_dyadic_tree(draw_count: int) -> Tree:
    levels = np.repeat(np.arange(DEPTH, -1, -1), 2 ** np.arange(DEPTH, -1, -1))
    weights = PRECISION * np.arange(1, DEPTH + 1) ** 2
    terms = np.zeros((DEPTH + 1, draw_count + 1))
    terms[1:] += _log_rising_factorial(weights, draw_count)
    terms[:-1] -= _log_rising_factorial(2 * weights, draw_count)
    parents = 2**DEPTH + np.arange(len(levels) - 1) // 2
    return Tree(parents.astype(np.uint32), levels.astype(np.uint32), terms)


def _build_flat_tree(category_count: int, draw_count: int) -> Tree:
    terms = _log_rising_factorial(PRECISION * np.array([category_count, 1.0]), draw_count) * [
        [-1],
        [1],
    ]
    node_types = np.append(np.ones(category_count), 0).astype(np.uint32)
    return Tree(np.full(category_count, category_count, np.uint32), node_types, terms)


def _log_rising_factorial(starts: Floats, max_count: int) -> Floats:
    return gammaln(starts[:, None] + np.arange(max_count + 1)) - gammaln(starts[:, None])


@kernel
def _compute_log_marginals(
    leaves: Ints,
    sample_count: int,
    tree: Tree,
    order: Ints,
    shuffle_count: int,
    rng: np.random.Generator,
) -> Floats:
    """Return log marginal likelihoods (`shuffle_count` + 1, replicates); row 0 is for `order`."""
    draw_count, replicate_count = leaves.shape
    size = draw_count // sample_count
    values = np.zeros((shuffle_count + 1, replicate_count))
    counts = np.zeros((len(tree.node_types), replicate_count), np.uint32)
    for shuffle in range(shuffle_count + 1):
        for index in range(draw_count - size if shuffle else 0):  # the last sample takes the rest
            swap = index + int(rng.random() * (draw_count - index))
            order[index], order[swap] = order[swap], order[index]
        for sample in range(sample_count):
            for replicate in range(replicate_count):
                for index in range(np.uint64(sample * size), np.uint64((sample + 1) * size)):
                    counts[leaves[order[index], replicate], replicate] += 1
                value = 0.0
                for node in range(len(tree.node_types)):
                    count = counts[node, replicate]
                    value += tree.terms[tree.node_types[node], count]
                    counts[node, replicate] = 0
                    if node < len(tree.parents):
                        counts[tree.parents[node], replicate] += count
                values[shuffle, replicate] += value
    return values
