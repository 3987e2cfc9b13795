"""What a report shows of a result: its findings, and the figures of each section."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from raid_engine.report.cell_layout import Cell, CellLayout
from raid_engine.report.figures.canvas import Figure
from raid_engine.report.figures.forest_plot import draw_forest_plot
from raid_engine.report.figures.pair_heatmap import draw_pair_heatmap
from raid_engine.report.figures.panel_heatmap import draw_panel_heatmap
from raid_engine.report.figures.trace_plot import draw_trace_plot
from raid_engine.report.finding import Finding, build_finding, draw_cell_distributions
from raid_engine.report.status import classify_finding
from raid_engine.result import Interaction, Result
from raid_engine.result.partition import Predictions, Subgroup
from raid_engine.result.response import Observed

_MAX_SUMMARIES = {"firm": 8, "tentative": 3}
"""The findings of each strength that get a summary; the rest are only in the ranking."""
MAX_PREDICTIONS = 24
MAX_FOREST_PLOTS = 24
_MAX_SUBGROUPS = 12
_MAX_RESPONSE_SECTIONS = 3


class ResponseContent(NamedTuple):
    """The sections on one response as a whole: its trial's effects, and RAID's partition."""

    result: Result
    id_prefix: str
    """Starts the ids of its sections and the names of its figures; empty outside a panel."""
    heading_suffix: str
    subgroups: list[Subgroup]
    """The largest clusters of the partition."""
    figures: dict[str, list[Figure]]


class ReportContent(NamedTuple):
    findings: list[Finding]
    """Those with a summary, the named sets among them; or else the nearest candidate."""
    has_no_finding: bool
    response_contents: list[ResponseContent]
    """The only response's, or those of a panel's leading responses."""
    figures: dict[str, list[Figure]]
    """By section, in the page's order."""


def get_row_key(row: Interaction) -> tuple[str | None, frozenset[str]]:
    return row.response, frozenset(row.variables)


def build_content(result: Result) -> ReportContent:
    strengths = [(row, classify_finding(row, result).strength) for row in result.interactions]
    # In a panel, where each response has a row for a named set, those are only in the ranking.
    leading: set[object] = {(None, frozenset(names)) for names in result.spec.sets}
    for strength, max_count in _MAX_SUMMARIES.items():
        leading.update([get_row_key(r) for r, s in strengths if s == strength][:max_count])
    shown = [row for row in result.interactions if get_row_key(row) in leading]
    findings = [
        build_finding(row, result, f"finding-{rank}")
        for rank, row in enumerate(shown or result.interactions[:1], 1)
    ]
    contents = _list_response_contents(result)

    def collect_figures(section: str) -> list[Figure]:
        return [figure for content in contents for figure in content.figures[section]]

    figures = {
        "responses": list(filter(None, [draw_panel_heatmap("responses", result)])),
        "treatment": collect_figures("treatment"),
        "pictures": [figure for finding in findings for figure in finding.figures],
        "predictions": _draw_predictions(result.predictions, result) if result.predictions else [],
        "pairs": list(filter(None, [None if result.panel else draw_pair_heatmap("pairs", result)])),
        "subgroups": collect_figures("subgroups"),
        "convergence": collect_figures("convergence"),
    }
    return ReportContent(findings, not shown, contents, figures)


def _list_response_contents(result: Result) -> list[ResponseContent]:
    if result.panel is None:
        return [_build_response_content(result, "", "")]
    names = [response.name for response in result.panel.responses if response.details]
    return [
        _build_response_content(result.select_response(name), f"response-{rank}-", f" for {name}")
        for rank, name in enumerate(names[:_MAX_RESPONSE_SECTIONS], 1)
    ]


def _build_response_content(result: Result, id_prefix: str, heading_suffix: str) -> ResponseContent:
    subgroups = sorted(result.subgroups or [], key=lambda group: -group.size)[:_MAX_SUBGROUPS]
    labelled_subgroups = {str(rank): group.response for rank, group in enumerate(subgroups, 1)}
    arms = {cell.levels[0]: cell for cell in result.arms or []}
    figures = {
        "treatment": [
            *_draw_groups("arms", str(result.spec.treatment), arms, result),
            *_draw_forest_plots(result),
        ],
        "subgroups": _draw_groups("subgroups", "subgroup", labelled_subgroups, result),
        "convergence": _draw_traces(result),
    }
    figures = {
        section: [figure._replace(name=id_prefix + figure.name) for figure in section_figures]
        for section, section_figures in figures.items()
    }
    return ResponseContent(result, id_prefix, heading_suffix, subgroups, figures)


def list_figures(result: Result) -> list[Figure]:
    """Return the report's figures, in the page's order."""
    return [figure for figures in build_content(result).figures.values() for figure in figures]


def render_figures(result: Result) -> dict[str, str]:
    """Return each of the report's figures as a standalone SVG document, by its name."""
    return {figure.name: figure.render_document() for figure in list_figures(result)}


def _draw_forest_plots(result: Result) -> list[Figure]:
    comparisons = groupby(result.treatment_effects or [], lambda each: (each.arm, each.outcome))
    return [
        draw_forest_plot(f"forest-{rank}", list(effects), result)
        for rank, (_, effects) in enumerate(comparisons, 1)
        if rank <= MAX_FOREST_PLOTS
    ]


def _draw_groups(
    name: str, variable: str, groups: Mapping[str, Observed], result: Result
) -> list[Figure]:
    cells = [Cell((label,), observed, None) for label, observed in groups.items() if observed.count]
    layout = CellLayout([variable], [list(groups)], cells)
    return draw_cell_distributions(name, layout, result.response) if cells else []


def _draw_predictions(predictions: Predictions, result: Result) -> list[Figure]:
    """Draw one group for each record, headed by its covariates."""
    cells = [
        Cell((f"{rank}. {_format_record(list(row.covariates.items()))}", ""), None, row)
        for rank, row in enumerate(predictions.rows[:MAX_PREDICTIONS], 1)
    ]
    layout = CellLayout(["", ""], [[], [""]], cells)
    return draw_cell_distributions("predictions", layout, result.response, predictions)


def _format_record(covariates: Sequence[tuple[str, object]]) -> str:
    def format_value(value: object) -> str:
        if value is None:
            return "missing"
        return f"{value:.12g}" if isinstance(value, float) else str(value)

    return ", ".join(f"{name} = {format_value(value)}" for name, value in covariates)


def _draw_traces(result: Result) -> list[Figure]:
    if not (diagnostics := result.diagnostics):
        return []
    return [
        draw_trace_plot("trace-log-posterior", "Log posterior", diagnostics.log_posterior),
        draw_trace_plot("trace-clusters", "Number of clusters", diagnostics.clusters),
    ]
