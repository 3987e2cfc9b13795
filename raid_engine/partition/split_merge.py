"""The split-merge move with restricted Gibbs scans from a launch state (Jain and Neal 2004).

Two random rows are the anchors. The other rows of their clusters start with the anchor that is
nearer in one random feature, and are reallocated by several restricted scans, of which the last is
the proposal. Initialising from a feature finds a split along one covariate among many, which
sequential allocation seldom does.
"""

import math

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.compute.jit import as_bool, as_int, step
from raid_engine.compute.simd import WIDTH, exp, load, store
from raid_engine.partition import features, responses, slots
from raid_engine.partition import similarity as prior
from raid_engine.partition.state import MAX_CLUSTERS, Response, Similarity, State

_RESTRICTED_GIBBS_SCANS = 2


@step
def propose_move(
    similarity: Similarity,
    response: Response,
    state: State,
    rng: np.random.Generator,
    members: Ints,
    odds: Floats,
) -> None:
    """Propose one split or merge, and accept or reject it. `members` and `odds` are scratch."""
    row_count, slot_counts = len(state.labels), state.slot_counts[0]
    first_anchor = int(rng.random() * row_count)
    second_anchor = (first_anchor + 1 + int(rng.random() * (row_count - 1))) % row_count
    first_slot, second_slot = (
        as_int(state.labels[first_anchor]),
        as_int(state.labels[second_anchor]),
    )
    left = len(state.weights) - WIDTH
    right, merged = left + 1, left + 2
    is_split = first_slot == second_slot
    if is_split and slot_counts.cluster_count == MAX_CLUSTERS:
        return
    # The threshold for the new clusters' log weights and the allocation's log probability.
    log_threshold = math.log(rng.random()) + compute_log_weight(
        similarity, response, state, first_slot, rng, as_bool(False)
    )
    if not is_split:
        log_threshold += compute_log_weight(
            similarity, response, state, second_slot, rng, as_bool(False)
        )
        slots.clear_slot(state, merged)
        slots.add_slot(state, first_slot, merged)
        slots.add_slot(state, second_slot, merged)
        log_threshold -= compute_log_weight(similarity, response, state, merged, rng, as_bool(True))
        if log_threshold >= 0:
            return
    members[0], members[1], member_count = first_anchor, second_anchor, 2
    for row in range(row_count):
        members[member_count] = row
        label = state.labels[row]
        member_count += (
            ((label == first_slot) | (label == second_slot))
            & (row != first_anchor)
            & (row != second_anchor)
        )
    members = members[:member_count]
    _build_launch_state(similarity, response, state, rng, members)
    for _ in range(_RESTRICTED_GIBBS_SCANS):
        _run_restricted_scan(similarity, response, state, rng, members, odds, as_bool(False))
    log_probability = _run_restricted_scan(
        similarity, response, state, rng, members, odds, not is_split
    )
    if is_split:
        log_threshold -= compute_log_weight(similarity, response, state, left, rng, as_bool(True))
        log_threshold -= compute_log_weight(similarity, response, state, right, rng, as_bool(True))
        if -log_probability > log_threshold:
            for member_index in range(member_count):
                if members[member_index] < 0:
                    state.labels[~members[member_index]] = slot_counts.auxiliary_slot
            slots.copy_slot(similarity, response, state, left, first_slot)
            slots.copy_slot(similarity, response, state, right, slot_counts.auxiliary_slot)
            slot_counts.cluster_count += 1
            slots.open_auxiliary_slot(similarity, response, state, rng)
    elif log_probability > log_threshold:
        slots.relabel_rows(state, second_slot, first_slot)
        slots.copy_slot(similarity, response, state, merged, first_slot)
        slots.close_slot(state, second_slot)
        slot_counts.cluster_count -= 1


@step
def compute_log_weight(
    similarity: Similarity,
    response: Response,
    state: State,
    slot: int,
    rng: np.random.Generator,
    resample: bool,
) -> float:
    """Return a cluster's log posterior term minus the log proposal density of its parameters."""
    if resample:
        prior.refresh_slot(similarity, state, slot)
    log_joint, log_proposal = responses.compute_log_joint_and_proposal(
        response, state, slot, rng, resample
    )
    return prior.compute_log_prior(similarity, state, slot) + log_joint - log_proposal


@step
def _build_launch_state(
    similarity: Similarity,
    response: Response,
    state: State,
    rng: np.random.Generator,
    members: Ints,
) -> None:
    """Allocate `members` to the first two scratch slots; row r in the second is stored as ~r."""
    left = len(state.weights) - WIDTH
    feature_index = int(rng.random() * features.count_features(similarity, response))
    slots.clear_slot(state, left)
    slots.clear_slot(state, left + 1)
    left_value = features.get_feature(similarity, response, as_int(members[0]), feature_index)
    right_value = features.get_feature(similarity, response, as_int(members[1]), feature_index)
    tie_probability = rng.random()
    for member_index in range(len(members)):
        row = as_int(members[member_index])
        value = features.get_feature(similarity, response, row, feature_index)
        distance_difference = abs(value - left_value) - abs(value - right_value)
        side = int(
            distance_difference > 0
            if abs(distance_difference) > 0
            else rng.random() < tie_probability
        )
        side = member_index if member_index < 2 else side
        prior.update_sufficient_statistics(similarity, state, row, left + side, 1.0)
        responses.update_sufficient_statistics(response, state, row, left + side, 1.0)
        members[member_index] = row ^ -side


@step
def _run_restricted_scan(
    similarity: Similarity,
    response: Response,
    state: State,
    rng: np.random.Generator,
    members: Ints,
    odds: Floats,
    evaluate_only: bool,
) -> float:
    """Reallocate all `members` but the anchors; return the allocation's log probability.

    If `evaluate_only`, move no row, and return the log probability of the allocation in
    `state.labels`, which is the reverse move of a merge.
    """
    left = len(state.weights) - WIDTH
    block, second_label = left // WIDTH, state.labels[~members[1]]
    for slot in range(left, left + 2):
        prior.refresh_slot(similarity, state, slot)
        responses.set_point_estimate(response, state, slot)
    # Separate loops let the processor pipeline several rows.
    for member_index in range(len(members)):
        side = int(members[member_index] < 0)
        row = members[member_index] ^ -side
        score = prior.score_row(similarity, state, row, block, side)
        store(state.weights, block, score + responses.score_row(response, state, row, block))
        odds[member_index] = state.weights[left + 1 - side] - state.weights[left + side]
    for vector_index in range((len(members) + WIDTH - 1) // WIDTH):
        store(odds, vector_index, exp(load(odds, vector_index)))
    log_inverse_probability, inverse_probability = 0.0, 1.0
    for member_index in range(2, len(members)):
        side = int(members[member_index] < 0)
        row, switch_odds = members[member_index] ^ -side, float(odds[member_index])
        if inverse_probability > 1e200:
            log_inverse_probability, inverse_probability = (
                log_inverse_probability + math.log(inverse_probability),
                1.0,
            )
        inverse_probability *= 1 + switch_odds
        if evaluate_only:
            if (state.labels[row] == second_label) != side:
                inverse_probability /= switch_odds
        elif rng.random() * (1 + switch_odds) < switch_odds:
            inverse_probability /= switch_odds
            slots.transfer_row(similarity, response, state, row, left + side, left + 1 - side)
            members[member_index] = ~members[member_index]
    return -log_inverse_probability - math.log(inverse_probability)
