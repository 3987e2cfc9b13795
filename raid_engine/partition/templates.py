"""Templates: mean-field approximations to the posterior's modes, for `template_move.py`.

A template gives each row's probability of belonging to each large cluster of one mode, as the mean
of its Gibbs conditionals over several sweeps there. One draw's conditionals would not do: their
noise lowers the log acceptance ratio in proportion to the number of cluster parameters.

Two modes often differ in a few clusters only. A region is a subset of one template's clusters, and
a move replaces it by the region of another template that has the same rows. So it applies whichever
mode the other clusters are in, and they add no noise to its acceptance ratio.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from raid_engine.compute.array_types import Bools, Floats, Ints

MAX_TEMPLATE_CLUSTERS = 16
_MIN_PROBABILITY = 1e-7
_MIN_SHARED_FRACTIONS = (0.1, 0.3)
"""Two clusters are in one region if they share this fraction of the smaller one's rows."""
_MIN_EQUIVALENT_COSINE = 0.95
"""Regions get no move if each of their clusters is this similar to one of the other's."""

REGION_DTYPE = np.dtype(
    [
        ("template", np.int64),
        ("cluster_count", np.int64),
        ("clusters", np.int64, MAX_TEMPLATE_CLUSTERS),
        ("anchors", np.int64, MAX_TEMPLATE_CLUSTERS),
        ("min_log_probability", np.float64),
    ]
)
"""An anchor is a row that identifies its cluster. An allocation that is less probable than
`min_log_probability` lies outside the mode."""


class Templates(NamedTuple):
    probabilities: Floats
    """(templates, rows, `MAX_TEMPLATE_CLUSTERS`) float32."""
    regions: Any
    """(pairs, 2): the regions between which moves are proposed."""


def pack_templates(memberships: Sequence[Floats], row_count: int) -> Templates:
    """Pack membership probabilities, each of shape (rows, clusters), for the kernel."""
    probabilities = np.zeros((len(memberships), row_count, MAX_TEMPLATE_CLUSTERS), np.float32)
    for index, membership in enumerate(memberships):
        probabilities[index, :, : membership.shape[1]] = membership + _MIN_PROBABILITY
    regions = [
        _build_region(template, memberships[template], is_included)
        for pair in combinations(range(len(memberships)), 2)
        for masks in _iter_differing_regions(*(memberships[template] for template in pair))
        for template, is_included in zip(pair, masks, strict=True)
    ]
    return Templates(probabilities, np.array(regions, REGION_DTYPE).reshape(-1, 2))


def _iter_differing_regions(first: Floats, second: Floats) -> Iterator[tuple[Bools, Bools]]:
    """Yield masks of each template's clusters, for the connected components of their overlap."""
    overlap = first.T @ second
    shared_fractions = overlap / np.minimum.outer(first.sum(axis=0), second.sum(axis=0))
    norms = np.outer(np.linalg.norm(first, axis=0), np.linalg.norm(second, axis=0))
    is_equivalent = overlap > _MIN_EQUIVALENT_COSINE * norms
    seen = set()
    for min_fraction in _MIN_SHARED_FRACTIONS:
        is_linked = shared_fractions >= min_fraction
        paths = np.linalg.matrix_power(is_linked @ is_linked.T, MAX_TEMPLATE_CLUSTERS)
        for mask in np.unique(paths, axis=0):
            other_mask = mask @ is_linked
            sizes = mask.sum(), other_mask.sum()
            differs = is_equivalent[mask].sum() < max(sizes) and sum(sizes) > 2
            if differs and (key := mask.tobytes()) not in seen:
                seen.add(key)
                yield mask, other_mask


def _build_region(template: int, membership: Floats, is_included: Bools) -> tuple[Any, ...]:
    clusters, anchors = np.zeros((2, MAX_TEMPLATE_CLUSTERS), np.int64)
    membership, cluster_count = membership[:, is_included], is_included.sum()
    clusters[:cluster_count] = np.flatnonzero(is_included)
    is_free = np.ones(len(membership), bool)
    for index, column in enumerate(membership.T):
        anchors[index] = np.argmax(is_free * (1 + column))
        is_free[anchors[index]] = False
    smoothed = membership + _MIN_PROBABILITY
    logs = np.log(smoothed / smoothed.sum(axis=1, keepdims=True))
    # The bound is 4 sd below the mean log probability, and 10 more for the template's misfit.
    means = (membership * logs).sum(axis=1)
    variance = max((membership * logs**2).sum() - (means**2).sum(), 0)
    return template, cluster_count, clusters, anchors, means.sum() - 4 * np.sqrt(variance) - 10


def is_same_mode(labels: Ints, membership: Floats) -> bool:
    """Return whether `labels` overlaps `membership` about as much as a draw from it would."""
    overlap = np.array([np.bincount(labels, column) for column in membership.T])
    matched_count = min(overlap.max(axis=0).sum(), overlap.max(axis=1).sum())
    expected_count = (membership**2).sum()
    return matched_count > expected_count - 3 * np.sqrt(len(labels) - expected_count + 1)
