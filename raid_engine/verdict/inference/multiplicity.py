"""Weighted Bonferroni over components, degrees and all sets, searched or not."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from raid_engine.compute.array_types import Floats
from raid_engine.verdict.design.basis import Term
from raid_engine.verdict.inference.score_test import ScoreTest
from raid_engine.verdict.settings import MAX_DEGREE, Component, ErrorRatePolicy

_PAIR_DEGREES: dict[Component, tuple[int, ...]] = {
    "mean": (1, 2, MAX_DEGREE),
    "spread": (1, 2),
    "shape": (1,),
}


def get_degrees(component: Component, order: int) -> tuple[int, ...]:
    """Return the nested polynomial degrees at which a set of `order` covariates is tested."""
    return _PAIR_DEGREES[component][: {2: 3, 3: 2}.get(order, 1)]


@dataclass(frozen=True)
class WithinSetWeights:
    """How one set's alpha is divided among its components and degrees."""

    policy: ErrorRatePolicy
    components: tuple[Component, ...]
    unit_count: int
    scale_count: int = 1

    def get_component_weight(self, component: Component) -> float:
        other_count = len(self.components) - 1
        mean = self.policy.interpolate_weight(self.policy.mean_weights, self.unit_count)
        total = mean + (1 - mean) * other_count / 2
        if component != "mean":
            return (1 - mean) / 2 / total
        return mean / total * (self.policy.two_scale_weight if self.scale_count > 1 else 1)

    def compute_log_weights(
        self, component: Component, order: int, is_coded: bool = False
    ) -> Floats:
        """Return the log weight of each of `get_degrees`."""
        degrees = get_degrees(component, order)
        by_degree = (
            self.policy.coded_degree_weights
            if is_coded and MAX_DEGREE in degrees
            else self.policy.degree_weights
        )
        weights = np.array([by_degree[degree] for degree in degrees])
        return np.log(self.get_component_weight(component) * weights / weights.sum())


def combine_tests(tests: Sequence[ScoreTest | None], log_weights: Floats) -> ScoreTest | None:
    """Return the test with the least p / weight.

    Identical tests pool their weights, and those that the design rules out pass theirs on.
    """
    pooled: defaultdict[ScoreTest, float] = defaultdict(float)
    weights = np.exp(log_weights)
    for test, weight in zip(tests, weights, strict=True):
        if test is not None:
            pooled[test] += weight
    factor = weights.sum() / (sum(pooled.values()) or 1)
    weighted = (
        test._replace(log_p=test.log_p - math.log(w * factor)) for test, w in pooled.items()
    )
    return min(weighted, default=None)


@dataclass(frozen=True)
class Multiplicity:
    """Each set's alpha weight. Those of the reportable sets sum to `compute_alpha_fraction`.

    Sets whose covariates have main effects get more. That is valid since a set's test is
    orthogonal to its main effects.
    """

    covariate_count: int
    max_order: int
    with_selected_effect: frozenset[int]
    with_main_effect: frozenset[int]
    """Those, and the covariates whose main effect is only plausible."""
    involving: frozenset[int]
    named: frozenset[Term]
    policy: ErrorRatePolicy
    unit_count: int
    _log_factors: dict[Term, float] = field(default_factory=dict, init=False, compare=False)

    def is_reportable(self, term: Term) -> bool:
        return not self.involving or term in self.named or not self.involving.isdisjoint(term)

    def count_reportable(self, order: int) -> int:
        """Count the sets of `order` that `involving` allows."""
        return _count_sets(self.covariate_count, len(self.involving), order, bool(self.involving))

    def compute_log_factor(self, term: Term) -> float:
        """Return -log(alpha weight), which adjustment adds to the set's log p-value."""
        if term not in self._log_factors:
            self._log_factors[term] = -math.log(self._compute_weight(term))
        return self._log_factors[term]

    def _compute_weight(self, term: Term) -> float:
        policy = self.policy
        order_weights = {k: w for k, w in policy.order_weights.items() if k <= self.max_order}
        total = sum(order_weights.values()) + (policy.named_weight if self.named else 0)
        weight = policy.named_weight / len(self.named) if term in self.named else 0.0
        is_outside = self.involving and self.involving.isdisjoint(term)
        if len(term) in order_weights and not (weight and is_outside):
            weight += order_weights[len(term)] * self._compute_weight_within_order(term)
        return policy.compute_alpha_fraction(self.unit_count) * weight / total

    def _compute_weight_within_order(self, term: Term) -> float:
        # A set outside `involving` is never reported, but is fitted if the full search finds it.
        involving = frozenset() if self.involving.isdisjoint(term) else self.involving
        order, is_restricted = len(term), bool(involving)

        def count_sets(covariates: frozenset[int]) -> int:
            return _count_sets(len(covariates), len(covariates & involving), order, is_restricted)

        selected, plausible = self.with_selected_effect, self.with_main_effect
        set_count = _count_sets(self.covariate_count, len(involving), order, is_restricted)
        disjoint_count = _count_sets(
            self.covariate_count - len(plausible), len(involving - plausible), order, is_restricted
        )
        tiers = (
            (count_sets(selected), selected.issuperset(term)),
            (count_sets(plausible), plausible.issuperset(term)),
            (set_count - disjoint_count, not plausible.isdisjoint(term)),
        )
        # The weight of an empty tier passes to the next, and finally to all sets.
        heredity = self.policy.interpolate_weight(self.policy.heredity_weights, self.unit_count)
        weight = unassigned = 0.0
        for fraction, (count, is_member) in zip(self.policy.heredity_fractions, tiers, strict=True):
            unassigned += heredity * fraction
            if count:
                weight, unassigned = weight + is_member * unassigned / count, 0.0
        return weight + (1 - heredity + unassigned) / set_count


def _count_sets(covariate_count: int, required_count: int, order: int, is_restricted: bool) -> int:
    """Count the sets of `order`; if `is_restricted`, those with one of the required covariates."""
    excluded_count = math.comb(covariate_count - required_count, order) if is_restricted else 0
    return math.comb(covariate_count, order) - excluded_count
