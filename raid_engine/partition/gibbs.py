"""The Gibbs scan over rows: algorithm 8 of Neal (2000), with one auxiliary cluster.

The auxiliary parameters are reused until a row joins that cluster (Favaro and Teh 2013), which
leaves the posterior invariant and saves a prior draw per row. For a row in a singleton cluster,
that cluster's parameters become the auxiliary ones.

The update is Metropolised (Liu 1996): it proposes only other clusters, so rows between overlapping
clusters move more often than their conditional distribution would move them.
"""

import math

import numpy as np

from raid_engine.compute.array_types import Floats
from raid_engine.compute.jit import as_int, inlined, step
from raid_engine.compute.simd import (
    WIDTH,
    exp,
    load,
    select_lane,
    splat,
    store,
    sum_lanes,
)
from raid_engine.partition import censoring, responses, slots
from raid_engine.partition import similarity as prior
from raid_engine.partition.state import MAX_CLUSTERS, SIZE, Response, Similarity, State


@step
def run_sweep(
    similarity: Similarity,
    response: Response,
    state: State,
    rng: np.random.Generator,
    membership: Floats,
) -> float:
    """Resample each row's cluster in turn; return the sum of its log conditional probabilities.

    The rows' conditional probabilities of the first k slots are added to `membership`, (rows, k).
    """
    slot_counts, weights = state.slot_counts[0], state.weights
    log_odds, odds = 0.0, 1.0
    for row in range(len(state.labels)):
        # Drawn first, since the call would spill the vector registers.
        uniform = np.float32(rng.random())
        current_slot, block_count = as_int(state.labels[row]), slots.count_active_blocks(state)
        is_singleton = state.counts[current_slot, SIZE] == 1
        masked_slot = (
            slot_counts.auxiliary_slot
            if is_singleton or slot_counts.cluster_count == MAX_CLUSTERS
            else -1
        )
        is_censored = censoring.is_censored(response, row)
        for block in range(block_count):
            score = prior.score_row(similarity, state, row, block, current_slot - block * WIDTH)
            if is_censored:
                score += censoring.score_row(response, state, row, block)
            else:
                score += responses.score_row(response, state, row, block)
            store(weights, block, select_lane(masked_slot - block * WIDTH, -math.inf, score))
        # Weights are relative to the current cluster's, which avoids a pass for the maximum.
        current_score, other_weights = weights[current_slot], splat(0.0)
        for block in range(block_count):
            weight = select_lane(
                current_slot - block * WIDTH, 0.0, exp(load(weights, block) - current_score)
            )
            store(weights, block, weight)
            other_weights += weight
        mass = sum_lanes(other_weights)
        for slot in range(min(membership.shape[1], slot_counts.slot_count)):
            membership[row, slot] += (1 if slot == current_slot else weights[slot]) / (1 + mass)
        if odds > 1e200:
            log_odds, odds = log_odds + math.log(odds), 1.0
        odds *= 1 + mass
        # A row moves with probability weight / max(mass, 1 + mass - weight), in two stages.
        bound = max(mass, np.float32(1))
        threshold = uniform * bound
        if threshold >= mass:
            continue
        target = _find_slot(state, current_slot, threshold)
        reverse_mass = 1 + (mass - weights[target])
        if target == current_slot or (reverse_mass > bound and rng.random() * reverse_mass > bound):
            continue
        odds /= weights[target]
        state.labels[row] = target
        slots.transfer_row(similarity, response, state, row, current_slot, target)
        for slot in (current_slot, target):
            prior.refresh_row_entries(similarity, state, row, slot)
        if is_singleton:
            slots.close_slot(state, slot_counts.auxiliary_slot)
            slots.clear_slot(state, current_slot)
            slot_counts.auxiliary_slot = current_slot
            slot_counts.cluster_count -= 1
        elif target == slot_counts.auxiliary_slot:
            slot_counts.cluster_count += 1
            slots.open_auxiliary_slot(similarity, response, state, rng)
    return -log_odds - math.log(odds)


@inlined
def _find_slot(state: State, current_slot: int, mass: float | np.floating) -> int:
    """Return the slot where the cumulative weight exceeds `mass`, or else `current_slot`."""
    for slot in range(state.slot_counts[0].slot_count):
        mass -= state.weights[slot]
        if mass < 0:
            return slot
    return current_slot
