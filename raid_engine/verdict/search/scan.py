"""Scanning all pairs, and the triples that the budget allows, for those worth an exact test."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.verdict.design.basis import CovariateBasis, Term
from raid_engine.verdict.design.column_block import ColumnBlock, build_constant_block
from raid_engine.verdict.inference.multiplicity import Multiplicity
from raid_engine.verdict.search.null_model import NullModel
from raid_engine.verdict.search.product_scores import run_product_tests
from raid_engine.verdict.search.scan_design import ScanDesign
from raid_engine.verdict.search.term_test import TermTest
from raid_engine.verdict.settings import Component

type SetStatistics = Mapping[Component, Floats]
"""One model's log p-value and partial R^2 for s sets, shape (2, s), by component."""


class ScanResult(NamedTuple):
    sets: Ints
    """Ascending covariate indices, shape (s, order)."""
    log_p: Floats
    """Shape (scales, components, s)."""
    partial_r_squared: Floats

    @property
    def min_log_p(self) -> Floats:
        return self.log_p.min(axis=(0, 1))

    def select_sets(self, indices: Ints) -> ScanResult:
        return ScanResult(
            self.sets[indices], self.log_p[..., indices], self.partial_r_squared[..., indices]
        )


def scan_pairs(design: ScanDesign, model: NullModel, component: Component) -> Floats:
    """Return the log p-value and the partial R^2 of every pair, shape (2, pairs)."""
    (first, second), constant = design.pairs.T, build_constant_block(design.basis.row_count)
    statistics = run_product_tests(
        model, component, (design.block, design.block, constant), 2, (first, second)
    )
    if count := len(design.correlated_pairs):
        block = ColumnBlock(design.correlated_products, np.arange(count), np.ones(count, np.intp))
        log_p, _ = run_product_tests(
            model,
            component,
            (constant, block, constant),
            2,
            (0 * block.group_index, block.group_index),
        )
        low, high = design.correlated_pairs.T
        indices = np.searchsorted(first, low) + high - low - 1
        statistics[0, indices] = np.minimum(statistics[0, indices], log_p)
    return statistics


def stack_statistics(
    sets: Ints, statistics: Sequence[SetStatistics], components: Sequence[Component]
) -> ScanResult:
    """A component that was not scanned on a scale has a p-value of 1 there."""
    zeros = np.zeros((2, len(sets)), np.float32)
    stacked = np.array([[scanned.get(c, zeros) for c in components] for scanned in statistics])
    return ScanResult(sets, stacked[:, :, 0], stacked[:, :, 1])


def scan_triples(
    design: ScanDesign, models: Sequence[NullModel], anchors: Sequence[int], pairs: Sequence[Term]
) -> Iterator[ScanResult]:
    """Scan each covariate's triples, `anchors` first; past the budget, extensions of `pairs`."""
    limits, remaining = design.basis.settings.search, np.arange(design.covariate_count)
    operation_count, triple_count = 0.0, 0
    is_nominated = design.basis.omitted_count > 0
    max_operations = (design.basis.settings.wide if is_nominated else limits).triple_operations
    for anchor in dict.fromkeys([*anchors, *remaining.tolist()]):
        if len(remaining) < 3:
            return
        others = remaining[remaining != anchor]
        anchor_block, block = (
            design.select_triple_block(np.array([anchor])),
            design.select_triple_block(others),
        )
        operation_count += (
            design.basis.row_count * len(anchor_block.columns) * len(block.columns) ** 2 / 2
        )
        triple_count += len(others) * (len(others) - 1) // 2
        if operation_count > max_operations or triple_count > limits.max_triples:
            break
        remaining = others
        first, second = np.triu_indices(len(others), 1)
        sets = np.column_stack([np.full(len(first), anchor), others[first], others[second]])
        run_tests = partial(
            run_product_tests,
            factors=(block, block, anchor_block),
            order=3,
            indices=(first, second),
        )
        yield _scan_models(np.sort(sets), models, run_tests)
    if unscanned := [pair for pair in pairs if np.isin(pair, remaining).all()]:
        yield _scan_extensions(design, models, unscanned, remaining)


def select_top_candidates(
    scans: Iterable[ScanResult], count: int, multiplicity: Multiplicity, sample_size: int
) -> dict[Term, TermTest]:
    """Return the `count` strongest on each scale: of all sets, and of favoured ones."""
    if not (parts := list(scans)):
        return {}
    sets, log_p, r_squared = zip(*parts, strict=True)
    scan = ScanResult(
        np.concatenate(sets), np.concatenate(log_p, -1), np.concatenate(r_squared, -1)
    )
    keys = scan.log_p.min(axis=1)
    groups = (
        np.arange(len(scan.sets)),
        np.flatnonzero(np.isin(scan.sets, list(multiplicity.involving)).any(axis=1)),
        np.flatnonzero(np.isin(scan.sets, list(multiplicity.with_main_effect)).all(axis=1)),
    )
    indices = [group[_find_smallest(key[group], count)] for group in groups for key in keys]
    top = scan.select_sets(np.unique(np.concatenate(indices)))
    return {
        tuple(members): TermTest(
            top.log_p[..., index], top.partial_r_squared[..., index], sample_size
        )
        for index, members in enumerate(top.sets.tolist())
    }


def _find_smallest(values: Floats, count: int) -> Ints:
    """Return the indices of the `count` smallest `values`; of ties, the first."""
    bound = np.partition(values, count)[count] if count < len(values) else np.inf
    indices = np.flatnonzero(values <= bound)
    return indices[np.argsort(values[indices], kind="stable")[:count]]


def build_pair_block(basis: CovariateBasis, pairs: Sequence[Term]) -> ColumnBlock:
    """Return the simplest products of each of `pairs`, as a factor of triples."""
    tensors = [basis.build_tensor_product(pair, (1, 2), 4) for pair in pairs]
    return ColumnBlock(
        np.concatenate([columns for columns, _ in tensors], dtype=np.float32),
        np.repeat(np.arange(len(pairs)), [total for _, (_, total) in tensors]),
        np.concatenate([1 + (np.arange(total) >= linear) for _, (linear, total) in tensors]),
    )


def _scan_extensions(
    design: ScanDesign, models: Sequence[NullModel], pairs: Sequence[Term], covariates: Ints
) -> ScanResult:
    """Scan each triple of one of `pairs` and one of `covariates`."""
    indices = np.array(list(itertools.product(range(len(pairs)), range(len(covariates)))))
    sets = np.sort(np.column_stack([np.array(pairs)[indices[:, 0]], covariates[indices[:, 1]]]))
    sets, first_indices = np.unique(sets, axis=0, return_index=True)
    is_triple = (np.diff(sets) > 0).all(axis=1)
    first, second = indices[first_indices[is_triple]].T
    factors = (
        build_pair_block(design.basis, pairs),
        design.select_triple_block(covariates),
        build_constant_block(design.basis.row_count),
    )
    return _scan_models(
        sets[is_triple],
        models,
        partial(run_product_tests, factors=factors, order=3, indices=(first, second)),
    )


def _scan_models(
    sets: Ints, models: Sequence[NullModel], run_tests: Callable[[NullModel, Component], Floats]
) -> ScanResult:
    return stack_statistics(
        sets,
        [{c: run_tests(model, c) for c in model.family.components} for model in models],
        models[0].alpha_weights.components,
    )
