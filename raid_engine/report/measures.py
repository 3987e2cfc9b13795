"""One observed statistic per cell, such as its mean, with a design-based 95% interval."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from scipy.special import stdtrit

from raid_engine.report.figures.axis import AxisKind
from raid_engine.result import Interaction
from raid_engine.result.response import Observed, Response
from raid_engine.result.verdict import Facet
from raid_engine.study.precision import NORMAL_CRITICAL_VALUE


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


class CellMeasure(NamedTuple):
    name: str
    estimate: Callable[[Observed], Estimate]
    kind: AxisKind = "linear"
    min_row_count: int = 1
    facet: Facet = "mean"


def select_measures(row: Interaction, response: Response) -> list[CellMeasure]:
    """Return a measure for each affected component that one statistic shows (not shape)."""
    cells = [cell for cell in row.observed or [] if cell.count]
    if not cells or response.curve:
        return []
    if response.levels:
        return [_select_proportion_measure(cells, response, response.levels)]
    selected, affects = [], row.affects or ["mean"]
    if "mean" in affects:
        # What shows only on the log scale would look like parallel lines on a linear axis.
        is_log_scale = row.scale == "log" and all((cell.mean or 0) > 0 for cell in cells)
        name = f"{'mean' if response.rate is None else 'rate'} of {response.name}"
        selected.append(CellMeasure(name, _estimate_mean, "log" if is_log_scale else "linear"))
    if "spread" in affects and any(cell.count > 1 for cell in cells):
        name = f"standard deviation of {response.name}"
        selected.append(CellMeasure(name, _estimate_sd, min_row_count=2, facet="spread"))
    return selected


def _get_effective_count(cell: Observed) -> float:
    """Return 0 if the cell's design leaves its sampling error unknown."""
    return (cell.precision.effective_count or 0) if cell.precision else cell.count


def _estimate_mean(cell: Observed) -> Estimate:
    """Return the mean, or the rate if there is one, with a t interval."""
    value = cell.mean or 0 if cell.rate is None else cell.rate
    error, df = (cell.sd or 0) / math.sqrt(cell.count), cell.count - 1.0
    if cell.precision:
        error, df = cell.precision.standard_error or 0, cell.precision.degrees_of_freedom or 0
    half_width = error * float(stdtrit(max(df, 1), 0.975))
    low = value - half_width if cell.rate is None else max(0, value - half_width)
    return Estimate(value, low, value + half_width)


def _estimate_sd(cell: Observed) -> Estimate:
    """Return the sd with the normal-theory interval sd exp(+-z / sqrt(2 (n - 1)))."""
    sd, count = cell.sd or 0, _get_effective_count(cell)
    factor = math.exp(NORMAL_CRITICAL_VALUE / math.sqrt(2 * max(count - 1, 1))) if count else 1
    return Estimate(sd, sd / factor, sd * factor)


def _estimate_proportion(levels: Sequence[str], cell: Observed) -> Estimate:
    """Return the proportion in `levels`, with Wilson's interval."""
    proportion = min(1, sum((cell.probabilities or {})[level] for level in levels))
    count, z = _get_effective_count(cell), NORMAL_CRITICAL_VALUE
    centre = (count * proportion + z**2 / 2) / (count + z**2)
    half_width = z * math.sqrt(count * proportion * (1 - proportion) + z**2 / 4) / (count + z**2)
    return Estimate(proportion, centre - half_width, centre + half_width)


def _select_proportion_measure(
    cells: Sequence[Observed], response: Response, levels: list[str]
) -> CellMeasure:
    """Return the category's, or upper tail's, proportion that varies most between cells."""
    if response.type == "ordinal":
        options = {f"{level} or above": levels[k:] for k, level in enumerate(levels[1:-1], 1)}
        options[levels[-1]] = levels[-1:]
    else:
        options = {level: [level] for level in levels[len(levels) == 2 :]}

    def compute_variation(label: str) -> float:
        proportions = [
            (cell.count, _estimate_proportion(options[label], cell).value) for cell in cells
        ]
        overall = sum(row_count * proportion for row_count, proportion in proportions) / sum(
            row_count for row_count, _ in proportions
        )
        return sum(row_count * (proportion - overall) ** 2 for row_count, proportion in proportions)

    label = max(options, key=compute_variation)
    return CellMeasure(
        f"share with {response.name} = {label}",
        partial(_estimate_proportion, options[label]),
        "percent",
    )
