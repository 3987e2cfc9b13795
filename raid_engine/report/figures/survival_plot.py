"""Survival curves of cells: Kaplan-Meier estimates with numbers at risk, or RAID's predictions."""

from collections.abc import Sequence
from itertools import groupby

from raid_engine.formatting import format_count, format_number, pluralize_noun
from raid_engine.report.cell_layout import CellLayout, format_heading
from raid_engine.report.figures.axis import Axis
from raid_engine.report.figures.canvas import STYLES, Figure
from raid_engine.report.figures.chart import (
    Chart,
    LegendEntry,
    Panel,
    RiskRow,
    Series,
    build_band,
    draw_chart,
)
from raid_engine.result.response import Observed, SurvivalCurve

_MAX_PANELS = 24
_MAX_BANDS = 3
"""A panel with more curves has no bands, which would hide each other."""
_MIN_AXIS_SURVIVAL = 0.7
"""If no band falls below this, the axis starts above 0."""


def draw_survival_plot(
    name: str, layout: CellLayout, time_name: str, *, is_predicted: bool, caption_note: str = ""
) -> Figure | None:
    """Return a panel for each combination of all variables but the last; None with no curve."""
    curves = {
        cell.levels: summary.curve
        for cell in layout.cells
        if (summary := cell.predicted if is_predicted else cell.observed) and summary.curve
    }
    if not curves:
        return None
    legend = layout.levels[-1] if len(layout.levels[-1]) <= len(STYLES) else []
    panels = []
    for levels, members in groupby(curves, key=lambda levels: levels[:-1] if legend else levels):
        by_index = {legend.index(key[-1]) if legend else 0: curves[key] for key in members}
        series = [
            _build_series(index, curve, is_predicted, len(legend) <= _MAX_BANDS)
            for index, curve in by_index.items()
        ]
        risk_rows = [
            RiskRow(label, index, _list_risk_counts(by_index.get(index)))
            for index, label in enumerate(legend or [""])
            if not is_predicted
        ]
        panels.append(Panel(format_heading(layout.variables, levels), series, risk_rows))
    entries = [LegendEntry(label) for label in legend if label]
    if len(panels) == 1 and legend and not is_predicted:
        observed = {cell.levels[-1]: cell.observed for cell in layout.cells}
        entries = [LegendEntry(label, _describe_cell(observed.get(label))) for label in legend]
    chart = _build_chart(panels[:_MAX_PANELS], list(curves.values()), time_name)
    chart = chart._replace(legend_title=layout.variables[-1], legend=entries)
    has_bands = len(legend) <= _MAX_BANDS
    caption = "Kaplan-Meier estimates, not adjusted for other covariates."
    if is_predicted:
        caption = "Posterior mean survival curves of the partition model."
    caption += " Bands are pointwise 95% intervals." * has_bands
    if len(panels) > _MAX_PANELS:
        caption += f" The first {_MAX_PANELS} of {len(panels)} panels."
    title = "Survival predicted by RAID" if is_predicted else "Kaplan-Meier curves"
    if names := " and ".join(filter(None, layout.variables)):
        title += f", by {names}"
    return Figure(name, title, f"{caption} {caption_note}".strip(), draw_chart(chart))


def _build_chart(panels: list[Panel], curves: Sequence[SurvivalCurve], time_name: str) -> Chart:
    start, end = min(curve.times[0] for curve in curves), max(curve.times[-1] for curve in curves)
    times = [entry.time for entry in curves[0].at_risk or []]
    lowest = min(min(curve.lower or curve.survival) for curve in curves)
    floor = 1 - max(0.02, 1.15 * (1 - lowest)) if lowest > _MIN_AXIS_SURVIVAL else 0
    return Chart(
        panels,
        Axis(start, max([end, *times]) if end > start else start + 1),
        Axis(floor, 1 + 0.02 * (1 - floor), "percent"),
        time_name,
        "Event-free probability",
        x_ticks=[(time, format_number(time, 6)) for time in times] or None,
        max_column_count=2 if times else 3,
    )


def _build_series(index: int, curve: SurvivalCurve, is_smooth: bool, has_band: bool) -> Series:
    def expand_steps(values: list[float]) -> list[float]:
        return values if is_smooth else [value for value in values for _ in range(2)][:-1]

    times = curve.times if is_smooth else [time for time in curve.times for _ in range(2)][1:]
    band = []
    if has_band and curve.lower and curve.upper:
        band = build_band(times, expand_steps(curve.lower), expand_steps(curve.upper))
    return Series(index, list(zip(times, expand_steps(curve.survival), strict=True)), band)


def _list_risk_counts(curve: SurvivalCurve | None) -> list[tuple[float, str]]:
    return [(entry.time, format_count(entry.count)) for entry in (curve and curve.at_risk) or []]


def _describe_cell(cell: Observed | None) -> list[str]:
    if not (cell and cell.curve):
        return []
    median = "not reached" if cell.curve.median is None else format_number(cell.curve.median)
    return [f"{pluralize_noun(cell.events or 0, 'event')} in {cell.count:,}", f"median {median}"]
