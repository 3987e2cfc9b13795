"""The test columns of every reportable set, which all the responses of a panel share."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.verdict.design.basis import Term
from raid_engine.verdict.inference.multiplicity import WithinSetWeights, get_degrees
from raid_engine.verdict.inference.regression import orthogonalize_block
from raid_engine.verdict.linalg import Projector
from raid_engine.verdict.search.state import SearchState
from raid_engine.verdict.search.term_test import build_term_columns
from raid_engine.verdict.settings import Component

_COMPONENTS: tuple[Component, ...] = ("mean", "spread", "shape")
_SHAPE_PREDICTOR_COUNT = 4
_SETS_PER_BLOCK = 32


class SetBlock(NamedTuple):
    """One component's q columns of consecutive sets, and its t tests: one per set and degree."""

    columns: Floats
    """Each set's are orthonormal, and orthogonal to its lower-order terms; shape (q, n)."""
    squares: Floats
    set_indices: Ints
    """Ascending indices into the list of sets, shape (t,)."""
    starts: Ints
    ends: Ints
    """A test has the columns from its start up to its end."""
    log_weights: Floats
    """Each test's share of its set's alpha."""


class _SetTests(NamedTuple):
    set_index: int
    columns: Floats
    weights: dict[int, float]
    """By the number of leading columns that are tested."""


def list_reportable_sets(state: SearchState) -> list[Term]:
    """Return the pairs, and then any triples, that `involving` allows."""
    multiplicity = state.multiplicity
    covariates = range(multiplicity.covariate_count)
    return [
        term
        for order in range(2, min(multiplicity.max_order, 3) + 1)
        for term in sorted(
            {
                tuple(sorted({anchor, *others}))
                for anchor in multiplicity.involving or covariates
                for others in itertools.combinations(covariates, order - 1)
                if anchor not in others
            }
        )
    ]


def build_set_blocks(state: SearchState, sets: Sequence[Term]) -> dict[Component, list[SetBlock]]:
    """`state` is that of any response on all the rows; only its basis is used."""
    blocks: dict[Component, list[SetBlock]] = {component: [] for component in _COMPONENTS}
    for indices in itertools.batched(range(len(sets)), _SETS_PER_BLOCK, strict=False):
        tests = defaultdict(list)
        for index in indices:
            for component, set_tests in _iter_set_tests(state, sets[index], index):
                tests[component].append(set_tests)
        for component, component_tests in tests.items():
            blocks[component].append(_stack_tests(component_tests))
    return blocks


def _iter_set_tests(
    state: SearchState, term: Term, set_index: int
) -> Iterator[tuple[Component, _SetTests]]:
    """Yield nothing for a set that adds nothing to its lower-order terms."""
    basis, model = state.basis, state.null_models[0]
    model.runtime.report()
    columns = build_term_columns([model.remove_terms(model.terms)], term)
    is_observed = basis.find_observed_rows(term)
    if not (is_observed.any() and len(columns.products)):
        return
    weights = basis.data.apply_weight(1.0 * is_observed)
    projector = Projector(np.ones((1, basis.row_count)), weights)
    block = orthogonalize_block(
        projector, columns.lower_order, columns.products, columns.min_new_fraction
    )
    if not block.is_new[: columns.column_counts[0]].any():
        return
    directions = (block.directions / np.sqrt(np.where(is_observed, weights, 1))).astype("f4")
    for component in _COMPONENTS:
        # A response that has no other component gives the mean all its weight.
        components = ("mean",) if component == "mean" else _COMPONENTS
        log_weights = WithinSetWeights(
            state.settings.error_rate, components, basis.data.unit_count
        ).compute_log_weights(component, len(term), columns.is_coded)
        limit = max(1, columns.max_count // (_SHAPE_PREDICTOR_COUNT if component == "shape" else 1))
        pooled: defaultdict[int, float] = defaultdict(float)
        counts = columns.column_counts[: len(get_degrees(component, len(term)))]
        for count, log_weight in zip(counts, log_weights, strict=True):
            pooled[max(1, int(block.is_new[: min(count, limit)].sum()))] += np.exp(log_weight)
        yield component, _SetTests(set_index, directions[: max(pooled)], pooled)


def _stack_tests(sets: Sequence[_SetTests]) -> SetBlock:
    starts = np.cumsum([0, *(len(each.columns) for each in sets)])
    tests = [
        (each.set_index, start, start + count)
        for each, start in zip(sets, starts, strict=False)
        for count in each.weights
    ]
    columns = np.concatenate([each.columns for each in sets])
    set_indices, starts, ends = np.array(tests).T
    log_weights = np.log([weight for each in sets for weight in each.weights.values()])
    return SetBlock(columns, np.square(columns), set_indices, starts, ends, log_weights)
