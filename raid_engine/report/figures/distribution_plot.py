"""The response in each cell: predictive densities over observed boxes, or category proportions."""

import colorsys
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from raid_engine.formatting import format_count, format_number, format_percent
from raid_engine.report.cell_layout import Cell, CellLayout, format_heading
from raid_engine.report.figures.axis import Axis, Scale
from raid_engine.report.figures.canvas import (
    GRID,
    INK,
    MUTED,
    WIDTH,
    Canvas,
    Drawing,
    Figure,
    get_style,
)
from raid_engine.report.figures.chart import draw_x_axis
from raid_engine.report.figures.swatch_legend import draw_swatch_legend
from raid_engine.report.figures.typography import estimate_width, wrap_text
from raid_engine.result.partition import Curves
from raid_engine.result.response import Distribution, Response

MAX_CELLS = 36
_VISIBLE_DENSITY = 0.02
"""A curve's tails below this fraction of its peak may be clipped."""
_ROW_HEIGHT, _DENSITY_HEIGHT = 22, 76
_COUNT_X, _PLOT_START, _BOX_END, _MEAN_X = 226, 246, 630, 718


class _Columns(NamedTuple):
    """What each row of the plot shows."""

    response: Response
    has_observed: bool
    has_predicted: bool
    x: Scale | None
    """Of the boxes and the densities."""
    grid: list[float]
    cut_points: list[float]

    def list_bar_spans(self) -> list[tuple[str, float, float]]:
        """Return the heading, left edge and width of each stacked bar."""
        headings = ["Observed"] * self.has_observed + ["Predicted"] * self.has_predicted
        pitch = (WIDTH - _PLOT_START + 10) / len(headings)
        return [(name, _PLOT_START + i * pitch, pitch - 14) for i, name in enumerate(headings)]


def draw_distribution_plot(
    name: str, layout: CellLayout, response: Response, curves: Curves | None, caption_note: str = ""
) -> Figure:
    """Draw the `MAX_CELLS` cells with the most rows."""
    by_size = sorted(layout.cells, key=lambda cell: -cell.observed.count if cell.observed else 0)
    largest = {cell.levels for cell in by_size[:MAX_CELLS]}
    cells = [cell for cell in layout.cells if cell.levels in largest]
    columns, canvas = _select_columns(cells, response, curves), Canvas()
    y = _draw_header(canvas, columns)
    for levels, members in groupby(cells, key=lambda cell: cell.levels[:-1]):
        group = [(layout.levels[-1].index(cell.levels[-1]), cell) for cell in members]
        heading = format_heading(layout.variables, levels)
        y = _draw_group_heading(canvas, heading, layout.variables[-1], y)
        y = _draw_densities(canvas, group, columns, y)
        for style_index, cell in group:
            _draw_cell(canvas, cell, style_index, columns, y + _ROW_HEIGHT / 2)
            y += _ROW_HEIGHT
        y += 6
    if columns.x and not response.levels:
        y = draw_x_axis(canvas, columns.x, y, response.name)
    sentences = [*_describe_columns(columns), caption_note]
    if omitted_count := len(layout.cells) - len(cells):
        sentences.append(f"The {omitted_count} smallest cells are not shown.")
    title = f"Distribution of {response.name}"
    if names := " and ".join(filter(None, layout.variables)):
        title += f", by {names}"
    return Figure(name, title, " ".join(filter(None, sentences)), Drawing(canvas, y))


def _select_columns(cells: Sequence[Cell], response: Response, curves: Curves | None) -> _Columns:
    grid = (curves and curves.grid) or []
    columns = _Columns(
        response,
        any(cell.observed for cell in cells),
        any(cell.predicted for cell in cells),
        None,
        grid,
        (curves and curves.cut_points) or [],
    )
    if not (extent := [value for cell in cells for value in _list_extent_values(cell, grid)]):
        return columns
    _, left, width = columns.list_bar_spans()[-1]
    span = (left, left + width) if response.levels else (_PLOT_START, _BOX_END)
    return columns._replace(x=Scale(Axis.from_values(extent), *span))


def _describe_columns(columns: _Columns) -> list[str]:
    sentences, name = [], columns.response.name
    if columns.cut_points:
        sentences.append(
            "Curves: the predicted latent score, which the dotted lines cut into the categories"
            f" of {name}."
        )
    elif columns.grid:
        sentences.append(f"Curves: the predicted distribution of {name}.")
    if columns.response.levels:
        return [*sentences, f"Bars: the proportion of each category of {name}."]
    source = "observed" if columns.has_observed else "predicted"
    sentences.append(
        f"Boxes: the {source} median and quartiles, with whiskers over the middle 95%."
    )
    return sentences


def _draw_header(canvas: Canvas, columns: _Columns) -> float:
    y, response = 10.0, columns.response
    if levels := response.levels:
        colors = [_get_category_color(index, len(levels)) for index in range(len(levels))]
        y += draw_swatch_legend(canvas, response.name, list(zip(levels, colors, strict=True)))
        for heading, left, _ in columns.list_bar_spans():
            canvas.add_text((left, y), heading, fill=MUTED)
    else:
        headings = ("Mean", "SD") if response.rate is None else ("Rate", "Exposure")
        for x, heading in zip((_MEAN_X, WIDTH - 4), headings, strict=True):
            canvas.add_text((x, y), heading, "end", fill=MUTED)
    if columns.has_observed:
        canvas.add_text((_COUNT_X, y), "Rows", "end", fill=MUTED)
    return y + 11


def _draw_group_heading(canvas: Canvas, heading: str, variable: str, top: float) -> float:
    canvas.add_line((0, top), (WIDTH, top), GRID)
    text = f"{heading}, by {variable}" if heading and variable else heading or variable
    for line in wrap_text(text, (WIDTH - 8) / 1.12, 6):
        canvas.add_text((4, top + 13), line, is_bold=True)
        top += 16
    return top + 6


def _draw_densities(
    canvas: Canvas, group: Sequence[tuple[int, Cell]], columns: _Columns, top: float
) -> float:
    """Return the bottom of the panel, which has its own vertical scale."""
    x, bottom = columns.x, top + _DENSITY_HEIGHT
    if not x or not (peak := max(max(_get_density(cell), default=0) for _, cell in group)):
        return top
    if columns.cut_points:
        edges = [x.start, *map(x.to_pixel, columns.cut_points), x.end]
        for edge in edges[1:-1]:
            canvas.add_line((edge, top), (edge, bottom), MUTED, stroke_dasharray="1 3")
        for level, (left, right) in zip(
            columns.response.levels or [], pairwise(edges), strict=False
        ):
            if estimate_width(level, 11) < right - left:
                canvas.add_text(((left + right) / 2, top + 5), level, "middle", size=11, fill=MUTED)
    else:
        _draw_grid(canvas, x, top, bottom)
    canvas.add_line((x.start, bottom), (x.end, bottom), GRID)
    for style_index, cell in group:
        points = [
            (x.to_pixel(value), bottom - 0.85 * _DENSITY_HEIGHT * density / peak)
            for value, density in zip(columns.grid, _get_density(cell), strict=False)
            if x.axis.low <= value <= x.axis.high
        ]
        if points:
            style, base = get_style(style_index), [(points[-1][0], bottom), (points[0][0], bottom)]
            canvas.add_polygon([*points, *base], style.color, 0.12)
            canvas.add_curve(points, style)
    return bottom + 2


def _draw_cell(canvas: Canvas, cell: Cell, style_index: int, columns: _Columns, y: float) -> None:
    left, response = 14, columns.response
    if _get_density(cell) and cell.levels[-1]:
        canvas.add_curve([(left, y), (left + 24, y)], get_style(style_index))
        left += 30
    canvas.add_text((left, y), cell.levels[-1], max_width=_COUNT_X - 46 - left)
    if columns.has_observed:
        count = format_count(cell.observed.count if cell.observed else 0)
        canvas.add_text((_COUNT_X, y), count, "end", fill=MUTED)
    if response.levels:
        for heading, start, width in columns.list_bar_spans():
            if proportions := cell.observed if heading == "Observed" else cell.predicted:
                _draw_stacked_bar(canvas, proportions, response.levels, start, width, y)
    elif columns.x and (summary := cell.observed if columns.has_observed else cell.predicted):
        _draw_box(canvas, summary, get_style(style_index).color, columns.x, y)
        labels = columns.x.axis.format_value(summary.mean or 0), format_number(summary.sd)
        if response.rate is not None:
            labels = format_number(summary.rate), format_number(summary.exposure)
        for x, label in zip((_MEAN_X, WIDTH - 4), labels, strict=True):
            canvas.add_text((x, y), label, "end")


def _draw_grid(canvas: Canvas, x: Scale, top: float, bottom: float) -> None:
    for value, _ in x.axis.get_ticks():
        canvas.add_line((x.to_pixel(value), top), (x.to_pixel(value), bottom), GRID)


def _draw_box(canvas: Canvas, summary: Distribution, color: str, x: Scale, y: float) -> None:
    low, lower, median, upper, high = map(x.to_pixel, sorted((summary.quantiles or {}).values()))
    _draw_grid(canvas, x, y - _ROW_HEIGHT / 2, y + _ROW_HEIGHT / 2)
    for start, end in (low, lower), (upper, high):
        canvas.add_line((start, y), (end, y), color, stroke_width=1.3)
    canvas.add_rectangle((lower, y - 6), (upper - lower, 12), color, stroke=color, fill_opacity=0.3)
    canvas.add_line((median, y - 8), (median, y + 8), INK, stroke_width=2)


def _draw_stacked_bar(
    canvas: Canvas, summary: Distribution, levels: list[str], left: float, width: float, y: float
) -> None:
    for index, level in enumerate(levels):
        if proportion := (summary.probabilities or {}).get(level):
            length, color = proportion * width, _get_category_color(index, len(levels))
            tooltip = f"{level}: {format_percent(proportion)}"
            canvas.add_rectangle((left, y - 9.5), (length, 19), color, tooltip, stroke="#fff")
            if length >= 28:
                fill = "#fff" if index > 0.68 * (len(levels) - 1) else "#000"
                label = f"{proportion:.0%}"
                canvas.add_text((left + length / 2, y), label, "middle", size=11, fill=fill)
            left += length


def _get_category_color(index: int, count: int) -> str:
    """Categories run from light to dark in the response's order."""
    channels = colorsys.hls_to_rgb(207 / 360, 0.9 - 0.62 * index / max(count - 1, 1), 0.6)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()


def _get_density(cell: Cell) -> list[float]:
    return (cell.predicted and cell.predicted.density) or []


def _list_extent_values(cell: Cell, grid: Sequence[float]) -> list[float]:
    """Return the values that the axis must include."""
    parts: list[Distribution | None] = [cell.observed, cell.predicted]
    values = [q for part in parts if part and part.quantiles for q in part.quantiles.values()]
    if density := _get_density(cell):
        min_density = _VISIBLE_DENSITY * max(density)
        values += [x for x, height in zip(grid, density, strict=True) if height >= min_density]
    return values
