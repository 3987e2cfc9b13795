"""The interaction plot: one observed statistic per cell, joined by a line for each level."""

from raid_engine.report.cell_layout import CellLayout, format_condition
from raid_engine.report.figures.axis import Axis
from raid_engine.report.figures.canvas import STYLES, Figure
from raid_engine.report.figures.chart import Chart, LegendEntry, Panel, Series, draw_chart
from raid_engine.report.measures import CellMeasure, Estimate

MIN_CELL_ROWS = 5
"""The interval of a smaller cell may run off the axis."""
_MAX_PANELS = 6


def fits_interaction_plot(layout: CellLayout) -> bool:
    _, *middle, last = map(len, layout.levels)
    return len(middle) <= 1 and sum(middle) <= _MAX_PANELS and last <= len(STYLES)


def build_interaction_chart(layout: CellLayout, measure: CellMeasure) -> Chart:
    x_levels, *middle, legend = layout.levels
    points: dict[str, list[list[tuple[float, Estimate]]]] = {}
    extent: list[float] = []
    for levels, observed, _ in layout.cells:
        if observed and observed.count >= measure.min_row_count:
            index, estimate = legend.index(levels[-1]), measure.estimate(observed)
            # Series are offset a little, so that their intervals don't hide each other.
            x = x_levels.index(levels[0]) + 0.05 * (index - (len(legend) - 1) / 2)
            title = format_condition(layout.variables[1], levels[1]) if middle else ""
            points.setdefault(title, [[] for _ in legend])[index].append((x, estimate))
            nears_zero = measure.kind == "log" and estimate.low < estimate.value / 4
            extent += [estimate.value] if observed.count < MIN_CELL_ROWS or nears_zero else estimate
    if measure.kind == "percent" and max(extent, default=0) > 0.5:
        extent = [0, 1]
    panels = [
        Panel(title, [_build_series(index, each) for index, each in enumerate(series) if each])
        for title, series in points.items()
    ]
    return Chart(
        panels or [Panel("", [])],
        Axis(-0.5, len(x_levels) - 0.5),
        Axis.from_values(extent, measure.kind),
        layout.variables[0],
        measure.name[0].upper() + measure.name[1:] + " (log scale)" * (measure.kind == "log"),
        layout.variables[-1],
        list(map(LegendEntry, legend)),
        list(enumerate(x_levels)),
        panel_height=240 if len(panels) == 1 else None,
    )


def draw_interaction_plot(
    name: str, layout: CellLayout, measure: CellMeasure, design_phrase: str
) -> Figure:
    caption = f"Not adjusted for other covariates. Bars are 95% intervals{design_phrase}."
    if measure.kind != "percent":
        caption += " Lines that are not parallel suggest an interaction."
    title = f"Observed {measure.name}, by {' and '.join(layout.variables)}"
    return Figure(name, title, caption, draw_chart(build_interaction_chart(layout, measure)))


def _build_series(style_index: int, points: list[tuple[float, Estimate]]) -> Series:
    line = [(x, estimate.value) for x, estimate in points]
    error_bars = [(x, estimate.low, estimate.high) for x, estimate in points]
    return Series(style_index, line, error_bars=error_bars, markers=line)
