"""The kernel that finds each cluster's best rules, by counting bits."""

from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Bits, Floats, Ints
from raid_engine.compute.jit import as_int, inlined, kernel, popcount

_TIE_TOLERANCE = 1e-12

Candidate = tuple[float, float, float]
"""A set's key, and its rule's support and confidence."""


class Thresholds(NamedTuple):
    support: float
    confidence: float
    cluster_size: int
    triples: bool


class Cluster(NamedTuple):
    size: int
    start: int
    stop: int
    """Its rows are the bits of words `start` to `stop`."""


def decode_set_key(key: int, covariate_count: int) -> tuple[int, ...]:
    """Decode a set's key: three base-`covariate_count` digits, the last repeated for a pair."""
    return tuple(
        dict.fromkeys(key // covariate_count**exponent % covariate_count for exponent in (2, 1, 0))
    )


@kernel
def find_best_rules(
    row_items: Ints, covariate: Ints, labels: Ints, thresholds: Thresholds
) -> Floats:
    """Return each cluster's rules with the highest support + confidence, for pairs and triples.

    The result has shape (rules, 6): draw, cluster, set key, support, confidence and cluster size.
    """
    records: list[float] = [0.0][:0]
    for draw in range(len(labels)):
        bits, sizes, starts = _pack_bitsets(row_items, len(covariate), labels[draw])
        for cluster_index in range(len(sizes)):
            if sizes[cluster_index] >= thresholds.cluster_size:
                cluster = Cluster(
                    sizes[cluster_index], starts[cluster_index], starts[cluster_index + 1]
                )
                for rule in _find_cluster_rules(cluster, bits, covariate, thresholds):
                    for value in (float(draw), float(cluster_index), *rule, float(cluster.size)):
                        records.append(value)
    return np.array(records).reshape(-1, 6)


@kernel
def _pack_bitsets(row_items: Ints, item_count: int, labels: Ints) -> tuple[Bits, Ints, Ints]:
    """Return row bitsets (items + 1, words), grouped by cluster, and cluster sizes and offsets."""
    cluster_count = 0
    for label in labels:
        cluster_count = max(cluster_count, label + 1)
    sizes, starts = np.zeros(cluster_count, np.int64), np.zeros(cluster_count + 1, np.int64)
    for label in labels:
        sizes[label] += 1
    for cluster in range(cluster_count):
        starts[cluster + 1] = starts[cluster] + (sizes[cluster] + 63) // 64
        sizes[cluster] = 0
    bits = np.zeros((item_count + 1, starts[cluster_count]), np.uint64)
    for row, label in enumerate(labels):
        word = np.uint64(starts[label] + sizes[label] // 64)
        bit = np.uint64(1) << np.uint64(sizes[label] % 64)
        sizes[label] += 1
        for column in range(row_items.shape[1]):
            bits[row_items[row, column], word] |= bit
    return bits, sizes, starts


@kernel
def _find_cluster_rules(
    cluster: Cluster, bits: Bits, covariate: Ints, thresholds: Thresholds
) -> list[Candidate]:
    """Return the best itemsets. An itemset's best rule has its rarest subset as antecedent."""
    min_count, base = max(thresholds.support * cluster.size - 1e-9, 0.5), covariate[-1] + 1
    items, item_counts, count = (
        np.empty(len(bits), np.int64),
        np.empty(len(bits), np.int64),
        as_int(0),
    )
    for item in range(len(covariate)):
        items[count], item_counts[count] = item, _count_rows(bits, cluster, item, item, item)
        count += item_counts[count] >= min_count
    pair_counts = np.zeros((count, count) if thresholds.triples else (0, 0), np.int64)
    best_pairs, best_triples = [(0.0, 0.0, 0.0)][:0], [(0.0, 0.0, 0.0)][:0]
    min_score = 0.0
    for a in range(count):
        for b in range(a + 1, count):
            joint_count = _count_rows(bits, cluster, items[a], items[b], items[b])
            if joint_count < min_count:  # as two levels of one covariate always are
                continue
            if thresholds.triples:
                pair_counts[a, b] = joint_count
            support, confidence = (
                joint_count / cluster.size,
                joint_count / min(item_counts[a], item_counts[b]),
            )
            if (
                support + confidence >= min_score
                and confidence >= thresholds.confidence - _TIE_TOLERANCE
            ):
                key = (covariate[items[a]] * base + covariate[items[b]]) * base
                key += covariate[items[b]]
                min_score = _retain_rule(best_pairs, (float(key), support, confidence), min_score)
    min_score = 0.0
    for a in range(len(pair_counts)):
        for b in range(a + 1, count):
            if pair_counts[a, b] < min_count or pair_counts[a, b] / cluster.size + 1 < min_score:
                continue
            for c in range(b + 1, count):
                antecedent_count = min(pair_counts[a, b], pair_counts[a, c], pair_counts[b, c])
                joint_count = (
                    _count_rows(bits, cluster, items[a], items[b], items[c])
                    if antecedent_count
                    else 0
                )
                if joint_count < min_count:
                    continue
                support, confidence = joint_count / cluster.size, joint_count / antecedent_count
                if (
                    support + confidence >= min_score
                    and confidence >= thresholds.confidence - _TIE_TOLERANCE
                ):
                    key = (covariate[items[a]] * base + covariate[items[b]]) * base
                    key += covariate[items[c]]
                    min_score = _retain_rule(
                        best_triples, (float(key), support, confidence), min_score
                    )
    return best_pairs + best_triples


@kernel
def _retain_rule(best: list[Candidate], rule: Candidate, min_score: float) -> float:
    """Add `rule`, dropping any that it beats; return the new minimum score."""
    score = rule[1] + rule[2]
    if score > min_score + 2 * _TIE_TOLERANCE:
        best.clear()
        min_score = score - _TIE_TOLERANCE
    best.append(rule)
    return min_score


@inlined
def _count_rows(bits: Bits, cluster: Cluster, a: int, b: int, c: int) -> int:
    """Return the number of the cluster's rows that have items `a`, `b` and `c`."""
    count = 0
    for word in range(np.uint64(cluster.start), np.uint64(cluster.stop)):
        count += popcount(bits[a, word] & bits[b, word] & bits[c, word])
    return count
