"""The forest plot: one arm's effect overall and by subgroup, beside each interaction p-value."""

import math
import statistics
from collections.abc import Mapping, Sequence
from itertools import groupby

from raid_engine.formatting import (
    format_arm,
    format_count,
    format_measure,
    format_number,
    format_p_value,
    join_names,
)
from raid_engine.report.figures.axis import Axis, Scale
from raid_engine.report.figures.canvas import INK, MUTED, STYLES, WIDTH, Canvas, Drawing, Figure
from raid_engine.report.figures.chart import draw_x_axis
from raid_engine.report.status import classify_finding
from raid_engine.result import Interaction, Result
from raid_engine.result.effects import TreatmentEffect

INTERVAL_WARNING = (
    "A subgroup's interval is not a test of interaction: only the adjusted p-value tests whether"
    " the effect differs between subgroups."
)
_ROW_HEIGHT, _HEADER_HEIGHT = 18, 44
_LABEL_WIDTH, _COUNT_WIDTH = 140, 92
_ARM_X, _CONTROL_X, _PLOT_START, _PLOT_END, _ESTIMATE_X = 220, 318, 334, 550, 566
_MAX_RELATIVE_WIDTH = 2.5
"""An interval that is wider, relative to the median one, may run off the axis."""


def draw_forest_plot(name: str, effects: Sequence[TreatmentEffect], result: Result) -> Figure:
    """`effects` are those of one arm and one outcome, the overall effect first."""
    overall, treatment = effects[0], str(result.spec.treatment)
    arm, control = (format_arm(treatment, str(each)) for each in (overall.arm, result.spec.control))
    pairs = {
        name: row
        for row in result.interactions
        if len(row.variables) == 2 and result.spec.treatment in row.variables
        for name in row.variables
    }
    canvas, x = Canvas(), Scale(_build_axis(effects), _PLOT_START, _PLOT_END)
    _draw_header(canvas, overall, arm, control)
    bottom = _draw_rows(canvas, effects, pairs, x, result) + 4
    null_value = 0 if overall.measure == "mean_difference" else 1
    for value, dash in (null_value, None), (overall.estimate, "3 3"):
        if value is not None:
            start, end = (x.to_pixel(value), _HEADER_HEIGHT), (x.to_pixel(value), bottom)
            canvas.add_line(start, end, MUTED, stroke_dasharray=dash)
    measure = format_measure(overall.measure).capitalize()
    y = draw_x_axis(canvas, x, bottom, measure + " (log scale)" * (x.axis.kind == "log")) + 6
    middle = (_PLOT_START + _PLOT_END) / 2
    canvas.add_text((middle - 8, y), f"← Lower with {arm}", "end", max_width=300, size=11)
    canvas.add_text((middle + 8, y), f"Higher with {arm} →", max_width=300, size=11)
    footnotes = [INTERVAL_WARNING]
    if any(effect.continuity_corrected for effect in effects):
        footnotes.append("† A cell of the 2 × 2 table was empty, so 0.5 was added to each.")
    y += 8
    for footnote in footnotes:
        y += 15
        canvas.add_text((4, y), footnote, size=10.5, fill=MUTED)
    title = f"{measure} of {overall.outcome or result.spec.response}: {arm} against {control}"
    return Figure(name, title, _build_caption(result), Drawing(canvas, y + 10))


def _build_caption(result: Result) -> str:
    names = result.spec.adjust_for
    adjustment = f"adjusted for {join_names(names)}" if names else "unadjusted"
    return (
        f"Each estimate uses its subgroup's rows, {adjustment}."
        " Bars are 95% intervals, with no allowance for the number of subgroups; an arrow marks one"
        " that leaves the axis. The dashed line is the overall effect. Each p-value is that of the"
        " covariate's interaction with the treatment, over all arms and beside the main effects,"
        " and is adjusted for the whole search; a continuous covariate is tested uncut."
    )


def _build_axis(effects: Sequence[TreatmentEffect]) -> Axis:
    is_ratio = effects[0].measure != "mean_difference"
    intervals = [effect.interval for effect in effects if effect.interval]
    widths = [math.log(high / low) if is_ratio else high - low for low, high in intervals]
    max_width = _MAX_RELATIVE_WIDTH * statistics.median(widths or [0])
    values = [
        limit
        for interval, width in zip(intervals, widths, strict=True)
        if width <= max_width
        for limit in interval
    ]
    return Axis.from_values([*values, int(is_ratio)], "log" if is_ratio else "linear")


def _draw_header(canvas: Canvas, overall: TreatmentEffect, arm: str, control: str) -> None:
    counted = "rows" if overall.arm_events is None else "events / rows"
    for x, label, width in (_ARM_X, arm, _ARM_X - 76), (_CONTROL_X, control, _COUNT_WIDTH):
        canvas.add_text((x, 14), label, "end", max_width=width, size=11, is_bold=True)
        canvas.add_text((x, 30), counted, "end", size=11, fill=MUTED)
    canvas.add_text((4, 14), "Subgroup", size=11, is_bold=True)
    measure = format_measure(overall.measure).capitalize()
    canvas.add_text((_ESTIMATE_X, 14), measure, size=11, is_bold=True)
    canvas.add_text((_ESTIMATE_X, 30), "(95% interval)", size=11, fill=MUTED)
    canvas.add_text((WIDTH - 4, 14), "Interaction", "end", size=11, is_bold=True)
    canvas.add_text((WIDTH - 4, 30), "adjusted p", "end", size=11, fill=MUTED)
    canvas.add_line((0, _HEADER_HEIGHT - 3), (WIDTH, _HEADER_HEIGHT - 3), INK)


def _draw_rows(
    canvas: Canvas,
    effects: Sequence[TreatmentEffect],
    pairs: Mapping[str, Interaction],
    x: Scale,
    result: Result,
) -> float:
    """Return the bottom of the last row."""
    top = float(_HEADER_HEIGHT)
    for index, (variable, members) in enumerate(groupby(effects, key=lambda e: e.variable)):
        group, y = list(members), top + 2 + _ROW_HEIGHT / 2
        height = _ROW_HEIGHT * (len(group) + (variable is not None)) + 4
        if index % 2:
            canvas.add_rectangle((0, top), (WIDTH, height), "#f4f6f9")
        label_width = _LABEL_WIDTH if variable is None else _PLOT_START - 8
        canvas.add_text((4, y), variable or "Overall", max_width=label_width, is_bold=True)
        if variable is not None:
            if row := pairs.get(variable):
                status = classify_finding(row, result)
                label = _format_interaction_p(row.p_adjusted)
                label = label if status.strength == "absent" else f"{status.label.lower()}: {label}"
                canvas.add_text((WIDTH - 4, y), label, "end", is_bold=status.strength == "firm")
            y += _ROW_HEIGHT
        for effect in group:
            _draw_effect(canvas, effect, effect.rows / max(effects[0].rows, 1), x, y)
            y += _ROW_HEIGHT
        top += height
    return top


def _format_interaction_p(p_value: float | None) -> str:
    if p_value is None:
        return "not tested"
    return "> 0.99" if p_value > 0.99 else format_p_value(p_value)


def _draw_effect(
    canvas: Canvas, effect: TreatmentEffect, row_fraction: float, x: Scale, y: float
) -> None:
    canvas.add_text((16, y), effect.level or "", max_width=_LABEL_WIDTH - 8)
    for right, rows, events in (
        (_ARM_X, effect.arm_rows, effect.arm_events),
        (_CONTROL_X, effect.control_rows, effect.control_events),
    ):
        label = format_count(rows) if events is None else f"{events:,}/{rows:,}"
        canvas.add_text((right, y), label, "end", size=12 if len(label) < 12 else 10)
    if effect.estimate is None or effect.interval is None:
        canvas.add_text((_ESTIMATE_X, y), "not estimable", fill=MUTED)
        return
    values, color = (effect.estimate, *effect.interval), STYLES[0].color
    label = "{} ({} to {})".format(*(_format_estimate(value, x.axis) for value in values))
    label += " †" * effect.continuity_corrected
    canvas.add_text((_ESTIMATE_X, y), label, is_bold=effect.variable is None)
    centre, low, high = map(x.to_pixel, values)
    if effect.variable is None:
        canvas.add_polygon([(low, y), (centre, y - 6), (high, y), (centre, y + 6)], INK)
        return
    canvas.add_line((low, y), (high, y), color, stroke_width=1.4)
    for is_clipped, end, length in (
        (values[1] < x.axis.low, low, 6),
        (values[2] > x.axis.high, high, -6),
    ):
        if is_clipped:
            canvas.add_polygon([(end, y), (end + length, y - 3.5), (end + length, y + 3.5)], color)
    if x.axis.low <= effect.estimate <= x.axis.high:
        side = max(3.5, 11 * math.sqrt(row_fraction))
        canvas.add_rectangle((centre - side / 2, y - side / 2), (side, side), color)


def _format_estimate(value: float, axis: Axis) -> str:
    if axis.kind == "log":
        return f"{value:.2f}" if 0.01 <= value < 100 else format_number(value, 2)
    return Axis(10 * axis.low, 10 * axis.high).format_value(value)
