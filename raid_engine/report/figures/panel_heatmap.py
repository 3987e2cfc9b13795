"""The overview of a panel: leading responses by leading sets, darker for stronger evidence."""

import math

from raid_engine.formatting import format_p_value, format_set
from raid_engine.report.figures.canvas import MUTED, WIDTH, Canvas, Drawing, Figure
from raid_engine.report.figures.heatmap_cells import (
    MARKS,
    P_VALUE_EDGES,
    P_VALUE_LEGEND,
    HeatmapCell,
    draw_heatmap_cell,
    draw_heatmap_legend,
    label_marks,
)
from raid_engine.report.figures.typography import estimate_width
from raid_engine.report.status import classify_finding
from raid_engine.result import Result

_MAX_RESPONSES = 40
_MAX_LABEL_WIDTH = 170
_ROW_HEIGHT, _MAX_CELL_WIDTH = 18, 36


def draw_panel_heatmap(name: str, result: Result) -> Figure | None:
    if not (panel := result.panel) or not panel.sets:
        return None
    responses = [each for each in panel.responses if each.set_p_values][:_MAX_RESPONSES]
    labels, names = list(map(format_set, panel.sets)), [each.name for each in responses]
    statuses = {
        (row.response, format_set(row.variables)): classify_finding(row, result)
        for row in result.interactions
    }
    canvas, marks = Canvas(), label_marks(statuses.values())
    top = draw_heatmap_legend(canvas, "Unadjusted p", P_VALUE_LEGEND, marks)
    top += min(_MAX_LABEL_WIDTH, max(map(estimate_width, labels))) + 10
    left = min(_MAX_LABEL_WIDTH, max(estimate_width(x) for x in ["All responses", *names])) + 12
    width = min(_MAX_CELL_WIDTH, (WIDTH - left) // len(labels))
    for index, label in enumerate(labels):
        point = left + (index + 0.5) * width, top - 6
        canvas.add_text(point, label, max_width=_MAX_LABEL_WIDTH, rotation=-90)
    for response in responses:
        point = left - 8, top + _ROW_HEIGHT / 2
        canvas.add_text(point, response.name, "end", max_width=_MAX_LABEL_WIDTH)
        for index, (label, p) in enumerate(zip(labels, response.set_p_values or [], strict=True)):
            status = statuses.get((response.name, label))
            cell = HeatmapCell(
                sum(-math.log10(p or 1) >= edge for edge in P_VALUE_EDGES),
                MARKS[status.strength] if status else "",
                format_p_value(p) if p else "not listed",
            )
            corner, title = (left + index * width, top), f"{label} for {response.name}"
            draw_heatmap_cell(canvas, corner, (width, _ROW_HEIGHT), cell, title)
        top += _ROW_HEIGHT
    canvas.add_text((left - 8, top + 12), "All responses", "end", fill=MUTED)
    for index, label in enumerate(labels):
        count = sum(key[1] == label and s.strength == "firm" for key, s in statuses.items())
        point = left + (index + 0.5) * width, top + 12
        canvas.add_text(point, str(count), "middle", size=10, fill=MUTED)
    caption = "The last line counts each set's interactions in the whole panel."
    caption += (
        " Among many responses, the leading ones are shaded by chance; the marks allow for that."
    )
    if len(responses) < len(panel.responses):
        caption = f"The leading {len(responses)} of {len(panel.responses):,} responses. {caption}"
    return Figure(name, "Evidence for each response and set", caption, Drawing(canvas, top + 26))
