"""A pseudo-random subset of a study's observations that does not depend on the rows' order."""

from dataclasses import replace

import numpy as np

from raid_engine.compute.array_types import Bits, Floats, Ints
from raid_engine.study.study import Study

_HASHED_COVARIATE_COUNT = 12
_RARE_PROPORTION = 0.2
"""An outcome class is rare below this proportion of an equal allocation, and is raised to it."""
_MIN_CLUSTERS, _MAX_EXCESS = 50, 1.5


def subsample_study(study: Study, row_count: int) -> Study:
    """Keep about `row_count` rows, in whole clusters, with rare outcomes oversampled.

    Sampling weights undo the oversampling. At least `_MIN_CLUSTERS` clusters are kept; only if
    those have too many rows are they subsampled too.
    """
    if len(study.rows) <= row_count:
        return study
    if study.observations.cluster is not None:
        study = _sample_clusters(study, study.observations.cluster, row_count)
        if len(study.rows) <= _MAX_EXCESS * row_count:
            return study
    return sample_observations(study, row_count, oversample=True)


def sample_observations(study: Study, count: int, *, oversample: bool) -> Study:
    """Keep about `count` observations, and the extremes of any column that would be constant.

    Clusters are disregarded, and a row's frequency becomes its number of sampled observations.
    Without `oversample`, a rare outcome keeps its proportion and no weights are added.
    """
    data = study.observations
    sizes = data.apply_frequency(np.ones(len(data.y)))
    if sizes.sum() <= count:
        return study
    order, strata = np.argsort(_hash_rows(study), kind="stable"), _classify_outcomes(study)
    totals = np.bincount(strata, sizes)
    allocation = _allocate_sample(totals, count, oversample)
    if allocation is None:
        counts = _sample_systematically(order, sizes, np.zeros_like(strata), np.array([count]))
    else:
        counts = _sample_systematically(order, sizes, strata, allocation)
    counts[_find_missing_extremes(study, order, counts)] = 1
    rows, weight = np.flatnonzero(counts), None
    if oversample and allocation is not None:
        weight = (totals / np.maximum(np.bincount(strata, counts), 1))[strata[rows]]
    frequency = None if data.frequency_weight is None else counts[rows].astype(np.float64)
    return _select_rows(study, rows, frequency, weight)


def count_expanded_rows(study: Study) -> int:
    """Return the number of rows of `expand_frequencies(study)`."""
    frequency = study.observations.frequency_weight
    return len(study.rows) if frequency is None else int(frequency.sum())


def expand_frequencies(study: Study) -> Study:
    """Return the study with a row for each observation. The caller bounds their number."""
    if (frequency := study.observations.frequency_weight) is None:
        return study
    return _select_rows(study, np.repeat(np.arange(len(frequency)), frequency.astype(np.intp)))


def _sample_clusters(study: Study, cluster: Ints, row_count: int) -> Study:
    """Sample whole clusters. A cluster's stratum is the rarest outcome class that it contains."""
    cluster = np.unique(cluster, return_inverse=True)[1]
    cluster_count, row_keys = int(cluster.max()) + 1, _hash_rows(study)
    count = max(round(cluster_count * row_count / len(cluster)), _MIN_CLUSTERS)
    if count >= cluster_count:
        return study
    keys, strata = np.zeros(cluster_count, np.uint64), np.zeros(cluster_count, np.intp)
    np.add.at(keys, cluster, row_keys)
    np.maximum.at(strata, cluster, _classify_outcomes(study))
    order = np.lexsort([_mix_bits(np.arange(cluster_count, dtype=np.uint64)), keys])
    if (allocation := _allocate_sample(np.bincount(strata) * 1.0, count, True)) is None:
        strata, allocation = np.zeros_like(strata), np.array([count])
    counts = _sample_systematically(order, np.ones(cluster_count), strata, allocation)
    row_order = np.argsort(row_keys, kind="stable")
    counts[cluster[_find_missing_extremes(study, row_order, counts[cluster])]] = 1
    rows, frequency = np.flatnonzero(counts[cluster]), study.observations.frequency_weight
    weights = np.bincount(strata) / np.maximum(np.bincount(strata, counts), 1)
    return _select_rows(
        study,
        rows,
        None if frequency is None else frequency[rows],
        weights[strata[cluster[rows]]] if len(weights) > 1 else None,
    )


def _classify_outcomes(study: Study) -> Ints:
    """Return each row's outcome class, numbered from the most to the least frequent.

    The classes are the response's categories, event and censored, or zero and positive counts.
    """
    data = study.observations
    if data.event is not None:
        classes = data.event.astype(np.intp)
    elif study.y.is_categorical:
        classes = data.y.astype(np.intp)
    else:
        classes = ((data.y > 0) & (study.y.kind == "count")).astype(np.intp)
    totals = np.bincount(classes, data.frequency_weight)
    return np.argsort(np.argsort(-totals, kind="stable"))[classes]


def _allocate_sample(totals: Floats, count: int, oversample: bool) -> Ints | None:
    """Return the sample size of each stratum of size `totals`; None if no stratum is rare."""
    proportional = totals * count / totals.sum()
    minimum = np.minimum(totals, _RARE_PROPORTION * count / np.count_nonzero(totals))
    if not (is_rare := proportional < minimum).any():
        return None
    if oversample:
        remainder = (count - minimum[is_rare].sum()) / totals[~is_rare].sum()
        proportional = np.where(is_rare, minimum, totals * remainder)
    return np.where(totals > 0, np.maximum(proportional.round(), 1), 0).astype(np.intp)


def _sample_systematically(order: Ints, sizes: Floats, strata: Ints, allocation: Ints) -> Ints:
    """Return how many of each unit's `sizes` members are taken, evenly spaced along `order`."""
    selected = []
    for stratum in np.flatnonzero(allocation):
        units = order[strata[order] == stratum]
        ends = np.cumsum(sizes[units])
        positions = np.linspace(0, ends[-1] - 1, allocation[stratum])
        selected.append(units[np.searchsorted(ends, positions, side="right")])
    return np.bincount(np.concatenate(selected), minlength=len(sizes))


def _find_missing_extremes(study: Study, order: Ints, counts: Ints) -> Ints:
    """Return the unsampled rows with the extremes of each column that is constant in the sample."""
    sampled_rows, rows = np.flatnonzero(counts), []
    for variable in (study.y, *study.covariates, *study.adjust_for):
        if not np.fmin.reduce(sampled := variable.values[sampled_rows]) < np.fmax.reduce(sampled):
            values = variable.values[order]
            rows += order[[np.nanargmin(values), np.nanargmax(values)]].tolist()
    return np.setdiff1d(rows, sampled_rows).astype(np.intp)


def _select_rows(
    study: Study, rows: Ints, frequency: Floats | None = None, weight: Floats | None = None
) -> Study:
    """Return the study on `rows` with `frequency`, and its sampling weights times `weight`."""
    subset = study.select_subset([variable.name for variable in study.covariates], rows)
    if (previous := subset.observations.sampling_weight) is not None:
        weight = previous if weight is None else previous * weight
    if weight is not None:
        weight = weight / np.average(weight, weights=frequency)
    data = replace(subset.observations, frequency_weight=frequency, sampling_weight=weight)
    return replace(subset, observations=data)


def _hash_rows(study: Study) -> Bits:
    """Hash each cell's rank, or its category's count, so that units and labels have no effect."""
    covariates = sorted(study.covariates, key=lambda variable: variable.name)
    keys, frequency = np.zeros(len(study.rows), np.uint64), study.observations.frequency_weight
    for variable in (study.y, *covariates[:_HASHED_COVARIATE_COUNT]):
        ranks = np.unique(variable.values, return_inverse=True)[1]
        terms = np.bincount(ranks, frequency)[ranks] if variable.is_categorical else ranks
        keys = _mix_bits(keys + terms.astype(np.uint64))
    return keys


def _mix_bits(keys: Bits) -> Bits:
    for _ in range(2):
        keys = (keys ^ keys >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
    return keys
