"""A set's adjusted curves along its continuous covariate, over the binned data."""

from raid_engine.formatting import format_change, format_number
from raid_engine.report.cell_layout import format_condition
from raid_engine.report.figures.axis import Axis, AxisKind
from raid_engine.report.figures.canvas import STYLES, Figure
from raid_engine.report.figures.chart import (
    Chart,
    LegendEntry,
    Panel,
    Series,
    build_band,
    draw_chart,
)
from raid_engine.result import Result
from raid_engine.result.effects import Curve, FittedCurves

_MAX_BAND_EXTENSION = 0.3
"""A band extends the y axis by at most this fraction of the fitted values' and points' range."""


def draw_curves(name: str, curves: FittedCurves, result: Result) -> Figure:
    levels = list(dict.fromkeys(curve.levels[0] for curve in curves.series))
    has_legend = len(levels) <= len(STYLES)
    panels: dict[str, Panel] = {}
    for curve in sorted(curves.series, key=lambda curve: levels.index(curve.levels[0])):
        conditions = list(map(format_condition, curves.by, curve.levels, strict=True))
        title = ", ".join(conditions[has_legend:])
        series = Series(
            levels.index(curve.levels[0]) * has_legend,
            list(zip(curve.grid, curve.fitted, strict=True)),
            build_band(curve.grid, curve.low, curve.high),
            scatter=list(zip(curve.points.x, curve.points.y, strict=True)),
        )
        panels.setdefault(title, Panel(title, [])).series.append(series)
    legend = [LegendEntry(level) for level in levels if has_legend]
    if has_legend and len(panels) == 1:
        legend = [LegendEntry(c.levels[0], _describe_shape(c, curves)) for c in curves.series]
    y_axis, y_title = _build_y_axis(curves), _describe_quantity(curves, result)
    x_values = [x for curve in curves.series for x in (*curve.grid, *curve.points.x)]
    x_kind: AxisKind = "linear" if curves.log_shift is None else "log"
    x_axis = Axis.from_values(x_values, x_kind, curves.log_shift or 0)
    chart = Chart(
        list(panels.values()),
        x_axis,
        y_axis,
        curves.variable + " (log scale)" * (x_kind == "log"),
        y_title + " (log scale)" * (y_axis.kind == "log"),
        curves.by[0],
        legend,
        reference=1 if curves.quantity.startswith("relative") else None,
        max_column_count=3 if has_legend else 4,
    )
    title = f"{y_title} along {curves.variable}, by {' and '.join(curves.by)}"
    return Figure(name, title, _build_caption(curves), draw_chart(chart))


def _describe_quantity(curves: FittedCurves, result: Result) -> str:
    response = result.spec.response
    return {
        "mean": f"Mean of {response}",
        "rate": f"{response} per unit of {result.spec.exposure}",
        "probability": f"Probability of {curves.outcome or response}",
        "relative_odds": f"Relative odds of {curves.outcome}",
        "relative_hazard": "Relative hazard",
        "relative_time": f"Relative {response}",
        "relative_sd": f"Relative SD of {response}",
    }[curves.quantity]


def _describe_shape(curve: Curve, curves: FittedCurves) -> list[str]:
    if curve.step is not None:
        spread = curve.grid[-1] - curve.grid[0]
        return [f"step at {Axis(0, 100 * spread).format_value(curve.step)}"]
    if curve.slope is None:
        return []
    values = curve.slope.estimate, *curve.slope.interval
    if curves.measure == "mean_difference":
        estimate, low, high = map(format_number, values)
        return [f"slope {estimate}", f"({low} to {high})"]
    estimate, low, high = map(format_change, values)
    subject = "odds " if curves.measure == "odds_ratio" else ""
    return [f"{subject}{estimate} per unit", f"({low} to {high})"]


def _build_y_axis(curves: FittedCurves) -> Axis:
    kind: AxisKind = "linear" if curves.measure == "mean_difference" else "log"
    kind = "percent" if curves.quantity == "probability" else kind
    values = [y for curve in curves.series for y in (*curve.fitted, *curve.points.y)]
    limits = [y for curve in curves.series for y in (*curve.low, *curve.high)]
    if kind == "log":
        values = [value for value in values if value > 0]
        factor = max(2, (max(values) / min(values)) ** _MAX_BAND_EXTENSION)
        low, high = min(values) / factor, max(values) * factor
    else:
        margin = _MAX_BAND_EXTENSION * (max(values) - min(values))
        low, high = min(values) - margin, max(values) + margin
    return Axis.from_values([*values, max(low, min(limits)), min(high, max(limits))], kind)


def _build_caption(curves: FittedCurves) -> str:
    sentences = [
        "Lines: fitted values with pointwise 95% bands, with the model's other covariates at their"
        " means.",
        f"Points: the data in bins of {curves.variable}, adjusted likewise.",
        *(
            f"{name} is held at its median within each of several ranges."
            for name in curves.at_quantiles
        ),
    ]
    if curves.quantity.startswith("relative"):
        sentences.append("1 is the average row's level.")
    if len(curves.by) == 1 and any(curve.slope for curve in curves.series):
        sentences.append("Where a straight line fits, its slope is given with a 95% interval.")
    if any(curve.step is not None for curve in curves.series):
        sentences.append("A step's position is estimated, which its band does not allow for.")
    return " ".join(sentences)
