"""Burn-in as a search among the posterior's modes.

Exact moves seldom leave a mode once clusters have dozens of rows, since a split or merge raises the
posterior only after neighbouring clusters have adapted. So burn-in perturbs the partition, runs
several sweeps, accepts by the Metropolis rule on the two modes' estimated masses, and ends in the
best mode. This does not leave the posterior invariant, so no retained draw comes from it. Chains
search independently, so R-hat shows whether they reached the same mode.

The modes that a chain visits become its templates, between which it can then move exactly. Chains
do not share templates: they would agree on the modes that they found, and hide that more exist.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.partition.chain import Chain
from raid_engine.partition.perturbation import perturb_by_distance, perturb_by_value
from raid_engine.partition.templates import is_same_mode, pack_templates

_SWEEPS_PER_BLOCK, _MAX_BLOCKS = 6, 8
"""A mode jump is evaluated in blocks of sweeps, and abandoned when acceptance is unlikely."""
_LATER_TEMPERATURE = 10.0
"""The Metropolis temperature after the first search, which maximises; later ones explore."""
_BY_VALUE_PROBABILITY, _BY_VALUE_COUNT = 0.4, 8
_MAX_CANDIDATES, _MAX_TEMPLATES, _MAX_TEMPLATE_ROWS = 64, 12, 10_000
_SWEEPS_PER_TEMPLATE, _MIN_TEMPLATE_CLUSTER_SIZE = 24, 6
_MAX_LOG_MASS_DEFICIT = 20
"""A mode gets a template if its estimated log mass is within this of the best. One of its regions
may have far more mass than the whole."""


class _Mode(NamedTuple):
    log_mass: float
    labels: Ints


class ModeSearch:
    """A chain's search. Modes that got templates stay candidates in its later burn-ins."""

    def __init__(self, chain: Chain, points: Floats, categories: Ints) -> None:
        self._chain, self._points, self._categories = chain, points, categories
        self._candidates: list[_Mode] = []
        self._temperature = 1.0

    def run_until(self, end_sweep: int, report: Callable[[], None]) -> None:
        """Search for modes, and give the chain templates of them, before sweep `end_sweep`.

        The last tenth of the remaining sweeps is left for ordinary burn-in.
        """
        chain = self._chain
        sweep_count = end_sweep - chain.sweeps
        # Templates take at most a fifth of the sweeps, and a move needs two.
        template_count = min(sweep_count // (5 * _SWEEPS_PER_TEMPLATE), _MAX_TEMPLATES)
        if template_count < 2 or len(self._points) > _MAX_TEMPLATE_ROWS:
            template_count = 0
        stop = end_sweep - sweep_count // 10 - (_MAX_BLOCKS + 2) * _SWEEPS_PER_BLOCK
        stop -= _BY_VALUE_COUNT + template_count * _SWEEPS_PER_TEMPLATE
        if chain.sweeps >= stop:
            return
        current = _Mode(
            chain.estimate_log_mass(_SWEEPS_PER_BLOCK, _SWEEPS_PER_BLOCK, report), chain.labels
        )
        visited = [current]
        while chain.sweeps < stop:
            mode, is_accepted = self._propose_jump(current, report)
            current = mode if is_accepted else current
            visited = _sort_by_mass([*visited, mode])[: _MAX_CANDIDATES if template_count else 1]
        modes = _sort_by_mass([*self._candidates, *visited])
        min_log_mass = modes[0].log_mass - _MAX_LOG_MASS_DEFICIT
        modes = [mode for mode in modes if mode.log_mass > min_log_mass]
        self._build_templates(modes, template_count, report)
        chain.restart_from(modes[0].labels)
        self._temperature = _LATER_TEMPERATURE

    def _propose_jump(self, current: _Mode, report: Callable[[], None]) -> tuple[_Mode, bool]:
        """Return the mode that a perturbation leads to, and whether it is accepted."""
        chain = self._chain
        chain.restart_from(self._perturb_partition(current.labels, report))
        log_threshold = current.log_mass + self._temperature * math.log(1 - chain.rng.random())
        log_mass = _evaluate_mode_jump(chain, log_threshold, report)
        if is_accepted := log_mass > log_threshold:
            # Re-estimated, since the accepted estimate is biased upwards by selection.
            log_mass = chain.estimate_log_mass(0, 2 * _SWEEPS_PER_BLOCK, report)
        return _Mode(log_mass, chain.labels), is_accepted

    def _perturb_partition(self, labels: Ints, report: Callable[[], None]) -> Ints:
        """Return a random perturbation. Of several by value, prefer one that is better at once."""
        chain, candidates = self._chain, []
        if chain.rng.random() < _BY_VALUE_PROBABILITY:
            drawn = (
                perturb_by_value(labels, self._points, chain.rng) for _ in range(_BY_VALUE_COUNT)
            )
            candidates = [each for each in drawn if each is not None]
        if len(candidates) < 2:
            return perturb_by_distance(labels, self._points, self._categories, chain.rng)
        current, *others = (
            chain.evaluate_log_posterior(each, report) for each in [labels, *candidates]
        )
        return candidates[np.argmax(others) if max(others) > current else 0]

    def _build_templates(
        self, modes: list[_Mode], max_count: int, report: Callable[[], None]
    ) -> None:
        """Give the chain templates of the first `max_count` distinct modes."""
        memberships: list[Floats] = []
        self._candidates = []
        for mode in modes:
            if len(memberships) == max_count:
                break
            if not any(is_same_mode(mode.labels, each) for each in memberships):
                membership = self._chain.estimate_membership(
                    mode.labels, _MIN_TEMPLATE_CLUSTER_SIZE, _SWEEPS_PER_TEMPLATE, report
                )
                if not membership.size:  # The prior makes no large clusters.
                    break
                memberships.append(membership)
                self._candidates.append(mode)
        self._chain.templates = pack_templates(memberships, len(self._points))


def _sort_by_mass(modes: list[_Mode]) -> list[_Mode]:
    return sorted(modes, key=lambda mode: -mode.log_mass)


def _evaluate_mode_jump(chain: Chain, log_threshold: float, report: Callable[[], None]) -> float:
    """Run until the estimated log mass exceeds `log_threshold` or is unlikely to; return it."""
    log_mass = chain.estimate_log_mass(_SWEEPS_PER_BLOCK // 2, _SWEEPS_PER_BLOCK // 2, report)
    for remaining_blocks in range(_MAX_BLOCKS - 1, 0, -1):
        previous_log_mass, log_mass = (
            log_mass,
            chain.estimate_log_mass(0, _SWEEPS_PER_BLOCK, report),
        )
        if (
            log_mass > log_threshold
            or log_mass + max(log_mass - previous_log_mass, 2) * min(remaining_blocks, 3)
            < log_threshold
        ):
            break
    return log_mass
