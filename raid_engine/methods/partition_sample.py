"""The rows that the sampler is given: one for each observation, or for each sampled one."""

from dataclasses import replace

import numpy as np

from raid_engine.partition.serialization import FitMetadata
from raid_engine.study import Study
from raid_engine.study.subsampling import expand_frequencies, sample_observations
from raid_engine.table import Variable

_GOLDEN_RATIO = (1 + 5**0.5) / 2


def sample_partition_rows(study: Study, count: int) -> Study:
    """Return about `count` observations as rows.

    Rare categories are oversampled, since class weights correct their predictions exactly.
    """
    oversample = study.y.kind in ("binary", "nominal")
    return expand_frequencies(sample_observations(study, count, oversample=oversample))


def build_partition_response(study: Study) -> Variable:
    """Return the response, with tied event times spread over the interval that rounds to them.

    On the log scale, ties at short times would form clusters of their own. The interval's width is
    the median gap between distinct times, and a low-discrepancy sequence fills it evenly.
    """
    times, event = study.y.values, study.observations.event
    if event is None:
        return study.y
    distinct, time_index = np.unique(times, return_inverse=True)
    tied = np.flatnonzero(event & (np.bincount(time_index, event)[time_index] > 1))
    tied = tied[np.argsort(times[tied], kind="stable")]
    half_gap = np.median(np.diff(distinct)) / 2 if len(distinct) > 1 else 0.0
    lower, upper = np.maximum(times[tied] - half_gap, times[tied] / 2), times[tied] + half_gap
    spread = times.copy()
    spread[tied] = lower + (upper - lower) * (np.arange(1, len(tied) + 1) * _GOLDEN_RATIO % 1)
    return replace(study.y, data=spread)


def describe_partition_rows(study: Study) -> FitMetadata:
    """Return what `restore_partition_rows` and the predictor need to know of the fitted `study`."""
    class_weights = None
    if (weight := study.observations.sampling_weight) is not None:
        class_weights = np.ones(len(study.y.levels))
        class_weights[study.y.codes] = weight
    return FitMetadata(
        covariates=[variable.name for variable in (*study.covariates, *study.adjust_for)],
        rows=study.rows.tolist(),
        successes=(study.y.values == 1).tolist() if study.spec.trials else None,
        class_weights=None if class_weights is None else class_weights.tolist(),
    )


def restore_partition_rows(study: Study, metadata: FitMetadata) -> Study:
    """Return the covariates and rows of `study` that stored draws refer to."""
    indices = np.searchsorted(study.rows, metadata.rows)
    if metadata.successes is not None:
        # With `trials`, a table row's successes and failures are adjacent rows of the study.
        indices += study.y.values[indices] != metadata.successes
    return study.select_subset(metadata.covariates, indices)
