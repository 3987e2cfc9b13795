"""Which families model a response. No other module of this package branches on its type."""

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats
from raid_engine.spec import Kind, Scale
from raid_engine.study.observations import Observations
from raid_engine.verdict.design.basis import CovariateBasis
from raid_engine.verdict.design.levels import compute_mid_ranks
from raid_engine.verdict.families.base import Confirmation, Family
from raid_engine.verdict.families.cox import CoxFamily
from raid_engine.verdict.families.cumulative_link import (
    CumulativeLogitFamily,
    CumulativeProbitFamily,
    merge_grades,
)
from raid_engine.verdict.families.location_scale import LocationScaleFamily, standardize_response
from raid_engine.verdict.families.log_normal import LogNormalFamily
from raid_engine.verdict.families.multinomial import MultinomialFamily, pool_rare_classes
from raid_engine.verdict.families.power_spread import PowerSpreadFamily
from raid_engine.verdict.families.tweedie import TweedieFamily
from raid_engine.verdict.linalg import Projector
from raid_engine.verdict.settings import Component, FamilySettings, ScreenSettings

_MEAN: tuple[Component, ...] = ("mean",)
_ALL: tuple[Component, ...] = ("mean", "spread", "shape")
_MAX_SCALE_SELECTION_COLUMNS = 30


class FamilyPlan(NamedTuple):
    searched: list[Family]
    """The response's natural scale first. At most one has components beyond the mean."""
    confirmations: list[Confirmation]


def select_families(kind: Kind, scale: Scale | None, basis: CovariateBasis) -> FamilyPlan:
    """`scale` is the user's own, which is searched alone."""
    data, settings, options = basis.data, basis.settings, basis.settings.family
    if scale or data.is_contingency_table:
        return FamilyPlan([_build_family(scale or "log", kind, data, settings)], [])
    if data.event is not None:
        confirmations = [
            Confirmation(
                [_build_family("log", kind, data, settings)],
                has_index_guard=True,
                phrase="as a log time",
            )
        ]
        return FamilyPlan(
            [CoxFamily("log_hazard", data, options)],
            confirmations + _stratify_by_period(data, options),
        )
    match kind:
        case "nominal":
            return FamilyPlan([_build_family("multinomial_logit", kind, data, settings)], [])
        case "binary":
            logit = _build_family("logit", kind, data, settings)
            links = [
                Confirmation([_build_family(link, kind, data, settings)]) for link in ("raw", "log")
            ]
            return FamilyPlan([logit], [*links, Confirmation([logit], has_index_guard=True)])
        case "ordinal":
            confirmations = _confirm_on_ranks(data, options) + _stratify_by_threshold(data, options)
            return FamilyPlan(
                [_build_family("cumulative_logit", kind, data, settings)], confirmations
            )
        case "count":
            log, raw = (_build_family(link, kind, data, settings) for link in ("log", "raw"))
            if data.offset is None:
                return FamilyPlan([log], [Confirmation([raw]), *_confirm_on_ranks(data, options)])
            return FamilyPlan(
                [log], [Confirmation([raw]), Confirmation([log], has_index_guard=True)]
            )
        case "continuous":
            return _plan_numeric_families(basis)


def compute_tie_breaker(kind: Kind, data: Observations) -> Floats:
    """Return a number for each row's response that depends on neither labels nor units."""
    if kind in ("binary", "nominal"):
        _, codes = np.unique(data.y, return_inverse=True)
        return data.apply_frequency(
            np.bincount(codes, data.frequency_weight)[codes] / data.sample_size
        )
    return data.apply_frequency(compute_mid_ranks(data.y, data.frequency_weight))


def _build_family(scale: Scale, kind: Kind, data: Observations, settings: ScreenSettings) -> Family:
    options = settings.family
    match scale:
        case "log_hazard":
            return CoxFamily(scale, data, options)
        case "logit" | "multinomial_logit":
            return MultinomialFamily(scale, pool_rare_classes(data, options.max_classes), options)
        case "cumulative_logit" | "cumulative_probit":
            return CumulativeLogitFamily(scale, merge_grades(data, options.max_grades), options)
        case "log" if data.event is not None:
            return LogNormalFamily(scale, data, options)
    has_dispersion = _has_testable_dispersion(data, options) and not data.is_contingency_table
    components = _MEAN if not has_dispersion else _ALL[:2] if kind == "count" else _ALL
    if scale == "log" and (kind != "continuous" or not has_dispersion or _needs_log_link(data)):
        return TweedieFamily(
            scale, data.replace_response(np.maximum(data.y, 0)), options, components
        )
    y = np.log(data.y) if scale == "log" else data.y
    if data.offset is not None:
        y, components = y / np.exp(data.offset), _MEAN
    standardized = standardize_response(replace(data, y=y, offset=None))
    return LocationScaleFamily(
        scale, standardized, options, components, settings.basis.max_exact_rows, has_dispersion
    )


def _has_testable_dispersion(data: Observations, settings: FamilySettings) -> bool:
    counts = np.bincount(np.unique(data.y, return_inverse=True)[1], data.frequency_weight)
    has_few_values = len(counts) <= min(settings.max_score_values, data.sample_size / 5)
    return not has_few_values and bool(counts.max() <= settings.max_tie_fraction * data.sample_size)


def _needs_log_link(data: Observations) -> bool:
    """The log of a small count is not additive even where the log of its mean is."""
    values = np.unique(data.y)
    steps = values / np.diff(values).min()
    is_count = (
        steps[0] < 10.5
        and len(values) < data.sample_size
        and np.allclose(steps, steps.round(), 0, 1e-3)
    )
    return bool(values[0] <= 0 or is_count)


def _plan_numeric_families(basis: CovariateBasis) -> FamilyPlan:
    """Search the mean on the raw and the log scale, and spread and shape on the better of them."""
    data, options = basis.data, basis.settings.family
    has_log = (
        data.compute_mean(1.0 * (data.y < 0)) <= options.max_negative_fraction and data.y.max() > 0
    )
    scales: list[Scale] = ["raw", "log"] if has_log else ["raw"]
    families = [_build_family(scale, "continuous", data, basis.settings) for scale in scales]
    confirmations = _confirm_on_ranks(data, options)
    if families[0].components == _MEAN:
        return FamilyPlan(families, confirmations + _stratify_by_threshold(data, options))
    primary = int(has_log and _is_log_scale_better(basis))
    if has_log:
        other = families[1 - primary]
        families[1 - primary] = replace(other, components=_MEAN)
        confirmations.append(Confirmation([other], _ALL[1:]))
    base = families[primary] if isinstance(families[primary], LocationScaleFamily) else families[0]
    for power, phrase in (1, "as a standard deviation"), (2, "as a variance"):
        family = PowerSpreadFamily(base.scale, base.data, options, _ALL[:2], power=power)
        confirmations.append(Confirmation([family], ("spread",), phrase=phrase))
    return FamilyPlan(families, confirmations)


def _is_log_scale_better(basis: CovariateBasis) -> bool:
    """Compare Box-Cox profile likelihoods, on the test columns that correlate most with y."""
    data = basis.data
    positive = np.maximum(data.y, data.y[data.y > 0].min() / 2)
    correlations = basis.test_columns @ data.apply_weight(
        compute_mid_ranks(data.y, data.weight) - 0.5
    ).astype("f4")
    count = min(_MAX_SCALE_SELECTION_COLUMNS, data.sample_size // 4)
    columns = basis.test_columns[np.argsort(-np.abs(correlations), kind="stable")[:count]]
    ones = np.ones(len(positive))
    projector = Projector(np.vstack([ones, columns]), data.apply_weight(ones))
    logs = np.log(positive) - (log_mean := data.compute_mean(np.log(positive)))
    raw_sum, log_sum = (
        np.square(projector.compute_residuals(y)).sum() + 1e-300
        for y in (data.y / np.exp(log_mean), logs)
    )
    return bool(
        data.sample_size / 2 * (np.log(raw_sum) - np.log(log_sum))
        > basis.settings.family.log_scale_margin
    )


def _confirm_on_ranks(data: Observations, settings: FamilySettings) -> list[Confirmation]:
    """Where the noise is small beside the main effects, coarse grades would have no information."""
    grade_count = max(
        settings.max_grades, min(data.sample_size // 2, settings.grade_cells // data.sample_size)
    )
    mean = CumulativeProbitFamily("cumulative_probit", merge_grades(data, grade_count), settings)
    fine = merge_grades(data, max(grade_count, 2 * settings.max_grades))
    phrase = "under every monotone transformation"
    dispersion = replace(mean, data=fine, components=_ALL)
    return [
        Confirmation([mean], _MEAN, True, phrase),
        Confirmation([dispersion], _ALL[1:], True, phrase),
    ]


def _stratify_by_threshold(data: Observations, settings: FamilySettings) -> list[Confirmation]:
    """Allow non-proportional odds: a logistic model of y > k for each of several k."""
    grades = merge_grades(data, settings.max_stratum_count + 1).y
    families = [
        MultinomialFamily("logit", data.replace_response(1.0 * (grades > k)), settings)
        for k in np.unique(grades)[:-1]
    ]
    return [Confirmation(families, phrase="with non-proportional odds")] if families else []


def _stratify_by_period(data: Observations, settings: FamilySettings) -> list[Confirmation]:
    """Allow non-proportional hazards: a Cox model for each of several periods of follow-up."""
    assert data.event is not None
    count = int(
        np.clip(data.event_count // settings.min_period_events, 2, settings.max_stratum_count)
    )
    events = data.select_rows(data.event)
    ranks = np.arange(1, count) * events.sample_size // count
    cuts = np.unique([-np.inf, *events.select_order_statistics(events.y, ranks), np.inf])
    entry, families = np.full(len(data.y), -np.inf) if data.entry is None else data.entry, []
    for start, end in itertools.pairwise(cuts):
        y, event = np.minimum(data.y, end), data.event & (start < data.y) & (data.y <= end)
        if event.any():
            period = replace(data, y=y, event=event, entry=np.minimum(np.maximum(entry, start), y))
            families.append(CoxFamily("log_hazard", period, settings))
    return [Confirmation(families, phrase="with non-proportional hazards")]
