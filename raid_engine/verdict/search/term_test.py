"""The exact test of one set, in each component of each null model."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats
from raid_engine.verdict.design.basis import CovariateBasis, Term
from raid_engine.verdict.inference.multiplicity import (
    combine_tests,
    get_degrees,
)
from raid_engine.verdict.inference.regression import (
    EfficientScore,
    OrthogonalizedBlock,
    compute_nested_scores,
    compute_partial_score,
    orthogonalize_block,
)
from raid_engine.verdict.inference.score_test import NO_EVIDENCE, ScoreTest, run_score_test
from raid_engine.verdict.search.null_model import NullModel, map_in_threads
from raid_engine.verdict.settings import MAX_DEGREE, Component

# More of a nested basis than this spans the covariate's test columns.
_SPANNING_COLUMN_COUNT = 8


@dataclass(frozen=True, eq=False)
class TermTest:
    log_p: Floats
    """Adjusted for the set's own degrees and components; shape (scales, components)."""
    partial_r_squared: Floats
    """The effect size of each test, shape (scales, components)."""
    sample_size: int
    is_testable: bool = True
    column_count: int = 1
    """Of the most significant test."""
    model_version: int | None = None
    """Of the search state that it was computed in; None for an approximate test."""
    is_confirmed: bool | None = None
    """Whether it holds on every scale; None until that is tested."""
    failed_confirmation: str | None = None
    """The `describe_scale` of the confirmation that its leading component failed."""

    @cached_property
    def min_log_p(self) -> float:
        """On the scale where it is least."""
        return min(0.0, round(float(self.log_p.min()), 5))


class TermColumns(NamedTuple):
    """What a set's test needs of the basis, on the rows of its null models."""

    lower_order: Floats
    products: Floats
    column_counts: list[int]
    """Of `products`, within each degree."""
    max_count: int
    order: int
    is_coded: bool
    min_new_fraction: float


def run_term_test(
    models: Sequence[NullModel],
    term: Term,
    conditioning_terms: Sequence[Term] = (),
    only_component: Component | None = None,
) -> TermTest:
    """Test the term's products given each model, its subsets and `conditioning_terms`."""
    components, sample_size = models[0].alpha_weights.components, models[0].data.sample_size
    if _is_too_large(models[0].basis, term) or not all(model.can_be_fitted for model in models):
        zeros = np.zeros((len(models), len(components)))
        return TermTest(zeros, zeros, sample_size, is_testable=False)
    columns = build_term_columns(models, term, conditioning_terms)

    def iter_component_tests(model: NullModel) -> Iterator[ScoreTest | None]:
        model.runtime.report()
        block: OrthogonalizedBlock | None = None
        for component in components:
            if only_component not in (None, component) or component not in model.family.components:
                yield None
                continue
            # Shape has the projector of spread, and tests no more columns.
            if block is None or component != "shape":
                block = orthogonalize_term(model, component, columns)
            yield combine_scores(
                model, component, columns, compute_term_scores(model, component, columns, block)
            )

    tests = map_in_threads(lambda model: list(iter_component_tests(model)), models)
    statistics = np.array([[test or NO_EVIDENCE for test in on_scale] for on_scale in tests])
    log_p, r_squared, counts = np.moveaxis(statistics, -1, 0)
    return TermTest(
        log_p, r_squared, sample_size, any(map(any, tests)), int(counts.flat[log_p.argmin()])
    )


def build_term_columns(
    models: Sequence[NullModel], term: Term, conditioning_terms: Sequence[Term] = ()
) -> TermColumns:
    """Allow a column for five units, or for two where it is needed to cross the levels."""
    basis, data, rows = models[0].basis, models[0].data, models[0].rows
    level_count = math.prod(
        len(basis.get_test_columns(i, MAX_DEGREE if basis.is_coded[i] else 1)) for i in term
    )
    unit_count = min(data.unit_count, data.event_count)
    max_count = max(4, unit_count // 5, min(level_count, unit_count // 2))
    max_count = min(
        max_count, basis.settings.test.max_columns, basis.settings.memory.test_cells // len(data.y)
    )
    lower_order = _build_lower_order_columns(models, term, conditioning_terms, max_count)
    products, column_counts = basis.build_tensor_product(
        term, get_degrees("mean", len(term)), max_count
    )
    # Within clusters, whole numbers are usually times, and few clusters support many columns.
    is_coded = bool(basis.is_coded[list(term)].any()) and data.cluster is None
    return TermColumns(
        lower_order[:, rows],
        products[:, rows],
        column_counts,
        max_count,
        len(term),
        is_coded,
        basis.settings.test.min_new_fraction,
    )


def orthogonalize_term(
    model: NullModel, component: Component, columns: TermColumns
) -> OrthogonalizedBlock:
    products = columns.products[: list_column_counts(model, component, columns)[-1]]
    projector = model.regressions[component].projector
    return orthogonalize_block(projector, columns.lower_order, products, columns.min_new_fraction)


def list_column_counts(model: NullModel, component: Component, columns: TermColumns) -> list[int]:
    """Return how many of the products each of the component's degrees tests."""
    limit = max(1, columns.max_count // len(model.regressions[component].residuals))
    return [
        min(count, limit)
        for count in columns.column_counts[: len(get_degrees(component, columns.order))]
    ]


def compute_term_scores(
    model: NullModel, component: Component, columns: TermColumns, block: OrthogonalizedBlock
) -> list[EfficientScore]:
    """Return the score at each degree; none if the set adds nothing to the null model."""
    # For nearly collinear covariates, only high degrees are new, and they are main effects.
    if not block.is_new[: columns.column_counts[0]].any():
        return []
    counts = [
        int(block.is_new[:count].sum()) for count in list_column_counts(model, component, columns)
    ]
    scores = compute_nested_scores(model.regressions[component], block, set(counts))
    return [scores[count] for count in counts]


def combine_scores(
    model: NullModel, component: Component, columns: TermColumns, scores: Sequence[EfficientScore]
) -> ScoreTest | None:
    """Return the Bonferroni test over degrees."""
    distinct = {len(score.directions): score for score in scores}
    tests = {count: run_score_test(score, model.covariance) for count, score in distinct.items()}
    log_weights = model.alpha_weights.compute_log_weights(
        component, columns.order, columns.is_coded
    )
    return combine_tests(
        [tests[len(score.directions)] for score in scores], log_weights[: len(scores)]
    )


def run_partial_test(model: NullModel, term: Term, component: Component) -> ScoreTest:
    """Test one component of a term that the model has, given the term's other components.

    So a change of mean is not taken for one of spread, nor either for one of shape.
    """
    if term not in model.terms or not model.can_be_fitted:
        return NO_EVIDENCE
    end = 1 + sum(list(model.terms.values())[: list(model.terms).index(term) + 1])
    start = end - model.terms[term] + model.basis.count_missing_indicators(term)
    blocks = [slice(start, start + count) for count in list_nested_counts(model, term)]
    regression = model.regressions[component]
    tests = {
        b: run_score_test(compute_partial_score(regression, b), model.covariance)
        for b in set(blocks)
    }
    return (
        combine_tests([tests[block] for block in blocks], np.full(3, -math.log(3))) or NO_EVIDENCE
    )


def list_nested_counts(model: NullModel, term: Term) -> list[int]:
    """Return the three numbers of leading columns at which a fitted term is tested."""
    count = model.terms[term] - model.basis.count_missing_indicators(term)
    return [count] * 3 if model.basis.is_nominal(term) else [min(1, count), min(4, count), count]


def _build_lower_order_columns(
    models: Sequence[NullModel], term: Term, conditioning_terms: Sequence[Term], max_count: int
) -> Floats:
    """Return the missing main effects, the term's subsets, and `conditioning_terms`."""
    basis = models[0].basis
    blocks = []
    for index in sorted({index for other in (term, *conditioning_terms) for index in other}):
        unit_count = min(basis.count_units(index), models[0].data.event_count)
        degree = (
            MAX_DEGREE
            if unit_count >= 150 or basis.is_coded[index]
            else 2
            if unit_count >= 16
            else 1
        )
        is_spanned = all(m.terms.get((index,), 0) > _SPANNING_COLUMN_COUNT for m in models)
        blocks.append(
            basis.get_test_columns(index, 0 if is_spanned and not basis.is_coded[index] else degree)
        )
    # The product of correlated covariates is mostly their squares, which are main effects.
    linear = np.vstack([basis.get_test_columns(index, 1)[:1] for index in term])
    correlations = np.abs(basis.data.apply_frequency(linear) @ linear.T) / basis.data.sample_size
    is_correlated = (correlations > basis.settings.proxy.proxy_association).sum(axis=0) > 1
    blocks.append(np.square(linear[is_correlated]))
    subsets = [s for size in range(2, len(term)) for s in itertools.combinations(term, size)]
    blocks += [
        basis.build_tensor_product(s, get_degrees("spread", len(term)), max_count)[0]
        for s in subsets
    ]
    blocks += [
        basis.build_tensor_product(s, get_degrees("mean", len(s)), max_count)[0]
        for s in conditioning_terms
    ]
    return np.vstack(blocks)


def _is_too_large(basis: CovariateBasis, term: Term) -> bool:
    """Return whether a set beyond a triple needs too many columns for its subsets."""
    column_count = math.prod(1 + len(basis.get_test_columns(index, 1)) for index in term)
    memory_limit = basis.settings.memory.test_cells * 4 // basis.row_count
    return len(term) > 3 and column_count > min(
        basis.settings.test.max_subset_columns, memory_limit
    )
