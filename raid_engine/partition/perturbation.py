"""Initial partitions and perturbations of a partition, from approximate distances between rows."""

import math

import numpy as np

from raid_engine.compute.array_types import Bools, Floats, Ints
from raid_engine.partition.model_builder import PartitionModel
from raid_engine.partition.state import MISSING

_MAX_INITIAL_CLUSTERS = 32
_NEIGHBOUR_COUNT, _MAX_SPLIT_VALUES = 128, 6
_MIN_TIED_FRACTION = 0.9


def embed_rows(model: PartitionModel) -> tuple[Floats, Ints]:
    """Return coordinates (rows, features) for approximate distances, and the category codes.

    The response has weight 2, and each category has an arbitrary coordinate.
    """
    design, y = model.response.y[:, 1:-1], model.response.y[:, -1:]
    y = y / model.response.y[:, :1]  # The divisor is a count's exposure, and otherwise 1.
    counters = model.similarity.counters
    # Other columns count a row's observed cells, and have one value beside `MISSING`.
    categories = counters[:, ((counters > MISSING) & (counters < counters.max(axis=0))).any(axis=0)]
    coordinates = np.sin(np.arange(counters.max() + 1, dtype=np.float32) * 2.4)
    columns = [2 * y / (y.std() or 1), design, model.similarity.x, coordinates[categories]]
    return np.nan_to_num(np.hstack(columns)), categories


def sample_initial_partition(points: Floats, chain_index: int, rng: np.random.Generator) -> Ints:
    """Return a Voronoi partition around random rows, whose number depends on `chain_index`."""
    max_cluster_count = min(math.sqrt(len(points)), _MAX_INITIAL_CLUSTERS)
    cluster_count = round(
        max_cluster_count
        ** ((0.7, 0.0, 1.0, 0.4)[chain_index] if chain_index < 4 else rng.random())
    )
    return _find_nearest(points, points[rng.choice(len(points), cluster_count, replace=False)])


def perturb_by_distance(
    labels: Ints, points: Floats, categories: Ints, rng: np.random.Generator
) -> Ints:
    """Return `labels` with one cluster dissolved, one split, or both."""
    labels, choice = labels.astype(np.int64), rng.random()
    if choice < 0.7:
        is_dissolved = labels == rng.choice(np.flatnonzero(np.bincount(labels)))
        if len(others := np.flatnonzero(~is_dissolved)):
            others = others[rng.integers(len(others), size=_NEIGHBOUR_COUNT)]
            labels[is_dissolved] = labels[
                others[_find_nearest(points[is_dissolved], points[others])]
            ]
    if choice > 0.3:
        row_indices = np.flatnonzero(labels == labels[rng.integers(len(labels))])
        labels[row_indices[_sample_split(points[row_indices], categories[row_indices], rng)]] = (
            labels.max() + 1
        )
    return labels


def perturb_by_value(labels: Ints, points: Floats, rng: np.random.Generator) -> Ints | None:
    """Return `labels` split or merged by tied values, or None if the random choice has none."""
    perturb = _split_by_value if rng.random() < 0.6 else _merge_by_value
    return perturb(labels.astype(np.int64), points, rng)


def _split_by_value(labels: Ints, points: Floats, rng: np.random.Generator) -> Ints | None:
    """Divide a random cluster among all the values of a random column, if it has few there.

    The similarity rewards clusters that are constant in a column; a split in two may give none.
    """
    row_indices = np.flatnonzero(labels == rng.choice(labels))
    if not len(varying_columns := np.flatnonzero(np.ptp(points[row_indices], axis=0))):
        return None
    column = points[row_indices, rng.choice(varying_columns)]
    values, value_indices = np.unique(column, return_inverse=True)
    if len(values) > _MAX_SPLIT_VALUES:
        return None
    labels = labels.copy()
    labels[row_indices] = labels.max() + 1 + value_indices
    return labels


def _merge_by_value(labels: Ints, points: Floats, rng: np.random.Generator) -> Ints | None:
    """Merge some clusters that are nearly constant at a random row's value in one column."""
    is_tied, sizes = points == rng.choice(points), np.bincount(labels)
    for column in rng.permutation(is_tied.T):
        clusters = np.flatnonzero(np.bincount(labels, column) > _MIN_TIED_FRACTION * sizes)
        if len(clusters) > 1:
            clusters = rng.permutation(clusters)[: rng.integers(2, _MAX_SPLIT_VALUES + 1)]
            return np.where(np.isin(labels, clusters), clusters[0], labels)
    return None


def _sample_split(points: Floats, categories: Ints, rng: np.random.Generator) -> Bools:
    """Return a mask (rows,) that splits at a column's median, by a category, or by two rows."""
    choice = rng.random()
    if choice < 0.4:
        column = points[:, rng.integers(points.shape[1])]
        return column > np.median(column)
    if choice < 0.55 and categories.shape[1]:
        codes = categories[:, rng.integers(categories.shape[1])]
        return codes == rng.choice(codes)
    return _find_nearest(points, points[rng.integers(len(points), size=2)]) == 1


def _find_nearest(points: Floats, centres: Floats) -> Ints:
    """Return the index of the nearest of `centres` for each of `points`."""
    return np.argmax(points @ centres.T - (centres**2).sum(axis=1) / 2, axis=1)
