"""Allocation, copying and compaction of cluster slots."""

import math

import numpy as np

from raid_engine.compute.jit import as_int, inlined, step
from raid_engine.compute.simd import WIDTH
from raid_engine.partition import responses
from raid_engine.partition import similarity as prior
from raid_engine.partition.state import SIZE, Response, Similarity, State


@inlined
def count_active_blocks(state: State) -> int:
    return (state.slot_counts[0].slot_count + WIDTH - 1) // WIDTH


@step
def clear_slot(state: State, slot: int) -> None:
    for counter in range(state.counts.shape[1]):
        state.counts[slot, counter] = 0
    for entry in range(state.sums.shape[1]):
        state.sums[slot, entry] = 0.0


@step
def close_slot(state: State, slot: int) -> None:
    """Empty a slot, and give it no weight."""
    clear_slot(state, slot)
    state.score_table[slot // WIDTH, 2 * SIZE, slot % WIDTH] = -math.inf


@step
def add_slot(state: State, source: int, target: int) -> None:
    """Add one slot's statistics to another's, which takes its parameters too."""
    for counter in range(state.counts.shape[1]):
        state.counts[target, counter] += state.counts[source, counter]
    for entry in range(state.sums.shape[1]):
        state.sums[target, entry] += state.sums[source, entry]
    for index in range(state.parameters.shape[1]):
        state.parameters[target, index] = state.parameters[source, index]


@inlined
def transfer_row(
    similarity: Similarity, response: Response, state: State, row: int, source: int, target: int
) -> None:
    """Move a row's contribution to the statistics; its label and the score table are unchanged."""
    for slot, sign in ((source, -1.0), (target, 1.0)):
        prior.update_sufficient_statistics(similarity, state, row, slot, sign)
        responses.update_sufficient_statistics(response, state, row, slot, sign)


@step
def copy_slot(
    similarity: Similarity, response: Response, state: State, source: int, target: int
) -> None:
    """Make `target` a copy of `source`."""
    clear_slot(state, target)
    add_slot(state, source, target)
    prior.refresh_slot(similarity, state, target)
    responses.update_score_table(response, state, target)


@step
def open_auxiliary_slot(
    similarity: Similarity, response: Response, state: State, rng: np.random.Generator
) -> None:
    """Make the first empty slot the auxiliary cluster, with parameters from the prior."""
    slot_counts, slot = state.slot_counts[0], 0
    while state.counts[slot, SIZE]:
        slot += 1
    if slot == slot_counts.slot_count:
        slot_counts.slot_count += 1
        for later in range(slot_counts.slot_count, count_active_blocks(state) * WIDTH):
            close_slot(state, later)
    slot_counts.auxiliary_slot = slot
    prior.refresh_slot(similarity, state, slot)
    responses.draw_from_prior(response, state, slot, rng)


@step
def compact_slots(similarity: Similarity, response: Response, state: State) -> None:
    """Close the auxiliary slot, and move clusters to empty lower slots while that frees a block."""
    slot_counts, empty_slot = state.slot_counts[0], 0
    close_slot(state, slot_counts.auxiliary_slot)
    while True:
        while not state.counts[slot_counts.slot_count - 1, SIZE]:
            slot_counts.slot_count -= 1
        if count_active_blocks(state) <= slot_counts.cluster_count // WIDTH + 1:
            return
        while state.counts[empty_slot, SIZE]:
            empty_slot += 1
        last_slot = slot_counts.slot_count - 1
        copy_slot(similarity, response, state, last_slot, empty_slot)
        close_slot(state, last_slot)
        relabel_rows(state, last_slot, empty_slot)


@step
def relabel_rows(state: State, old: int, new: int) -> None:
    for row in range(len(state.labels)):
        state.labels[row] = new if state.labels[row] == old else state.labels[row]


@step
def rebuild_statistics(similarity: Similarity, state: State, cluster_count: int) -> None:
    """Recompute the covariates' statistics and scores from labels in range(`cluster_count`)."""
    slot_counts = state.slot_counts[0]
    slot_counts.slot_count = max(
        slot_counts.slot_count, cluster_count + 1
    )  # so that nothing of the last partition is left
    for slot in range(count_active_blocks(state) * WIDTH):
        close_slot(state, slot)
    slot_counts.cluster_count, slot_counts.auxiliary_slot, slot_counts.slot_count = (
        cluster_count,
        cluster_count,
        cluster_count + 1,
    )
    for row in range(len(state.labels)):
        prior.update_sufficient_statistics(similarity, state, row, as_int(state.labels[row]), 1.0)
    for slot in range(slot_counts.slot_count):
        prior.refresh_slot(similarity, state, slot)
