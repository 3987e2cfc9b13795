"""The map of pairs: the lower triangle of a matrix, darker where the evidence is stronger."""

from collections.abc import Callable
from typing import NamedTuple

from raid_engine.formatting import format_p_value, format_percent
from raid_engine.report.figures.canvas import Canvas, Drawing, Figure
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
from raid_engine.result.verdict import MAX_MAPPED_COVARIATES

_MAX_LABEL_WIDTH = 190


class PairHeatmap(NamedTuple):
    variables: list[str]
    rows: list[list[HeatmapCell]]
    """The lower triangle: each variable but the first, against those before it."""
    measure: str
    legend: list[str]
    marks: dict[str, str]


def draw_pair_heatmap(name: str, result: Result) -> Figure | None:
    if not (heatmap := _build_pair_heatmap(result)):
        return None
    canvas, names = Canvas(), heatmap.variables
    top = draw_heatmap_legend(canvas, heatmap.measure, heatmap.legend, heatmap.marks)
    label_width = min(_MAX_LABEL_WIDTH, max(map(estimate_width, names)))
    left, side = label_width + 12, min(36, 560 // len(names))
    for row_name, cells in zip(names[1:], heatmap.rows, strict=True):
        canvas.add_text((left - 8, top + side / 2), row_name, "end", max_width=_MAX_LABEL_WIDTH)
        for index, cell in enumerate(cells):
            corner, title = (left + index * side, top), f"{row_name} × {names[index]}"
            draw_heatmap_cell(canvas, corner, (side, side), cell, title)
        top += side
    for index, column_name in enumerate(names[:-1]):
        point = left + (index + 0.5) * side, top + 6
        canvas.add_text(point, column_name, "end", max_width=_MAX_LABEL_WIDTH, rotation=-90)
    sentences = []
    if len(names) < (count := result.covariate_count or len(result.spec.covariates or [])):
        sentences.append(f"The leading {len(names)} of {count:,} covariates.")
    if result.pair_map:
        sentences.append("Among many pairs, a few are shaded by chance; the marks allow for that.")
    drawing = Drawing(canvas, top + label_width + 10)
    return Figure(name, "Evidence for each pair of covariates", " ".join(sentences), drawing)


def _build_pair_heatmap(result: Result) -> PairHeatmap | None:
    listed = {frozenset(r.variables): r for r in result.interactions if len(r.variables) == 2}
    format_value: Callable[[float], str]
    if result.pair_map:
        names = result.pair_map.variables
        values = {
            frozenset((a, b)): strength
            for a, line in zip(names, result.pair_map.strength, strict=True)
            for b, strength in zip(names, line, strict=True)
        }
        measure, edges, legend = "Unadjusted p", list(P_VALUE_EDGES), list(P_VALUE_LEGEND)

        def format_value(strength: float) -> str:
            return format_p_value(10**-strength)
    else:
        names = list(dict.fromkeys(name for row in listed.values() for name in row.variables))
        fitted = result.diagnostics.covariates if result.diagnostics else result.spec.covariates
        names = list(dict.fromkeys([*names, *(fitted or [])]))[:MAX_MAPPED_COVARIATES]
        values = {pair: row.rule.probability for pair, row in listed.items() if row.rule}
        measure, edges, format_value = (
            "Rule probability",
            [0.1, 0.25, 0.5, 0.75, 0.9],
            format_percent,
        )
        legend = ["< 10% or not listed", *(f"≥ {format_percent(edge)}" for edge in edges)]
    if not values or len(names) < 3:
        return None
    statuses = {
        pair: classify_finding(row, result) for pair, row in listed.items() if pair <= set(names)
    }

    def build_cell(pair: frozenset[str]) -> HeatmapCell:
        mark = MARKS[statuses[pair].strength] if pair in statuses else ""
        if pair not in values:
            return HeatmapCell(0, mark, "not listed")
        return HeatmapCell(
            sum(values[pair] >= edge for edge in edges), mark, format_value(values[pair])
        )

    rows = [[build_cell(frozenset((a, b))) for b in names[:index]] for index, a in enumerate(names)]
    return PairHeatmap(names, rows[1:], measure, legend, label_marks(statuses.values()))
