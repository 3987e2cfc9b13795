"""How often, over the draws, each set of covariates is some cluster's best rule (RAID 4, 5.1)."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.compute.monte_carlo import compute_batch_bounds, compute_chain_means, compute_mcse
from raid_engine.compute.runtime import Runtime
from raid_engine.result.partition import Rule
from raid_engine.rules.counting import Thresholds, decode_set_key, find_best_rules
from raid_engine.rules.items import Items
from raid_engine.spec import Rules

_CELLS_PER_CHUNK, _CHUNKS_PER_MERGE = 1_000_000, 16
_STATISTIC_COUNT = 4
"""The number of nominating clusters, and the sums of their support, confidence and size."""


class Nominations(NamedTuple):
    rules: dict[tuple[int, ...], Rule]
    """Keyed by ascending covariate indices, in descending order of probability."""
    disagreement: float
    """The largest difference in a rule's probability between chains (or one chain's halves)."""


def nominate_sets(
    items: Items,
    labels: Ints,
    chain_count: int,
    settings: Rules,
    count_triples: bool,
    runtime: Runtime,
) -> Nominations:
    """Return each set's rule. `labels`, shape (draws, rows), concatenates `chain_count` chains."""
    thresholds = Thresholds(
        settings.support, settings.confidence, settings.min_cluster_size, count_triples
    )
    bounds = compute_batch_bounds(len(labels), chain_count)
    keys, totals = _count_nominations(items, labels, bounds, thresholds, runtime)
    draw_counts = totals[:, _STATISTIC_COUNT:].T
    batch_means = draw_counts / np.diff(bounds)[:, None]
    probabilities, errors = draw_counts.sum(axis=0) / len(labels), compute_mcse(batch_means)
    support, confidence, size = totals[:, 1:_STATISTIC_COUNT].T / totals[:, 0]
    rules = {
        decode_set_key(int(keys[index]), items.row_items.shape[1]): Rule(
            probability=probabilities[index],
            mcse=round(errors[index], 6),
            support=min(support[index], 1.0),
            confidence=min(confidence[index], 1.0),
            cluster_size=size[index],
        )
        for index in np.argsort(-probabilities, kind="stable")
    }
    disagreement = np.ptp(compute_chain_means(batch_means), axis=0).max(initial=0)
    return Nominations(rules, float(disagreement))


def _count_nominations(
    items: Items, labels: Ints, bounds: Ints, thresholds: Thresholds, runtime: Runtime
) -> tuple[Floats, Floats]:
    """Return the sorted set keys, and their totals: the statistics, then draws in each batch."""
    row_count, covariate_count = items.row_items.shape
    chunk_size = max(_CELLS_PER_CHUNK // (row_count * covariate_count + covariate_count**2 * 20), 1)
    chunks = [
        (batch, labels[first : min(first + chunk_size, stop)])
        for batch, (start, stop) in enumerate(pairwise(bounds))
        for first in range(start, stop, chunk_size)
    ]

    def count_chunk(index: int) -> tuple[Floats, Floats]:
        runtime.report(index / len(chunks))
        return _aggregate_by_set(
            find_best_rules(items.row_items, items.covariate, chunks[index][1], thresholds)
        )

    keys, totals = np.empty(0), np.empty((0, _STATISTIC_COUNT + len(bounds) - 1))
    # Pure clusters tie on nearly every set, so chunks are added up as they come.
    for first in range(0, len(chunks), _CHUNKS_PER_MERGE):
        indices = range(len(chunks))[first : first + _CHUNKS_PER_MERGE]
        counted = runtime.map(count_chunk, indices)
        new_keys = np.setdiff1d(np.concatenate([chunk_keys for chunk_keys, _ in counted]), keys)
        new_keys.sort()
        positions = np.searchsorted(keys, new_keys)
        keys, totals = np.insert(keys, positions, new_keys), np.insert(totals, positions, 0, axis=0)
        for index, (chunk_keys, sums) in zip(indices, counted, strict=True):
            columns = [_STATISTIC_COUNT + chunks[index][0], *range(_STATISTIC_COUNT)]
            totals[np.ix_(np.searchsorted(keys, chunk_keys), columns)] += sums
    return keys, totals


def _aggregate_by_set(records: Floats) -> tuple[Floats, Floats]:
    """Return the set keys, and for each its number of nominating draws and its statistics."""
    draw, cluster, key, *statistics = records[np.argsort(records[:, 2], kind="stable")].T
    new_set = np.diff(key, prepend=-1) != 0
    new_draw = new_set | (np.diff(draw, prepend=-1) != 0)
    # Several rules of one cluster may tie on the same covariates; the first stands for them.
    new_cluster = new_draw | (np.diff(cluster, prepend=-1) != 0)
    index = np.cumsum(new_set) - 1
    sums = [np.bincount(index, new_cluster * values) for values in (new_draw, 1, *statistics)]
    return key[new_set], np.column_stack(sums)
