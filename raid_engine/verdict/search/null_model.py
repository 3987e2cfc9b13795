"""The null model of one family: which terms each component has, and its fit to some rows."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, get_args

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.compute.runtime import Runtime
from raid_engine.result.verdict import Facet
from raid_engine.study import MIN_ROWS
from raid_engine.study.observations import Observations
from raid_engine.verdict.design.basis import CovariateBasis, Term
from raid_engine.verdict.families.base import Family, NullFit
from raid_engine.verdict.inference.covariance import CovarianceEstimator
from raid_engine.verdict.inference.multiplicity import WithinSetWeights
from raid_engine.verdict.inference.regression import Regression
from raid_engine.verdict.settings import Component

type ColumnCounts = Mapping[Term, int]
"""How many columns of each term's nested basis are in use."""

# Threads gain nothing on fewer rows, and on more they would exhaust memory.
_THREADED_ROW_COUNTS = range(3000, 200_000)


@dataclass(frozen=True, eq=False)
class NullModel:
    """An immutable specification. Its fit is computed on first use, and memoised."""

    basis: CovariateBasis
    family: Family
    covariance: CovarianceEstimator
    alpha_weights: WithinSetWeights
    runtime: Runtime
    column_counts: Mapping[Component, ColumnCounts]
    rows: Ints | slice = field(default_factory=lambda: slice(None))
    fit_only_terms: Mapping[Component, ColumnCounts] = field(default_factory=dict)
    """Terms that a component is fitted to, though no test is adjusted for them."""

    @cached_property
    def terms(self) -> ColumnCounts:
        """The union over components. Every test is adjusted for all of it."""
        union: dict[Term, int] = {}
        for counts in self.column_counts.values():
            union |= {term: max(count, union.get(term, 0)) for term, count in counts.items()}
        return union

    @cached_property
    def data(self) -> Observations:
        return self.family.data.select_rows(self.rows)

    @property
    def can_be_fitted(self) -> bool:
        return self.data.sample_size >= MIN_ROWS and self.data.has_variation

    @property
    def column_count(self) -> int:
        return sum(self.terms.values())

    @property
    def remaining_column_count(self) -> int:
        """How many more columns the sample size and the memory limit allow."""
        settings = self.basis.settings
        memory_limit = settings.memory.design_cells // len(self.data.y)
        limit = min(self.data.event_count // 3, memory_limit, settings.selection.max_columns)
        return limit - self.column_count

    @cached_property
    def fit(self) -> NullFit:
        self.runtime.report()
        components: tuple[Component, ...] = ("mean", "spread")
        designs = {
            c: self.build_design(
                {**self.column_counts.get(c, {}), **self.fit_only_terms.get(c, {})}
            )
            for c in components
        }
        fit = self.family.fit_null(designs, self.data)
        return {component: fit[component] for component in self.family.components}

    @cached_property
    def regressions(self) -> dict[Component, Regression]:
        """Each component's working regression on `terms`."""
        design, components = self.build_design(self.terms), self.family.components
        regressions = {c: self.build_regression(c, design) for c in components[:2]}
        if "shape" in components:  # which has the weights and the nuisance columns of spread
            regressions["shape"] = replace(regressions["spread"], fit=self.fit["shape"])
        return regressions

    def release_memory(self) -> None:
        """Drop the memoised fit, which a later use would compute again."""
        for name in "fit", "regressions":
            vars(self).pop(name, None)

    def build_design(self, column_counts: ColumnCounts) -> Floats:
        """Return an intercept, then each term's columns; shape (p, n)."""
        design = np.empty((1 + sum(column_counts.values()), len(self.data.y)), self.basis.dtype)
        design[0], start = 1, 1
        for term, count in column_counts.items():
            design[start : start + count] = self.basis.get_nested_basis(term, count)[:, self.rows]
            start += count
        return design

    def build_regression(self, component: Component, design: Floats) -> Regression:
        fit = self.fit[component]
        if fit.nuisance_columns is not None:
            design = np.vstack([design, fit.nuisance_columns], dtype=design.dtype)
        return self.covariance.build_regression(design, fit, self.data)

    def select_other_terms(self, component: Component, excluded: set[int]) -> ColumnCounts:
        """Return the component's terms that have none of the `excluded` covariates."""
        counts = self.column_counts[component]
        return {term: count for term, count in counts.items() if excluded.isdisjoint(term)}

    def add_terms(self, column_counts: ColumnCounts, component: Component = "mean") -> Self:
        extended = {**self.column_counts[component], **column_counts}
        return replace(self, column_counts={**self.column_counts, component: extended})

    def remove_terms(self, terms: Iterable[Term]) -> Self:
        removed = set(terms) & self.terms.keys()
        column_counts = {
            component: {term: count for term, count in counts.items() if term not in removed}
            for component, counts in self.column_counts.items()
        }
        return replace(self, column_counts=column_counts) if removed else self

    def build_refit_model(self, term: Term, component: Component) -> Self:
        """Return a model with the term's main effects, and the term in the lower components.

        Projection corrects a small misfit of those. With skewed errors, a larger one inflates the
        type I error of the test of `component`.
        """
        basis, components = self.basis, get_args(Facet)
        mains: ColumnCounts = {(i,): basis.get_initial_column_count((i,)) for i in term}
        column_counts = {c: {**mains, **self.column_counts.get(c, {})} for c in components[:2]}
        lower = components[: components.index(component)]
        fit_only = {c: {term: basis.get_forced_column_count(term)} for c in lower}
        model = replace(
            self, column_counts={**self.column_counts, **column_counts}, fit_only_terms=fit_only
        )
        return (
            model if model.remaining_column_count >= 0 else replace(self, fit_only_terms=fit_only)
        )


def map_in_threads[Value](
    function: Callable[[NullModel], Value], models: Sequence[NullModel]
) -> list[Value]:
    if len(models) > 1 and len(models[0].data.y) in _THREADED_ROW_COUNTS:
        return models[0].runtime.map(function, models)
    return [function(model) for model in models]
