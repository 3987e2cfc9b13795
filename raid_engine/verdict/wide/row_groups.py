"""Groups of rows with nearly equal scores, so that cell counts can stand for sums of scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.cluster.vq import vq

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.verdict.inference.covariance import ScanWeights

_GROUP_COUNTS = (2, 4, 6, 8, 10, 12)
_MIN_EFFICIENCY = 0.8
_LLOYD_ITERATIONS = 25


class RowGroups(NamedTuple):
    """G groups of n rows, for F components that have K scores in all."""

    labels: Ints
    """Each row's group, shape (n,)."""
    weights: Floats
    """Shape (1 + K, G): the mean variance weight, then each score's mean. All are scaled so that
    a product of columns has the statistic (sum z u)^2 / sum z^2 v."""
    efficiencies: Floats
    """The fraction of each component's sum of squared scores that lies between groups; (F,)."""


def group_rows(components: Sequence[ScanWeights]) -> RowGroups:
    """Return the k-means groups of the scores, as few as keep every component efficient."""
    scores = np.vstack([weights.scores for weights in components], dtype=np.float64)
    scores /= np.sqrt(np.mean(np.square(scores), axis=1, keepdims=True)) + 1e-30
    sizes = np.array([len(weights.scores) for weights in components])
    points = np.ascontiguousarray((scores / np.sqrt(np.repeat(sizes, sizes))[:, None]).T)
    variances = np.mean([w.variances / (w.variances.mean() + 1e-30) for w in components], axis=0)
    for count in _GROUP_COUNTS:
        labels = _run_k_means(points, count)
        means = _average_by_group(np.vstack([variances, scores]), labels, count)
        explained = np.mean(np.square(means[1:, labels]), axis=1)
        efficiencies = np.add.reduceat(explained, np.cumsum(sizes) - sizes) / sizes
        if efficiencies.min() >= _MIN_EFFICIENCY:
            break
    means[1:] /= np.sqrt(explained)[:, None] + 1e-30
    return RowGroups(labels, means.astype(np.float32), efficiencies)


def _run_k_means(points: Floats, count: int) -> Ints:
    """Run Lloyd's algorithm on `points`, shape (n, K), from bisections of the most varied group."""
    labels = np.zeros(len(points), np.intp)
    for new_label in range(1, count):
        deviations = points - _average_by_group(points.T, labels, count).T[labels]
        squares = _average_by_group(np.square(deviations).T, labels, count)
        squares *= np.bincount(labels, minlength=count)
        axis, label = np.unravel_index(squares.argmax(), squares.shape)
        labels[(labels == label) & (deviations[:, axis] > 1e-6)] = new_label
    for _ in range(_LLOYD_ITERATIONS):
        centres = _average_by_group(points.T, labels, count).T
        labels, _ = vq(points, centres, check_finite=False)
    return labels


def _average_by_group(values: Floats, labels: Ints, count: int) -> Floats:
    sums = np.array([np.bincount(labels, row, count) for row in values])
    return sums / np.maximum(np.bincount(labels, minlength=count), 1)
