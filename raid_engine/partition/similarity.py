"""Cohesion and similarity (RAID 3.1) from sufficient statistics.

Terms that depend on a count alone are in log weight tables (`encode.py`). What remains of a group
of continuous columns with n rows is |S|^-(shape + n/2), where S = 2 kappa0 I + sum(x x') -
k m m', k = k0 + n and m = sum(x) / k. S is diagonal unless the group is joint. With d = x - m,
a row multiplies |S| by 1 + k/(k+1) d'S^-1 d if it joins and by 1 - k/(k-1) d'S^-1 d if it leaves,
so a row is scored against its own cluster without being taken out of it.
"""

import math
from typing import Any

from raid_engine.compute.jit import inlined, step
from raid_engine.compute.simd import WIDTH, Lanes, load, log, maximum, select_lane, splat
from raid_engine.partition import cholesky
from raid_engine.partition.state import (
    EXPONENT,
    FACTOR,
    MISSING,
    MOMENTS,
    SHIFT,
    Similarity,
    State,
)


@inlined
def score_row(
    similarity: Similarity, state: State, row: int, block: int, current_lane: int
) -> Lanes:
    """Return the log prior weight of `row` in each cluster of `block`.

    `current_lane` is the lane of the row's own cluster, and outside 0-7 if that is in another
    block.
    """
    x, table = similarity.x, state.score_table
    base = block * table.shape[1]
    score = splat(0.0)
    for counter_index in range(similarity.counters.shape[1]):
        offset = base + 2 * similarity.counters[row, counter_index]
        score += select_lane(current_lane, load(table, offset + 1), load(table, offset))
    for index in range(len(similarity.groups)):
        group = similarity.groups[index]
        if math.isnan(x[row, group.start]):
            continue
        group_offset = base + group.first_entry
        factor = select_lane(
            current_lane, load(table, group_offset + FACTOR + 1), load(table, group_offset + FACTOR)
        )
        determinant_ratio, offset = splat(1.0), group_offset + MOMENTS
        if group.joint:
            for last in range(group.start, group.stop):
                whitened = load(table, offset)
                for column in range(group.start, last + 1):
                    offset += 1
                    whitened += x[row, column] * load(table, offset)
                determinant_ratio += factor * whitened * whitened
                offset += 1
        else:
            # One exponent serves the whole group, so it takes one log and not one per column.
            for column in range(group.start, group.stop):
                distance = x[row, column] - load(table, offset)
                determinant_ratio *= 1.0 + (distance * factor) * (
                    distance * load(table, offset + 1)
                )
                offset += 2
        exponent = select_lane(
            current_lane,
            load(table, group_offset + EXPONENT + 1),
            load(table, group_offset + EXPONENT),
        )
        score += load(table, group_offset + SHIFT) + exponent * log(
            maximum(determinant_ratio, 1e-37)
        )
    return score


@inlined
def update_sufficient_statistics(
    similarity: Similarity, state: State, row: int, slot: int, sign: float
) -> None:
    """Add `row` to the statistics of `slot` if `sign` is 1, or remove it if -1."""
    x, sums = similarity.x, state.sums
    for counter_index in range(similarity.counters.shape[1]):
        counter = similarity.counters[row, counter_index]
        if counter != MISSING:
            state.counts[slot, counter] += int(sign)
    for index in range(len(similarity.groups)):
        group = similarity.groups[index]
        if math.isnan(x[row, group.start]):
            continue
        offset = group.first_entry + MOMENTS
        if group.joint:
            for last in range(group.start, group.stop):
                signed = sign * x[row, last]
                sums[slot, offset] += signed
                for column in range(group.start, last + 1):
                    offset += 1
                    sums[slot, offset] += signed * x[row, column]
                offset += 1
        else:
            for column in range(group.start, group.stop):
                signed = sign * x[row, column]
                sums[slot, offset] += signed
                sums[slot, offset + 1] += signed * x[row, column]
                offset += 2


@inlined
def refresh_row_entries(similarity: Similarity, state: State, row: int, slot: int) -> None:
    """Recompute the score table entries of `slot` that adding or removing `row` changed."""
    for counter_index in range(similarity.counters.shape[1]):
        _refresh_counter(similarity, state, slot, similarity.counters[row, counter_index])
    for index in range(len(similarity.groups)):
        if not math.isnan(similarity.x[row, similarity.groups[index].start]):
            _refresh_group(similarity, state, slot, similarity.groups[index])


@step
def refresh_slot(similarity: Similarity, state: State, slot: int) -> None:
    for counter in range(len(similarity.table_index)):
        _refresh_counter(similarity, state, slot, counter)
    for index in range(len(similarity.groups)):
        _refresh_group(similarity, state, slot, similarity.groups[index])


@step
def compute_log_prior(similarity: Similarity, state: State, slot: int) -> float:
    """Return the log cohesion plus log similarity of `slot`, whose score table is current."""
    value = 0.0
    for counter in range(len(similarity.table_index)):
        value += similarity.log_weight_tables[
            similarity.table_index[counter], state.counts[slot, counter]
        ]
    for index in range(len(similarity.groups)):
        group = similarity.groups[index]
        row_count = state.counts[slot, group.counter]
        if row_count:  # otherwise the similarity is 1, and no log determinant need have been kept
            prior_term = (
                group.shape * (group.stop - group.start) * math.log(similarity.prior_sum_of_squares)
            )
            posterior_term = (group.shape + 0.5 * row_count) * state.sums[
                slot, group.first_entry + SHIFT
            ]
            value += group.power * (prior_term - posterior_term)
    return value


@inlined
def _refresh_counter(similarity: Similarity, state: State, slot: int, counter: int) -> None:
    tables, table_index = similarity.log_weight_tables, similarity.table_index[counter]
    count, block, lane = state.counts[slot, counter], slot // WIDTH, slot % WIDTH
    log_weight = tables[table_index, count]
    state.score_table[block, 2 * counter, lane] = tables[table_index, count + 1] - log_weight
    state.score_table[block, 2 * counter + 1, lane] = (
        log_weight - tables[table_index, max(count - 1, 0)]
    )


@inlined
def _refresh_group(similarity: Similarity, state: State, slot: int, group: Any) -> None:
    table, sums, block, lane = state.score_table, state.sums, slot // WIDTH, slot % WIDTH
    row_count = state.counts[slot, group.counter]
    k = similarity.k0 + row_count
    if group.joint:
        log_determinant = _tabulate_whitening(
            state, slot, group, k, similarity.prior_sum_of_squares
        )
    else:
        determinant, offset = 1.0, group.first_entry + MOMENTS
        for _ in range(group.start, group.stop):
            mean = sums[slot, offset] / k
            sum_of_squares = (
                similarity.prior_sum_of_squares + sums[slot, offset + 1] - mean * sums[slot, offset]
            )
            table[block, offset, lane] = mean
            table[block, offset + 1, lane] = 1 / sum_of_squares
            determinant *= sum_of_squares
            offset += 2
        log_determinant = math.log(determinant)
    group_offset, shape = group.first_entry, group.shape + 0.5 * row_count
    table[block, group_offset + FACTOR, lane] = k / (k + 1)
    table[block, group_offset + FACTOR + 1, lane] = -k / (k - 1) if row_count else 0.0
    table[block, group_offset + EXPONENT, lane] = -group.power * (shape + 0.5)
    table[block, group_offset + EXPONENT + 1, lane] = group.power * (shape - 0.5)
    table[block, group_offset + SHIFT, lane] = -0.5 * group.power * log_determinant
    sums[slot, group_offset + SHIFT] = log_determinant


@step
def _tabulate_whitening(
    state: State, slot: int, group: Any, k: float, prior_sum_of_squares: float
) -> float:
    """Tabulate x -> L^-1 (x - m) in row-major order, where S = L L'; return log |S|."""
    table, sums, matrix = state.score_table, state.sums, state.scratch_matrix
    size, block, lane = group.stop - group.start, slot // WIDTH, slot % WIDTH
    first = group.first_entry + MOMENTS
    for row in range(size):
        offset = first + row * (row + 3) // 2
        for column in range(row + 1):
            centring = sums[slot, offset] * sums[slot, first + column * (column + 3) // 2] / k
            matrix[row, column] = sums[slot, offset + 1 + column] - centring
        matrix[row, row] += prior_sum_of_squares
    log_determinant = cholesky.factor_in_place(matrix, size)
    for row in range(size):
        offset, pivot, intercept = first + row * (row + 3) // 2, matrix[row, row], 0.0
        for column in range(row + 1):
            value = 1.0 if column == row else 0.0
            for inner in range(column, row):
                value -= matrix[row, inner] * matrix[inner, column]
            matrix[row, column] = table[block, offset + 1 + column, lane] = value / pivot
            intercept -= value / pivot * sums[slot, first + column * (column + 3) // 2] / k
        table[block, offset, lane] = intercept
    return log_determinant
