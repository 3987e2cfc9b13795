"""An independence Metropolis-Hastings move from one template's region to another's.

The clusters that hold the source region's anchors are replaced. Their rows are allocated
independently by the target region, and the source region gives the reverse move's probability.
Neighbouring clusters thus adapt in the same step, which a split or merge does not allow.
"""

import math
from typing import Any

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.compute.jit import as_bool, as_int, inlined, step
from raid_engine.compute.simd import WIDTH
from raid_engine.partition import responses, slots
from raid_engine.partition import similarity as prior
from raid_engine.partition.split_merge import compute_log_weight
from raid_engine.partition.state import MAX_CLUSTERS, Response, Similarity, State
from raid_engine.partition.templates import MAX_TEMPLATE_CLUSTERS, Templates

_EXCLUDED, _UNALLOCATED = -1, -2
_MIN_PRODUCT = 1e-20
"""A running product of probabilities is added to its log when it falls below this."""


@step
def propose_move(
    similarity: Similarity,
    response: Response,
    state: State,
    rng: np.random.Generator,
    templates: Templates,
    allocation: Ints,
    slot_map: Ints,
) -> None:
    """Propose a move between a random pair of regions, and accept or reject it.

    `allocation`, shape (rows,), and `slot_map`, shape (slots,), are scratch.
    """
    pair, side = divmod(int(rng.random() * 2 * len(templates.regions)), 2)
    source, target = templates.regions[pair, side], templates.regions[pair, 1 - side]
    source_count, target_count = source.cluster_count, target.cluster_count
    if state.slot_counts[0].cluster_count + target_count - source_count > MAX_CLUSTERS:
        return
    # Both directions require both allocations to lie in their modes, so the move stays reversible.
    log_ratio = _evaluate_allocation(state, templates.probabilities, source, allocation, slot_map)
    if log_ratio < source.min_log_probability:
        return
    log_probability = _sample_allocation(rng, templates.probabilities, target, allocation)
    if log_probability < target.min_log_probability:
        return
    log_ratio -= log_probability
    first_scratch = len(state.weights) - WIDTH - MAX_TEMPLATE_CLUSTERS
    for cluster in range(target_count):
        slots.clear_slot(state, first_scratch + cluster)
    for row in range(len(state.labels)):
        if allocation[row] >= 0:
            slot = first_scratch + allocation[row]
            prior.update_sufficient_statistics(similarity, state, row, slot, 1.0)
            responses.update_sufficient_statistics(response, state, row, slot, 1.0)
    for cluster in range(source_count):
        slot = as_int(state.labels[source.anchors[cluster]])
        log_ratio -= compute_log_weight(similarity, response, state, slot, rng, as_bool(False))
    for slot in range(first_scratch, first_scratch + target_count):
        log_ratio += compute_log_weight(similarity, response, state, slot, rng, as_bool(True))
    if not math.log(rng.random()) < log_ratio:
        return
    slot_counts = state.slot_counts[0]
    for cluster in range(source_count):
        slots.close_slot(state, as_int(state.labels[source.anchors[cluster]]))
    for cluster in range(target_count):
        slot_map[cluster] = slot_counts.auxiliary_slot
        slots.copy_slot(
            similarity, response, state, first_scratch + cluster, slot_counts.auxiliary_slot
        )
        slots.open_auxiliary_slot(similarity, response, state, rng)
    slot_counts.cluster_count += target_count - source_count
    for row in range(len(state.labels)):
        if allocation[row] >= 0:
            state.labels[row] = slot_map[allocation[row]]


@inlined
def _sum_probabilities(probabilities: Floats, region: Any, row: int) -> float:
    total = 0.0
    for index in range(region.cluster_count):
        total += probabilities[region.template, row, region.clusters[index]]
    return total


@step
def _evaluate_allocation(
    state: State, probabilities: Floats, region: Any, allocation: Ints, cluster_by_slot: Ints
) -> float:
    """Return the log probability of the current labels, or -inf if they are outside the mode.

    Rows in the anchors' clusters become `_UNALLOCATED` in `allocation`, and others `_EXCLUDED`.
    """
    for slot in range(state.slot_counts[0].slot_count):
        cluster_by_slot[slot] = _EXCLUDED
    log_probability, product = 0.0, 1.0
    for index in range(region.cluster_count):
        anchor, cluster = as_int(region.anchors[index]), region.clusters[index]
        if cluster_by_slot[state.labels[anchor]] != _EXCLUDED:
            return -math.inf
        cluster_by_slot[state.labels[anchor]] = cluster
        product *= _sum_probabilities(probabilities, region, anchor)
        product /= probabilities[region.template, anchor, cluster]
    for row in range(len(state.labels)):
        cluster = cluster_by_slot[state.labels[row]]
        allocation[row] = _EXCLUDED if cluster == _EXCLUDED else _UNALLOCATED
        if cluster != _EXCLUDED:
            total = _sum_probabilities(probabilities, region, row)
            product *= probabilities[region.template, row, cluster] / total
            if product < _MIN_PRODUCT:
                log_probability, product = log_probability + math.log(product), 1.0
                if log_probability < region.min_log_probability:
                    return -math.inf
    return log_probability + math.log(product)


@step
def _sample_allocation(
    rng: np.random.Generator, probabilities: Floats, region: Any, allocation: Ints
) -> float:
    """Allocate the `_UNALLOCATED` rows; return the log probability (-inf for excluded anchors)."""
    log_probability, product = 0.0, 1.0
    for index in range(region.cluster_count):
        if allocation[region.anchors[index]] != _UNALLOCATED:
            return -math.inf
        allocation[region.anchors[index]] = index
    for row in range(len(allocation)):
        if allocation[row] == _UNALLOCATED:
            total = _sum_probabilities(probabilities, region, row)
            remainder, index = rng.random() * total, 0
            for candidate in range(region.cluster_count - 1):
                remainder -= probabilities[region.template, row, region.clusters[candidate]]
                index += remainder >= 0
            allocation[row] = index
            product *= probabilities[region.template, row, region.clusters[index]] / total
            if product < _MIN_PRODUCT:
                log_probability, product = log_probability + math.log(product), 1.0
    return log_probability + math.log(product)
