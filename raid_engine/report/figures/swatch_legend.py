"""A legend of colour swatches, which wraps across the top of a figure."""

from collections.abc import Sequence

from raid_engine.report.figures.canvas import WIDTH, Canvas
from raid_engine.report.figures.typography import estimate_width

_MAX_LABEL_WIDTH = 300


def draw_swatch_legend(
    canvas: Canvas, title: str, entries: Sequence[tuple[str, str | None]]
) -> float:
    """Draw each label with its colour, if it has one. Return the legend's height."""
    x, y = 20 + min(_MAX_LABEL_WIDTH, 1.12 * estimate_width(title)), 10
    canvas.add_text((4, y), title, max_width=_MAX_LABEL_WIDTH, is_bold=True)
    for label, color in entries:
        indent = 18 if color else 0
        width = indent + min(_MAX_LABEL_WIDTH, estimate_width(label))
        if x + width > WIDTH:
            x, y = 4, y + 20
        if color:
            canvas.add_rectangle((x, y - 7), (14, 14), color)
        canvas.add_text((x + indent, y), label, max_width=_MAX_LABEL_WIDTH)
        x += width + 14
    return y + 14
