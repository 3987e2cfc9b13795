"""The search over the sets of each order, in blocks, retaining the top sets."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import batched, combinations, islice, takewhile

import numpy as np

from raid_engine.compute.array_types import Floats, Ints
from raid_engine.compute.runtime import Runtime
from raid_engine.msu.counting import WORDS_PER_ROW, SetBlock, scan_sets
from raid_engine.msu.packing import PackedColumns
from raid_engine.msu.plane_scan import build_left_block, find_plane_columns, scan_plane_tile
from raid_engine.msu.top_sets import SetTest, TopSets
from raid_engine.result.msu import OrderSearched
from raid_engine.scan.tiling import PRODUCT_COST, compute_block_size, list_tiles, select_piece

_OPERATIONS_PER_BLOCK = 2e7
_BLOCKS_PER_BATCH = 16
_MIN_BLOCK_SIZE = 64
_PLANE_PAIR_COST = 0.25
"""It sizes the blocks of bit planes. Large ones amortise the packing of each right strip."""


class Search:
    """A search over the sets that contain at least one of the first `involved_count` columns."""

    def __init__(
        self, data: PackedColumns, involved_count: int, keep_count: int, runtime: Runtime
    ) -> None:
        self.data, self.involved_count, self.keep_count, self.runtime = (
            data,
            involved_count,
            keep_count,
            runtime,
        )
        self.column_count = len(data.levels)

    def count_sets(self, order: int) -> int:
        return math.comb(self.column_count, order) - math.comb(
            self.column_count - self.involved_count, order
        )

    def is_within_budget(self, order: int, budget: int) -> bool:
        """Return whether every set of `order` can be searched within `budget`; pairs always are."""
        return order == 2 or self.count_sets(order) * self._estimate_operations(order) <= budget

    def iter_top_sets(
        self, orders: range, budget: int, pieces: Sequence[bytes] = ()
    ) -> Iterator[tuple[list[SetTest], OrderSearched]]:
        """Yield each order's top sets. An order over `budget` extends the previous top sets.

        `pieces`, if there are any, are the serialized results of `scan_pairs` for all pairs.
        """
        tests: list[SetTest] = []
        for order_index, order in enumerate(orders):
            possible, is_exhaustive = self.count_sets(order), self.is_within_budget(order, budget)
            seed_count = int(budget / self._estimate_operations(order) / self.column_count)
            seeds = tests[: max(1, seed_count)]
            planned = possible if is_exhaustive else len(seeds) * self.column_count
            top_sets = TopSets(order, self.keep_count, planned)
            report = partial(self._report_progress, top_sets, order_index, len(orders))
            if order == 2 and pieces:
                for piece in pieces:
                    top_sets.merge_bytes(piece)
            elif order == 2 and self.involved_count == self.column_count:
                self._scan_tiles(top_sets, 0, 1, report)
            elif is_exhaustive:
                self._scan_blocks(top_sets, self._iter_all_sets(top_sets), report)
            else:
                self._scan_blocks(top_sets, self._iter_extensions(seeds), report)
            top_sets.scan_deferred(self.data, report)
            tests = top_sets.list_tests()
            counts = {"searched": top_sets.searched_count, "too_sparse": top_sets.too_sparse_count}
            yield tests, OrderSearched(order=order, possible=possible, **counts)

    def scan_pairs(self, index: int, count: int) -> TopSets:
        """Return the top pairs of piece `index` of `count`, which together hold every pair."""
        top_sets = TopSets(2, self.keep_count, self.count_sets(2) / count)
        report = partial(self._report_progress, top_sets, 0, 1)
        self._scan_tiles(top_sets, index, count, report)
        top_sets.scan_deferred(self.data, report)
        return top_sets

    def test_set(self, members: tuple[int, ...]) -> SetTest:
        block = SetBlock.from_members(np.array([members]))
        return SetTest(members, *scan_sets(self.data, block, -math.inf)[0].tolist())

    def compute_pair_deviates(self, columns: Sequence[int]) -> Floats:
        """Return the symmetric matrix of deviates; NaN on the diagonal and for sparse pairs."""
        ordered, (first, second) = np.sort(columns), np.triu_indices(len(columns), 1)
        block = SetBlock.from_pairs(ordered[first], ordered[second])
        deviates = np.full((len(columns), len(columns)), np.nan)
        deviates[first, second] = scan_sets(self.data, block, -math.inf)[:, 0]
        indices = np.searchsorted(ordered, columns)
        return np.fmax(deviates, deviates.T)[np.ix_(indices, indices)]

    def _report_progress(self, top_sets: TopSets, order_index: int, order_count: int) -> None:
        fraction = top_sets.searched_count / max(1, top_sets.planned_count)
        self.runtime.report((order_index + fraction) / order_count)

    def _scan_blocks(
        self, top_sets: TopSets, blocks: Iterator[SetBlock], report: Callable[[], None]
    ) -> None:
        for batch in batched(blocks, _BLOCKS_PER_BATCH, strict=False):
            self.runtime.map(partial(top_sets.scan_block, self.data), batch)
            report()

    def _scan_tiles(
        self, top_sets: TopSets, index: int, count: int, report: Callable[[], None]
    ) -> None:
        data, has_planes = self.data, find_plane_columns(self.data)
        blocks = [
            *self._split_columns(np.flatnonzero(has_planes), _PLANE_PAIR_COST),
            *self._split_columns(np.flatnonzero(~has_planes), PRODUCT_COST),
        ]
        is_plane_block = [bool(has_planes[block[0]]) for block in blocks]
        tiles = list_tiles(list(map(len, blocks)), is_plane_block)
        get_left_block = lru_cache(1)(lambda left: build_left_block(data, blocks[left]))
        for left, right, _ in select_piece(tiles, index, count):
            if is_plane_block[left] and is_plane_block[right]:
                left_block = get_left_block(left)
                scan_plane_tile(data, left_block, blocks[right], top_sets, self.runtime, report)
                continue
            # Blocks of the two kinds interleave, so either may hold a pair's first member.
            for first, second in dict.fromkeys([(left, right), (right, left)]):
                prefixes = ((column,) for column in blocks[first] if column < blocks[second][-1])
                sets = self._iter_completions(prefixes, blocks[second], top_sets)
                self._scan_blocks(top_sets, sets, report)

    def _split_columns(self, indices: Ints, pair_cost: float) -> list[Ints]:
        size = compute_block_size(len(self.data.group), pair_cost)
        return [indices[start : start + size] for start in range(0, len(indices), size)]

    def _estimate_operations(self, order: int) -> float:
        """Return the operation count of one set; an operation takes about a nanosecond."""
        data = self.data
        cells = float(data.levels.mean()) ** order
        by_bitsets = math.inf if len(data.weights) else cells * data.bits.shape[1] / WORDS_PER_ROW
        counting = min(len(data.group), by_bitsets)
        return counting + 5 * min(cells * data.stratum_count * data.class_count, data.max_cells)

    def _iter_completions(
        self, prefixes: Iterator[tuple[int, ...]], lasts: Ints, top_sets: TopSets
    ) -> Iterator[SetBlock]:
        """Yield each of `prefixes` with each later column of `lasts`.

        The blocks start small, since no threshold prunes the first ones.
        """
        max_size = _OPERATIONS_PER_BLOCK / self._estimate_operations(top_sets.order)
        size = min(max(_MIN_BLOCK_SIZE, top_sets.searched_count / 4), max_size)
        while batch := list(islice(prefixes, math.ceil(size / len(lasts)))):
            block = np.array(batch)
            yield SetBlock.from_mask(block, lasts, lasts > block[:, -1:])
            size = min(1.25 * size, max_size)

    def _iter_all_sets(self, top_sets: TopSets) -> Iterator[SetBlock]:
        all_candidates = combinations(range(self.column_count - 1), top_sets.order - 1)
        prefixes = takewhile(lambda prefix: prefix[0] < self.involved_count, all_candidates)
        return self._iter_completions(prefixes, np.arange(self.column_count), top_sets)

    def _iter_extensions(self, seeds: Sequence[SetTest]) -> Iterator[SetBlock]:
        """Yield each of `seeds` extended by each other column, without duplicates."""
        earlier = defaultdict[tuple[int, ...], list[int]](list)
        columns = np.arange(self.column_count)
        for seed in seeds:
            last_mask = np.ones((1, self.column_count), np.bool_)
            for member in seed.members:
                others = earlier[tuple(m for m in seed.members if m != member)]
                others.append(member)
                last_mask[0, others] = False
            yield SetBlock.from_mask(np.array([seed.members]), columns, last_mask)
