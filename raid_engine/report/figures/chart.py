"""A grid of panels on shared axes, with a legend: the layout of every figure of lines."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from raid_engine.report.figures.axis import Axis, Scale
from raid_engine.report.figures.canvas import (
    GRID,
    MUTED,
    WIDTH,
    Canvas,
    Drawing,
    Point,
    get_style,
)
from raid_engine.report.figures.typography import estimate_width, wrap_text

_LINE_HEIGHT = 16
_PANEL_GAP = 34
_MAX_LEGEND_WIDTH = 220
_MAX_LABEL_WIDTH = 110


class Series(NamedTuple):
    """Coordinates are in the data's units; on a categorical axis, x is an index."""

    style_index: int
    line: Sequence[Point]
    band: Sequence[Point] = ()
    """A polygon."""
    error_bars: Sequence[tuple[float, float, float]] = ()
    """Each has x, low and high."""
    markers: Sequence[Point] = ()
    scatter: Sequence[Point] = ()
    line_width: float = 2


class RiskRow(NamedTuple):
    label: str
    style_index: int
    counts: Sequence[tuple[float, str]]
    """At each x."""


class Panel(NamedTuple):
    title: str
    series: list[Series]
    risk_rows: Sequence[RiskRow] = ()


class LegendEntry(NamedTuple):
    label: str
    details: Sequence[str] = ()


class Chart(NamedTuple):
    panels: list[Panel]
    x_axis: Axis
    y_axis: Axis
    x_title: str
    y_title: str
    legend_title: str = ""
    legend: Sequence[LegendEntry] = ()
    """In the order of the styles."""
    x_ticks: Sequence[tuple[float, str]] | None = None
    """By default those of `x_axis`."""
    reference: float | None = None
    """The y of a horizontal line."""
    max_column_count: int = 3
    panel_height: float | None = None


def build_band(x: Sequence[float], low: Sequence[float], high: Sequence[float]) -> list[Point]:
    return [*zip(x, low, strict=True), *reversed(list(zip(x, high, strict=True)))]


def draw_chart(chart: Chart) -> Drawing:
    canvas, panels = Canvas(), chart.panels
    row_count = math.ceil(len(panels) / chart.max_column_count)
    column_count = math.ceil(len(panels) / row_count)
    labels = [label for _, label in chart.y_axis.get_ticks()]
    risk_labels = [row.label for panel in panels for row in panel.risk_rows]
    left = max(
        36 + max(map(estimate_width, labels)),
        22 + min(_MAX_LABEL_WIDTH, max(map(estimate_width, risk_labels), default=0)),
    )
    legend_width = _measure_legend(chart)
    width = (WIDTH - left - legend_width - 20 + _PANEL_GAP) / column_count - _PANEL_GAP
    width = min(width, 540)
    height = chart.panel_height or (280 if len(panels) == 1 else 220 if row_count == 1 else 160)
    top = 0.0
    for start in range(0, len(panels), column_count):
        row = panels[start : start + column_count]
        titles = [wrap_text(panel.title, width / 1.12, 4) for panel in row]
        top += 10 + _LINE_HEIGHT * max(map(len, titles))
        y = Scale(chart.y_axis, top + height, top)
        for value, label in chart.y_axis.get_ticks():
            canvas.add_text((left - 7, y.to_pixel(value)), label, "end", fill=MUTED)
        canvas.add_text(
            (11, top + height / 2), chart.y_title, "middle", max_width=height + 20, rotation=-90
        )
        for index, (panel, lines) in enumerate(zip(row, titles, strict=True)):
            panel_left = left + index * (width + _PANEL_GAP)
            x = Scale(chart.x_axis, panel_left, panel_left + width)
            for offset, line in enumerate(reversed(lines)):
                point = panel_left + width / 2, top - 13 - offset * _LINE_HEIGHT
                canvas.add_text(point, line, "middle", is_bold=True)
            _draw_panel(canvas, panel, x, y, chart.reference)
            bottom = draw_x_axis(canvas, x, top + height, chart.x_title, chart.x_ticks)
            _draw_risk_table(canvas, panel.risk_rows, x, bottom, has_labels=index == 0)
        risk_row_count = max(len(panel.risk_rows) for panel in row)
        top = bottom + (risk_row_count and (risk_row_count + 1) * _LINE_HEIGHT + 6)
    right = left + column_count * (width + _PANEL_GAP) - _PANEL_GAP + 20
    return Drawing(canvas, max(top, _draw_legend(canvas, chart, right)), right + legend_width)


def draw_x_axis(
    canvas: Canvas,
    x: Scale,
    top: float,
    title: str,
    ticks: Sequence[tuple[float, str]] | None = None,
) -> float:
    """Return the bottom of the title. Given `ticks` that would overlap are rotated."""
    canvas.add_line((x.start, top), (x.end, top), MUTED)
    is_numeric, ticks = ticks is None, x.axis.get_ticks() if ticks is None else ticks
    label_width = max(estimate_width(label) for _, label in ticks)
    spacing = (
        x.to_pixel(ticks[1][0]) - x.to_pixel(ticks[0][0]) if len(ticks) > 1 else x.end - x.start
    )
    is_rotated = label_width + 4 > spacing and not is_numeric
    stride = math.ceil((14 if is_rotated else label_width + 4) / max(spacing, 1))
    for index, (value, label) in enumerate(ticks):
        pixel = x.to_pixel(value)
        canvas.add_line((pixel, top), (pixel, top + 4), MUTED)
        if index % stride == 0 and is_rotated:
            point = pixel, top + 10
            canvas.add_text(point, label, "end", max_width=_MAX_LABEL_WIDTH, rotation=-55)
        elif index % stride == 0:
            canvas.add_text((pixel, top + 14), label, "middle", fill=MUTED)
    top += 32 + is_rotated * 0.82 * (min(label_width, _MAX_LABEL_WIDTH) - 8)
    canvas.add_text(((x.start + x.end) / 2, top), title, "middle", max_width=x.end - x.start + 24)
    return top + 12


def _draw_panel(canvas: Canvas, panel: Panel, x: Scale, y: Scale, reference: float | None) -> None:
    def to_pixels(points: Sequence[Point]) -> list[Point]:
        return [(x.to_pixel(a), y.to_pixel(b)) for a, b in points]

    for value, _ in y.axis.get_ticks():
        canvas.add_line((x.start, y.to_pixel(value)), (x.end, y.to_pixel(value)), GRID)
    if reference is not None and y.axis.low < reference < y.axis.high:
        canvas.add_line((x.start, y.to_pixel(reference)), (x.end, y.to_pixel(reference)), "#9aa3ae")
    canvas.add_line((x.start, y.start), (x.start, y.end), MUTED)
    for series in panel.series:
        if series.band:
            canvas.add_polygon(to_pixels(series.band), get_style(series.style_index).color, 0.14)
    for series in panel.series:
        style = get_style(series.style_index)
        for point in to_pixels(series.scatter):
            canvas.add_marker(point, style, is_faint=True)
        for value, low, high in series.error_bars:
            start, end = to_pixels([(value, low), (value, high)])
            canvas.add_line(start, end, style.color, stroke_width=1.3)
        canvas.add_curve(to_pixels(series.line), style, series.line_width)
        for point in to_pixels(series.markers):
            canvas.add_marker(point, style)


def _draw_risk_table(
    canvas: Canvas, rows: Sequence[RiskRow], x: Scale, top: float, has_labels: bool
) -> None:
    if rows and has_labels:
        canvas.add_text((2, top + 6), "Number at risk", size=11, is_bold=True)
    for index, row in enumerate(rows, 1):
        y, color = top + 6 + index * _LINE_HEIGHT, get_style(row.style_index).color
        if has_labels:
            canvas.add_text((2, y), row.label, max_width=x.start - 20, size=11, fill=color)
        for value, count in row.counts:
            canvas.add_text((x.to_pixel(value), y), count, "middle", size=11, fill=color)


def _measure_legend(chart: Chart) -> float:
    if not chart.legend:
        return 0
    widths = [1.12 * estimate_width(chart.legend_title) + 4]
    for label, details in chart.legend:
        widths += [38 + estimate_width(label), *(38 + estimate_width(d, 11) for d in details)]
    return min(_MAX_LEGEND_WIDTH, max(widths))


def _draw_legend(canvas: Canvas, chart: Chart, left: float) -> float:
    """Return the legend's bottom."""
    if not chart.legend:
        return 0
    y, width = 18.0 + _LINE_HEIGHT * bool(chart.panels[0].title), _measure_legend(chart)
    canvas.add_text((left, y), chart.legend_title, max_width=width, is_bold=True)
    has_markers = any(s.markers or s.scatter for panel in chart.panels for s in panel.series)
    for index, (label, details) in enumerate(chart.legend):
        y += 22
        canvas.add_curve([(left, y), (left + 28, y)], get_style(index))
        if has_markers:
            canvas.add_marker((left + 14, y), get_style(index))
        canvas.add_text((left + 36, y), label, max_width=width - 36)
        for detail in details:
            y += 14
            canvas.add_text((left + 36, y), detail, max_width=width - 36, size=11, fill=MUTED)
    return y + 12
