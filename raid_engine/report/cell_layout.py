"""A set's cells, with what was observed and predicted in each, arranged for drawing."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from raid_engine.formatting import count_significant_digits, format_number
from raid_engine.result import Interaction
from raid_engine.result.partition import Predicted
from raid_engine.result.response import Bins, Observed


class Cell(NamedTuple):
    levels: tuple[str, ...]
    observed: Observed | None
    predicted: Predicted | None


class CellLayout(NamedTuple):
    """The last variable, the treatment or that with the fewest levels, sets the style."""

    variables: list[str]
    levels: list[list[str]]
    cells: list[Cell]
    """The last variable changes fastest. Those with nothing to show are left out."""


def build_cell_layout(
    row: Interaction, bins: Mapping[str, Bins], treatment: str | None
) -> CellLayout | None:
    observed = {tuple(cell.levels): cell for cell in row.observed or []}
    predicted = {tuple(c.levels): c for c in row.predictive.cells} if row.predictive else {}
    keys = list(observed | predicted)
    if not keys:
        return None
    levels = [list(dict.fromkeys(column)) for column in zip(*keys, strict=True)]
    names = row.variables
    labels = [
        label_levels(variable_levels, bins.get(name))
        for name, variable_levels in zip(names, levels, strict=True)
    ]
    order = sorted(
        range(len(names)),
        key=lambda i: (names[i] == treatment, -len(levels[i]), names[i] not in bins),
    )
    keys.sort(key=lambda key: [levels[i].index(key[i]) for i in order])
    observed = {key: cell for key, cell in observed.items() if cell.count}
    cells = [
        Cell(tuple(labels[i][key[i]] for i in order), observed.get(key), predicted.get(key))
        for key in keys
        if key in observed or key in predicted
    ]
    if not cells:
        return None
    return CellLayout([names[i] for i in order], [list(labels[i].values()) for i in order], cells)


def format_condition(name: str, level: str) -> str:
    if not name:
        return level
    return f"{name} {level}" if level.startswith(("≤ ", "> ")) else f"{name} = {level}"


def format_heading(names: Sequence[str], levels: Sequence[str]) -> str:
    """Return the conditions of the first variables, one for each of `levels`."""
    return ", ".join(map(format_condition, names, levels, strict=False))


def label_levels(levels: Sequence[str], bins: Bins | None) -> dict[str, str]:
    """Map each level to its bin's range, or to itself if the bin holds a single value."""
    labels = {level: level for level in levels}
    if not bins or not bins.cut_points or not bins.labels[0][0].isalpha():
        return labels
    points = bins.cut_points
    spacings = [b - a for a, b in pairwise(points)]
    digits = max(4, count_significant_digits(max(map(abs, points)), min(spacings, default=0)))
    cuts = [format_number(point, digits) for point in points]
    between = (f"{a} to {b}" for a, b in pairwise(cuts))
    ranges = dict(zip(bins.labels, [f"≤ {cuts[0]}", *between, f"> {cuts[-1]}"], strict=True))
    return {level: ranges.get(level, level) for level in levels}
