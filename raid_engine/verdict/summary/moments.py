"""A finding in shape, described by the skewness or the kurtosis of one cell's residuals."""

import math
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats
from raid_engine.study import Study
from raid_engine.study.observations import Observations
from raid_engine.study.precision import NORMAL_CRITICAL_VALUE
from raid_engine.verdict.design.basis import Term
from raid_engine.verdict.search.null_model import NullModel
from raid_engine.verdict.summary.groups import MIN_CELL_SIZE, assign_cells, group_covariates

_MOMENT_NAMES = ("skewness", "excess kurtosis")


class MomentDifference(NamedTuple):
    """The cell whose shape scores are largest, and the moment that differs most there."""

    conditions: list[tuple[str, str]]
    """Each variable's name and group label."""
    moment: str
    inside: float
    outside: float


def find_moment_difference(model: NullModel, term: Term, study: Study) -> MomentDifference | None:
    """Return None unless the difference is significant at the 5% level."""
    if not (groups := group_covariates(model, term, study)):
        return None
    cells, shape = assign_cells(groups)
    cell_count, data = math.prod(shape), model.data
    sizes = np.bincount(cells, data.weight, cell_count)[:cell_count]
    scores = data.apply_weight(model.fit["shape"].score_residuals)
    sums = np.array([np.bincount(cells, score, cell_count)[:cell_count] for score in scores])
    cell = (np.square(sums).sum(axis=0) / np.maximum(sizes, 1)).argmax()
    errors = model.fit["mean"].working_residuals[0] * np.exp(
        -model.fit["spread"].linear_predictor[0] / 2
    )
    parts = [
        data.replace_response(errors).select_rows(rows) for rows in (cells == cell, cells != cell)
    ]
    if any(part.sample_size < MIN_CELL_SIZE or not part.y.std() for part in parts):
        return None
    (inside, inside_variances), (outside, outside_variances) = map(_estimate_moments, parts)
    z = np.abs(inside - outside) / np.sqrt(inside_variances + outside_variances + 1e-12)
    if z[moment := int(z.argmax())] < NORMAL_CRITICAL_VALUE:
        return None
    indices = zip(groups, np.unravel_index(cell, shape), strict=True)
    conditions = [(group.variable, group.labels[index]) for group, index in indices]
    return MomentDifference(conditions, _MOMENT_NAMES[moment], inside[moment], outside[moment])


def _estimate_moments(data: Observations) -> tuple[Floats, Floats]:
    """Return the skewness and the excess kurtosis, and their variances by the delta method."""
    centred = data.y - data.compute_mean(data.y)
    z = centred / np.sqrt(data.compute_mean(np.square(centred)))
    square = z * z
    third, fourth = data.compute_mean(np.array([square * z, square * square]))
    influence = np.array(
        [(square - 3 - 1.5 * third * z) * z, (square - 2 * fourth) * square - 4 * third * z]
    )
    variances = data.compute_mean(np.square(influence - data.compute_mean(influence)[:, None]))
    return np.array([third, fourth - 3]), variances / data.sample_size
