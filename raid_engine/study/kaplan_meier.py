"""The Kaplan-Meier estimator, with delayed entry, weights and clusters."""

import math
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.result.response import NumberAtRisk, SurvivalCurve
from raid_engine.study.observations import Observations
from raid_engine.study.precision import NORMAL_CRITICAL_VALUE, SamplingUnits, has_complex_design

MAX_STEPS = 100
_MAX_RISK_INTERVALS = 6
_JACKKNIFE_BUDGET = 200_000
"""Rows times the steps at which the robust variance is evaluated; the rest are interpolated."""
_TOLERANCE = 1e-9


class LifeTable(NamedTuple):
    """Weighted totals at each distinct event time, shape (times,)."""

    times: Floats
    at_risk: Floats
    hazard: Floats

    def compute_survival(self) -> Floats:
        return np.cumprod(1 - self.hazard)

    def compute_inverse_survivors(self) -> Floats:
        """Return 1 / (at risk - events), or 0 where none survives."""
        survivors = self.at_risk * (1 - self.hazard)
        return np.divide(1, survivors, out=np.zeros(len(survivors)), where=survivors > 0)


def build_life_table(data: Observations) -> LifeTable:
    """A row is at risk at time t if entry < t <= y."""
    assert data.event is not None
    weight = data.apply_weight(np.ones(len(data.y)))
    is_event = data.event & (weight > 0)
    times, time_index = np.unique(data.y[is_event], return_inverse=True)
    at_risk = _sum_at_least(data.y, weight, times)
    if data.entry is not None:
        at_risk -= _sum_at_least(data.entry, weight, times)
    hazard = np.bincount(time_index, weight[is_event], len(times)) / at_risk
    return LifeTable(times, at_risk, np.where(hazard > 1 - _TOLERANCE, 1, hazard))


def compute_martingale_residuals(data: Observations) -> Floats:
    """Return event - (H(y) - H(entry)), shape (n,), with the Nelson-Aalen cumulative hazard H."""
    assert data.event is not None
    table = build_life_table(data)
    cumulative_hazard = np.append(0, np.cumsum(table.hazard))
    expected = cumulative_hazard[np.searchsorted(table.times, data.y, "right")]
    if data.entry is not None:
        expected -= cumulative_hazard[np.searchsorted(table.times, data.entry, "right")]
    return data.event - expected


def select_risk_times(data: Observations) -> Floats:
    """Return the multiples of a round step that lie within the follow-up."""
    start, end = _get_origin(data), float(data.y.max())
    min_step = (end - start) / _MAX_RISK_INTERVALS or 1.0
    exponent = math.floor(math.log10(min_step))
    step = next(s for m in (1, 2, 2.5, 5, 10) if (s := m * 10.0**exponent) >= min_step)
    multiples = np.arange(math.ceil(start / step), math.floor(end / step + _TOLERANCE) + 1)
    return np.round(multiples * step, 1 - exponent)


def estimate_survival_curve(
    data: Observations, risk_times: Floats, max_steps: int = MAX_STEPS
) -> SurvivalCurve:
    """Return the curve at up to `max_steps` event times, with a log-log pointwise 95% band."""
    table = build_life_table(data)
    survival = table.compute_survival()
    steps = _select_steps(table.times, survival, max_steps)
    times, end = [_get_origin(data), *table.times[steps].tolist()], float(data.y.max())
    has_censored_tail = end > times[-1]

    def extend_to_follow_up(values: Floats) -> list[float]:
        extended = [1.0, *values.round(6).tolist()]
        return extended + extended[-1:] * has_censored_tail

    band = _compute_band(data, table, steps)
    counts = data.apply_frequency(np.ones(len(data.y)))
    at_risk = _sum_at_least(data.y, counts, risk_times)
    if data.entry is not None:
        # A row that enters exactly at a listed time is counted, so that time 0 is not empty.
        at_risk -= _sum_at_least(data.entry, counts, np.nextafter(risk_times, np.inf))
    return SurvivalCurve(
        times=times + [end] * has_censored_tail,
        survival=extend_to_follow_up(survival[steps]),
        lower=band and extend_to_follow_up(band[0]),
        upper=band and extend_to_follow_up(band[1]),
        median=_find_median(table.times, survival),
        at_risk=[
            NumberAtRisk(time=time, count=round(count))
            for time, count in zip(risk_times.tolist(), at_risk.tolist(), strict=True)
        ],
    )


def _get_origin(data: Observations) -> float:
    return float(data.y.min(initial=0) if data.entry is None else data.entry.min())


def _sum_at_least(values: Floats, weight: Floats, thresholds: Floats) -> Floats:
    """Return the total `weight` of the `values` at or above each of the ascending `thresholds`."""
    totals = np.bincount(np.searchsorted(thresholds, values, "right"), weight, len(thresholds) + 1)
    return np.cumsum(totals[::-1], dtype=np.float64)[::-1][1:]


def _select_steps(times: Floats, survival: Floats, max_steps: int) -> Ints:
    """Return indices evenly spaced along the curve's length, with both axes scaled to 1."""
    if len(times) <= max_steps:
        return np.arange(len(times))
    length = (times - times[0]) / np.ptp(times) + (survival[0] - survival) / (np.ptp(survival) or 1)
    return np.unique(np.searchsorted(length, np.linspace(0, length[-1], max_steps)))


def _find_median(times: Floats, survival: Floats) -> float | None:
    """Return the first time with survival <= 1/2; on a plateau at 1/2, the plateau's midpoint."""
    reached, passed = (times[survival <= 0.5 + margin] for margin in (_TOLERANCE, -_TOLERANCE))
    if not len(reached):
        return None
    return float((reached[0] + passed[0]) / 2 if len(passed) else reached[0])


def _compute_band(
    data: Observations, table: LifeTable, steps: Ints
) -> tuple[Floats, Floats] | None:
    """Use Greenwood's variance, or a robust one if the design needs it. None for one cluster."""
    survival = table.compute_survival()[steps]
    variance = np.cumsum(table.hazard * table.compute_inverse_survivors())[steps]
    critical_value = NORMAL_CRITICAL_VALUE
    if has_complex_design(data):
        units = SamplingUnits.from_observations(data, data.apply_weight(np.ones(len(data.y))))
        if not units.has_replication:
            return None
        critical_value = units.compute_critical_value()
        if variance.any():
            point_count = min(max(_JACKKNIFE_BUDGET // len(data.y), 5), len(steps))
            points = np.linspace(0, len(steps) - 1, point_count).round().astype(np.intp)
            robust = _compute_jackknife_variance(data, table, units, steps[points])
            # With delayed entry, a first risk set can have no survivor, and so no variance.
            ratios = robust / np.where(variance[points] > 0, variance[points], 1)
            variance *= np.interp(np.arange(len(steps)), points, ratios)
    is_positive = survival > 0
    log_survival = np.log(np.where(is_positive, survival, 0.5))
    exponent = np.exp(np.minimum(critical_value * np.sqrt(variance) / -log_survival, 50))
    return survival**exponent, survival ** (1 / exponent)


def _compute_jackknife_variance(
    data: Observations, table: LifeTable, units: SamplingUnits, steps: Ints
) -> Floats:
    """Return the infinitesimal jackknife variance of log survival at the event times `steps`."""
    inverse_survivors = np.append(0, table.compute_inverse_survivors())
    compensator = np.cumsum(np.append(0, table.hazard) * inverse_survivors)
    exit_index = np.searchsorted(table.times, data.y, "right")
    entry_index = 0 if data.entry is None else np.searchsorted(table.times, data.entry, "right")
    jumps = np.where(data.event is not None and data.event, inverse_survivors[exit_index], 0)

    def compute_influence(step: int) -> Floats:
        expected = compensator[np.minimum(exit_index, step)]
        expected -= compensator[np.minimum(entry_index, step)]
        return data.apply_weight(expected - jumps * (exit_index <= step))

    return np.array([units.estimate_variance(compute_influence(step + 1)) for step in steps])
