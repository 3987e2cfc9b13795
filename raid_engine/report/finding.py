"""The text and the plots of one set."""

from collections.abc import Mapping
from typing import NamedTuple

from raid_engine.formatting import (
    count_significant_digits,
    format_number,
    format_p_value,
    format_percent,
)
from raid_engine.report.cell_layout import (
    Cell,
    CellLayout,
    build_cell_layout,
    format_heading,
    label_levels,
)
from raid_engine.report.figures.canvas import Figure
from raid_engine.report.figures.curve_plot import draw_curves
from raid_engine.report.figures.distribution_plot import draw_distribution_plot
from raid_engine.report.figures.interaction_plot import (
    MIN_CELL_ROWS,
    draw_interaction_plot,
    fits_interaction_plot,
)
from raid_engine.report.figures.survival_plot import draw_survival_plot
from raid_engine.report.measures import CellMeasure, select_measures
from raid_engine.report.status import FindingStatus, classify_finding
from raid_engine.result import Interaction, Result
from raid_engine.result.partition import Curves
from raid_engine.result.response import Bins, Response

_MAX_CELLS_WITH_BOTH_PLOTS = 18
_PREDICTIVE_NOTE = (
    "Predictions hold other covariates at their median or commonest level, and a range at its"
    " median."
)
_WEAK_PREDICTIVE_NOTE = (
    " The predictions show little of this finding; its verdict rests on the observed rows."
)


class Finding(NamedTuple):
    row: Interaction
    response: Response | None
    status: FindingStatus
    summary: str
    figures: list[Figure]
    labels: list[dict[str, str]]
    """The level labels of each column of its pattern."""

    @property
    def has_figure(self) -> bool:
        return bool(self.figures or self.labels)


def build_finding(row: Interaction, result: Result, prefix: str) -> Finding:
    """`prefix` starts the name of each figure. The curves, if there are any, come first."""
    result = result.select_response(row.response) if row.response else result
    bins = {column_bins.column: column_bins for column_bins in result.bins or []}
    summary, status = (
        row.summary or _format_rule_summary(row, result),
        classify_finding(row, result),
    )
    figures = [draw_curves(f"{prefix}-curves", row.curves, result)] if row.curves else []
    if result.response and (cells := build_cell_layout(row, bins, result.spec.treatment)):
        measures = select_measures(row, result.response)
        layouts = [*_build_contrast_layouts(row, bins, result.spec.treatment), cells]
        if plotted := next(filter(fits_interaction_plot, layouts), None):
            figures += [
                draw_interaction_plot(f"{prefix}-{m.facet}", plotted, m, _describe_errors(result))
                for m in measures
                if not (row.curves and row.curves.facet == m.facet)
            ]
        if row.predictive or not figures or len(cells.cells) <= _MAX_CELLS_WITH_BOTH_PLOTS:
            note = _PREDICTIVE_NOTE if row.predictive else ""
            is_weak = row.predictive and row.predictive.p_value > result.spec.test.cutoff
            note += _WEAK_PREDICTIVE_NOTE if is_weak and status.strength != "absent" else ""
            figures += draw_cell_distributions(prefix, cells, result.response, row.predictive, note)
        # A verdict's own sentence says where and by how much.
        if measures and not row.verdict:
            summary += _format_range_summary(cells, measures[0])
    labels = []
    if pattern := row.msu and row.msu.pattern:
        columns = zip(pattern.columns, zip(*pattern.records, strict=True), strict=True)
        labels = [label_levels(levels, bins.get(name)) for name, levels in columns]
    return Finding(row, result.response, status, summary, figures, labels)


def draw_cell_distributions(
    prefix: str,
    layout: CellLayout,
    response: Response | None,
    curves: Curves | None = None,
    prediction_note: str = "",
) -> list[Figure]:
    """Draw what was observed and predicted in each cell: survival curves for a censored time."""
    assert response is not None
    if response.curve is None:
        name = f"{prefix}-distribution"
        return [draw_distribution_plot(name, layout, response, curves, prediction_note)]
    observed = draw_survival_plot(
        f"{prefix}-kaplan-meier", layout, response.name, is_predicted=False
    )
    predicted = draw_survival_plot(
        f"{prefix}-survival", layout, response.name, is_predicted=True, caption_note=prediction_note
    )
    return list(filter(None, [observed, predicted]))


def _describe_errors(result: Result) -> str:
    """Return what completes "Bars are 95% intervals"."""
    design = result.design
    features = ["clusters"] * bool(design and design.clusters)
    features += ["sampling weights"] * bool(design and design.sampling_weights)
    return f" that allow for the {' and '.join(features)}" if features else ""


def _build_contrast_layouts(
    row: Interaction, bins: Mapping[str, Bins], treatment: str | None
) -> list[CellLayout]:
    """Return the layout of the contrast's own cells, if it has any."""
    if not (row.contrast and row.contrast.cells):
        return []
    names = [comparison.variable for comparison in row.contrast.comparisons]
    finer = Interaction(variables=names, observed=row.contrast.cells)
    return list(filter(None, [build_cell_layout(finer, bins, treatment)]))


def _format_rule_summary(row: Interaction, result: Result) -> str:
    parts = []
    if result.priors:
        parts.append(f"Flagged by {row.priors_flagged} of {len(result.priors)} priors.")
    if row.rule:
        parts.append(f"Nominated in {format_percent(row.rule.probability)} of posterior draws.")
    if row.predictive:
        differ = "differ" if row.predictive.p_value <= result.spec.test.cutoff else "may be alike"
        parts.append(
            f"Its cells' predictions {differ} (p = {format_p_value(row.predictive.p_value)})."
        )
    return " ".join(parts)


def _format_range_summary(cells: CellLayout, measure: CellMeasure) -> str:
    def format_cell(value: float, cell: Cell) -> str:
        formatted = (
            format_percent(value) if measure.kind == "percent" else format_number(value, digits)
        )
        return f"{formatted} ({format_heading(cells.variables, cell.levels)})"

    values = [
        (measure.estimate(cell.observed).value, cell)
        for cell in cells.cells
        if cell.observed and cell.observed.count >= MIN_CELL_ROWS
    ]
    if len(values) < 2:
        return ""
    values.sort(key=lambda pair: pair[0])
    digits = count_significant_digits(values[-1][0], values[-1][0] - values[0][0])
    return f" The {measure.name} runs from {format_cell(*values[0])} to {format_cell(*values[-1])}."
