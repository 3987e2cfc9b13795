"""The response as observed: overall, in a group of rows, or in each cell of a set."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from raid_engine.compute.array_types import Floats
from raid_engine.result.response import QUANTILES, ObservedCell
from raid_engine.study.kaplan_meier import MAX_STEPS, estimate_survival_curve, select_risk_times
from raid_engine.study.observations import Observations
from raid_engine.study.precision import estimate_precision, has_complex_design
from raid_engine.table import Variable

MAX_CELLS = 256
_MIN_STEPS, _MAX_TOTAL_STEPS = 10, 800
"""The bounds on the survival curves of one set: for each cell, and for all cells together."""


def summarize_response(
    response: Variable,
    data: Observations,
    risk_times: Floats | None = None,
    max_steps: int = MAX_STEPS,
) -> dict[str, Any]:
    """Return the fields of `Observed` for `data.y`; `response` gives only the type and levels.

    `risk_times` and `max_steps` apply to the survival curve of a censored response.
    """
    counts = data.apply_frequency(np.ones(len(data.y)))
    count = round(counts.sum())
    fields: dict[str, Any] = {"count": count}
    if data.event is not None:
        fields["events"] = round(counts[data.event].sum())
    if count == 0:
        return fields
    if data.event is not None:
        risk_times = select_risk_times(data) if risk_times is None else risk_times
        return fields | {"curve": estimate_survival_curve(data, risk_times, max_steps)}
    if has_complex_design(data) or data.offset is not None:
        fields["precision"] = estimate_precision(data, count, response.is_categorical)
    if response.is_categorical:
        totals = np.bincount(data.y.astype(np.intp), data.weight, len(response.levels))
        proportions = (totals / totals.sum()).tolist()
        return fields | {"probabilities": dict(zip(response.levels, proportions, strict=True))}
    mean = data.compute_mean(data.y)
    if data.offset is not None:
        exposure = np.exp(data.offset)
        fields |= {"exposure": counts @ exposure, "rate": mean / data.compute_mean(exposure)}
    mean_square = data.compute_mean(np.square(data.y - mean))
    return fields | {
        "mean": mean,
        "sd": math.sqrt(mean_square * count / (count - 1)) if count > 1 else None,
        "quantiles": label_quantiles(_compute_quantiles(data)),
    }


def label_quantiles(values: Floats) -> dict[str, float]:
    return dict(zip(map(str, QUANTILES), values.tolist(), strict=True))


def summarize_cells(
    response: Variable, data: Observations, binned: Sequence[Variable]
) -> list[ObservedCell] | None:
    """Summarise each combination of levels in row-major order; None above `MAX_CELLS`."""
    shape = [len(variable.levels) for variable in binned]
    if (cell_count := math.prod(shape)) > MAX_CELLS:
        return None
    codes = np.array([variable.codes for variable in binned])
    complete = np.flatnonzero((codes >= 0).all(axis=0))
    cell = np.ravel_multi_index(tuple(codes[:, complete]), shape).astype(np.uint8)
    ends = np.cumsum(np.bincount(cell, minlength=cell_count))
    groups = np.split(complete[np.argsort(cell, kind="stable")], ends[:-1])
    combinations = itertools.product(*(variable.levels for variable in binned))
    risk_times = None if data.event is None else select_risk_times(data)
    max_steps = min(max(_MAX_TOTAL_STEPS // max(cell_count, 1), _MIN_STEPS), MAX_STEPS)
    return [
        ObservedCell(
            levels=list(levels),
            **summarize_response(response, data.select_rows(rows), risk_times, max_steps),
        )
        for levels, rows in zip(combinations, groups, strict=True)
    ]


def _compute_quantiles(data: Observations) -> Floats:
    """Interpolate between order statistics, so that frequencies match the expanded rows."""
    if data.weight is None:
        return np.quantile(data.y, QUANTILES)
    positions = np.array(QUANTILES) * (data.sample_size - 1)
    ranks = np.concatenate([np.floor(positions), np.ceil(positions)]).astype(np.int64)
    lower, upper = data.select_order_statistics(data.y, ranks).reshape(2, -1)
    return lower + (upper - lower) * (positions % 1)
