"""The crossover move: two clusters exchange their rows within a random box of features.

The box surrounds an anchor row and does not depend on the partition, so the exchange is its own
inverse. It moves a cell of tied rows at once, where each single row would lower the posterior.
One cluster may be empty before or after, which makes the move a split or a merge.
"""

import math

import numpy as np

from raid_engine.compute.array_types import Ints
from raid_engine.compute.jit import as_bool, as_int, inlined, step
from raid_engine.compute.simd import WIDTH
from raid_engine.partition import features, slots
from raid_engine.partition.split_merge import compute_log_weight
from raid_engine.partition.state import MAX_CLUSTERS, SIZE, Response, Similarity, State

_NEXT_CONDITION_PROBABILITY = 0.4
_HALF_LINE_PROBABILITY = 0.4
"""Of each of the two half-lines that end at the anchor's value; otherwise only ties are in."""


@step
def propose_move(
    similarity: Similarity,
    response: Response,
    state: State,
    rng: np.random.Generator,
    members: Ints,
) -> None:
    """Propose one exchange, and accept or reject it. `members`, shape (rows + 1,), is scratch."""
    slot_counts, anchor = state.slot_counts[0], int(rng.random() * len(state.labels))
    source = as_int(state.labels[anchor])
    target = _get_other_slot(state, source, int(rng.random() * slot_counts.cluster_count))
    is_new = target == slot_counts.auxiliary_slot
    if is_new and slot_counts.cluster_count == MAX_CLUSTERS:
        return
    row_count = as_int(0)
    for row in range(len(state.labels)):
        members[row_count] = row
        row_count += (state.labels[row] == source) | (state.labels[row] == target)
    member_count = _apply_condition(similarity, response, rng, anchor, members, row_count)
    while rng.random() < _NEXT_CONDITION_PROBABILITY:
        member_count = _apply_condition(similarity, response, rng, anchor, members, member_count)
    if member_count == row_count:  # The clusters would only exchange labels.
        return
    new_source = len(state.weights) - WIDTH
    new_target = new_source + 1
    for old, new in ((source, new_source), (target, new_target)):
        slots.clear_slot(state, new)
        slots.add_slot(state, old, new)
    for index in range(member_count):
        row = as_int(members[index])
        side = int(state.labels[row] == target)
        slots.transfer_row(similarity, response, state, row, new_source + side, new_target - side)
    is_emptied = state.counts[new_source, SIZE] == 0
    new_cluster_count = slot_counts.cluster_count + int(is_new) - int(is_emptied)
    log_ratio = math.log(slot_counts.cluster_count / new_cluster_count)
    for old, new in ((source, new_source), (target, new_target)):
        if state.counts[old, SIZE]:
            log_ratio -= compute_log_weight(similarity, response, state, old, rng, as_bool(False))
        if state.counts[new, SIZE]:
            log_ratio += compute_log_weight(similarity, response, state, new, rng, as_bool(True))
    if not math.log(rng.random()) < log_ratio:
        return
    for index in range(member_count):
        state.labels[members[index]] = source + target - state.labels[members[index]]
    slots.copy_slot(similarity, response, state, new_target, target)
    if is_emptied:
        slots.close_slot(state, source)
    else:
        slots.copy_slot(similarity, response, state, new_source, source)
    slot_counts.cluster_count = new_cluster_count
    if is_new:
        slots.open_auxiliary_slot(similarity, response, state, rng)


@step
def _apply_condition(
    similarity: Similarity,
    response: Response,
    rng: np.random.Generator,
    anchor: int,
    members: Ints,
    member_count: int,
) -> int:
    """Keep the first `member_count` rows that meet a random condition; return their count.

    The anchor meets every condition. If its feature is missing, all rows are kept.
    """
    feature_index = int(rng.random() * features.count_features(similarity, response))
    low = high = features.get_feature(similarity, response, anchor, feature_index)
    if math.isnan(low):
        return member_count
    if feature_index >= features.count_categorical_features(similarity):
        choice = rng.random()
        if choice < _HALF_LINE_PROBABILITY:
            low = -math.inf
        elif choice < 2 * _HALF_LINE_PROBABILITY:
            high = math.inf
    kept_count = 0
    for index in range(member_count):
        members[kept_count] = row = as_int(members[index])
        value = features.get_feature(similarity, response, row, feature_index)
        kept_count += (low <= value) & (value <= high)
    return kept_count


@inlined
def _get_other_slot(state: State, excluded: int, rank: int) -> int:
    """Return the `rank`th occupied slot but `excluded`, or after the last, the auxiliary slot."""
    for slot in range(state.slot_counts[0].slot_count):
        if slot != excluded and state.counts[slot, SIZE]:
            if rank == 0:
                return slot
            rank -= 1
    return state.slot_counts[0].auxiliary_slot
