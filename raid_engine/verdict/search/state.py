"""The immutable state of the stepwise search. Every method here is a query."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats
from raid_engine.study import Study
from raid_engine.verdict.design.basis import CovariateBasis, Term
from raid_engine.verdict.design.missing_data import select_analysis_rows
from raid_engine.verdict.families.base import Confirmation
from raid_engine.verdict.inference.multiplicity import Multiplicity
from raid_engine.verdict.search.forward_selection import restrict_to_rows
from raid_engine.verdict.search.null_model import NullModel
from raid_engine.verdict.search.scan import SetStatistics
from raid_engine.verdict.search.scan_design import ScanDesign
from raid_engine.verdict.search.term_test import TermTest
from raid_engine.verdict.settings import Component, ScreenSettings


class ProxyCheck(NamedTuple):
    proxies: list[int]
    """Covariates that, substituted for one of the set's, fit about as well."""
    is_ambiguous: bool
    """Whether one of them is no near copy, so that the set may be spurious."""


class FittedTerm(NamedTuple):
    """A set as it was when it entered the null models, given the sets that entered before it."""

    test: TermTest
    components: list[Component]
    """That it affects, strongest first."""
    proxy_check: ProxyCheck


class CovariateNames(NamedTuple):
    """The searched covariates, which terms index in the order of their names."""

    indices: Mapping[str, int]
    """In the order of the indices."""
    in_table_order: Sequence[str]

    def to_term(self, names: Iterable[str]) -> Term:
        return tuple(sorted(self.indices[name] for name in names))

    def to_names(self, indices: Iterable[int]) -> list[str]:
        """Return the names in the order of the table's columns."""
        selected = set(indices)
        return [name for name in self.in_table_order if self.indices[name] in selected]


@dataclass(frozen=True, eq=False)
class SearchState:
    study: Study
    names: CovariateNames
    scan_design: ScanDesign
    multiplicity: Multiplicity
    null_models: tuple[NullModel, ...]
    """One for each searched family: main effects, and the sets in `fitted`."""
    confirmations: Sequence[Confirmation]
    main_effect_sizes: Floats
    """From `measure_main_effects`, before any set was fitted."""
    omitted_effects: Mapping[int, float]
    """For each covariate with missing cells, the variance of its effects over the noise's."""
    pair_statistics: tuple[SetStatistics, ...]
    """What has been scanned against each of `null_models`."""
    fitted: Mapping[Term, FittedTerm] = field(default_factory=dict)
    """In order of entry."""
    exact_tests: Mapping[Term, TermTest] = field(default_factory=dict)
    """Those that were computed against `null_models`."""
    approximate_tests: Mapping[Term, TermTest] = field(default_factory=dict)
    """Of the top candidates of the latest scans."""
    operation_count: float = 0.0
    """Rows times columns, summed over the exact tests so far; a fit counts as several."""
    triples_searched: int = 0
    is_truncated: bool = False
    """Whether a limit kept a significant set out of the null models."""

    @property
    def model_version(self) -> int:
        return len(self.fitted)

    @property
    def basis(self) -> CovariateBasis:
        return self.scan_design.basis

    @property
    def settings(self) -> ScreenSettings:
        return self.basis.settings

    @property
    def components(self) -> tuple[Component, ...]:
        return self.null_models[0].alpha_weights.components

    @property
    def primary_index(self) -> int:
        """Of the null model that has every component."""
        return [model.family.components for model in self.null_models].index(self.components)

    @property
    def log_alpha(self) -> float:
        return math.log(self.study.spec.alpha)

    @property
    def test_column_count(self) -> int:
        """The columns that one exact test handles, over all scales."""
        return sum(m.column_count + self.settings.search.columns_per_test for m in self.null_models)

    @property
    def is_budget_low(self) -> bool:
        """Whether to save the rest of the budget for sets that may hold on every scale."""
        return self.operation_count > self.settings.search.operation_budget / 4

    def adjust_log_p(self, term: Term, log_p: float) -> float:
        return log_p + self.multiplicity.compute_log_factor(term)

    def is_significant(self, term: Term, test: TermTest) -> bool:
        """Return whether it is significant on some searched scale, over the whole search."""
        return self.adjust_log_p(term, test.min_log_p) <= self.log_alpha

    def compute_confirmation_level(self, term: Term) -> float:
        """Return the log level of the set's confirmations; never below its family-wise level."""
        low, high = self.settings.error_rate.confirmation_weights
        weight = high
        for sizes in self.main_effect_sizes[:, : self.scan_design.covariate_count]:
            if product := sizes[list(term)].prod():
                share = product / ((sizes.sum() ** 2 - sizes @ sizes) / 2) if len(term) == 2 else 0
                weight = min(weight, max(low, float(share) / 2))
        return self.log_alpha + max(math.log(weight), -self.multiplicity.compute_log_factor(term))

    def has_mean_on_searched_scales(self, term: Term, test: TermTest) -> bool:
        weight = self.null_models[0].alpha_weights.get_component_weight("mean")
        return bool(
            test.log_p[:, 0].max() + math.log(weight) <= self.compute_confirmation_level(term)
        )

    def may_hold_on_all_scales(self, term: Term, test: TermTest) -> bool:
        """Return whether it is significant, and either confirmed or still able to be."""
        if test.is_confirmed is not None or not self.is_significant(term, test):
            return bool(test.is_confirmed)
        has_dispersion = (
            self.adjust_log_p(term, float(test.log_p[:, 1:].min(initial=0))) <= self.log_alpha
        )
        return has_dispersion or self.has_mean_on_searched_scales(term, test)

    def select_scale(self, term: Term, test: TermTest) -> tuple[int, Floats]:
        """Return the index of the scale that describes a set, and each component's log p-value.

        A mean is described on the natural scale, unless it is significant only on the other.
        """
        log_p = test.log_p.min(axis=0)
        is_unconfirmed = self.is_significant(term, test) and not test.is_confirmed
        if is_unconfirmed and self.adjust_log_p(term, float(test.log_p[0].min())) > self.log_alpha:
            return int(test.log_p.min(axis=1).argmin()), log_p
        if is_unconfirmed:
            return 0, test.log_p[0]
        return (self.primary_index if log_p.argmin() else 0), log_p

    def build_test_models(self, term: Term, excluded_terms: Sequence[Term] = ()) -> list[NullModel]:
        """Return the null models on the rows that `term` is tested on."""
        rows = select_analysis_rows(self.basis, term, self.omitted_effects)
        sets = [other for other in self.fitted if other not in excluded_terms]
        return [
            restrict_to_rows(model.remove_terms(excluded_terms), rows, sets)
            for model in self.null_models
        ]


def list_main_effects(models: Sequence[NullModel], covariate_count: int) -> list[int]:
    """Return the searched covariates that some model has, beyond their missing-cell indicator."""
    indices = (
        term[0]
        for model in models
        for term, column_count in model.terms.items()
        if len(term) == 1 and column_count > model.basis.count_missing_indicators(term)
    )
    return [index for index in dict.fromkeys(indices) if index < covariate_count]


def measure_main_effects(models: Sequence[NullModel]) -> Floats:
    """Return the standard deviation of the fitted mean, and spread, along each of p covariates.

    The shape is (1, p) or (2, p). A covariate that is not in the component has 0.
    """
    model = max(models, key=lambda model: len(model.family.components))
    basis, sizes = model.basis, []
    for component in model.family.components[:2]:
        predictor = model.data.apply_weight(model.fit[component].linear_predictor).astype("f4")
        squares = np.square(basis.test_columns @ predictor.T / model.data.sample_size).sum(axis=1)
        is_included = [(i,) in model.column_counts[component] for i in range(len(basis.variables))]
        sizes.append(np.sqrt(np.bincount(basis.covariate_index, squares)) * is_included)
    return np.array(sizes)


def estimate_omitted_effects(models: Sequence[NullModel]) -> dict[int, float]:
    """Return `SearchState.omitted_effects`: the largest over the models' mean and spread."""
    effects: dict[int, float] = {}
    for model in models:
        incomplete = {i for term in model.terms for i in term if model.basis.missing_fraction[i]}
        for index in sorted(incomplete):
            other_terms = {term: count for term, count in model.terms.items() if index not in term}
            if (index,) in model.terms:
                other_terms[index,] = 1
            design = model.build_design(other_terms)
            for component, fit in list(model.fit.items())[:2]:
                projector = model.build_regression(component, design).projector
                omitted = np.square(projector.compute_residuals(fit.linear_predictor)).sum()
                noise = np.square(model.regressions[component].residuals).sum() + 1e-9
                effects[index] = max(effects.get(index, 0.0), float(omitted / noise))
    return effects
