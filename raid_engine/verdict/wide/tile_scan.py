"""Scanning tiles of pairs against the null models, by cell counts or by matrix products."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from raid_engine.compute.array_types import Bools, Floats, Ints
from raid_engine.scan.bit_planes import allocate_aligned, list_rows, pack_strips
from raid_engine.scan.tiling import STRIP_WIDTH, Tile, list_tiles, select_piece
from raid_engine.verdict.design.column_block import ColumnBlock, build_constant_block
from raid_engine.verdict.inference.covariance import ScanWeights
from raid_engine.verdict.search.null_model import NullModel
from raid_engine.verdict.search.product_scores import compute_log_chi_square_tail, run_product_tests
from raid_engine.verdict.search.state import SearchState
from raid_engine.verdict.settings import Component
from raid_engine.verdict.wide.cell_filter import StripMargins, compute_strip_margins, filter_strip
from raid_engine.verdict.wide.cell_scores import compute_cell_statistics
from raid_engine.verdict.wide.columns import Block, CodedBlock, DenseBlock, WideColumns
from raid_engine.verdict.wide.leaders import Leaders, merge_leaders
from raid_engine.verdict.wide.row_groups import RowGroups, group_rows

_MAX_PENDING_PAIRS = 20_000


class ScannedComponent(NamedTuple):
    model: NullModel
    component: Component
    weights: ScanWeights


@dataclass(frozen=True, eq=False)
class TileScan:
    columns: WideColumns
    components: Sequence[ScannedComponent]
    is_favoured: Bools
    """For each covariate, whether it has a main effect or is in `involving`."""
    log_factors: tuple[float, float]
    """The adjustment of a pair that has no favoured covariate, and of one that has."""
    max_p: float
    """A pair with a larger p-value in every test is no leader."""

    def scan_piece(self, index: int, count: int) -> Leaders:
        """Return the leaders of piece `index` of `count`, which together hold every pair."""
        blocks, runtime = self.columns.blocks, self.columns.runtime
        is_coded = [isinstance(block, CodedBlock) for block in blocks]
        tiles = select_piece(list_tiles([len(b.indices) for b in blocks], is_coded), index, count)
        groups = group_rows([each.weights for each in self.components])
        coded = {i: b for tile in tiles for i in tile[:2] if isinstance(b := blocks[i], CodedBlock)}
        margins = runtime.map(lambda block: compute_strip_margins(block, groups), coded.values())
        margins_by_block = dict(zip(coded, margins, strict=True))
        total_cost, finished_costs = sum(tile.cost for tile in tiles), []

        def scan_tile(tile: Tile) -> Leaders:
            left, right = tile[:2]
            if left in coded and right in coded:
                tile_margins = margins_by_block[left], margins_by_block[right]
                parts = self._iter_cell_leaders(coded[left], coded[right], tile_margins, groups)
                leaders = merge_leaders(parts)
            else:
                leaders = self._scan_products(blocks[left], blocks[right])
            finished_costs.append(tile.cost)
            runtime.report(0.8 * sum(finished_costs) / total_cost)
            return leaders

        return merge_leaders(runtime.map(scan_tile, tiles))

    def scan_partners(self, indices: Sequence[int]) -> Leaders:
        """Return the leaders of the pairs that have one of the covariates `indices`."""
        columns, parts = self.columns, list[Leaders]()
        for chunk in itertools.batched(indices, STRIP_WIDTH, strict=False):
            scan_block = partial(self._scan_products, columns.build_dense_block(chunk))
            parts = [merge_leaders([*parts, *columns.runtime.map(scan_block, columns.blocks)])]
        return merge_leaders(parts)

    def run_product_tests(
        self, left: ColumnBlock, right: ColumnBlock, order: int, indices: tuple[Ints, Ints]
    ) -> Floats:
        """Return each set's least log p-value over the scales and components, if near `max_p`."""
        min_excess = max(0, chdtri(1, self.max_p) - 1)
        factors = left, right, build_constant_block(left.columns.shape[1])
        return np.min(
            [
                run_product_tests(m, c, factors, order, indices, min_excess)[0]
                for m, c, _ in self.components
            ],
            axis=0,
        )

    def _scan_products(self, left: Block, right: Block) -> Leaders:
        return merge_leaders(self._iter_product_leaders(left, right))

    def _iter_product_leaders(self, left: Block, right: Block) -> Iterator[Leaders]:
        if isinstance(left, CodedBlock):
            left, right = right, left
        assert isinstance(left, DenseBlock)
        left_columns = left.columns.select_columns(left.is_scanned)
        for part in right.iter_dense_blocks():
            is_pair = left.indices[:, None] != part.indices
            first, second = np.nonzero(np.triu(is_pair) if part is left else is_pair)
            right_columns = (
                left_columns if part is left else part.columns.select_columns(part.is_scanned)
            )
            log_p = self.run_product_tests(left_columns, right_columns, 2, (first, second))
            kept = np.flatnonzero(log_p < math.log(self.max_p))
            yield self._build_leaders(
                left.indices[first[kept]], part.indices[second[kept]], log_p[kept]
            )

    def _iter_cell_leaders(
        self,
        left: CodedBlock,
        right: CodedBlock,
        margins: tuple[StripMargins, StripMargins],
        groups: RowGroups,
    ) -> Iterator[Leaders]:
        group_ends = np.cumsum(np.bincount(groups.labels, minlength=groups.weights.shape[1]))
        lists = list_rows(left.codes, np.argsort(groups.labels, kind="stable"), group_ends)
        score_counts = np.array([len(each.weights.scores) for each in self.components])
        # Grouping leaves a true effect only `efficiencies` of its statistic.
        thresholds = (
            chdtri(score_counts[:, None] * [1, 4], self.max_p) * groups.efficiencies[:, None]
        )
        if not (left.is_nominal.any() or right.is_nominal.any()):
            thresholds[[each.component == "shape" for each in self.components], 1] = np.inf
        counts = allocate_aligned((len(group_ends), 4, STRIP_WIDTH), np.float32)
        arguments = groups.weights, 1 + np.cumsum(score_counts), thresholds.astype("f4"), counts
        pending, strips = [], pack_strips(right.codes)
        for strip_index, strip in enumerate(strips):
            self.columns.runtime.report()
            left_count = len(left.indices)
            if left is right:
                left_count = min(left_count, (strip_index + 1) * STRIP_WIDTH)
            passed = filter_strip(
                lists, margins[0], left_count, strip, margins[1], strip_index, *arguments
            )
            pending.append(passed[passed[:, 0] < passed[:, 1]] if left is right else passed)
            if strip_index == len(strips) - 1 or sum(map(len, pending)) > _MAX_PENDING_PAIRS:
                yield merge_leaders(self._iter_cell_tests(left, right, np.concatenate(pending)))
                pending = []

    def _iter_cell_tests(
        self, left: CodedBlock, right: CodedBlock, passed: Ints
    ) -> Iterator[Leaders]:
        min_new_fraction = self.columns.settings.test.min_new_fraction
        for component_index, (model, component, weights) in enumerate(self.components):
            row_weights = np.vstack([_estimate_variances(weights, left, right), weights.scores])
            log_weights = [*model.alpha_weights.compute_log_weights(component, 2), -math.inf]
            all_pairs = passed[passed[:, 2] == component_index]
            for pairs in np.array_split(all_pairs, 1 + len(all_pairs) * row_weights.size // 10**9):
                self.columns.runtime.report()
                first, second = pairs.T[:2]
                statistics = compute_cell_statistics(
                    left, right, pairs, row_weights, min_new_fraction
                )
                log_p = np.zeros((2, len(pairs)))
                for test_log_p, (chi_square, product_count) in zip(log_p, statistics, strict=True):
                    df = product_count.astype(np.intp) * len(weights.scores)
                    sets = np.flatnonzero(chi_square > df)
                    test_log_p[sets] = compute_log_chi_square_tail(chi_square[sets], df[sets])
                # Every contrast of a nominal covariate has degree 1.
                is_nominal = left.is_nominal[first] | right.is_nominal[second]
                full_log_p = log_p[1] - np.where(is_nominal, log_weights[0], log_weights[1])
                least = np.minimum(log_p[0] - log_weights[0], full_log_p)
                kept = np.flatnonzero(least < math.log(self.max_p))
                yield self._build_leaders(
                    left.indices[first[kept]], right.indices[second[kept]], least[kept]
                )

    def _build_leaders(self, first: Ints, second: Ints, log_p: Floats) -> Leaders:
        is_favoured = self.is_favoured[first] | self.is_favoured[second]
        return Leaders(
            np.column_stack([first, second]), log_p + np.take(self.log_factors, is_favoured)
        )


def build_tile_scan(columns: WideColumns, state: SearchState) -> TileScan:
    """Prepare to scan against the null models of `state`, which has some of the covariates."""
    multiplicity, count = state.multiplicity, state.multiplicity.covariate_count
    favoured = multiplicity.involving or multiplicity.with_main_effect
    names = set(state.names.to_names(favoured))
    # Indices from `count` on stand for covariates that `state` does not have.
    plain, log_factor = (count, count + 1), multiplicity.compute_log_factor
    # The level of a favoured pair is about alpha / (30 p), far below either bound.
    max_p = max(
        columns.settings.wide.filter_level * state.study.spec.alpha / count,
        20 * state.study.spec.max_results / multiplicity.count_reportable(2),
    )
    return TileScan(
        columns,
        [
            ScannedComponent(model, component, model.covariance.compute_scan_weights(regression))
            for model in state.null_models
            for component, regression in model.regressions.items()
        ],
        np.array([variable.name in names for variable in columns.variables]),
        (log_factor(plain), log_factor((min(favoured, default=count + 1), count))),
        min(max_p, 0.5),
    )


def _estimate_variances(weights: ScanWeights, left: CodedBlock, right: CodedBlock) -> Floats:
    """Return the rows' variance weights, times the median design effect of a sample of pairs."""
    if weights.correct_variances is None:
        return weights.variances
    first, second = (next(b.iter_dense_blocks()).columns.columns[:64] for b in (left, right))
    independent = (np.square(first) * weights.variances) @ np.square(second).T + 1e-9
    ratios = weights.correct_variances(independent, first, second) / independent
    return weights.variances * np.float32(np.median(ratios))
