"""The columns that every scan of a study uses, and the associations between its covariates."""

from dataclasses import dataclass

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.study.observations import Observations
from raid_engine.verdict.design.basis import CovariateBasis
from raid_engine.verdict.design.column_block import ColumnBlock
from raid_engine.verdict.linalg import solve_normal_equations


@dataclass(frozen=True, eq=False)
class ScanDesign:
    basis: CovariateBasis
    block: ColumnBlock
    """The test columns of the p searched covariates."""
    association: Floats
    """About the largest correlation of two covariates' low-degree columns; shape (p, p)."""
    pairs: Ints
    """Every pair in lexicographic order, shape (p (p - 1) / 2, 2)."""
    correlated_pairs: Ints
    """Shape (c, 2)."""
    correlated_products: Floats
    """Each such pair's linear product, orthogonal to its own main effects; shape (c, n)."""

    @property
    def covariate_count(self) -> int:
        return len(self.association)

    def select_triple_block(self, indices: Ints) -> ColumnBlock:
        """Return the columns that the scan of triples uses, for ascending covariate `indices`."""
        columns, groups, degrees = self.block
        ranks = np.arange(len(groups)) - np.searchsorted(groups, groups)
        is_kept = (
            np.isin(groups, indices)
            & (degrees <= 2)
            & (ranks < self.basis.settings.search.triple_contrasts)
        )
        return ColumnBlock(
            columns[is_kept], np.searchsorted(indices, groups[is_kept]), degrees[is_kept]
        )


def build_scan_design(basis: CovariateBasis, covariate_count: int) -> ScanDesign:
    """Prepare to scan the basis's first `covariate_count` covariates."""
    settings, is_kept = basis.settings, basis.covariate_index < covariate_count
    is_small = basis.row_count * is_kept.sum() ** 2 <= settings.search.high_degree_scan_operations
    is_kept &= basis.is_low_degree | is_small
    block = basis.column_block.select_columns(is_kept)
    low_degree = block.limit_degree(2)
    gram = _compute_gram(low_degree, basis.data)
    association = _convert_to_association(low_degree, gram)
    correlated = np.argwhere(np.triu(association) > settings.proxy.rescan_association)
    max_count = min(3 * covariate_count + 200, settings.memory.rescan_cells // basis.row_count)
    correlated = correlated[
        np.argsort(-association[tuple(correlated.T)], kind="stable")[:max_count]
    ]
    pairs = np.column_stack(np.triu_indices(covariate_count, 1))
    products = _residualize_products(basis, low_degree, gram, correlated)
    return ScanDesign(basis, block, association, pairs, correlated, products)


def compute_association(basis: CovariateBasis) -> Floats:
    """Return `ScanDesign.association` for all covariates of `basis`."""
    block = basis.column_block.limit_degree(2)
    return _convert_to_association(block, _compute_gram(block, basis.data))


def _compute_gram(block: ColumnBlock, data: Observations) -> Floats:
    return data.apply_frequency(block.columns).astype("f4", copy=False) @ block.columns.T


def _convert_to_association(block: ColumnBlock, gram: Floats) -> Floats:
    squared_norms = gram.diagonal()
    squared_correlations = (np.square(gram) / np.outer(squared_norms, squared_norms)).round(4)
    r_squared = np.zeros((block.group_index[-1] + 1,) * 2)
    np.maximum.at(r_squared, block.group_index, block.sum_by_group(squared_correlations, 2).T)
    np.fill_diagonal(r_squared, 0)
    return np.sqrt(np.maximum(r_squared, r_squared.T))


def _residualize_products(
    basis: CovariateBasis, block: ColumnBlock, gram: Floats, pairs: Ints
) -> Floats:
    """The product of correlated covariates is mostly their squares, which would mask the rest."""
    products = np.empty((len(pairs), basis.row_count), np.float32)
    starts = np.searchsorted(block.group_index, np.arange(block.group_index[-1] + 2)).tolist()
    sample_size, count_rows = basis.data.sample_size, basis.data.apply_frequency
    for product, pair in zip(products, pairs.tolist(), strict=True):
        indices = [i for covariate in pair for i in range(starts[covariate], starts[covariate + 1])]
        product[:] = block.columns[starts[pair[0]]] * block.columns[starts[pair[1]]]
        is_observed, mains = basis.find_observed_rows(pair), block.columns[indices]
        observed_count = max(1, int(count_rows(is_observed * 1.0).sum()))
        product -= count_rows(product).sum() / observed_count
        product *= is_observed
        # `gram` also counts the rows where only the other covariate is missing.
        fraction = observed_count / sample_size / (1 - basis.missing_fraction[pair].sum() / 2)
        pair_gram = gram[indices][:, indices] * fraction + 1e-4 * sample_size * np.eye(len(indices))
        product -= (
            solve_normal_equations(pair_gram, mains @ count_rows(product)).astype("f4") @ mains
        )
        product *= is_observed
    return products
