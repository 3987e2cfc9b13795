"""Which rows a set is tested on, when covariates have missing cells."""

import itertools
from collections.abc import Mapping

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.compute.runtime import Runtime
from raid_engine.study import MIN_ROWS, Study
from raid_engine.verdict.design.basis import CovariateBasis, Term
from raid_engine.verdict.linalg import Projector

_COVARIATES_PER_CHUNK = 256


def select_analysis_rows(
    basis: CovariateBasis, term: Term, omitted_effects: Mapping[int, float]
) -> Ints:
    """Return the rows that have the term's covariates, less those that could bias its test.

    Where another covariate is missing, its effect stays in the residuals, and its correlates
    predict it jointly. That gives the test a noncentrality of up to about
    n * (fraction missing)^2 * `omitted_effects` * R^2, with R^2 of that covariate on the term.
    Rows are dropped for the covariate with the largest bound until the sum is small.
    """
    settings, is_kept = basis.settings.test, basis.find_observed_rows(term)
    others = [index for index in omitted_effects if index not in term]
    if others and is_kept.any():
        tensor, _ = basis.build_tensor_product(term, (1,), 16)
        design = np.vstack(
            [np.ones(basis.row_count), tensor, *(basis.get_test_columns(i, 2) for i in term)]
        )
        counts = basis.data.apply_frequency(is_kept.astype(np.float64))
        projector = Projector(design, counts)
        r_squared = [_compute_r_squared(projector, basis.get_test_columns(i, 2)) for i in others]
        effects = np.clip(r_squared, settings.min_missing_association, 1) * [
            omitted_effects[i] for i in others
        ]
        is_missing = np.array([basis.levels[index].codes < 0 for index in others])
        while is_kept.any():
            kept_counts = counts * is_kept
            bias_bounds = effects * np.square(is_missing @ kept_counts) / kept_counts.sum()
            if bias_bounds.sum() <= settings.max_missing_noncentrality:
                break
            is_kept &= ~is_missing[bias_bounds.argmax()]
    return np.flatnonzero(is_kept)


def count_disjoint_pairs(study: Study, runtime: Runtime) -> int:
    """Count the reportable pairs that have fewer than `MIN_ROWS` observations in common."""
    data, involving = study.observations, set(study.spec.involving)
    frequency = data.apply_frequency(np.ones(len(data.y), np.float32))
    missing_counts = np.array([frequency @ v.is_missing for v in study.covariates])
    is_suspect = missing_counts + missing_counts.max() > data.sample_size - MIN_ROWS
    suspects = list(itertools.compress(study.covariates, is_suspect))
    is_observed = np.array([~variable.is_missing for variable in suspects], np.float32)
    is_involved = np.array([not involving or variable.name in involving for variable in suspects])
    count = 0
    for start in range(0, len(suspects), _COVARIATES_PER_CHUNK):
        runtime.report()
        chunk = slice(start, start + _COVARIATES_PER_CHUNK)
        is_disjoint = (is_observed[chunk] * frequency) @ is_observed[start:].T < MIN_ROWS
        count += np.triu(is_disjoint & (is_involved[chunk, None] | is_involved[start:]), 1).sum()
    return int(count)


def _compute_r_squared(projector: Projector, columns: Floats) -> float:
    """Return the sum over `columns` of the fraction that the projector's design explains."""
    squared_norms = np.square(columns) @ projector.weights + 1e-9
    return float(
        (np.square(projector.compute_fitted(columns)) @ projector.weights / squared_norms).sum()
    )
