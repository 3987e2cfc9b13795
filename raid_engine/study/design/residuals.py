"""A quick additive regression, and the dependence that its residuals show within groups."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.spec import Kind
from raid_engine.study.observations import Observations

_MAX_DUMMY_LEVELS = 7
_MAX_BASIS_SIZE = 24
_MAX_EXACT_LEVERAGE_GROUPS = 200
_MIN_UNITS_PER_COLUMN = 5
_TRIMMED_MEAN_SQUARE = 0.4377
"""The mean of the lowest 80% of a chi-square distribution with 1 degree of freedom."""


class Residuals(NamedTuple):
    values: Floats
    """Shape (n,)."""
    basis: Floats
    """Shape (k, n): orthonormal, centred vectors that span the fitted values."""


class GroupVariance(NamedTuple):
    """A one-way analysis of variance of the residuals."""

    p_value: float = 1.0
    intraclass_correlation: float = 0.0
    roughness: float = 0.0
    """The between-group variance estimated from adjacent groups, over that from all groups.

    It is near 1 for independent group effects, and near 0 for a smooth or stepwise trend.
    """
    roughness_p_value: float = 1.0


def score_response(kind: Kind, observations: Observations) -> Floats:
    """Return one bounded score for each row: a rank, a class indicator or a log-rank score."""
    y = (
        observations.y
        if observations.offset is None
        else observations.y / np.exp(observations.offset)
    )
    _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    if observations.event is not None:
        at_risk_counts = counts[::-1].cumsum()[::-1]
        hazards = np.bincount(codes, observations.event) / at_risk_counts
        return observations.event - hazards.cumsum()[codes]
    if kind == "nominal":
        return (codes == counts.argmax()).astype(np.float64)
    return ((counts.cumsum() - counts / 2) / len(y))[codes]


def compute_residuals(scores: Floats, predictors: Sequence[tuple[Floats, bool]]) -> Residuals:
    """Regress `scores` on the terms that correlate most with them.

    Each predictor has its values, and whether it is nominal.
    """
    scores = scores - scores.mean()
    terms = [term for predictor in predictors for term in _build_terms(*predictor)]
    terms.sort(key=lambda term: -abs(term @ scores))
    size = min(_MAX_BASIS_SIZE, len(scores) // _MIN_UNITS_PER_COLUMN)
    matrix = np.reshape(terms[:size], (-1, len(scores)))
    eigenvalues, eigenvectors = np.linalg.eigh(matrix @ matrix.T)
    is_kept = eigenvalues > 1e-8
    basis = (eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept])).T @ matrix
    return Residuals(scores - (basis @ scores) @ basis, basis)


def _build_terms(values: Floats, is_nominal: bool) -> list[Floats]:
    """Return centred unit vectors: a few levels' indicators, or a clipped line and its square."""
    observed = values[~np.isnan(values)]
    if len(observed) == 0 or observed.min() == observed.max():
        return []
    if is_nominal:
        levels = np.unique(observed)
        terms = [1.0 * (values == level) for level in levels if len(levels) <= _MAX_DUMMY_LEVELS]
    else:
        scaled = np.nan_to_num(values - observed.mean()) / np.ptp(observed)
        line = np.clip(scaled / scaled.std(), -3, 3)
        terms = [line, line**2]
    centred = [term - term.mean() for term in terms]
    return [term / norm for term in centred if (norm := np.linalg.norm(term)) > 1e-8]


def analyze_group_variance(residuals: Residuals, codes: Ints) -> GroupVariance:
    """Compare the residual variance between and within groups with consecutive `codes`.

    The regression's degrees of freedom are divided between the two by their leverages.
    """
    values, basis = residuals
    sizes = np.bincount(codes)
    means = np.bincount(codes, values) / sizes
    leverage = len(basis) * len(sizes) / len(values)
    if len(sizes) <= _MAX_EXACT_LEVERAGE_GROUPS:
        leverage = sum((np.bincount(codes, vector) ** 2 / sizes).sum() for vector in basis)
    between_df = len(sizes) - 1 - leverage
    within_df = len(values) - len(sizes) - (len(basis) - leverage)
    if min(between_df, within_df) < 1 or values @ values < 1e-12:
        return GroupVariance()
    between = float(sizes @ means**2 / between_df)
    within = max(np.square(values - means[codes]).sum() / within_df, 1e-12 * between)
    if between <= within:
        return GroupVariance()
    differences = np.sort(np.diff(means) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1]))
    adjacent = differences[: round(0.8 * len(differences))].mean() / _TRIMMED_MEAN_SQUARE
    return GroupVariance(
        fdtrc(between_df, within_df, between / within),
        (between - within) / (between + (sizes.mean() - 1) * within),
        (adjacent - within) / (between - within),
        fdtrc(0.4 * len(sizes), within_df, adjacent / within),
    )
