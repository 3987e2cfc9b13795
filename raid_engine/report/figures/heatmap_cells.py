"""The shades, the marks and the legend that maps of evidence share."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from raid_engine.report.figures.canvas import Canvas, Point
from raid_engine.report.figures.swatch_legend import draw_swatch_legend
from raid_engine.report.status import FindingStatus

MARKS = {"firm": "●", "tentative": "○", "absent": ""}
P_VALUE_EDGES = (-math.log10(0.05), 2, 3, 5, 10)
"""The values of -log10 p from which the shades 1 to 5 apply."""
P_VALUE_LEGEND = ("> 0.05", "≤ 0.05", "≤ 0.01", "≤ 0.001", "≤ 1e−5", "≤ 1e−10")
_SHADES = ("#eef1f5", "#c9ddef", "#98c1e2", "#5c9dcf", "#2770ad", "#0b3d6b")


class HeatmapCell(NamedTuple):
    shade: int
    """0 to 5."""
    mark: str
    value_label: str


def label_marks(statuses: Iterable[FindingStatus]) -> dict[str, str]:
    """Return the legend's label for each mark that one of `statuses` has."""
    distinct = set(statuses)
    labels = {
        mark: sorted({status.label.lower() for status in distinct if status.strength == strength})
        for strength, mark in MARKS.items()
    }
    return {mark: " or ".join(names) for mark, names in labels.items() if mark and names}


def draw_heatmap_legend(
    canvas: Canvas, measure: str, labels: Sequence[str], marks: Mapping[str, str]
) -> float:
    """Draw the `labels` of the shades, then the marks. Return the legend's height."""
    entries: list[tuple[str, str | None]] = list(zip(labels, _SHADES, strict=True))
    entries += [(f"{mark} {label}", None) for mark, label in marks.items()]
    return draw_swatch_legend(canvas, measure, entries) + 4


def draw_heatmap_cell(
    canvas: Canvas, corner: Point, size: Point, cell: HeatmapCell, title: str
) -> None:
    tooltip = f"{title}: {cell.value_label}"
    canvas.add_rectangle(corner, size, _SHADES[cell.shade], tooltip, stroke="#fff")
    centre = corner[0] + size[0] / 2, corner[1] + size[1] / 2
    canvas.add_text(centre, cell.mark, "middle", fill="#fff" if cell.shade > 3 else None)
