"""Labelled values for the page's lists: the study's design, a contrast, and the columns."""

from typing import NamedTuple

from raid_engine.formatting import format_count, format_measure, format_number, join_names
from raid_engine.result import Interaction, Result
from raid_engine.result.verdict import AdditiveContrast, Contrast
from raid_engine.spec import Spec

_MAX_COLUMNS = 200
_ROLE_LABELS = {
    "adjust_for": "adjusted for",
    "event": "event status",
    "entry": "entry time",
    "sampling_weights": "sampling weight",
    "set_aside": "set aside",
}


class Fact(NamedTuple):
    label: str
    value: str


class ColumnRow(NamedTuple):
    name: str
    type: str
    role: str
    missing: int


def list_design_facts(result: Result) -> list[Fact]:
    """Return nothing for a result that was stored without its design."""
    if not (design := result.design):
        return []
    facts = [Fact("Rows", format_count(design.rows))]
    if design.observations != design.rows:
        facts.append(Fact("Observations", format_count(design.observations)))
    if design.clusters is None:
        facts.append(Fact("Clusters", "none: rows are independent"))
    else:
        names = [design.cluster] if isinstance(design.cluster, str) else design.cluster or ["row"]
        facts.append(Fact("Clusters", f"{design.clusters:,}, by {join_names(names)}"))
    if design.events is not None:
        labels = " or ".join(design.event_value or [])
        facts.append(Fact("Events", f"{design.events:,}, where {design.event} is {labels}"))
    columns = {
        "Entry time": design.entry,
        "Frequency": design.frequency,
        "Trials": design.trials,
        "Exposure": design.exposure,
        "Sampling weights": design.sampling_weights,
        "Counts": "cells of a contingency table" if design.contingency_table else None,
        "Treatment": result.spec.treatment,
        "Control": result.spec.control,
    }
    return facts + [Fact(label, str(name)) for label, name in columns.items() if name is not None]


def list_effect_facts(row: Interaction, spec: Spec) -> list[Fact]:
    """Return the contrast of slopes if lines fit; that of groups otherwise, or if it was asked."""
    facts, is_requested = [], set(row.variables) in map(set, spec.sets)
    if row.curves and (slopes := row.curves.slope_contrast):
        name = "Difference" if row.curves.measure == "mean_difference" else "Ratio"
        label = f"{name} of slopes, {row.curves.by[0]} {slopes.other} against {slopes.baseline}"
        value = _format_interval(slopes.estimate, slopes.interval, 3 if name == "Difference" else 4)
        facts.append(Fact(f"{label} (95% interval)", value))
    if row.contrast and (not facts or is_requested or spec.treatment in row.variables):
        facts[:0] = _list_contrast_facts(row.contrast)
    if row.contrast and row.contrast.additive:
        facts += _list_additive_facts(row.contrast.additive)
    return facts


def _list_additive_facts(additive: AdditiveContrast) -> list[Fact]:
    estimates = {
        "Difference of risk differences": (additive.estimate, additive.interval),
        "RERI": (additive.reri, additive.reri_interval),
        "Ratio of risk ratios": (additive.ratio_of_risk_ratios, additive.ratio_interval),
    }
    return [
        Fact(f"{label} (95% interval)", _format_interval(estimate, interval))
        for label, (estimate, interval) in estimates.items()
        if estimate is not None and interval
    ]


def _list_contrast_facts(contrast: Contrast) -> list[Fact]:
    """Return the effect in two groups, and the contrast between those."""
    first, *middle, last = contrast.comparisons
    effect = f"{format_measure(contrast.measure)} for {first.variable}"
    effect += f" {first.other} against {first.baseline}"
    effect += "".join(f", by {c.variable} {c.other} against {c.baseline}" for c in middle)
    values = zip(map(format_number, contrast.effects), (last.baseline, last.other), strict=True)
    name = "difference" if contrast.measure == "mean_difference" else "ratio"
    return [
        Fact(
            effect[0].upper() + effect[1:],
            "; ".join(f"{value} where {last.variable} is {level}" for value, level in values),
        ),
        Fact(
            f"Their {name} (95% interval)", _format_interval(contrast.estimate, contrast.interval)
        ),
    ]


def list_columns(result: Result) -> list[ColumnRow]:
    """Return the columns in the table's order; a panel's responses, then covariates, are cut."""
    uses = result.columns or []
    ranks = {"covariate": 1, "excluded": 1, "response": 2 if result.panel else 0}
    ranked = sorted(range(len(uses)), key=lambda i: ranks.get(uses[i].role, 0))
    rows = []
    for use in (uses[index] for index in sorted(ranked[:_MAX_COLUMNS])):
        is_censored = use.role == "response" and result.response and result.response.curve
        role = _ROLE_LABELS.get(use.role, use.role)
        role += f" ({use.reason.replace('_', ' ')})" if use.reason else ""
        rows.append(
            ColumnRow(use.name, "censored time" if is_censored else use.type, role, use.missing)
        )
    return rows


def _format_interval(estimate: float, interval: list[float], digits: int = 3) -> str:
    value, low, high = (format_number(each, digits) for each in (estimate, *interval))
    return f"{value} ({low} to {high})"
