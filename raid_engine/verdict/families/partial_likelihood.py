"""Cox's partial likelihood, with Efron's ties, delayed entry and weights."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.study.observations import Observations
from raid_engine.verdict.linalg import compute_gram, select_rows

# Efron's sum over more tied events than this is evaluated by the midpoint rule.
_MAX_TIE_TERMS = 256
_BLOCK_CELLS = 2**14
"""Columns are processed in blocks of about this size, whose temporaries stay in cache."""


class TailSums(NamedTuple):
    """Sums over the rows whose key is at least each of several thresholds."""

    order: Ints
    """The rows, by descending key."""
    counts: Ints
    """The number of rows in each sum."""

    def compute_sums(self, values: Floats) -> Floats:
        """Map `values`, shape (m, n), to shape (m, *`counts`.shape)."""
        return select_rows(_accumulate_from_zero(select_rows(values, self.order)), self.counts)


class RiskSets(NamedTuple):
    """Of T event times. A row is at risk at times `entry_index` to `exit_index` - 1."""

    entry_index: Ints
    exit_index: Ints
    weights: Floats
    """Of the rows, shape (n,)."""
    events: Floats
    """1 for an event and 0 if censored, shape (n,)."""
    remaining: TailSums
    """The rows that have not left just before, and just after, each time's events; (2, T)."""
    pending: TailSums | None
    """The rows that have yet to enter at each time; None without delayed entry."""
    term_times: Ints
    """Efron's likelihood has a term for each of a time's d events: its time index,"""
    term_fractions: Floats
    """the fraction l / d of those events that it removes from the risk set,"""
    term_weights: Floats
    """and its weight."""

    def sum_at_risk(self, values: Floats) -> tuple[Floats, Floats]:
        """Sum `values`, shape (m, n), over each risk set and each time's events; shape (m, T)."""
        before, after = self.remaining.compute_sums(values).swapaxes(0, 1)
        at_risk = before - self.pending.compute_sums(values) if self.pending else before
        return at_risk, before - after

    def integrate_over_follow_up(self, increments: Floats, tie_increments: Floats) -> Floats:
        """Sum `increments`, (m, T), over each row's times, less `tie_increments` at its event."""
        cumulative = _accumulate_from_zero(increments)
        totals = select_rows(cumulative, self.exit_index) - self.take_at_event(tie_increments)
        return totals - select_rows(cumulative, self.entry_index) if self.pending else totals

    def take_at_event(self, values: Floats) -> Floats:
        """Return `values`, (m, T), at each row's event time and 0 if it is censored; (m, n)."""
        return select_rows(values, self.exit_index - 1) * self.events


def build_risk_sets(data: Observations) -> RiskSets:
    assert data.event is not None
    times, event_times = np.unique(data.y[data.event], return_inverse=True)
    exit_index, time_indices = np.searchsorted(times, data.y, side="right"), np.arange(len(times))
    entry_index, pending = np.zeros_like(exit_index), None
    if data.entry is not None:
        entry_index = np.searchsorted(times, data.entry, side="right")
        pending = _build_tail_sums(entry_index, time_indices + 1)
    # At one exit index, events precede censoring.
    remaining = _build_tail_sums(2 * exit_index - data.event, 2 * time_indices + np.c_[[1, 2]])
    ones = np.ones(len(data.y))
    weights = data.apply_weight(ones)
    tie_counts, tie_weights = (
        np.bincount(event_times, each[data.event]) for each in (data.apply_frequency(ones), weights)
    )
    term_counts = np.minimum(tie_counts, _MAX_TIE_TERMS).astype(np.intp)
    term_times = np.repeat(time_indices, term_counts)
    ranks = np.arange(len(term_times)) - (np.cumsum(term_counts) - term_counts)[term_times]
    return RiskSets(
        entry_index,
        exit_index,
        weights,
        data.event * 1.0,
        remaining,
        pending,
        term_times,
        (ranks + 0.5) / term_counts[term_times] - 0.5 / tie_counts[term_times],
        (tie_weights / term_counts)[term_times],
    )


def _build_tail_sums(keys: Ints, thresholds: Ints) -> TailSums:
    order = np.argsort(keys, kind="stable")
    return TailSums(order[::-1].copy(), len(keys) - np.searchsorted(keys[order], thresholds))


def _accumulate_from_zero(values: Floats) -> Floats:
    """Return the sums of the first 0 to k of `values`, shape (m, k); shape (m, k + 1)."""
    sums = np.zeros((len(values), values.shape[1] + 1))
    np.cumsum(values, axis=1, out=sums[:, 1:])
    return sums


@dataclass(frozen=True, eq=False)
class PartialLikelihood:
    """At one linear predictor. S and D are sums of weight x risk over a risk set and its events."""

    risk_sets: RiskSets
    eta: Floats

    @cached_property
    def _risks(self) -> Floats:
        return np.exp(self.eta)

    @cached_property
    def _denominators(self) -> Floats:
        """S - a D for each of Efron's terms, a being its fraction."""
        sets = self.risk_sets
        at_risk, failed = (sums[0, sets.term_times] for sums in self._sum_at_risk(np.ones((1, 1))))
        return np.maximum(at_risk - sets.term_fractions * failed, 1e-100)

    @cached_property
    def _hazard_sums(self) -> list[Floats]:
        return self._sum_terms(1, 2)

    @cached_property
    def _squared_hazard_sums(self) -> list[Floats]:
        return self._sum_terms(2, 3)

    @cached_property
    def value(self) -> float:
        sets = self.risk_sets
        return float(
            (sets.weights * sets.events) @ self.eta - sets.term_weights @ np.log(self._denominators)
        )

    @cached_property
    def expected_events(self) -> Floats:
        """Each row's cumulative hazard, shape (n,)."""
        return self._risks * self.risk_sets.integrate_over_follow_up(*self._hazard_sums)[0]

    def apply_information(self, columns: Floats) -> Floats:
        """Multiply `columns`, shape (m, n), by the linear predictor's information, shape (n, n)."""
        return _map_blocks(
            lambda block: self._integrate_centred(block, *self._sum_at_risk(block)),
            columns,
            len(self.eta),
        )

    def compute_information(self, columns: Floats) -> Floats:
        """Complete the square in each time's sums, so that only symmetric products remain."""
        sets, (constant, linear, quadratic) = self.risk_sets, self._squared_hazard_sums
        ratio, root = linear / constant, np.sqrt(constant)
        tied = np.flatnonzero(linear)
        tie_root = np.sqrt(np.maximum(quadratic - linear * ratio, 0)[:, tied])

        def compute_factors(block: Floats) -> Floats:
            at_risk, failed = self._sum_at_risk(block)
            return np.hstack([root * (at_risk - ratio * failed), tie_root * failed[:, tied]])

        factors = _map_blocks(compute_factors, columns, root.size + len(tied))
        weights = sets.weights * np.maximum(self.expected_events, 0)
        return compute_gram(columns.astype(np.float64, copy=False), weights) - factors @ factors.T

    def compute_contributions(self, columns: Floats) -> Floats:
        """Integrate each column, centred within risk sets, against the row's martingale."""
        sets, [event_weights] = self.risk_sets, self._sum_terms(0, 1)
        constant, linear = (sums / event_weights for sums in self._hazard_sums)

        def compute_block(block: Floats) -> Floats:
            at_risk, failed = self._sum_at_risk(block)
            means = sets.take_at_event(constant * at_risk - linear * failed)
            observed = sets.weights * (block * sets.events - means)
            return observed - self._integrate_centred(block, at_risk, failed)

        return _map_blocks(compute_block, columns, len(self.eta))

    def _sum_at_risk(self, columns: Floats) -> tuple[Floats, Floats]:
        return self.risk_sets.sum_at_risk(columns * (self.risk_sets.weights * self._risks))

    def _sum_terms(self, denominator_power: int, count: int) -> list[Floats]:
        """Sum weight x a^i / (S - a D)^power over each time's terms, for i < `count`; (1, T)."""
        sets = self.risk_sets
        terms = sets.term_weights / self._denominators**denominator_power
        return [
            np.bincount(sets.term_times, terms * sets.term_fractions**power)[None] * 1.0
            for power in range(count)
        ]

    def _integrate_centred(self, columns: Floats, at_risk: Floats, failed: Floats) -> Floats:
        """Integrate each column, centred within risk sets, against the row's weighted hazard."""
        sets, (constant, linear, quadratic) = self.risk_sets, self._squared_hazard_sums
        means = sets.integrate_over_follow_up(
            constant * at_risk - linear * failed, linear * at_risk - quadratic * failed
        )
        return sets.weights * (columns * self.expected_events - self._risks * means)


def _map_blocks(function: Callable[[Floats], Floats], columns: Floats, length: int) -> Floats:
    """Apply `function` to blocks of `columns`; the result has shape (m, `length`)."""
    mapped, size = np.empty((len(columns), length)), 1 + _BLOCK_CELLS // columns.shape[1]
    for start in range(0, len(columns), size):
        mapped[start : start + size] = function(columns[start : start + size])
    return mapped
